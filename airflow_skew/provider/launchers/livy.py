"""A Livy batch. With its default `polling_interval` of 0, `LivyOperator` only submits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from airflow_skew.provider.launchers import ConfLauncher, LaunchedJob, PullXCom, job_state

if TYPE_CHECKING:
    from airflow_skew.provider.log_location import TaskApplication

_TIMEOUT_SECONDS = 60


class Livy(ConfLauncher):
    attribute = ("spark_params", "conf")

    def script(self, task: Any) -> str | None:
        return str(task.spark_params["file"])

    def reattaches(self, task: Any) -> bool:
        return bool(getattr(task, "durable", False) and task._polling_interval > 0)

    def arguments(self, task: Any) -> dict[str, Any]:
        waits = task.deferrable or task._polling_interval > 0
        # These may hold secrets, and without them the sensor cannot ask.
        is_custom = task._extra_headers or task._extra_options or task._livy_conn_auth_type
        if waits or is_custom:
            return {}
        return {"conn_id": task._livy_conn_id, "prefix": task._livy_endpoint_prefix}

    def ids(self, pull: PullXCom) -> dict[str, Any]:
        return {"batch_id": pull("return_value"), "app_id": pull("app_id")}

    def jobs(self, application: TaskApplication, arguments: Mapping[str, Any]) -> list[LaunchedJob]:
        batch_id = arguments["batch_id"]
        application = replace(application, app_id=arguments["app_id"])
        if batch_id is None or "conn_id" not in arguments:
            return [LaunchedJob(application)]
        from airflow.providers.apache.livy.hooks.livy import LivyHook

        options = {"check_response": False, "timeout": _TIMEOUT_SECONDS}
        hook = LivyHook(arguments["conn_id"], options, endpoint_prefix=arguments["prefix"])
        response = hook.run_method(f"{hook.endpoint_prefix}/batches/{batch_id}")
        if response.status_code == HTTPStatus.NOT_FOUND:  # Livy soon forgets a batch that ended
            return [LaunchedJob(application)]
        response.raise_for_status()
        batch = response.json()
        state = job_state(batch["state"], succeeded="success", failed=("dead", "killed", "error"))
        app_id = batch.get("appId") or application.app_id
        return [LaunchedJob(replace(application, app_id=app_id, job=f"batch {batch_id}"), state)]
