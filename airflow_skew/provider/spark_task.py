"""The task that submits the Spark application, as a sensor sees it: state, jobs and code."""

# ruff: noqa: UP045 - the model's codec reads Optional[X], not X | None

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from difflib import get_close_matches
from inspect import getfile, unwrap
from pathlib import Path
from typing import Any, Optional

from airflow_skew.model import InputError, SkewError, UnavailableError
from airflow_skew.model.run import Run
from airflow_skew.model.tags import MAP_INDEX_TAG, TRY_NUMBER_TAG
from airflow_skew.model.text import tr
from airflow_skew.provider.airflow_internals import States, last_try, task_states
from airflow_skew.provider.launchers import LaunchedJob, launcher_named, launcher_of
from airflow_skew.provider.log_location import TaskApplication
from airflow_skew.provider.running_task import arguments_of, is_mapped, task_named
from airflow_skew.provider.tags import LAUNCH_KEY, tags_to_find
from airflow_skew.stages.tags import tag_number, tags_of

log = logging.getLogger(__name__)

RAN = ("success", "failed")
_BROKEN = ("failed", "upstream_failed")
_ENDED = (*RAN, *_BROKEN, "skipped", "removed")
_CLOCK_SLACK_MS = 60_000  # between Airflow's clock and a driver's


@dataclass(frozen=True)
class Launch:
    """What one ended task instance has handed to its launcher."""

    application: TaskApplication
    ended: Optional[float] = None
    launcher: Optional[str] = None
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def jobs(self) -> list[LaunchedJob]:
        if not self.launcher:
            return [LaunchedJob(self.application)]
        try:
            return launcher_named(self.launcher).jobs(self.application, self.arguments)
        except SkewError:
            raise
        except Exception as error:  # each provider's hook has errors of its own
            log.warning("Cannot ask for the job's state: %s", error)
            # Only its type: Airflow masks secrets in a log, but not in a report.
            cause = type(error).__name__
            raise UnavailableError(
                tr(
                    "cannot ask for the state of {task}'s job: {cause}",
                    task=self.launcher,
                    cause=cause,
                )
            ) from None


@dataclass(frozen=True)
class SparkTask:
    dag_id: str
    run_id: str
    task_id: str
    run_started_ms: int
    map_index: int = -1  # -1 for a mapped task means all of its instances
    may_share: bool = False

    @classmethod
    def named(cls, task_id: str, context: Any) -> SparkTask:
        dag, ti = context["dag"], context["ti"]
        sensor = dag.get_task(ti.task_id)
        if not (task := task_named(task_id, sensor)):
            nearest = get_close_matches(task_id, dag.task_ids, n=1)
            hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
            raise InputError(f"spark_task_id: this DAG has no task {task_id!r}{hint}")
        if task.task_id in (ti.task_id, *sensor.get_flat_relative_ids(upstream=False)):
            raise InputError(
                f"spark_task_id: {task_id!r} cannot start until this sensor has finished"
            )
        map_index = ti.map_index if is_mapped(task) else -1
        launcher = launcher_of(task.operator_class)
        may_share = launcher is not None and launcher.may_share
        run = context["dag_run"]
        # A run with no logical date was made when it was due, and clearing does not move that.
        made = run.start_date if context.get("logical_date") else min(run.start_date, run.run_after)
        return cls(ti.dag_id, ti.run_id, task.task_id, epoch_ms(made), map_index, may_share)

    def states(self) -> States:
        states = task_states(self.dag_id, self.run_id, self.task_id)
        if self.map_index < 0 or -1 in states:  # a mapped task is -1 until it is expanded
            return states
        if self.map_index not in states:
            raise InputError(f"task {self.task_id!r} has no map index {self.map_index}")
        return {self.map_index: states[self.map_index]}

    def tagged(self, map_index: int, *, by_digest: bool = False) -> TaskApplication:
        """The application of this instance's latest try."""
        tags = tags_to_find(self.dag_id, self.task_id, self.run_id, map_index, by_digest=by_digest)
        since_ms = self.run_started_ms - _CLOCK_SLACK_MS
        return TaskApplication(tags=tags, started_after_ms=since_ms, may_share=self.may_share)

    def launch(self, map_index: int, context: Any) -> Launch:
        """Of an instance that has ended."""

        def pull(key: str) -> Any:
            return context["ti"].xcom_pull(task_ids=self.task_id, key=key, map_indexes=map_index)

        pushed = pull(LAUNCH_KEY) or {}  # nothing, from an operator that no launcher knows
        application = replace(
            # The digest outlives any cluster's redaction, but tags written by hand may lack it.
            self.tagged(map_index, by_digest=bool(pushed)),
            may_share=self.may_share or not pushed,
            reattaches=pushed.get("reattaches", False),
        )
        date = context.get("logical_date")
        last = last_try(self.dag_id, self.run_id, self.task_id, map_index, date)
        if number := pushed.get("try_number") or (last and last.try_number):
            # Until the last try's log arrives, an earlier try's would pass for it.
            tags = {**application.tags, TRY_NUMBER_TAG: str(number)}
            application = replace(application, tags=tags)
        if last and last.start_date:
            # Clearing the sensor alone moves the run's start past the job's.
            started_ms = epoch_ms(last.start_date)
            since_ms = min(self.run_started_ms, started_ms) - _CLOCK_SLACK_MS
            application = replace(application, started_after_ms=since_ms, try_started_ms=started_ms)
        ended = last.end_date.timestamp() if last and last.end_date else None
        if name := pushed.get("launcher"):
            ids = launcher_named(name).ids(pull)
            return Launch(application, ended, name, pushed["arguments"] | ids)
        if isinstance(app_id := pull("app_id"), str) and app_id:  # as LivyOperator pushes it
            application = replace(application, app_id=app_id, may_share=False)
        return Launch(application, ended)


