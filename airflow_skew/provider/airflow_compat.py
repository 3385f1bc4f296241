"""The names that moved between Airflow 2.11 and 3.x.

The common.compat provider knows where they are, but the constraints files of Airflow 2.11.0 and
3.0 pin a release of it from before its `sdk` module. Each name is imported when first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS

if TYPE_CHECKING:
    from airflow.providers.common.compat.sdk import (  # noqa: F401
        DAG,
        AirflowException,
        AirflowFailException,
        AirflowNotFoundException,
        AirflowPlugin,
        AirflowSensorTimeout,
        AirflowSkipException,
        AirflowTaskTimeout,
        BaseHook,
        BaseNotifier,
        BaseOperator,
        BaseOperatorLink,
        BaseSensorOperator,
        Context,
        Stats,
        TaskGroup,
        XCom,
        conf,
        get_current_context,
        mask_secret,
        redact,
        task,
        task_group,
        timezone,
    )

# Name -> its module on Airflow 2.11, and on 3.0.
_HOMES = {
    "AirflowException": ("exceptions", "exceptions"),
    "AirflowFailException": ("exceptions", "exceptions"),
    "AirflowNotFoundException": ("exceptions", "exceptions"),
    "AirflowSensorTimeout": ("exceptions", "exceptions"),
    "AirflowSkipException": ("exceptions", "exceptions"),
    "AirflowTaskTimeout": ("exceptions", "exceptions"),
    "AirflowPlugin": ("plugins_manager", "plugins_manager"),
    "BaseHook": ("hooks.base", "hooks.base"),
    "BaseNotifier": ("notifications.basenotifier", "sdk"),
    "BaseOperator": ("models.baseoperator", "sdk"),
    "BaseOperatorLink": ("models.baseoperatorlink", "sdk"),
    "BaseSensorOperator": ("sensors.base", "sdk"),
    "Context": ("utils.context", "sdk"),
    "DAG": ("models.dag", "sdk"),
    "Stats": ("stats", "stats"),
    "TaskGroup": ("utils.task_group", "sdk"),
    "XCom": ("models.xcom", "sdk.execution_time.xcom"),
    "conf": ("configuration", "configuration"),
    "get_current_context": ("operators.python", "sdk"),
    "mask_secret": ("utils.log.secrets_masker", "sdk.execution_time.secrets_masker"),
    "redact": ("utils.log.secrets_masker", "sdk.execution_time.secrets_masker"),
    "task": ("decorators", "sdk"),
    "task_group": ("decorators", "sdk"),
    "timezone": ("utils.timezone", "utils.timezone"),
}


def _find(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module("airflow.providers.common.compat.sdk"), name)
    except (ImportError, AttributeError):
        home = import_module(f"airflow.{_HOMES[name][AIRFLOW_V_3_0_PLUS]}")
        return home if name == "timezone" else getattr(home, name)


if not TYPE_CHECKING:
    __getattr__ = _find
