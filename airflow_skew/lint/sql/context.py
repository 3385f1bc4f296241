"""What a SQL rule is given and what it yields, and the shuffles of a SELECT besides its joins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sqlglot import exp

from airflow_skew.lint.conf import Settings
from airflow_skew.lint.source import Edit, SourceFile, Span
from airflow_skew.lint.sql.expressions import conjuncts, is_constant, is_placeholder
from airflow_skew.lint.sql.keys import TracedKey, trace
from airflow_skew.lint.sql.scope import Relation, ScopeBuilder, SelectScope
from airflow_skew.lint.sql.script import SqlScript
from airflow_skew.lint.sql.statement import SPARK, Statement, Unparsed
from airflow_skew.lint.sql.tables import KnownTables
from airflow_skew.model import Fix
from airflow_skew.model.findings import Severity
from airflow_skew.model.text import Text
from airflow_skew.spark.settings import SHUFFLE_PARTITIONS, WINDOW_GROUP_LIMIT, default_of
from airflow_skew.spark.versions import WINDOW_GROUP_LIMIT_SINCE, Version


class Rewrite(NamedTuple):
    fix: Fix
    edits: Sequence[Edit]

    @classmethod
    def of(cls, fix: Fix, edits: Sequence[Edit]) -> Rewrite | None:
        return cls(fix, edits) if edits else None


class Violation(NamedTuple):
    node: exp.Expr
    severity: Severity
    summary: Text
    advice: Fix  # for when there is no rewrite
    rewrite: Rewrite | None = None
    key: TracedKey | None = None
    evidence: tuple[Text, ...] = ()


@dataclass(frozen=True)
class StatementContext:
    """One statement, and all that is known when it runs."""

    file: SourceFile
    script: SqlScript
    statement: Statement
    scopes: Sequence[SelectScope]
    settings: Settings
    for_hive: bool  # then a rewrite may use nothing that only Spark has
    looked_up: list[TracedKey] = field(default_factory=list)
    sides: dict[Relation, list[Any]] = field(default_factory=dict)  # cached for each join

    @property
    def partitions(self) -> int:
        return self.settings.value(SHUFFLE_PARTITIONS) or default_of(SHUFFLE_PARTITIONS)

    @cached_property
    def readers(self) -> dict[SelectScope, list[tuple[SelectScope, Relation]]]:
        """For a subquery or a CTE, the queries that read it, and as which entry of their FROM."""
        found: dict[SelectScope, list[tuple[SelectScope, Relation]]] = {}
        for reader in self.scopes:
            for source in reader.sources:
                for branch in source.branches:
                    found.setdefault(branch, []).append((reader, source))
        return found

    def keys(
        self, parts: Sequence[exp.Expr], scope: SelectScope, *, filters: Sequence[exp.Expr] = ()
    ) -> list[TracedKey]:
        """One for each table that the key's rows come from."""
        keys = list(trace(parts, scope, filters=filters))
        self.looked_up.extend(keys)
        return keys

    def text(self, span: Span) -> str:
        return self.file.text[span.start : span.end]

    def show(self, *nodes: exp.Expr) -> str:
        shown = ", ".join(node.sql(SPARK, comments=False) for node in nodes)
        return self.script.masked.restore(shown)


def read_statements(
    file: SourceFile, script: SqlScript, tables: KnownTables, version: Version, for_hive: bool
) -> Iterator[StatementContext | Unparsed]:
    builder = ScopeBuilder(tables, script)
    for statement in script.statements():
        if isinstance(statement, Unparsed):
            yield statement
        else:
            scopes = builder.scopes_of(statement)
            settings = Settings(script.settings, None, version)
            yield StatementContext(file, script, statement, scopes, settings, for_hive)


class Distribution(NamedTuple):
    clause: exp.Expr
    name: str
    key: list[exp.Expr]
    partitions: int


def distributions_of(scope: SelectScope, context: StatementContext) -> Iterator[Distribution]:
    """Grouped or limited rows are left out: there are few of them, or they are spread anew."""
    if scope.groups or scope.select.args.get("limit"):
        return
    for kind in ("distribute", "cluster"):
        if clause := scope.select.args.get(kind):
            parts = [p.this if isinstance(p, exp.Ordered) else p for p in clause.expressions]
            key = list(map(scope.selected, parts))
            yield Distribution(clause, f"{kind.upper()} BY", key, context.partitions)
    for call in scope.hints:
        if isinstance(call, exp.Anonymous) and call.name.upper() == "REPARTITION":
            key = [scope.selected(part) for part in call.expressions if not part.is_int]
            counts = [part.to_py() for part in call.expressions if part.is_int]
            if key:
                yield Distribution(call, "REPARTITION", key, (*counts, context.partitions)[0])


_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)


def shuffled_windows(
    scope: SelectScope, context: StatementContext
) -> Iterator[tuple[exp.Window, list[exp.Expr]]]:
    """The first window on each key, with the key."""
    for key, windows in windows_by_key(scope).items():
        if not _is_cut_before_shuffle(windows, scope, context):
            yield windows[0], list(key)


def windows_by_key(scope: SelectScope) -> dict[tuple[exp.Expr, ...], list[exp.Window]]:
    by_key: dict[tuple[exp.Expr, ...], list[exp.Window]] = {}
    for window in scope.windows:
        parts = (p for p in _partition_by(window, scope) if not is_constant(p) or _is_templated(p))
        by_key.setdefault(tuple(parts), []).append(window)
    return by_key


def _is_templated(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and is_placeholder(node)


def _partition_by(window: exp.Window, scope: SelectScope) -> list[exp.Expr]:
    named = {w.name.lower(): w for w in scope.select.args.get("windows") or ()}
    while not window.args.get("partition_by") and window.alias.lower() in named:
        window = named.pop(window.alias.lower())
    return window.args.get("partition_by") or []


def _is_cut_before_shuffle(
    windows: list[exp.Window], scope: SelectScope, context: StatementContext
) -> bool:
    """From 3.5, Spark drops the rows that cannot be in a top N before it shuffles them."""
    only_ranks = all(isinstance(window.this, _RANKS) for window in windows)
    if not only_ranks or context.settings.version < WINDOW_GROUP_LIMIT_SINCE:
        return False
    names = {name for name, item in scope.projections.items() if any(item is w for w in windows)}
    readers = [reader.filters_on(source) for reader, source in context.readers.get(scope, ())]
    if qualify := scope.select.args.get("qualify"):
        readers = [conjuncts(qualify)]
    return bool(readers) and all(
        any(_is_top_n(condition, names) for condition in conditions) for conditions in readers
    )


def _is_top_n(condition: exp.Expr, names: set[str]) -> bool:
    if isinstance(condition, exp.Between):
        options = [(condition.this, condition.args["high"])]
    else:
        forwards = [(condition.this, condition.expression)]
        backwards = [(condition.expression, condition.this)]
        options = forwards * isinstance(condition, (exp.EQ, exp.LT, exp.LTE))
        options += backwards * isinstance(condition, (exp.EQ, exp.GT, exp.GTE))
    most = default_of(WINDOW_GROUP_LIMIT)
    return any(
        (isinstance(rank, exp.Window) or rank.name.lower() in names)
        and (is_placeholder(limit) or (limit.is_int and limit.to_py() <= most))
        for rank, limit in options
    )
