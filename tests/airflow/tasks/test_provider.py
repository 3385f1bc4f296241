"""What Airflow lists for this provider, and what parsing a DAG imports."""

import json
import subprocess
import sys
from importlib import import_module

from airflow.configuration import conf
from airflow.providers_manager import ProvidersManager

from airflow_skew import SparkHistoryHook, __version__
from airflow_skew.provider.info import get_provider_info
from airflow_skew.provider.launchers import LAUNCHERS, Launcher, launcher_named
from tests.support.airflow import AIRFLOW_3
from tests.support.docs import ROOT


def test_the_command_line_lists_it():
    command = [sys.executable, "-m", "airflow", "providers", "list", "--output", "json"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    listed = {row["package_name"]: row["version"] for row in json.loads(output.splitlines()[-1])}
    assert listed["airflow-skew"] == __version__


def test_airflow_loads_all_that_it_declares():
    info, manager = get_provider_info(), ProvidersManager()
    manager.initialize_providers_configuration()

    assert set(info["notifications"]) <= set(manager.notification)
    assert set(info["extra-links"]) <= set(manager.extra_links_class_names)
    assert conf.getint("skew", "history_retention_days") == 90
    for kind in ("operators", "sensors", "hooks", "triggers"):
        assert all(import_module(name).__all__ for name in info[kind][0]["python-modules"])


def test_the_connection_has_a_form(add_connection):
    if AIRFLOW_3:
        from airflow.api_fastapi.core_api.services.ui.connections import HookMetaService

        (form,) = (
            h for h in HookMetaService.hook_meta_data() if h.connection_type == "spark_history"
        )
        fields, host_label = set(form.extra_fields), form.standard_fields.host.title
    else:
        manager, prefix = ProvidersManager(), "extra__spark_history__"
        fields = {n.removeprefix(prefix) for n in manager.connection_form_widgets if prefix in n}
        host_label = manager.field_behaviours["spark_history"]["relabeling"]["host"]

    assert (fields, host_label) == ({"verify", "timeout", "retries", "backoff"}, "URL")
    add_connection("history", conn_type="spark_history", host="http://127.0.0.1")
    assert isinstance(SparkHistoryHook.get_hook("history"), SparkHistoryHook)


def test_parsing_the_examples_imports_nothing_heavy():
    code = """
import runpy, sys
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
before = set(sys.modules)
for path in sys.argv[1:]:
    runpy.run_path(path)
print(*set(sys.modules) - before)
"""
    command = [sys.executable, "-c", code, *(ROOT / "dags_examples").glob("*.py")]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())

    assert "airflow_skew.sensors.stage_skew" in loaded
    heavy = {"pyspark", "sqlglot", "rich", "fsspec", "airflow_skew.stages", "airflow_skew.rules"}
    assert loaded & heavy == set()


def test_every_launcher_can_be_loaded():
    assert all(isinstance(launcher_named(name), Launcher) for name in LAUNCHERS)
