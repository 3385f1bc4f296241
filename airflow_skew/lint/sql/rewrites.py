"""Rewrites of one SELECT that keep its rows: hints, joins, and a total computed apart.

Each returns no edits unless it is sure. The caller must also ask `safety.may_rewrite`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from sqlglot import TokenType, exp

from airflow_skew.lint.source import Edit, Span
from airflow_skew.lint.sql.context import StatementContext
from airflow_skew.lint.sql.expressions import (
    clauses_of,
    column_name,
    column_names,
    columns_in,
    is_placeholder,
    pins_of,
)
from airflow_skew.lint.sql.safety import GENERATORS, ROW_FUNCTIONS, calls_in, depends_on_ties
from airflow_skew.lint.sql.scope import Relation, SelectScope, scopes_below
from airflow_skew.lint.sql.shuffles import Distribution, SkewedSide, SqlJoin, joins_of
from airflow_skew.model.values import Value
from airflow_skew.spark.quoting import PLAIN_NAME, quote_if_needed, quote_name, sql_literal
from airflow_skew.spark.versions import FALSE_JOIN_SKIPPED_SINCE, REBALANCE_SINCE

_Node = TypeVar("_Node", bound=exp.Expr)
_ROW_BY_ROW = {"expressions", "from_", "joins", "where", "with_", "hint"}
_EXACT_TYPES = ("tinyint", "smallint", "int", "bigint", "string")
_MAX_SALT_COLUMNS = 4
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


def broadcast_hint(source: Relation) -> str:
    return f"BROADCAST({_alias_sql(source)})"


def _alias_sql(source: Relation) -> str:
    name = (source.node.args.get("alias") or source.node).this
    quote = quote_name if isinstance(name, exp.Identifier) and name.quoted else quote_if_needed
    return quote(source.node.alias_or_name)


def isolate_nulls(side: SkewedSide, context: StatementContext) -> list[Edit]:
    """The query twice: once without the NULL rows, and once with them and `ON FALSE`."""
    if context.for_hive or context.settings.version < FALSE_JOIN_SKIPPED_SINCE:
        return []
    select, statement = side.join.scope.select, context.statement
    if not _splits_by_row(side, context) or not (keyword := statement.select_keyword(select)):
        return []
    calls = calls_in(statement, Span(keyword.start, statement.end))
    if not all(name in ROW_FUNCTIONS or name in GENERATORS for _, name in calls):
        return []
    where = select.args.get("where")
    on = statement.span_of(side.join.clause.args["on"])
    last = statement.span_of(where.this) if where else on
    if not (on and last) or statement.index_at(last.end) < len(statement.tokens):
        return []
    if _has_comment(context.text(on)):
        return []
    key, line = context.show(side.own_key), context.file.line_break(keyword.start)
    between = context.text(Span(on.end, last.start)) if where else f"{line}WHERE "
    condition = context.text(last) if where else ""
    if where and (
        isinstance(where.this, exp.Or) or any(map(is_placeholder, where.find_all(exp.Column)))
    ):
        condition = f"({condition})"
    guard = f"{condition} AND {key}" if where else key
    head = context.text(Span(keyword.start, on.start))
    head += "" if head[-1].isspace() else " "  # after ON(
    tail = f" IS NOT NULL{line}UNION ALL{line}{head}FALSE{between}{guard} IS NULL"
    return [Edit(last, guard + tail) if where else Edit.insertion(on.end, between + guard + tail)]


def _splits_by_row(side: SkewedSide, context: StatementContext) -> bool:
    """Whether each row of the result comes from one left row alone, the same at each reading."""
    scope = side.join.scope
    return (
        side.side == side.join.right.how == "left"
        and len(scope.sources) == 2
        and _is_plain_equality(side, both_qualified=False)
        and _is_whole_query(scope)
        and clauses_of(scope.select) <= _ROW_BY_ROW
        and not any(depends_on_ties(w) for s in scopes_below(*context.scopes) for w in s.windows)
    )


def salt(
    side: SkewedSide,
    values: Sequence[Value],
    spark_type: str,
    factor: int,
    context: StatementContext,
) -> list[Edit]:
    """Add a second join key that spreads the hot values' rows and leaves every match a match."""
    spread = salt_columns(side) if _is_plain_equality(side) else []
    equality = context.statement.span_of(side.pair.written) if spread else None
    if equality is None or _is_in_expression(side.join.scope):
        return []
    own, other = context.show(side.own_key), context.show(side.other_key)
    # NULL matches nothing, so its rows can go anywhere. A bare 0 would not be a join key.
    is_hot, other_salt, edits = f"{own} IS NULL", f"IF({other} IS NULL, -1, 0)", []
    if matching := [value for value in values if value is not None]:
        if spark_type not in _EXACT_TYPES or side.other is None:
            return []
        literals = [sql_literal(value, spark_type) for value in matching]
        matches = " OR ".join(f"{other} = {literal}" for literal in literals)
        name = f"skew_salt_{side.other.alias}"
        salts = f"explode(IF({matches}, sequence(0, {factor - 1}), array(0))) AS {name}"
        if side.other.has(name) or not (edits := _with_column(side, salts, context)):
            return []
        # Were the column of another type than we are told, a = b and a = L might not give b = L.
        is_match = f"{own} IN ({', '.join(literals)}) AND typeof({own}) = '{spark_type}'"
        is_hot = f"{is_hot} OR ({is_match})" if None in values else is_match
        other_salt = f"{_alias_sql(side.other)}.{name}"
    # Spark allows no rand() in ON, so the salt is a hash of the row's other columns.
    texts = ", ".join(f"CAST({context.show(column)} AS STRING)" for column in spread)
    lines = [
        f"  AND {other_salt} = CASE",
        f"    WHEN {is_hot}",
        f"    THEN pmod(hash({texts}), {factor}) ELSE 0 END",
    ]
    line = context.file.line_break(equality.start)
    return [*edits, Edit.insertion(equality.end, "".join(line + each for each in lines))]


