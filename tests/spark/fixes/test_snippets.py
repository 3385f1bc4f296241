"""Every snippet runs, and one that claims to keep the result returns the plain query's rows."""

from collections import Counter

import pytest

from airflow_skew.keys.engines.spark.engine import SparkEngine
from airflow_skew.model.options import key_check
from airflow_skew.pipeline.check import run_check
from tests.support.findings import SCENARIOS, TABLES, Scenario
from tests.support.frames import TINY_DATA_CONF, largest_partition
from tests.support.snippets import run_python, run_sql

SPECIAL_KINDS = ("statistics", "jdbc_bounds", "filter_first")
ON_RDDS = {name for name in SCENARIOS if name.startswith("rdd") or name == "groupByKey"}
ALREADY_RUN = set()


@pytest.fixture
def spark(spark):
    for name, value in TINY_DATA_CONF.items():
        spark.conf.set(name, value)
    for name, query in TABLES.items():
        spark.sql(query).createOrReplaceTempView(name)
    spark.table("users").createOrReplaceTempView("right_rows")  # a side that a check was not given
    return spark


def contents(df):
    """A join by name moves or drops key columns, so joined rows are told by their ids."""
    df = df.drop("skew_slice", "skew_array")  # SQL on Spark 3.5 has no way to leave one column out
    if "number" in df.columns:
        ids = [name for name in ("id", "number") if name in df.columns]
        return set(df.columns), Counter(df.select(*ids).collect())
    if df.columns[1:2] == ["id"]:  # a semi or anti join
        df = df.select("id", *df.drop("id").columns)
    df = df.drop("items") if "col" in df.columns else df
    rows = ([sorted(v, key=str) if isinstance(v, list) else v for v in row] for row in df.collect())
    return Counter(map(repr, rows))


def results(fix, scenario, spark):
    left, right = map(spark.table, scenario.sides)
    inputs = {"df": spark.table("events"), "left": left, "right": right}
    if "input_rows" in (fix.sql or ""):  # the fix follows the step
        inputs["df"] = spark.sql(scenario.plain)
        inputs["df"].createOrReplaceTempView("input_rows")
    if fix.pyspark and (fix.pyspark, scenario.plain) not in ALREADY_RUN:
        yield run_python(fix.pyspark, spark, **inputs)
        spark.sql("DROP TABLE IF EXISTS events_split")
    if fix.sql and (fix.sql, scenario.plain) not in ALREADY_RUN:
        yield run_sql(fix.sql, spark)
        spark.sql("DROP TABLE IF EXISTS events_split")
    ALREADY_RUN.update((snippet, scenario.plain) for snippet in (fix.pyspark, fix.sql))


def fix_of(name, kind):
    return next(fix for fix in SCENARIOS[name].fixes if fix.kind == kind)


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in ON_RDDS])
def test_snippets_run_and_keep_the_result(spark, name):
    scenario = SCENARIOS[name]
    expected = contents(spark.sql(scenario.plain))
    for fix in scenario.fixes:
        if fix.kind in SPECIAL_KINDS:
            continue
        grouping = fix.title.en.startswith("For a grouping")
        wanted = (
            contents(spark.sql(SCENARIOS["check of a grouping"].plain)) if grouping else expected
        )
        for result in results(fix, scenario, spark):
            if fix.kind == "conf":
                assert {name: spark.conf.get(name) for name in fix.conf} == fix.conf
            elif fix.changes_result:
                assert result.collect(), fix.title.en
            else:
                assert contents(result) == wanted, fix.title.en
            spark.conf.set("spark.sql.adaptive.enabled", "false")
            spark.conf.set("spark.sql.shuffle.partitions", "2")


def test_filtering_first_gives_the_filtered_join(spark):
    scenario = SCENARIOS["late filter"]
    expected = contents(spark.sql(scenario.plain).where("amount = 1"))
    fix = fix_of("late filter", "filter_first")
    assert [contents(result) for result in results(fix, scenario, spark)] == [expected] * 2


