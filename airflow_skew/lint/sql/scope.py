"""One SELECT: what it reads, how it joins, and which of its inputs a column comes from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

from airflow_skew.lint.sql.expressions import (
    aggregates_in,
    column_name,
    column_names,
    columns_in,
    conjuncts,
    own_nodes,
)
from airflow_skew.lint.sql.script import SqlScript
from airflow_skew.lint.sql.statement import Statement
from airflow_skew.lint.sql.tables import KnownTables, ProfiledTable
from airflow_skew.spark.joins import keeps_unmatched

_NULL_REJECTING = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between, exp.Like)


@dataclass(frozen=True, eq=False)
class Relation:
    """An entry of FROM: a table, a query (a view and a CTE too), or neither, such as VALUES."""

    alias: str
    node: exp.Expr
    table: ProfiledTable | None = None
    branches: tuple[SelectScope, ...] = ()  # several for a UNION ALL
    names: tuple[str, ...] = ()  # its columns, where the text lists them
    join: exp.Join | None = None

    @property
    def how(self) -> str:
        """How it is joined to the entries before it."""
        if self.join and self.join.kind in ("SEMI", "ANTI"):
            return self.join.kind.lower()
        return (self.join and self.join.side.lower()) or "inner"

    @property
    def is_kept(self) -> bool:
        """Whether its join keeps its rows that match nothing."""
        return keeps_unmatched(self.how, "right")

    @property
    def is_padded(self) -> bool:
        """Whether its join gives NULLs for its columns where it has no match."""
        return self.how in ("left", "full")

    @property
    def only_filters(self) -> bool:
        """Whether its join leaves its columns out of the result."""
        return self.how in ("semi", "anti")

    def has(self, name: str) -> bool | None:
        """None when it may have such a column."""
        if self.names:
            return name in self.names
        if self.table:
            return name in self.table.columns or None
        return self.branches[0].outputs(name) if self.branches else None


@dataclass(frozen=True, eq=False)
class SelectScope:
    select: exp.Select
    sources: tuple[Relation, ...]
    statement: Statement  # an earlier one, for a view's query
    _outputs: dict[str, bool | None] = field(default_factory=dict)

    @cached_property
    def where(self) -> list[exp.Expr]:
        return conjuncts(self.select.args.get("where"))

    @cached_property
    def projections(self) -> dict[str, exp.Expr]:
        named = (item for item in self.select.expressions if not item.is_star)
        return {item.alias_or_name.lower(): item.unalias() for item in named}

    @cached_property
    def aggregates(self) -> list[exp.Expr]:
        return [call for item in self.select.expressions for call in aggregates_in(item)]

    @property
    def collectors(self) -> list[exp.Expr]:
        """The aggregates that keep every row."""
        calls = (
            call for call in self.aggregates if isinstance(call, (exp.ArrayAgg, exp.GroupConcat))
        )
        return [call for call in calls if not call.find(exp.Distinct)]

    @cached_property
    def windows(self) -> list[exp.Window]:
        clauses = [*self.select.expressions, *map(self.select.args.get, ("qualify", "order"))]
        parts = (part for clause in clauses if clause for part in own_nodes(clause))
        return [part for part in parts if isinstance(part, exp.Window)]

    @property
    def hints(self) -> list[exp.Expr]:
        hint = self.select.args.get("hint")
        return [call for call in hint.expressions if isinstance(call, exp.Expr)] if hint else []

    @property
    def groups(self) -> bool:
        return bool(self.select.args.get("group") or self.aggregates)

    @cached_property
    def group_key(self) -> list[exp.Expr]:
        group, items = self.select.args.get("group"), self.select.expressions
        if group is None:
            return []
        if group.args.get("all") and not group.expressions:
            return [item.unalias() for item in items if not aggregates_in(item)]
        return [self.at_position(p) if p.is_int else self._grouped(p) for p in group.expressions]

    def at_position(self, number: exp.Expr) -> exp.Expr:
        """What `1` means in GROUP BY or ORDER BY."""
        items = enumerate(self.select.expressions, start=1)
        return next((item.unalias() for n, item in items if str(n) == number.name), number)

    def _grouped(self, node: exp.Expr) -> exp.Expr:
        """In GROUP BY an input column comes first, and an output's alias only after it."""
        meant = self.selected(node)
        return node if node.name.lower() in column_names(meant) or aggregates_in(meant) else meant

    @cached_property
    def reshapes(self) -> bool:
        """Whether its rows no longer spread over a key as its inputs' rows do."""
        return self.groups or any(map(self.select.args.get, ("distinct", "limit", "qualify")))

    @cached_property
    def starred(self) -> list[Relation]:
        stars = {item.text("table").lower() for item in self.select.expressions if item.is_star}
        visible = (source for source in self.sources if not source.only_filters)
        return [source for source in visible if stars & {"", source.alias}]

    def outputs(self, name: str) -> bool | None:
        if name in self.projections:
            return True
        if name not in self._outputs:  # CTEs that each join the one before to itself ask often
            answers = {source.has(name) for source in self.starred}
            self._outputs[name] = True in answers or (None if None in answers else False)
        return self._outputs[name]

    def owner(self, *nodes: exp.Expr) -> Relation | None:
        """The one source that all their columns come from, if that can be told."""
        owners = {self._owner_of(column) for column in columns_in(*nodes)}
        return owners.pop() if len(owners) == 1 else None

    def _owner_of(self, column: exp.Column) -> Relation | None:
        if qualifier := column.table.lower():
            return next((source for source in self.sources if source.alias == qualifier), None)
        return find_column(column_name(column), self.sources)

    def filters_on(self, source: Relation) -> list[exp.Expr]:
        """The conditions that Spark can apply to the source's rows before any shuffle."""
        at = self.sources.index(source)
        later = self.sources[at + 1 :]
        padded = source.is_padded or any(s.is_kept for s in later)
        # After an outer join, `x IS NULL` picks the rows that found no match.
        found = [c for c in self.where if not (padded and _tests_for_null(c))]
        joins = [s.join for s in later if not keeps_unmatched(s.how, "left")]
        joins += [] if source.is_kept else [source.join]
        return found + [c for join in joins if join for c in conjuncts(join.args.get("on"))]

    def requires(self, source: Relation) -> bool:
        """Whether WHERE drops the rows that an outer join would pad with NULLs for the source."""
        for condition in self.where:
            is_not_null = isinstance(condition, exp.Not) and isinstance(condition.this, exp.Is)
            test = condition.this if is_not_null else condition
            if (is_not_null or isinstance(test, _NULL_REJECTING)) and any(
                isinstance(side, exp.Column) and self.owner(side) is source
                for side in (test.this, test.expression)
            ):
                return True
        return False

    def selected(self, node: exp.Expr) -> exp.Expr:
        """What a name in the clauses after SELECT means: an output's alias comes first."""
        is_bare = isinstance(node, exp.Column) and not node.table
        return self.projections.get(node.name.lower(), node) if is_bare else node


