import json
import re
import time
from dataclasses import replace

import pytest
import requests
import yaml

from airflow_skew.model import Report
from airflow_skew.model.report import Origin
from airflow_skew.provider.metrics import publish_metrics
from tests.support.docs import ROOT
from tests.support.page_reports import key_report, stage_report
from tests.support.programs import eventually, program, serving
from tests.support.spark import free_port

pytestmark = pytest.mark.usefixtures("airflow_home")


def publish(report, task_id="check", *, dag_id="orders", run_id="run", map_index=-1):
    publish_metrics(replace(report, origin=Origin(dag_id, task_id, run_id, map_index)))


def series(pushgateway):
    text = requests.get(f"http://{pushgateway}/metrics", timeout=30).text
    return re.findall(r"^airflow_skew_(?!reported_at)(\w+)\{(.*)\} (\S+)$", text, re.M)


@pytest.fixture
def prometheus(pushgateway, tmp_path):
    """Ask a real Prometheus that runs the shipped configuration, only faster and on loopback."""
    config = yaml.safe_load((ROOT / "docker/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "200ms"
    config["scrape_configs"][0]["static_configs"] = [{"targets": [pushgateway]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={address}",
    ]

    def ask(endpoint, **parameters):
        answer = requests.get(f"http://{address}/api/v1/{endpoint}", parameters, timeout=30).json()
        assert answer["status"] == "success", answer
        return answer["data"]["result"]

    with serving(command, f"http://{address}/-/ready"):
        yield ask


def test_each_panel_of_the_dashboard_answers(prometheus):
    for number in range(12):
        publish(key_report(0.05 * (number + 1), source=f"dw.t{number}"), map_index=number)
    publish(key_report(0.9), dag_id="filtered_out")
    publish(stage_report(name="sessions", shuffle_ratio=7.5), "other_stages")
    publish(stage_report(), "stages")
    eventually(lambda: prometheus("query", query='airflow_skew_status{task_id="stages"}'))

    def panel(title, label, *, days_later=0):
        dashboard = json.loads((ROOT / "docker/grafana/airflow-skew.json").read_text("utf-8"))
        assert len(dashboard["panels"]) == 4
        (target,) = next(p["targets"] for p in dashboard["panels"] if title in p["title"])
        query = target["expr"].replace("$dag", "orders")
        query = query.replace("time()", f"(time() + {days_later} * 86400)")
        if target["instant"]:
            rows = prometheus("query", query=query)
            return [(row["metric"][label], round(float(row["value"][1]), 2)) for row in rows]
        now = int(time.time()) + 1
        rows = prometheus("query_range", query=query, start=now - 7 * 86400, end=now, step=600)
        return sorted((row["metric"][label], round(float(row["values"][-1][1]))) for row in rows)

    worst = range(11, 1, -1)
    assert panel("ten most", "source") == [(f"dw.t{n}", round(0.05 * (n + 1), 2)) for n in worst]
    assert panel("coefficient", "source") == sorted((f"dw.t{n}", 50 * (n + 1)) for n in worst)
    assert panel("Shuffle", "application") == [("orders", 200), ("sessions", 7.5)]
    assert dict(panel("Time lost", "application")) == {"orders": 14_040, "sessions": 14_040}
    for title in ("ten most", "coefficient", "Shuffle", "Time lost"):
        assert panel(title, "task_id", days_later=8) == []  # a retired task drops out


@pytest.mark.parametrize(
    "source",
    [
        "s3://lake/events/dt=2025-03-{n:02}/hour={n}",
        "/data/2025/03/{n:02}/events",
        "dw.events_202503{n:02}",
        "/exports/17409000{n:02}",
        "/exports/0c1f6a{n:02}-3b7e-4c56-9d10-52f1e0a7b9cd/part",
        "s3://lake/" + "deep/" * 100 + "2025-03-{n:02}T06:00:00+00:00",
    ],
    ids=["partitions", "folders", "suffix", "timestamp", "uuid", "long"],
)
def test_more_runs_add_no_series(pushgateway, source):
    for n in range(1, 6):
        report = key_report(n / 10, source=source.format(n=n), value=f"customer-{n}")
        publish(report, run_id=f"run-{n}")
    found = series(pushgateway)
    assert [(name, value) for name, _, value in found] == [
        ("coefficient", "500"),
        ("head_share", "0.5"),
        ("status", "2"),
    ]
    assert all(len(labels) < 250 and "customer" not in labels for _, labels, _ in found)


def test_the_shuffle_ratio_is_of_the_stage_that_lost_most_wherever_it_stands(pushgateway):
    report = stage_report(stages=2, shuffle_ratio=7.5)
    first, worst = report.stages
    mild = replace(first, seconds_lost=1.0, signals=replace(first.signals, shuffle_ratio=1.2))
    publish(replace(report, stages=(mild, worst)), "stages")
    assert [value for name, _, value in series(pushgateway) if name == "shuffle_ratio"] == ["7.5"]


def test_a_healthy_check_does_not_overwrite_another(pushgateway):
    for map_index, share in enumerate((0.6, 0.1)):
        publish(key_report(share), "by_country", map_index=map_index)
    for country, share in (("de", 0.5), ("fr", 0.2)):
        publish(key_report(share, source=f"/events/country={country}"), "in_a_loop")
    shares = {value for name, _, value in series(pushgateway) if name == "head_share"}
    assert shares == {"0.6", "0.1", "0.5", "0.2"}


def test_awkward_names_stay_label_values(pushgateway):
    publish(key_report(key='concat(a, "x")\n', source="仓库/a b\\c?d#e"))
    (labels,) = (labels for name, labels, _ in series(pushgateway) if name == "head_share")
    assert r'key="concat(a, \"x\")\n",map_index="-1",source="仓库/a b\\c?d#e"' in labels


def test_a_run_that_was_not_measured_withdraws_the_last_figures(pushgateway):
    publish(key_report(0.1))
    publish(stage_report(), "stages")
    publish(Report.unknown("keys", "dw.events", "no such table"))
    publish(Report.unknown("stages", "application_1740000000000_0042", "no log"), "stages")
    assert [(name, value) for name, _, value in series(pushgateway)] == [("status", "3")] * 2


@pytest.mark.parametrize("fault", ["ConnectionError", "HTTP 404"])
def test_a_gateway_that_fails_is_logged_without_the_password(
    pushgateway, add_connection, caplog, fault
):
    address = f"{pushgateway}/wrong" if "404" in fault else f"127.0.0.1:{free_port()}"
    add_connection("pushgateway", conn_type="http", host=f"http://me:hunter2@{address}")
    publish(key_report())
    assert fault in caplog.text
    assert "hunter2" not in caplog.text


def test_a_gateway_behind_basic_authentication(pushgateway, add_connection, tmp_path, caplog):
    hunter2 = "$2b$04$O4Q3LHuCzJffuH7BN0zA0.f9xi3ZYvjt22RexeL2DhP0d5DfSZzy2"
    (tmp_path / "web.yml").write_text(yaml.safe_dump({"basic_auth_users": {"me": hunter2}}))
    port = free_port()
    command = [
        program("prometheus-pushgateway", "pushgateway"),
        f"--web.listen-address=127.0.0.1:{port}",
        f"--web.config.file={tmp_path / 'web.yml'}",
        "--persistence.file=",
    ]
    guarded = f"me:hunter2@127.0.0.1:{port}"
    with serving(command, f"http://{guarded}/-/ready"):
        for password, pushed in (("wrong", 0), ("hunter2", 3)):
            fields = {"host": "127.0.0.1", "port": port, "login": "me", "password": password}
            add_connection("pushgateway", conn_type="http", **fields)
            publish(key_report())
            assert len(series(guarded)) == pushed
    assert "HTTP 401" in caplog.text


def test_a_gateway_under_a_base_path_with_its_port_in_the_port_field(pushgateway, add_connection):
    port = free_port()
    command = [
        program("prometheus-pushgateway", "pushgateway"),
        f"--web.listen-address=127.0.0.1:{port}",
        "--web.route-prefix=/push",
        "--persistence.file=",
    ]
    add_connection("pushgateway", conn_type="http", host="http://127.0.0.1/push", port=port)
    with serving(command, f"http://127.0.0.1:{port}/push/-/ready"):
        publish(key_report())
        assert len(series(f"127.0.0.1:{port}/push")) == 3
