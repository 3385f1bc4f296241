"""Find Spark data skew from Airflow, name the hot key and prescribe the fix."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_skew.version import __version__ as __version__

if TYPE_CHECKING:
    from airflow_skew.dags import skew_checks_dag as skew_checks_dag
    from airflow_skew.hooks.skew import SkewHook as SkewHook
    from airflow_skew.hooks.spark_history import SparkHistoryHook as SparkHistoryHook
    from airflow_skew.notifications.apprise import AppriseSkewNotifier as AppriseSkewNotifier
    from airflow_skew.notifications.base import SkewNotifier as SkewNotifier
    from airflow_skew.notifications.dingtalk import DingTalkSkewNotifier as DingTalkSkewNotifier
    from airflow_skew.notifications.slack import SlackSkewNotifier as SlackSkewNotifier
    from airflow_skew.operators.skew_check import SkewCheckOperator as SkewCheckOperator
    from airflow_skew.operators.skew_scan import SkewDigestOperator as SkewDigestOperator
    from airflow_skew.operators.skew_scan import SkewScanOperator as SkewScanOperator
    from airflow_skew.provider.tags import spark_tags as spark_tags
    from airflow_skew.sensors.stage_skew import StageSkewSensor as StageSkewSensor

# Lazy, so that the command line and a cluster without Airflow can import the package.
_MODULES = {
    "AppriseSkewNotifier": "notifications.apprise",
    "DingTalkSkewNotifier": "notifications.dingtalk",
    "SkewCheckOperator": "operators.skew_check",
    "SkewDigestOperator": "operators.skew_scan",
    "SkewHook": "hooks.skew",
    "SkewNotifier": "notifications.base",
    "SkewScanOperator": "operators.skew_scan",
    "SlackSkewNotifier": "notifications.slack",
    "SparkHistoryHook": "hooks.spark_history",
    "StageSkewSensor": "sensors.stage_skew",
    "skew_checks_dag": "dags",
    "spark_tags": "provider.tags",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
