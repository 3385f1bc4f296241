"""Filters that Spark's optimiser leaves behind a join."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sqlglot import exp

from airflow_skew.lint.sql.context import Rewrite, StatementContext, Violation
from airflow_skew.lint.sql.expressions import (
    columns_in,
    is_constant,
    is_placeholder,
    is_volatile,
    pinned_by,
)
from airflow_skew.lint.sql.rewrites import join_first
from airflow_skew.lint.sql.scope import SelectScope
from airflow_skew.lint.sql.shuffles import SqlJoin, joins_of
from airflow_skew.model import Fix
from airflow_skew.model.text import Text, tr
from airflow_skew.spark.joins import Side

_DATE = re.compile(r"(?:19|20)\d\d-?[01]\d-?[0-3]\d")
_COMPARISONS = (exp.EQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In)

_FEWER_ROWS = tr("the join shuffles fewer rows")
_FILTER_FIRST = Fix(
    "filter_first",
    title=tr("filter the table in a subquery before the join"),
    effect=_FEWER_ROWS,
    risk=tr("the result changes: check that it is the one you meant"),
    changes_result=True,
)
_REORDER = Fix(
    "reorder",
    title=tr("make this the first join"),
    effect=_FEWER_ROWS,
    risk=tr("no gain if the filter keeps most rows"),
)


def late_filter(scope: SelectScope, context: StatementContext) -> Iterator[Violation]:
    """A filter could come before a join, and Spark will not move it there."""
    joins = joins_of(scope)
    for condition, reason in (*_stuck_in_joins(joins), *_stuck_in_where(scope, joins)):
        shown = context.show(condition)
        summary = tr("`{shown}` does not cut the rows before the join", shown=shown)
        yield Violation(condition, "warning", summary, _FILTER_FIRST, evidence=(reason,))
    yield from _filtering_join_comes_late(joins, context)


def _stuck_in_joins(joins: list[SqlJoin]) -> Iterator[tuple[exp.Expr, Text]]:
    for join in joins:
        for condition in filter(_is_date_filter, join.on):
            source = join.scope.owner(condition)
            side: Side = "right" if source is join.right else "left"
            if source and source.table and join.keeps_unmatched(side):
                filtered = columns_in(*join.scope.filters_on(source))
                if condition.this not in filtered:
                    yield condition, tr("an outer join keeps the rows that fail its ON")


def _stuck_in_where(scope: SelectScope, joins: list[SqlJoin]) -> Iterator[tuple[exp.Expr, Text]]:
    for condition in scope.where:
        source = scope.owner(condition)
        if joins and _is_sampling(condition):
            yield condition, tr("Spark samples where it is written")
        elif source and source.is_padded and _is_date_or_null(condition):
            yield condition, tr("Spark cannot push OR IS NULL down")
        elif source and any(_blocks(branch, condition) for branch in source.branches):
            yield condition, tr("Spark pushes no filter past uuid(), rand() and the like")


def _is_sampling(condition: exp.Expr) -> bool:
    return bool(condition.find(exp.Rand)) and not condition.find(exp.Column, exp.Query)


def _blocks(branch: SelectScope, condition: exp.Expr) -> bool:
    inner = [branch.selected(exp.column(column.name)) for column in columns_in(condition)]
    return (
        bool(joins_of(branch))
        and not (branch.reshapes or branch.windows)
        and any(map(is_volatile, branch.select.expressions))
        and not any(map(is_volatile, (condition, *inner)))
    )


def _is_date_or_null(condition: exp.Expr) -> bool:
    if not isinstance(condition, exp.Or):
        return False
    options = [option.unnest() for option in condition.flatten()]
    return any(isinstance(o, exp.Is) for o in options) and any(map(_is_date_filter, options))


def _is_date_filter(condition: exp.Expr) -> bool:
    if not isinstance(condition, _COMPARISONS) or not isinstance(condition.this, exp.Column):
        return False
    bounds = list(condition.iter_expressions())[1:]
    values = (part for bound in bounds for part in bound.find_all(exp.Literal, exp.Column))
    return all(map(is_constant, bounds)) and any(map(_is_date, values))


def _is_date(value: exp.Expr) -> bool:
    """In a scheduled query, that is what a placeholder nearly always holds."""
    return is_placeholder(value) or bool(_DATE.match(value.name))


def _filtering_join_comes_late(
    joins: list[SqlJoin], context: StatementContext
) -> Iterator[Violation]:
    for at, join in enumerate(joins):
        before = joins[:at]
        if any(each.right.is_kept or _picking_filter(each) for each in before):
            return
        condition, first = _picking_filter(join), join.scope.sources[0]
        owners = {join.scope.owner(column) for column in columns_in(*join.on)}
        shuffled = [each for each in before if each.pairs and not each.is_broadcast(context)]
        if condition and shuffled and join.right.how == "inner" and owners == {first, join.right}:
            is_hot = any(key.hot for each in shuffled for _, key in each.sides(context))
            shown, other = context.show(condition), context.show(exp.var(shuffled[0].right.alias))
            summary = tr(
                "`{shown}` cuts the rows only after the join to `{other}`", shown=shown, other=other
            )
            rewrite = Rewrite.of(_REORDER, join_first(join, context))
            yield Violation(
                join.clause, "warning" if is_hot else "info", summary, _REORDER, rewrite
            )


def _picking_filter(join: SqlJoin) -> exp.Expr | None:
    """One that picks rows of the joined table by name. A date or a flag keeps most keys."""
    for condition in join.scope.filters_on(join.right) if join.right.how == "inner" else ():
        column, values = pinned_by(condition) or (None, [])
        named = all(v.is_string and len(v.name) > 1 and not _is_date(v) for v in values)
        if column and named and join.scope.owner(column) is join.right:
            return condition
    return None
