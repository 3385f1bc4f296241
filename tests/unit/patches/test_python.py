from dataclasses import replace

import pytest

from airflow_skew.fixes import prescribe
from airflow_skew.model.findings import CodeLine
from airflow_skew.pipeline.diagnose import point_at_code
from airflow_skew.spark.settings import SKEW_THRESHOLD
from tests.support.patched import SESSION, TABLES, applied, join, located, repartition, window

JOINED = 'events.join(users, "user_id")'
RANKED = 'events.withColumn("n", F.rank().over(Window.partitionBy("user_id").orderBy("amount")))'
CHAINED = """
    import argparse
    from pyspark.sql import SparkSession
    from pyspark.sql.functions import col, sum as sum_

    day = argparse.ArgumentParser().parse_args().day
    spark = SparkSession.builder \\
        .appName("积分") \\
        .getOrCreate()

    def load(name):
        return spark.read.parquet("s3://lake/" + name)

    (
        load("events").where(col("dt") == day)  # 昨天
        .join(load("shops"), "shop_id")
        .join(
            load("users"),
            on=["user_id"],
        )
        .groupBy("label").agg(sum_("amount"))
        .write.saveAsTable("totals")
    )
"""


def test_the_line_is_that_of_the_join_in_a_chain_and_each_patch_is_small(tmp_path):
    finding, patches = located(join(), CHAINED)
    assert (finding.code, finding.other_code) == (CodeLine("job.py", 16), ())
    after = {kind: applied(patch, tmp_path, CHAINED) for kind, patch in patches.items()}
    assert '        load("users").hint("broadcast"),\n' in after["broadcast"]
    setting = '.config("spark.sql.adaptive.forceOptimizeSkewedJoin", "true")'
    assert f'"积分") \\\n    {setting} \\\n    .getOrCreate()' in after["conf"]
    assert "--py-files.\nfrom airflow_skew.remedies import skew_join\n" in after["salt"]
    assert '.transform(skew_join,\n        load("users"),' in after["salt"]


def test_several_settings_take_a_line_each(tmp_path):
    code = f"{TABLES}{JOINED}.write.saveAsTable('t')\n"
    report = prescribe(join())
    [finding] = report.findings
    fix = next(fix for fix in finding.fixes if fix.kind == "conf")
    fixes = (replace(fix, conf=fix.conf | {SKEW_THRESHOLD: "1m"}),)
    report = replace(report, findings=(replace(finding, fixes=fixes),))
    patch = point_at_code(report, {"job.py": code}).findings[0].fixes[0].patch
    after = applied(patch, tmp_path, code)
    assert "spark = (\n    SparkSession.builder\n    .config(" in after
    assert '")\n    .getOrCreate()\n)\n' in after


@pytest.mark.parametrize(
    "after",
    [
        ".limit(5)",
        '.dropDuplicates(["id"])',
        '.withColumn("r", F.rand())',
        '.selectExpr("monotonically_increasing_id()")',
        '.groupBy("label").agg(F.collect_list("id"))',
        '.groupBy("label").agg(F.count("id").alias("n")).limit(1)',
        '.groupBy("label").count().limit(1)',
        ".rdd.zipWithIndex()",
        ".transform(imported)",
        ".sample(0.1)\ndef sample(): pass",
        ".select(own('id'))\n@F.udf\ndef own(x): return x",
        ".createTempView('v')\nspark.sql('SELECT first(id) FROM v')",
    ],
)
def test_what_is_not_known_to_be_safe_gets_a_line_and_no_patch(after):
    finding, patches = located(join(), TABLES + JOINED + after)
    assert (finding.code.line, patches) == (4, {})


def test_an_input_that_differs_at_each_reading_is_not_read_twice():
    code = SESSION + "def load(name): return spark.table(name).sample(0.5)\n"
    assert set(located(join(), code + 'load("events").join(load("users"), "user_id")')[1]) == {
        "broadcast"
    }


def test_a_helper_with_two_callers_gets_only_a_setting():
    code = TABLES + 'def add(a, b): return a.join(b, "user_id")\nadd(add(events, users), other)'
    assert set(located(join(), code)[1]) == {"conf"}


def test_a_remedy_is_not_put_where_later_code_names_a_side():
    assert "salt" in located(join(), TABLES + JOINED + '.select("score")')[1]
    assert "salt" not in located(join(), TABLES + JOINED + ".select(users.score)")[1]


def test_two_joins_on_one_key_are_told_apart_by_their_tables():
    code = TABLES + f'events.join(spark.table("visits"), "user_id")\n{JOINED}'
    finding, _ = located(join(), code)
    assert (finding.code.line, finding.other_code) == (5, ())