def find_column(name: str, sources: Sequence[Relation]) -> Relation | None:
    """In valid SQL only one source has the column, so one that is known to have it is the one."""
    for answer in (True, None):
        if candidates := [source for source in sources if source.has(name) is answer]:
            return candidates[0] if answer or len(candidates) == 1 else None
    return None


def scopes_below(*scopes: SelectScope) -> set[SelectScope]:
    """These, and all that they read."""
    seen, pending = set(scopes), list(scopes)
    while pending:
        below = {branch for source in pending.pop().sources for branch in source.branches} - seen
        seen |= below
        pending += below
    return seen


def _tests_for_null(condition: exp.Expr) -> bool:
    tests = condition.find_all(exp.Is, exp.Coalesce)
    return any(not isinstance(test.parent, exp.Not) for test in tests)


_Definition = tuple[tuple[SelectScope, ...], tuple[str, ...]]  # its branches, and its column names


class ScopeBuilder:
    """Resolves each name in FROM to a CTE, a table, or a view that the script made earlier."""

    def __init__(self, tables: KnownTables, script: SqlScript) -> None:
        self._tables = tables
        self._script = script
        self._views: dict[str, _Definition] = {}
        self._scopes: dict[int, SelectScope] = {}

    def scopes_of(self, statement: Statement) -> list[SelectScope]:
        """Call it with the script's statements in order."""
        tree, self._statement = statement.tree, statement
        for cte in tree.find_all(exp.CTE, bfs=False):
            self._branches(cte.this)  # in order, so that a long chain of them needs no recursion
        scopes = [self._scope(select) for select in tree.find_all(exp.Select, bfs=False)]
        if _makes_view(tree):
            listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
            names = tuple(column.name.lower() for column in listed)
            if view := tree.this.find(exp.Table):
                self._views[self._name(view)] = (self._branches(tree.expression), names)
        return scopes

    def _scope(self, select: exp.Select) -> SelectScope:
        if id(select) not in self._scopes:
            sources = tuple(self._source(node, join) for node, join in _from_entries(select))
            self._scopes[id(select)] = SelectScope(select, sources, self._statement)
        return self._scopes[id(select)]

    def _source(self, node: exp.Expr, join: exp.Join | None) -> Relation:
        alias, names = node.alias_or_name.lower(), _column_aliases(node)
        if node.args.get("pivots"):
            return Relation(alias, node, join=join)
        if isinstance(node, exp.Subquery):
            return Relation(alias, node, branches=self._branches(node.this), names=names, join=join)
        if not isinstance(node, exp.Table) or not isinstance(node.this, (exp.Identifier, exp.Dot)):
            return Relation(alias, node, names=names, join=join)
        name = self._name(node)
        if defined := self._cte(node) or self._views.get(name):
            return Relation(alias, node, branches=defined[0], names=names or defined[1], join=join)
        if self._script.database and not node.db:
            name = f"{self._script.database}.{name}"
        return Relation(alias, node, None if names else self._tables.find(name), (), names, join)

    def _name(self, table: exp.Table) -> str:
        is_path = table.db and "/" in table.name  # as in parquet.`/data/orders`
        name = table.name if is_path else ".".join(part.name for part in table.parts).lower()
        return self._script.expand(name)

    def _cte(self, table: exp.Table) -> _Definition | None:
        for cte in () if table.db else _visible_ctes(table):
            if cte.alias.lower() == table.name.lower():
                recursive = cte.parent and cte.parent.args.get("recursive")
                return () if recursive else self._branches(cte.this), _column_aliases(cte)
        return None

    def _branches(self, query: exp.Expr) -> tuple[SelectScope, ...]:
        """None for a set operation that removes duplicates, and with them any hot key."""
        selects, pending = [], [query]
        while pending:
            node = pending.pop().unnest()
            if isinstance(node, exp.Select):
                selects.append(node)
            elif isinstance(node, exp.Union) and not any(map(node.args.get, ("distinct", "limit"))):
                pending += [node.expression, node.this]
            else:
                return ()
        return tuple(map(self._scope, selects))


