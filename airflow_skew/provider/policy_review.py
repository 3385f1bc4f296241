"""Judge tasks' settings by the `check-conf` rules."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow_skew.lint import SourceFile, choose_rules
from airflow_skew.lint.conf import (
    CONF_RULES,
    Setting,
    Settings,
    judge_settings,
    parse_version,
    read_properties,
)
from airflow_skew.model import Finding, InputError
from airflow_skew.provider.launchers import ConfLauncher, launcher_of
from airflow_skew.spark.settings import DRIVER_MEMORY

log = logging.getLogger("airflow_skew.policy")

_REJECTED = {"never": (), "critical": ("critical",), "warning": ("critical", "warning")}
_TASKS_NAMED = 3
_DRIVER_MEMORY = ("_driver_memory", "driver_memory", "spark_driver_memory")


def review_tasks(dag_id: str, tasks: Sequence[Any], option: Callable[[str], str]) -> list[str]:
    """Log each finding, and return those for which the DAG is to be rejected."""
    if not (grouped := _by_settings(tasks)):
        return []
    fail_on = option("policy_fail_on").lower() or "never"
    if fail_on not in _REJECTED:
        raise InputError(f"[skew] policy_fail_on is {fail_on!r}: use {', '.join(_REJECTED)}")
    rules = choose_rules(CONF_RULES, ignore=option("policy_ignore").replace(",", " ").split())
    version, path = parse_version(option("policy_spark_version")), option("policy_spark_defaults")
    defaults = read_properties(SourceFile.read(Path(path))) if path else None
    violations = []
    for conf, task_ids in grouped.items():
        settings = Settings({key: Setting(text) for key, text in conf}, defaults, version)
        for _, finding in judge_settings(settings, rules, with_info=False):
            if finding.severity in _REJECTED[fail_on]:
                violations.append(_message(dag_id, task_ids, finding))
            else:
                log.warning("%s", _message(dag_id, task_ids, finding))
    return violations


def _by_settings(tasks: Sequence[Any]) -> dict[tuple[tuple[str, str], ...], list[str]]:
    """Tasks that share their settings are judged once, and warned of once."""
    grouped = defaultdict(list)
    for task in tasks:
        launcher = launcher_of(task.operator_class)
        if isinstance(launcher, ConfLauncher) and (conf := _settings(task, launcher)) is not None:
            grouped[tuple(conf.items())].append(task.task_id)
    return grouped


def _settings(task: Any, launcher: ConfLauncher) -> dict[str, str] | None:
    """None when they are not known before the task runs."""
    if hasattr(task, "partial_kwargs"):
        if not _is_same_for_all_instances(task, launcher.argument):
            return None
        arguments = task.partial_kwargs
        conf = arguments.get(launcher.argument)
    else:
        name, *path = launcher.attribute
        arguments = getattr(task, name) if path else vars(task)
        conf = arguments.get(launcher.attribute[-1])
    conf = launcher.as_mapping(conf)
    if conf is not None and not isinstance(conf, Mapping):
        return None
    settings = dict(conf or {})
    if memory := next(filter(None, map(arguments.get, _DRIVER_MEMORY)), None):
        settings[DRIVER_MEMORY] = memory
    # Anything else, such as another task's output, has no value yet.
    return {
        str(key): str(value) if isinstance(value, (str, int, float)) else "${unknown}"
        for key, value in settings.items()
    }


def _is_same_for_all_instances(task: Any, argument: str) -> bool:
    expanded = getattr(getattr(task, "expand_input", None), "value", None)
    if isinstance(expanded, list):
        return all(isinstance(each, dict) and argument not in each for each in expanded)
    if not isinstance(expanded, dict) or argument in expanded:
        return False
    # A subclass may pass the argument to its parent itself.
    is_stock = task.operator_class.__module__.startswith("airflow.providers.")
    return is_stock or argument in task.partial_kwargs


def _message(dag_id: str, task_ids: list[str], finding: Finding) -> str:
    named, more = ", ".join(task_ids[:_TASKS_NAMED]), len(task_ids) - _TASKS_NAMED
    tasks = f"{named} and {more} more" if more > 0 else named
    fix = "".join(f"; {fix.title.en}" for fix in finding.fixes)
    return f"DAG {dag_id}, task {tasks}: {finding.summary.en}{fix} [{finding.cause}]"
