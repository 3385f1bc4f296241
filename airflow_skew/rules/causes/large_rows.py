"""A task has no more rows than the others, but a few of them are very large."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_skew.model.text import show_bytes, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.causes.hot_key import HOT_RECORDS
from airflow_skew.rules.coalescing import ENOUGH_TASKS
from airflow_skew.rules.sample import Sample
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.spark.sizes import KB, MB
from airflow_skew.stages.plans import nodes

_TIMES_WIDER = 4
_WIDE_ROW = 64  # bytes. Narrower rows differ in how they compress, or in being cached on disk.
_LARGE_INPUT = 32 * MB


def _diagnose(stats: StageStats) -> Diagnosis | None:
    return _in_shuffle(stats) or _elsewhere(stats)


def _in_shuffle(stats: StageStats) -> Diagnosis | None:
    """A key's collected list and PySpark's batches are large rows too, but show a hot key."""
    sizes, records, shuffles = stats.bytes, stats.records, stats.plan.shuffles
    if sizes.max < MB or sizes.count < 2 or not shuffles or stats.unfinished:
        return None
    if any(shuffle.aggregated for shuffle in shuffles):
        return None
    heavy = sizes.at_least(max(MB, 0.8 * sizes.max)) if stats.is_coalesced else sizes.outliers(MB)
    if sizes.count < ENOUGH_TASKS:  # too few to compare: the others' rows may just compress well
        heavy = [
            p for p in heavy if sizes.column[p] >= KB * records.column[p] or p in stats.slow_tasks
        ]
    elif heavy and records.outliers(HOT_RECORDS):
        return None
    blamed = _wide(stats, sizes, heavy)
    if not blamed:
        return None
    # One side of a join can be much wider than the other, so each is weighed by its own rows.
    for shuffle in shuffles:
        rows = stats.compared(shuffle.rows_by_task or records.column)
        if rows.column[blamed[0]] > 2 * rows.typical_busy + 100:
            return None
    return Diagnosis(blamed, (stats.describe_read(blamed[0]),))


def _elsewhere(stats: StageStats) -> Diagnosis | None:
    tasks = stats.tasks
    suspects = stats.slow_for_their_load or stats.compared(tasks.input_bytes).outliers(_LARGE_INPUT)
    if not suspects or stats.plan.is_union:
        return None
    measures = [(tasks.input_bytes, MB, tr("read"))]
    if _keeps_rows(stats, suspects[0]):
        measures += [
            (tasks.shuffle_write_bytes, MB, tr("wrote")),
            (tasks.output_bytes, MB, tr("wrote")),
            (tasks.spilled_bytes, MB, tr("spilled")),
            (tasks.peak_memory, _LARGE_INPUT, tr("held in memory")),
        ]
    for column, least, verb in measures:
        large = [p for p in suspects if column[p] >= max(least, _WIDE_ROW * stats.load(p))]
        if not large:
            continue
        sizes = stats.compared(column)
        heavy = [p for p in large if column[p] >= _TIMES_WIDER * sizes.typical_busy]
        even = [p for p in heavy if stats.load(p) <= 2 * stats.loads.typical_busy]
        if blamed := _wide(stats, sizes, even):
            evidence = tr(
                "It {verb} {size} (typically {usual}).",
                verb=verb,
                size=show_bytes(sizes.column[blamed[0]]),
                usual=show_bytes(sizes.usual),
            )
            return Diagnosis(blamed, (stats.describe_load(blamed[0]), evidence))
    return None


def _keeps_rows(stats: StageStats, task: int) -> bool:
    """Whether the bytes past the scan cannot be those of more rows, or of more groups."""
    written = map(stats.compared, (stats.tasks.shuffle_write_records, stats.tasks.output_records))
    if any(rows.column[task] > 2 * rows.typical_busy for rows in written):
        return False
    return not any(nodes.is_aggregate(step.node) for step in stats.plan.steps)


def _wide(stats: StageStats, sizes: Sample, tasks: Sequence[int]) -> list[int]:
    if not tasks:
        return []
    usual = stats.usual_per_record(sizes.column, but=tasks[0])
    return [p for p in tasks if sizes.column[p] >= _TIMES_WIDER * usual * stats.load(p) > 0]


CAUSE = StageCause(
    name="large_rows",
    test=_diagnose,
    sentence=lambda: tr("a few very large rows"),
    fixes=("trim_rows",),
    order=35,
)
