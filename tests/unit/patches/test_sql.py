from dataclasses import replace

import pytest

from airflow_skew.fixes import prescribe
from airflow_skew.model.findings import CodeLine
from airflow_skew.pipeline.diagnose import point_at_code
from tests.support.patched import applied, git_apply, join, located, repartition

JOINED = "SELECT e.id, u.score FROM events e JOIN users u ON e.user_id = u.user_id"
FOUR_TABLES = """
    -- Daily scores.
    DROP TABLE IF EXISTS scores;
    WITH day AS (SELECT * FROM dw.events WHERE dt = '{{ ds }}')
    SELECT day.id, u.score  -- not the rank
    FROM day
    JOIN dw.shops s ON s.id = day.shop_id
    LEFT JOIN (
        SELECT id, score FROM dw.users
    ) u ON u.id = day.user_id
    JOIN dw.regions r ON r.id = s.region_id;
"""


def of_sql(report, code):
    return located(report, code, "job.sql")


def test_the_line_is_that_of_the_join_and_the_patch_keeps_all_else(tmp_path):
    finding, patches = of_sql(join("LeftOuter", keys=(("user_id",), ("id",))), FOUR_TABLES)
    assert (finding.code, finding.other_code) == (CodeLine("job.sql", 7), ())
    hinted = applied(patches["broadcast"], tmp_path, FOUR_TABLES, "job.sql")
    assert "WHERE dt = '{{ ds }}')\nSELECT /*+ BROADCAST(u) */ day.id, u.score  -- not" in hinted
    configured = applied(patches["conf"], tmp_path, FOUR_TABLES, "job.sql")
    assert "scores;\nSET spark.sql.adaptive.forceOptimizeSkewedJoin=true;\nWITH" in configured
    assert "day.user_id IN (7" in patches["salt"]


@pytest.mark.parametrize(
    ("sql", "line", "hint"),
    [
        (
            "SELECT 1 FROM shops s, events e, users u\nWHERE s.id = 1\nAND e.user_id = u.user_id",
            3,
            "u",
        ),
        ("SELECT 1 FROM events\nJOIN users USING (user_id)", 2, "users"),
        (
            "SELECT 1 FROM events e WHERE EXISTS\n"
            "(SELECT 1 FROM users u WHERE u.user_id = e.user_id)",
            2,
            "u",
        ),
        ("SELECT 1 FROM events e\nJOIN visits v USING (user_id) WHERE true;\n" + JOINED, 3, "u"),
    ],
)
def test_ways_to_write_a_join(sql, line, hint):
    finding, patches = of_sql(join(), sql)
    assert (finding.code.line, finding.other_code) == (line, ())
    assert f"BROADCAST({hint})" in patches["broadcast"]


def test_two_places_that_fit_equally_are_both_listed_and_neither_is_patched():
    finding, patches = of_sql(join(), f"{JOINED};\n{JOINED} WHERE e.id > 0;")
    assert (finding.code.line, [each.line for each in finding.other_code]) == (1, [2])
    assert patches == {}


def test_the_logged_statement_decides_between_them():
    report = join(place={"statement": f"{JOINED} WHERE e.id > 0"})
    finding, patches = of_sql(report, f"{JOINED};\n{JOINED} WHERE e.id > 0;")
    assert (finding.code.line, finding.other_code) == (2, ())
    assert "broadcast" in patches


def test_without_code_the_logged_statement_is_the_code():
    report = prescribe(join(place={"statement": JOINED.replace(" JOIN", "\nJOIN")}))
    [finding] = point_at_code(report, None).findings
    assert finding.code == CodeLine("statement-1.sql", 2)
    assert any("BROADCAST(u)" in (fix.patch or "") for fix in finding.fixes)


@pytest.mark.parametrize(
    "sql",
    [
        JOINED + " LIMIT 5",
        JOINED.replace("e.id", "first(e.id)"),
        JOINED.replace("e.id", "my_udf(e.id)"),
        JOINED + " {% if full %} WHERE e.id > 0 {% endif %}",
        f"CREATE TEMP VIEW v AS {JOINED}; SELECT collect_list(id) FROM v",
    ],
)
def test_what_is_not_known_to_be_safe_gets_a_line_and_no_patch(sql):
    finding, patches = of_sql(join(), sql)
    assert (finding.code.line, patches) == (1, {})


def test_a_lone_statement_gets_no_set_line():
    assert "conf" not in of_sql(join(), JOINED + ";\n")[1]


def test_a_join_on_other_columns_is_not_the_place():
    assert of_sql(join(), JOINED.replace("user_id", "shop_id"))[0].code is None
    by_buyer = join(keys=(("buyer_id",), ("user_id",)))
    assert of_sql(by_buyer, JOINED.replace("e.user_id", "e.visitor_id"))[0].code is None
    assert of_sql(by_buyer, JOINED)[1] == {}


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM events DISTRIBUTE BY user_id",
        "SELECT /*+ REPARTITION(user_id) */ * FROM events",
    ],
)
def test_a_repartition_becomes_a_rebalance(sql, tmp_path):
    patch = of_sql(repartition(), sql)[1]["rebalance"]
    assert (
        applied(patch, tmp_path, sql, "job.sql") == "SELECT /*+ REBALANCE(user_id) */ * FROM events"
    )


@pytest.mark.parametrize("saved", ["\ufeff{}\n", "-- 用户\r\n{}\r\n", "{}", "\t{}\n\n\n"])
def test_git_applies_the_patch_however_the_file_was_saved(saved, tmp_path):
    sql = saved.format(JOINED)
    patch = located(join(), {"my job 1.sql": sql})[1]["broadcast"]
    (tmp_path / "my job 1.sql").write_bytes(sql.encode())
    git_apply(patch, tmp_path)
    expected = sql.replace("SELECT", "SELECT /*+ BROADCAST(u) */")
    assert (tmp_path / "my job 1.sql").read_bytes() == expected.encode()


def test_a_masked_report_quotes_no_code():
    finding, patches = of_sql(replace(join(), masked=True), JOINED)
    assert (finding.code.line, patches) == (1, {})


def test_a_secret_near_the_edit_stays_out_of_the_patch():
    _, patches = of_sql(join(), f"SET fs.s3a.secret.key=hunter2;\n\n{JOINED}")
    assert "broadcast" in patches
    assert "hunter2" not in str(patches)


def test_sql_that_the_parser_does_not_know_is_not_quoted_in_the_log(caplog):
    finding, _ = of_sql(join(), f"CREATE TABLE t AS SELECT 'SECRET' FROM a b c d;\n{JOINED}")
    assert finding.code.line == 2
    assert "SECRET" not in caplog.text
