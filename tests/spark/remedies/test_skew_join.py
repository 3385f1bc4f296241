"""skew_join against the plain join. One pair of tables holds many random cases, a key each."""

import random
from dataclasses import replace
from datetime import date
from functools import cache

import pytest
from pyspark.sql import functions as F

from airflow_skew.keys import profile_keys
from airflow_skew.model import InputError, Report
from airflow_skew.remedies import skew_join
from airflow_skew.remedies.join import with_salt
from tests.support.frames import assert_same, frame, largest_partition, plan_of, rows_of

JOIN_TYPES = ("inner", "left", "right", "full", "semi", "anti")
# A salt glued to the key with _ or # would confuse these.
TEXTS = ("a", "a_0", "a_1", "a#0", "a#1", "_", "#", "", "it's", None)
KEYS = [(text, number) for text in TEXTS for number in (0, 1, 2, None)]


def random_rows(seed):
    """Each key is absent, single or repeated, and many of its rows are identical."""
    draw = random.Random(seed)
    rows = [
        (draw.choice((1, 2, None)), *key)
        for key in KEYS
        for _ in range(draw.choice((0, 0, 1, 2, 9)))
    ]
    draw.shuffle(rows)
    return rows


def random_factors(seed, keys=KEYS):
    draw = random.Random(seed)
    return {key: draw.randint(1, 5) for key in draw.sample(keys, len(keys) // 4)}


@pytest.fixture(scope="module")
def left(spark):
    rows = frame(spark, random_rows(1), "value int, text string, number int")
    return rows.withColumns({"a map": F.create_map(F.lit("k"), "value"), "fixed": F.lit(1)})


@pytest.fixture(scope="module")
def right(spark):
    return frame(spark, random_rows(2), "value int, text string, number bigint")


@pytest.fixture(scope="module")
def plain(left, right):
    @cache
    def joined(how):
        df = left.join(right, ["text", "number"], how)
        return df.schema, rows_of(df)

    return joined


@pytest.fixture
def events(wide):
    """Half of the rows are identical, on key 0, and all start in one partition."""
    return wide.range(0, 4000, 1, 1).selectExpr("IF(id % 2 = 0, 0, id) AS id")


@pytest.fixture
def users(wide):
    return wide.range(0, 4000, 1, 2).selectExpr("id", "string(id) AS name")


CASES = [
    (how, strategy, side)
    for how in JOIN_TYPES
    for strategy in ("salt", "broadcast_hot", "isolate")
    for side in (("left",) if how in ("semi", "anti") else ("left", "right"))
    if strategy != "salt" or how in (side, "inner", "semi", "anti")
]


@pytest.mark.parametrize(("how", "strategy", "side"), CASES)
def test_same_rows_and_schema_as_the_plain_join(left, right, plain, how, strategy, side):
    hot = random_factors(f"{how} {strategy} {side}")
    joined = skew_join(left, right, ["text", "number"], how, strategy, hot_keys=hot, side=side)
    assert (joined.schema, rows_of(joined)) == plain(how)


@pytest.mark.parametrize("how", JOIN_TYPES)
def test_auto_serves_every_join_type_with_differing_names(left, right, how):
    other = right.toDF("value", "their text", "n")
    hot = TEXTS[:5]
    joined = skew_join(left, other, {"text": "their text"}, how, hot_keys=hot)
    assert_same(joined, left.join(other, left["text"] == other["their text"], how))


@pytest.mark.parametrize(
    ("how", "strategy", "empty"),
    [
        ("left", "salt", "right"),
        ("inner", "salt", "left"),
        ("full", "broadcast_hot", "left"),
        ("full", "isolate", "right"),
        ("anti", "auto", "right"),
        ("right", "auto", "left"),
    ],
)
def test_an_empty_side(left, right, how, strategy, empty):
    sides = {"left": left, "right": right}
    sides[empty] = sides[empty].where("value > 99")
    hot = None if how == "right" else {"a": 3}
    joined = skew_join(**sides, on="text", how=how, strategy=strategy, hot_keys=hot)
    assert_same(joined, sides["left"].join(sides["right"], "text", how))


def test_text_that_equals_a_hot_number_still_matches(spark):
    texts = spark.sql("VALUES ('7'), ('007'), (' 7'), ('8') AS t(id)")
    numbers = spark.sql("VALUES (7), (8) AS t(id)")
    joined = skew_join(texts, numbers, "id", "inner", "isolate", hot_keys={"7": 3})
    assert_same(joined, texts.join(numbers, "id"))
    assert joined.count() == 4


def test_a_stale_hot_key_that_the_column_cannot_hold_costs_no_rows(spark):
    rows = spark.range(60).selectExpr("int(id % 3) AS k")
    joined = skew_join(rows, rows.distinct(), "k", strategy="salt", hot_keys=[2**40, "x", 2**70, 1])
    assert joined.count() == 60


def test_dates_nan_and_expressions_as_keys(spark):
    rows = spark.sql(
        "VALUES ('2024-01-01', double('NaN')), ('2024-01-01', -0D), ('2024-01-02', 0D) AS t(a, b)"
    )
    other = rows.selectExpr("date(a) AS day", "abs(b) AS c")
    hot = {(date(2024, 1, 1), float("nan")): 2, (date(2024, 1, 1), 0.0): 2}
    joined = skew_join(rows, other, {"date(a)": "day", "b": "c"}, "left", "salt", hot_keys=hot)
    assert_same(joined, rows.join(other, F.expr("date(a) = day AND b = c"), "left"))


def test_a_self_join_and_a_join_of_its_result(right):
    def twice(join):
        return join(join(right, right.where("value = 1")), right.select("text").distinct())

    assert_same(
        twice(lambda a, b: skew_join(a, b, "text", "left", "salt", hot_keys={"a": 3})),
        twice(lambda a, b: a.join(b, "text", "left")),
    )


def test_identical_rows_spread_and_only_hot_keys_are_copied(events, users):
    salted = skew_join(events, users, "id", strategy="salt", hot_keys=[0])
    assert largest_partition(events.join(users, "id")) > 2000
    assert largest_partition(salted) < 900
    assert "[1,1,6]" in plan_of(salted)  # the factors of NULL, of cold keys and of key 0


@pytest.mark.parametrize("strategy", ["salt", "isolate", "auto"])
def test_null_keys_spread_without_being_listed(wide, users, strategy):
    events = wide.range(0, 4000, 1, 8).selectExpr("IF(id % 2 = 0, NULL, id) AS id")
    assert largest_partition(skew_join(events, users, "id", "left", strategy, hot_keys=[])) < 500


def test_a_retry_that_reads_rows_in_another_order_salts_them_the_same(left):
    def salted(seed):
        return rows_of(
            with_salt(left.sortWithinPartitions(F.rand(seed)).localCheckpoint(), F.lit(7))
        )

    assert salted(1) == salted(2)


def test_it_finds_the_hot_key_and_its_side(events, users):
    joined = skew_join(users, events, "id", "left")
    assert "BroadcastHashJoin" in plan_of(joined)
    assert_same(joined, users.join(events, "id", "left"))


def test_auto_salts_an_explosion_and_leaves_an_even_join_alone(events, users):
    assert "_skew_salt" in plan_of(skew_join(events, events, "id", hot_keys=[0]))
    even = plan_of(skew_join(users, users, "id", hot_keys=[0]))
    assert "Union" not in even
    assert "_skew_salt" not in even


def test_hot_keys_from_a_report_and_from_one_that_is_masked(events, users, caplog):
    [profile] = profile_keys(events, ["id"])
    report = Report("keys", "events", keys=(profile,))
    assert "Broadcast" in plan_of(skew_join(events, users, "id", hot_keys=report.to_dict()))
    assert "profiled" not in caplog.text

    masked = replace(profile, top=tuple(replace(t, value="?", whole=False) for t in profile.top))
    assert "Broadcast" in plan_of(skew_join(events, users, "id", hot_keys=masked))
    assert "profiled" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"how": "full", "strategy": "salt"}, "cannot serve this full join"),
        ({"how": "left", "strategy": "salt", "side": "right"}, "cannot serve this left join"),
        ({"how": "sideways"}, "how must be"),
        ({"strategy": "pepper"}, "strategy must be"),
        ({"side": "both"}, "side must be"),
        ({"on": []}, "on takes"),
        ({"on": "txet"}, "cannot use on='txet'"),
        ({"on": {"text": "User ID"}}, "cannot use on 'User ID'"),
        ({"hot_keys": "a"}, r"write \['a'\]"),
        ({"hot_keys": [("a", 1)]}, "does not fit a key of 1"),
        ({"hot_keys": {"a": 0}}, "factor of 'a'"),
        ({"hot_keys": {"format_version": 99}}, "format version"),
    ],
)
def test_wrong_use_is_refused(left, right, arguments, message):
    with pytest.raises(InputError, match=message):
        skew_join(left, right, **{"on": "text", **arguments})


def test_a_join_condition_is_refused_with_the_way_to_write_it(left, right):
    with pytest.raises(InputError, match="a mapping such as"):
        skew_join(left, right, left["text"] == right["text"])
