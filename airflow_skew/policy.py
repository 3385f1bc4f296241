"""The cluster policy: review each Spark task's settings, and tag its application.

Every Airflow process loads this while Airflow itself is still starting, so the rest is imported
only when the `[skew]` section or a DAG asks for it.
"""

from __future__ import annotations

import logging
import os
import sys
from configparser import RawConfigParser
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from airflow.policies import hookimpl

__all__ = ["dag_policy"]

log = logging.getLogger(__name__)

_TAGS_MODULE = "airflow_skew.provider.tags"
_REVIEW_MODULE = "airflow_skew.provider.policy_review"


@hookimpl
def dag_policy(dag: Any) -> None:
    try:
        violations = _apply(dag)
    except Exception:
        log.exception("The skew policy could not review DAG %s, and lets it pass", dag.dag_id)
        return
    if violations:
        from airflow.exceptions import AirflowClusterPolicyViolation

        raise AirflowClusterPolicyViolation("\n".join(violations))


def _apply(dag: Any) -> list[str]:
    from airflow.configuration import conf

    tags_all = conf.getboolean("skew", "policy_add_tags", fallback=False)
    if tags_all or _TAGS_MODULE in sys.modules:  # a DAG with a sensor or spark_tags() imported it
        from airflow_skew.provider.tags import tag_tasks

        tag_tasks(dag, every_spark_task=tags_all)
    if not conf.getboolean("skew", "policy_enabled", fallback=False):
        return []
    from airflow_skew.provider.policy_review import review_tasks

    return review_tasks(dag.dag_id, dag.tasks, partial(conf.get, "skew", fallback=""))


def _load_before_forking() -> None:
    """Each DAG file is parsed in a fork, which would otherwise load all this anew."""
    from airflow.configuration import conf

    for option, module in (("policy_enabled", _REVIEW_MODULE), ("policy_add_tags", _TAGS_MODULE)):
        # Airflow's own lookup would load every provider, and it is too early for that.
        in_file = RawConfigParser.get(conf, "skew", option, raw=True, fallback="")
        if os.environ.get(f"AIRFLOW__SKEW__{option.upper()}", in_file).lower() == "true":
            from airflow_skew.provider.launchers import LAUNCHERS, launcher_named

            import_module(module)
            for name in LAUNCHERS:
                launcher_named(name)
    if _REVIEW_MODULE in sys.modules:  # only the review writes sentences
        from airflow_skew.model.text import chinese_catalogue

        chinese_catalogue()


with suppress(Exception):  # whatever goes wrong here is logged when a DAG arrives
    _load_before_forking()
