"""Write the rows that go into a step back as one SELECT over the job's own tables.

Scans, filters, projections and joins can be written. Anything else gives no query at all: one that
left a step out would return other rows.
"""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from airflow_skew.model import Report
from airflow_skew.model.check import Source
from airflow_skew.model.redact import redact
from airflow_skew.model.run import PlanNode
from airflow_skew.model.stages import Place
from airflow_skew.spark.joins import SIDES, SQL_JOINS, join_type
from airflow_skew.spark.quoting import quote_if_needed, quote_name, sql_string
from airflow_skew.stages.plans import nodes
from airflow_skew.stages.plans.expressions import Column, Expression, conjuncts, parse_expression
from airflow_skew.stages.plans.scans import source_as_read
from airflow_skew.stages.plans.stage_plan import PlansByStage, StagePlan

_MAX_LENGTH, _MAX_NODES = 4_000, 300
_NULL_AWARE = re.compile(r", true(, \w+)*$")
# Spark adds these to skip rows that a join would drop anyway.
_RUNTIME_FILTER = re.compile(r"might_contain\(|dynamicpruning")
# Spark adds this before an explode. The flag is not SQL, and does not change the answer.
_NOT_EMPTY = re.compile(r"\(size\((?P<array>.+), (true|false)\) > 0\)")
_SELF_DESCRIBING = ("parquet", "orc", "avro", "delta")  # files that need no reader options


class _UnwritableError(Exception):
    pass


class _Query(NamedTuple):
    columns: dict[Column, str]  # each output column, as SQL over the tables
    tables: str
    filters: tuple[str, ...] = ()
    is_plain: bool = True  # one table's own columns, which an outer join may pad with NULLs


def with_queries(report: Report, plans: PlansByStage) -> Report:
    """The report, with a query for the inputs of each stage that has a finding."""
    if report.masked:  # the job's filters can quote key values
        return report
    wanted = {(finding.stage_id, finding.attempt) for finding in report.findings}
    profiles = (
        replace(each, place=_with_queries(each.place, plans[key]))
        if each.place and (key := (each.stage_id, each.attempt)) in wanted
        else each
        for each in report.stages
    )
    return replace(report, stages=tuple(profiles))


def query_of(node: PlanNode, plan_text: str = "") -> str | None:
    """`plan_text` is the formatted plan, whose lists are whole where a node's own are cut."""
    below = list(nodes.nodes_below(node))
    if len(below) > _MAX_NODES:
        return None
    try:
        select = _Writer(plan_text, has_joins=any(map(nodes.is_join, below))).select(node)
    except _UnwritableError:
        return None
    names = [quote_if_needed(column.name) for column in select.columns]
    items = [
        sql if re.fullmatch(rf"(t\d+\.)?{re.escape(name)}", sql) else f"{sql} AS {name}"
        for name, sql in zip(names, select.columns.values(), strict=True)
    ]
    where = f"\nWHERE {' AND '.join(dict.fromkeys(select.filters))}" if select.filters else ""
    query = f"SELECT {', '.join(items)}\nFROM {select.tables}{where}"
    are_distinct = len({name.lower() for name in names}) == len(names) > 0
    return query if are_distinct and len(query) <= _MAX_LENGTH else None


def _with_queries(place: Place, plan: StagePlan) -> Place:
    """Give the first input of each of the operator's sides the query for that side."""
    step = plan.operator
    if step is None or nodes.is_shuffle(step.node) or any(part.streaming for part in place.inputs):
        return place
    children = nodes.inputs_of(step.node)
    if nodes.is_aggregate(step.node):
        children = [_below_partial_aggregate(child) for child in children]
    sides = SIDES if nodes.is_join(step.node) else (None,)
    if len(children) != len(sides):
        return place
    text = plan.text
    queries = {side: query_of(child, text) for side, child in zip(sides, children, strict=True)}
    inputs = (replace(part, query=queries.pop(part.side, None)) for part in place.inputs)
    return replace(place, inputs=tuple(inputs))


