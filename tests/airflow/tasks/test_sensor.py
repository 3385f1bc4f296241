"""The sensor on a folder of logs: its modes, its verdicts and its limits."""

import json
import os
import time
from datetime import timedelta
from threading import Timer

import pytest

from airflow_skew import StageSkewSensor
from airflow_skew.model import InputError
from airflow_skew.provider.airflow_compat import (
    AirflowFailException,
    AirflowSensorTimeout,
    task,
)
from tests.support import event_logs
from tests.support.airflow import LOGICAL_DATE
from tests.support.airflow_logs import CRASHED, EVEN, SKEWED

MODES = {"poke": {}, "reschedule": {"mode": "reschedule"}, "deferrable": {"deferrable": True}}
in_every_mode = pytest.mark.parametrize("mode", MODES)


def sensor(mode="poke", task_id="stages", **options):
    quick = {"min_seconds_lost": 0, "poke_interval": 0.1, "timeout": 60}
    return StageSkewSensor(task_id=task_id, **(quick | MODES[mode] | options))


@in_every_mode
def test_it_waits_for_the_application_to_end(mode, dag, run_dag, logs, chat, slack):
    app_id = logs.add(SKEWED, finished=False)
    starts = []

    def end_it_soon(context):
        if not starts:
            Timer(1, logs.add, [SKEWED], {"app_id": app_id}).start()
        starts.append(context["ti"].try_number)

    with dag:
        sensor(
            mode,
            app_id=app_id,
            event_log_dir=str(logs.folder),
            notifiers=[slack],
            pre_execute=end_it_soon,
        )
    run = run_dag(dag)

    report = run.report("stages")
    assert (run.state, report.status) == ("success", "critical")
    assert report.application.state == "succeeded"
    assert report.findings[0].cause == "hot_key"
    assert (len(starts) > 1) == (mode != "poke"), "only poke mode keeps its worker"
    assert len(chat.texts()) == 1


@in_every_mode
def test_a_breach_can_fail_it_with_no_retry_and_no_skip(mode, dag, run_dag, logs, chat, dingtalk):
    app_id = logs.add(SKEWED, finished=False)
    with dag:
        sensor(
            mode,
            event_log=str(logs.folder / app_id),
            on_breach="fail",
            soft_fail=True,
            retries=2,
            notifiers=[dingtalk],
            on_failure_callback=dingtalk,
            pre_execute=lambda _: Timer(0.5, logs.add, [SKEWED], {"app_id": app_id}).start(),
        )
    run = run_dag(dag)

    assert (run.states["stages"], run.tries["stages"]) == ("failed", 1)
    assert isinstance(run.errors["stages"], AirflowFailException)
    assert "hot key" in str(run.errors["stages"])
    assert len(chat.texts()) == 1


@in_every_mode
def test_a_time_out_is_unknown(mode, dag, run_dag, logs, chat, slack):
    with dag:
        options = {"app_id": "app-404", "event_log_dir": str(logs.folder), "timeout": 0.5}
        sensor(mode, notifiers=[slack], **options)
        sensor(mode, "soft", soft_fail=True, **options)
        sensor(mode, "lenient", on_unknown="alert", **options)
    run = run_dag(dag)

    assert run.states == {"stages": "failed", "soft": "skipped", "lenient": "success"}
    assert {run.report(name).status for name in run.states} == {"unknown"}
    assert isinstance(run.errors["stages"], AirflowSensorTimeout)
    assert str(logs.folder) in str(run.errors["stages"])
    assert len(chat.texts()) == 1


def test_a_folder_given_as_a_path_can_be_deferred(dag, run_dag, logs):
    app_id = logs.add(SKEWED, finished=False)
    end_it_soon = Timer(1, logs.add, [SKEWED], {"app_id": app_id})
    with dag:
        sensor(
            "deferrable",
            app_id=app_id,
            event_log_dir=logs.folder,
            pre_execute=lambda _: end_it_soon.ident or end_it_soon.start(),
        )
    run = run_dag(dag)

    assert (run.state, run.report("stages").status) == ("success", "critical")


def test_an_execution_timeout_is_unknown(dag, run_dag, logs):
    with dag:
        limit = timedelta(seconds=1)
        sensor(app_id="app-404", event_log_dir=str(logs.folder), execution_timeout=limit)
    run = run_dag(dag)

    assert (run.state, run.report("stages").status) == ("failed", "unknown")


def test_a_lost_trigger_gets_one_more_look(dag, run_dag, logs):
    class Abandoned(StageSkewSensor):
        def execute(self, context):
            self.resume_execution("__fail__", {"error": "Trigger failure"}, context)

    with dag:
        options = {"event_log_dir": str(logs.folder), "min_seconds_lost": 0}
        Abandoned(task_id="there", app_id=logs.add(SKEWED), **options)
        Abandoned(task_id="missing", app_id="app-404", **options)
    run = run_dag(dag)

    assert (run.report("there").status, run.report("missing").status) == ("critical", "unknown")
    assert "Trigger failure" in str(run.errors["missing"])


