"""`airflow-skew lint` and `check-conf` as users run them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from airflow_skew.cli import main
from airflow_skew.history import HistoryStore
from airflow_skew.model import Report
from tests.support import event_logs, mall
from tests.support.docs import ROOT

HOT = "SELECT o.order_id, i.category\nFROM mall.orders o JOIN mall.items i ON o.item_id = i.id;\n"
WINDOW = "SELECT rank() OVER (ORDER BY id) FROM mall.users;\n"
AQE_OFF = "spark.eventLog.enabled true\nspark.sql.adaptive.enabled false\n"


def remember(*profiles):
    report = Report("keys", "mall", keys=profiles, created_at=mall.YESTERDAY.isoformat())
    HistoryStore("history").add(report)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIRFLOW__SKEW__HISTORY_LOCATION", str(tmp_path / "history"))
    remember(*mall.PROFILES)
    for name, text in {"hot.sql": HOT, "window.sql": WINDOW, "job.conf": AQE_OFF}.items():
        Path(name).write_text(text)


@pytest.fixture
def run(capsysbinary):
    def command(line):
        code, streams = main(shlex.split(line)), capsysbinary.readouterr()
        return code, (streams.out or streams.err).decode("utf-8", "surrogateescape")

    return command


def causes(output):
    return [finding["cause"] for finding in json.loads(output)["findings"]]


def test_text_gives_the_place_the_history_and_the_fix(run):
    code, output = run("lint hot.sql")
    assert code == 1
    assert output.startswith(
        "hot.sql:2:41: CRITICAL  `item_id` of `mall.orders` had a skew coefficient of 15.2 "
        "yesterday; 'iPhone15' holds 31.0%  [hot_key]\n"
    )
    assert "(--fix writes it)" in output
    assert "昨天的倾斜系数为 15.2" in run("lint hot.sql --language zh")[1]


def test_json_has_the_reports_shape_and_the_place(run):
    report = json.loads(run("lint hot.sql --json")[1])
    [finding] = report["findings"]
    assert (report["format_version"], report["status"]) == (1, "critical")
    assert finding["fixes"][0]["kind"] == "salt"
    assert finding.items() >= {
        "cause": "hot_key", "severity": "critical", "columns": ["item_id"],
        "hot_values": ["iPhone15"], "file": "hot.sql", "line": 2, "column": 41,
    }.items()  # fmt: skip


def test_a_value_cannot_start_a_workflow_command_or_drive_the_terminal(run):
    remember(mall.profile("t", "k", "string", {"\n::stop-commands::\x1b[2J": 0.5}, distinct=99))
    Path("a,b.sql").write_text("SELECT * FROM t DISTRIBUTE BY k")
    [annotation] = run("lint a,b.sql --github")[1].splitlines()
    assert annotation.startswith(
        "::error file=a%2Cb.sql,line=1,col=31,title=airflow-skew hot_key::"
    )
    assert "holds 50.0%25%0Awhy: " in annotation
    assert "\x1b" not in annotation + run("lint a,b.sql")[1]


@pytest.mark.parametrize("option", ["", "--json", "--github", "--diff", "--fix"])
def test_masked_values_are_neither_shown_nor_written(run, option):
    code, output = run(f"lint hot.sql --mask-values {option}")
    assert code == 1
    assert "iPhone15" not in output + Path("hot.sql").read_text()


def test_keys_never_profiled_are_listed_as_the_daily_dag_takes_them(run):
    Path("new.sql").write_text(
        "SELECT a.kind, sum(a.n) FROM dw.a a JOIN dw.b b ON a.x = b.x AND lower(a.y) = b.y"
        " JOIN mall.orders o ON a.z = o.order_id GROUP BY a.kind"
    )
    code, output = run("lint new.sql")
    assert code == 0
    assert yaml.safe_load(output.rpartition("\n\n")[0]) == {
        "tables": [
            {"source": "dw.a", "keys": [["x", "LOWER(y)"], "z"]},
            {"source": "dw.b", "keys": [["x", "y"]]},
            {"source": "dw.a", "keys": ["kind"], "operation": "sum"},
        ]
    }


def test_rules_that_need_no_history_work_without_any(run, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SKEW__HISTORY_LOCATION", "none-yet")
    code, output = run("lint . --json")
    assert (code, causes(output)) == (0, ["single_partition"])
    assert not Path("none-yet").exists()
    assert run("lint . --fail-on warning")[0] == 1


def test_fix_and_diff_agree_and_lose_no_byte(run):
    comment = "-- 订单\r\n".encode("gbk")
    saved = b"\xef\xbb\xbf" + comment + HOT.strip().replace("\n", "\r\n").encode()
    path = Path("hot.sql")
    path.write_bytes(saved)
    code, diff = run("lint hot.sql --diff")
    assert (code, path.read_bytes()) == (1, saved)
    subprocess.run(
        ["git", "apply", "-p0"], input=diff.encode("utf-8", "surrogateescape"), check=True
    )
    patched = path.read_bytes()

    path.write_bytes(saved)
    path.chmod(0o750)
    Path("link.sql").symlink_to(path)
    assert run("lint link.sql --fix")[0] == 0
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (patched, 0o750)
    remaining = iter(patched)
    assert all(byte in remaining for byte in saved)
    assert patched.count(b"\n") == patched.count(b"\r\n") > saved.count(b"\n")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (None, "No such file"),
        (WINDOW.encode("utf-16"), "save it as UTF-8"),
        (b" " * 3_000_000, "over the limit of 2 MB"),
        (b"SELECT " + b"(" * 5000, "cannot be parsed"),
    ],
    ids=["missing", "UTF-16", "huge", "deep"],
)
def test_a_file_that_cannot_be_read_is_unknown_and_hides_no_other(run, data, reason):
    if data:
        Path("bad.sql").write_bytes(data)
    code, output = run("lint bad.sql window.sql --json")
    assert (code, causes(output)) == (2, ["not_measured", "single_partition"])
    assert reason in output


def test_pyproject_selects_rules_from_any_folder_below_it(run, monkeypatch):
    Path("pyproject.toml").write_text(
        '[tool.airflow-skew]\nignore = ["aqe_off"]\nexclude = ["jobs/old"]\n'
        '[tool.airflow-skew.lint]\nselect = ["single_partition"]\nfail-on = "warning"\n'
    )
    Path("jobs/old").mkdir(parents=True)
    Path("jobs/old/a.sql").write_text(WINDOW)
    monkeypatch.chdir("jobs")
    code, output = run("lint .. --json")
    assert (code, causes(output)) == (1, ["single_partition"])
    assert causes(run("lint .. --json --select hot_key")[1]) == ["hot_key"]
    assert run("check-conf ../job.conf")[0] == 0


@pytest.mark.parametrize(
    ("table", "line", "message"),
    [
        ('ignore = ["hot-key"]', "lint .", "did you mean 'hot_key'?"),
        ('fail_on = "warning"', "lint .", "did you mean fail-on?"),
        ('select = "hot_key"', "lint .", "must be a list"),
        ("spark-version = 3.5", "lint .", "must be in quotes"),
        ("select = [", "lint .", "cannot read"),
        ('select = ["hot_key"]', "check-conf job.conf", "no settings rule is selected"),
        ("", "lint . --spark-version new", "write it like 3.5"),
        ("", "lint . --history-location typo", "there is no folder typo"),
        ("", "lint history", "holds no .sql"),
        ("", "lint . --diff --json", "cannot go with"),
        ("", "check-conf hot.sql", "no spark.* setting"),
    ],
)
def test_wrong_use_names_its_cause(run, table, line, message):
    Path("pyproject.toml").write_text(f"[tool.airflow-skew]\n{table}\n")
    code, output = run(line)
    assert code == 2
    assert message in output


def test_check_conf_has_the_three_formats(run):
    assert run("check-conf job.conf")[1].startswith("job.conf:2:1: CRITICAL  adaptive execution")
    assert run("check-conf job.conf --github")[1].startswith("::error file=job.conf,line=2,col=1,")
    code, output = run("check-conf job.conf --json")
    assert code == 1
    assert json.loads(output)["findings"][0]["fixes"][0]["conf"] == {
        "spark.sql.adaptive.enabled": "true"
    }


@pytest.mark.parametrize(("version", "code"), [("2.4", 0), ("3.1.3", 1), ("3.2", 0), ("4.0", 0)])
def test_each_version_has_its_own_defaults(run, version, code):
    Path("job.conf").write_text("spark.eventLog.enabled true")
    assert run(f"check-conf job.conf --spark-version {version}")[0] == code


@pytest.mark.parametrize(
    ("name", "line", "mark"),
    [
        ("job.conf", "\xa0\xa0spark.sql.adaptive.enabled false", "no-break space"),
        ("job.conf", "spark.sql.adaptive.enabled\xa0true", "no-break space"),
        ("run.sh", "spark-submit \u2013conf spark.sql.adaptive.enabled=false a.py", "en dash"),
        ("run.sh", "spark-submit -c \u201cspark.speculation=true\u201d a.py", "left double"),
    ],
)
def test_a_pasted_mark_that_hides_a_setting_is_named(run, name, line, mark):
    Path(name).write_text(f"echo 见\u201cspark.master\u201d # {line}\n{line}\n", "utf-8")
    code, output = run(f"check-conf {name}")
    assert code == 2
    assert f"{name}:2 has a pasted {mark}" in output


def test_a_script_is_laid_over_the_clusters_defaults(run):
    Path("run.sh").write_text("spark-submit --conf spark.sql.autoBroadcastJoinThreshold=1g job.py")
    Path("job.conf").write_text("spark.eventLog.enabled true\nspark.driver.memory 16g")
    assert causes(run("check-conf run.sh --json")[1]) == ["event_log_off", "broadcast_limit"]
    assert causes(run("check-conf run.sh --json --spark-defaults job.conf")[1]) == []


def test_an_event_log_is_judged_with_what_its_queries_changed(run):
    conf = {"spark.sql.shuffle.partitions": "4000", "spark.hadoop.key": "hunter2"}
    query = {
        "Event": "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart",
        "executionId": 0,
        "description": "",
        "sparkPlanInfo": {"nodeName": "Scan", "simpleString": "Scan"},
        "modifiedConfigs": {"spark.sql.adaptive.skewJoin.enabled": "false"},
    }
    events = [*event_logs.beginning(conf=conf), query, *event_logs.ending()]
    Path("app-1").write_text("".join(json.dumps(e, separators=(",", ":")) + "\n" for e in events))
    code, output = run("check-conf app-1 --json")
    assert (code, causes(output)) == (1, ["skew_join_off", "block_sizes"])
    assert "hunter2" not in output


def test_a_real_log_is_judged_by_its_own_spark_version(run, public_logs):
    log = public_logs / "spark-rapids-tools" / "spark2-eventlog.zstd"
    assert "before version 3.0" in run(f"check-conf {log}")[1]


def test_the_pre_commit_hooks_run_on_their_files(run):
    lint, check_conf = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    Path("job.conf").rename("spark-defaults.conf")
    for hook, name in ((lint, "window.sql"), (check_conf, "spark-defaults.conf")):
        assert re.search(hook["files"], name)
        assert run(f"{hook['entry'].removeprefix('airflow-skew')} {name}")[0] == 1


def test_the_commands_do_not_import_airflow_or_spark():
    script = (
        "import sys; from airflow_skew.cli import main; main(['lint', 'hot.sql']);"
        "main(['check-conf', 'job.conf']); sys.exit(bool({'airflow', 'pyspark'} & {*sys.modules}))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
