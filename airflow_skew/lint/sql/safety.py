"""The list of what a statement may hold if it is to be rewritten.

A rewrite changes the order of rows and may read a table twice. So everything listed here gives the
same result in any order and at each reading. Whatever is not listed gets advice instead.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from sqlglot import TokenType, exp

from airflow_skew.lint.source import Span
from airflow_skew.lint.sql.context import StatementContext
from airflow_skew.lint.sql.expressions import clauses_of
from airflow_skew.lint.sql.scope import SelectScope, scopes_below
from airflow_skew.lint.sql.statement import Statement
from airflow_skew.lint.sql.templates import PLACEHOLDER


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Functions go by the name as written: sqlglot's classes for them change between its releases.
ROW_FUNCTIONS = words(
    """abs add_months array array_contains array_distinct array_join array_max array_min array_size
    ascii base64 bigint boolean bround cast cbrt ceil ceiling char char_length coalesce concat
    concat_ws conv crc32 current_date current_timestamp date date_add date_format date_part date_sub
    date_trunc dateadd datediff day dayofmonth dayofweek dayofyear decimal double element_at
    endswith exp extract float floor format_number format_string from_json from_unixtime
    from_utc_timestamp get_json_object greatest hash hex hour if ifnull initcap instr int isnan
    isnotnull isnull last_day lcase least left length ln locate log log10 log2 lower lpad ltrim
    make_date map map_keys map_values md5 minute mod month months_between named_struct nanvl
    next_day now nullif nvl nvl2 parse_url pmod position pow power quarter regexp_extract
    regexp_like regexp_replace repeat replace reverse right round rpad rtrim second sequence sha
    sha1 sha2 sign size slice smallint sort_array split split_part sqrt startswith string struct
    substr substring substring_index timestamp tinyint to_date to_json to_timestamp
    to_unix_timestamp to_utc_timestamp translate trim trunc try_cast try_divide try_element_at
    typeof ucase unbase64 unhex unix_timestamp upper varchar weekday weekofyear xxhash64 year"""
)
GENERATORS = words("explode explode_outer inline json_tuple posexplode posexplode_outer stack")
_AGGREGATES = words(
    """approx_count_distinct avg bit_and bit_or bit_xor bool_and bool_or count count_if every
    grouping grouping_id max mean median min percentile stddev stddev_pop stddev_samp sum var_pop
    var_samp variance"""
)
_RANKS = words("cume_dist dense_rank percent_rank rank")
_BY_POSITION = (exp.RowNumber, exp.Lag, exp.Lead)
ORDERLESS_FUNCTIONS = ROW_FUNCTIONS | GENERATORS | _AGGREGATES | _RANKS
_FUNCTIONS = ORDERLESS_FUNCTIONS | words("lag lead row_number")
# Words that a bracket may follow without being a call.
SQL_KEYWORDS = words(
    """all and as between by case cube distinct else except exists filter from having in intersect
    join like minus not on or over partition rlike rollup select sets then union using values when
    where"""
)
_OPERATORS = words("( ) [ ] , . * + - / % = == <> != < <= > >= <=> || & | ^ ~ ! -> :: :")

_SET_OPERATION = "this expression distinct with_ order limit"
# The parts of a query, each with the clauses that it may have.
_QUERY_PARTS = {
    kind: words(clauses)
    for kind, clauses in {
        exp.Select: """expressions hint distinct from_ joins laterals where group having windows
            order sort distribute cluster limit with_""",
        exp.Union: _SET_OPERATION,
        exp.Except: _SET_OPERATION,
        exp.Intersect: _SET_OPERATION,
        exp.With: "expressions",
        exp.CTE: "this alias",
        exp.Subquery: "this alias",
        exp.Table: "this db catalog alias",
        exp.Values: "expressions alias",
        exp.Join: "this side kind on using",
        exp.Lateral: "this view outer alias",
        exp.Group: "expressions all rollup cube grouping_sets",
        exp.Limit: "expression",
        exp.Window: "this over alias partition_by order spec",
        exp.Star: "except_",
    }.items()
}
_EXPRESSIONS = (
    *(exp.From, exp.Where, exp.Having, exp.Order, exp.Ordered, exp.Cluster, exp.Distinct),
    *(exp.Rollup, exp.Cube, exp.GroupingSets, exp.WindowSpec, exp.Filter, exp.Lambda),
    *(exp.Alias, exp.Aliases, exp.TableAlias, exp.Column, exp.Identifier, exp.Dot, exp.Bracket),
    *(exp.Literal, exp.RawString, exp.HexString, exp.Null, exp.Boolean, exp.Interval, exp.Var),
    *(exp.Paren, exp.Tuple, exp.PropertyEQ, exp.DataType, exp.DataTypeParam, exp.ColumnDef),
    *(exp.EQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Is),
    *(exp.In, exp.Between, exp.Like, exp.ILike, exp.Not, exp.Neg, exp.DPipe),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.JSONPath, exp.JSONPathPart),
    *(exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseXor, exp.BitwiseNot),
    exp.Func,  # CASE, AND, OR, and the calls, whose names are checked apart
)


def may_rewrite(context: StatementContext) -> bool:
    """Whether the statement, and the script's views that it reads, hold only what is listed."""
    tags, scopes = context.script.masked.tags, scopes_below(*context.scopes)
    by_select = {id(scope.select): scope for scope in scopes}
    return all(
        bisect_right(tags, statement.start) == bisect_right(tags, statement.end - 1)
        and _is_listed(statement, by_select)
        for statement in {context.statement, *(scope.statement for scope in scopes)}
    )


