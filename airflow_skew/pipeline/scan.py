"""Scan a fleet: diagnose every application at a location, and rank its recurring jobs."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from airflow_skew.model import InputError, Report
from airflow_skew.model.fleet import Fleet, KeyUse, RecurringJob, ScannedRun, UnreadableLog
from airflow_skew.model.identity import digest
from airflow_skew.model.redact import redact
from airflow_skew.pipeline.learn_checks import merged
from airflow_skew.pipeline.scan_cache import ScanCache
from airflow_skew.pipeline.scan_logs import ScanOptions, diagnose_logs
from airflow_skew.stages.inventory import logs_at
from airflow_skew.stages.logs.storage import StorageOptions
from airflow_skew.version import __version__

if TYPE_CHECKING:
    from airflow_skew.history.summary import Summary
    from airflow_skew.stages.server import HistoryServer

WHOLE_REPORTS = 100  # the jobs below these keep their findings, but not their stages
# Skew that was seen outranks a run that could not be judged.
_BADNESS = {"ok": 0, "unknown": 1, "warning": 2, "critical": 3}

Progress = Callable[[int, int, int], None]  # logs done, to do, and known from an earlier scan


class RunAt(NamedTuple):
    run: ScannedRun
    log: str
    position: int


class FleetScan:
    """The runs that a scan found. They stay on disk, and are fetched as they are asked for."""

    def __init__(
        self, location: str, logs: Sequence[str], cache: ScanCache, options: ScanOptions
    ) -> None:
        self._location, self._cache, self._options = location, cache, options
        self._unreadable: list[UnreadableLog] = []
        # An application counts once: its latest attempt, and one of any copies.
        latest: dict[object, tuple[int, str]] = {}
        for name in logs:
            outcome = cache.outcome(name)
            if outcome.reason:
                self._unreadable.append(UnreadableLog(name, outcome.reason, outcome.may_recover))
            elif any(map(self._is_in_period, outcome.runs)):
                key, found = _identity(outcome.runs[0]), (outcome.runs[-1].ended_ms, name)
                latest[key] = max(found, latest.get(key, found))
        self._logs = [name for _, name in sorted(latest.values())]

    def runs(self) -> Iterator[RunAt]:
        """In the order in which their applications ended."""
        for name in self._logs:
            for position, run in enumerate(self._cache.outcome(name).runs):
                if self._is_in_period(run):
                    yield RunAt(run, name, position)

    def report(self, at: RunAt) -> Report:
        return self._cache.report(at.log, at.position)

    def ranking(self) -> Fleet:
        tallies: dict[str, _JobTally] = {}
        for at in self.runs():
            tallies.setdefault(at.run.job_id, _JobTally(at, at.run, at.run.ended_ms)).add(at)
        ranked = sorted(tallies.values(), key=_JobTally.rank)
        return Fleet(
            self._location,
            len(self._logs),
            tuple(self._job(tally, place < WHOLE_REPORTS) for place, tally in enumerate(ranked)),
            tuple(self._unreadable),
            min((tally.first_ms for tally in ranked), default=None),
            max((tally.last.ended_ms for tally in ranked), default=None),
        )

    def _is_in_period(self, run: ScannedRun) -> bool:
        until_ms = self._options.until_ms
        return self._options.since_ms <= run.ended_ms and (not until_ms or run.ended_ms < until_ms)

    def _job(self, tally: _JobTally, is_whole: bool) -> RecurringJob:
        origin, report = tally.last.origin, self.report(tally.worst)
        return RecurringJob(
            name=tally.last.job_name,
            dag_id=origin.dag_id if origin else None,
            task_id=origin.task_id if origin else None,
            owners=origin.owners if origin else (),
            runs=tally.runs,
            skewed_runs=tally.skewed_runs,
            last_status=tally.last.status,
            seconds_lost=tally.seconds_lost,
            idle_core_hours=tally.idle_core_hours,
            report=report if is_whole else replace(report, stages=()),
            key_uses=tally.key_uses,
        )


@dataclass
class _JobTally:
    worst: RunAt
    last: ScannedRun
    first_ms: int
    runs: int = 0
    skewed_runs: int = 0
    seconds_lost: float = 0.0
    idle_core_hours: float = 0.0
    key_uses: tuple[KeyUse, ...] = ()

    def add(self, at: RunAt) -> None:
        run = at.run
        self.worst = max(at, self.worst, key=lambda each: badness(each.run))
        self.last = max(run, self.last, key=lambda each: each.ended_ms)
        self.runs += 1
        self.skewed_runs += run.status in ("warning", "critical")
        self.seconds_lost += run.seconds_lost
        self.idle_core_hours += run.idle_core_hours
        self.key_uses = merged((*run.key_uses, *self.key_uses))

    def rank(self) -> tuple[float, int, str]:
        return -self.seconds_lost, -_BADNESS[self.worst.run.status], self.last.job_name


def _identity(run: ScannedRun) -> tuple[object, ...]:
    """Two clusters may give the same id, and only YARN's attempts begin at different times."""
    app = run.application
    return app.app_id, app.name, None if app.attempt else app.started_ms


def badness(run: ScannedRun | Summary) -> tuple[int, float]:
    return _BADNESS[run.status], run.seconds_lost


@contextmanager
def scan(
    where: HistoryServer | str,
    options: ScanOptions,
    *,
    storage_options: StorageOptions | None = None,
    cache_path: Path | None = None,
    processes: int = 1,
    progress: Progress = lambda *_: None,
) -> Iterator[FleetScan]:
    """With `cache_path`, a log that an earlier scan has read is read again only if it changed."""
    location = redact(where) if isinstance(where, str) else where.url
    logs = logs_at(where, options.since_ms, storage_options)
    # The period is no part of it: that only chooses among the runs.
    judged_by = repr(replace(options, since_ms=0, until_ms=None))
    try:
        with closing(ScanCache(cache_path, digest(__version__, location, judged_by))) as cache:
            new = [log for log in logs if log.in_progress or not cache.has(log.name, log.version)]
            others, known = set(), len(logs) - len(new)
            progress(0, len(new), known)
            for done, (log, packed) in enumerate(diagnose_logs(new, options, processes), start=1):
                if packed:
                    cache.put(log.name, log.version, packed)
                else:
                    others.add(log.name)
                progress(done, len(new), known)
            names = [log.name for log in logs if log.name not in others]
            yield FleetScan(location, names, cache, options)
    except sqlite3.Error as error:
        place = f"{cache_path}: delete it, or use --no-cache" if cache_path else "a temporary file"
        raise InputError(f"the scan cannot keep its results ({error}) in {place}") from None
