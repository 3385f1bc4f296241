"""One task's queries, out of the log of an application that serves many and never ends."""

from __future__ import annotations

import time
from collections import ChainMap
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from airflow_skew.model.errors import InputError
from airflow_skew.model.run import Run
from airflow_skew.model.stages import Application
from airflow_skew.model.tags import TAG_PREFIX
from airflow_skew.stages import gaps
from airflow_skew.stages.collect import ended_in_failure
from airflow_skew.stages.logs import events
from airflow_skew.stages.logs.layout import EventLog, Parts
from airflow_skew.stages.logs.lines import Lines
from airflow_skew.stages.logs.replay import SQL_EVENTS, Replay
from airflow_skew.stages.logs.run import (
    application_of,
    file_gaps,
    replay_start,
    run_of,
    shows_flushes,
)

SETTLE_MS = 2000  # for the driver's event queue to reach the file
_VALUES_SHOWN = 10


class _TaggedReplay(Replay):
    """Keeps the queries and jobs whose session settings or job properties hold the tags."""

    EVENTS = Replay.EVENTS | {
        "SparkListenerJobStart": (events.JobProperties, "on_job_start"),
        f"{SQL_EVENTS}SQLExecutionEnd": (events.ExecutionEnd, "on_execution_end"),
    }

    def __init__(self, name: str, tags: Mapping[str, str]) -> None:
        super().__init__(name)
        self.tags = tags
        self.own_executions: set[str] = set()
        self.open_executions: set[str] = set()  # anyone's: a job's properties may yet claim one
        self.other_values: dict[str, None] = {}  # what others had for the first tag, in order
        self.last_event_ms = 0
        self._own_stages: set[int] = set()

    def has_tags(self, settings: Mapping[str, Any] | None) -> bool:
        merged = ChainMap(dict(settings or {}), self.conf)
        for name, wanted in self.tags.items():
            value = merged.get(name, merged.get(TAG_PREFIX + name))
            if value != wanted:
                if value is not None and len(self.other_values) < _VALUES_SHOWN:
                    self.other_values[f"{name}={value}"] = None
                return False
        return True

    def _claims(self, properties: Mapping[str, Any] | None) -> bool:
        execution_id = str((properties or {}).get("spark.sql.execution.id"))
        if execution := self.executions.get(execution_id):
            if self.has_tags({**execution.conf, **(properties or {})}):
                self.own_executions.add(execution_id)
                return True
            self.own_executions.discard(execution_id)
            return False
        return self.has_tags(properties)

    def on_plan(self, event: events.PlanEvent) -> None:
        id_ = str(event.execution_id)
        if id_ not in self.executions:
            if event.time is None:  # a new plan for a query that began before what is read
                return
            self.open_executions.add(id_)
            self.last_event_ms = max(self.last_event_ms, event.time)
            if self.has_tags(event.modified_configs):
                self.own_executions.add(id_)
        super().on_plan(event)

    def on_execution_end(self, event: events.ExecutionEnd) -> None:
        id_ = str(event.execution_id)
        self.open_executions.discard(id_)
        self.last_event_ms = max(self.last_event_ms, event.time)
        if id_ not in self.own_executions:
            self.executions.pop(id_, None)

    def on_job_start(self, event: Any) -> None:
        self.last_event_ms = max(self.last_event_ms, event.submission_time)
        if self._claims(event.properties):
            self._own_stages.update(event.stage_ids)
            super().on_job_start(event)

    def on_job_end(self, event: events.JobEnd) -> None:
        if event.job_id in self.jobs:
            super().on_job_end(event)

    def on_stage_submitted(self, event: events.StageEvent) -> None:
        stage_id = event.stage_info.stage_id
        if stage_id in self._own_stages or self._claims(event.properties):
            self._own_stages.add(stage_id)
            super().on_stage_submitted(event)

    def on_stage_completed(self, event: events.StageEvent) -> None:
        if event.stage_info.stage_id in self._own_stages:
            super().on_stage_completed(event)

    def on_task_start(self, event: events.TaskStart) -> None:
        task = event.task_info
        self.executors.position(task.executor_id, task.host, task.launch_time)
        self.last_event_ms = max(self.last_event_ms, task.launch_time)
        if event.stage_id in self._own_stages:
            super().on_task_start(event)

    def on_task_end(self, event: events.TaskEnd) -> None:
        if event.stage_id in self._own_stages:
            super().on_task_end(event)


