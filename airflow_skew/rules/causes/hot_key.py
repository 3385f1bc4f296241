"""One value of the key holds many of the rows, so a few partitions are far larger than the rest.

An aggregate that combines on the map side is left alone, and a join that AQE split into even pieces
is only noted.
"""

from __future__ import annotations

from collections.abc import Iterator

from airflow_skew.model.text import Text, show_bytes, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.coalescing import ENOUGH_TASKS, heavy_tasks, task_of_huge_rows
from airflow_skew.rules.failures import unfair_share
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.stages.plans.nodes import is_cache
from airflow_skew.stages.plans.stage_plan import StagePlan

HOT_RECORDS, _HOT_BYTES = 5_000, 128 * 1024
_COSTLY_RECORDS = 30  # fewer differ threefold by chance


def _diagnose(stats: StageStats) -> Diagnosis | None:
    hot = (_hot_tasks(stats) or _costly_tasks(stats)) if stats.reads_by_key else []
    if not hot:
        return _in_buckets(stats)
    # Like-sized pieces are AQE doing its job, however small the other tasks are.
    more_to_come = stats.stage.state == "running"
    even_pieces = stats.was_split and (more_to_come or stats.records.max < 3 * stats.records.second)
    harmless = even_pieces and not stats.is_costly
    sentence = tr("a hot key that AQE split") if even_pieces else None
    evidence = (stats.describe_read(hot[0]), *_late_broadcast(stats))
    return Diagnosis(hot, evidence, sentence=sentence, harmless=harmless)


def _late_broadcast(stats: StageStats) -> Iterator[Text]:
    """A broadcast is the usual cure for a hot key, so the reader needs to know why it is not."""
    if stats.plan.heaviest and stats.plan.is_broadcast_join:
        yield tr(
            "AQE made the join a {operator} after this side was already shuffled by the key.",
            operator=stats.place.operator,
        )


def _hot_tasks(stats: StageStats) -> list[int]:
    samples = ((stats.records, HOT_RECORDS), (stats.bytes, _HOT_BYTES))
    whole = stats.plan.first_attempt.planned_tasks
    if stats.records.count < min(whole, ENOUGH_TASKS) and not stats.read_everything:
        # A retry, or a stage that failed early, has too few tasks to compare with each other.
        bar = unfair_share(stats.written("records"), whole, 3)
        partial = bar > 0 and (stats.unfinished or stats.stage.attempt > 0)
        return stats.records.at_least(max(bar, HOT_RECORDS)) if partial else []
    if stats.is_coalesced and not stats.was_split and not stats.unfinished:
        found = (heavy_tasks(stats, sample, floor) for sample, floor in samples)
        return next(filter(None, found), None) or task_of_huge_rows(stats, _HOT_BYTES)
    is_sql = stats.stage.execution_id is not None or "ShuffledRowRDD" in stats.stage.rdd_names
    if is_sql and not stats.plan.heaviest and whole < ENOUGH_TASKS:
        return []  # with no plan, these few tasks may be the uneven remains of coalescing
    return next(filter(None, (sample.outliers(floor) for sample, floor in samples)), [])


def _costly_tasks(stats: StageStats) -> list[int]:
    """Few rows, or unevenness that chance could explain, are skew once the stage waits for them."""
    records = stats.records
    if records.count < ENOUGH_TASKS:
        return []
    if stats.is_costly and records.max >= HOT_RECORDS:
        heavy = records.at_least(max(3 * records.typical_busy, HOT_RECORDS))
    else:
        heavy = [] if stats.straggler is None else records.outliers(_COSTLY_RECORDS)
    return heavy if stats.durations.largest in heavy else []


def _in_buckets(stats: StageStats) -> Diagnosis | None:
    """With no shuffle, a task reads the bucket or the cached partition that its keys are in."""
    read, sizes = stats.compared(stats.tasks.input_records), stats.compared(stats.tasks.input_bytes)
    if read.count < 2 or (read.max < HOT_RECORDS and sizes.max < _HOT_BYTES):
        return None
    plans = list(stats.plan.bucketed_scans())
    if any(plan.bucketed and is_cache(plan.bucketed.node) for plan in plans):
        hot = sizes.outliers(_HOT_BYTES)  # a cache counts batches of rows as its records
    else:
        hot = read.outliers(HOT_RECORDS) if read.typical_busy else read.at_least(HOT_RECORDS)
    if not plans or not hot:
        return None

    def rows_in_task(plan: StagePlan) -> float:
        assert plan.bucketed
        rows = plan.rows_by_task(plan.bucketed)
        return rows[hot[0]] if rows else (plan.output_rows(plan.bucketed.node) or 0) / read.count

    plan = max(plans, key=rows_in_task)
    if plan.bucketed and is_cache(plan.bucketed.node):
        evidence = tr(
            "Task {index} read {size} of rows that were cached by this key (typically {usual}).",
            index=stats.tasks.index[hot[0]],
            size=show_bytes(sizes.column[hot[0]]),
            usual=show_bytes(sizes.usual),
        )
        return Diagnosis(hot, (evidence,), plan)
    stored = tr("The rows are stored by this key, so there is no shuffle to split.")
    return Diagnosis(hot, (stats.describe_load(hot[0]), stored), plan)


CAUSE = StageCause(
    name="hot_key",
    test=_diagnose,
    sentence=lambda: tr("a hot key"),
    fixes=("spread_key", "clean_values"),
    order=40,
    key="shuffle",
    has_hot_values=True,
)
