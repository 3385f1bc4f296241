"""Find the operator that made far more rows in a few tasks than in the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from airflow_skew.rules.sample import Sample
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.stages.plans import nodes
from airflow_skew.stages.plans.stage_plan import Step

_MANY_ROWS = 100_000


class Explosion(NamedTuple):
    step: Step
    rows: Sample  # that it put out
    blamed: list[int]


def find_explosion(stats: StageStats) -> Explosion | None:
    """The lowest such operator: those above it inherit its rows."""
    for step in reversed(stats.plan.steps):
        rows = None if nodes.is_scan(step.node) else stats.plan.rows_by_task(step)
        if rows and stats.peers and (blamed := _exploded(stats, step, rows)):
            return Explosion(step, stats.compared(rows), blamed)
    return None


def outgrown(stats: StageStats, rows: Sequence[int], tasks: Sequence[int], times: int) -> list[int]:
    """Of these tasks, those that made some times more rows of each record than the others did."""

    def has_grown(position: int, usual: float) -> bool:
        return rows[position] >= times * max(usual, 1) * max(stats.load(position), 1)

    if not any(has_grown(position, 1) for position in tasks):  # spares a look at all the others
        return []
    usual = stats.usual_per_record(rows, but=tasks[0])
    return [position for position in tasks if has_grown(position, usual)]


def _exploded(stats: StageStats, step: Step, rows: Sequence[int]) -> list[int]:
    if max(rows) < _MANY_ROWS and not stats.slow_tasks and stats.straggler is None:
        return []
    made = stats.compared(rows)
    if made.count == 1:  # with one task, only the size of the output can tell
        task, many = made.largest, made.max >= 10 * _MANY_ROWS or stats.straggler is not None
        if nodes.is_join(step.node):
            at_fault = stats.shuffled_by_key and many
        else:
            at_fault = stats.straggler is not None and not stats.is_one_partition
        return [task] if at_fault and made.max >= 20 * max(stats.load(task), 1) else []
    large = [p for p in made.outliers(_MANY_ROWS) if stats.load(p)]
    # Fewer rows count too, once the stage has had to wait for them.
    slow = [p for p in stats.slow_tasks if rows[p] >= max(3 * made.typical_busy, 1000)]
    return outgrown(stats, rows, large, 5) or outgrown(stats, rows, slow, 3)
