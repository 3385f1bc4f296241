from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_skew.lint import SourceFile
from airflow_skew.lint.conf import review_conf_file
from airflow_skew.model import InputError
from tests.support import mall

LINTER = mall.linter()
JOIN = "FROM mall.orders o JOIN mall.items i ON o.item_id = i.id"
LEFT_JOIN = "FROM mall.orders o LEFT JOIN mall.users u ON o.user_id = u.id"
LATE = "JOIN mall.campaigns c ON u.id = c.id WHERE c.name = 'spring'"
USERS = "FROM mall.users u LEFT JOIN mall.shops s ON u.id = s.id"


def notices(text, linter=LINTER, name="q.sql"):
    return linter.review(SourceFile(name, text)).notices


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT * {JOIN}",
        f"SELECT o.order_id, i.* {JOIN}",
        f"SELECT o.order_id, struct(*) {JOIN}",
        f"SELECT count(*) {JOIN}",
        f"SELECT o.order_id, `(dt)?+.+` {JOIN}",
        f"SELECT o.order_id {JOIN} PIVOT (sum(amount) FOR status IN ('paid'))",
        "SELECT * FROM t WHERE address.city = 'x' DISTRIBUTE BY address.city",
        f"SELECT o.order_id, mall.items.category {JOIN}",
        f"SELECT o.order_id, rand(1) {JOIN}",
        f"SELECT o.order_id {JOIN} LIMIT 5",
        f"SELECT collect_list(o.order_id) {JOIN}",
        f"SELECT o.order_id, {{{{ columns }}}} {JOIN}",
        f"SELECT o.order_id {JOIN} AND ${{condition}}",
        f"SELECT o.order_id {JOIN} {{{{ more }}}}",
        f"SELECT o.order_id {{% if wide %}}, o.dt {{% else %}}, i.* {{% endif %}} {JOIN}",
        f"SELECT o.order_id {JOIN.replace('JOIN', 'FULL JOIN')}",
        f"SELECT o.order_id {JOIN.replace('JOIN', 'RIGHT JOIN')}",
        f"SELECT o.order_id {JOIN.replace('=', '<=>')}",
        f"CREATE TEMP VIEW v AS SELECT first(o.order_id) AS a, 1 AS b {JOIN}",
        "CREATE TEMP VIEW v AS SELECT uuid() AS id FROM t;"
        f"SELECT o.order_id {JOIN.replace('mall.items', 'v')}",
        f"SELECT DISTINCT u.* {LEFT_JOIN}",
        f"SELECT my_udaf(u.name) {LEFT_JOIN}",
        f"SELECT * {LEFT_JOIN} ORDER BY 1",
        f"SELECT * {LEFT_JOIN} EXCEPT SELECT * FROM t",
        f"SELECT * {USERS} {LATE}",
        f"SELECT u.id {USERS} AND name = 'x' {LATE}",
        f"SELECT u.id {USERS} -- the shop\n {LATE}",
        f"SELECT any(o.amount > 1) {LEFT_JOIN}",
        f"SELECT first_value(o.amount) {LEFT_JOIN}",
        f"SELECT max_by(o.order_id, o.amount) {LEFT_JOIN}",
        f"SELECT 1 {LEFT_JOIN} HAVING count(*) > 1",
        f"SELECT lib.upper(o.status) {JOIN}",
        f"SELECT o.order_id {JOIN} WHERE o.amount > ?",
        f"SELECT o.order_id, o.amount {JOIN} ORDER BY o.amount LIMIT 5",
        f"SELECT o.order_id, row_number() OVER (PARTITION BY o.dt ORDER BY o.amount) {JOIN}",
        f"SELECT o.order_id {JOIN.replace('items i', 'items TABLESAMPLE (5 ROWS) i')}",
        "SELECT explode(array(1, 2, 3)) AS e, count(*) OVER () AS n FROM t",
        "SELECT stack(2, a, b) AS e, count(*) OVER () AS n FROM t",
        "SELECT id, count(*) OVER () AS n FROM t |> WHERE id < 5",
        "SELECT id, count(*) OVER () AS n FROM t QUALIFY n > 1",
        "SELECT my_udtf(id), count(*) OVER () AS n FROM t",
        "SELECT sum(id) OVER () AS total FROM mall.users",
        "SELECT max(id) OVER () FROM mall.users",
        "SELECT id + 1 AS n, max(n) OVER () AS m FROM mall.users",
        "SELECT max(id) OVER (ORDER BY id) AS m FROM mall.users",
        "SELECT order_id FROM mall.orders DISTRIBUTE BY status",
        "SELECT * FROM (SELECT * FROM mall.orders DISTRIBUTE BY status) t",
        "SELECT * FROM mall.orders DISTRIBUTE BY /* by state */ status",
        "SELECT TRANSFORM(status) USING 'uniq' FROM mall.orders DISTRIBUTE BY status",
    ],
)
def test_a_rewrite_that_might_change_the_result_is_not_made(query):
    file = SourceFile("q.sql", query)
    assert notices(query)
    assert not any(notice.fixable for notice in notices(query))
    assert LINTER.fix(file) == file


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT o.status, max(o.amount) {JOIN} GROUP BY 1 ORDER BY o.status LIMIT 5",
        f"SELECT o.order_id, o.amount AS a {JOIN} ORDER BY a, 1 LIMIT 5",
        f"WITH v (a) AS (SELECT o.order_id {JOIN}) INSERT INTO t (a) SELECT * FROM v",
        f"CREATE TABLE t USING parquet PARTITIONED BY (dt) AS SELECT o.order_id, o.dt {JOIN}",
        f"INSERT OVERWRITE DIRECTORY '/out' USING parquet SELECT o.order_id {JOIN}",
        f"INSERT OVERWRITE LOCAL DIRECTORY USING csv OPTIONS (path '/(x') SELECT o.dt {JOIN}",
        f"INSERT OVERWRITE DIRECTORY '/out' STORED AS orc SELECT o.order_id {JOIN}",
        "WITH i AS (SELECT *, row_number() OVER (PARTITION BY id ORDER BY ts) AS n FROM items)"
        " SELECT o.order_id FROM mall.orders o JOIN i ON o.item_id = i.id AND i.n = 1",
    ],
)
def test_what_is_known_to_be_safe_is_rewritten(query):
    fixed = LINTER.fix(SourceFile("q.sql", query)).text
    assert "skew_salt_i" in fixed
    assert fixed.startswith(query.partition("SELECT")[0])


