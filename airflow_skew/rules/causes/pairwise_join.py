"""A join on a range or an OR tests every pair of one key's rows, however few of them match.

Spark counts no comparisons. They are inferred from a slow task that read a little more than the
others, or that spent its time computing in a stage with nothing else as costly.
"""

from __future__ import annotations

import re

from airflow_skew.model.run import PlanNode
from airflow_skew.model.text import Text, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.coalescing import ENOUGH_TASKS
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.spark.joins import join_type
from airflow_skew.stages.plans import nodes
from airflow_skew.stages.plans.expressions import column_names
from airflow_skew.stages.plans.stage_plan import Step

# Steps and functions that can be slow for some values by themselves.
_COSTLY = r"UDF|Python|Pandas|Arrow|Map[EP]|regexp|RLIKE|json|xpath|reflect|lambda|Generate"
_MS_A_RECORD = 0.02  # several times what a join takes for a record with few matches


def _diagnose(stats: StageStats) -> Diagnosis | None:
    joins = (step for step in reversed(stats.plan.steps) if nodes.is_join(step.node))
    alone = len(stats.peers) == 1 and stats.straggler is not None
    slow = list(stats.peers) if alone else stats.slow_for_their_load
    for step in joins if slow else ():
        if (condition := nodes.join_condition_of(step.node)) and _compares(stats, step, slow[0]):
            keyed = any(nodes.join_keys_of(step.node))
            evidence = (describe_pairs(step.node), stats.describe_load(slow[0]))
            columns = () if keyed else column_names(condition)
            return Diagnosis(slow, evidence, stats.plan.at(step), columns=columns)
    return None


def _compares(stats: StageStats, join: Step, task: int) -> bool:
    loads, alone = stats.loads, len(stats.peers) == 1
    if not any(nodes.join_keys_of(join.node)):
        # A nested loop gives each row the same work, unless it stops at a row's first match.
        if not alone and join_type(nodes.join_type_of(join.node)) not in ("semi", "anti"):
            return False
    elif loads.count >= ENOUGH_TASKS and not stats.is_coalesced:
        extra = stats.load(task) - loads.typical
        if stats.shuffled_by_key and extra > max(5 * loads.scatter, 0.02 * loads.typical, 100):
            return True
    others = (step.node for step in stats.plan.steps if step is not join)
    if any(re.search(_COSTLY, node.text) for node in others if not nodes.is_scan(node)):
        return False
    cpu = stats.compared(stats.tasks.cpu_ms)
    usual = _MS_A_RECORD * stats.load(task) if alone else 3 * cpu.typical_busy
    return cpu.column[task] >= max(usual, stats.tasks.duration_ms[task] / 4)


def describe_pairs(join: PlanNode) -> Text:
    """Names columns only: the condition's literals are the job's data."""
    name, columns = nodes.name_of(join), column_names(nodes.join_condition_of(join) or "")
    if keys := column_names(", ".join(nodes.join_keys_of(join)[0])):
        return tr(
            "{join} tests its condition on {columns} for every pair of rows with the same {key}.",
            join=name,
            columns=", ".join(columns),
            key=", ".join(keys),
        )
    return tr(
        "{join} has no equal keys, so it tests its condition on {columns} for every pair of rows.",
        join=name,
        columns=", ".join(columns),
    )


CAUSE = StageCause(
    name="pairwise_join",
    test=_diagnose,
    sentence=lambda: tr("a join that compares rows pair by pair"),
    fixes=("cheaper_join", "clean_values"),
    order=65,
    key="join",
    has_hot_values=True,
    overloads_task=False,
)