def salt_columns(side: SkewedSide) -> list[exp.Column]:
    """Columns that the query reads anyway. Those it groups by or fixes have few values."""
    scope = side.join.scope
    source = scope.owner(side.own_key)

    def of_source(*nodes: exp.Expr) -> dict[str, exp.Column]:
        return {column_name(c): c for c in columns_in(*nodes) if scope.owner(c) is source}

    items = (item for item in scope.select.expressions if not item.find(exp.Lambda))
    used = of_source(*items, *scope.where, *(each.join for each in scope.sources if each.join))
    pinned = pins_of(scope.filters_on(source) if source else ())
    unfit = of_source(*(pair.written for pair in side.join.pairs), *scope.group_key, *pinned)
    fit = [column for name, column in used.items() if name not in unfit and _is_qualified(column)]
    return fit[:_MAX_SALT_COLUMNS]


def _is_plain_equality(side: SkewedSide, *, both_qualified: bool = True) -> bool:
    keys = (side.own_key, side.other_key) if both_qualified else (side.own_key,)
    return (
        isinstance(side.pair.written, exp.EQ)
        and any(condition is side.pair.written for condition in side.join.on)
        and all(_is_qualified(key) and side.join.scope.owner(key) for key in keys)
    )


def _is_in_expression(scope: SelectScope) -> bool:
    """As in EXISTS or IN. Spark restricts what a correlated subquery may hold."""
    node: exp.Expr = scope.select
    while node.parent:
        if isinstance(node.parent, exp.Select) and node.arg_key not in ("from_", "joins", "with_"):
            return True
        if isinstance(node.parent, exp.Join) and node.arg_key != "this":
            return True
        node = node.parent
    return False