def test_a_healthy_run_is_quiet_unless_a_gate_says_otherwise(dag, run_dag, logs, chat, slack):
    path = str(logs.folder / logs.add(EVEN))
    with dag:
        sensor(event_log=path, on_breach="fail", notifiers=[slack], min_seconds_lost=30)
        sensor(task_id="gated", event_log=path, gates={"time_ratio": 1.01})
    run = run_dag(dag)

    assert (run.state, run.report("stages").status, chat.texts()) == ("success", "ok", [])
    assert "rule_of_thumb" in {finding.cause for finding in run.report("gated").findings}


def test_a_name_matches_only_this_runs_application(dag, run_dag, logs, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SKEW__EVENT_LOG_DIR", str(logs.folder))
    yesterday = LOGICAL_DATE - timedelta(hours=23)
    old = logs.add(EVEN, name="orders", started=yesterday)
    logs.add(EVEN, name="stale", started=yesterday)
    new = logs.add(SKEWED, name="orders")
    with dag:
        sensor(app_name="orders")
        sensor(task_id="stale", app_name="stale", timeout=0)
        sensor(task_id="both", app_name="orders", started_after="2025-01-01", retries=1)
    run = run_dag(dag)

    assert run.report("stages").application.app_id == new
    assert (run.states["stale"], run.report("stale").status) == ("failed", "unknown")
    assert old in str(run.errors["both"])
    assert new in str(run.errors["both"])
    assert (run.report("both").status, run.tries["both"]) == ("unknown", 1)


def test_a_failed_application_fails_the_sensor(dag, run_dag, logs):
    with dag:
        sensor(event_log=str(logs.folder / logs.add(CRASHED)))
    run = run_dag(dag)

    assert run.state == "failed"
    assert run.report("stages").findings[0].cause == "hot_key"


def test_bad_input_gets_one_clear_message(dag, run_dag, tmp_path):
    (tmp_path / "notes.txt").write_text("no event log\n")
    cases = {
        "no_connection": ({"app_id": "app-1"}, "no connection 'spark_history_default'"),
        "no_folder": ({"app_id": "app-1", "event_log_dir": f"{tmp_path}/gone"}, "gone"),
        "no_log": ({"event_log": f"{tmp_path}/notes.txt"}, "notes.txt"),
        "no_id": ({"app_id": "{{ ti.xcom_pull(key='absent') }}"}, "app_id came out"),
        "no_task": ({"spark_task_id": "no_lag"}, "did you mean 'no_log'"),
        "too_early": ({"spark_task_id": "later"}, "cannot start until this sensor"),
        "no_date": ({"app_name": "a", "started_after": "noon"}, "must be a date and time"),
    }
    with dag:
        sensors = [sensor(task_id=name, retries=1, **case[0]) for name, case in cases.items()]
        sensors >> task(task_id="later")(lambda: None)()
    run = run_dag(dag)

    for name, (_, message) in cases.items():
        assert message in str(run.errors[name])
        assert (run.report(name).status, run.tries[name]) == ("unknown", 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of"),
        ({"app_id": "a", "app_name": "b"}, "got app_id, app_name"),
        ({"app_id": "a", "history_conn_id": "h", "event_log_dir": "d"}, "not both"),
        ({"app_id": "a", "on_breach": "warn"}, "not 'warn'"),
        ({"app_id": "a", "gates": {"time_ration": 3}}, "time_ratio"),
        ({"app_id": "a", "driver_url": "http://driver"}, "watch=True"),
        ({"app_id": "a", "log_timeout": "5m"}, "seconds or a timedelta"),
        ({"app_id": "a", "notifiers": [print]}, "skew notifiers"),
    ],
)
def test_wrong_arguments_are_refused_when_the_dag_is_parsed(options, message):
    with pytest.raises(InputError, match=message):
        sensor(**options)


def test_a_huge_run_fits_xcom_and_says_what_it_left_out(dag, run_dag, tmp_path):
    events = event_logs.beginning()
    for stage_id in range(300):
        *start, end = event_logs.stage(stage_id, tasks=12)
        events += [*start[:-2], *event_logs.task(stage_id, 11, ms=59_000, records=10**8), end]
    with dag:
        sensor(event_log=event_logs.write(tmp_path / "app-1", events + event_logs.ending()))
    run = run_dag(dag)

    assert len(json.dumps(run.xcoms["stages"]["skew_report"])) < 64_000
    assert run.report("stages").status == "critical"
    assert run.report("stages").omitted["stages"] > 250


def test_a_databricks_log_is_read_after_its_next_delivery(dag, run_dag, tmp_path):
    marker = {"Event": "DBCEventLoggingListenerMetadata", "Rollover Number": 0}
    so_far = [marker, *event_logs.beginning(), *event_logs.stage(0)]
    (cluster := tmp_path / "cluster").mkdir()
    event_logs.write(cluster / "eventlog", so_far)
    a_minute_ago = time.time() - 60
    os.utime(cluster / "eventlog", (a_minute_ago, a_minute_ago))

    def deliver():
        event_logs.write(tmp_path / "copy", [*so_far, *event_logs.stage(1)])
        (tmp_path / "copy").replace(cluster / "eventlog")

    with dag:
        sensor(event_log=str(cluster), pre_execute=lambda _: Timer(1, deliver).start())

    assert len(run_dag(dag).report("stages").stages) == 2
