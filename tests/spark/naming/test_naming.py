import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from airflow_skew.keys.engines.spark.engine import SparkEngine
from airflow_skew.model import InputError
from airflow_skew.model.options import key_check
from airflow_skew.model.stages import StageLimits
from airflow_skew.pipeline.check import run_check
from airflow_skew.pipeline.diagnose import diagnose
from airflow_skew.render.html import report_page
from airflow_skew.render.terminal import report_text
from airflow_skew.spark.hashing import spark_hash
from airflow_skew.stages.logs import read_run
from tests.support import lineage_jobs
from tests.support.docs import ROOT
from tests.support.jobs_outputs import every_output
from tests.support.jobs_recording import ALL_JOBS
from tests.support.jobs_shapes import MARKER

KEYED_RUNS = [
    pytest.param(job.name, coalescing, marks=[pytest.mark.slow] * job.slow)
    for job in ALL_JOBS.values()
    if job.hot_values
    for coalescing in job.coalescing
]


@pytest.fixture(scope="module")
def runner(spark_session):
    with closing(SparkEngine()) as runner:
        yield runner


@pytest.fixture(scope="module")
def lineage_logs(tmp_path_factory, spark_session):
    folder = Path(os.environ.get("SKEW_LINEAGE_JOBS") or tmp_path_factory.mktemp("lineage"))
    if not (folder / "tables").exists():
        command = [sys.executable, "-m", lineage_jobs.__name__, folder]
        subprocess.run(command, cwd=ROOT, check=True)
    lineage_jobs.register_table(spark_session, folder)
    yield folder
    spark_session.sql("DROP TABLE shop_sales")


class Remembering:
    """Many of the jobs read one key of one table, which need be scanned only once."""

    def __init__(self, runner):
        self.runner, self.measured = runner, {}

    def measure(self, check):
        if repr(check) not in self.measured:
            self.measured[repr(check)] = self.runner.measure(check)
        return self.measured[repr(check)]


@pytest.fixture(scope="module")
def remembering(runner):
    return Remembering(runner)


def diagnosed(log, **options):
    report = diagnose(read_run(str(log)), limits=StageLimits(0), **options)
    return report, next(finding for finding in report.findings if finding.key_note)


@pytest.fixture(scope="module")
def bucketed_tables(recorded_jobs, spark_session):
    """The catalogue of each job that made one ended with it."""
    folders = list((recorded_jobs.folder / "warehouse").glob("by_*"))
    for folder in folders:
        spark_session.catalog.createTable(folder.name, str(folder), "parquet")
    yield
    for folder in folders:
        spark_session.sql(f"DROP TABLE {folder.name}")


@pytest.mark.usefixtures("bucketed_tables")
@pytest.mark.parametrize(("name", "coalescing"), KEYED_RUNS)
def test_names_the_hot_value_of_every_job(recorded_jobs, remembering, name, coalescing):
    report, finding = diagnosed(recorded_jobs.log(name, coalescing=coalescing), runner=remembering)
    assert finding.hot_values == ALL_JOBS[name].hot_values, finding.key_note.en
    assert report.profile_of(finding).top[0].value == ALL_JOBS[name].hot_values[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["one_side_bucketed", "window_on_buckets"])
def test_a_bucketed_scan_is_written_as_a_query(recorded_jobs, name):
    report, finding = diagnosed(recorded_jobs.log(name))
    [scan] = [each for each in report.stage_of(finding).place.inputs if each.bucketed]
    assert "by_user_id" in scan.query


@pytest.mark.parametrize("name", lineage_jobs.JOBS)
def test_names_the_right_value_or_none(lineage_logs, remembering, name):
    _, finding = diagnosed(lineage_logs / name, runner=remembering)
    assert list(finding.hot_values) == lineage_jobs.JOBS[name][1], finding.key_note.en
    assert finding.key_note.en.startswith("not named") == (not finding.hot_values)


@pytest.mark.parametrize(
    ("name", "reason"), [("made_in_memory", "lost at Range"), ("reflection", "reflect")]
)
def test_reads_no_data_where_the_lineage_is_lost_or_unsafe(lineage_logs, runner, name, reason):
    scans = Remembering(runner)
    _, finding = diagnosed(lineage_logs / name, runner=scans)
    assert reason in finding.key_note.en
    assert (scans.measured, finding.key_query) == ({}, None)


