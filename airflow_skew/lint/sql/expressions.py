"""Questions about one SQL expression, and whether a given value passes a condition."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sqlglot import exp

from airflow_skew.lint.sql.templates import PLACEHOLDER
from airflow_skew.model.values import MASKED, Value

_VOLATILE_NAMES = re.compile(
    r"monotonically_increasing_id|spark_partition_id|input_file_\w+|shuffle|rand\w*|uniform|uuid"
    r"|(?:try_)?reflect|java_method"
)
# The aggregates that the parser takes for ordinary functions.
_AGGREGATE_NAMES = re.compile(
    r"any|every|some|mean|std|histogram_numeric|count_min_sketch|try_sum|try_avg|bit_\w?or|\w+_agg"
)

Row = Mapping[exp.Expr, Value]

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
}
_FUNCTIONS: dict[type, Callable[[Any], Value]] = {
    exp.Paren: lambda value: value,
    exp.Cast: lambda value: value,
    exp.TryCast: lambda value: value,
    exp.Not: operator.not_,
    exp.Neg: operator.neg,
    exp.Lower: str.lower,
    exp.Upper: str.upper,
    exp.Trim: lambda value: str(value).strip(" "),
    exp.Length: lambda value: len(str(value)),
}


def own_nodes(node: exp.Expr) -> Iterator[exp.Expr]:
    """The node and all below it, but not the inside of a subquery."""
    return node.walk(prune=lambda part: part is not node and isinstance(part, exp.Query))


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    found, pending = [], [condition] if condition else []
    while pending:
        node = pending.pop()
        if isinstance(node, (exp.And, exp.Paren, exp.Where, exp.Qualify)):
            pending += reversed(list(node.iter_expressions()))
        else:
            found.append(node)
    return found


def columns_in(*nodes: exp.Expr) -> list[exp.Column]:
    """A placeholder parses as a column, but stands for a value."""
    found, pending = [], list(reversed(nodes))
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Column):
            found.append(node)
        elif not isinstance(node, (exp.Query, exp.Literal)):
            pending += node.iter_expressions(reverse=True)
    return [column for column in found if not column.is_star and not is_placeholder(column)]


def replaced(node: exp.Expr, meanings: Mapping[exp.Expr, exp.Expr]) -> exp.Expr:
    """A copy in which each of these columns is replaced."""

    def meaning(part: exp.Expr) -> exp.Expr:
        return meanings[part].copy() if isinstance(part, exp.Column) and part in meanings else part

    return node.transform(meaning)


def column_name(column: exp.Column) -> str:
    return column.name.lower()


def column_names(*nodes: exp.Expr) -> frozenset[str]:
    return frozenset(map(column_name, columns_in(*nodes)))


def clauses_of(node: exp.Expr) -> set[str]:
    return {name for name, value in node.args.items() if value}


def is_placeholder(node: exp.Expr) -> bool:
    return isinstance(node, (exp.Column, exp.Literal)) and bool(PLACEHOLDER.search(node.name))


def is_volatile(node: exp.Expr) -> bool:
    """Whether its value depends on chance, or on how rows lie in partitions."""
    return any(
        isinstance(part, exp.TableSample)
        or (isinstance(part, exp.Func) and _VOLATILE_NAMES.fullmatch(_function_name(part)))
        for part in node.walk()
    )


def is_constant(node: exp.Expr) -> bool:
    """The same for every row of one run."""
    return not columns_in(node) and not is_volatile(node) and not node.find(exp.Star, exp.AggFunc)


def pinned_by(condition: exp.Expr) -> tuple[exp.Expr, list[exp.Expr]] | None:
    """For `x = constant` and `x IN (constants)`: x, and the constants."""
    if isinstance(condition, exp.In) and condition.expressions:
        options = [(condition.this, condition.expressions)]
    elif isinstance(condition, exp.EQ):
        options = [(condition.left, [condition.right]), (condition.right, [condition.left])]
    else:
        return None
    return next(
        ((x, values) for x, values in options if columns_in(x) and all(map(is_constant, values))),
        None,
    )


def pins_of(conditions: Iterable[exp.Expr]) -> dict[exp.Expr, int]:
    """How many values the conditions leave, for each expression that they fix."""
    return {part: len(values) for part, values in filter(None, map(pinned_by, conditions))}


def aggregates_in(node: exp.Expr) -> list[exp.Expr]:
    """The calls that make one row of many, which a window function does not."""
    return [
        part
        for part in own_nodes(node)
        if isinstance(part, exp.AggFunc)
        or (isinstance(part, exp.Anonymous) and _AGGREGATE_NAMES.fullmatch(part.name.lower()))
        if not _is_windowed(part)
    ]


def _is_windowed(call: exp.Expr) -> bool:
    while isinstance(call.parent, (exp.IgnoreNulls, exp.RespectNulls, exp.Filter)):
        call = call.parent
    return isinstance(call.parent, exp.Window) and call.arg_key == "this"


def _function_name(call: exp.Func) -> str:
    return (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()


def passes(conditions: Iterable[exp.Expr], row: Row) -> bool:
    """False for a condition that cannot be worked out, so that it raises no false alarm."""
    try:
        return all(_value(condition, row) is True for condition in conditions)
    except (TypeError, ValueError):
        return False


def _value(node: exp.Expr, row: Row) -> Value:
    """In SQL's three-valued logic, where None is NULL."""
    if node in row:
        return row[node]
    if isinstance(node, (exp.Literal, exp.Null, exp.Boolean)) and not is_placeholder(node):
        return node.to_py()
    if type(node) in _FUNCTIONS:
        argument = _value(node.this, row)
        return None if argument is None else _FUNCTIONS[type(node)](argument)
    # Generated SQL has chains of thousands of ORs, too long to recurse into.
    parts = node.flatten() if isinstance(node, exp.Connector) else node.iter_expressions()
    values = [_value(part, row) for part in parts]
    return _combine(node, values)


def _combine(node: exp.Expr, values: list[Value]) -> Value:
    if type(node) in _COMPARISONS:
        return _compare(_COMPARISONS[type(node)], *values)
    if isinstance(node, exp.Is):
        return values[0] is values[1]
    if isinstance(node, exp.Coalesce):
        return next((value for value in values if value is not None), None)
    if isinstance(node, exp.In) and node.expressions:
        return _decide(True, [_compare(operator.eq, values[0], each) for each in values[1:]])
    if isinstance(node, exp.Between):
        subject, low, high = values
        bounds = [_compare(operator.ge, subject, low), _compare(operator.le, subject, high)]
        return _decide(False, bounds)
    if isinstance(node, (exp.And, exp.Or)):
        return _decide(isinstance(node, exp.Or), values)
    raise ValueError(f"cannot work out {node.key}")


def _decide(decisive: bool, values: list[Value]) -> bool | None:
    """OR when True decides, AND when False does."""
    return decisive if decisive in values else None if None in values else not decisive


def _compare(compare: Callable[[Any, Any], bool], left: Value, right: Value) -> bool | None:
    if left is None or right is None:
        return None
    if MASKED in (left, right):
        raise ValueError("the value is not known")
    if isinstance(left, str) != isinstance(right, str):
        left, right = float(left), float(right)
    return compare(left, right)
