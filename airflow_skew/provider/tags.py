"""Spark settings that tie an application to the task instance that submitted it."""

from __future__ import annotations

import logging
import re
import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from os.path import abspath, isfile
from typing import Any

from airflow_skew.model import InputError
from airflow_skew.model.tags import (
    DAG_TAG,
    DIGEST_TAG,
    LOGICAL_DATE_TAG,
    MAP_INDEX_TAG,
    OWNER_TAG,
    RUN_TAG,
    TASK_TAG,
    TRY_NUMBER_TAG,
)
from airflow_skew.provider.airflow_internals import Resolvable, xcom_references
from airflow_skew.provider.launchers import launcher_name, launcher_named, launcher_of
from airflow_skew.provider.running_task import (
    SPARK_CONF_KEY,
    arguments_of,
    owners_of,
    pull_related,
    task_named,
    upstream_ids,
)

log = logging.getLogger(__name__)

LAUNCH_KEY = "skew_launch"  # the XCom in which a tagged task tells its sensor how it launched

# By default Spark hides a setting whose value has one of these words, so the tags of a DAG called
# "token_usage" never reach the event log. Their digest does. "url" applies to a session's settings.
_REDACTED = re.compile(r"secret|password|token|access[.]?key|credential|url", re.IGNORECASE)
_TEMPLATES = {
    DAG_TAG: "{{ ti.dag_id }}",
    TASK_TAG: "{{ ti.task_id }}",
    RUN_TAG: "{{ ti.run_id }}",
    MAP_INDEX_TAG: "{{ ti.map_index }}",
    TRY_NUMBER_TAG: "{{ ti.try_number }}",
    DIGEST_TAG: "{{ macros.uuid.uuid5(macros.uuid.NAMESPACE_URL,"
    " ti.dag_id ~ '/' ~ ti.task_id ~ '/' ~ ti.run_id) | string }}",
}


def spark_tags(
    *, conf: Mapping[str, Any] | None = None, advice_from: str | None = None, learn: bool = False
) -> Any:
    """The `conf` of a Spark task whose application `StageSkewSensor` should find.

    It is a dict, unless it takes advice: that is known only when the task runs, so the result
    cannot be merged.

    :param conf: The job's own settings. They are templated, and they outrank all advice.
    :param advice_from: The id of an upstream check, whose `spark_conf` the job then takes.
    :param learn: Try the settings that the sensor's last diagnosis advised, and keep them only if
        they help. They cannot change a result.
    """
    if not isinstance(advice_from, str | None):
        raise InputError(f"advice_from takes a task id, not {advice_from!r}")
    if not isinstance(learn, bool):
        raise InputError(f"learn is True or False, not {learn!r}")
    settings = _TaggedConf({**(conf or {}), **_TEMPLATES})
    return _AdvisedConf(settings, advice_from, learn) if advice_from or learn else settings


def tags_to_find(
    dag_id: str, task_id: str, run_id: str, map_index: int, *, by_digest: bool = False
) -> dict[str, str]:
    """Tags that any try of this task instance leaves in its event log."""
    names = _names(dag_id, task_id, run_id)
    digest = {DIGEST_TAG: names.pop(DIGEST_TAG)}
    is_hidden = any(_REDACTED.search(name) for name in names.values())
    return {**(digest if by_digest or is_hidden else names), MAP_INDEX_TAG: str(map_index)}


def tag_tasks(dag: Any, *, every_spark_task: bool) -> None:
    """At least those that a sensor names, or whose settings come from `spark_tags()`."""
    for task in dag.tasks:
        tag_sensors_task(task)
        launcher = launcher_of(task.operator_class)
        if launcher and launcher.is_always_spark and (every_spark_task or _has_tags(task)):
            _tag_when_run(task)


def tag_sensors_task(sensor: Any) -> None:
    """Does nothing while the DAG lacks that task: the cluster policy then comes back to it."""
    task_id = arguments_of(sensor).get("spark_task_id")
    if isinstance(task_id, str) and sensor.get_dag() and (task := task_named(task_id, sensor)):
        _tag_when_run(task)


def _has_tags(task: Any) -> bool:
    """Looks only into plain containers, since other objects may be costly to print."""
    holders = (dict, list, _AdvisedConf)
    return DIGEST_TAG in repr([v for v in arguments_of(task).values() if isinstance(v, holders)])


