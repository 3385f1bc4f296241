"""The operator and the hook, and what a check hands on to later tasks."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from inspect import signature

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_skew import SkewCheckOperator, SkewHook, StageSkewSensor, spark_tags
from airflow_skew.history import HistoryStore
from airflow_skew.model import InputError
from airflow_skew.model.options import key_check
from airflow_skew.provider.airflow_compat import AirflowFailException, task
from tests.support.airflow import LOGICAL_DATE
from tests.support.airflow_logs import SKEWED, ReplayedJob
from tests.support.spark import free_port

RETRIES = {"retries": 1, "retry_delay": timedelta(0)}


def rows(hot, value="0"):
    """A query of 100 rows, `hot` of which have one value."""
    return f"SELECT IF(id < {hot}, {value}, id) AS k, '2025-03-01' AS dt FROM range(0, 100, 1, 1)"


@pytest.fixture
def table(tmp_path):
    """The same rows in a file, which is counted with no JVM."""

    def write(hot, value="0"):
        path = tmp_path / f"{hot}-{len(value)}.parquet"
        keys = [value] * hot + [str(n) for n in range(hot, 100)]
        pq.write_table(pa.table({"k": keys, "dt": ["2025-03-01"] * 100}), path)
        return str(path)

    return write


@pytest.fixture
def check(table):
    def make(task_id="check", **options):
        defaults = {"source": table(31), "keys": ["k"], "engine": "local"}
        return SkewCheckOperator(task_id=task_id, **(defaults | options))

    return make


def test_a_breach_fails_once_and_is_published(
    check, dag, run_dag, chat, slack, history_location, capfd, caplog
):
    with dag:
        alerting = {"notifiers": [slack, slack], "on_failure_callback": slack}
        check(where="dt = '{{ ds }}'", owner="ann, bo", **alerting, **RETRIES)
    run = run_dag(dag)

    report = run.report("check")
    assert (run.state, run.tries["check"]) == ("failed", 1)
    assert "31.0% of the rows" in str(run.errors["check"])
    assert (report.keys[0].where, report.origin.owners) == ("dt = '2025-03-01'", ("ann", "bo"))
    assert len(chat.texts()) == 1
    assert "Skew report" in "".join(capfd.readouterr()) + caplog.text
    stored = HistoryStore(str(history_location)).reports(since=LOGICAL_DATE.date())
    assert [each.origin for each in stored] == [report.origin]


def test_what_passes(check, table, dag, run_dag, chat, dingtalk):
    with dag:
        check("at_the_limit", source=table(30), notifiers=[dingtalk])
        known = {"key": "k", "value": "0", "until": "2999-01-01", "reason": "{{ guests }}"}
        check("accepted", accept=[known | {"up_to": 0.4}], notifiers=[dingtalk])
        check("outgrown", accept=[known | {"up_to": 0.305}], on_breach="alert")
        check("own_limit", max_head_share={"k": 0.5}, notifiers=[dingtalk])
        source = table(31, "{{ 6*7 }} <!channel> 未知")
        check("alert", source=source, on_breach="alert", notifiers=[dingtalk])
    run = run_dag(dag)

    assert run.state == "success"
    assert "{{ guests }}" in run.report("accepted").findings[0].accepted.en
    assert run.report("outgrown").status == "critical"
    assert run.report("alert").findings[0].hot_values == ("{{ 6*7 }} <!channel> 未知",)
    (message,) = chat.texts()
    assert "{{ 6*7 }}" in message


def test_what_cannot_be_measured_is_unknown(check, dag, run_dag, tmp_path):
    with dag:
        check("empty", where="dt = 'never'", **RETRIES)
        check("empty_alert", where="dt = 'never'", on_breach="alert")
        check("column", keys=["dtt"], on_breach="alert", **RETRIES)
        check("path", source=f"{tmp_path}/gone", **RETRIES)
        check("lenient", source=f"{tmp_path}/gone", on_unknown="alert", **RETRIES)
    run = run_dag(dag)

    assert {run.report(name).status for name in run.states} == {"unknown"}
    assert set(run.tries.values()) == {1}
    assert set(run.errors) == {"empty", "column", "path"}
    assert "did you mean 'dt'" in str(run.errors["column"])
    assert "gone" in str(run.errors["path"])
    assert run.errors["path"].__suppress_context__, "no Java stack trace comes first"


def test_a_chat_outage_and_a_dead_store_change_no_verdict(
    check, dag, run_dag, chat, dingtalk, history_location, capfd, caplog
):
    history_location.write_text("a file, where a folder should be")
    chat.faults += [(503, "down")] * 20
    dingtalk.max_wait = timedelta(seconds=0.5)
    with dag:
        check("alert", on_breach="alert", notifiers=[dingtalk])
        check("fail", notifiers=[dingtalk])
    run = run_dag(dag)

    assert run.states == {"alert": "success", "fail": "failed"}
    assert {run.report(name).status for name in run.states} == {"critical"}
    assert "lost (HTTP 503 down)" in "".join(capfd.readouterr()) + caplog.text


def test_a_throttled_alert_arrives(check, dag, run_dag, chat, slack):
    chat.faults.append((429, "rate_limited", {"Retry-After": 1}))
    with dag:
        check(on_breach="alert", notifiers=[slack])

    assert run_dag(dag).state == "success"
    assert (len(chat.request_times), len(chat.texts())) == (2, 1)


def test_the_hook_works_outside_a_task(spark, chat, slack):
    hook = SkewHook(notifiers=[slack])
    assert hook.enforce(hook.check(spark.sql(rows(30)), ["k"])).status == "ok"
    with pytest.raises(AirflowFailException, match=r"31\.0%"):
        hook.enforce(hook.check(spark.sql(rows(31)), ["k"]))
    assert len(chat.texts()) == 1


def test_a_failed_check_has_the_subject_of_a_good_one(spark):
    hook = SkewHook(on_unknown="alert")
    for source in (rows(30), spark.sql(rows(30))):
        failed, good = hook.check(source, ["absent"]), hook.check(source, ["k"])
        assert (failed.status, failed.subject) == ("unknown", good.subject)


def test_lineage_survives_a_breach(check, tables):
    operator = check(source=f"{tables}/orders", keys=["user_id"])
    assert operator.get_openlineage_facets_on_complete(None) is None
    with pytest.raises(AirflowFailException):
        operator.execute({})

    (dataset,) = operator.get_openlineage_facets_on_complete(None).inputs
    assert dataset.name == f"{tables}/orders"


def test_the_sensor_names_the_key(check, dag, run_dag, logs, recording):
    events = str(recording.data / "events")
    sensing = {"event_log": str(logs.folder / logs.add(SKEWED)), "min_seconds_lost": 0}
    with dag:
        StageSkewSensor(task_id="unnamed", **sensing)
        StageSkewSensor(task_id="scanned", name_keys=True, **sensing)
        upstream = check(source=events, keys=["buyer_id"], on_breach="alert")
        upstream >> StageSkewSensor(task_id="told", **sensing)
        known = {"key": "buyer_id", "value": None, "up_to": 0.99, "until": "2999-01-01"}
        accept = [known | {"reason": "guests"}]
        upstream >> StageSkewSensor(task_id="accepting", accept=accept, on_breach="fail", **sensing)
        masked = check("masked", mask_values=True, on_breach="alert")
        masked >> StageSkewSensor(task_id="discreet", name_keys=True, **sensing)
    run = run_dag(dag)

    def named(task_id):
        return run.report(task_id).findings[0].hot_values

    assert (named("unnamed"), named("scanned"), named("told")) == ((), (None,), (None,))
    assert (run.state, run.report("accepting").status) == ("success", "ok")
    assert run.report("discreet").masked


def test_spark_counts_when_asked_and_names_the_cause_of_a_failure(spark, check, dag, run_dag):
    with dag:
        check("file", engine="spark", on_breach="alert")
        check("query", engine="auto", source=rows(31), where="dt = '{{ ds }}'")
        check("column", engine="spark", keys=["dtt"])
    run = run_dag(dag)

    counted = [run.report(name).keys[0] for name in ("file", "query")]
    assert [(key.engine, key.head_share) for key in counted] == [("spark", 0.31)] * 2
    assert "did you mean 'dt'" in str(run.errors["column"])
    assert run.errors["column"].__suppress_context__, "no Java stack trace comes first"


def test_the_connections_reach_their_engines(check, dag, run_dag, add_connection, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("CREATE TABLE orders (k INTEGER)")
        database.executemany("INSERT INTO orders VALUES (?)", [[max(n, 30)] for n in range(100)])
    add_connection("shop", conn_type="sqlite", host=str(tmp_path / "shop.db"))
    with dag:
        check("sql", source="orders", engine="auto", sql_conn_id="{{ 'shop' }}")
        check("local")
        check("store", source="s3://lake/orders", source_conn_id="absent")
    run = run_dag(dag)

    counted = [run.report(name).keys[0] for name in ("sql", "local")]
    assert [(key.engine, key.head_share) for key in counted] == [("sql", 0.31), ("local", 0.31)]
    assert "'absent'" in str(run.errors["store"])


def test_an_unreachable_cluster_is_retried_then_told(
    check, dag, run_dag, add_connection, chat, slack, monkeypatch
):
    pytest.importorskip("pyspark.sql.connect.session", exc_type=ImportError)
    monkeypatch.setattr("airflow_skew.keys.engines.spark.session._CONNECT_SECONDS", 0.2)
    address = {"host": "sc://127.0.0.1", "port": free_port(), "password": "connectToken654"}
    add_connection("cluster", conn_type="spark_connect", **address)
    with dag:
        check(engine="auto", spark_conn_id="cluster", notifiers=[slack], **RETRIES)
    run = run_dag(dag)

    assert (run.state, run.tries["check"]) == ("failed", 2)
    assert run.report("check").status == "unknown"
    assert len(chat.texts()) == 1
    assert "connectToken654" not in json.dumps([run.xcoms, chat.texts(), repr(run.errors)])


def test_a_job_takes_the_advice_with_its_tags(dag, run_dag, logs):
    @task
    def advise(ti=None):
        ti.xcom_push(key="spark_conf", value={"advised": "{{ 6*7 }}", "both": "advised"})

    def job(task_id, advice_from):
        conf = spark_tags(conf={"both": "own {{ ds }}"}, advice_from=advice_from)
        return ReplayedJob(task_id=task_id, logs=logs, jobs=[None], conf=conf)

    with dag:
        advise() >> job("job", "advise") >> job("unadvised", "job")
        job("stray", "advise")
    run = run_dag(dag)

    conf = run.xcoms["job"]["submitted"]["conf"]
    assert (conf["advised"], conf["both"]) == ("{{ 6*7 }}", "own 2025-03-01")
    assert conf["spark.airflow.task_id"] == "job"
    assert "advised" not in run.xcoms["unadvised"]["submitted"]["conf"]
    assert "not upstream" in str(run.errors["stray"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_head_share": 30}, "for 30% write 0.30"),
        ({"max_head_share": {"k": 30}}, "for 30% write 0.30"),
        ({"operation": "joins"}, "did you mean 'join'"),
        ({"accept": [{"key": "k"}]}, "has no value"),
        ({"engine": "locl"}, "'local'"),
        ({"on_unknown": "skip"}, "not 'skip'"),
    ],
)
def test_wrong_arguments_are_refused_when_the_dag_is_parsed(check, options, message):
    with pytest.raises(InputError, match=message):
        check(**options)


def test_the_operator_offers_every_option_of_the_check_and_the_hook():
    offered = set(signature(SkewCheckOperator.__init__).parameters)
    assert offered >= {*signature(key_check).parameters, *signature(SkewHook).parameters}
