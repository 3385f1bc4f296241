"""One task did the stage's work while the other cores stood idle, and no other cause says why.

AQE packs a shuffle into one task by its bytes, however costly its rows are; a small file is read
by one task; or the other tasks got few rows.
"""

from __future__ import annotations

from itertools import chain

from airflow_skew.model.text import show_bytes, show_count, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.stage_stats import StageStats


def _diagnose(stats: StageStats) -> Diagnosis | None:
    task = stats.straggler
    if task is None:
        return None
    durations, everyone = stats.tasks.duration_ms, (stats.succeeded, stats.unfinished)
    if any(3 * durations[p] > durations[task] for p in chain(*everyone) if p != task):
        return None
    alone = sum(map(len, everyone)) == 1
    if alone and not _could_be_shared(stats, task):
        return None
    if stats.plan.is_union and not stats.is_costly:  # its branches are seldom alike
        return None
    if alone and stats.is_coalesced:
        evidence = tr(
            "AQE packed all {partitions} partitions ({rows} records, {size}) into one task, "
            "with {cores} cores at hand.",
            partitions=show_count(stats.partitions),
            rows=show_count(stats.load(task)),
            size=show_bytes(stats.bytes.max),
            cores=stats.cores,
        )
        return Diagnosis([task], (evidence,))
    evidence = tr(
        "Task {index} had {rows} of the stage's {total} records, with {cores} cores at hand.",
        index=stats.tasks.index[task],
        rows=show_count(stats.load(task)),
        total=show_count(
            stats.load(task) + sum(stats.load(p) for p in stats.succeeded if p != task)
        ),
        cores=stats.cores,
    )
    return Diagnosis([task], (evidence,))


def _could_be_shared(stats: StageStats, task: int) -> bool:
    """Of a stage of one task. Reading a small table, or a first few rows, often takes seconds."""
    if stats.is_coalesced:
        return stats.load(task) != 1
    waits_for_database = any(each.format == "jdbc" for each in stats.place.inputs)
    return stats.is_costly and stats.load(task) > 1 and not (stats.is_limited or waits_for_database)


CAUSE = StageCause(
    name="one_busy_task",
    test=_diagnose,
    sentence=lambda: tr("one task that had all the work"),
    fixes=("more_tasks",),
    order=80,
    overloads_task=False,
)
