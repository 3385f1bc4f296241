"""The local engine alone. tests/spark/keys/test_agreement.py holds it against Spark."""

import gzip
import json
import os
import subprocess
import sys
import traceback
from collections import Counter
from contextlib import closing
from datetime import date
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_skew.cli import main
from airflow_skew.keys import sampler
from airflow_skew.keys.engines.choice import WorkerEngine
from airflow_skew.keys.engines.local import engine as local_engine
from airflow_skew.keys.engines.local import text
from airflow_skew.keys.engines.local.types import spark_hashes
from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.options import key_check
from airflow_skew.pipeline.check import run_check
from airflow_skew.spark.hashing import spark_hash

CLEAN = 'city,note\nOslo,"a, ""b"""\nOslo,c\n北京,d\nOslo,e\n'
COUNTS = [("Oslo", 3), ("北京", 1)]


def check(source, keys, **options):
    with closing(WorkerEngine("local")) as engine:
        return run_check(key_check(source, keys, **options), runner=engine)


def counts(report):
    return [(top.value, top.rows) for top in report.keys[0].top]


@pytest.fixture
def saved(tmp_path):
    def save(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            data = content.encode(encoding)
            path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return str(path)

    return save


def without_java(*arguments, cwd):
    code = "import sys, airflow_skew.cli as c; code = c.main(); assert 'pyspark' not in sys.modules"
    command = [sys.executable, "-c", code + " or code == 2; sys.exit(code)", "keys", *arguments]
    environment = {k: v for k, v in os.environ.items() if k not in ("JAVA_HOME", "SPARK_HOME")} | {
        "PATH": ""
    }
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_without_java_files_are_checked_and_the_rest_says_why_it_needs_spark(saved, tmp_path):
    saved("t.csv", CLEAN)
    saved("cities/0.parquet", {"city": ["Oslo"] * 3 + ["Rome"], "note": ["b"] * 4})

    plain = without_java("cities", "--key", "city", "--where", "note > 'a'", "--json", cwd=tmp_path)
    upper = without_java("t.csv", "--key", "upper(city)", cwd=tmp_path)

    (key,) = json.loads(plain.stdout)["keys"]
    assert (plain.returncode, key["engine"], key["head_share"]) == (1, "local", 0.75)
    assert upper.returncode == 2
    assert "needs Spark, as a key is a SQL expression; embedded Spark needs Java" in upper.stderr


@pytest.mark.parametrize(
    ("name", "content", "encoding", "options"),
    [
        ("t.csv", "city;n\nOslo;1,5\nOslo;2,5\n北京;3,5\nOslo;4,5\n;\n", "utf-8", {}),
        ("t.csv", "n\tcity\n1\tOslo\n2\tOslo\n3\t北京\n4\tOslo", "utf-8", {}),
        ("t.csv", CLEAN.replace("\n", "\r\n") + ",\r\n \r\n", "utf-8-sig", {}),
        ("t.csv", CLEAN.replace("\n", "\r"), "utf-8", {}),
        ("t.csv", "city\nOslo\nOslo\n \n北京\nOslo\n", "utf-8", {}),
        ("t.csv", "a,b;city\n1,2;Oslo\n1,2;Oslo\n1,2;北京\n1,2;Oslo", "utf-8", {"delimiter": ";"}),
        ("t.csv", "城市\n\n" + CLEAN, "GBK", {"encoding": "GBK", "skipRows": 2}),
        ("t.csv", CLEAN, "UTF-16", {"encoding": "UTF-16"}),
        ("t.csv", CLEAN.replace("a, ", "a\n"), "utf-8", {"multiLine": True}),
        ("t.csv", CLEAN + "Rome,x,y\n", "utf-8", {"mode": "DROPMALFORMED"}),
        ("t.csv", CLEAN.replace("city,", " City ,"), "utf-8", {}),
        ("t.csv.gz", CLEAN, "utf-8", {}),
        ("report[1].csv", CLEAN, "utf-8", {}),
        ("_tmp.csv", CLEAN, "utf-8", {}),
        ("export 10:30.csv", CLEAN, "utf-8", {}),
        ("t.json", json.dumps([{"city": c} for c in ("Oslo",) * 3 + ("北京",)]), "utf-8-sig", {}),
    ],
)
@pytest.mark.parametrize("chunk", [5, 2**20])
def test_a_file_as_saved_gives_the_clean_counts(
    saved, monkeypatch, name, content, encoding, options, chunk
):
    monkeypatch.setattr(text, "_CHUNK", chunk)

    assert counts(check(saved(name, content, encoding), ["city"], reader_options=options)) == COUNTS


@pytest.mark.parametrize(
    ("content", "encoding", "options", "message"),
    [
        ("Cities, 2024\n\n" + CLEAN, "utf-8", {}, "line 3. Set skipRows=2"),
        ("a,b;city\n1,2;Oslo\n", "utf-8", {}, "Set 'sep=;'"),
        (CLEAN.replace("a, ", "a\n"), "utf-8", {}, "multiLine=true"),
        (CLEAN + "Rome\n", "utf-8", {}, "not one whole record.*'Rome'"),
        (CLEAN, "GBK", {}, "not UTF-8"),
        (CLEAN, "UTF-16", {}, "not UTF-8"),
        ("city,s\na,取消\n", "GBK", {"where": "s <> '取消'"}, "not UTF-8"),
        (CLEAN, "utf-8", {"where": "notes = 'a'"}, "did you mean 'note'"),
        (CLEAN, "utf-8", {"format": "parquet"}, "set format"),
        (CLEAN, "utf-8", {"format": "orc"}, "set format"),
        ("\n", "utf-8", {}, "it has no columns"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(saved, content, encoding, options, message):
    with pytest.raises(InputError, match=message):
        check(saved("t.csv", content, encoding), ["city"], **options)


@pytest.mark.parametrize(
    ("files", "key", "where", "reason"),
    [
        ({}, "k n", None, "a key is a SQL expression"),
        ({}, "k", "n > 1 k", "cannot be parsed"),
        ({}, "k", "n + 1 > 2", "more than columns compared"),
        ({}, "k", "k > 1", "not always such a number"),
        ({}, "k", "n IN ('01')", "another type"),
        ({}, "k", 'k <> "n"', "double quotes"),
        ({}, "k", "k = 'it''s'", "an escape"),
        ({"b.parquet": {"n": ["x"]}}, "n", None, "differs between files"),
        ({"a.parquet": {"n": [date(1582, 10, 10)]}}, "n", None, "calendar may be Julian"),
        ({"x/b.parquet": {"n": [1]}}, "n", None, "not partitions"),
        ({"p=1/b.parquet": {"n": [1]}}, "n", None, "same partition folders"),
        ({"_spark_metadata/0": "v1"}, "n", None, "index of its files"),
        ({".hoodie/hoodie.properties": "a=b"}, "n", None, "format hudi"),
    ],
)
def test_what_spark_may_read_otherwise_is_declined(saved, tmp_path, files, key, where, reason):
    for name, content in {"a.parquet": {"k": ["x"], "n": [1]}, **files}.items():
        saved(name, content)

    with pytest.raises(InputError, match=f'engine="local" cannot count .*{reason}'):
        check(tmp_path, [key], where=where)


@pytest.mark.parametrize(
    ("content", "where"),
    [
        ("k,n\na,1\nSECRET77\n", None),
        ("k,n\na,1\n", "k <> SECRET77"),
        ("k,n\na,1\n", "k <> 'SECRET77' ADN k > ''"),
        ("k,n\na,1\n", "get_json_object(k, '$.SECRET77[].id') > ''"),
        ("SECRET77,1\n", None),
    ],
)
def test_errors_of_a_masked_check_hold_no_value(saved, content, where, capfd, caplog):
    with pytest.raises(InputError) as raised:
        check(saved("t.csv", content), ["k"], where=where, mask_values=True)

    shown = [*traceback.format_exception(raised.value), *capfd.readouterr(), caplog.text]
    assert "SECRET" not in "".join(shown)


def test_a_composite_key_with_nulls_is_counted_whole(tmp_path):
    """pyarrow 16, which Airflow 2.11.0 pins, gets such groups wrong by itself."""
    random = Random(0)
    cities = random.choices([None, "Oslo", "Lima"], k=5000)
    shops = random.choices([None, 0, 7], [6, 1, 1], k=5000)
    pq.write_table(pa.table({"city": cities, "shop": shops}), tmp_path / "t.parquet", 1000)

    found = counts(check(tmp_path / "t.parquet", [["city", "shop"]]))
    assert {tuple(value): rows for value, rows in found} == Counter(zip(cities, shops, strict=True))


def test_very_long_lines_are_no_obstacle_to_finding_the_header(saved):
    names = ",".join(f"{'column' * 40}{n}" for n in range(1000))
    wide = saved("wide.csv", f"city,{names}\nOslo{',' * 1000}\n")
    long = saved("long.csv", f"city,note\nOslo,{'x' * 400_000}\n")

    assert counts(check(wide, ["city"])) == [("Oslo", 1)]
    with pytest.raises(InputError, match="did you mean 'city'"):
        check(long, ["citty"])


@pytest.mark.parametrize("key", ["k", "p"])
def test_a_folder_whose_first_csv_file_is_blank_is_left_to_spark(saved, tmp_path, key):
    saved("p=1/a.csv", "\n")
    saved("p=2/a.csv", "k\nx\n")

    with pytest.raises(InputError, match=r"cannot count .*the first CSV file is blank"):
        check(tmp_path, [key], format="csv")


def test_a_pattern_reads_the_files_that_match(saved, tmp_path):
    for name in ("a/1.csv", "b/2.csv", "b/_3.csv", "b/4.txt"):
        saved(name, "k\nx\n")

    assert counts(check(f"{tmp_path}/*/*.csv", ["k"])) == [("x", 2)]
    with pytest.raises(InputError, match="does not exist"):
        check(f"{tmp_path}/*/*.json", ["k"])


def test_whole_columns_hash_as_single_values_do():
    texts = [None, "", *("é北x"[:n] * n for n in range(1, 9))]

    assert list(spark_hashes([pa.array(texts)])) == [spark_hash(t, "string") for t in texts]


ROWS = 400_000
ID = np.arange(ROWS)
EVEN = np.where(ID % 100 < 36, 0, ID)
BY_KEY = np.sort(EVEN)
# In each, the value 0 holds exactly 36% of the rows: its values, and where its files end.
LAYOUTS = {
    "even": (EVEN, range(2500, ROWS, 2500), "files"),
    "sorted": (BY_KEY, range(5000, ROWS, 5000), "rows"),
    "hot key in one file": (BY_KEY, range(144_000, ROWS, 2000), "rows"),
    "sizes differ": (EVEN, [*range(100, 7000, 100), 200_000], "rows"),
    "row groups of one file": (EVEN, [], "files"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_interval_holds_on_every_layout(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(sampler, "EXACT_ROWS", 10_000)
    monkeypatch.setattr(sampler, "_SAMPLE_ROWS", 50_000)
    values, ends, method = LAYOUTS[layout]
    for number, part in enumerate(np.split(values, ends)):
        rows = pa.table({"k": part})
        pq.write_table(rows, tmp_path / f"{number}.parquet", row_group_size=None if ends else 2500)

    keys = [check(tmp_path, ["k"], seed=seed).keys[0] for seed in (1, 2, 3, 3)]

    assert all(0.30 < key.head_share_low <= 0.36 <= key.head_share_high for key in keys)
    assert {(key.rows, key.top[0].value) for key in keys} == {(ROWS, 0)}
    assert keys[0].scan.method == method
    assert keys[0].scan.files_total in (None, len(ends) + 1)
    assert keys[2].top == keys[3].top


def test_distinct_values_past_the_limit_are_left_to_spark(saved, monkeypatch):
    path = saved("t.parquet", {"k": ID, "few": ID % 7})
    monkeypatch.setattr(local_engine, "_MERGE_BYTES", 1000)
    monkeypatch.setattr(local_engine, "_MOST_BYTES", 100_000)

    assert check(path, ["few"]).keys[0].distinct_values == 7
    with pytest.raises(InputError, match="distinct values take more"):
        check(path, ["k"])


def test_a_cancelled_check_stops_and_does_not_go_on_to_spark(saved):
    engine = WorkerEngine(progress=lambda message: engine.cancel())

    with pytest.raises(UnavailableError, match=r"^the check was cancelled$"):
        engine.measure(key_check(saved("t.csv", CLEAN), ["city"]))


def test_a_survey_lists_the_possible_keys_worst_first_and_fails_nothing(saved, capsys):
    columns = {"id": ID, "price": ID / 2, "user": EVEN, "tags": [[1]] * ROWS, "shop": ID % 10}
    command = ["keys", saved("t.parquet", columns), "--engine", "local", "--json"]

    assert main(command) == 0

    report = json.loads(capsys.readouterr().out)
    assert [key["key"] for key in report["keys"]] == ["user", "shop", "id"]
    assert [(f["key"], f["severity"]) for f in report["findings"]] == [("user", "info")]
    assert main([*command, "--where", "id < 0"]) == 2
    assert main([*command, "--max-head-share", "0.1"]) == 2
