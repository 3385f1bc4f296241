"""Follow a key back through the plan to the tables or paths that it was read from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from airflow_skew.model.check import Source
from airflow_skew.model.errors import SkewError
from airflow_skew.model.run import PlanNode
from airflow_skew.model.text import tr
from airflow_skew.spark.quoting import quote_if_needed
from airflow_skew.stages.plans import nodes
from airflow_skew.stages.plans.expressions import (
    NUMBER,
    Column,
    Expression,
    bracketed,
    conjuncts,
    parse_expression,
    split_list,
)
from airflow_skew.stages.plans.scans import source_as_read

_ANY_ID = -1  # below a cache or a reused shuffle a column keeps its name, but not its id
_MAX_PARTS = 2_000  # nested aliases can double an expression at every step
_MAX_BRANCHES = 200
_KEEPS_ROW_COUNT = re.compile(r"Window|\w*EvalPython\w*|.*Adaptive.*")
_GENERATORS = frozenset({"explode", "posexplode", "inline"})
_OUTPUT = re.compile(r"(?:.* AS )?(.+)#([0-9]{1,18})L?", re.DOTALL)
# Their arguments have one type, so beside a text column a bare 0 was the text '0'.
_TYPE_KEEPING = frozenset({"coalesce", "if", "isnotnull", "isnull"})
_CAST_TYPE = re.compile(r" as ([a-z_]+(?:\([0-9,]+\))?)\)")
_PLAIN_TYPE = re.compile(r"(?!array|map|struct)[a-z_]+(\([0-9]+(,[0-9]+)?\))?")


@dataclass(frozen=True)
class Lineage:
    """Of one source. Below a union a key has several."""

    source: Source  # with the job's own filters and explodes
    columns: tuple[str, ...]  # the key, as SQL over the source's columns
    types: tuple[str | None, ...]  # where the plan tells them
    complete: bool  # no join, unread filter or further path changes which rows reach the shuffle
    aggregated: bool  # rows were grouped on the way, so records no longer count them
    nullable: bool  # False when the job filters NULL keys out
    renamed: bool = False  # `columns` are made up for the count, and mean nothing to a reader


class LineageLostError(SkewError):
    """The key cannot be followed back to rows that can be counted."""


class _Generator(NamedTuple):
    function: str  # such as explode_outer
    argument: Expression
    outputs: tuple[Column, ...]


@dataclass
class _Trace:
    keys: list[Expression]
    plan_text: str
    filters: list[Expression] = field(default_factory=list)
    generators: list[_Generator] = field(default_factory=list)  # the first to run comes first
    complete: bool = True
    aggregated: bool = False

    @property
    def columns(self) -> set[Column]:
        expressions = (*self.keys, *self.filters, *(g.argument for g in self.generators))
        return {column for expression in expressions for column in expression.columns}

    @property
    def key_columns(self) -> set[Column]:
        """Those that the key is made of, where an exploded one stands for its array."""
        columns = {column for key in self.keys for column in key.columns}
        for generator in reversed(self.generators):
            if columns.intersection(generator.outputs):
                columns = columns.difference(generator.outputs).union(generator.argument.columns)
        return columns

    def rewrite(self, definitions: dict[Column, Expression]) -> None:
        self.keys = [_substituted(key, definitions) for key in self.keys]
        self.filters = [_substituted(test, definitions) for test in self.filters]
        self.generators = [
            g._replace(argument=_substituted(g.argument, definitions)) for g in self.generators
        ]

    def rename(self, names: Mapping[Column, Column]) -> None:
        self.rewrite({old: Expression((new,)) for old, new in names.items()})

    def forget_ids(self) -> None:
        made = {column for generator in self.generators for column in generator.outputs}
        self.rename({column: Column(column.name, _ANY_ID) for column in self.columns - made})

    def add_generator(self, node: PlanNode) -> None:
        """Even a key that is only carried along has a row for each item."""
        text, _, outer, made, *_ = [*split_list(nodes.arguments_of(node), ", "), "", "", ""]
        function, _, inside = text.partition("(")
        argument = parse_expression(inside[:-1])
        outputs = _columns_of(split_list(made[1:-1]))
        if function not in _GENERATORS or not argument or not outputs:
            self.complete = False
            return
        # The job's names could hide the source's own columns.
        own = tuple(Column(f"_item{len(self.generators)}_{n}", 0) for n in range(len(outputs)))
        for old, new in zip(outputs, own, strict=True):
            self.rename({old: new, Column(old.name, _ANY_ID): new})
        function += "_outer" if outer == "true" else ""
        self.generators.insert(0, _Generator(function, argument, own))

    def add_filter(self, text: str) -> None:
        # Split first, so that one unreadable condition does not take the others with it.
        for condition in conjuncts(text):
            if self.generators and re.fullmatch(r"\(size\(.*\) > 0\)", condition):
                continue  # Spark adds it below an explode, which drops those rows anyway
            if (test := parse_expression(condition)) and test.columns:
                self.filters.append(test)
            else:
                self.complete = False


def trace_key(node: PlanNode, keys: Sequence[str], plan_text: str = "") -> list[Lineage]:
    """The sources of keys, as Spark prints them, in the rows that a node puts out.

    `plan_text` is the formatted plan, whose lists are whole where a node's own are cut. Of a union,
    the branches that can be followed are returned, and are then not `complete`.
    """
    found: list[Lineage] = []
    lost: list[LineageLostError] = []
    for scan, trace in _branches(node, keys, plan_text, lost):
        try:
            found.append(_lineage(trace, scan))
        except LineageLostError as error:
            lost.append(error)
    if not found:
        raise lost[0]
    return [replace(b, complete=b.complete and not lost) for b in _typed_alike(found)]


def tables_of_key(node: PlanNode, keys: Sequence[str], plan_text: str = "") -> list[str]:
    """The tables or paths that provide the keys' columns, even where they cannot be read again."""
    sources = (nodes.source_of(scan) for scan, _ in _branches(node, keys, plan_text, []))
    return list(dict.fromkeys(filter(None, sources)))