def test_a_hint_quotes_a_name_that_needs_it():
    query = "SELECT 1 FROM mall.orders o JOIN mall.brands `品牌` ON o.item_id = `品牌`.item"
    assert "/*+ BROADCAST(`品牌`) */" in LINTER.fix(SourceFile("q.sql", query)).text


def test_every_branch_of_a_long_union_is_fixed():
    query = "\nUNION ALL\n".join(f"SELECT o.order_id + {n} {JOIN}" for n in range(60))
    assert LINTER.fix(SourceFile("q.sql", query)).text.count("AS skew_salt_i") == 60


@pytest.mark.parametrize(
    "condition",
    [
        "IF(o.amount = 1, true, " * 499 + "false" + ")" * 499,
        "CASE WHEN o.amount = 1 THEN true ELSE " * 400 + "false" + " END" * 400,
        " OR ".join(f"o.item_id = 'sku{n}'" for n in range(3000)) + " OR o.item_id = 'iPhone15'",
    ],
    ids=["IF", "CASE", "OR"],
)
def test_generated_sql_is_within_the_limit(condition):
    [notice] = notices(f"SELECT o.order_id {JOIN} WHERE {condition}")
    assert (notice.finding.cause, notice.fixable) == ("hot_key", True)


def test_deeper_nesting_is_refused_with_the_limit():
    [notice] = notices("SELECT " + "abs(" * 501 + "1" + ")" * 501)
    assert "over 500 levels" in notice.finding.summary.en


@pytest.mark.parametrize("pasted", ["\u2018paid\u2019", "\u201cpaid\u201d", "\u200bstate"])
def test_a_pasted_mark_is_named_unless_it_is_quoted(pasted):
    query = f"SELECT o.order_id {JOIN} WHERE o.status = "
    [notice] = notices(query + pasted)
    assert notice.finding.summary.en.endswith(f"cannot be parsed at {pasted!r}")
    [notice] = notices(f"{query}'{pasted}' -- {pasted}")
    assert notice.finding.cause == "hot_key"


def test_hive_gets_only_rewrites_that_hive_can_run():
    assert not notices(f"SELECT o.order_id {JOIN}", name="q.hql")[0].fixable
    [notice] = notices(f"SELECT o.order_id {LEFT_JOIN}", mall.linter(dialect="hive"))
    assert (notice.fixable, notice.finding.fixes[0].kind) == (True, "salt")


def test_a_moved_join_takes_all_its_brackets():
    late = "JOIN mall.campaigns c ON u.id = c.id AND c.name = 'spring' AND c.day = current_date()"
    fixed = LINTER.fix(SourceFile("q.sql", f"SELECT u.id {USERS} {late}"))
    assert fixed.text == f"SELECT u.id {USERS}".replace("LEFT", f"{late} LEFT")


def test_a_rewrite_does_not_run_two_words_together():
    query = "SELECT*FROM mall.orders o LEFT JOIN users ON(o.user_id=id)"
    assert "JOIN users ON FALSE" in LINTER.fix(SourceFile("q.sql", query)).text


def test_a_silenced_finding_is_not_fixed():
    file = SourceFile("q.sql", f"SELECT o.order_id {JOIN} -- skew: ignore[hot_key]")
    assert LINTER.fix(file) == file
    assert notices(file.text.replace("hot_key", "few_keys"))


def test_columns_count_characters_and_a_parse_error_has_its_own():
    text = "SELECT 1;\n/* 窗口 */ SELECT ${a}, rank() OVER (ORDER BY 1) FROM t;\n"
    text += "SELECT a\nFROM t t2 t3;"
    assert [(notice.line, notice.column) for notice in notices(text)] == [(2, 23), (4, 11)]


