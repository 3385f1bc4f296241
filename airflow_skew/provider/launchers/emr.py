"""Amazon EMR: steps on a cluster, and job runs on EMR Serverless."""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from posixpath import basename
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

_STEP_TAG = "spark.airflow.step"  # its place among the task's steps
_FAILED = ("FAILED", "CANCELLED", "INTERRUPTED")
_DEFAULTS = "spark-defaults"


class EmrSteps(Launcher):
    """By default `EmrAddStepsOperator` only submits.

    EMR does not tell a step's application id, so each Spark step is found by its tags.
    """

    def tag(self, task: Any, add_tags: AddTags) -> None:
        task.steps = steps = _steps(task)
        for number in _spark_steps(steps):
            tags = add_tags({_STEP_TAG: str(number)})
            command, *rest = steps[number]["HadoopJarStep"]["Args"]
            options = [word for name, tag in tags.items() for word in ("--conf", f"{name}={tag}")]
            jar_step = {**steps[number]["HadoopJarStep"], "Args": [command, *options, *rest]}
            steps[number] = {**steps[number], "HadoopJarStep": jar_step}

    def arguments(self, task: Any) -> dict[str, Any]:
        return {"hook": _hook_arguments(task), "spark_steps": _spark_steps(_steps(task))}

    def ids(self, pull: PullXCom) -> dict[str, Any]:
        return {"cluster_id": pull("job_flow_id"), "step_ids": pull("return_value")}

    def jobs(self, application: TaskApplication, arguments: Mapping[str, Any]) -> list[LaunchedJob]:
        expected = {
            number: replace(
                application, tags={**application.tags, _STEP_TAG: str(number)}, job=f"step {number}"
            )
            for number in arguments["spark_steps"]
        }
        cluster_id, step_ids = arguments["cluster_id"], arguments["step_ids"]
        if not (cluster_id and step_ids):  # a task that waits returns no ids when a step fails
            return [LaunchedJob(each) for each in expected.values() or [application]]
        from airflow.providers.amazon.aws.hooks.emr import EmrHook

        client, jobs = EmrHook(**arguments["hook"]).conn, []
        # Where a script runs spark-submit, the tags are the user's to pass on.
        for number, each in (expected or {len(step_ids) - 1: application}).items():
            step = client.describe_step(ClusterId=cluster_id, StepId=step_ids[number])["Step"]
            state = job_state(step["Status"]["State"], succeeded="COMPLETED", failed=_FAILED)
            ended = step["Status"].get("Timeline", {}).get("EndDateTime")
            jobs.append(LaunchedJob(replace(each, job=f"step {step['Id']}"), state, ended))
        return jobs


class EmrServerless(Launcher):
    """A job run's id names the folder of its log."""

    def tag(self, task: Any, add_tags: AddTags) -> None:
        def with_tags(entries: Any) -> list[Any]:
            others = [each for each in entries or () if each["classification"] != _DEFAULTS]
            own = next((e for e in entries or () if e not in others), {"classification": _DEFAULTS})
            return [*others, edited(own, ("properties",), add_tags)]

        if "sparkSubmit" in task.job_driver:  # not Hive
            overrides = task.configuration_overrides or task.config.get("configurationOverrides")
            path = ("applicationConfiguration",)
            task.configuration_overrides = edited(overrides, path, with_tags)

    def arguments(self, task: Any) -> dict[str, Any]:
        return {"hook": _hook_arguments(task), "application_id": task.application_id}

    def ids(self, pull: PullXCom) -> dict[str, Any]:
        return {"run_id": pull("return_value")}

    def jobs(self, application: TaskApplication, arguments: Mapping[str, Any]) -> list[LaunchedJob]:
        from airflow.providers.amazon.aws.hooks.emr import EmrServerlessHook

        client, emr_id = EmrServerlessHook(**arguments["hook"]).conn, arguments["application_id"]
        if run_id := arguments["run_id"]:
            run = client.get_job_run(applicationId=emr_id, jobRunId=run_id)["jobRun"]
        elif not (run := _tagged_run(client, emr_id, application)):
            return [LaunchedJob(application)]
        run_id, folder = run["jobRunId"], f"applications/{emr_id}/jobs/{run['jobRunId']}"
        if run.get("retryPolicy", {}).get("maxAttempts", 1) > 1:
            folder += f"/attempts/{run['attempt']}"
        found = replace(application, subfolder=f"{folder}/sparklogs", job=f"job run {run_id}")
        state = job_state(run["state"], succeeded="SUCCESS", failed=("FAILED", "CANCELLED"))
        return [LaunchedJob(found, state, run.get("endedAt"))]


def _hook_arguments(task: Any) -> dict[str, Any]:
    """Older providers take no region on the operator."""
    names = ("aws_conn_id", "region_name", "verify")
    return {name: getattr(task, name, None) for name in names}


def _steps(task: Any) -> list[Any]:
    """A template or a file gives text, which the operator reads in this way."""
    return list(literal_eval(task.steps) if isinstance(task.steps, str) else task.steps)


def _spark_steps(steps: list[Any]) -> list[int]:
    commands = ((step["HadoopJarStep"].get("Args") or [""])[0] for step in steps)
    return [n for n, each in enumerate(commands) if basename(each) in ("spark-submit", "spark-sql")]


def _tagged_run(client: Any, emr_id: str, application: TaskApplication) -> Any:
    """The operator returns no id when its job fails."""
    since = datetime.fromtimestamp((application.started_after_ms or 0) / 1000, UTC)
    pages = client.get_paginator("list_job_runs").paginate(
        applicationId=emr_id, createdAtAfter=since
    )
    for summary in pages.search("jobRuns[?state != 'SUCCESS']"):
        run = client.get_job_run(applicationId=emr_id, jobRunId=summary["id"])["jobRun"]
        if application.tags.items() <= _spark_defaults(run).items():
            return run
    return None


def _spark_defaults(run: Mapping[str, Any]) -> dict[str, str]:
    entries = run.get("configurationOverrides", {}).get("applicationConfiguration", ())
    return next((e.get("properties", {}) for e in entries if e["classification"] == _DEFAULTS), {})
