"""The tasks, executors and jobs of a run, as the log reader and the REST reader collect them."""

from __future__ import annotations

import re
import struct
import sys
from array import array
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import chain
from typing import Annotated, NamedTuple

from msgspec import Meta

from airflow_skew.model.run import Executor, Tasks

# Bounded, so that a damaged number cannot overflow a column.
Long = Annotated[int, Meta(ge=-(2**61), le=2**61)]
Int = Annotated[int, Meta(ge=-1, lt=2**31)]

_COLUMNS = tuple(column.name for column in fields(Tasks) if column.name != "failures")
_BATCH = 2048
_REASON_LENGTH = 300

NO_METRICS = (-1,) * (len(_COLUMNS) - _COLUMNS.index("run_ms"))


def first_line(reason: str) -> str:
    # Thousands of tasks may fail with the same words.
    return sys.intern(reason.strip()[:_REASON_LENGTH].partition("\n")[0])


class TaskTable:
    """Rows are turned into columns in batches, which is several times faster than one by one."""

    def __init__(self) -> None:
        # Most numbers fit in four bytes. A column gets eight once one does not, and durations
        # from the start, since that of a running task is brought up to date later.
        self._columns = {name: array("q" if name == "duration_ms" else "i") for name in _COLUMNS}
        self._failures: dict[int, str] = {}
        self._rows: list[tuple[int, ...]] = []
        self.count = 0

    def add(self, row: tuple[int, ...], failure: str | None = None) -> None:
        """The row holds a value for each column of `Tasks`, in their order."""
        if failure:
            self._failures[self.count] = first_line(failure)
        self._rows.append(row)
        self.count += 1
        if len(self._rows) == _BATCH:
            self.flush()

    def flush(self) -> None:
        for name, values in zip(_COLUMNS, zip(*self._rows, strict=True), strict=False):
            column = self._columns[name]
            try:
                column.frombytes(struct.pack(f"{len(values)}{column.typecode}", *values))
            except struct.error:
                self._columns[name] = array("q", chain(column, values))
        self._rows.clear()

    def columns(self) -> Tasks:
        self.flush()
        return Tasks(**self._columns, failures=self._failures)


class ExecutorTable:
    """The executors, each at the position that its tasks refer to."""

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}
        self.executors: list[Executor] = []
        self.usual_cores = 1

    def position(self, executor_id: str, host: str, seen_ms: int) -> int:
        """An executor whose arrival is not on record counts from its first task."""
        position = self._positions.get(executor_id)
        if position is None:
            position = self._positions[executor_id] = len(self.executors)
            self.executors.append(Executor(executor_id, host, self.usual_cores, seen_ms))
        return position

    def add(self, executor_id: str, host: str, cores: int, added_ms: int) -> None:
        position = self.position(executor_id, host, added_ms)
        self.executors[position] = Executor(executor_id, host, cores, added_ms)

    def remove(self, executor_id: str, removed_ms: int, reason: str | None) -> None:
        position = self._positions.get(executor_id)
        if position is not None:
            self.executors[position] = replace(
                self.executors[position],
                removed_ms=removed_ms,
                removed_reason=reason and first_line(reason),
            )


_CANCELLED = re.compile(r"(\[\w+\] )?Job \d+ cancelled")


class SparkJob(NamedTuple):
    started_ms: int
    ended_ms: int | None = None
    failure: str | None = None


def ended_in_failure(jobs: Sequence[SparkJob]) -> bool:
    """Spark records no outcome. A failed job counts, unless the application started another."""
    last_start = max((job.started_ms for job in jobs), default=0)
    return any(_is_fatal(job, last_start) for job in jobs)


def _is_fatal(job: SparkJob, last_start: int) -> bool:
    if job.failure is None:
        return False
    if _CANCELLED.match(job.failure):
        # Adaptive execution cancels jobs that it no longer needs, or leaves them to the shutdown.
        return "shut down" in job.failure and job.started_ms == last_start
    return (job.ended_ms or last_start) >= last_start
