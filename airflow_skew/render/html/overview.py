"""The overview page: what to fix first, what was not measured, and all keys and jobs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from airflow_skew.history.series import Series
from airflow_skew.history.summary import FindingSummary
from airflow_skew.model.errors import UNMEASURED
from airflow_skew.model.identity import undated
from airflow_skew.model.report import WORST_FIRST, Status, TrendPoint, task_name
from airflow_skew.model.text import Language, Text
from airflow_skew.render.html.page import fill
from airflow_skew.render.phrases import source_phrase

_FIRST, _KEYS, _MOST_ROWS = 20, 10, 50


@dataclass(frozen=True)
class OverviewRow:
    series: Series
    link: str | None
    outdated: Text | None = None  # why Airflow's state does not fit the series' last report

    @cached_property
    def status(self) -> Status:
        """A problem stays one until a report ends it, but health has to be current."""
        status = self.series.status
        return "unknown" if self.outdated and status == "ok" else status

    @property
    def is_old(self) -> bool:
        return bool(self.outdated or self.series.is_stale)

    @property
    def subject(self) -> str:
        key = self.series.key
        if key is None:
            return self.series.last.subject
        # Masked filters can read alike.
        mark = f" #{key.fingerprint[:4]}" if key.fingerprint else ""
        return source_phrase(undated(key.source), undated(key.where)) + mark

    @property
    def task(self) -> str:
        origin = self.series.last.origin
        return task_name(origin.dag_id, origin.task_id, origin.map_index) if origin else ""

    @property
    def problem(self) -> FindingSummary | None:
        serious = (f for f in self.series.findings if f.severity != "info")
        return next((f for f in serious if f.cause not in UNMEASURED), None)

    @property
    def accepted(self) -> Text | None:
        return next((f.accepted for f in self.series.findings if f.accepted), None)

    @property
    def why_unmeasured(self) -> Text | None:
        serious = (f for f in self.series.findings if f.severity != "info")
        return self.outdated or next((f.summary for f in serious if f.cause in UNMEASURED), None)

    @cached_property
    def seconds_lost(self) -> float:
        """By a job, over all its runs."""
        return sum(self.series.values) if self.series.metric == "seconds_lost" else 0

    @property
    def coefficients(self) -> list[TrendPoint]:
        pairs = zip(self.series.runs, self.series.keys, strict=True)
        return [TrendPoint(run.at.isoformat(), key.skew_coefficient or 0) for run, key in pairs]


def overview_page(
    rows: Sequence[OverviewRow], *, language: Language = "en", home: str | None = None
) -> str:
    """`home` is the address of Airflow, for a page that is not framed by it."""
    # A key that a sensor named is its job's problem, so only the job is ranked.
    own = [row for row in rows if not (row.series.key and row.series.last.kind == "stages")]
    first = sorted((row for row in own if row.problem), key=lambda r: (-r.seconds_lost, _rank(r)))
    unmeasured = {(r.subject, r.task): r for r in own if r.why_unmeasured}.values()
    keys = sorted((row for row in rows if row.series.key), key=_rank)
    jobs = sorted((row for row in own if row.series.metric == "seconds_lost"), key=_rank)
    troubled = sum(row.status != "ok" for row in keys)
    return fill(
        "overview.html",
        language,
        home=home,
        first=(first[:_FIRST], len(first)),
        unmeasured=(list(unmeasured)[:_MOST_ROWS], len(unmeasured)),
        keys=(keys[: min(max(_KEYS, troubled), _MOST_ROWS)], len(keys)),
        jobs=(jobs[:_MOST_ROWS], len(jobs)),
        seconds_lost=sum(row.seconds_lost for row in jobs),
    )


def _rank(row: OverviewRow) -> tuple[int, float, float]:
    last = row.series.last
    return (
        WORST_FIRST.index(row.status),
        -(row.series.values or [0])[-1],
        -(last.shuffle_ratio or 0),
    )
