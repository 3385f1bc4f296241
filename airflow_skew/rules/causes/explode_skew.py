"""A few rows become very many: an `explode` of huge arrays, or a `flatMap` that does the same."""

from __future__ import annotations

import re

from airflow_skew.model.text import show_count, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.explosions import find_explosion, outgrown
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.stages.plans import nodes
from airflow_skew.stages.plans.expressions import column_names

_LEAST_ROWS = 1000


def _diagnose(stats: StageStats) -> Diagnosis | None:
    explosion = find_explosion(stats)
    if explosion is None:
        return _from_rows_written(stats)
    node, task = explosion.step.node, explosion.blamed[0]
    if nodes.is_join(node):
        return None
    call = next(iter(nodes.functions_of(node)), "")
    function = re.match(r"\w+(?=\()", call)
    name = function[0] if function else nodes.name_of(node)
    usual = explosion.rows.typical_busy
    evidence = tr(
        "Task {index} read {read} records, and {function} made {made} rows of them{usual}.",
        index=stats.tasks.index[task],
        read=show_count(stats.load(task)),
        function=name,
        made=show_count(explosion.rows.column[task]),
        usual=tr(" (typically {median})", median=show_count(usual)) if usual else "",
    )
    plan = stats.plan.at(explosion.step)
    return Diagnosis(explosion.blamed, (evidence,), plan, columns=column_names(call))


def _from_rows_written(stats: StageStats) -> Diagnosis | None:
    """The job's own functions have no metrics, but what the task wrote is counted."""
    if not stats.slow_tasks or any(nodes.is_join(step.node) for step in stats.plan.steps):
        return None
    for column in (stats.tasks.shuffle_write_records, stats.tasks.output_records):
        written = stats.compared(column)
        least = max(5 * written.typical_busy, _LEAST_ROWS)
        large = [p for p in stats.slow_tasks if column[p] >= least]
        if written.typical_busy and (blamed := outgrown(stats, column, large, 5)):
            evidence = tr(
                "Task {index} wrote {made} rows (typically {usual}), far more than it read.",
                index=stats.tasks.index[blamed[0]],
                made=show_count(column[blamed[0]]),
                usual=show_count(written.typical_busy),
            )
            return Diagnosis(blamed, (evidence,))
    return None


CAUSE = StageCause(
    name="explode_skew",
    test=_diagnose,
    sentence=lambda: tr("a few rows that explode into very many"),
    fixes=("spread_explode",),
    order=15,
)