def _makes_view(tree: exp.Expr) -> bool:
    is_view = isinstance(tree, exp.Create) and (
        tree.kind == "VIEW" or tree.find(exp.TemporaryProperty)
    )
    return bool(is_view or isinstance(tree, exp.Cache)) and isinstance(tree.expression, exp.Query)


def _from_entries(select: exp.Select) -> Iterator[tuple[exp.Expr, exp.Join | None]]:
    if clause := select.args.get("from_"):
        first = clause.this
    elif (inserts := select.find_ancestor(exp.MultitableInserts)) and not select.parent_select:
        first = inserts.args["source"]  # Hive's FROM t INSERT ... SELECT ... INSERT ... SELECT
    else:
        return
    if isinstance(first, exp.Subquery) and isinstance(first.this, exp.Table) and not first.alias:
        first = first.this  # FROM (a JOIN b ON ...)
    yield first, None
    for join in (*(first.args.get("joins") or ()), *(select.args.get("joins") or ())):
        yield join.this, join
    for lateral in (*(first.args.get("laterals") or ()), *(select.args.get("laterals") or ())):
        yield lateral, None


def _visible_ctes(node: exp.Expr) -> Iterator[exp.CTE]:
    """Nearest first. A CTE sees only those before it, unless they are recursive."""
    while parent := node.parent:
        if isinstance(parent, exp.With):
            visible = None if parent.args.get("recursive") else node.index
            yield from reversed(parent.expressions[:visible])
        elif (clause := parent.args.get("with_")) and clause is not node:
            yield from reversed(clause.expressions)
        node = parent


def _column_aliases(node: exp.Expr) -> tuple[str, ...]:
    return tuple(name.lower() for name in node.alias_column_names)