def test_two_streams_can_be_salted(spark, tmp_path):
    streams = {}
    for side, table in (("left", "events"), ("right", "users")):
        rows = spark.table(table)
        rows.write.parquet(str(tmp_path / table))
        streams[side] = spark.readStream.schema(rows.schema).parquet(str(tmp_path / table))
    result = run_python(fix_of("two streams", "salt").pyspark, spark, **streams)
    writer = result.select("id", "number").writeStream.format("memory").queryName("salted")
    writer.option("checkpointLocation", str(tmp_path / "state"))
    writer.trigger(availableNow=True).start().awaitTermination()
    expected = spark.sql(SCENARIOS["two streams"].plain).select("id", "number")
    assert contents(spark.table("salted")) == contents(expected)


def test_statistics_are_refreshed(spark):
    fix = fix_of("late filter", "statistics")
    for name in TABLES:
        spark.catalog.dropTempView(name)
        spark.range(0, 5, 1, 1).write.saveAsTable(name)
    try:
        run_python(fix.pyspark, spark)
        run_sql(fix.sql, spark)
        assert "5 rows" in str(spark.sql("DESCRIBE EXTENDED users").collect())
    finally:
        for name in TABLES:
            spark.sql(f"DROP TABLE {name}")


def test_jdbc_ranges_are_even_and_lose_no_row(spark, tmp_path):
    spark._jvm.System.setProperty("derby.stream.error.file", str(tmp_path / "derby.log"))
    url = "jdbc:derby:memory:lopsided;create=true"
    rows = spark.range(0, 320, 1, 1).selectExpr("IF(id = 0, NULL, id * id * id) AS ID")
    rows.write.jdbc(url, "orders")
    snippet = fix_of("jdbc", "jdbc_bounds").pyspark
    result = run_python(snippet, spark, url=url, table="orders", column="ID", properties={})
    assert contents(result) == contents(rows)
    assert largest_partition(result) <= 22


@pytest.mark.parametrize("name", sorted(ON_RDDS))
def test_rdd_snippets_keep_the_result(spark, name):
    rows = [(None if n % 5 == 0 else n % 3, n) for n in range(1, 30)]
    other = [(0, "a"), (0, "b"), (None, "c"), (8, "d")]
    joined = [(k, (n, word)) for k, n in rows for key, word in other if k == key]
    expected = {
        ("groupByKey", "two_phase"): Counter(key for key, _ in rows).items(),
        ("rdd join", "broadcast"): joined,
        ("rdd left join", "broadcast"): joined + [(k, (n, None)) for k, n in rows if k],
    }
    pairs, other_pairs = (spark.sparkContext.parallelize(data, 1) for data in (rows, other))
    for fix in SCENARIOS[name].fixes:
        if fix.pyspark and fix.pyspark not in ALREADY_RUN:
            ALREADY_RUN.add(fix.pyspark)
            result = run_python(fix.pyspark, spark, pairs=pairs, other_pairs=other_pairs)
            assert Counter(result.coalesce(1).collect()) == Counter(
                expected.get((name, fix.kind), rows)
            )


def test_fixes_from_a_real_check_of_a_join(spark):
    check = key_check(
        "events",
        ["buyer_id"],
        max_head_share=0.1,
        join={"source": "users", "keys": ["user_id"], "how": "left"},
    )
    report = run_check(check, runner=SparkEngine(dataframe=spark.table("events")))
    scenario = Scenario(
        report, "SELECT * FROM events l LEFT JOIN users r ON l.buyer_id = r.user_id"
    )
    fix = report.findings[0].fixes[0]
    assert "l.buyer_id = r.user_id" in fix.sql
    expected = contents(spark.sql(scenario.plain))
    assert [contents(result) for result in results(fix, scenario, spark)] == [expected] * 2
