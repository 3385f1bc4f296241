"""From a run to its report: judge the stages, name the keys, prescribe, patch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from airflow_skew.model import Report
from airflow_skew.model.run import Run
from airflow_skew.model.stages import StageLimits
from airflow_skew.rules.stages import judge_stages
from airflow_skew.stages.tags import origin_of

if TYPE_CHECKING:
    from pathlib import Path

    from airflow_skew.keys.engines import Engine
    from airflow_skew.model.accepted import AcceptedSkew


def diagnose(
    run: Run,
    *,
    limits: StageLimits | None = None,
    runner: Engine | None = None,
    upstream: Sequence[Report] = (),
    mask_values: bool = False,
    accept: Sequence[AcceptedSkew] = (),
    code: str | Path | Mapping[str, str] | None = None,
) -> Report:
    """`upstream` are checks that ran before the job; `runner` allows reading the job's data."""
    report, plans = judge_stages(run, limits or StageLimits())
    report = replace(report, masked=mask_values, origin=origin_of(run))
    if not report.findings:  # on a healthy run the imports below would be a good part of the time
        return _masked_if_asked(report)
    from airflow_skew.fixes import prescribe
    from airflow_skew.pipeline.naming import name_keys
    from airflow_skew.stages.plans.queries import with_queries

    report = with_queries(name_keys(report, plans, upstream, runner), plans)
    report = prescribe(_masked_if_asked(report))
    if accept:
        from airflow_skew.rules.accepted import accept_in_run

        report = accept_in_run(report, accept)
    return point_at_code(report, code)


def _masked_if_asked(report: Report) -> Report:
    if not report.masked:
        return report
    from airflow_skew.rules.plan_masking import mask_plans

    return mask_plans(report)


def point_at_code(report: Report, code: str | Path | Mapping[str, str] | None) -> Report:
    """Give findings their line, and fixes their patch.

    `code` is a file, a folder, or texts by their file names. Without it, the statements that
    spark-sql or a Thrift server logged are used.
    """
    stages = filter(None, map(report.stage_of, report.findings))
    places = [stage.place for stage in stages if stage.place]
    if code is None:
        code = {f"statement-{p.execution_id}.sql": p.statement for p in places if p.statement}
    if not (places and code):
        return report
    from airflow_skew.patches import add_patches, read_code

    return add_patches(report, read_code(code))
