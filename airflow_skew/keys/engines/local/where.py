"""`where` as a filter on Arrow tables. Only what every Spark reads alike is accepted.

That is a column compared with literals, under AND, OR and NOT. Whatever depends on Spark's
version or its ANSI mode, such as most casts, is left to Spark.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_skew.keys.engines import NeedsSparkError
from airflow_skew.model.redact import silenced

_COMPARE = {
    "eq": pc.equal,
    "neq": pc.not_equal,
    "lt": pc.less,
    "lte": pc.less_equal,
    "gt": pc.greater,
    "gte": pc.greater_equal,
}
_MIRRORED = {"eq": "eq", "neq": "neq", "lt": "gt", "lte": "gte", "gt": "lt", "gte": "lte"}
# Escapes, ${variables}, doubled quotes and nested comments differ between versions and parsers.
_UNSURE_TEXT = re.compile(r"""\\|\$\{|/\*|[^\s(,=<>]''|''[^\s),]|"{2}|;""")
_NUMBER = r"-?[0-9]{1,18}(\.[0-9]{1,9})?"
DATE = r"(19|[2-9][0-9])[0-9]{2}-[0-9]{2}-[0-9]{2}"  # from 1900, where Spark's calendars agree
_TIMESTAMP = DATE + r"([ T][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?)?"
_NOT_SIMPLE = "where is more than columns compared with literals"
_NEEDS_CAST = "where compares a column with a literal of another type"


@dataclass(frozen=True)
class Predicate:
    column: str
    operator: str  # one of _COMPARE, or "null"
    values: tuple[Any, ...] = ()  # several for IN

    @property
    def columns(self) -> frozenset[str]:
        return frozenset([self.column])

    def mask(self, rows: pa.Table) -> pa.ChunkedArray:
        column = rows[self.column]
        if self.operator == "null":
            return column.is_null()
        if column.type == pa.string() and not isinstance(self.values[0], str):
            column = _as_numbers(column, self.values)
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())
        compare = _COMPARE[self.operator]
        matches = reduce(pc.or_, (compare(column, value) for value in self.values))
        is_above = pa.types.is_floating(column.type) and self.operator in ("gt", "gte")
        return pc.or_(matches, pc.is_nan(column)) if is_above else matches  # Spark's NaN is largest


@dataclass(frozen=True)
class Connective:
    operator: str  # and, or, not
    parts: tuple[Condition, ...]

    @property
    def columns(self) -> frozenset[str]:
        return frozenset().union(*(part.columns for part in self.parts))

    def mask(self, rows: pa.Table) -> pa.ChunkedArray:
        masks = [part.mask(rows) for part in self.parts]
        if self.operator == "not":
            return pc.invert(masks[0])
        return reduce(pc.and_kleene if self.operator == "and" else pc.or_kleene, masks)


Condition = Predicate | Connective


def kept(rows: pa.Table, conditions: Sequence[Condition]) -> pa.Table:
    return rows.filter(Connective("and", tuple(conditions)).mask(rows)) if conditions else rows


def columns_of(conditions: Iterable[Condition]) -> list[str]:
    return sorted({name for condition in conditions for name in condition.columns})


def parse_where(
    where: str, find: Callable[[str], tuple[str, pa.DataType]], zone: tzinfo | None
) -> list[Condition]:
    """The conditions that must all hold. `find` gives a column's own spelling and its type."""
    import sqlglot

    if _UNSURE_TEXT.search(where):
        raise NeedsSparkError("where has an escape, a variable or a comment")
    try:
        dialect = sqlglot.Dialect.get_or_raise("spark")
        with silenced("sqlglot"):
            tree = dialect.parse_into(sqlglot.exp.Condition, where)[0]
        return _conjuncts(_ConditionReader(find, zone).condition(tree))
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise NeedsSparkError("where cannot be parsed") from None


def _conjuncts(condition: Condition) -> list[Condition]:
    if isinstance(condition, Connective) and condition.operator == "and":
        return [each for part in condition.parts for each in _conjuncts(part)]
    return [condition]


