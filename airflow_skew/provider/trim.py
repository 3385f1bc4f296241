"""Fit a report into XCom and the history, whatever the size of the run."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from airflow_skew.model import KeyProfile, Report
from airflow_skew.model.codec import decode, encode
from airflow_skew.render.phrases import stages_by_loss

# MySQL's BLOB, Airflow's smallest XCom column, holds 64 KB; the rest is room for its envelope.
XCOM_BYTES = 60_000
_STAGES_STORED = 200  # a streaming job has no end of them, and each later run reads this one
_SHORT_TEXT = 200
_SHORT_LIST = 20


def trim_for_xcom(report: Report) -> Report:
    """The largest version of the report that fits. `omitted` counts what it lacks."""
    for version in _ever_smaller(report):
        if len(json.dumps(version.to_dict())) <= XCOM_BYTES:
            break
    if version is report:
        return report
    return replace(version, omitted=dict(_parts(report) - _parts(version)))


def trim_for_history(report: Report) -> Report:
    kept = _worst_stages(_STAGES_STORED, report)
    dropped = len(report.stages) - len(kept.stages)
    return replace(kept, omitted={**report.omitted, "stages": dropped}) if dropped else report


def _worst_stages(count: int, report: Report) -> Report:
    """Stages that a finding points to always stay."""
    kept = {(finding.stage_id, finding.attempt) for finding in report.findings}
    kept.update((stage.stage_id, stage.attempt) for stage in stages_by_loss(report)[:count])
    return replace(
        report, stages=tuple(s for s in report.stages if (s.stage_id, s.attempt) in kept)
    )


def _ever_smaller(report: Report) -> Iterator[Report]:
    yield report
    stages = tuple(replace(s, timeline=(), sorted_task_seconds=()) for s in report.stages)
    yield (report := replace(report, stages=stages, trends=()))
    for count in (40, 20, 10, 5, 2, 1):
        yield (report := _worst_stages(count, _worst_keys(count, _worst_findings(count, report))))
    # A snippet is useless once cut, so the fixes go whole.
    findings = tuple(replace(finding, fixes=()) for finding in report.findings)
    yield decode(Report, _shortened(encode(replace(report, findings=findings))))


def _worst_findings(count: int, report: Report) -> Report:
    kept = report.findings[:count]
    if replace(report, findings=kept).status != report.status:
        # The finding that makes the verdict `unknown` can rank below plain warnings.
        unknown = (f for f in report.findings if replace(report, findings=(f,)).status == "unknown")
        kept += (next(unknown),)
    return replace(report, findings=tuple(replace(f, fixes=f.fixes[:count]) for f in kept))


def _worst_keys(count: int, report: Report) -> Report:
    def top_values(profile: KeyProfile) -> KeyProfile:
        return replace(profile, top=profile.top[:count])

    ranked = sorted(report.keys, key=lambda profile: -(profile.head_share or 0))
    kept = {(finding.source, finding.key) for finding in report.findings}
    kept.update((profile.source, profile.key) for profile in ranked[:count])
    keys = tuple(top_values(p) for p in report.keys if (p.source, p.key) in kept)
    if join := report.join:
        left, right = top_values(join.left), top_values(join.right)
        join = replace(join, left=left, right=right, values=join.values[:count])
    return replace(report, keys=keys, join=join)


def _shortened(data: object) -> object:
    if isinstance(data, str) and len(data) > _SHORT_TEXT:
        return data[:_SHORT_TEXT] + "…"
    if isinstance(data, list):
        return [_shortened(item) for item in data[:_SHORT_LIST]]
    return {k: _shortened(v) for k, v in data.items()} if isinstance(data, dict) else data


def _parts(report: Report) -> Counter[str]:
    return Counter(
        stages=len(report.stages),
        findings=len(report.findings),
        keys=len(report.keys),
        trends=len(report.trends),
        task_charts=sum(bool(stage.timeline) for stage in report.stages),
        top_values=sum(len(profile.top) for profile in report.keys),
        fixes=sum(len(finding.fixes) for finding in report.findings),
    )
