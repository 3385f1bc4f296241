import datetime
import json
import subprocess
import sys

import pytest

from airflow_skew.model import InputError
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.codec import decode, encode
from airflow_skew.model.options import key_check


def test_commas_outside_brackets_and_quotes_make_a_composite_key():
    check = key_check("t", ["a, coalesce(b, ','), `c,d`", ["e", "f"], "g", "g"])

    assert [key.columns for key in check.keys] == [
        ("a", "coalesce(b, ',')", "`c,d`"),
        ("e", "f"),
        ("g",),
    ]


def test_each_key_can_have_its_own_limit():
    check = key_check("t", ["a", ["b", "c"], "d"], max_head_share={"a": "0.5", "b,c": 0.1})

    assert [key.max_head_share for key in check.keys] == [0.5, 0.1, 0.3]


@pytest.mark.parametrize(
    ("spelling", "how"),
    [("LEFT OUTER", "left"), ("outer", "full"), ("leftsemi", "semi"), ("left_anti", "anti")],
)
def test_join_types_are_spelled_as_in_spark(spelling, how):
    check = key_check("t", ["a"], join={"source": "u", "how": spelling})

    assert (check.join.how, check.join.columns, check.operation) == (how, ("a",), "join")


def test_a_check_survives_the_trip_to_the_cluster():
    odd = [None, datetime.date(1970, 1, 1), b"\xff", float("nan"), (1, "a")]
    check = key_check("t", "a", ignore_values=odd, join={"source": "u", "keys": "b"})

    assert check.ignore_values == (None, "1970-01-01", "FF", "NaN", [1, "a"])
    assert decode(KeyCheck, json.loads(json.dumps(encode(check)))) == check


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_head_share": 30}, "not 30: for 30% write 0.30"),
        ({"max_head_share": "25%"}, "for 25% write 0.25"),
        ({"max_head_share": 0}, "above 0"),
        ({"max_head_share": {"usr": 0.5}}, "did you mean 'user'"),
        ({"keys": []}, "at least one"),
        ({"keys": ["a,"]}, "a key is a column"),
        ({"source": " "}, "source must be"),
        ({"head_keys": 1.5}, "head_keys must be a whole number"),
        ({"exact": "maybe"}, "true or false"),
        ({"operation": "windows"}, "did you mean 'window'"),
        ({"join": {"source": "u", "how": "cross"}}, "unknown join type"),
        ({"join": {"source": "u", "key": "a"}}, "did you mean 'keys'"),
        ({"join": {"source": "u", "keys": ["a", "b"]}}, "same number of columns"),
    ],
)
def test_a_wrong_option_is_named_with_its_remedy(options, message):
    with pytest.raises(InputError, match=message):
        key_check(**{"source": "t", "keys": ["user"], **options})


@pytest.mark.parametrize(
    "options",
    [
        {"keys": ["k = 'SECRET77',"]},
        {"keys": ["k = 'SECRET77'"], "max_head_share": {"k = 'SECRET78'": 0.5}},
        {"keys": ["k = 'SECRET77'"], "join": {"source": "u", "keys": "a, b"}},
        {"keys": ["k"], "where": ["k = 'SECRET77'"]},
    ],
)
def test_a_wrong_option_of_a_masked_check_quotes_no_value(options):
    with pytest.raises(InputError) as raised:
        key_check("t", mask_values=True, **options)

    assert "SECRET" not in str(raised.value)


def test_a_source_is_named_without_its_credentials_or_its_query():
    assert key_check("s3a://id:se/cret@bucket/t", "a").source.name == "s3a://bucket/t"
    assert key_check("jdbc:x://h/db?password=pw", "a").source.name == "jdbc:x://h/db"
    assert key_check("abfss://box@account/t", "a").source.name == "abfss://box@account/t"
    assert key_check("select 'alice' a", "a").source.name.startswith("query ")
    days = (key_check(f"SELECT a FROM t WHERE d = '2024-05-0{day}'", "a") for day in (1, 2))
    assert len({check.source.name for check in days}) == 1
    assert key_check("selected.rows", "a").source.name == "selected.rows"


def test_validating_a_check_does_not_import_pyspark():
    code = (
        "import sys, airflow_skew.pipeline.check, airflow_skew.model.options as options;"
        "options.key_check('t', 'a'); print(*sys.modules)"
    )

    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "airflow_skew.keys" in modules
    assert "pyspark" not in modules
