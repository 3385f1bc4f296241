"""The hook and the sensor on a real History Server, with a proxy that injects faults."""

import asyncio
import json
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from itertools import pairwise

import pytest
import trustme

from airflow_skew import SparkHistoryHook, StageSkewSensor, spark_tags
from airflow_skew.provider.log_location import LogLocation
from airflow_skew.provider.wait import Wait
from airflow_skew.stages.locate import ApplicationFilter
from airflow_skew.triggers.stage_skew import StageSkewTrigger
from tests.support.airflow_logs import CRASHED, EVEN, SKEWED, Logs, ReplayedJob
from tests.support.chat_server import SECRETS
from tests.support.history_server import history_server, wait_until_listed
from tests.support.proxy import proxy
from tests.support.spark import free_port

APP_ID = "local-1"
PASSWORD = "historyPassword321"
NO_RETRIES = {"retries": 0, "timeout": 30}


@pytest.fixture(scope="module")
def served(recording, tmp_path_factory):
    logs = Logs(recording, tmp_path_factory.mktemp("served"))
    logs.add(SKEWED, app_id=APP_ID, name="orders")
    with history_server(logs.folder) as url:
        wait_until_listed(url, 1)
        yield logs, url


@pytest.fixture
def connect(add_connection):
    def add(url, **fields):
        fields = {"conn_type": "spark_history", "host": url, "extra": NO_RETRIES} | fields
        return add_connection("spark_history_default", **fields)

    return add


def sensor(**options):
    quick = {"min_seconds_lost": 0, "poke_interval": 0.1, "timeout": 60}
    return StageSkewSensor(task_id="stages", **(quick | options))


def demanding(authorization):
    return lambda asked: asked.headers["Authorization"] != authorization and asked.answer(401)


def half_a_body(asked):
    status, body = asked.upstream()
    return asked.answer(status, body[: len(body) // 2], Content_Length=len(body))


FAULTS = {
    "404": lambda asked: asked.answer(404),
    "429": lambda asked: asked.answer(429, Retry_After=1),
    "500": lambda asked: asked.answer(500),
    "half a body": half_a_body,
    "slow": lambda asked: time.sleep(1) or True,
    "hanging up": lambda asked: True,
    "starting": lambda asked: asked.answer(200, b"Spark is starting up. Please wait a while."),
}


@pytest.mark.parametrize("mode", [{}, {"mode": "reschedule"}, {"deferrable": True}], ids=str)
def test_it_finds_a_tagged_job_after_the_servers_next_scan(mode, served, connect, dag, run_dag):
    logs, url = served
    connect(url)
    with dag:
        retried = {"retries": 1, "retry_delay": timedelta(0)}
        job = ReplayedJob(
            task_id="job", logs=logs, jobs=[CRASHED, EVEN], conf=spark_tags(), **retried
        )
        job >> sensor(spark_task_id="job", **mode)
    run = run_dag(dag)

    app_id = run.xcoms["job"]["submitted"]["app_id"]
    assert (run.state, run.report("stages").status) == ("success", "ok")
    assert run.report("stages").application.url == f"{url}/history/{app_id}"


def test_behind_a_proxy_with_its_own_ca_and_a_token(served, connect, dag, run_dag, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    guard = demanding(f"Bearer {PASSWORD}")
    with proxy(served[1], guard, base_path="/spark/history", certificate=certificate) as front:
        connect(front.url, password=PASSWORD)
        worked, message = SparkHistoryHook().test_connection()
        assert not worked
        assert "not trusted" in message

        connect(front.url, password=PASSWORD, extra={"verify": f"{tmp_path}/ca.pem", "timeout": ""})
        with dag:
            sensor(app_name="orders")
        assert run_dag(dag).report("stages").application.app_id == APP_ID


def test_a_connection_may_be_written_in_parts_or_as_a_uri(served, connect, monkeypatch):
    basic = "Basic " + b64encode(f"ann:{PASSWORD}".encode()).decode()
    with proxy(served[1], demanding(basic), base_path="/spark") as front:
        works = (True, f"{front.url} answers")
        connect("127.0.0.1/spark/", port=front.server_port, login="ann", password=PASSWORD)
        assert SparkHistoryHook().test_connection() == works

        uri = f"spark-history://ann:{PASSWORD}@127.0.0.1:{front.server_port}/spark?retries=0"
        monkeypatch.setenv("AIRFLOW_CONN_AS_URI", uri)
        assert SparkHistoryHook("as_uri").test_connection() == works


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"host": ""}, "must be the server's URL"), ({"extra": {"timeout": "1m"}}, "be a number")],
)
def test_a_wrong_connection_is_named(fields, message, connect):
    connect("http://127.0.0.1", **fields)
    worked, said = SparkHistoryHook().test_connection()
    assert not worked
    assert message in said
    assert "spark_history_default" in said


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_does_not_change_the_verdict(fault, served, connect, dag, run_dag):
    def on_three_of_the_first(asked):
        return len(front.requests) <= 3 and FAULTS[fault](asked)

    with proxy(served[1], on_three_of_the_first) as front:
        connect(front.url, extra={"retries": 0, "timeout": 0.9 if fault == "slow" else 30})
        with dag:
            sensor(app_id=APP_ID, deferrable=True, retries=3, retry_delay=timedelta(0))
        run = run_dag(dag)

    assert (run.state, run.report("stages").status) == ("success", "critical")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_is_unknown(fault, served, connect, dag, run_dag, chat, slack):
    with proxy(served[1], FAULTS[fault]) as front:
        connect(front.url, extra={"retries": 0, "timeout": 0.2})
        with dag:
            sensor(app_id=APP_ID, log_timeout=0.2, notifiers=[slack])
        run = run_dag(dag)

    assert (run.state, run.report("stages").status) == ("failed", "unknown")
    assert front.url in str(run.errors["stages"])
    assert len(chat.texts()) == 1


