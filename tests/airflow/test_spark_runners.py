"""One check, run embedded, over Spark Connect and through spark-submit."""

import shutil
import signal
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta
from threading import Timer

import psutil
import pyspark
import pytest

from airflow_skew import SkewCheckOperator
from airflow_skew.cli import main
from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.options import key_check
from airflow_skew.pipeline.check import run_check
from airflow_skew.provider.runners import runner_for
from tests.support.cluster import connect_server, is_alive, standalone_cluster, wait_for
from tests.support.spark import LOCAL_CONF, QUICK_JVM, free_port

EVENTS = "SELECT IF(id < 3500, 0, id) AS user_id, concat('城', id % 7) AS city FROM range(10000)"
ENDLESS = "SELECT id % 7 AS k FROM range(0, 1000000000000000, 1, 2)"
SUBMIT_CONF = {
    **{name: value for name, value in LOCAL_CONF.items() if name != "spark.master"},
    "spark.executor.extraJavaOptions": QUICK_JVM,
}
needs_connect = pytest.mark.skipif(
    pyspark.__version__ < "4", reason="the wheel of Spark 3.5 has no Connect server"
)


def findings_and_profiles(source, runner):
    """The report, less the clock, the source's name and why Spark counted."""
    check = key_check(source, ["user_id", "city"], operation="join", shuffle_partitions=200)
    with closing(runner):
        report = run_check(check, runner=runner)
    return (
        [(finding.cause, finding.summary, finding.hot_values) for finding in report.findings],
        [
            replace(key, source="", engine_note=None, scan=replace(key.scan, seconds=0))
            for key in report.keys
        ],
    )


