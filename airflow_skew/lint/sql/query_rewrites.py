"""Rewrites of one SELECT that keep its rows: hints, and a total computed apart from the rows.

Each returns no edits unless it is sure. The caller must also ask `safety.may_rewrite`.
"""

from __future__ import annotations

import re

from sqlglot import TokenType, exp

from airflow_skew.lint.source import Edit, Span
from airflow_skew.lint.sql.context import Distribution, StatementContext
from airflow_skew.lint.sql.expressions import clauses_of, column_names
from airflow_skew.lint.sql.safety import (
    ROW_FUNCTIONS,
    calls_in,
    has_comment,
    is_qualified,
    is_whole_query,
)
from airflow_skew.lint.sql.scope import SelectScope
from airflow_skew.spark.quoting import quote_if_needed
from airflow_skew.spark.versions import REBALANCE_SINCE

# Not sum or avg: floating-point numbers added in another order give other last digits.
_EXACT_TOTALS = (exp.Count, exp.Min, exp.Max)
_REPARTITION = re.compile(r"\s*/\*\+\s*(repartition)\s*\(", re.I)
_AROUND_A_TOTAL = {"expressions", "hint", "distinct", "from_", "where", "with_", "order", "limit"}


def add_hint(hint: str, scope: SelectScope, context: StatementContext) -> list[Edit]:
    keyword = context.statement.select_keyword(scope.select)
    if keyword is None or context.for_hive or "*/" in hint:
        return []
    if not scope.select.args.get("hint"):
        return [Edit.insertion(keyword.end, f" /*+ {hint} */")]
    opening = context.file.text.find("/*+", keyword.end)
    is_next = context.text(Span(keyword.end, opening)).strip() == ""
    return [Edit.insertion(opening + len("/*+"), f" {hint},")] if is_next else []


def rebalance(shuffle: Distribution, scope: SelectScope, context: StatementContext) -> list[Edit]:
    """Declines where a SORT BY or a query above may rely on each value's rows being together."""
    clause, statement = shuffle.clause, context.statement
    if context.settings.version < REBALANCE_SINCE or not is_whole_query(scope):
        return []
    if clauses_of(scope.select) & {"sort", "order"}:
        return []
    if not isinstance(clause, exp.Distribute):
        return _rebalance_hint(clause, scope, context)
    columns = [part.this for part in clause.expressions]
    if not all(_is_output(column, scope) for column in columns):
        return []
    first = statement.index_at(statement.offset_of(columns[0]))
    last = statement.index_at(statement.offset_of(columns[-1].this))
    is_last_clause = last == len(statement.tokens) - 1
    if statement.tokens[first - 1].token_type != TokenType.DISTRIBUTE_BY or not is_last_clause:
        return []
    span, before = statement.span(first - 1, last), statement.span(first - 2, first - 2)
    if context.text(Span(before.end, span.start)).isspace():
        span = Span(before.end, span.end)
    names = (context.show(c.this) if c.this.quoted else quote_if_needed(c.name) for c in columns)
    hint = add_hint(f"REBALANCE({', '.join(names)})", scope, context)
    return [*hint, Edit(span, "")] if hint and not has_comment(context.text(span)) else []


def _rebalance_hint(call: exp.Expr, scope: SelectScope, context: StatementContext) -> list[Edit]:
    """For a REPARTITION hint with no count. The two hints take their columns alike."""
    keyword = context.statement.select_keyword(scope.select)
    found = keyword and _REPARTITION.match(context.file.plain, keyword.end)
    if not found or context.for_hive or not isinstance(call.parent, exp.Hint):
        return []
    is_alone = len(call.parent.expressions) == 1
    is_by_names = all(isinstance(part, exp.Column) for part in call.expressions)
    return [Edit(Span(*found.span(1)), "REBALANCE")] if is_alone and is_by_names else []


def _is_output(node: exp.Expr, scope: SelectScope) -> bool:
    """A hint can name only the columns that the SELECT gives out."""
    if not isinstance(node, exp.Column) or not node.name.isidentifier():
        return False
    if node.table and not (is_qualified(node) and scope.owner(node)):
        return False  # a struct's field
    if node.name.lower() in scope.projections:
        names = [item.alias_or_name.lower() for item in scope.select.expressions]
        is_same = not node.table or scope.projections[node.name.lower()] == node
        return is_same and names.count(node.name.lower()) == 1 and not scope.starred
    stars = [item for item in scope.select.expressions if item.is_star]
    excepts = any(star.args.get("except_") for item in stars for star in item.find_all(exp.Star))
    return len(scope.sources) == len(stars) == 1 and bool(scope.starred) and not excepts


def total_as_subquery(scope: SelectScope, context: StatementContext) -> list[Edit]:
    """`max(x) OVER ()` becomes `(SELECT max(x) FROM ... WHERE ...)`, for every window at once."""
    select, statement = scope.select, context.statement
    reads_one_table = len(scope.sources) == 1 and scope.sources[0].table
    if not reads_one_table or select.parent_select or context.for_hive or scope.groups:
        return []
    keyword = statement.select_keyword(select)
    if not (keyword and "from_" in clauses_of(select) and clauses_of(select) <= _AROUND_A_TOTAL):
        return []
    if not all(_is_total(window, scope) for window in scope.windows):
        return []
    kinds = {"from_": exp.From, "where": exp.Where}
    found = [statement.span_of(select.args[n], k) for n, k in kinds.items() if select.args.get(n)]
    spans = list(filter(None, found))
    if len(spans) < len(found):
        return []
    # A window sees the rows that a generator or an aggregate makes, and the subquery would not.
    calls = calls_in(statement, Span(keyword.start, spans[0].start))
    if sum(name not in ROW_FUNCTIONS for _, name in calls) != len(scope.windows):
        return []
    rows, edits = " ".join(map(context.text, spans)), []
    for window in scope.windows:
        whole, call = statement.span_of(window), statement.span_of(window.this)
        if not (whole and call) or has_comment(context.text(whole)):
            return []
        edits.append(Edit(whole, f"(SELECT {context.text(call)} {rows})"))
    return edits


def _is_total(window: exp.Window, scope: SelectScope) -> bool:
    """It needs an alias, or the column's name would change; and it may use none."""
    aliases = {item.alias.lower() for item in scope.select.expressions}
    return (
        clauses_of(window) == {"this", "over"}
        and isinstance(window.this, _EXACT_TOTALS)
        and not window.find(exp.Query, exp.Distinct)
        and isinstance(window.find_ancestor(exp.Alias, exp.Lambda, exp.Select), exp.Alias)
        and not aliases & column_names(window)
    )