def test_a_broken_download_still_finds_the_skew(served, connect, dag, run_dag):
    with proxy(served[1], lambda asked: "/logs" in asked.path and half_a_body(asked)) as front:
        connect(front.url)
        with dag:
            sensor(app_id=APP_ID)
        assert run_dag(dag).report("stages").status == "critical"


@pytest.mark.parametrize("mode", [{}, {"mode": "reschedule"}, {"deferrable": True}], ids=str)
def test_a_server_that_is_down_is_retried_then_told(mode, connect, dag, run_dag, chat, slack):
    connect(f"http://127.0.0.1:{free_port()}")
    with dag:
        retried = {"retries": 1, "retry_delay": timedelta(0), "log_timeout": 0.3}
        sensor(app_id=APP_ID, notifiers=[slack], on_failure_callback=slack, **retried, **mode)
    run = run_dag(dag)

    assert (run.state, run.tries["stages"]) == ("failed", 2)
    assert (run.report("stages").status, run.report("stages").origin.try_number) == ("unknown", 2)
    (message,) = chat.texts()
    assert "cannot reach" in message


def test_a_login_page_is_named_and_no_secret_shows(
    served, connect, dag, run_dag, chat, slack, dingtalk, capfd, caplog
):
    def login_page(asked):
        return asked.answer(200, f"<html>Sign in: {asked.headers['Authorization']}".encode())

    chat.faults += [(403, f"no such path: {SECRETS}")] * 2
    with proxy(served[1], login_page) as front:
        connect(front.url.replace("://", f"://ann:{PASSWORD}@"))
        with dag:
            sensor(app_id=APP_ID, retries=2, notifiers=[slack, dingtalk])
        run = run_dag(dag)

    assert "login page" in str(run.errors["stages"])
    assert run.tries["stages"] == 1
    everything = "".join(
        [*capfd.readouterr(), caplog.text, json.dumps(run.xcoms), repr(run.errors)]
    )
    assert "login page" in everything
    encoded = b64encode(f"ann:{PASSWORD}".encode()).decode()
    assert [secret for secret in (PASSWORD, encoded, *SECRETS) if secret in everything] == []


def test_fifty_triggers_on_a_slow_server_leave_the_event_loop_free(served, connect):
    ticks = []

    async def first_event(wait):
        trigger = StageSkewTrigger(**StageSkewTrigger(wait=wait, poke_interval=0).serialize()[1])
        return (await anext(trigger.run())).payload

    async def all_events(wait):
        events = asyncio.gather(*(first_event(wait) for _ in range(50)))
        while not events.done():
            ticks.append(time.monotonic())
            await asyncio.to_thread(time.sleep, 0.01)  # needs the loop and its shared threads
        return events.result()

    with proxy(served[1], lambda asked: time.sleep(0.3)) as front:
        wanted = (ApplicationFilter(app_id=APP_ID),)
        logs = LogLocation(history_conn_id=connect(front.url))
        wait = Wait(logs, wanted=wanted, deadline=time.time() + 90)
        events = asyncio.run(all_events(wait.to_dict()))

    assert events == [{"wait": wait.to_dict()}] * 50
    assert len(front.requests) == 50
    # A trigger that blocked would let the loop turn once for each request.
    assert sum(later - earlier < 0.3 for earlier, later in pairwise(ticks)) > 50


@pytest.mark.slow
def test_a_server_that_restarts_during_the_wait(logs, connect, dag, run_dag):
    port, app_id = free_port(), logs.add(SKEWED, finished=False)

    def restart():
        time.sleep(3)
        servers.close()
        logs.add(SKEWED, app_id=app_id)
        servers.enter_context(history_server(logs.folder, port=port))

    with ExitStack() as servers, ThreadPoolExecutor() as pool:
        connect(servers.enter_context(history_server(logs.folder, port=port)))
        with dag:
            sensor(app_id=app_id, pre_execute=lambda _: pool.submit(restart))
        run = run_dag(dag)

    assert (run.state, run.tries["stages"]) == ("success", 1)
    assert run.report("stages").status == "critical"