def _branches(
    node: PlanNode, texts: Sequence[str], plan_text: str, lost: list[LineageLostError]
) -> list[tuple[PlanNode, _Trace]]:
    """Each scan that the key is read at, and the trace down to it."""
    keys = [key for key in map(parse_expression, texts) if key]
    if not keys or len(keys) < len(texts):
        lost.append(LineageLostError(tr("the plan's text for the key is unreadable")))
        return []
    ends, waiting = [], [(node, _Trace(keys, plan_text))]
    while waiting:
        node, trace = waiting.pop()
        try:
            if not node.children or (nodes.is_scan(node) and not nodes.renumbers(node)):
                ends.append((node, trace))
            elif node.name.endswith("Union") and len(ends) + len(waiting) < _MAX_BRANCHES:
                waiting += reversed(list(_through_union(node, trace)))
            else:
                waiting.append((_step_down(node, trace), trace))
        except LineageLostError as error:
            lost.append(error)
    return ends


def _through_union(union: PlanNode, trace: _Trace) -> Iterator[tuple[PlanNode, _Trace]]:
    """A union has its first branch's columns, and matches the others' to them by position."""
    branches = nodes.inputs_of(union)
    first = _output_columns(branches[0], trace.plan_text)
    for branch in branches:
        own = replace(trace, filters=trace.filters[:], generators=trace.generators[:])
        columns = _output_columns(branch, trace.plan_text)
        if first and len(first) == len(columns):
            by_name = {
                Column(old.name, _ANY_ID): new for old, new in zip(first, columns, strict=True)
            }
            own.rename(by_name | dict(zip(first, columns, strict=True)))
        elif branch is not branches[0]:  # most unions are of columns with the same names
            own.forget_ids()
            own.complete = False
        yield branch, own


