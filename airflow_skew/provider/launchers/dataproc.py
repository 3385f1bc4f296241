"""Dataproc jobs and serverless batches. With `asynchronous=True`, the task only submits."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow_skew.provider.launchers import (
    AddTags,
    LaunchedJob,
    Launcher,
    PullXCom,
    edited,
    job_state,
)

if TYPE_CHECKING:
    from airflow_skew.provider.log_location import TaskApplication

_SPARK_JOBS = ("spark_job", "pyspark_job", "spark_sql_job", "spark_r_job")
_TIMEOUT_SECONDS = 60


class _Dataproc(Launcher):
    def arguments(self, task: Any) -> dict[str, Any]:
        if not task.asynchronous:
            return {}
        hook = {"gcp_conn_id": task.gcp_conn_id, "impersonation_chain": task.impersonation_chain}
        call = {"project_id": task.project_id, "region": task.region, "timeout": _TIMEOUT_SECONDS}
        return {"hook": hook, "call": call}


class DataprocJob(_Dataproc):
    def tag(self, task: Any, add_tags: AddTags) -> None:
        for kind in _SPARK_JOBS:
            if kind in task.job:
                task.job = _with_properties(task.job, kind, add_tags)

    def reattaches(self, task: Any) -> bool:
        return bool(task.request_id)

    def ids(self, pull: PullXCom) -> dict[str, Any]:
        return {"job_id": pull("return_value")}

    def jobs(self, application: TaskApplication, arguments: Mapping[str, Any]) -> list[LaunchedJob]:
        if not ("hook" in arguments and (job_id := arguments["job_id"])):
            return [LaunchedJob(application)]
        status = _hook(arguments).get_job(job_id=job_id, **arguments["call"]).status
        state = job_state(status.state.name, succeeded="DONE", failed=("ERROR", "CANCELLED"))
        named = replace(application, job=f"job {job_id}")
        return [LaunchedJob(named, state, status.state_start_time)]


class DataprocBatch(_Dataproc):
    def tag(self, task: Any, add_tags: AddTags) -> None:
        task.batch = _with_properties(task.batch, "runtime_config", add_tags)

    def reattaches(self, task: Any) -> bool:
        return bool(task.batch_id or task.request_id)

    def ids(self, pull: PullXCom) -> dict[str, Any]:
        batch = pull("return_value") or {}
        return {"batch_id": batch.get("name", "").rpartition("/")[2]}

    def jobs(self, application: TaskApplication, arguments: Mapping[str, Any]) -> list[LaunchedJob]:
        if not ("hook" in arguments and (batch_id := arguments["batch_id"])):
            return [LaunchedJob(application)]
        batch = _hook(arguments).get_batch(batch_id=batch_id, **arguments["call"])
        state = job_state(batch.state.name, succeeded="SUCCEEDED", failed=("FAILED", "CANCELLED"))
        return [LaunchedJob(replace(application, job=f"batch {batch_id}"), state, batch.state_time)]


def _with_properties(request: Any, part: str, add_tags: AddTags) -> Any:
    """The operators take a dict, or the client library's message."""
    if isinstance(request, Mapping):
        return edited(request, (part, "properties"), add_tags)
    request = deepcopy(request)
    getattr(request, part).properties = add_tags(getattr(request, part).properties)
    return request


def _hook(arguments: Mapping[str, Any]) -> Any:
    from airflow.providers.google.cloud.hooks.dataproc import DataprocHook

    return DataprocHook(**arguments["hook"])
