"""What the terminal, the page and chat share: their wording, and their choice of what to show."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING

from airflow_skew.model import Finding, Fix, KeyProfile, Report, StageProfile
from airflow_skew.model.keys import Forecast, Scan, TopValue
from airflow_skew.model.report import task_name
from airflow_skew.model.stages import Place
from airflow_skew.model.text import Text, show_bytes, show_count, show_seconds, tr, tr_n, verbatim
from airflow_skew.model.values import show_value

if TYPE_CHECKING:
    from airflow_skew.model.fleet import Fleet, RecurringJob

_NAMED_SOURCES, _SOURCE_WIDTH = 2, 60
LEVELS = {
    "ok": tr("OK"),
    "info": tr("INFO"),
    "warning": tr("WARNING"),
    "critical": tr("CRITICAL"),
    "unknown": tr("UNKNOWN"),
    "accepted": tr("ACCEPTED"),
}
ENGINES = {"spark": verbatim("Spark"), "local": tr("local, without Spark"), "sql": tr("SQL engine")}
VALUE_KINDS = {
    "null": tr("NULL"),
    "placeholder": tr("placeholder"),
    "business": tr("business"),
}


def place_phrase(place: Place) -> Text:
    """Such as: SortMergeJoin LeftOuter on user_id (dw.events ⋈ dw.users)."""
    operator = " ".join(filter(None, (place.operator, place.join_type))) or place.operation
    keys = ", ".join(next((feed.shown_keys for feed in place.inputs if feed.keys), ()))
    named: list[tuple[str, ...]] = [(side,) for side in place.sides]
    tables = named or [feed.sources for feed in place.inputs]
    sides = [_first_few(sources) for sources in tables if sources]
    sources = (" ⋈ " if place.operation == "join" else ", ").join(sides)
    tail = f" ({sources})" if sources else ""
    if not keys:
        return verbatim(operator + tail)
    return tr("{operator} on {keys}{tail}", operator=operator, keys=keys, tail=tail)


def _first_few(sources: tuple[str, ...]) -> str:
    rest = len(sources) - _NAMED_SOURCES
    named = (s if len(s) <= _SOURCE_WIDTH else "…" + s[1 - _SOURCE_WIDTH :] for s in sources)
    return ", ".join(islice(named, _NAMED_SOURCES)) + (f" +{rest}" if rest > 0 else "")


def failure_phrase(report: Report, first_shown: Finding | None = None) -> Text | None:
    """A reader must first learn that the job failed. None if it did not, or the finding says it."""
    failure = report.job_failure
    has_failed = report.application and report.application.state == "failed"
    if failure is None:
        return tr("The Spark job failed.") if has_failed else None
    if has_failed and first_shown and first_shown.cause == "incomplete_evidence":
        return None
    if failure.stage_id is None:
        return tr("The Spark job failed: {reason}.", reason=failure.reason)
    return tr(
        "The Spark job failed in stage {stage}: {reason}.",
        stage=failure.stage_id,
        reason=failure.reason,
    )


def is_survey(report: Report) -> bool:
    """Several keys were measured, and none is held to a limit."""
    is_ungated = all(
        key.max_head_share == 1 and key.rows and not key.forecast for key in report.keys
    )
    return len(report.keys) > 1 and is_ungated and report.status == "ok"


def level_of(finding: Finding) -> str:
    return "accepted" if finding.accepted else finding.severity


def code_phrase(finding: Finding) -> Text | None:
    if finding.code is None:
        return None
    first, *others = (f"{code.file}:{code.line}" for code in (finding.code, *finding.other_code))
    if others:
        return tr("{first}, or else {others}", first=first, others=", ".join(others))
    return verbatim(first)


def subject_phrase(report: Report) -> str:
    """With a check's filter, since two checks of one table may differ only in it."""
    where = next((key.where for key in report.keys if report.kind == "keys"), None)
    return source_phrase(report.subject, where)


def saving_phrase(fix: Fix) -> Text | None:
    if not fix.seconds_saved:
        return None
    time = show_seconds(abs(fix.seconds_saved))
    if fix.seconds_saved > 0:
        return tr("saves about {time}", time=time)
    return tr("costs about {time} more", time=time)


def telling_stage(report: Report) -> StageProfile | None:
    """The stage to chart when no finding names one: where the job failed, else the longest."""
    if failure_phrase(report):
        return next((s for s in reversed(report.stages) if s.state == "failed"), None)
    charted = (s for s in report.stages if s.sorted_task_seconds and report.status == "ok")
    return max(charted, key=lambda stage: stage.seconds, default=None)