class _Writer:
    def __init__(self, plan_text: str, *, has_joins: bool) -> None:
        self._plan_text = plan_text
        self._aliases = count(1) if has_joins else None
        self._text_columns: set[str] = set()

    def select(self, node: PlanNode) -> _Query:
        children = nodes.inputs_of(node)
        if nodes.is_scan(node) and not nodes.is_cache(node):
            return self._scan(node)
        if nodes.is_join(node) and len(children) == 2:
            return self._join(node, *map(self.select, children))
        if len(children) != 1:
            raise _UnwritableError
        below = self.select(children[0])
        if node.name == "Filter":
            return self._filtered(below, [nodes.arguments_of(node)])
        if node.name == "Project":
            outputs = self._outputs(node)
            columns = {_name_of(output): self._sql(output, below) for output in outputs}
            is_plain = below.is_plain and set(columns.values()) <= set(below.columns.values())
            return below._replace(columns=columns, is_plain=is_plain)
        if nodes.keeps_rows(node):
            return below
        raise _UnwritableError

    def _scan(self, node: PlanNode) -> _Query:
        scanned = source_as_read(node, self._plan_text)
        if scanned is None or not scanned.complete:
            raise _UnwritableError
        self._text_columns |= {name for name, kind in scanned.types.items() if kind == "string"}
        table, prefix = _table(scanned.source), ""
        if self._aliases:
            alias = f"t{next(self._aliases)}"
            table, prefix = f"{table} {alias}", f"{alias}."
        read = map(_name_of, self._outputs(node))
        columns = {column: prefix + quote_if_needed(column.name) for column in read}
        return self._filtered(_Query(columns, table), scanned.filters)

    def _join(self, node: PlanNode, left: _Query, right: _Query) -> _Query:
        how = join_type(nodes.join_type_of(node))
        # Filters and computed columns move above the join, which is wrong for a side that it pads.
        if how not in ("inner", "left", "semi", "anti") or not (how == "inner" or right.is_plain):
            raise _UnwritableError
        both = _Query(left.columns | right.columns, "")
        left_keys, right_keys = nodes.join_keys_of(node)
        # A null-aware anti join, for NOT IN, is more than its keys. It prints a bare `true`.
        if len(left_keys) != len(right_keys) or (how == "anti" and _NULL_AWARE.search(node.text)):
            raise _UnwritableError
        tests = [
            f"{self._sql(self._parsed(a), left)} = {self._sql(self._parsed(b), right)}"
            for a, b in zip(left_keys, right_keys, strict=True)
        ]
        if condition := nodes.join_condition_of(node):
            tests.append(self._sql(self._parsed(condition), both))
        after = right.filters if how == "inner" else ()
        on = " AND ".join([*tests, *(() if how == "inner" else right.filters)]) or "true"
        nested = f"({right.tables})" if "\n" in right.tables else right.tables
        return _Query(
            left.columns if how in ("semi", "anti") else both.columns,
            f"{left.tables}\n{SQL_JOINS[how]} {nested} ON {on}",
            (*left.filters, *after),
            is_plain=False,
        )

    def _filtered(self, select: _Query, conditions: list[str]) -> _Query:
        tests = [test for condition in conditions for test in conjuncts(condition)]
        own = (self._test(test, select) for test in tests if not _RUNTIME_FILTER.match(test))
        return select._replace(filters=(*select.filters, *own))

    def _test(self, text: str, select: _Query) -> str:
        if found := _NOT_EMPTY.fullmatch(text):
            return f"size({self._sql(self._parsed(found['array']), select)}) > 0"
        return self._sql(self._parsed(text), select)

    def _outputs(self, node: PlanNode) -> list[Expression]:
        return [self._parsed(text) for text in nodes.outputs_of(node, self._plan_text)]

    def _parsed(self, text: str) -> Expression:
        expression = parse_expression(text, self._text_columns)
        if expression is None or expression.refused_functions:
            raise _UnwritableError
        return expression

    def _sql(self, expression: Expression, select: _Query) -> str:
        if not select.columns.keys() >= set(expression.columns):
            raise _UnwritableError
        sql = expression.sql(select.columns.__getitem__)
        if len(sql) > _MAX_LENGTH:  # nested aliases can double it at every step
            raise _UnwritableError
        return sql


def _below_partial_aggregate(node: PlanNode) -> PlanNode:
    for below in nodes.nodes_below(node):
        if nodes.is_aggregate(below) and "partial_" in below.text and below.children:
            return below.children[0]
        if not nodes.keeps_rows(below):
            break
    return node


def _name_of(output: Expression) -> Column:
    column = output.alias or (output.parts[0] if len(output.parts) == 1 else None)
    if not isinstance(column, Column) or re.search(r"[{\n]", column.name):
        raise _UnwritableError
    return column


def _table(source: Source) -> str:
    location = source.location or ""
    if source.format is None:
        # The job's next run reads its branch again, but no longer this run's snapshot.
        version = str(source.options.get("versionAsOf", "0"))
        location += "" if version.lstrip("-").isdigit() else f" VERSION AS OF {sql_string(version)}"
        return f"(SELECT * FROM {location} WHERE {source.where})" if source.where else location
    # Spark and Airflow substitute ${...} and {{...}} even inside quotes.
    if source.format not in _SELF_DESCRIBING or source.more_paths or "{" in location:
        raise _UnwritableError
    if redact(location) != location:  # it holds a secret
        raise _UnwritableError
    return f"{source.format}.{quote_name(location)}"
