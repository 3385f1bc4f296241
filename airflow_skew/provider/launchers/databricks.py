"""A Databricks run. Its clusters deliver their logs to folders named by their ids.

It gets no tags: a cluster policy may refuse unknown settings, and an all-purpose cluster takes
none. Databricks itself marks each Spark job with the run that it belongs to.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow_skew.model import InputError
from airflow_skew.provider.launchers import JobState, LaunchedJob, Launcher, PullXCom

if TYPE_CHECKING:
    from airflow_skew.provider.log_location import TaskApplication

_TASK_RUN = "spark.databricks.job.runId"
_JOB_RUN = "spark.databricks.job.parentRunId"
_ENDED = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")


class DatabricksRun(Launcher):
    def arguments(self, task: Any) -> dict[str, Any]:
        return {"conn_id": task.databricks_conn_id}

    def ids(self, pull: PullXCom) -> dict[str, Any]:
        return {"run_id": pull("run_id")}

    def jobs(self, application: TaskApplication, arguments: Mapping[str, Any]) -> list[LaunchedJob]:
        if not (run_id := arguments["run_id"]):
            raise InputError("the task left no run_id: it did not submit, or has do_xcom_push off")
        from airflow.providers.databricks.hooks.databricks import DatabricksHook

        run = DatabricksHook(arguments["conn_id"]).get_run(run_id)
        state = _state(run["state"])
        ended = datetime.fromtimestamp(run["end_time"] / 1000, UTC) if run.get("end_time") else None
        jobs = []
        for cluster_id, tasks in _tasks_by_cluster(run).items():
            # A cluster has a log for each time that it was started.
            context = tasks[-1]["cluster_instance"].get("spark_context_id")
            subfolder = f"{cluster_id}/eventlog/*/{context}" if context else cluster_id
            on_cluster = replace(application, subfolder=subfolder, job=f"cluster {cluster_id}")
            if any(_is_on_existing_cluster(task) for task in tasks):
                mark = {_JOB_RUN: run_id} if tasks[1:] else {_TASK_RUN: tasks[0]["run_id"]}
                tags = {name: str(value) for name, value in mark.items()}
                on_cluster = replace(on_cluster, tags=tags, shared=True)
            jobs.append(LaunchedJob(on_cluster, state, ended))
        if not jobs and state == "succeeded":
            raise InputError(f"run {run_id} used no cluster, and serverless compute keeps no log")
        return jobs or [LaunchedJob(replace(application, job=f"run {run_id}"), state, ended)]


def _state(state: Mapping[str, str]) -> JobState:
    if state["life_cycle_state"] not in _ENDED:
        return "running"
    return "succeeded" if state.get("result_state", "").startswith("SUCCESS") else "failed"


def _tasks_by_cluster(run: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each attempt of a task is listed, and only the last counts."""
    attempts = sorted(run.get("tasks") or [run], key=lambda task: task.get("attempt_number", 0))
    clusters: dict[str, list[Any]] = {}
    for task in {task.get("task_key"): task for task in attempts}.values():
        if cluster_id := task.get("cluster_instance", {}).get("cluster_id"):
            clusters.setdefault(cluster_id, []).append(task)
    return clusters


def _is_on_existing_cluster(task: Mapping[str, Any]) -> bool:
    return "existing_cluster_id" in task.get("cluster_spec", task)
