"""Make one finding of a problem that repeats in each micro-batch, or in each turn of a loop."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from airflow_skew.model import Finding, StageProfile
from airflow_skew.model.findings import Severity
from airflow_skew.model.stages import Place
from airflow_skew.model.text import show_count, show_seconds, tr

_WORST_FIRST = ("critical", "warning", "info")
_CODE_LINE = r" at \S+:[0-9]+$"
_FOLDER_VALUE = r"(?<==)[^/]*"


class Occurrence(NamedTuple):
    finding: Finding
    stage: StageProfile
    stream: str | None  # the id of its streaming query
    harmless: bool


def fold_repeats(
    found: Sequence[Occurrence], severity_of: Callable[[float], Severity]
) -> list[Finding]:
    """The worst of each problem, with the count and the time lost of them all."""
    problems: dict[Hashable, list[Occurrence]] = defaultdict(list)
    seen: Counter[Hashable] = Counter()
    for each in found:
        place = each.stage.place or Place("other")
        problem = (each.finding.cause, each.stage.attempt, *_identity(place, each.stream))
        # Two stages that look alike within one query are two places in it.
        query = (
            problem,
            place.execution_id if place.execution_id is not None else each.stage.stage_id,
        )
        problems[problem, seen[query]].append(each)
        seen[query] += 1
    return [_folded(repeats, severity_of) for repeats in problems.values()]


def _identity(place: Place, stream: str | None) -> tuple[Hashable, ...]:
    """A loop changes literals and folders. Each micro-batch has its own files and description."""
    from airflow_skew.model.identity import undated  # a healthy run needs neither
    from airflow_skew.model.masking import mask_sql

    keys = (key for each in place.inputs for key in each.keys)
    code = tuple(map(mask_sql, (*keys, *place.functions, place.join_condition or "")))
    if stream:
        return place.operation, place.join_type, code, stream
    sources = {
        re.sub(_FOLDER_VALUE, "", undated(name)) for each in place.inputs for name in each.sources
    }
    call_site = place.call_site or ""
    line = call_site if re.search(_CODE_LINE, call_site) else mask_sql(place.statement or "")
    return place.operation, place.join_type, code, frozenset(sources), line


def _folded(repeats: list[Occurrence], severity_of: Callable[[float], Severity]) -> Finding:
    findings = [each.finding for each in repeats]
    worst = min(findings, key=lambda f: (_WORST_FIRST.index(f.severity), -(f.seconds_lost or 0)))
    if len(findings) == 1:
        return worst
    count = show_count(len(findings))
    if worst.seconds_lost is None:
        summary = tr("{summary} ({count} times in this run)", summary=worst.summary, count=count)
        return replace(worst, summary=summary, repeats=len(findings))
    lost = round(sum(finding.seconds_lost or 0 for finding in findings), 3)
    harm = [each.finding.seconds_lost or 0 for each in repeats if not each.harmless]
    severity = min(
        worst.severity, severity_of(sum(harm)) if harm else "info", key=_WORST_FIRST.index
    )
    summary = tr(
        "{summary} ({count} times in this run, {lost} lost in all)",
        summary=worst.summary,
        count=count,
        lost=show_seconds(lost),
    )
    return replace(
        worst, severity=severity, summary=summary, seconds_lost=lost, repeats=len(findings)
    )