class _ConditionReader:
    """From sqlglot's nodes, which are told apart by their `key`."""

    def __init__(self, find: Callable[[str], tuple[str, pa.DataType]], zone: tzinfo | None) -> None:
        self._find = find
        self._zone = zone

    def condition(self, node: Any) -> Condition:
        parts = {name for name, part in node.args.items() if part} if node else set()
        match (node and node.key, sorted(parts - {"this"})):
            case "paren", []:
                return self.condition(node.this)
            case "not", []:
                return Connective("not", (self.condition(node.this),))
            case (("and" | "or"), _):
                return Connective(node.key, tuple(map(self.condition, node.flatten())))
            case "is", ["expression"] if node.expression.key == "null":
                return Predicate(self._column(node.this)[0], "null")
            # As plans spell it, and so as the checks that a scan writes do.
            case "anonymous", ["expressions"] if _is_not_null(node):
                column = self._column(node.expressions[0])[0]
                return Connective("not", (Predicate(column, "null"),))
            case "in", ["expressions"]:
                return self._compared(node.this, "eq", node.expressions, is_list=True)
            case "between", ["high", "low"]:
                low = self._compared(node.this, "gte", [node.args["low"]])
                return Connective(
                    "and", (low, self._compared(node.this, "lte", [node.args["high"]]))
                )
            case "column", [] if (found := self._column(node))[1] == pa.bool_():
                return Predicate(found[0], "eq", (True,))
            case operator, ["expression"] if operator in _COMPARE:
                return self._binary(node.this, operator, node.expression)
        raise NeedsSparkError(_NOT_SIMPLE)

    def _binary(self, left: Any, operator: str, right: Any) -> Predicate:
        if left.key == "column":
            return self._compared(left, operator, [right])
        return self._compared(right, _MIRRORED[operator], [left])

    def _column(self, node: Any) -> tuple[str, pa.DataType]:
        if node.key != "column" or node.table or node.this.key != "identifier":
            raise NeedsSparkError(_NOT_SIMPLE)
        return self._find(node.name)

    def _compared(self, column: Any, operator: str, nodes: Any, is_list: bool = False) -> Predicate:
        name, kind = self._column(column)
        literals = [_literal(node) for node in nodes]
        if len({form for form, _ in literals}) > 1:
            raise NeedsSparkError(_NEEDS_CAST)
        try:
            values = [self._value(kind, form, text, is_list) for form, text in literals]
        except ValueError:  # such as the 30th of February
            raise NeedsSparkError(_NEEDS_CAST) from None
        return Predicate(name, operator, tuple(values))

    def _value(self, kind: pa.DataType, form: str, text: str, is_list: bool) -> Any:
        """Outside ANSI mode, IN compares as text when either side is, so spelling matters there."""
        if form == "boolean" and kind == pa.bool_():
            return text == "True"
        if form == "string" and kind == pa.string():
            return text
        if form == "number" and not (is_list and kind == pa.string()):
            return _number(text, kind)
        if form == "string" and pa.types.is_integer(kind) and re.fullmatch("-?[0-9]+", text):
            pa.scalar(int(text)).cast(kind)  # beyond the column's range, the modes differ
            if not is_list or str(int(text)) == text:
                return int(text)
        if form in ("string", "date") and pa.types.is_date(kind) and re.fullmatch(DATE, text):
            return date.fromisoformat(text)
        if pa.types.is_timestamp(kind) and not is_list and re.fullmatch(_TIMESTAMP, text):
            moment = datetime.fromisoformat(text)
            if kind.tz:  # with no zone given, this machine's, as in a Spark session
                return moment.replace(tzinfo=self._zone).astimezone(UTC)
            if form != "timestamp":
                return moment
        raise NeedsSparkError(_NEEDS_CAST)


def _is_not_null(call: Any) -> bool:
    return call.name.lower() == "isnotnull" and len(call.expressions) == 1


def _literal(node: Any) -> tuple[str, str]:
    """What form of literal it is, and its text."""
    if node.key == "boolean":
        return "boolean", str(node.this)
    if node.key == "literal":
        return "string" if node.is_string else "number", node.this
    if node.key == "neg" and node.this.is_number and node.this.key == "literal":
        return "number", f"-{node.this.this}"
    if node.key in ("cast", "trycast") and node.this.is_string:
        form = node.to.sql("spark").lower()
        if re.fullmatch({"date": DATE, "timestamp": _TIMESTAMP}.get(form, "(?!)"), node.this.this):
            return form, node.this.this
    raise NeedsSparkError(_NOT_SIMPLE)


def _number(text: str, kind: pa.DataType) -> int | float | Decimal:
    if not re.fullmatch(_NUMBER, text):
        raise NeedsSparkError(_NEEDS_CAST)
    if kind == pa.float64() or (kind == pa.float32() and abs(float(text)) <= 2**24):
        return float(text)
    if kind == pa.string():
        return float(text) if "." in text else int(text)
    if pa.types.is_integer(kind) and "." not in text:
        return int(text)
    # Spark rounds both sides when together they need more than 38 digits.
    if pa.types.is_decimal(kind):
        whole, _, fraction = text.lstrip("-").partition(".")
        if max(kind.precision - kind.scale, len(whole)) + max(kind.scale, len(fraction)) <= 38:
            return Decimal(text)
    raise NeedsSparkError(_NEEDS_CAST)


def _as_numbers(texts: pa.ChunkedArray, literals: Sequence[Any]) -> pa.ChunkedArray:
    """Text that is not a plain number fails the query in ANSI mode, and is else cut or NULL."""
    is_whole = isinstance(literals[0], int)
    plain = r"^-?[0-9]{1,9}$" if is_whole else f"^{_NUMBER}$"
    if not pc.all(pc.match_substring_regex(texts, plain), min_count=0).as_py():
        raise NeedsSparkError("where compares a number with text that is not always such a number")
    return texts.cast(pa.int64() if is_whole else pa.float64())
