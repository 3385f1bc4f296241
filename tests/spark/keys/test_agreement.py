"""The local engine against real Spark, on seeded tables and conditions."""

import os
import struct
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_skew.keys.engines import TIME_ZONE, NeedsSparkError, Progress
from airflow_skew.keys.engines.choice import WorkerEngine
from airflow_skew.keys.engines.local.engine import measure
from airflow_skew.keys.engines.spark.engine import SparkEngine
from airflow_skew.model.options import key_check
from tests.support.frames import TINY_DATA_CONF

SEED = int(os.environ.get("SKEW_SEED", "0"))
ZONE = ["America/New_York", "Asia/Shanghai", "UTC", "Australia/Lord_Howe"][SEED % 4]
NAN, INF = float("nan"), float("inf")
(OTHER_NAN,) = struct.unpack("<d", struct.pack("<Q", 0xFFF8000000000001))
TIMES = [
    datetime(1970, 1, 1),
    datetime(1969, 12, 31, 23, 59, 59, 500_000),
    datetime(2024, 11, 3, 5, 30),  # with the next, the hour that New York has twice
    datetime(2024, 11, 3, 6, 30),
    datetime(2024, 5, 1, 0, 0, 0, 120),
    datetime(9999, 12, 30),
]
VALUES = {
    "flag": (pa.bool_(), [True, False]),
    "tiny": (pa.int8(), [-128, -1, 0, 7, 127]),
    "small": (pa.int16(), [-1, 0, 7, 32767]),
    "whole": (pa.int32(), [-(2**31), -1, 0, 7, 20240501]),
    "big": (pa.int64(), [-(2**63), -1, 0, 7, 2**53 + 1]),
    "single": (pa.float32(), [0.0, -0.0, 0.1, 1.5, 7.0, NAN, -INF]),
    "real": (pa.float64(), [0.0, -0.0, 0.1, 1.5, 7.0, 1e300, NAN, OTHER_NAN, INF]),
    "price": (pa.decimal128(9, 2), [Decimal(n) for n in ("0", "-0.01", "1.5", "7", "0.1")]),
    "wide": (pa.decimal128(30, 4), [Decimal(n) for n in ("0", "-.0128", ".0128", "7", "-1E+24")]),
    "text": (pa.string(), ["", " ", "a", "A", "a ", "7", "abcde", "北京", "😀", "x" * 300]),
    "digits": (pa.string(), ["007", "7", "-1", "0", "20240501"]),
    "bytes": (pa.binary(), [b"", b"\xff", b"\x00\x80abc\xfe"]),
    "day": (pa.date32(), [date(1970, 1, 1), date(2024, 5, 1), date(2024, 11, 3), date.max]),
    "moment": (pa.timestamp("us", "UTC"), [time.replace(tzinfo=UTC) for time in TIMES]),
    "clock": (pa.timestamp("us"), TIMES),
}
NUMBERS = ["0", "7", "-1", "1.5", "0.1", "-0.01", "20240501", "9007199254740993", "'7'", "'07'"]
DATES = ["'2024-05-01'", "DATE '2024-11-03'", "'2024-11-03 01:30:00'", "'1970-01-01T00:00:00'"]
LITERALS = {
    "flag": ["true", "false"],
    "text": ["''", "'a'", "'北京'", '"A"', "'\uffff'", "7"],
    **{name: [*DATES, "TIMESTAMP '2024-03-10 02:30:00'"] for name in ("day", "moment", "clock")},
}


def random_rows(random, rows=300):
    def column(kind, values):
        weights = [random.random() ** 2 + 0.05 for _ in range(len(values) + 1)]
        return pa.array(random.choices([None, *values], weights, k=rows), kind)

    return pa.table({name: column(*choices) for name, choices in VALUES.items()})


def random_condition(random, depth=2):
    if depth and random.random() < 0.4:
        left, right = (random_condition(random, depth - 1) for _ in range(2))
        forms = ["{} AND {}", "({} OR {})", "NOT ({} AND {})", "NOT {} OR {}"]
        return random.choice(forms).format(left, right)
    name = random.choice([name for name in VALUES if name != "bytes"])
    one, other = random.choices(LITERALS.get(name, NUMBERS), k=2)
    operator = random.choice(["=", "==", "<>", "!=", "<", "<=", ">", ">="])
    return random.choice(
        [
            *[f"{name} {operator} {one}", f"{one} {operator} `{name.upper()}`"] * 3,
            f"{name} {random.choice(['', 'NOT'])} IN ({one}, {other})",
            f"{name} {random.choice(['', 'NOT'])} BETWEEN {one} AND {other}",
            f"{name} IS {random.choice(['', 'NOT'])} NULL",
            f"isnotnull({name})",
        ]
    )


def local(path, keys, **options):
    check = key_check(path, keys, exact=True, **options)
    return measure(check, {TIME_ZONE: ZONE}, lambda _: {}, Progress()).keys


@pytest.fixture
def spark(spark):
    for name, value in {**TINY_DATA_CONF, TIME_ZONE: ZONE}.items():
        spark.conf.set(name, value)
    return spark