def _with_column(side: SkewedSide, column: str, context: StatementContext) -> list[Edit]:
    """Wrap the other side in a subquery that copies its rows."""
    source, scope = side.other, side.join.scope
    # A join that keeps the source's unmatched rows would keep the copies too.
    if source is None or context.for_hive or not side.join.can_broadcast(source):
        return []
    # A subquery hides db.table.column, and metadata columns such as _metadata.
    hidden = any(
        c.db or "_" in (c.name[:1], c.table[:1]) for c in _in_scope(scope.select, exp.Column)
    )
    span = context.statement.span_of_source(source.node)
    if hidden or span is None or _is_starred(source, scope):
        return []
    if scope.owner(side.other_key) is not source or not PLAIN_NAME.fullmatch(source.alias):
        return []
    line = context.file.line_break(span.start)
    return [
        Edit.insertion(span.start, f"({line}  SELECT *, {column}{line}  FROM "),
        Edit.insertion(span.end, f"{line}) {_alias_sql(source)}"),
    ]


def _is_starred(source: Relation, scope: SelectScope) -> bool:
    """Then the salt would show in the result."""
    starred = (c.table.lower() for c in _in_scope(scope.select, exp.Column) if c.is_star)
    return not source.only_filters and (_has_bare_star(scope.select) or source.alias in starred)


def _has_bare_star(select: exp.Select) -> bool:
    stars = (star for star in _in_scope(select, exp.Star) if star.parent_select is select)
    return any(not isinstance(star.parent, (exp.Column, exp.Count)) for star in stars)


def _in_scope(select: exp.Select, kind: type[_Node]) -> Iterator[_Node]:
    """Its CTEs and the subqueries in its FROM cannot name its tables, and may be very long."""

    def is_apart(node: exp.Expr) -> bool:
        is_entry = isinstance(node.parent, (exp.From, exp.Join)) and node.arg_key == "this"
        is_query = isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query)
        return isinstance(node, exp.With) or (is_entry and is_query)

    return (node for node in select.walk(prune=is_apart) if isinstance(node, kind))


def join_first(join: SqlJoin, context: StatementContext) -> list[Edit]:
    """Move an inner join on the first table ahead of joins that keep only left rows."""
    moved = joins_of(join.scope)[: len(join.earlier)]
    # A star's columns come in the order of the joins.
    if not all(map(_can_move, moved)) or _has_bare_star(join.scope.select):
        return []
    spans = [span for each in moved if (span := context.statement.span_of(each.clause, exp.Join))]
    gaps = [context.text(Span(one.end, following.start)) for one, following in pairwise(spans)]
    if len(spans) < len(moved) or not all(map(str.isspace, gaps)):
        return []
    line_end = context.file.plain.find("\n", spans[-1].end) % (len(context.file.plain) + 1)
    if _has_comment(context.text(Span(spans[0].start, line_end))):
        return []  # a comment would end up beside another join
    texts = [context.text(span) for span in (spans[-1], *spans[:-1])]
    return list(map(Edit, spans, texts))


def _can_move(join: SqlJoin) -> bool:
    """A bare name in ON could come to mean a column of the table that moves ahead of it."""
    on = join.clause.args.get("on")
    if not on or on.find(exp.Query) or not isinstance(join.right.node, (exp.Table, exp.Subquery)):
        return False
    visible, columns = (*join.earlier, join.right), columns_in(on)
    return bool(columns) and all(
        _is_qualified(c) and join.scope.owner(c) in visible for c in columns
    )


def rebalance(shuffle: Distribution, scope: SelectScope, context: StatementContext) -> list[Edit]:
    """Declines where a SORT BY or a query above may rely on each value's rows being together."""
    clause, statement = shuffle.clause, context.statement
    if context.settings.version < REBALANCE_SINCE or not _is_whole_query(scope):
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
    return [*hint, Edit(span, "")] if hint and not _has_comment(context.text(span)) else []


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
    if node.table and not (_is_qualified(node) and scope.owner(node)):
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
        if not (whole and call) or _has_comment(context.text(whole)):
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


def _is_qualified(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and bool(node.table) and not node.db


def _is_whole_query(scope: SelectScope) -> bool:
    """Whether its rows are the statement's result, which no other query reads."""
    parent = scope.select.parent
    is_table = isinstance(parent, exp.Create) and parent.kind == "TABLE"
    return parent is None or is_table or isinstance(parent, exp.Insert)


def _has_comment(text: str) -> bool:
    return any(mark in text for mark in ("--", "/*", "{#"))
