"""Run the rules over SQL files, and apply the rewrites that they offer."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from airflow_skew.lint.conf import Settings, judge_settings
from airflow_skew.lint.review import Notice, Review, Unprofiled
from airflow_skew.lint.source import Edit, SourceFile
from airflow_skew.lint.sql.context import Rewrite, StatementContext, Violation, read_statements
from airflow_skew.lint.sql.expressions import is_placeholder
from airflow_skew.lint.sql.key_rules import (
    few_keys,
    hot_collect,
    hot_key,
    null_keys,
    single_partition,
)
from airflow_skew.lint.sql.keys import trace
from airflow_skew.lint.sql.late_filter import late_filter
from airflow_skew.lint.sql.safety import may_rewrite
from airflow_skew.lint.sql.scope import SelectScope
from airflow_skew.lint.sql.script import SqlScript
from airflow_skew.lint.sql.statement import MAX_NESTING, Unparsed, parsing
from airflow_skew.lint.sql.tables import KnownTables
from airflow_skew.lint.sql.templates import mask_templates
from airflow_skew.model import Finding, KeyProfile
from airflow_skew.model.text import Text, tr
from airflow_skew.spark.versions import NEWEST, Version

# A rule's name is its findings' cause, and its docstring is its manual.
SQL_RULES = {
    rule.__name__: rule
    for rule in (hot_key, null_keys, hot_collect, few_keys, single_partition, late_filter)
}
_MAX_FIX_ROUNDS = 40


class SqlLinter:
    def __init__(
        self,
        profiles: Iterable[tuple[KeyProfile, datetime]] = (),
        *,
        rules: Collection[str],
        version: Version = NEWEST,
        dialect: str | None = None,
    ) -> None:
        """`profiles` come with the time each was measured. No `dialect`: .hql files are Hive's."""
        self.tables = KnownTables(profiles)
        self.rules = rules
        self.version = version
        self.dialect = dialect

    def review(self, file: SourceFile) -> Review:
        return _FileCheck(file, self).review()

    def fix(self, file: SourceFile) -> SourceFile:
        """One rewrite a SELECT in each round, so that none is planned on text that changed."""
        checked = _FileCheck(file, self)
        for _ in range(_MAX_FIX_ROUNDS):
            if not (edits := checked.edits()):
                break
            after = _FileCheck(checked.file.edited(edits), self)
            if len(after.unparsed) > len(checked.unparsed):
                break
            checked = after
        return checked.file

    def is_for_hive(self, file: SourceFile) -> bool:
        return self.dialect == "hive" if self.dialect else file.name.lower().endswith(".hql")


class _FileCheck:
    """One pass of the rules over one file."""

    def __init__(self, file: SourceFile, linter: SqlLinter) -> None:
        self.file, self._linter = file, linter
        self._rewrites: dict[SelectScope, Rewrite] = {}  # the first for each
        self._notices: dict[tuple[int, Text], Notice] = {}
        self._unprofiled: list[Unprofiled] = []
        masked = mask_templates(file.plain)
        self.unparsed = self._judge_script(SqlScript(masked))
        for error in self.unparsed:
            self._record(error.offset, _not_parsed(error, file))
        if masked.has_else:
            # Taking every else at once may give SQL that never runs, so its faults are not told.
            self._judge_script(SqlScript(mask_templates(file.plain, take_else=True)))

    def review(self) -> Review:
        in_order = sorted(self._notices.values(), key=lambda notice: (notice.line, notice.column))
        return Review(1, tuple(in_order), tuple(self._unprofiled))

    def edits(self) -> list[Edit]:
        """Of rewrites that do not reach into one another. The rest wait for the next round."""
        planned = (sorted(rewrite.edits) for rewrite in self._rewrites.values())
        chosen: list[Edit] = []
        for edits in sorted(planned):
            if not chosen or edits[0].span.start > chosen[-1].span.end:
                chosen += edits
        return chosen

    @parsing()
    def _judge_script(self, script: SqlScript) -> list[Unparsed]:
        linter, unparsed = self._linter, []
        for_hive = linter.is_for_hive(self.file)
        for context in read_statements(self.file, script, linter.tables, linter.version, for_hive):
            self._judge_settings(script)
            if isinstance(context, Unparsed):
                unparsed.append(context)
                continue
            try:
                self._judge(context)
            except RecursionError:
                unparsed.append(Unparsed(context.statement.start, too_deep=True))
        self._judge_settings(script)
        return unparsed

    def _judge_settings(self, script: SqlScript) -> None:
        settings = Settings(script.settings, None, self._linter.version)
        rules = self._linter.rules if script.settings else ()
        for offset, finding in judge_settings(settings, rules, with_info=False):
            self._record(offset, finding)

    def _judge(self, context: StatementContext) -> None:
        found = [
            (name, scope, violation)
            for name, rule in SQL_RULES.items()
            if name in self._linter.rules
            for scope in context.scopes
            for violation in rule(scope, context)
        ]
        is_safe = any(violation.rewrite for _, _, violation in found) and may_rewrite(context)
        for name, scope, violation in found:
            offset = context.statement.offset_of(violation.node)
            rewrite = violation.rewrite if is_safe else None
            self._record(offset, _finding(name, violation, rewrite), fixable=bool(rewrite))
            if rewrite and not self.file.silences(name, offset):
                self._rewrites.setdefault(scope, rewrite)
        self._unprofiled += _unprofiled(context)

    def _record(self, offset: int, finding: Finding, *, fixable: bool = False) -> None:
        if not self.file.silences(finding.cause, offset):
            notice = self.file.notice(finding, offset, fixable=fixable)
            self._notices.setdefault((offset, finding.summary), notice)


def _finding(rule: str, violation: Violation, rewrite: Rewrite | None) -> Finding:
    _, severity, summary, advice, _, key, evidence = violation
    fixes = [rewrite.fix] if rewrite and rewrite.fix != advice else []
    finding = Finding(rule, severity, summary, evidence, fixes=(*fixes, advice))
    if key is None or key.measured is None:
        return finding
    profile, values = key.measured.profile, tuple(top.value for top in key.hot)
    return replace(
        finding, source=profile.source, key=profile.key, columns=profile.columns, hot_values=values
    )


def _not_parsed(error: Unparsed, file: SourceFile) -> Finding:
    near = repr(file.plain[error.offset : error.offset + 30].partition("\n")[0].strip())
    summary = tr("this statement was not checked: it cannot be parsed at {near}", near=near)
    if error.too_deep:
        summary = tr(
            "this statement was not checked: over {limit} levels of nesting cannot be parsed",
            limit=MAX_NESTING,
        )
    return Finding("not_measured", "warning", summary)


def _unprofiled(context: StatementContext) -> Iterator[Unprofiled]:
    summed = (key for s in context.scopes if not s.collectors for key in trace(s.group_key, s))
    for only_summed, keys in ((False, context.looked_up), (True, summed)):
        for key in keys:
            templated = any(is_placeholder(node) for part in key.parts for node in part.walk())
            if key.measured is None and not (key.guarded or templated or key.is_fixed):
                yield Unprofiled(only_summed, key.table.name, key.columns)