def _output_columns(node: PlanNode, plan_text: str) -> list[Column]:
    """Empty where the plan's text does not list them, as for an aggregate."""
    children = nodes.inputs_of(node)
    if node.name.endswith("Project") or nodes.is_scan(node) or nodes.renumbers(node):
        return _columns_of(nodes.outputs_of(node, plan_text))
    if nodes.is_generate(node) and len(lists := bracketed(node.text)) >= 2:
        return _columns_of([item for listed in lists[-2:] for item in split_list(listed)])
    same_columns = node.name.endswith(("Filter", "Union", "Sort", "Exchange", "Coalesce", "ToRow"))
    if children and (same_columns or nodes.is_wrapper(node)):
        return _output_columns(children[0], plan_text)
    return []


def _columns_of(outputs: list[str]) -> list[Column]:
    found = [match for match in map(_OUTPUT.fullmatch, outputs) if match]
    return [Column(each[1], int(each[2])) for each in found] if len(found) == len(outputs) else []


def _step_down(node: PlanNode, trace: _Trace) -> PlanNode:
    children = nodes.inputs_of(node)
    if nodes.is_join(node) and len(children) == 2:
        trace.complete = False
        return _side_with_key(node, children, trace)
    if len(children) != 1:
        raise _lost_at(node)
    if nodes.renumbers(node):
        trace.forget_ids()
    elif node.name.startswith("MergeRows"):  # most rows keep the target's values
        trace.forget_ids()
        trace.complete = False
    elif nodes.is_generate(node):
        trace.add_generator(node)
    elif node.name.endswith("Project"):
        trace.rewrite(_definitions(nodes.outputs_of(node, trace.plan_text)))
    elif node.name.endswith("Filter"):
        trace.add_filter(nodes.arguments_of(node))
    elif nodes.is_aggregate(node):
        trace.aggregated = True
        trace.complete &= "partial_" in node.text
    elif not (nodes.keeps_rows(node) or _KEEPS_ROW_COUNT.fullmatch(node.name)):
        trace.complete = False
    return children[0]


def _side_with_key(join: PlanNode, sides: list[PlanNode], trace: _Trace) -> PlanNode:
    for side in sides:
        text = "\n".join(node.text for node in nodes.nodes_below(side))
        if all(_mention(column).search(text) for column in trace.key_columns):
            return side
    raise _lost_at(join)


def _mention(column: Column) -> re.Pattern[str]:
    number = "[0-9]+" if column.id == _ANY_ID else column.id
    return re.compile(rf"(?<!\w){re.escape(column.name)}#{number}(?![0-9])")


def _definitions(outputs: list[str]) -> dict[Column, Expression]:
    definitions = {}
    for output in filter(None, map(parse_expression, outputs)):
        if column := output.alias or next(iter(output.columns), None):
            definitions[column] = definitions[Column(column.name, _ANY_ID)] = output
    return definitions


def _substituted(expression: Expression, definitions: dict[Column, Expression]) -> Expression:
    parts: list[str | Column] = []
    functions = set(expression.functions)
    for part in expression.parts:
        definition = definitions.get(part) if isinstance(part, Column) else None
        parts += definition.parts if definition else (part,)
        functions |= definition.functions if definition else set()
        if len(parts) > _MAX_PARTS:
            raise LineageLostError(tr("the key's expression is too large"))
    return Expression(tuple(parts), frozenset(functions))