def epoch_ms(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def have_ended(states: States) -> bool:
    return bool(states) and all(state in _ENDED for state in states.values())


def failed_tasks(spark_task_id: str | None, context: Any) -> list[str]:
    """The failures that a sensor must pass on, since a DAG run is as green as its last tasks."""
    failed = _failed_upstream(context) if context["task"].trigger_rule == "all_done" else []
    if spark_task_id:
        with suppress(InputError):  # the report already says what is wrong with the id
            task = SparkTask.named(spark_task_id, context)
            if any(state in _BROKEN for state in task.states().values()):
                return list(dict.fromkeys([task.task_id, *failed]))
    return failed


def _failed_upstream(context: Any) -> list[str]:
    ti, dag = context["ti"], context["dag"]
    sensor = dag.get_task(ti.task_id)
    group = sensor.get_closest_mapped_task_group()
    failed = []
    for task in sensor.upstream_list:
        shares_index = group is not None and task.get_closest_mapped_task_group() is group
        states = task_states(ti.dag_id, ti.run_id, task.task_id)
        ours = [states.get(ti.map_index)] if shares_index else states.values()
        if any(state in _BROKEN for state in ours):
            failed.append(task.task_id)
    return failed


def code_of_task(task_id: str, run: Run, context: Any) -> Path | dict[str, str] | None:
    """The file of its function or script, or its SQL by file name."""
    ti, dag = context["ti"], context["dag"]
    # The DAG's own task is not rendered, so a patch keeps its Jinja and shows no secret.
    task = task_named(task_id, dag.get_task(ti.task_id))
    arguments = arguments_of(task)
    if sql := arguments.get("sql"):
        return _sql_files(sql if isinstance(sql, list) else [sql], task, dag)
    if function := getattr(task, "python_callable", None) or arguments.get("python_callable"):
        function = unwrap(function)
        return Path(getfile(function)) if hasattr(function, "__code__") else None
    index = tag_number(tags_of(run).get(MAP_INDEX_TAG), -1)
    launch = ti.xcom_pull(task_ids=task.task_id, key=LAUNCH_KEY, map_indexes=index) or {}
    return Path(launch["script"]) if launch.get("script") else None


def _sql_files(statements: list[Any], task: Any, dag: Any) -> dict[str, str]:
    """Airflow has replaced each file's name by its text, so the text finds the name again."""
    texts = [text for text in statements if isinstance(text, str)]
    templates = dag.get_template_env()
    files = {}
    for name in templates.list_templates(filter_func=lambda n: n.endswith((*task.template_ext,))):
        try:
            text = templates.loader.get_source(templates, name)[0]
        except (OSError, UnicodeError):  # some other task's file
            continue
        if text in texts or name in texts:
            files[name] = text
    inline = [text for text in texts if text not in files and text not in files.values()]
    return files | ({f"{task.task_id}.sql": ";\n".join(inline)} if inline else {})