@pytest.mark.parametrize(
    ("table", "found"),
    [
        ("MALL.`Orders`", True),
        ("spark_catalog.mall.orders", True),
        ("orders", True),
        ("{{ params.db }}.orders", True),
        ("parquet.`/data/day={{ ds }}/`", True),
        ("{{ table }}", False),
        ("other.orders", False),
    ],
)
def test_a_table_is_found_however_it_is_spelt(table, found):
    by_path = replace(mall.PROFILES[0], source="file:/data/day=2025-03-01")
    linter = mall.linter([mall.PROFILES[0], by_path])
    assert bool(notices(f"SELECT * FROM {table} DISTRIBUTE BY Item_Id", linter)) == found


def test_a_name_that_fits_two_tables_is_not_guessed():
    linter = mall.linter([mall.PROFILES[0], replace(mall.PROFILES[0], source="test.orders")])
    assert not notices("SELECT * FROM orders DISTRIBUTE BY item_id", linter)


def test_a_composite_key_is_matched_in_any_order_and_its_nulls_count_only_when_kept():
    pair = mall.profile("t", "a, b", "int", {(None, 1): 0.5}, distinct=10**4)
    linter = mall.linter([replace(pair, columns=("a", "b"), types=("int", "int"))])
    query = "SELECT 1 FROM t {} JOIN u ON t.b = u.b AND t.a = u.a"
    assert notices(query.format("LEFT"), linter)[0].finding.columns == ("a", "b")
    assert not notices(query.format("INNER"), linter)


@pytest.mark.parametrize(
    ("share", "changes", "severities"),
    [
        (0.30, {}, ["warning"]),
        (0.40, {"max_head_share": 0.5}, ["warning"]),
        (0.04, {}, []),
        (0.20, {"skew_coefficient": 2.0}, []),
        (0.20, {"head_keys": 2}, ["critical"]),
    ],
)
def test_the_checks_own_limits_decide_the_severity(share, changes, severities):
    key = replace(mall.profile("t", "k", "int", {1: share, 2: share}, distinct=1000), **changes)
    found = notices("SELECT 1 FROM t JOIN u ON t.k = u.k", mall.linter([key]))
    assert [notice.finding.severity for notice in found] == severities


@pytest.mark.parametrize(("rows", "found"), [("3 ROWS", 0), ("3000000 ROWS", 1)])
def test_fetch_first_is_a_limit(rows, found):
    items = f"(SELECT * FROM mall.items FETCH FIRST {rows} ONLY)"
    assert len(notices(f"SELECT o.order_id {JOIN.replace('mall.items', items)}")) == found


def test_a_top_n_window_is_reported_before_spark_3_5():
    query = "SELECT * FROM mall.orders QUALIFY rank() OVER (PARTITION BY item_id ORDER BY dt) <= 3"
    assert not notices(query)
    assert notices(query, mall.linter(version=(3, 4)))


def test_ctes_that_double_at_each_step_are_followed_in_bounded_time():
    steps = (
        f"c{n + 1} AS (SELECT k + k AS k FROM c{n} UNION ALL SELECT k FROM c{n})" for n in range(40)
    )
    query = f"WITH c0 AS (SELECT k FROM t), {', '.join(steps)} "
    query += "SELECT rank() OVER (ORDER BY k) FROM c40 a JOIN c40 b USING (k)"
    assert [notice.finding.cause for notice in notices(query)] == ["single_partition"]


@st.composite
def damaged(draw, files):
    file, donor = draw(st.sampled_from(files)), draw(st.sampled_from(files))
    words, at = file.text.split(" "), draw(st.integers(0, file.text.count(" ")))
    words[at : at + draw(st.integers(0, 2))] = draw(
        st.lists(st.sampled_from(donor.text.split(" ")), max_size=2)
    )
    return replace(file, text=" ".join(words))


@settings(max_examples=200)
@given(damaged(mall.fixtures("sql/faulty") + mall.fixtures("sql/clean")))
def test_damaged_sql_is_reported_or_fixed_but_never_a_crash(file):
    def unparsed(each):
        return [n.finding.cause for n in LINTER.review(each).notices].count("not_measured")

    assert unparsed(LINTER.fix(file)) <= unparsed(file)


@given(damaged(mall.fixtures("conf/faulty") + mall.fixtures("conf/clean")))
def test_damaged_settings_give_only_our_own_errors(file):
    try:
        found = review_conf_file(file, rules=mall.ALL_RULES)
    except InputError:
        return
    assert all(1 <= notice.line <= file.text.count("\n") + 1 for notice in found)


def test_a_stored_key_that_the_parser_dislikes_is_not_logged(caplog):
    key = "get_json_object(p, '$.SECRET[].id')"
    mall.linter([mall.profile("mall.orders", key, "string", {"a": 0.5}, distinct=9)])
    assert "SECRET" not in caplog.text
