"""What `--fix` writes gives the same rows on real Spark, and what the rules assume is so."""

import json
import re
from collections import Counter

import pytest

from airflow_skew.cli import main
from airflow_skew.history import HistoryStore
from airflow_skew.lint import SourceFile
from airflow_skew.model.options import key_check
from airflow_skew.pipeline.check import run_check
from tests.support import mall

LINTER = mall.linter()
FAULTY = {mall.name_of(file): file for file in mall.fixtures("sql/faulty")}
CLEAN = {mall.name_of(file): file for file in mall.fixtures("sql/clean")}
FIXABLE = [file for file in FAULTY.values() if any(mark[3:] for mark in mall.expected(file))]


def run(spark, text):
    """Runs a script, and gives the DataFrame of its last statement."""
    text = re.sub(r"--.*", "", text).replace("{{ ds }}", "2025-03-01")
    text = re.sub(r"SET hivevar:.*;", "", re.sub(r"\$\{(hivevar:)?db\}", "mall", text))
    return [spark.sql(statement) for statement in text.split(";") if statement.strip()][-1]


def result(spark, text):
    frame = run(spark, text)
    return frame.dtypes, Counter(frame.collect())


def plan(spark, file):
    return run(spark, file.text)._jdf.queryExecution().executedPlan().toString()


@pytest.mark.parametrize("file", FIXABLE, ids=mall.name_of)
def test_a_fix_keeps_the_columns_and_the_rows(spark, file):
    fixed = LINTER.fix(file)
    before = result(spark, file.text)
    assert fixed != file
    assert before[1]
    assert result(spark, fixed.text) == before


def test_a_salt_keeps_the_rows_when_the_history_has_the_wrong_type(spark):
    spark.conf.set("spark.sql.ansi.enabled", "false")
    spark.sql("CREATE TEMP VIEW o AS SELECT id, 0 AS k FROM range(9)")
    spark.sql("CREATE TEMP VIEW s AS SELECT '00' AS k")
    stale = mall.profile("o", "k", "string", {"0": 0.9}, distinct=100)
    file = SourceFile("q.sql", "SELECT o.id FROM o JOIN s ON o.k = s.k")
    fixed = mall.linter([stale]).fix(file)
    assert "skew_salt" in fixed.text
    assert run(spark, fixed.text).count() == 9


@pytest.mark.parametrize("name", ["join_aggregated.sql", "full_join_on_nulls.sql"])
def test_the_salt_is_a_key_of_the_shuffle(spark, name):
    assert re.search(
        r"hashpartitioning\(\w+#\w+, CASE WHEN .*pmod", plan(spark, LINTER.fix(FAULTY[name]))
    )


def test_the_isolated_nulls_pass_through_no_join(spark):
    fixed = plan(spark, LINTER.fix(FAULTY["left_join_with_guard_in_on.sql"]))
    assert len(re.findall(r"\w+Join ", fixed)) == 1


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("join_could_be_broadcast.sql", "BroadcastHashJoin"),
        ("distribute_by_status.sql", "REBALANCE"),
    ],
)
def test_spark_takes_the_hint(spark, name, hint):
    spark.conf.set("spark.sql.adaptive.enabled", "true")
    assert hint not in plan(spark, FAULTY[name])
    assert hint in plan(spark, LINTER.fix(FAULTY[name]))


@pytest.mark.parametrize(
    ("name", "pushed"),
    [
        ("date_filter_in_on.sql", "EqualTo(dt"),
        ("date_or_null.sql", "EqualTo(dt"),
        ("filter_behind_uuid.sql", "EqualTo(dt"),
        ("left_join_with_guard_in_on.sql", "IsNotNull(user_id"),
    ],
)
def test_spark_does_not_push_down_what_is_reported(spark, name, pushed):
    assert pushed not in plan(spark, FAULTY[name])


@pytest.mark.parametrize(
    ("name", "sign"),
    [
        ("where_that_spark_pushes_down.sql", "EqualTo(dt"),
        ("nulls_in_an_inner_join.sql", "IsNotNull(user_id"),
        ("nulls_in_a_semi_join.sql", "IsNotNull(user_id"),
        ("nulls_on_the_side_that_is_dropped.sql", "IsNotNull(user_id"),
        ("outer_join_made_inner.sql", "IsNotNull(user_id"),
        ("hot_value_filtered_on_the_other_side.sql", "Not(EqualTo(item_id"),
        ("broadcast_hint_in_a_subquery.sql", "BroadcastHashJoin"),
        ("latest_row_of_each_key.sql", "Partial"),
        ("overall_top_ten.sql", "Partial"),
    ],
)
def test_spark_copes_with_what_is_not_reported(spark, name, sign):
    assert sign in plan(spark, CLEAN[name])


def test_a_real_check_reaches_the_linter_through_the_history(spark, tmp_path, capsys):
    check = key_check("mall.orders", ["item_id"])
    HistoryStore(str(tmp_path)).add(run_check(check))
    query = FAULTY["join_aggregated.sql"].name
    assert main(["lint", query, "--json", "--history-location", str(tmp_path)]) == 1
    [finding] = json.loads(capsys.readouterr().out)["findings"]
    assert finding["summary"]["en"].endswith("today; 'iPhone15' holds 31.0%")