@pytest.fixture(scope="module")
def embedded(spark_session):
    findings, profiles = findings_and_profiles(EVENTS, runner_for(None))
    assert [(cause, values) for cause, _, values in findings] == [
        ("hot_key", (0,)),
        ("few_keys", ()),
    ]
    assert spark_session.range(1).count() == 1, "a session that we did not start must live on"
    return findings, profiles


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A Connect server whose Hive metastore has two tables: its folder and its port."""
    from pyspark.sql.connect.session import SparkSession

    folder = tmp_path_factory.mktemp("connect")
    with connect_server(folder, {"spark.sql.catalogImplementation": "hive"}) as port:
        session = SparkSession(f"sc://127.0.0.1:{port}")
        session.sql("CREATE DATABASE dw")
        session.sql(f"CREATE TABLE dw.events STORED AS PARQUET AS {EVENTS}")
        session.sql(f"CREATE TABLE dw.large (user_id LONG) USING PARQUET LOCATION '{folder}/t'")
        session.stop()
        yield folder, port


@pytest.fixture
def connect(server, add_connection):
    return add_connection("connect", conn_type="spark_connect", host="127.0.0.1", port=server[1])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with standalone_cluster(tmp_path_factory.mktemp("standalone")) as port_and_state:
        yield port_and_state


@pytest.fixture
def submit(cluster, add_connection, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return add_connection("submit", conn_type="spark", host="spark://127.0.0.1", port=cluster[0])


@needs_connect
def test_connect_reads_a_hive_table_and_gives_the_same_report(connect, embedded):
    assert findings_and_profiles("dw.events", runner_for(connect)) == embedded


@needs_connect
def test_connect_draws_files_checks_joins_and_explains_errors(connect, server, spark):
    path = str(server[0] / "t")
    rows = spark.range(0, 1_024_000, 1, 2).selectExpr("IF(id % 10 < 7, 0, id) AS user_id")
    rows.write.option("maxRecordsPerFile", 16_000).parquet(path, mode="append")
    join = {"source": "dw.events", "how": "left"}

    with closing(runner_for(connect)) as runner:
        (drawn,) = runner.measure(key_check("dw.large", "user_id", seed=1)).keys
        joined = runner.measure(key_check("dw.events", "user_id", join=join, exact=True)).join
        with pytest.raises(InputError, match="did you mean 'user_id'"):
            runner.measure(key_check(path, "userid"))
        with pytest.raises(InputError, match=r"the path does not exist[^\n]*$"):
            runner.measure(key_check(path + "/gone", "user_id"))

    assert (drawn.scan.method, drawn.top[0].value) == ("files", 0)
    assert joined.values[0].output_rows == 3500 * 3500


@needs_connect
def test_the_command_line_reaches_a_connect_server(server):
    remote = f"--remote=sc://127.0.0.1:{server[1]}"

    assert main(["keys", "dw.events", "--key=user_id", "--exact", remote]) == 1


@needs_connect
def test_cancelling_frees_the_connect_server(connect):
    with closing(runner_for(connect)) as runner:
        Timer(2, runner.cancel).start()
        with pytest.raises(UnavailableError, match="cancelled"):
            runner.measure(key_check(ENDLESS, "k"))

        # The endless job held both of the server's cores.
        assert runner.measure(key_check("SELECT 1 AS k", "k", exact=True)).keys[0].rows == 1


def test_a_time_out_cancels_the_embedded_job(spark_session, dag, run_dag):
    with dag:
        timeout = timedelta(seconds=2)
        SkewCheckOperator(task_id="check", source=ENDLESS, keys=["k"], execution_timeout=timeout)
    tracker = spark_session.sparkContext.statusTracker()
    earlier = set(tracker.getJobIdsForGroup())

    assert run_dag(dag).state == "failed"

    wait_for(lambda: not tracker.getActiveJobsIds(), seconds=20)
    (job,) = set(tracker.getJobIdsForGroup()) - earlier
    assert tracker.getJobInfo(job).status == "FAILED"


def test_spark_submit_gives_the_same_report(submit, embedded, tmp_path, request):
    source, conf = EVENTS, SUBMIT_CONF
    if pyspark.__version__ >= "4":
        # Derby admits one process, so the job gets a copy of the Connect server's metastore.
        original = request.getfixturevalue("server")[0] / "metastore_db"
        shutil.copytree(original, tmp_path / "copy", ignore=shutil.ignore_patterns("*.lck"))
        metastore = {"spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{tmp_path}/copy"}
        source, conf = "dw.events", SUBMIT_CONF | metastore
    results = tmp_path / "results"

    runner = runner_for(submit, spark_conf=conf, result_location=str(results))

    assert findings_and_profiles(source, runner) == embedded
    assert list(results.iterdir()) == []


KILLED_TASK = f"""
import signal, sys
from airflow_skew.model.options import key_check
from airflow_skew.provider.runners import runner_for
runner = runner_for(sys.argv[1], spark_conf={SUBMIT_CONF})
signal.signal(signal.SIGTERM, lambda *_: runner.cancel())
runner.measure(key_check({ENDLESS!r}, "k"))
"""


@pytest.mark.parametrize(
    "kill", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_a_killed_task_leaves_no_submitted_application(submit, cluster, kill):
    task = psutil.Popen([sys.executable, "-c", KILLED_TASK, submit], stderr=subprocess.DEVNULL)
    _, state = cluster
    started = []
    try:
        wait_for(lambda: state()["activeapps"] or task.poll() is not None)
        started = task.children(recursive=True)
        assert "java" in [process.name() for process in started]

        task.send_signal(kill)

        wait_for(lambda: not state()["activeapps"] and not any(map(is_alive, started)), seconds=60)
    finally:
        for process in [task, *started]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        task.wait()


def test_a_wrong_connection_is_named(airflow_home, add_connection):
    add_connection("yarn", conn_type="spark", host="yarn", extra={"deploy-mode": "cluster"})

    with pytest.raises(InputError, match="no connection 'absent'"):
        runner_for("absent")
    with pytest.raises(InputError, match="set result_location"):
        runner_for("yarn")


@pytest.mark.parametrize(
    ("argument", "conn_type", "message"),
    [
        ("spark_conn_id", "sqlite", "has the type sqlite. .* give it as sql_conn_id"),
        ("spark_conn_id", "hiveserver2", "give it as sql_conn_id"),
        ("sql_conn_id", "spark", "so give it as spark_conn_id"),
        ("sql_conn_id", "spark_connect", "so give it as spark_conn_id"),
        ("sql_conn_id", "smtp", "not a SQL engine's"),
        ("sql_conn_id", "abacus", "no installed provider serves"),
    ],
)
def test_a_connection_of_the_wrong_type_is_named(add_connection, argument, conn_type, message):
    add_connection("wrong", conn_type=conn_type, host="127.0.0.1")

    with pytest.raises(InputError, match=message):
        runner_for(**{"spark_conn_id": None, argument: "wrong"})


@needs_connect
def test_a_connect_server_that_is_down_is_named_without_its_token(add_connection, monkeypatch):
    monkeypatch.setattr("airflow_skew.keys.engines.spark.session._CONNECT_SECONDS", 0.5)
    address = {"host": "127.0.0.1", "port": free_port(), "password": "hunter2"}
    runner = runner_for(add_connection("down", conn_type="spark_connect", **address))

    with pytest.raises(UnavailableError, match=r"no Spark Connect server answers at \S+:\d+$"):
        runner.measure(key_check("t", "k"))
