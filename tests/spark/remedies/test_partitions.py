import time
from collections import Counter
from datetime import date

import pytest

from airflow_skew.keys import profile_keys
from airflow_skew.model import InputError
from airflow_skew.remedies import balanced_partitioner, plan_partitions
from tests.support.frames import assert_same

MB, GB = 2**20, 2**30


@pytest.mark.parametrize(
    ("total_bytes", "options", "planned"),
    [
        (10 * GB, {}, ("repartition", 48)),
        (10 * GB, {"current_partitions": 2000}, ("coalesce", 48)),
        (10 * GB, {"current_partitions": 2000, "even": False}, ("repartition", 48)),
        (10 * GB, {"current_partitions": 48}, ("keep", 48)),
        (10 * GB, {"current_partitions": 5}, ("repartition", 48)),
        (10 * GB, {"partition_by": "day"}, ("rebalance", 48)),
        (10 * GB, {"target_file_bytes": GB}, ("repartition", 10)),
        (300 * MB, {"current_partitions": 2000}, ("repartition", 2)),
        (0, {}, ("repartition", 1)),
    ],
)
def test_the_plan(total_bytes, options, planned):
    plan = plan_partitions(total_bytes, cores=16, **options)
    assert (plan.method, plan.partitions) == planned


@pytest.mark.parametrize("wrong", [{"total_bytes": "10g"}, {"total_bytes": -1}, {"cores": 0}])
def test_wrong_sizes_are_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        plan_partitions(**{"total_bytes": 1, "cores": 1, **wrong})


@pytest.mark.parametrize("current", [1, 4, 8])
def test_applying_a_plan_keeps_the_rows(spark, current):
    df = spark.range(0, 100, 1, current)
    result = plan_partitions(GB, cores=2, current_partitions=current).apply(df)
    assert result.rdd.getNumPartitions() == 4
    assert_same(result, df)


def test_a_partitioned_write_shares_a_large_folder_and_keeps_small_ones_whole(wide, tmp_path):
    df = wide.range(0, 20_000, 1, 4).selectExpr("md5(string(id))", "least(id % 100, 2) AS day")
    plan = plan_partitions(700_000, cores=2, target_file_bytes=200_000, partition_by="day")
    plan.apply(df).write.partitionBy("day").parquet(str(tmp_path / "out"))
    files = Counter(path.parent.name for path in tmp_path.rglob("*.parquet"))
    assert files == {"day=0": 1, "day=1": 1, "day=2": 4}


@pytest.mark.parametrize("name", ["order day", "a.b", "`*/ 日期"])
def test_a_rebalance_takes_any_column_name(spark, name):
    df = spark.range(10).toDF(name)
    result = plan_partitions(GB, cores=2, partition_by=name).apply(df)
    assert_same(result, df)


def test_the_partitioner_evens_out_keys_that_hash_together(spark):
    df = spark.range(0, 800, 1, 1).selectExpr("IF(id < 600, 4 * (id % 3), id) AS key", "id")
    partition_of = balanced_partitioner(profile_keys(df, ["key"])[0], 4)
    sizes = df.rdd.map(tuple).partitionBy(4, partition_of).glom().map(len).collect()
    assert sum(sizes) == 800
    assert max(sizes) < 230  # the usual hash puts 0, 4 and 8 together: 650


def test_the_partitioner_knows_composite_keys_with_dates_and_nulls(spark):
    df = spark.range(8).selectExpr("date_add('2024-01-01', int(id)) AS day", "string(NULL) AS b")
    partition_of = balanced_partitioner(profile_keys(df, [["day", "b"]])[0], 8)
    assert {partition_of((date(2024, 1, day), None)) for day in range(1, 9)} == set(range(8))


@pytest.mark.parametrize(
    "key",
    [
        "unhex(md5(string(id)))",
        pytest.param(
            "timestamp_millis(1700000000000 + 250 * id)",
            marks=pytest.mark.skipif(time.tzname != ("UTC", "UTC"), reason="the session is in UTC"),
        ),
        "make_timestamp_ntz(2024, 1, 1, 0, 0, id / 4)",
    ],
)
def test_the_partitioner_knows_keys_that_a_profile_holds_as_text(spark, key):
    df = spark.range(8).selectExpr(f"{key} AS key")
    partition_of = balanced_partitioner(profile_keys(df, ["key"])[0], 8)
    keys = [bytes(key) if isinstance(key, bytearray) else key for (key,) in df.collect()]
    assert set(map(partition_of, keys)) == set(range(8))
