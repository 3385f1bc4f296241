"""Stored runs regrouped: one line of figures for each key and each job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from airflow_skew.history.summary import FindingSummary, KeySummary, Summary
from airflow_skew.model.identity import undated
from airflow_skew.model.report import WORST_FIRST, Status, TrendPoint, status_of, task_name


@dataclass(frozen=True)
class Series:
    """One key of a check, one job, or a table that could not be measured."""

    last: Summary  # the run that gives the status
    runs: tuple[Summary, ...] = ()  # those that measured it, oldest first
    keys: tuple[KeySummary, ...] = ()  # for a key: what each of those runs measured
    is_left_out: bool = False  # of its task's last run

    @property
    def key(self) -> KeySummary | None:
        return self.keys[-1] if self.keys else None

    @property
    def task(self) -> str:
        origin = self.last.origin
        return task_name(origin.dag_id, origin.task_id) if origin else ""

    @property
    def metric(self) -> Literal["head_share", "seconds_lost"]:
        return "head_share" if self.keys or self.last.kind == "keys" else "seconds_lost"

    @property
    def values(self) -> list[float]:
        return [key.head_share or 0 for key in self.keys] or [r.seconds_lost for r in self.runs]

    @property
    def points(self) -> list[TrendPoint]:
        pairs = zip(self.runs, self.values, strict=True)
        return [TrendPoint(run.at.isoformat(), value) for run, value in pairs]

    @property
    def findings(self) -> list[FindingSummary]:
        """A key answers for its own findings, and in a check for those that name no key."""
        if not self.key:
            return list(self.last.findings)
        names = (self.key.key, None) if self.last.kind == "keys" else (self.key.key,)
        return [finding for finding in self.last.findings if finding.key in names]

    @property
    def status(self) -> Status:
        return status_of(self.findings)

    @property
    def is_stale(self) -> bool:
        """Its figures are from before its task's last run."""
        return self.is_left_out or (bool(self.runs) and self.runs[-1] is not self.last)


def all_series(summaries: Iterable[Summary]) -> list[Series]:
    """Of checks and jobs, worst first. `summaries` is oldest first."""
    tasks: dict[tuple[object, ...], list[Summary]] = defaultdict(list)
    for run in summaries:
        task = (run.origin.dag_id, run.origin.task_id) if run.origin else (undated(run.subject),)
        tasks[*task, run.kind].append(run)
    return sorted((series for runs in tasks.values() for series in _of_task(runs)), key=_rank)


def named_keys(jobs: Iterable[Series], checks: Iterable[Series]) -> list[Series]:
    """The keys that no check counts, and that a sensor counted to name a hot value."""
    checked = {(undated(s.key.source), s.key.key) for s in checks if s.key}
    return [
        line
        for job in jobs
        for line in _by_key(job.runs)
        if (undated(line.keys[-1].source), line.keys[-1].key) not in checked
    ]


def _rank(series: Series) -> tuple[int, float]:
    return WORST_FIRST.index(series.status), -(series.values or [0])[-1]


def _of_task(runs: Sequence[Summary]) -> Iterator[Series]:
    runs = _in_order(runs)
    latest = {run.path for run in _latest(runs)}
    groups: dict[object, list[Summary]] = defaultdict(list)
    for run in runs:
        is_job = run.kind == "stages"
        groups[run.origin and run.origin.map_index if is_job else undated(run.subject)].append(run)
    for own in groups.values():
        for series in _of_table(own) if own[0].kind == "keys" else [_of_job(own)]:
            yield replace(series, is_left_out=series.last.path not in latest)


def _in_order(runs: Sequence[Summary]) -> Sequence[Summary]:
    """A scheduled run may be dated an interval back, yet is newer than a manual run before it."""
    scheduled = [run for run in runs if run.origin and run.origin.run_id.startswith("scheduled__")]
    if not scheduled:
        return runs
    last = scheduled[-1]
    overtaken = [run for run in runs if run.at > last.at and run.created_at < last.created_at]
    return sorted(runs, key=lambda run: (last.at, 0) if run in overtaken else (run.at, 1))


def _of_job(runs: Sequence[Summary]) -> Series:
    """A task may start several applications: the worst speaks for its run."""
    last = min(_latest(runs), key=lambda run: (WORST_FIRST.index(run.status), -run.seconds_lost))
    return Series(last, tuple(sorted((r for r in runs if r.stages), key=lambda r: r is last)))


def _of_table(runs: Sequence[Summary]) -> Iterator[Series]:
    """A check that failed says which table it was of, but not which key or filter.

    It stands for the lines that its run did not measure, or else as a line of its own.
    """
    latest = _latest(runs)
    failed = [run for run in latest if all(key.head_share is None for key in run.keys)]
    lines = list(_by_key(runs))
    for line in lines:
        yield replace(line, last=failed[-1]) if failed and line.last not in latest else line
    if all(line.last in latest for line in lines):
        yield from map(Series, failed)


def _latest(runs: Sequence[Summary]) -> list[Summary]:
    """The reports of the last DAG run."""
    last = runs[-1]
    if not (last.origin and last.origin.run_id):
        return [last]
    return [
        run
        for run in runs
        if run.at == last.at or (run.origin and run.origin.run_id == last.origin.run_id)
    ]


def _by_key(runs: Sequence[Summary]) -> Iterator[Series]:
    seen = [(run, key) for run in runs for key in run.keys if key.head_share is not None]
    # Masked checks were once stored with no fingerprint. They join the line that followed them.
    fingerprints = {_slot(run, key): key.fingerprint for run, key in seen if key.fingerprint}
    lines: dict[tuple[object, ...], list[tuple[Summary, KeySummary]]] = defaultdict(list)
    for run, key in seen:
        index, name = _slot(run, key)
        lines[name, key.fingerprint or fingerprints.get((index, name))].append((run, key))
    for line in lines.values():
        measured, keys = zip(*line, strict=True)
        yield Series(measured[-1], measured, keys)


def _slot(run: Summary, key: KeySummary) -> tuple[object, object]:
    """The map index, and what tells a key from others when it has no fingerprint."""
    name = undated(key.source), key.key, undated(key.where), key.head_keys
    return run.origin and run.origin.map_index, name
