"""A key is repeated on both sides of a join, so one task puts out the product of the two."""

from __future__ import annotations

from airflow_skew.model.text import show_count, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.causes.pairwise_join import describe_pairs
from airflow_skew.rules.explosions import find_explosion
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.stages.plans import nodes
from airflow_skew.stages.plans.expressions import column_names


def _diagnose(stats: StageStats) -> Diagnosis | None:
    explosion = find_explosion(stats)
    if explosion is None or not nodes.is_join(explosion.step.node):
        return None
    join, task = explosion.step.node, explosion.blamed[0]
    evidence = [
        tr(
            "Task {index} read {read} records, and its join made {made} rows of them.",
            index=stats.tasks.index[task],
            read=show_count(stats.load(task)),
            made=show_count(explosion.rows.column[task]),
        )
    ]
    columns: tuple[str, ...] = ()
    if not any(nodes.join_keys_of(join)) and (condition := nodes.join_condition_of(join)):
        columns = column_names(condition)
        evidence.append(describe_pairs(join))
    plan = stats.plan.at(explosion.step)
    return Diagnosis(explosion.blamed, tuple(evidence), plan, columns=columns)


CAUSE = StageCause(
    name="join_explosion",
    test=_diagnose,
    sentence=lambda: tr("a many-to-many join"),
    fixes=("shrink_join", "clean_values"),
    order=10,
    key="join",
    has_hot_values=True,
)
