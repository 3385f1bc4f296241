"""A key must mean, when read from a plan, what it meant in the job."""

import re

from airflow_skew.model.run import PlanNode
from airflow_skew.stages.lineage import trace_key
from airflow_skew.stages.plans.expressions import _FUNCTIONS

KEYS = (
    """
abs(n)|ceil(n / 3)|floor(n / 3)|round(n / 3, 1)|pmod(n, 4)|greatest(n, 0)|least(n, 0)|n % 2 + 1
nvl(s, 'none')|coalesce(s, '0')|coalesce(s, 'null')|coalesce(n, -1)|IF(s IS NULL, 'x', s)
isnan(n / 3)|s IS NOT NULL|CASE WHEN n > 0 THEN 'up' WHEN n < 0 THEN 'down' ELSE s END
concat(s, '_', n)|concat_ws('-', s, s)|s LIKE '%b%'|s LIKE '%c'|s LIKE 'a%'|initcap(s)
instr(s, 'b')|length(s)|lower(s)|upper(s)|trim(s)|ltrim(s)|rtrim(s)|reverse(s)|left(s, 2)
regexp_extract(s, 'b+', 0)|regexp_replace(s, 'b', 'x')|replace(s, 'b', 'x')|split(s, 'b')[0]
substr(s, 2)|substring(s, 1, 2)|substring_index(s, 'b', 1)|translate(s, 'ab', 'xy')
get_json_object(j, '$.k')|crc32(s)|hex(n)|md5(s)|sha1(s)|sha2(s, 256)|CAST(n AS STRING)|array(n, n)
date_add(d, 1)|date_sub(d, 1)|datediff(d, DATE '2024-01-01')|date_format(t, 'yyyy-MM')
date_trunc('HOUR', t)|trunc(d, 'MM')|day(d)|dayofmonth(d)|dayofweek(d)|dayofyear(d)|month(d)
quarter(d)|weekofyear(d)|year(d)|hour(t)|minute(t)|to_date(t)|from_unixtime(n, 'yyyy')
convert_timezone('Asia/Tokyo', t)
""".strip()
    .replace("\n", "|")
    .split("|")
)
ROWS = """
SELECT n, s, '{"k": 1}' AS j, DATE '2024-02-29' AS d, TIMESTAMP '2024-02-29 13:14:15' AS t
FROM VALUES (-7L, ' aBbc '), (8L, 'abc'), (NULL, NULL) AS rows(n, s)
"""


def traced(table, key):
    plan = table.selectExpr(f"{key} AS k")._jdf.queryExecution().sparkPlan()
    scan = plan.children().head()
    metadata = {name: scan.metadata().apply(name) for name in ("Location", "Format", "ReadSchema")}
    below = PlanNode(scan.nodeName(), scan.simpleString(25), metadata=metadata)
    project = PlanNode("Project", plan.simpleString(25), (below,))
    column = re.search(r"k#\d+", project.text)[0]
    return trace_key(project, [column])[0].columns[0]


def test_every_allowed_function_survives_the_plans_text(spark, tmp_path):
    spark.sql(ROWS).write.parquet(f"{tmp_path}/t")
    table = spark.read.parquet(f"{tmp_path}/t")
    read_back = [traced(table, key) for key in KEYS]
    expected, actual = (
        zip(*table.selectExpr(*keys).collect(), strict=True) for keys in (KEYS, read_back)
    )
    assert dict(zip(KEYS, actual, strict=True)) == dict(zip(KEYS, expected, strict=True))
    assert not _FUNCTIONS - set(re.findall(r"(\w+)\(", " ".join(read_back).lower()))
