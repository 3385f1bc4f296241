from dataclasses import replace

import pytest

from airflow_skew.model.keys import (
    Forecast,
    JoinProfile,
    JoinValue,
    KeyMeasurement,
    KeyProfile,
    Scan,
    TopValue,
)
from airflow_skew.model.options import key_check
from airflow_skew.rules.keys import judge_keys


def profile(share, rows=100_000, **fields):
    top = (TopValue(0, share, share, share, round(share * rows), "placeholder"),)
    figures = (share, share, share, 0.0, share * 1000, 1000)
    plain = KeyProfile("k", ("k",), ("int",), "t", rows, *figures, top, Scan("exact", rows))
    return replace(plain, **fields)


def forecast(largest, median, empty=0):
    return Forecast(
        "join", 200, 5, largest, 0, median, 0, largest / median if median else None, empty
    )


def judge(key, join=None, **options):
    return judge_keys(KeyMeasurement((key,), join), key_check("t", "k", **options))


def test_a_breach_by_a_hair_does_not_read_as_a_tie():
    (finding,) = judge(profile(0.30004)).findings

    assert finding.summary.en == (
        "k = 0, a placeholder, holds 30.004% of the rows, over the limit of 30%"
    )


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"operation": "sum"}, "harmless in a sum"), ({"min_rows": 100_001}, "fewer than min_rows")],
)
def test_a_breach_that_cannot_hurt_passes_and_says_why(options, reason):
    report = judge(profile(0.9), **options)

    assert report.status == "ok"
    assert reason in report.findings[0].summary.en


def test_the_skew_coefficient_gates_only_when_asked():
    assert judge(profile(0.02)).findings == ()
    assert judge(profile(0.02), max_skew_coefficient=20).findings == ()
    assert judge(profile(0.02), max_skew_coefficient=10).status == "critical"


@pytest.mark.parametrize(
    ("key", "causes"),
    [
        (profile(0.18, forecast=forecast(18_400, 400)), ["skewed_partition"]),
        (profile(0.40, forecast=forecast(40_300, 300)), ["hot_key"]),
        (profile(0.01, forecast=forecast(1_500, 500)), []),
        (profile(0.18, rows=1000, forecast=forecast(184, 4)), []),
        (profile(0.1, forecast=forecast(10_000, 0, 189), distinct_values=11), ["few_keys"]),
    ],
    ids=["under the gate", "one finding a fault", "mild", "tiny", "few values"],
)
def test_what_a_forecast_warns_of(key, causes):
    assert [finding.cause for finding in judge(key).findings] == causes


@pytest.mark.parametrize(
    ("left", "right", "explodes"),
    [(5000, 5000, True), (5 * 10**6, 1, False), (100, 100, False)],
    ids=["many to many", "many to one", "few rows"],
)
def test_an_explosion_is_one_key_that_multiplies(left, right, explodes):
    key = profile(0.005, forecast=forecast(900, 500))
    value = JoinValue(7, left, right, left * right)
    join = JoinProfile("inner", key, key, (value,), output_rows=left * right)

    causes = [finding.cause for finding in judge(key, join).findings]

    assert causes == (["join_explosion"] if explodes else [])


def test_a_right_side_with_few_values_warns():
    left = profile(0.001, forecast=forecast(600, 500))
    right = profile(0.9, source="u", forecast=forecast(90_000, 0, 165), distinct_values=40)

    join = JoinProfile("full", left, replace(right, max_head_share=1), ())

    (finding,) = judge(left, join).findings

    assert (finding.cause, finding.side) == ("few_keys", "right")


def test_an_ignored_value_does_not_explode():
    key = profile(0.005, forecast=forecast(900, 500))
    join = JoinProfile("inner", key, key, (JoinValue(7, 5000, 5000, 25_000_000),))

    assert judge(key, join, ignore_values=[7]).findings == ()
