"""What stays the same from one run to the next, so that runs can be compared."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Optional

from airflow_skew.model.errors import UNMEASURED

if TYPE_CHECKING:
    from airflow_skew.model.findings import Finding
    from airflow_skew.model.keys import KeyProfile
    from airflow_skew.model.report import Origin, Report
    from airflow_skew.model.stages import StageProfile

_DATE = re.compile(
    r"(?<!\d)(?:19|20)\d\d([-/_]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])"
    r"(?:[T _/-]?\d\d(?:[:_-]?\d\d){0,2}(?:\.\d+)?(?:Z|\+\d\d:?\d\d)?)?(?!\d)"
    r"|\b(?:year|month|day|hour|hr|hh|minute)\s*=\s*'?\d[\d-]*'?"
)


def undated(text: Optional[str]) -> str:
    """A templated path or filter differs in each run only by its date."""
    return _DATE.sub("*", text or "")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def data_time(origin: Optional[Origin], created_at: str) -> datetime:
    """The run's logical date if it has one, so that a backfill takes its place in the past."""
    moment = datetime.fromisoformat((origin and origin.logical_date) or created_at)
    return moment.astimezone(timezone.utc)


def report_time(report: Report) -> datetime:
    return data_time(report.origin, report.created_at)


def one_a_day(times: Iterable[datetime], at: datetime) -> list[datetime]:
    """For each day before `at`, the time that is nearest to the same hour. Oldest first."""
    ages = {time: (at - time) / timedelta(days=1) for time in times}
    nearest_last = sorted(ages, key=lambda time: -abs(ages[time] - round(ages[time])))
    by_day = {round(ages[time]): time for time in nearest_last}
    return sorted(time for days, time in by_day.items() if days > 0)


def series_id(report: Report) -> str:
    """Tells apart the reports of one task: a mapped check may change places in its list."""
    if report.kind == "stages" and report.origin:
        return digest(report.kind, report.origin.map_index)
    return digest(report.kind, undated(report.subject))


def key_id(profile: KeyProfile) -> str:
    shown = undated(profile.source), profile.key, undated(profile.where), profile.head_keys
    return digest(*shown, profile.fingerprint) if profile.fingerprint else digest(*shown)


def stage_id(stage: StageProfile) -> str:
    """Spark's own stage numbers change from run to run."""
    place = stage.place
    if place is None or place.execution_id is None:
        return digest(stage.name, place and place.operator)
    inputs = [(each.keys, [undated(source) for source in each.sources]) for each in place.inputs]
    return digest(place.operation, place.join_type, sorted(inputs))


def problem_id(report: Report, finding: Finding) -> str:
    if stage := report.stage_of(finding):
        return digest(finding.cause, stage_id(stage))
    return digest(finding.cause, finding.key, scope_id(report, finding))


def scope_id(report: Report, finding: Finding) -> str:
    """What has to be measured again to learn whether the problem is over."""
    profile = report.profile_of(finding) if report.kind == "keys" else None
    return key_id(profile) if profile and finding.cause != "not_measured" else _whole(report)


def settled_scopes(report: Report) -> set[str]:
    """Where the absence of a finding means health, and not a lack of evidence."""
    sides = (report.join.left, report.join.right) if report.join else ()
    scopes = {key_id(key) for key in (*report.keys, *sides) if key.head_share is not None}
    unfinished = report.application and report.application.state in ("running", "failed")
    if not unfinished and not any(is_unmeasured(finding) for finding in report.findings):
        scopes.add(_whole(report))
    return set() if report.omitted.get("findings") else scopes


def is_unmeasured(finding: Finding) -> bool:
    return finding.cause in UNMEASURED and finding.severity != "info"


def problems(report: Report) -> dict[str, Finding]:
    """The findings above info, by an id that later runs share. Of two alike, the worse."""
    serious = [finding for finding in report.findings if finding.severity != "info"]
    return {problem_id(report, finding): finding for finding in reversed(serious)}


def report_id(report: Report) -> str:
    """The same for a report and for its trimmed copy in XCom."""
    origin = report.origin
    task = origin and (origin.dag_id, origin.task_id, origin.run_id, origin.map_index)
    return digest(task, origin and origin.try_number, report.created_at, report.status)


def _whole(report: Report) -> str:
    return digest(report.origin.map_index if report.origin else -1)
