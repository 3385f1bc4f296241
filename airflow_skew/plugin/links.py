"""Extra links on a task instance, and the addresses that they lead to.

Parsing a DAG imports this module, so the report's records are imported only to make a link.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from airflow.providers.common.compat.version_compat import get_base_airflow_version_tuple

from airflow_skew.provider.airflow_compat import BaseOperatorLink, XCom, conf

if TYPE_CHECKING:
    from airflow_skew.model import Origin

__all__ = ["SkewReportLink", "SparkStageLink"]

TAB_ROUTE = "skew-report"
ON_AIRFLOW_2 = get_base_airflow_version_tuple() < (3,)
# Airflow 3.0 has no place for a plugin's page, and until 3.1.1 a page was sent no login.
HAS_TABS = get_base_airflow_version_tuple() >= (3, 1, 1)


class SkewReportLink(BaseOperatorLink):
    """The report's page; where Airflow can show none, the XCom tab."""

    name = "Skew report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        from airflow_skew.model import Origin

        map_index = -1 if ti_key.map_index is None else ti_key.map_index
        instance = Origin(ti_key.dag_id, ti_key.task_id, ti_key.run_id, map_index)
        if ON_AIRFLOW_2:
            return f"{base_url()}/skew/{report_address(instance)}"
        tab = f"plugin/{TAB_ROUTE}" if HAS_TABS else "xcom"
        return f"{base_url()}/{task_address(instance)}/{tab}"


class SparkStageLink(BaseOperatorLink):
    """The worst stage on the History Server, or the application when no stage is at fault."""

    name = "Spark stage"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        from airflow_skew.model.report import XCOM_KEY, Report

        stored = XCom.get_value(ti_key=ti_key, key=XCOM_KEY)
        report = Report.from_dict(stored) if stored else None
        if not (report and report.application):
            return ""
        stage = next(filter(None, map(report.stage_of, report.findings)), None)
        url = stage and report.application.stage_url(stage.stage_id, stage.attempt)
        return url or report.application.url or ""


def base_url() -> str:
    section = "webserver" if ON_AIRFLOW_2 else "api"
    return str(conf.get(section, "base_url", fallback="")).rstrip("/")


def report_address(instance: Origin, **more: str) -> str:
    """Relative to the plugin's other pages."""
    fields = ("dag_id", "run_id", "task_id", "map_index")
    return "report?" + urlencode({name: getattr(instance, name) for name in fields} | more)


def task_address(instance: Origin) -> str:
    """Relative to Airflow's base URL."""
    dag_id, task_id, run_id = instance.dag_id, instance.task_id, instance.run_id
    if ON_AIRFLOW_2:
        mapped = f"&map_index={instance.map_index}" if instance.map_index >= 0 else ""
        query = urlencode({"dag_run_id": run_id, "task_id": task_id})
        return f"dags/{quote(dag_id, safe='')}/grid?{query}{mapped}"
    dag_id, task_id, run_id = (quote(name, safe="") for name in (dag_id, task_id, run_id))
    mapped = f"/mapped/{instance.map_index}" if instance.map_index >= 0 else ""
    return f"dags/{dag_id}/runs/{run_id}/tasks/{task_id}{mapped}"