def test_two_equal_places_share_only_the_sessions_setting():
    finding, patches = located(join(), f"{TABLES}{JOINED}\n{JOINED}\n")
    assert (finding.code.line, finding.other_code[0].line, set(patches)) == (4, 5, {"conf"})


def test_a_setting_is_changed_where_this_job_makes_it():
    setting = 'spark.conf.set("spark.sql.adaptive.forceOptimizeSkewedJoin", False)\n'
    files = {
        "main.py": f"from lib import steps\n{TABLES}{setting}steps.add(events, users)\n",
        "lib/steps.py": f"def add(events, users):\n    return {JOINED}\n",
        "another_job.py": SESSION + setting,
        "notebook.py": "%sql SELECT 1",
    }
    finding, patches = located(join(), files)
    assert finding.code == CodeLine("lib/steps.py", 2)
    assert patches["conf"].count("+++") == 1
    assert "+++ b/main.py" in patches["conf"]
    assert (
        '+spark.conf.set("spark.sql.adaptive.forceOptimizeSkewedJoin", "true")' in patches["conf"]
    )


@pytest.mark.parametrize(
    ("call", "is_patched"),
    [
        ('spark.sql(f"""{0}\n{1} WHERE dt = \'{{day}}\'""")', True),
        ('spark.sql("{0} "\n"{1}")', True),
        ('SparkSqlOperator(sql="""{0}\n{1} WHERE dt = \'{{{{ ds }}}}\'""")', True),
        ('spark.sql("""{0}\n{1}""" + tail)', False),
        ('q = """{0}\n{1}"""\nq += " LIMIT 1"\nspark.sql(q)', False),
    ],
)
def test_sql_in_a_string(call, is_patched):
    code = call.format("SELECT e.id FROM events e", "JOIN users u ON e.user_id = u.user_id")
    finding, patches = located(join(), code)
    assert finding.code.line == 2
    assert ("SELECT /*+ BROADCAST(u) */ e.id" in patches.get("broadcast", "")) == is_patched


def test_a_temporary_view_stands_for_its_tables():
    code = (
        TABLES + 'events.createTempView("a"); users.createTempView("c")\n'
        'spark.sql("SELECT 1 FROM a JOIN b USING (user_id)")\n'
        'spark.sql("SELECT 1 FROM a JOIN c USING (user_id)")'
    )
    finding, _ = located(join(), code)
    assert (finding.code.line, finding.other_code) == (6, ())


def test_a_window_becomes_one_call_of_the_remedy():
    patch = located(window(), TABLES + RANKED)[1]["two_phase"]
    arguments = '["user_id"], {"n": "rank()"}, order_by=["amount"], hot_keys=[7]'
    assert f"+events.transform(two_phase_window, {arguments})" in patch


@pytest.mark.parametrize(
    "code",
    [
        RANKED.replace("F.rank()", 'F.lag("id")'),
        RANKED.replace('"n"', '"Amount"'),
        RANKED.replace('"amount")', '"amount").rowsBetween(-1, 0)'),
        RANKED.replace("events", 'events.withColumn("r", F.rand())'),
        RANKED + ".select(events.id)",
        'events.selectExpr("rank() OVER (PARTITION BY user_id ORDER BY amount)")',
    ],
)
def test_other_windows_get_no_patch(code):
    finding, patches = located(window(), TABLES + code)
    assert (finding.code.line, patches) == (4, {})


def test_a_repartition_is_rebalanced_or_loses_its_column():
    _, patches = located(repartition(), TABLES + 'events.repartition(8, "user_id").write.save()')
    assert '+events.hint("rebalance", "user_id").write' in patches["rebalance"]
    assert "+events.repartition(8).write" in patches["repartition"]


def test_a_binary_value_is_left_for_the_remedy_to_find():
    """A report holds it as hex, which as a literal would match no row."""
    patch = located(join(values=("ab12",), types=("binary",)), TABLES + JOINED)[1]["salt"]
    assert "hot_keys" not in patch


@pytest.mark.parametrize(
    ("report", "code", "kind"),
    [
        (join(), JOINED.replace('"user_id"', '["user_id", "day"]'), "salt"),
        (window(), RANKED.replace('"user_id"', '"user_id", "day"'), "two_phase"),
    ],
)
def test_a_value_of_one_column_is_not_given_for_a_key_of_two(report, code, kind):
    """The remedy would refuse it, and the job would fail."""
    assert "hot_keys" not in located(report, TABLES + code)[1][kind]


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_remedy_is_imported_before_a_call_on_the_imports_own_line(end, tmp_path):
    code = f"import os\nfrom lib import *; {JOINED}{end}"
    after = applied(located(join(), code)[1]["salt"], tmp_path, code)
    assert after.index("import skew_join") < after.index("transform(skew_join")