def stages_by_loss(report: Report) -> list[StageProfile]:
    return sorted(report.stages, key=lambda stage: (-stage.seconds_lost, -stage.seconds))


def stage_label(stage: StageProfile) -> str:
    return f"{stage.stage_id}.{stage.attempt}" if stage.attempt else str(stage.stage_id)


def operator_name(stage: StageProfile) -> str:
    return (stage.place and stage.place.operator) or stage.name


def median_seconds(stage: StageProfile) -> float:
    times = stage.sorted_task_seconds
    return stage.task_seconds.median if stage.task_seconds else times[(len(times) - 1) // 2]


def profiles_in(report: Report) -> dict[tuple[str, str], KeyProfile]:
    """Its keys and the sides of its join, each once, by source and key."""
    sides = (report.join.left, report.join.right) if report.join else ()
    return {(profile.source, profile.key): profile for profile in (*report.keys, *sides)}


def head_value(profile: KeyProfile) -> TopValue | None:
    return next((top for top in profile.top if not top.ignored), None)


def at_least(scan: Scan) -> str:
    """The sign before a figure that a sample gives only a lower bound of."""
    return "" if scan.method == "exact" else "≥ "


def counted_level(count: int, level: Text) -> Text:
    return tr("{count} {level}", count=count, level=replace(level, en=level.en.lower()))


def source_phrase(source: str, where: str | None) -> str:
    return f"{source} ({where})" if where else source


def call_site(place: Place) -> str | None:
    """Spark gives line 0 for a call from PySpark that it cannot place."""
    return None if (place.call_site or "").endswith(":0") else place.call_site


def scan_phrase(scan: Scan) -> Text:
    rows = show_count(scan.rows_read)
    if scan.method == "exact":
        return tr("counted exactly")
    if scan.method == "files":
        return tr(
            "sampled {rows} rows from {files_read} of {files_total} files",
            rows=rows,
            files_read=scan.files_read,
            files_total=show_count(scan.files_total or 0),
        )
    return tr("sampled {rows} rows in one pass", rows=rows)


def forecast_phrase(forecast: Forecast) -> Text:
    rows, size = show_count(forecast.largest_rows), show_bytes(forecast.largest_bytes)
    median, number = show_count(forecast.median_rows), forecast.largest_partition
    return tr(
        "{operation} forecast: partition {number} of {partitions} gets {rows} rows, {size} "
        "(median {median} rows)",
        operation=forecast.operation,
        number=number,
        partitions=forecast.partitions,
        rows=rows,
        size=size,
        median=median,
    )


def fleet_headline(fleet: Fleet) -> Text:
    if not fleet.applications:
        return tr("no finished application could be read")
    if fleet.status == "unknown":
        return tr("no job could be judged")
    if not fleet.skewed_jobs:
        return tr("no job has skew worth acting on")
    return tr_n(
        "{skewed} of {jobs} jobs is skewed; {time} lost in all",
        "{skewed} of {jobs} jobs are skewed; {time} lost in all",
        fleet.skewed_jobs,
        skewed=show_count(fleet.skewed_jobs),
        jobs=show_count(len(fleet.jobs)),
        time=show_seconds(fleet.seconds_lost),
    )


def fleet_period(fleet: Fleet) -> str:
    times = filter(None, (fleet.first_ended_ms, fleet.last_ended_ms))
    return " – ".join(dict.fromkeys(f"{datetime.fromtimestamp(ms / 1000, UTC):%F}" for ms in times))


def job_task(job: RecurringJob) -> str:
    return task_name(job.dag_id, job.task_id) if job.dag_id and job.task_id else ""


def job_cause(job: RecurringJob) -> Text:
    name = job.finding.cause.replace("_", " ") if job.finding else ""
    is_accepted = job.finding and job.finding.accepted
    return tr("{cause} (accepted)", cause=name) if is_accepted else verbatim(name)


def job_key(job: RecurringJob) -> str:
    if job.finding is None:
        return ""
    columns, values = ", ".join(job.finding.columns), job.finding.hot_values
    return f"{columns} = {show_value(values[0])}" if values else columns


def job_fix(job: RecurringJob) -> Text | None:
    return job.finding.fixes[0].title if job.finding and job.finding.fixes else None


def core_hours(hours: float) -> str:
    return show_count(hours) if hours >= 100 or not hours else f"{hours:.{1 + (hours < 1)}f}"
