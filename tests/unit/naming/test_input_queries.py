"""A finding's query gives the rows of the step at fault, and not those of one like it."""

from dataclasses import replace

from airflow_skew.model.run import PlanNode
from airflow_skew.pipeline.diagnose import diagnose
from tests.support.jobs_simulated import simulate


def window_over(table, metrics):
    text = f"FileScan parquet {table}[k#1L]"
    scan = PlanNode(f"Scan parquet {table}", text, metadata={"PartitionFilters": "[]"})
    shuffle = PlanNode("Exchange", "Exchange hashpartitioning(k#1L, 200)", (scan,), metrics)
    return PlanNode("Window", "Window [count(1) AS n#2L], [k#1L]", (shuffle,))


def test_of_two_branches_alike_the_skewed_one_is_written():
    run = simulate([10**8, *[10**5] * 199])
    query = run.executions[0]
    branches = window_over("dw.even", {}), window_over("dw.hot", query.plan.children[0].metrics)
    union = replace(query, plan=PlanNode("Union", "Union", branches))
    report = diagnose(replace(run, executions={0: union}))
    inputs = report.stage_of(report.findings[0]).place.inputs
    assert [each.query for each in inputs if each.query] == ["SELECT k\nFROM dw.hot"]
