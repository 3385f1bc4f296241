"""The plan sends a large input through one task.

A window with no `PARTITION BY` does, and `repartition(1)`, `coalesce(1)`, or `collect_list` over a
whole table. A grand total is left alone: each map task has already reduced its rows to one.
"""

from __future__ import annotations

from airflow_skew.model.text import show_count, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.spark.sizes import MB

_LARGE_RECORDS, _LARGE_BYTES = 50_000, MB


def _diagnose(stats: StageStats) -> Diagnosis | None:
    if len(stats.peers) != 1 or stats.is_cheap_aggregate or not stats.is_one_partition:
        return None
    task, shuffle = stats.peers[0], stats.plan.heaviest
    # A task that stops at a LIMIT reports no records read.
    rows = stats.load(task) or (shuffle and shuffle.written("shuffle records written")) or 0
    small = rows < _LARGE_RECORDS and stats.bytes.max < _LARGE_BYTES
    if small and (stats.straggler is None or rows < 2):
        return None
    evidence = tr(
        "All {rows} records went through one task, with {cores} cores at hand.",
        rows=show_count(rows),
        cores=stats.cores,
    )
    merge = stats.coalesce_to_one
    shuffled_to_one = shuffle and stats.partitions == 1
    plan = stats.plan.at(merge) if merge and not shuffled_to_one else None
    return Diagnosis([task], (evidence,), plan, harmless=stats.cores == 1)


CAUSE = StageCause(
    name="single_partition",
    test=_diagnose,
    sentence=lambda: tr("a single partition"),
    fixes=("leave_one_partition",),
    order=20,
)