@pytest.mark.parametrize(
    "name", ["filtered_table", "aliases", "from_csv", "constant_branch", "exploded_struct"]
)
def test_the_printed_query_settles_it(lineage_logs, spark, name):
    _, finding = diagnosed(lineage_logs / name)
    *_, result = [spark.sql(statement) for statement in finding.key_query.split(";\n")]
    assert result.first()[0] == lineage_jobs.JOBS[name][1][0]


@pytest.mark.parametrize(
    ("name", "suspected"), [("null_key", (None,)), ("hot_window", (0,)), ("five_percent_key", ())]
)
def test_without_the_data_a_value_is_only_suspected(recorded_jobs, name, suspected):
    _, finding = diagnosed(recorded_jobs.log(name, coalescing=False))
    assert (finding.hot_values, finding.suspected_values) == ((), suspected)
    assert ("suspicion" in finding.key_note.en) == bool(suspected)


def test_a_coalesced_task_suggests_no_value(recorded_jobs):
    _, finding = diagnosed(recorded_jobs.log("null_key", coalescing=True))
    assert finding.suspected_values == ()


def test_an_upstream_check_saves_the_scan(recorded_jobs, runner):
    check = run_check(key_check(f"{recorded_jobs.data}/events", ["id", "user_id"]), runner=runner)
    scans = Remembering(runner)
    _, finding = diagnosed(recorded_jobs.log("hot_window"), runner=scans, upstream=[check])
    assert (finding.hot_values, scans.measured) == ((0,), {})


def moved_log(recorded_jobs, tmp_path, coalescing):
    """The hot window's log, as if the job had read a table in tmp_path."""
    text = recorded_jobs.log("hot_window", coalescing=coalescing).read_text()
    (tmp_path / "log").write_text(text.replace(str(recorded_jobs.data), str(tmp_path)))
    return tmp_path / "log"


@pytest.mark.parametrize(("coalescing", "rows"), [(False, 200_000), (True, 120_000)])
def test_a_table_overwritten_since_names_nothing(
    recorded_jobs, runner, spark, tmp_path, coalescing, rows
):
    spark.range(rows).selectExpr("IF(id % 5 < 2, 1, id) AS user_id").write.parquet(
        f"{tmp_path}/events"
    )
    _, finding = diagnosed(moved_log(recorded_jobs, tmp_path, coalescing), runner=runner)
    assert finding.hot_values == ()
    assert "the data has changed" in finding.key_note.en


def test_unreadable_data_leaves_the_diagnosis(recorded_jobs, runner, tmp_path):
    _, finding = diagnosed(moved_log(recorded_jobs, tmp_path, False), runner=runner)
    assert (finding.cause, finding.hot_values, finding.suspected_values) == ("hot_key", (), (0,))
    assert "could not be read" in finding.key_note.en


def test_a_masked_value_is_in_no_output(lineage_logs, remembering):
    report, finding = diagnosed(lineage_logs / "cached", runner=remembering, mask_values=True)
    assert finding.hot_values == ("[masked]",)
    for output in (json.dumps(report.to_dict()), report_text(report), report_page(report)):
        assert "env:HOME" not in output


class Failing:
    def measure(self, check):
        raise InputError(f"cannot read {check}")


@pytest.mark.parametrize("naming", ["counted", "not read", "failed"])
def test_no_literal_of_the_plan_is_in_a_masked_output(recorded_jobs, remembering, naming):
    def outputs(mask_values):
        runner = {"counted": remembering, "not read": None, "failed": Failing()}[naming]
        log = recorded_jobs.log("quoted_values")
        report, _ = diagnosed(log, runner=runner, mask_values=mask_values)
        return every_output(report)

    assert all(str(MARKER) in output for output in outputs(mask_values=False))
    for output in outputs(mask_values=True):
        assert re.findall(f".{{0,80}}{MARKER}", output) == []


def test_the_hash_is_sparks_own(spark):
    cases = [(None, "int"), (0, "int"), (-1, "tinyint"), (0, "bigint"), (-1, "bigint")]
    cases += [("1970-01-01", "date"), *((text, "string") for text in ("", "0", "unknown", "未知"))]
    literals = (f"CAST({'NULL' if v is None else repr(v)} AS {kind})" for v, kind in cases)
    row = spark.range(1).selectExpr(*(f"hash({literal})" for literal in literals)).first()
    assert list(row) == [spark_hash(value, kind) for value, kind in cases]
