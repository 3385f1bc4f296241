"""The one report that the command line, XCom, history, alerts and the page all show."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Literal, Optional

from airflow_skew.model.codec import decode, encode
from airflow_skew.model.errors import UNMEASURED, InputError, SkewError
from airflow_skew.model.findings import Finding
from airflow_skew.model.keys import JoinProfile, KeyProfile
from airflow_skew.model.stages import Application, StageProfile
from airflow_skew.model.text import Text, tr

FORMAT_VERSION = 1
XCOM_KEY = "skew_report"

Status = Literal["ok", "warning", "critical", "unknown"]
Kind = Literal["keys", "stages"]

WORST_FIRST = ("critical", "unknown", "warning", "ok")
_SEVERITY_RANK = {"critical": 0, "warning": 1, "info": 2}


@dataclass(frozen=True)
class Origin:
    """The task instance that made the report."""

    dag_id: str
    task_id: str
    run_id: str
    map_index: int = -1
    try_number: int = 1
    logical_date: Optional[str] = None  # ISO 8601, UTC
    url: Optional[str] = None
    owners: tuple[str, ...] = ()
    let_pass: bool = False  # the task went on after this report


@dataclass(frozen=True)
class TrendPoint:
    at: str  # ISO 8601, UTC
    value: float


@dataclass(frozen=True)
class Trend:
    """One figure over recent runs, oldest first, this run included."""

    subject: str  # a key or a stage's operator
    metric: Literal["head_share", "seconds_lost"]
    points: tuple[TrendPoint, ...]
    limit: Optional[float] = None


@dataclass(frozen=True)
class JobFailure:
    reason: Text  # the class of error, and never its message, which may hold key values
    stage_id: Optional[int] = None
    attempt: int = 0


def task_name(dag_id: str, task_id: str, map_index: Optional[int] = None) -> str:
    return f"{dag_id}.{task_id}" + ("" if map_index in (None, -1) else f"[{map_index}]")


def status_of(findings: Iterable[Any]) -> Status:
    serious = [finding for finding in findings if finding.severity != "info"]
    if any(finding.severity == "critical" for finding in serious):
        return "critical"
    if any(finding.cause in UNMEASURED for finding in serious):
        return "unknown"
    return "warning" if serious else "ok"


def total_seconds_lost(findings: Iterable[Any]) -> float:
    """A finding with no stage is from another instance of a mapped job, and counts by itself."""
    lost = {
        number if f.stage_id is None else (f.stage_id, f.attempt): f.seconds_lost
        for number, f in enumerate(findings)
        if f.seconds_lost
    }
    return sum(lost.values(), 0.0)


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Report:
    """The verdict of a key check or of a run, with all that it rests on."""

    kind: Kind
    subject: str  # the source that was checked, or the application's name
    findings: tuple[Finding, ...] = ()
    keys: tuple[KeyProfile, ...] = ()
    join: Optional[JoinProfile] = None
    stages: tuple[StageProfile, ...] = ()
    application: Optional[Application] = None
    spark_conf: dict[str, str] = field(default_factory=dict)  # advice that cannot change results
    trends: tuple[Trend, ...] = ()
    origin: Optional[Origin] = None
    masked: bool = False
    omitted: dict[str, int] = field(default_factory=dict)  # what was left out to fit XCom
    created_at: str = field(default_factory=_now)
    min_seconds_lost: Optional[float] = None  # the floor that its stages were judged by
    job_failure: Optional[JobFailure] = None
    from_scan: bool = False  # a scan made it, and not the task of its origin

    def __post_init__(self) -> None:
        ranked = sorted(
            self.findings, key=lambda f: (_SEVERITY_RANK[f.severity], -(f.seconds_lost or 0))
        )
        object.__setattr__(self, "findings", tuple(ranked))

    @classmethod
    def unknown(cls, kind: Kind, subject: str, reason: Text | str | Exception) -> Report:
        """The report of a measurement that failed."""
        said = reason.text if isinstance(reason, SkewError) else reason
        summary = tr("could not measure: {reason}", reason=said)
        return cls(kind, subject, (Finding("not_measured", "warning", summary),))

    @property
    def status(self) -> Status:
        return status_of(self.findings)

    @property
    def seconds_lost(self) -> float:
        """By the stages that have a finding, each counted once."""
        return total_seconds_lost(self.findings)

    def stage_of(self, finding: Finding) -> Optional[StageProfile]:
        wanted = (finding.stage_id, finding.attempt)
        return next((s for s in self.stages if (s.stage_id, s.attempt) == wanted), None)

    def profile_of(self, finding: Finding) -> Optional[KeyProfile]:
        sides = (self.join.left, self.join.right) if self.join else ()
        wanted = (finding.source, finding.key)
        return next((k for k in (*self.keys, *sides) if (k.source, k.key) == wanted), None)

    def to_dict(self) -> dict[str, Any]:
        derived = {"status": self.status, "seconds_lost": encode(self.seconds_lost)}
        return {"format_version": FORMAT_VERSION, **derived, **encode(self)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Report:
        version = data.get("format_version") if isinstance(data, Mapping) else None
        if version is None:
            raise InputError("not a skew report: it has no format_version")
        if version != FORMAT_VERSION:
            raise InputError(f"the report has format version {version!r}: upgrade airflow-skew")
        try:
            return decode(cls, data)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"the report is damaged: {error}") from None
