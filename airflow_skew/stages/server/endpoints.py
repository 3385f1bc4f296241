"""Read a run from the stage endpoints: a live driver's, or a server's that refuses downloads."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from airflow_skew.model.run import Gap, Run, Stage, Tasks, TaskState
from airflow_skew.model.stages import Application, StageState
from airflow_skew.stages import gaps
from airflow_skew.stages.collect import (
    NO_METRICS,
    ExecutorTable,
    SparkJob,
    TaskTable,
    ended_in_failure,
    first_line,
)
from airflow_skew.stages.server.answers import (
    EnvironmentData,
    ExecutionData,
    ExecutorData,
    JobData,
    MetricsData,
    StageData,
    TaskData,
    epoch_ms,
)
from airflow_skew.stages.server.api import Api, NotFoundError, RefusedError, ServerError
from airflow_skew.stages.server.sql_plans import SqlPlans

EXECUTIONS_A_PAGE = 500
TASKS_A_PAGE = 5000

# The API has no job properties, but a micro-batch describes its jobs like this.
_MICRO_BATCH = re.compile(r"^id = (\S+)\nrunId = \S+\nbatch = (\d{1,18})$", re.MULTILINE)
_RECENT_MS = 15 * 60_000
# An RDD job, or Spark 2, has no SQL endpoint. Its stages still have their call sites.
_NO_PLANS = (NotFoundError, RefusedError, ServerError)

# Pending and skipped stages never ran.
_STAGE_STATES: dict[str, StageState] = {
    "COMPLETE": "succeeded",
    "FAILED": "failed",
    "ACTIVE": "running",
}
_TASK_STATES = {
    "SUCCESS": TaskState.SUCCEEDED,
    "FAILED": TaskState.FAILED,
    "KILLED": TaskState.KILLED,
}


def read_conf(api: Api, path: str) -> dict[str, str]:
    return dict(api.get(f"{path}/environment", EnvironmentData).spark_properties)


def read_endpoints(
    api: Api, path: str, application: Application, *, from_driver: bool, recent_only: bool = False
) -> Run:
    # Jobs first: a running application may start one between the two requests.
    jobs = api.get(f"{path}/jobs", list[JobData])
    listed = api.get(f"{path}/stages", list[StageData])
    ran = sorted(
        (data for data in listed if data.status in _STAGE_STATES and data.submission_time),
        key=lambda data: (data.stage_id, data.attempt_id),
    )
    executors = _executors(api.get(f"{path}/allexecutors", list[ExecutorData]))
    execution_ids = _execution_ids(api, path, jobs)
    if recent_only:
        ran = _recent(ran, execution_ids)
    plans = SqlPlans(execution_ids, ran, partial(_execution, api, path))
    stages = tuple(
        _stage(data, _tasks(api, path, data, executors, from_driver=from_driver), plans)
        for data in ran
    )
    if application.state != "running":
        failed = ended_in_failure([_job(job, ran) for job in jobs])
        application = replace(application, state="failed" if failed else "succeeded")
    return Run(
        application,
        stages,
        tuple(executors.executors),
        plans.executions,
        read_conf(api, path),
        tuple(_gaps(application, jobs, listed, stages, from_driver=from_driver)),
    )


def _execution_ids(api: Api, path: str, jobs: Sequence[JobData]) -> dict[int, int]:
    """By stage. One that several executions list was run by the first, and skipped by the rest."""
    stage_ids = {job.job_id: job.stage_ids for job in jobs}
    ids: dict[int, int] = {}
    bare = {"details": "false", "planDescription": "false"}
    with suppress(*_NO_PLANS):
        for data in api.pages(f"{path}/sql", ExecutionData, EXECUTIONS_A_PAGE, **bare):
            for job_id in (*data.running_job_ids, *data.success_job_ids, *data.failed_job_ids):
                for stage_id in stage_ids.get(job_id, ()):
                    ids.setdefault(stage_id, data.id)
    return ids


def _execution(api: Api, path: str, execution_id: int) -> ExecutionData:
    try:
        return api.get(f"{path}/sql/{execution_id}", ExecutionData)
    except _NO_PLANS:
        return ExecutionData(execution_id)


def _recent(stages: Sequence[StageData], execution_ids: Mapping[int, int]) -> list[StageData]:
    """With the rest of their queries, which tell how large their inputs are."""
    since_ms = time.time() * 1000 - _RECENT_MS
    ids = {
        stage.stage_id
        for stage in stages
        if not stage.completion_time or epoch_ms(stage.completion_time) > since_ms
    }
    queries = {execution_ids[id_] for id_ in ids & execution_ids.keys()}
    return [s for s in stages if s.stage_id in ids or execution_ids.get(s.stage_id) in queries]


def _executors(listed: Sequence[ExecutorData]) -> ExecutorTable:
    executors = ExecutorTable()
    for data in listed:
        if data.total_cores:  # a cluster's driver is listed, with none
            host = data.host_port.rpartition(":")[0]
            executors.add(data.id, host, data.total_cores, epoch_ms(data.add_time))
        if data.remove_time:
            executors.remove(data.id, epoch_ms(data.remove_time), data.remove_reason)
    return executors


def _stage(data: StageData, tasks: Tasks, plans: SqlPlans) -> Stage:
    batch = _MICRO_BATCH.search(data.description or "")
    return Stage(
        stage_id=data.stage_id,
        attempt=data.attempt_id,
        name=data.name,
        state=_STAGE_STATES[data.status],
        planned_tasks=data.num_tasks,
        submitted_ms=epoch_ms(data.submission_time or ""),
        completed_ms=epoch_ms(data.completion_time) if data.completion_time else None,
        tasks=tasks,
        execution_id=plans.execution_ids.get(data.stage_id),
        metrics=plans.stage_metrics.get(data.stage_id, {}),
        failure=data.failure_reason and first_line(data.failure_reason),
        streaming_query=batch[1] if batch else None,
        batch_id=int(batch[2]) if batch else None,
    )


def _job(job: JobData, stages: Sequence[StageData]) -> SparkJob:
    failure = None
    if job.status == "FAILED":  # the API gives a reason only for its stage
        reasons = (stage.failure_reason for stage in stages if stage.stage_id in job.stage_ids)
        failure = next(filter(None, reasons), "")
    return SparkJob(
        epoch_ms(job.submission_time) if job.submission_time else 0,
        epoch_ms(job.completion_time) if job.completion_time else None,
        failure,
    )


def _gaps(
    application: Application,
    jobs: Sequence[JobData],
    listed: Sequence[StageData],
    stages: Sequence[Stage],
    *,
    from_driver: bool,
) -> Iterator[Gap]:
    if application.state == "running" and not from_driver:
        yield gaps.unfinished()
    # The list holds the skipped stages too, so it lacks a job's stage only once that is evicted.
    ids = {data.stage_id for data in listed}
    first_job = min((job.job_id for job in jobs), default=0)
    if first_job > 0 or any(not ids.issuperset(job.stage_ids) for job in jobs):
        yield gaps.evicted_stages()
    yield from gaps.lost_tasks(stages, on_server=True)


def _tasks(
    api: Api, path: str, stage: StageData, executors: ExecutorTable, *, from_driver: bool
) -> Tasks:
    table = TaskTable()
    tasks_path = f"{path}/stages/{stage.stage_id}/{stage.attempt_id}/taskList"
    unfinished = TaskState.RUNNING if stage.status == "ACTIVE" else TaskState.KILLED
    try:
        for task in api.pages(tasks_path, TaskData, TASKS_A_PAGE):
            launched_ms = epoch_ms(task.launch_time)
            state = _TASK_STATES.get(task.status, unfinished)
            # A History Server times a task with no end up to now, though it may be long over.
            timed = task.status in _TASK_STATES or (from_driver and state is TaskState.RUNNING)
            executor = executors.position(task.executor_id, task.host, launched_ms)
            row = (state, task.index, task.partition_id, task.speculative, executor, launched_ms)
            duration_ms = max(task.duration, 0) if timed else 0
            metrics = _metric_columns(task.task_metrics, state)
            table.add((*row, duration_ms, *metrics), task.error_message)
    except NotFoundError:
        if stage.status != "COMPLETE":  # for one that is, the count of tasks shows the loss
            raise
    return table.columns()


def _metric_columns(metrics: MetricsData | None, state: TaskState) -> tuple[int, ...]:
    if metrics is None or metrics.executor_run_time < 0:  # the server's mark for "none sent"
        return NO_METRICS
    if state is not TaskState.SUCCEEDED and metrics == MetricsData():  # before any heartbeat
        return NO_METRICS
    read, written = metrics.shuffle_read_metrics, metrics.shuffle_write_metrics
    timed = state is not TaskState.RUNNING  # executors time a task when it ends
    return (
        metrics.executor_run_time if timed else -1,
        metrics.executor_cpu_time // 1_000_000 if timed else -1,
        metrics.jvm_gc_time,
        metrics.input_metrics.records_read,
        metrics.input_metrics.bytes_read,
        read.records_read,
        read.local_bytes_read + read.remote_bytes_read,
        written.records_written,
        written.bytes_written,
        metrics.output_metrics.records_written,
        metrics.disk_bytes_spilled,
        metrics.output_metrics.bytes_written,
        metrics.peak_execution_memory,
        read.fetch_wait_time,
    )