@pytest.fixture
def assert_agree(check):
    def comparable(key):
        forecast = replace(key.forecast, largest_bytes=0, median_bytes=0)
        return replace(key, engine="", scan=None, row_bytes=0, forecast=forecast)

    def compare(path, keys, **options):
        options["shuffle_partitions"] = 7
        wanted = SparkEngine().measure(key_check(path, keys, exact=True, **options)).keys
        for ours, sparks in zip(local(path, keys, **options), wanted, strict=True):
            assert comparable(ours) == comparable(sparks)
            assert ours.row_bytes == pytest.approx(sparks.row_bytes, rel=0.5)

    return compare


@pytest.fixture
def seeded(tmp_path):
    pq.write_table(random_rows(Random(SEED)), tmp_path / "seeded.parquet", row_group_size=100)
    return str(tmp_path / "seeded.parquet")


@pytest.mark.parametrize(
    ("format", "left_out"),
    [
        ("parquet", []),
        ("orc", ["moment", "clock"]),
        ("json", ["single", "real", "wide"]),
        ("csv", ["bytes"]),
    ],
)
def test_every_type_that_spark_writes(spark, assert_agree, seeded, tmp_path, format, left_out):
    rows = spark.read.parquet(seeded).drop(*left_out)
    rows.write.save(str(tmp_path / "t"), format, header=True, maxRecordsPerFile=200)

    keys = [*rows.columns, ["text", "whole", "price"]]
    assert_agree(tmp_path / "t", keys, format=format, ignore_values=[7])


def test_files_of_other_writers_that_differ_in_their_columns(assert_agree, tmp_path):
    rows = random_rows(Random(SEED)).select(["real", "single", "moment", "text"])
    others = {
        "unsigned": pa.array([0, 255, 255] * 100, pa.uint8()),
        "huge": pa.array([0, 1, 2**64 - 1] * 100, pa.uint64()),
        "category": rows["text"].dictionary_encode(),
        "large": rows["text"].cast(pa.large_string()),
        "millis": pa.array([0, 1, 1] * 100, pa.timestamp("ms", "Asia/Tokyo")),
    }
    files = {
        "a.parquet": pa.table({**{name: rows[name] for name in rows.column_names}, **others}),
        "b": pa.table({"TEXT": rows["text"], "extra": rows["real"]}),
        **dict.fromkeys(["_a.parquet", ".a.crc", "_temporary/0/a", "c._COPYING_"], rows),
    }
    for name, table in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, tmp_path / name, store_schema=True)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "empty.parquet").touch()

    assert_agree(tmp_path, files["a.parquet"].column_names)


PARTITIONS = {
    "hour": ["07", "7", "-1", "__HIVE_DEFAULT_PARTITION__"],
    "long": ["1", "3000000000"],
    "rate": ["1.5", "2", "0.10"],
    "dt": ["2024-05-01", "2024-02-29"],
    "month": ["2024-05", "2024-06"],
    "mixed": ["007", "x", "2024-05-01", "1.0"],
    "escaped": ["a%3Ab", "北京", "a b", "100%25"],
}


def test_the_types_of_partition_values(assert_agree, tmp_path):
    random = Random(SEED)
    for number in range(8):
        names = (f"{name}={values[number % len(values)]}" for name, values in PARTITIONS.items())
        folder = tmp_path.joinpath(*names)
        folder.mkdir(parents=True, exist_ok=True)
        rows = random_rows(random, random.randint(5, 30)).select(["tiny"])
        pq.write_table(rows, folder / f"{number}.parquet")

    assert_agree(tmp_path, list(PARTITIONS))
    where = "dt >= '2024-03-01' AND (hour = '07' OR tiny > 0)"
    assert_agree(tmp_path, [["hour", "tiny"]], where=where)


def test_conditions_keep_the_rows_that_spark_keeps_in_either_mode(spark, seeded):
    random, kept = Random(SEED), {}
    for where in (random_condition(random) for _ in range(200)):
        try:
            kept[where] = local(seeded, ["flag"], where=where)[0].rows
        except NeedsSparkError:
            continue

    assert len(kept) > 80
    for ansi in (False, True):
        spark.conf.set("spark.sql.ansi.enabled", ansi)
        tests = ", ".join(f"({where})" for where in kept)
        rows = spark.read.parquet(seeded).selectExpr(f"array({tests})").collect()
        columns = zip(*(row[0] for row in rows), strict=True)
        assert kept == {where: c.count(True) for where, c in zip(kept, columns, strict=True)}


def test_auto_leaves_a_check_to_spark_and_says_why(check, seeded):
    (key,) = WorkerEngine().measure(key_check(seeded, ["flag"])).keys

    assert (key.engine, key.engine_note) == ("spark", "there is a Spark session")


def test_a_survey_lists_the_same_columns_on_both_engines(check, seeded):
    everything = replace(key_check(seeded, "_"), keys=())

    ours, sparks = (WorkerEngine(name).measure(everything).keys for name in ("local", "spark"))

    assert [(k.key, k.head_share) for k in ours] == [(k.key, k.head_share) for k in sparks]
    assert {key.key for key in ours} == VALUES.keys() - {"single", "real", "bytes"}