def _tag_when_run(task: Any) -> None:
    """Only then are the task's settings rendered, expanded and read from their files."""
    callbacks = task.on_execute_callback or []
    callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
    if launcher_name(task.operator_class) and _tag_running_task not in callbacks:
        task.on_execute_callback = [*callbacks, _tag_running_task]


def _tag_running_task(context: Any) -> None:
    """Airflow logs an error in this callback and runs the task all the same."""
    ti, task = context["ti"], context["ti"].task
    name = launcher_name(type(task)) or ""
    launcher = launcher_named(name)
    launcher.tag(task, partial(_with_tags, context))
    launch = {
        "launcher": name,
        "try_number": ti.try_number,
        "reattaches": launcher.reattaches(task),
        "arguments": launcher.arguments(task),
        "script": _on_worker(launcher.script(task)),
    }
    ti.xcom_push(key=LAUNCH_KEY, value=launch)


def _on_worker(script: str | None) -> str | None:
    """Only a file that is here: a URL may hold a secret, and a jar has no lines to point at."""
    path = re.sub("^(file|local):(//)?", "", str(script))
    return abspath(path) if path.endswith((".py", ".sql")) and isfile(path) else None


def _with_tags(context: Any, settings: Any) -> dict[str, Any]:
    if isinstance(settings, (_TaggedConf, _AdvisedConf)):  # in an argument that is not templated
        settings = settings.resolve(context)
    own, date = dict(settings or {}), context.get("logical_date")
    # For a scan of the logs. They are not among the templates, which users put into commands.
    about = {
        OWNER_TAG: ",".join(owners_of(context["task"])),
        LOGICAL_DATE_TAG: date.isoformat() if date else "",
    }
    for name, value in (_tags_of(context["ti"]) | about).items():
        is_users_own = isinstance(own.get(name), str) and own[name] != _TEMPLATES.get(name)
        if value and not is_users_own:
            own[name] = value
    return own


def _tags_of(ti: Any) -> dict[str, str]:
    numbers = {MAP_INDEX_TAG: str(ti.map_index), TRY_NUMBER_TAG: str(ti.try_number)}
    return _names(ti.dag_id, ti.task_id, ti.run_id) | numbers


def _names(dag_id: str, task_id: str, run_id: str) -> dict[str, str]:
    return {
        DAG_TAG: dag_id,
        TASK_TAG: task_id,
        RUN_TAG: run_id,
        DIGEST_TAG: str(uuid.uuid5(uuid.NAMESPACE_URL, f"{dag_id}/{task_id}/{run_id}")),
    }


class _TaggedConf(dict[str, Any], Resolvable):
    """Keeps the tags text: under `render_template_as_native_obj`, Jinja makes "1" a number."""

    def iter_references(self) -> Iterator[Any]:
        return xcom_references(dict(self))

    def resolve(self, context: Any, **_: Any) -> dict[str, Any]:
        tags = _tags_of(context["ti"])
        ours = {name: tags[name] for name, text in _TEMPLATES.items() if self.get(name) == text}
        return {**context["task"].render_template(dict(self), context), **ours}


class _AdvisedConf(Resolvable):
    def __init__(self, settings: _TaggedConf, check_id: str | None, learn: bool) -> None:
        self._settings, self._check_id, self._learn = settings, check_id, learn

    def __repr__(self) -> str:
        # Airflow serialises this text, and takes a change in it for a new version of the DAG.
        advice = f"advice_from={self._check_id!r}, learn={self._learn}"
        return f"spark_tags({advice}, settings={sorted(self._settings)})"

    def iter_references(self) -> Iterator[Any]:
        return self._settings.iter_references()

    def resolve(self, context: Any, **_: Any) -> dict[str, Any]:
        own = self._settings.resolve(context)
        advice = _advice_of(self._check_id, context) if self._check_id else {}
        if self._learn:  # what was seen in a run outranks a check's forecast
            from airflow_skew.provider.learning import learned_settings

            advice |= learned_settings(context, own)
        return advice | own


def _advice_of(check_id: str, context: Any) -> dict[str, str]:
    upstream = upstream_ids(context)
    if check_id not in upstream:
        raise InputError(
            f"advice_from={check_id!r} is not upstream of {context['ti'].task_id!r}, "
            f"whose upstream tasks are {upstream}"
        )
    advice: dict[str, str] = {}
    for settings in pull_related(context, check_id, SPARK_CONF_KEY):
        advice.update(settings)
    log.info("Settings advised by %s: %s", check_id, advice or "none")
    return advice