def calls_in(statement: Statement, span: Span) -> Iterator[tuple[int, str]]:
    """The offset and name of each function called. One in a database keeps a leading dot."""
    tokens = statement.tokens
    for index in range(statement.index_at(span.start) + 1, statement.index_at(span.end)):
        word = tokens[index - 1]
        if tokens[index].token_type == TokenType.L_PAREN and word.text not in _OPERATORS:
            name = (word.text.lower().split() or [""])[-1]  # ORDER BY is one token
            dot = "." if tokens[index - 2].token_type == TokenType.DOT else ""
            if dot or name not in SQL_KEYWORDS:
                yield statement.start + word.start, dot + name


def depends_on_ties(window: exp.Window) -> bool:
    frame = window.args.get("spec")
    return isinstance(window.this, _BY_POSITION) or bool(
        frame and frame.text("kind").lower() == "rows"
    )


def _is_listed(statement: Statement, scopes: dict[int, SelectScope]) -> bool:
    tree = statement.tree
    queries = [tree]
    if isinstance(tree, (exp.Insert, exp.Create, exp.Cache)):
        queries = list(filter(None, (tree.expression, tree.args.get("with_"))))
    # A hint is only advice to Spark, and is parsed apart.
    nodes = (n for query in queries for n in query.walk(prune=lambda n: isinstance(n, exp.Hint)))
    return (
        statement.whole
        and all(_is_listed_node(node, scopes) for node in nodes)
        and _has_listed_words(statement)
    )


def _has_listed_words(statement: Statement) -> bool:
    """The tree does not show everything: sqlglot turns `|> WHERE` into a plain WHERE."""
    tokens = statement.tokens
    openers = (TokenType.SELECT, TokenType.WITH, TokenType.FROM)
    first = next((at for at, token in enumerate(tokens) if token.token_type in openers), 0)
    for token in tokens[first:]:
        written = statement.text[token.start : token.end + 1]
        is_symbol = written.isascii() and not any(c.isalnum() or c in "_'\"`" for c in written)
        if is_symbol and written not in _OPERATORS and token.token_type != TokenType.HINT:
            return False
    # A table's name may be followed by a list of columns.
    named = statement.tree.find_all(exp.Table, exp.TableAlias)
    lists = {n.this.meta_get("start") for n in named if isinstance(n.this, exp.Identifier)}
    calls = calls_in(statement, statement.span(first, len(tokens) - 1))
    return all(name in _FUNCTIONS or at - statement.start in lists for at, name in calls)


def _is_listed_node(node: exp.Expr, scopes: dict[int, SelectScope]) -> bool:
    if isinstance(node, exp.Identifier) and PLACEHOLDER.search(node.name):
        return _is_value_or_table(node)
    if isinstance(node, exp.Column) and {"*", "+"} & set(node.name) and not node.is_star:
        return False  # Hive's `(dt)?+.+` selects columns by a pattern
    if isinstance(node, exp.Limit) and not _has_no_ties(scopes.get(id(node.parent))):
        return False
    if isinstance(node, exp.Window) and depends_on_ties(node):
        # Straight from a table, no rewrite can change the order in which it meets its rows.
        scope = scopes.get(id(node.parent_select))
        if scope is None or [bool(source.table) for source in scope.sources] != [True]:
            return False
    if type(node) in _QUERY_PARTS:
        return clauses_of(node) <= _QUERY_PARTS[type(node)]
    return isinstance(node, (*_EXPRESSIONS, exp.Hint))


def _is_value_or_table(name: exp.Identifier) -> bool:
    """Anywhere else, a placeholder might hold a star, an OR or a whole clause."""
    if isinstance(name.parent, exp.Table):
        return True
    holder = name.find_ancestor(exp.Predicate, exp.Limit, exp.Partition, exp.Query)
    return isinstance(name.parent, exp.Column) and not isinstance(holder, (exp.Query, type(None)))


def _has_no_ties(scope: SelectScope | None) -> bool:
    """Whether rows that tie in ORDER BY are identical, so that LIMIT has no choice to make."""
    if scope is None:
        return False
    select, order = scope.select, scope.select.args.get("order")
    items = [item.unalias() for item in select.expressions]
    keys = [key.this for key in order.expressions] if order else []
    ordered = {scope.at_position(key) if key.is_int else scope.selected(key) for key in keys}
    if not scope.starred and ordered >= set(items):
        return True
    group = select.args.get("group")
    one_row_a_group = not (group and clauses_of(group) - {"expressions", "all"}) and not any(
        item.find(exp.UDTF, exp.Inline, exp.Anonymous) for item in items
    )
    return scope.groups and one_row_a_group and ordered >= set(scope.group_key)
