"""The SQL engine on SQLite. Trino and the Thrift server are in tests/platforms."""

import random
import sqlite3
from collections import Counter
from contextlib import closing
from functools import partial
from threading import Timer

import pytest

from airflow_skew.keys.engines.sql import Queries, SqlEngine
from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.options import key_check
from airflow_skew.pipeline.check import run_check

COLUMNS = ["user_id", "city", 'odd "name"']
LONG = "x" * 300
_random = random.Random(1)
ROWS = [
    (
        0 if _random.random() < 0.35 else _random.randrange(500),
        _random.choice([None, "Oslo", "O'Brien", "城", f"{LONG}a", f"{LONG}b"]),
        _random.choice([1.5, 2.5, 2.5]),
    )
    for _ in range(5000)
]


@pytest.fixture
def engine(tmp_path):
    connect = partial(sqlite3.connect, tmp_path / "db")
    with closing(connect()) as connection, connection:
        connection.execute('CREATE TABLE "order" (user_id, city, "odd ""name""")')
        connection.executemany('INSERT INTO "order" VALUES (?, ?, ?)', ROWS)
    return SqlEngine(connect, "sqlite", "SQLite")


def test_every_figure_is_that_of_a_plain_count(engine):
    places = [[0], [1], [2], [1, 0]]
    keys = [[COLUMNS[at] for at in key] for key in places]

    profiles = engine.measure(key_check("order", keys, where="user_id <> 7 -- a comment")).keys

    rows = [row for row in ROWS if row[0] != 7]
    for profile, key in zip(profiles, places, strict=True):
        counts = Counter(tuple(row[at] for at in key) for row in rows)
        assert (profile.rows, profile.distinct_values) == (len(rows), len(counts))
        assert profile.null_share == sum(n for v, n in counts.items() if None in v) / len(rows)
        assert [value.rows for value in profile.top] == [n for _, n in counts.most_common(20)]
    assert [p.types for p in profiles[:3]] == [("bigint",), ("string",), ("double",)]


@pytest.mark.parametrize(
    ("options", "status"),
    [({}, "critical"), ({"ignore_values": [0]}, "ok"), ({"where": "1 = 0"}, "unknown")],
)
def test_the_verdict(engine, options, status):
    check = key_check('SELECT * FROM "order";', ["user_id"], **options)
    assert run_check(check, runner=engine).status == status


@pytest.mark.parametrize("dialect", ["trino", "spark", "postgres", "sqlite"])
@pytest.mark.parametrize(
    ("key", "where", "message"),
    [
        ("userid", None, "did you mean 'user_id'"),
        ("user", None, "no column 'user'"),
        ("user id", None, "the key 'user id'"),
        ("user_id city", None, "the key 'user_id city'"),
        ("'user_id'", None, "reads no column"),
        ("count(user_id)", None, "not one value of each row"),
        ("user_id", "user = 'ann'", "no column 'user'"),
        ("user_id", "1 = 1) OR (1 = 1", "not one piece"),
        ("user_id", "1 = 1); DROP TABLE t; SELECT (1", "not one piece"),
        ("user_id", "city = 'open", "not one piece"),
    ],
)
def test_sql_that_would_count_something_else_is_refused(dialect, key, where, message):
    with pytest.raises(InputError, match=message):
        Queries(key_check("t", [key], where=where), dialect).bind(COLUMNS)


def test_double_quotes_are_a_name_to_trino_and_a_mistake_to_spark():
    check = key_check("t", ["user_id"], where="\"city\" <> 'x'")
    assert Queries(check, "trino").bind(COLUMNS) == [['"user_id"']]
    with pytest.raises(InputError, match="reads double quotes as text"):
        Queries(check, "spark").bind(COLUMNS)


@pytest.mark.parametrize(
    ("source", "dialect", "written"),
    [
        ("dw.Order", "trino", '"dw"."order"'),
        ("dw.events", "snowflake", '"DW"."EVENTS"'),
        ("my-project.dw.2024", "spark", "`my-project`.`dw`.`2024`"),
        ("parquet.`/Data/events`", "spark", "parquet.`/Data/events`\n"),
        ('dw."My Table"', "postgres", 'dw."My Table"\n'),
    ],
)
def test_a_table_is_quoted_in_its_dialect(source, dialect, written):
    assert f"FROM {written})" in Queries(key_check(source, ["k"]), dialect).header()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("s3://lake/events", {}, "cannot read s3://lake/events as files"),
        ("t; DROP TABLE t", {}, "not one piece"),
        ("SELECT 1; SELECT 2", {}, "not one piece"),
        ("absent", {}, "'SQLite' could not count: no such table"),
        ("order", {"join": {"source": "order"}}, "cannot check a join"),
    ],
)
def test_a_source_that_cannot_be_counted_is_named(engine, source, options, message):
    with pytest.raises(InputError, match=message):
        engine.measure(key_check(source, ["user_id"], **options))


@pytest.mark.parametrize(
    ("key", "where"),
    [("user_id", "city = s3cret"), ("user_id", "city = 's3cret"), ("s3cret", None)],
)
def test_a_masked_check_quotes_no_sql(engine, key, where):
    with pytest.raises(InputError) as told:
        engine.measure(key_check("order", [key], where=where, mask_values=True))
    assert "s3cret" not in str(told.value)


def test_the_parser_logs_no_sql(caplog):
    Queries(key_check("t", ["get_json_object(city, '$.s3cret[].id')"]), "spark").bind(COLUMNS)
    assert "s3cret" not in caplog.text


def test_an_error_keeps_nothing_of_the_password():
    def connect():
        raise OSError("login failed for hunter2")

    engine = SqlEngine(connect, "sqlite", "SQLite", ["hunter2"])
    with pytest.raises(UnavailableError, match="login failed") as told:
        engine.measure(key_check("order", ["user_id"]))
    assert "hunter2" not in f"{told.value} {told.value.__context__}"


def test_cancelling_ends_the_query(engine):
    endless = "WITH RECURSIVE n (k) AS (SELECT 1 UNION ALL SELECT k FROM n) SELECT k FROM n"
    Timer(0.2, engine.cancel).start()
    with pytest.raises(UnavailableError, match="cancelled"):
        engine.measure(key_check(endless, ["k"], where="k = 0"))
