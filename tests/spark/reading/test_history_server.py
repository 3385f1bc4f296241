import shutil
from dataclasses import replace
from itertools import compress

import pyspark
import pytest
import requests

from airflow_skew.model import InputError
from airflow_skew.model.run import TaskState
from airflow_skew.model.stages import StageLimits
from airflow_skew.pipeline.scan import scan
from airflow_skew.pipeline.scan_logs import ScanOptions
from airflow_skew.stages.locate import ApplicationFilter, find_application
from airflow_skew.stages.logs import read_run
from airflow_skew.stages.plans.place import describe
from airflow_skew.stages.plans.stage_plan import StagePlans
from airflow_skew.stages.server import HistoryServer, endpoints
from tests.support.cluster import wait_for
from tests.support.proxy import proxy

PUBLIC = [
    "spark-rapids-tools/tasks_executors_fail_compressed_eventlog.zstd",
    "kubeflow-history-mcp/local-1776286786993.zstd",
]


def refuse_downloads(exchange):
    return exchange.path.endswith("/logs") and exchange.answer(403)


def succeeded(stage, column):
    chosen = (state == TaskState.SUCCEEDED for state in stage.tasks.state)
    return sorted(compress(getattr(stage.tasks, column), chosen))


def assert_agrees_with_the_server(run, url):
    """The server's own counts, medians and maxima, asked for without our client."""
    stages = f"{url}/api/v1/applications/{run.application.app_id}/stages"
    listed = requests.get(f"{stages}?withSummaries=true&quantiles=0.5,1.0", timeout=120).json()
    theirs = {(s["stageId"], s["attemptId"]): s for s in listed if s["status"] != "SKIPPED"}
    for stage in run.stages:
        their = theirs.pop((stage.stage_id, stage.attempt))
        assert stage.tasks.state.count(TaskState.SUCCEEDED) == their["numCompleteTasks"]
        if their["numCompleteTasks"]:
            summary = their["taskMetricsDistributions"]
            expected = {
                "duration_ms": summary["duration"],
                "run_ms": summary["executorRunTime"],
                "input_records": summary["inputMetrics"]["recordsRead"],
                "shuffle_read_bytes": summary["shuffleReadMetrics"]["readBytes"],
                "shuffle_read_records": summary["shuffleReadMetrics"]["readRecords"],
            }
            if their["numCompleteTasks"] < len(stage.tasks):
                del expected["duration_ms"]  # the one summary into which the server mixes failures
            for column, quantiles in expected.items():
                values = succeeded(stage, column)
                assert [values[len(values) // 2], values[-1]] == quantiles
    assert not any(stage["numCompleteTasks"] for stage in theirs.values())


def assert_endpoints_give_the_same(logged, url):
    with proxy(url, refuse_downloads) as front:
        run = HistoryServer(front.url).read_run(logged.application.app_id)
    assert (run.application.state, run.gaps) == (logged.application.state, ())
    placed = 0
    for ours, theirs in zip(logged.stages, run.stages, strict=True):
        assert (ours.stage_id, ours.state) == (theirs.stage_id, theirs.state)
        for column in ("duration_ms", "gc_ms", "shuffle_read_bytes", "shuffle_write_records"):
            assert succeeded(ours, column) == succeeded(theirs, column)
        if theirs.metrics and ours.metrics:  # tied to its plan, and if so then rightly
            places = describe(StagePlans(logged).of(ours)), describe(StagePlans(run).of(theirs))
            assert len({(p.operator, tuple(each.keys for each in p.inputs)) for p in places}) == 1
            placed += 1
    assert placed > len(run.stages) / 2
    return front.requests


def test_the_download_is_the_log_and_links_to_a_real_page(url, real):
    logged = real("skewed")
    run = HistoryServer(url).read_run(logged.application.app_id)
    assert replace(run, application=replace(run.application, url=None)) == logged
    assert "Details for Stage 0" in requests.get(run.application.stage_url(0, 0), timeout=60).text


def test_counts_medians_and_maxima_agree_with_the_server(url, real):
    assert_agrees_with_the_server(real("skewed"), url)


def test_refused_downloads_fall_back_to_paged_endpoints(url, real, monkeypatch):
    monkeypatch.setattr(endpoints, "TASKS_A_PAGE", 20)
    monkeypatch.setattr(endpoints, "EXECUTIONS_A_PAGE", 1)
    asked = assert_endpoints_give_the_same(real("skewed"), url)
    assert any("taskList?offset=60" in path for path in asked)


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_other_clusters_logs_agree_with_the_server(url, served, public_logs, name):
    logged = read_run(shutil.copy(public_logs / name, served))
    wait_for(lambda: HistoryServer(url).application(logged.application.app_id))
    assert_agrees_with_the_server(logged, url)
    assert_endpoints_give_the_same(logged, url)


def test_a_log_that_the_server_compacted(url, served, real):
    whole = real("compacted")
    folder = served / f"eventlog_v2_{whole.application.app_id}"
    # The server compacts other logs too, and deletes a log's old parts last.
    wait_for(lambda: {path.suffix for path in folder.glob("events_1_*")} <= {".compact"})
    run = read_run(str(folder))
    tasks = [500, 500] if pyspark.__version__ >= "4" else [2500, 2500]
    assert [len(stage.tasks) for stage in whole.stages] == tasks
    assert run.stages[-1].tasks.index == whole.stages[-1].tasks.index
    assert run.gaps[0].kind == "compacted"


def test_attempts(url):
    server = HistoryServer(url)
    assert server.read_run("retried").application.url == f"{url}/history/retried/2"
    assert server.read_run("retried", 1).application.attempt == "1"
    with pytest.raises(InputError, match="no attempt 3; it has 1, 2"):
        server.read_run("retried", 3)


def test_a_search_by_tags_costs_little_among_a_thousand_applications(url, real):
    ours = real("skewed").application
    criteria = ApplicationFilter(
        tags={"spark.airflow.task_id": "skewed"}, started_after_ms=ours.started_ms
    )
    with proxy(url) as front:
        for _poke in range(2):
            found = find_application(criteria, HistoryServer(front.url))
    assert (found.app_id, found.finished) == (ours.app_id, True)
    assert len(front.requests) <= 2 + 5 + 2  # a listing a poke, then the five recent ones, once
    assert not any(f"{ours.app_id}/environment" in path for path in front.requests)


def test_the_settings_of_a_rolling_log_of_twelve_parts_cost_the_server_no_replay(url):
    with proxy(url) as front:
        server = HistoryServer(front.url)
        assert server.conf(server.application("rolled"))["spark.airflow.task_id"] == "lzf"
    assert not any("environment" in path for path in front.requests)


def test_a_search_passes_over_an_application_that_the_server_cannot_load(url, real):
    ours, broken = real("skewed").application, real("lz4").application.app_id
    criteria = ApplicationFilter(
        tags={"spark.airflow.task_id": "skewed"}, started_after_ms=ours.started_ms
    )

    def faults(exchange):
        return exchange.answer(500) if broken in exchange.path else refuse_downloads(exchange)

    with proxy(url, faults) as front:
        assert find_application(criteria, HistoryServer(front.url, retries=0)).app_id == ours.app_id


@pytest.mark.slow
def test_a_scan_of_the_server_in_two_processes_gives_that_of_its_logs(url, job, real):
    options = ScanOptions(StageLimits(0), since_ms=real("skewed").application.started_ms)

    def ranking(where, **more):
        with scan(where, options, **more) as scanned:
            jobs = scanned.ranking().jobs
        # The copies of one log are the server's alone, and it has compacted another.
        return [(j.name, j.report.findings) for j in jobs if j.name in ("skewed", "lz4", "lzf")]

    served = ranking(HistoryServer(url, token="sent by each process"), processes=2)
    assert served == ranking(str(job.logs))
    assert (len(served), served[0][0]) == (3, "skewed")


def test_a_search_by_name_or_id(url, real):
    ours, server = real("skewed").application, HistoryServer(url)
    today = ApplicationFilter(app_name="skewed", started_after_ms=ours.started_ms)
    assert find_application(today, server).read().stages == real("skewed").stages
    assert find_application(replace(today, started_after_ms=ours.started_ms + 1), server) is None
    assert find_application(ApplicationFilter(app_id="not yet?there"), server) is None
    with pytest.raises(InputError, match="1001 applications"):
        find_application(ApplicationFilter(app_name="skewed"), server)
