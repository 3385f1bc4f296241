"""Read a job's code, point each finding at its line, and turn the edits of its fixes into diffs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse, islice, pairwise
from pathlib import Path

from airflow_skew.fixes.problem import problem_of
from airflow_skew.lint.source import Edit, SourceFile
from airflow_skew.lint.sql.statement import parsing
from airflow_skew.lint.sql.templates import mask_templates
from airflow_skew.model import Finding, Fix, InputError, Report
from airflow_skew.model.findings import CodeLine
from airflow_skew.model.redact import redact
from airflow_skew.patches.dataflow import parse
from airflow_skew.patches.matching import CodeSite, SkewedOperator
from airflow_skew.patches.python_sites import PythonCode
from airflow_skew.patches.sql import SqlFile, sql_sites, statements_of
from airflow_skew.spark.settings import RESULT_SAFE
from airflow_skew.spark.versions import NEWEST, version_of

MAX_FILES = 2000

_SUFFIXES = (".py", ".sql", ".hql")
_NOT_THE_JOB = re.compile(r"\..*|venv|site-packages|node_modules|__pycache__")
_MAX_OTHER_LINES = 5
_SECRET = re.compile(
    r"(passw\w*|pwd|secret[\w.]*|credentials?|(access|account|api|private).?key)['\"]?[\s,:=]+\S"
    r"|token['\"]?\s*[:=]\s*['\"]|\.token\b['\"]?[,=]",
    re.I,
)
_HUNK = re.compile(r"^(?:\+\+\+ (.*)\n)?@@ -(\d+)(?:,(\d+))? ", re.M)


def add_patches(report: Report, files: Sequence[SourceFile]) -> Report:
    """Fill `Finding.code` and `Fix.patch`."""
    version = version_of(report.application.spark_version if report.application else None) or NEWEST
    operators = {index: _operator(f, report) for index, f in enumerate(report.findings)}
    wanted = {index: operator for index, operator in operators.items() if operator}
    if not wanted:
        return report
    findings = list(report.findings)
    with parsing():
        python = PythonCode(filter(_is_python, files), version)
        scripts = [
            SqlFile(statements_of(file, mask_templates(file.plain), version))
            for file in filterfalse(_is_python, files)
        ]
        for index, operator in wanted.items():
            sites = [*python.sites(operator), *sql_sites(scripts, operator)]
            findings[index] = _located(findings[index], operator, sites, report.masked)
    return replace(report, findings=tuple(findings))


def best_patches(report: Report) -> list[tuple[Finding, Fix]]:
    """Each finding's first patch, but for those that reach into the lines of an earlier one."""
    chosen, taken = [], set[tuple[str, int]]()
    findings = [finding for finding in report.findings if not finding.accepted]
    for finding in [f for f in findings if f.severity != "info"] or findings:
        fix = next((fix for fix in finding.fixes if fix.patch), None)
        if fix and not (lines := _lines_of(fix.patch or "")) & taken:
            chosen.append((finding, fix))
            taken |= lines
    return chosen


def _lines_of(patch: str) -> set[tuple[str, int]]:
    lines, file = set[tuple[str, int]](), ""
    for name, start, length in _HUNK.findall(patch):
        file = name or file
        lines.update((file, int(start) + n) for n in range(int(length or 1)))
    return lines


def read_code(code: str | Path | Mapping[str, str]) -> list[SourceFile]:
    """A file, the files in a folder, or texts by their names."""
    if isinstance(code, Mapping):
        return [SourceFile(name, text) for name, text in code.items()]
    path = Path(code).expanduser()
    if not path.is_dir():
        return [replace(SourceFile.read(path), name=path.name)]
    paths = list(islice(_walk(path), MAX_FILES + 1))
    if not paths:
        raise InputError(f"{path} holds no {', '.join(_SUFFIXES)} file")
    if len(paths) > MAX_FILES:
        raise InputError(
            f"{path} holds over {MAX_FILES:,} files of code: name the job's own folder"
        )
    files = []
    for each in paths:
        with suppress(InputError):  # one binary or huge file must not hide the job
            files.append(replace(SourceFile.read(each), name=each.relative_to(path).as_posix()))
    return files


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _NOT_THE_JOB.fullmatch(name))
        paths = (Path(parent, name) for name in sorted(names))
        yield from (path for path in paths if path.suffix.lower() in _SUFFIXES and path.is_file())


def _is_python(file: SourceFile) -> bool:
    return file.name.lower().endswith(".py")


def _operator(finding: Finding, report: Report) -> SkewedOperator | None:
    stage, profile = report.stage_of(finding), report.profile_of(finding)
    if stage is None or stage.place is None or finding.cause == "slow_host":
        return None
    return SkewedOperator(problem_of(finding, report), profile.types[0] if profile else "")


def _located(
    finding: Finding, operator: SkewedOperator, sites: Sequence[CodeSite], masked: bool
) -> Finding:
    best = operator.best(sites)
    lines = sorted({(site.file.name, site.file.line_of(site.offset)) for site in best})
    if not lines:
        return finding
    first, *others = (CodeLine(*line) for line in lines[: _MAX_OTHER_LINES + 1])

    def patch(fix: Fix) -> str | None:
        """Among equal places, only one that serves them all, as a session's setting does."""
        patches = {_patch(fix, site, operator) for site in best}
        return patches.pop() if len(patches) == 1 else None

    # A diff quotes the code, whose literals may be key values.
    is_plain = not masked and len(others) < _MAX_OTHER_LINES
    fixes = tuple(replace(fix, patch=patch(fix) if is_plain else None) for fix in finding.fixes)
    return replace(finding, code=first, other_code=tuple(others), fixes=fixes)


def _patch(fix: Fix, site: CodeSite, operator: SkewedOperator) -> str | None:
    if fix.changes_result or not fix.conf.keys() <= RESULT_SAFE:
        return None
    # The join of a MERGE is made by the table's format, whatever the text's join is given.
    is_rewritten = fix.kind != "conf" and operator.place.command != "merge"
    change, conf = site.rewrite(fix) if is_rewritten else [], operator.problem.conf
    changed = conf.changed(fix.conf)
    settings = {k: v for k, v in fix.conf.items() if changed.value(k) != conf.value(k)}
    if settings and (change or fix.kind == "conf"):
        change = site.configure(settings) + change
    files = sorted({file for file, _ in change}, key=lambda file: file.name)
    diffs = [_diff(file, [edit for each, edit in change if each == file]) for file in files]
    return "".join(diffs) if diffs and all(diffs) else None


def _diff(before: SourceFile, edits: Sequence[Edit]) -> str:
    spans = sorted(edit.span for edit in edits)
    if any(one.end > following.start for one, following in pairwise(spans)):
        return ""
    after = before.edited(edits)
    if _is_python(before) and parse(after) is None:
        return ""
    # The diff goes into reports and chat, so its context must hold no secret. JSON needs Unicode.
    for context in (3, 1):
        diff = before.diff(after, prefixes=("a/", "b/"), context=context)
        has_secret = redact(diff) != diff or _SECRET.search(diff)
        if not has_secret and not re.search("[\udc80-\udcff]", diff):
            return diff
    return ""
