"""What a sensor waits for: the Spark task's end, then that of its jobs, then their logs."""

# ruff: noqa: UP045 - the model's codec reads Optional[X], not X | None

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Optional

from airflow_skew.model import InputError
from airflow_skew.model.stages import StageLimits
from airflow_skew.provider.airflow_compat import conf, timezone
from airflow_skew.provider.connections import DEFAULT_HISTORY_CONN_ID
from airflow_skew.provider.launchers import LaunchedJob
from airflow_skew.provider.running_task import upstream_ids
from airflow_skew.provider.spark_task import RAN, Launch, SparkTask, TaskApplication, epoch_ms
from airflow_skew.provider.tags import TRY_NUMBER_TAG

# A failed submit leaves no log to wait for, and a failed run should not hang on for long.
_FAILED_JOB_SECONDS = 60.0
_TWO_SCANS_SECONDS = 20.0  # of a History Server with its default interval


@dataclass(frozen=True)
class Wait:
    """Airflow stores this as JSON while a sensor is deferred, so fields may only be added.

    Times are seconds since the epoch. One of the first three fields says where to look.
    """

    event_log: Optional[str] = None
    event_log_dir: Optional[str] = None
    history_conn_id: Optional[str] = None
    event_log_conn_id: Optional[str] = None
    driver_url: Optional[str] = None
    started: float = 0.0
    deadline: float = 0.0
    log_timeout: float = 0.0
    running_job: Optional[SparkTask] = None  # until it ends, its last try is not known
    launches: tuple[Launch, ...] = ()  # then, until the jobs that it submitted have ended
    wanted: tuple[TaskApplication, ...] = ()
    not_before: float = 0.0
    job_ended: Optional[float] = None  # when the sensor saw it, from which `log_timeout` runs
    job_end_date: Optional[float] = None  # as Airflow recorded it
    job_failed: bool = False
    failed_jobs: tuple[str, ...] = ()  # as their launcher's service reports
    watch: Optional[StageLimits] = None  # None again once the early alert has gone
    watch_for: tuple[str, ...] = ("warning", "critical")


def first_wait(sensor: Any, context: Any) -> Wait:
    """From a `StageSkewSensor`'s rendered arguments."""
    name, value = sensor.target, getattr(sensor, sensor.target)
    if not (isinstance(value, str) and value.strip()) or value == "None":
        raise InputError(f"{name} came out of its template as {value!r}")
    started = _try_started(context)
    wait = Wait(
        **_location(sensor),
        driver_url=sensor.driver_url,
        started=started,
        deadline=started + sensor.timeout,
        log_timeout=sensor.log_timeout,
        watch=sensor.limits if sensor.watch else None,
    )
    if name == "spark_task_id":
        return replace(wait, running_job=SparkTask.named(value, context))
    if name == "app_name":
        since = _started_after(sensor.started_after) or context["dag_run"].start_date
        wanted = TaskApplication(app_name=value, started_after_ms=epoch_ms(since))
    else:
        wanted = TaskApplication(app_id=value.strip())  # a log's path stands for its id
    return replace(wait, wanted=(wanted,))


def wait_for_jobs(wait: Wait, task: SparkTask, context: Any) -> Wait:
    """Once the task has ended. One that was skipped, or could not start, has launched nothing."""
    states = {index: state for index, state in sorted(task.states().items()) if state in RAN}
    launches = tuple(task.launch(index, context) for index in states)
    # A sensor that is downstream began when the task ended; one beside it has just seen that.
    ended = _try_started(context) if task.task_id in upstream_ids(context) else time.time()
    end_date = max((launch.ended for launch in launches if launch.ended), default=ended)
    wait = replace(
        wait, running_job=None, launches=launches, job_ended=ended, job_end_date=end_date
    )
    return _after_failure(wait) if "failed" in states.values() else wait


def wait_for_logs(wait: Wait, jobs: Sequence[LaunchedJob]) -> Wait:
    """Once the task's jobs have ended, or the task has failed."""
    ended, end_date = wait.job_ended or time.time(), wait.job_end_date or time.time()
    if asked := [job for job in jobs if job.state]:
        ended = time.time()
        end_date = max(job.ended.timestamp() if job.ended else ended for job in asked)
    if failed := tuple(str(job.application.job) for job in jobs if job.state == "failed"):
        wait = replace(_after_failure(wait), failed_jobs=failed)
    wanted = tuple(replace(job.application, ended_ms=int(end_date * 1000)) for job in jobs)
    # Where nothing tells the last try, a lagging server may still show an earlier one.
    is_any_try = any(not w.app_id and TRY_NUMBER_TAG not in w.tags for w in wanted)
    lag = min(wait.log_timeout, _TWO_SCANS_SECONDS) if wait.history_conn_id and is_any_try else 0
    return replace(
        wait,
        launches=(),
        wanted=wanted,
        not_before=ended + lag if lag else 0.0,
        job_ended=ended,
        job_end_date=end_date,
    )


def _after_failure(wait: Wait) -> Wait:
    log_timeout = min(wait.log_timeout, _FAILED_JOB_SECONDS)
    return replace(wait, job_failed=True, log_timeout=log_timeout, watch=None)


def _location(sensor: Any) -> dict[str, Any]:
    conn_id = sensor.event_log_conn_id
    if sensor.event_log:
        return {"event_log": sensor.event_log, "event_log_conn_id": conn_id}
    if sensor.history_conn_id:
        return {"history_conn_id": sensor.history_conn_id}
    if sensor.event_log_dir:
        return {"event_log_dir": sensor.event_log_dir, "event_log_conn_id": conn_id}
    if folder := conf.get("skew", "event_log_dir", fallback=""):
        conn_id = conn_id or conf.get("skew", "event_log_conn_id", fallback="")
        return {"event_log_dir": folder, "event_log_conn_id": conn_id}
    if conn_id:
        raise InputError("event_log_conn_id needs event_log_dir or event_log")
    return {"history_conn_id": DEFAULT_HISTORY_CONN_ID}


def _try_started(context: Any) -> float:
    """Airflow 2 keeps this in start_date across reschedules."""
    ti = context["ti"]
    first = hasattr(ti, "get_first_reschedule_date") and ti.get_first_reschedule_date(context)
    return float((first or ti.start_date or timezone.utcnow()).timestamp())


def _started_after(value: datetime | str | None) -> datetime | None:
    try:
        return timezone.parse(value) if isinstance(value, str) else timezone.coerce_datetime(value)
    except ValueError:
        raise InputError(f"started_after must be a date and time, not {value!r}") from None
