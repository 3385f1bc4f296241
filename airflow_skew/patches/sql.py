"""The places in SQL that could have made an operator, and their patches.

The rewrites, and the list of what is safe to rewrite, are those of `lint --fix`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from sqlglot import TokenType, exp

from airflow_skew.fixes.snippets import at_submission
from airflow_skew.lint.source import Edit, SourceFile
from airflow_skew.lint.sql import rewrites
from airflow_skew.lint.sql.context import StatementContext, read_statements
from airflow_skew.lint.sql.expressions import (
    column_name,
    column_names,
    columns_in,
    is_placeholder,
    own_nodes,
)
from airflow_skew.lint.sql.safety import may_rewrite
from airflow_skew.lint.sql.scope import Relation, SelectScope, scopes_below
from airflow_skew.lint.sql.script import SqlScript
from airflow_skew.lint.sql.shuffles import (
    Distribution,
    SkewedSide,
    SqlJoin,
    distributions_of,
    equates_columns,
    joins_of,
    windows_by_key,
)
from airflow_skew.lint.sql.tables import KnownTables
from airflow_skew.lint.sql.templates import MaskedText
from airflow_skew.model import Fix
from airflow_skew.patches.matching import Change, CodeSite, SkewedOperator, overlap, short_name
from airflow_skew.spark.joins import SIDES, Side
from airflow_skew.spark.versions import Version

_Rewriter = Callable[[Fix], Sequence[Edit]]

_SAME_STATEMENT = 0.6  # of their words: a template's values differ


def statements_of(file: SourceFile, masked: MaskedText, version: Version) -> list[StatementContext]:
    read = read_statements(file, SqlScript(masked), KnownTables(), version, for_hive=False)
    return [context for context in read if isinstance(context, StatementContext)]


@dataclass(frozen=True, eq=False)
class SqlFile:
    """Statements that run in order, and how edits are made where they stand."""

    statements: Sequence[StatementContext]
    ran: bool = False  # the log's call site leads to it

    def tables_in(self, name: str) -> frozenset[str]:
        return frozenset([short_name(name)])

    def rewrite(self, context: StatementContext, edits: Sequence[Edit]) -> Change:
        return [(context.file, edit) for edit in edits]

    def configure(
        self, context: StatementContext, is_logged: bool, conf: Mapping[str, str]
    ) -> Change:
        statement, text = context.statement, context.script.masked.text
        # A lone statement may be handed to spark.sql(), which takes no SET before it.
        is_script = ";" in text[: statement.start] or text[statement.end :].replace(";", "").strip()
        if not (is_logged or is_script) or at_submission(conf):
            return []
        later = (each for each in self.statements if each.statement.start > statement.start)
        if not all(may_rewrite(each) for each in later if any(map(joins_of, each.scopes))):
            return []  # the settings stay in force for them
        line = context.file.line_break(statement.start)
        settings = "".join(f"SET {name}={value};{line}" for name, value in conf.items())
        return [(context.file, Edit.insertion(statement.start, settings))]


def sql_sites(scripts: Sequence[SqlFile], operator: SkewedOperator) -> Iterator[CodeSite]:
    logged = _words(operator.place.statement or "")
    contexts = [(script, context) for script in scripts for context in script.statements]
    likeness = [overlap(_words(context.statement.text), logged) for _, context in contexts]
    best = max((_SAME_STATEMENT, *likeness))
    alike = (each for (_, each), like in zip(contexts, likeness, strict=True) if like == best)
    ran = scopes_below(*(scope for context in alike for scope in context.scopes))
    for script, context in contexts:
        for scope in context.scopes:
            for site in _Select(scope, context, script, operator).sites():
                yield replace(site, ran=scope in ran or script.ran)


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.lower()))


@dataclass(frozen=True)
class _Select:
    scope: SelectScope
    context: StatementContext
    script: SqlFile
    operator: SkewedOperator

    def sites(self) -> Iterator[CodeSite]:
        scope, operation = self.scope, self.operator.operation
        if operation == "join":
            yield from self._joins()
        for key, windows in windows_by_key(scope).items() if operation == "window" else ():
            site = self._site(windows[0], key, self._total)
            yield replace(site, functions=_functions(window.this for window in windows))
        for shuffle in distributions_of(scope, self.context) if operation == "repartition" else ():
            yield self._site(shuffle.clause, shuffle.key, partial(self._rebalance, shuffle))
        if operation == "aggregate" and (group := scope.select.args.get("group")):
            site = self._site(group, scope.group_key)
            yield replace(site, functions=_functions(scope.aggregates))
        for node in own_nodes(scope.select) if operation == "explode" else ():
            if isinstance(node, (exp.Explode, exp.Inline)):
                yield self._site(node, None)

    def _site(
        self,
        node: exp.Expr,
        key: Iterable[exp.Expr] | None,
        rewriter: _Rewriter = lambda fix: (),
        sources: Iterable[Relation] = (),
    ) -> CodeSite:
        def rewrite(fix: Fix) -> Change:
            edits = rewriter(fix)
            return self.script.rewrite(self.context, edits) if edits and self._is_safe else []

        def configure(conf: Mapping[str, str]) -> Change:
            is_logged = bool(self.operator.place.statement)
            return self.script.configure(self.context, is_logged, conf) if self._is_safe else []

        parts = list(key or ())
        is_spelt = key is not None and not any(map(is_placeholder, parts))
        return CodeSite(
            self.context.file,
            self.context.statement.offset_of(node),
            column_names(*parts) if is_spelt else None,
            self._tables(*(sources or self.scope.sources)),
            rewrite=rewrite,
            configure=configure,
        )

    @cached_property
    def _is_safe(self) -> bool:
        """A view's rows are made in the statements that read it, so those count too."""
        readers = (c for c in self.script.statements if self.scope in scopes_below(*c.scopes))
        return all(map(may_rewrite, readers))

    def _tables(self, *sources: Relation) -> frozenset[str]:
        below = scopes_below(*(branch for source in sources for branch in source.branches))
        entries = (*sources, *(source for scope in below for source in scope.sources))
        names = (entry.table.name for entry in entries if entry.table)
        return frozenset[str]().union(*map(self.script.tables_in, names))

    def _total(self, fix: Fix) -> Sequence[Edit]:
        is_meant = fix.kind == "two_phase"
        return rewrites.total_as_subquery(self.scope, self.context) if is_meant else ()

    def _rebalance(self, shuffle: Distribution, fix: Fix) -> Sequence[Edit]:
        is_meant = fix.kind == "rebalance"
        return rewrites.rebalance(shuffle, self.scope, self.context) if is_meant else ()

    def _joins(self) -> Iterator[CodeSite]:
        # Tables listed with commas, and EXISTS, have their keys in WHERE among all the others.
        equalities = filter(equates_columns, self.scope.where)
        in_where = [test for test in equalities if column_names(test) <= self.operator.keys]
        if in_where:
            yield self._site(in_where[0], in_where, partial(self._rewrite_join, None, in_where))
        for join in joins_of(self.scope):
            using: list[exp.Expr] = [
                exp.column(n.name) for n in join.clause.args.get("using") or ()
            ]
            if key := using or list(filter(equates_columns, join.on)) or join.on:
                key += [pair.written for pair in join.pairs if pair.written in in_where]
                rewriter = partial(self._rewrite_join, join, key)
                site = self._site(join.clause, key, rewriter, (*join.earlier, join.right))
                yield replace(site, how=join.right.how, offset=self._join_keyword(site.offset))
        for test in self.scope.where:
            found = test.find(exp.In)
            if found and (query := found.args.get("query")) and isinstance(query.this, exp.Select):
                yield self._site(found, [found.this, *query.this.expressions])

    def _join_keyword(self, offset: int) -> int:
        """Before a subquery, it may stand some lines above the first name."""
        statement = self.context.statement
        before = reversed(statement.tokens[: statement.index_at(offset)])
        starts = (statement.start + t.start for t in before if t.token_type == TokenType.JOIN)
        return next(starts, offset)

    def _rewrite_join(
        self, join: SqlJoin | None, key: Sequence[exp.Expr], fix: Fix
    ) -> Sequence[Edit]:
        problem = self.operator.problem
        if problem.join is None or problem.by_user:  # the job's own shuffle would stay skewed
            return ()
        if fix.kind == "broadcast":
            return self._broadcast(join, key, problem.join.other_side)
        if not (join and len(join.pairs) == 1 and self._has_planned_key(join, problem.join.side)):
            return ()
        side = SkewedSide(join, problem.join.side, join.pairs[0])
        values = [None if hot.kind == "null" else hot.value for hot in problem.values]
        if fix.kind == "route_around" and values in ([], [None]):
            return rewrites.isolate_nulls(side, self.context)
        if fix.kind == "salt" and values:
            factor = problem.values[0].factor
            return rewrites.salt(side, values, self.operator.key_type, factor, self.context)
        return ()

    def _broadcast(
        self, join: SqlJoin | None, key: Sequence[exp.Expr], small: Side
    ) -> Sequence[Edit]:
        """A hint on any entry but the one that was measured as small could exhaust the driver."""
        planned, keys = self.operator.tables_of(small), self.operator.keys_of(small)
        entries = [*join.earlier, join.right] if join else self.scope.sources
        fitting = [entry for entry in entries if self._tables(entry) == planned]
        if len(fitting) != 1 and join:  # a view, a path, or one table on both sides
            entry = join.right if small == "right" else join.left
            is_as_planned = all(self._has_planned_key(join, side) for side in SIDES)
            fitting = [entry] if entry and is_as_planned else []
        elif len(fitting) != 1:  # one table under two aliases
            owners = {self.scope.owner(c) for c in columns_in(*key) if column_name(c) in keys}
            fitting = [entry for entry in fitting if entry in owners]
        if len(fitting) != 1 or not fitting[0].alias:
            return ()
        if join and not join.can_broadcast(fitting[0]):
            return ()
        if not self.operator.may_be(small, self._tables(*fitting)):
            return ()
        hint = rewrites.broadcast_hint(fitting[0])
        return rewrites.add_hint(hint, self.scope, self.context)

    def _has_planned_key(self, join: SqlJoin, side: Side) -> bool:
        """Spark keeps the sides of a written join, so the keys must agree."""
        written = column_names(*(pair.seen_from(side)[0] for pair in join.pairs))
        return written == self.operator.keys_of(side)


def _functions(calls: Iterable[exp.Expr]) -> frozenset[str]:
    return frozenset(call.sql("spark").partition("(")[0].lower() for call in calls)
