"""What a SQL rule is given and what it yields."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sqlglot import exp

from airflow_skew.lint.conf import Settings
from airflow_skew.lint.source import Edit, SourceFile, Span
from airflow_skew.lint.sql.keys import TracedKey, trace
from airflow_skew.lint.sql.scope import Relation, ScopeBuilder, SelectScope
from airflow_skew.lint.sql.script import SqlScript
from airflow_skew.lint.sql.statement import SPARK, Statement, Unparsed
from airflow_skew.lint.sql.tables import KnownTables
from airflow_skew.model import Fix
from airflow_skew.model.findings import Severity
from airflow_skew.model.text import Text
from airflow_skew.spark.settings import SHUFFLE_PARTITIONS
from airflow_skew.spark.versions import Version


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
        return self.settings.conf.value(SHUFFLE_PARTITIONS)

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