def _lineage(trace: _Trace, scan: PlanNode) -> Lineage:
    scanned = source_as_read(scan, trace.plan_text)
    if scanned is None:
        raise _lost_at(scan)
    for text in scanned.filters:
        trace.add_filter(text)
    typed_by_job = scanned.source.format in ("csv", "json")
    sql = partial(_source_sql, types=scanned.types, typed_by_job=typed_by_job)
    read = list(_definitions(nodes.outputs_of(scan, trace.plan_text)))
    known, generators = set(read), []

    def can_run(expression: Expression) -> bool:
        return not expression.refused_functions and known.issuperset(expression.columns)

    for function, argument, outputs in trace.generators:
        if argument.columns and can_run(argument):
            known.update(outputs)
            names = ", ".join(column.name for column in outputs)
            generators.append(f"{function}({sql(argument)}) AS ({names})")
    for key in trace.keys:
        if refused := ", ".join(key.refused_functions):
            raise LineageLostError(
                tr("the key calls {refused}, which is not run on a log's word", refused=refused)
            )
        if not can_run(key) or not read:
            raise LineageLostError(tr("the key is computed in the job, not read"))
    tests = [sql(test) for test in trace.filters if can_run(test)]
    whole = (len(tests), len(generators)) == (len(trace.filters), len(trace.generators))
    guards = {f"isnotnull({column.name})" for key in trace.keys for column in key.columns}
    is_bare = all(len(key.parts) == 1 and key.columns for key in trace.keys)
    where = " AND ".join(dict.fromkeys(filter(None, (scanned.source.where, *tests)))) or None
    return Lineage(
        source=replace(scanned.source, where=where, generators=tuple(generators)),
        columns=tuple(sql(key) if key.columns else _constant(key, read[0]) for key in trace.keys),
        types=tuple(_result_type(key, scanned.types) for key in trace.keys),
        complete=trace.complete and scanned.complete and whole,
        aggregated=trace.aggregated,
        nullable=not (is_bare and guards <= {test.sql() for test in trace.filters}),
        renamed=not all(key.columns and set(read).issuperset(key.columns) for key in trace.keys),
    )


def _source_sql(expression: Expression, types: Mapping[str, str], *, typed_by_job: bool) -> str:
    """`typed_by_job`: the files hold text, and the job's schema gave the columns their types."""
    all_text = (
        all(types.get(column.name) == "string" for column in expression.columns)
        and expression.functions <= _TYPE_KEEPING
        and not {"cast(", "try_cast("} & set(expression.parts)
    )

    def sql(part: str | Column) -> str:
        if isinstance(part, Column):
            kind = types.get(part.name, "string")
            is_typed = typed_by_job and kind != "string" and _PLAIN_TYPE.fullmatch(kind)
            name = quote_if_needed(part.name)
            return f"try_cast({name} as {kind})" if is_typed else name
        if all_text and NUMBER.fullmatch(part):
            return f"'{part}'"
        if part == "NULL" and expression.functions == {"coalesce"}:
            return "'null'"  # the optimiser drops a real NULL from coalesce()
        # The job's cast did not fail; under this session's ANSI mode it might.
        return "try_cast(" if part == "cast(" else part

    return "".join(map(sql, expression.parts))


def _result_type(expression: Expression, types: Mapping[str, str]) -> str | None:
    first, last = expression.parts[0], expression.parts[-1]
    if first in ("cast(", "try_cast(") and isinstance(last, str):
        cast = _CAST_TYPE.fullmatch(last)
        return cast[1] if cast else None
    kinds = {types.get(column.name) for column in expression.columns}
    is_plain = len(expression.parts) == 1 or expression.functions == {"coalesce"}
    return kinds.pop() if is_plain and len(kinds) == 1 else None


def _constant(key: Expression, column: Column) -> str:
    """A branch may give all its rows one value. A key is only counted if it reads a column."""
    return f"if(isnull({quote_if_needed(column.name)}), {key.sql()}, {key.sql()})"


def _typed_alike(branches: list[Lineage]) -> list[Lineage]:
    """A plan prints a constant without its type, on which its hash depends."""
    kinds = [
        next(filter(None, each), None) for each in zip(*(b.types for b in branches), strict=True)
    ]

    def typed(column: str, own: str | None, kind: str | None) -> str:
        unsure = own is None and kind and _PLAIN_TYPE.fullmatch(kind)
        return f"try_cast({column} as {kind})" if unsure else column

    return [
        replace(b, columns=tuple(map(typed, b.columns, b.types, kinds)), types=tuple(kinds))
        for b in branches
    ]


def _lost_at(node: PlanNode) -> LineageLostError:
    return LineageLostError(tr("its lineage is lost at {name}", name=nodes.name_of(node)[:60]))
