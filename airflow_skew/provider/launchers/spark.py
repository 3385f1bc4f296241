"""The operators of the Apache Spark provider. Each waits for its application."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from airflow_skew.provider.launchers import ConfLauncher


class SparkSubmit(ConfLauncher):
    def script(self, task: Any) -> str | None:
        return str(task.application)

    def reattaches(self, task: Any) -> bool:
        """Provider 6 does so in cluster mode. The argument was renamed in one of its releases."""
        if not getattr(task, "durable", getattr(task, "reconnect_on_retry", False)):
            return False
        from airflow_skew.provider.airflow_compat import AirflowNotFoundException, BaseHook

        extra = {}
        with suppress(AirflowNotFoundException):  # the operator then uses YARN's defaults
            extra = BaseHook.get_connection(task._conn_id).extra_dejson
        return bool((task._deploy_mode or extra.get("deploy-mode")) == "cluster")


class SparkJdbc(ConfLauncher):
    argument = "spark_conf"
    attribute = ("_spark_conf",)


class SparkPipelines(ConfLauncher):
    pass


class SparkSql(ConfLauncher):
    attribute = ("_conf",)

    def as_mapping(self, conf: Any) -> Any:
        """The operator also takes "name=value,name=value", and never renders it."""
        if isinstance(conf, str):
            return dict(pair.partition("=")[::2] for pair in conf.split(",") if pair)
        return conf


class PySpark(ConfLauncher):
    """`@task.pyspark`. Over Spark Connect, its settings become those of its session."""

    argument = "config_kwargs"
    attribute = ("config_kwargs",)
    may_share = True