class TaskQueries:
    """Follows a log. Each `update` reads only the bytes that were added since the last.

    The parts of a rolling log that were closed before `since_ms` are never read.
    """

    def __init__(self, tags: Mapping[str, str], since_ms: int = 0) -> None:
        self._tags, self._since_ms = tags, since_ms
        self._replay, self._lines = _TaggedReplay("", tags), Lines("")
        self._parts = Parts(())
        self._skipped = 0
        self.read_at_ms = 0

    @property
    def found(self) -> bool:
        return bool(self._replay.own_executions or self._replay.stages)

    def application(self) -> Application:
        return application_of(self._replay, self._parts)

    def update(self, log: EventLog) -> None:
        now_ms, parts = int(time.time() * 1000), log.parts()
        closed = [file.name for file in self._parts.files[:-1]]
        # Compaction replaces the early parts.
        if not self._replay.start or closed != [f.name for f in parts.files[: len(closed)]]:
            self._begin(log.name, parts)
        self._parts = parts
        self._replay.read(self._lines.read(parts.files[self._skipped :], growing=True))
        self.read_at_ms = now_ms

    def is_whole(self, ended_ms: int | None) -> bool:
        """Whether all the queries of a task that ended then are on record, and over."""
        return bool(self._replay.end) or (not self._is_busy() and self._has_reached(ended_ms))

    def run(self, ended_ms: int | None = None, *, live: bool = False) -> Run:
        replay, is_busy = deepcopy(self._replay), self._is_busy() and not self._replay.end
        replay.executions = {
            k: v for k, v in replay.executions.items() if k in replay.own_executions
        }
        run, jobs = run_of(replay, self._parts, live=live), list(replay.jobs.values())
        parts = self._parts._replace(compacted=self._parts.compacted and not self._skipped)
        found = [*file_gaps(replay, parts, self._lines, growing=True), *run.gaps]
        if not live and not self.is_whole(ended_ms):
            found.append(gaps.unfinished() if is_busy else gaps.behind_task())
        if not is_busy and (lost := [s.stage_id for s in run.stages if s.state == "running"]):
            found.append(gaps.lost_stage_events(lost))
        application = replace(
            run.application,
            started_ms=min((job.started_ms for job in jobs), default=run.application.started_ms),
            ended_ms=None if is_busy else max((job.ended_ms or 0 for job in jobs), default=None),
            state="running" if is_busy else "failed" if ended_in_failure(jobs) else "succeeded",
        )
        return replace(run, application=application, gaps=tuple(dict.fromkeys(found)))

    def read_once(self, log: EventLog) -> Run:
        """For a reader who does not know when the task ended, and will not ask again."""
        self.update(log)
        replay = self._replay
        if not self.found:
            wanted = " and ".join(f"{name}={value}" for name, value in self._tags.items())
            others = "; others have " + ", ".join(replay.other_values)
            raise InputError(
                f"no query in {log.name} has {wanted}{others if replay.other_values else ''}"
            )
        run = self.run()
        if replay.end or run.gaps:
            return run
        if self._lines.is_mid_line and not self._parts.in_progress:
            return replace(run, gaps=(gaps.cut_short(),))
        # With the tags on the application itself, it is one job's, and its end is due.
        is_one_job = not replay.other_values and replay.has_tags(None) and not replay.rollovers
        return replace(run, gaps=(gaps.unfinished(),)) if is_one_job else run

    def _begin(self, name: str, parts: Parts) -> None:
        self._replay, self._lines = _TaggedReplay(name, self._tags), Lines(name)
        is_old = [0 < (file.modified_ms or 0) < self._since_ms for file in parts.files[:-1]]
        self._skipped = [*is_old, False].index(False)
        if self._skipped:
            start = replay_start(name, parts, lambda r: r.start and r.executors.executors)
            replay = self._replay
            replay.start, replay.conf = start.start, start.conf
            replay.spark_version = start.spark_version
            replay.rollovers = set(range(self._skipped)) if start.rollovers else set()
            # An executor that came in a skipped part is taken to be like the first one.
            replay.executors.usual_cores = next((e.cores for e in start.executors.executors), 1)

    def _is_busy(self) -> bool:
        replay = self._replay
        has_open_job = any(job.ended_ms is None for job in replay.jobs.values())
        return has_open_job or bool(replay.open_executions & replay.own_executions)

    def _has_reached(self, ended_ms: int | None) -> bool:
        replay, last = self._replay, self._parts.files[-1]
        if ended_ms is None or replay.last_event_ms >= ended_ms:
            return True
        if replay.rollovers:  # Databricks: a copy holds all that happened before it was made
            return (last.modified_ms or 0) >= ended_ms
        # Spark flushes at the end of each query, except what lz4 holds back.
        is_flushed = shows_flushes(replay, self._parts) and not last.name.count(".lz4")
        return is_flushed and self.read_at_ms >= ended_ms + SETTLE_MS


def read_tagged(log: EventLog, tags: Mapping[str, str]) -> Run:
    """A name without `spark.airflow.` before it is also tried with that."""
    return TaskQueries(tags).read_once(log)
