"""The key has so few values that at least half of the shuffle's partitions are empty.

Once AQE has coalesced the empty partitions away, they are inferred from its own count (Spark 4),
from the groups or folders that came out, or from tasks too large to have been packed. One value
far above many others is a hot key instead.
"""

from __future__ import annotations

from airflow_skew.model.text import show_count, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.coalescing import tasks_are_single_partitions
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.spark.sizes import MB

_LARGE_RECORDS, _LARGE_BYTES = 50_000, MB
_HANDFUL = 12  # of keys


def _diagnose(stats: StageStats) -> Diagnosis | None:
    if not stats.reads_by_key or stats.was_split:
        return None
    small = stats.records.total < _LARGE_RECORDS and stats.bytes.total < _LARGE_BYTES
    if small and (stats.straggler is None or stats.is_coalesced or stats.records.max < 2):
        return None
    busy = _busy_partitions(stats)
    if not busy or 2 * busy > stats.partitions or _one_key_dominates(stats, busy):
        return None
    if busy > max(32, 4 * stats.cores) and not stats.is_costly:
        return None  # still enough to keep every core at work
    evidence = tr(
        "At most {used} of {partitions} shuffle partitions hold rows.",
        used=show_count(busy),
        partitions=show_count(stats.partitions),
    )
    blamed = stats.bytes.at_least(max(stats.bytes.max / 2, 1)) or [stats.records.largest]
    return Diagnosis(blamed, (evidence, stats.describe_read(blamed[0])))


def _busy_partitions(stats: StageStats) -> int | None:
    """How many partitions hold rows, at most."""
    records, heaviest = stats.records, stats.plan.heaviest
    if heaviest is None or not stats.is_coalesced:
        ended_union = stats.plan.is_union and stats.stage.state == "succeeded"
        if ended_union and heaviest and stats.stage.attempt == 0:
            return records.count  # the peers are the tasks that read from this shuffle
        return stats.partitions - records.zeros
    if heaviest.empty_partitions:
        return stats.partitions - heaviest.empty_partitions
    if stats.stage.state != "succeeded":
        return None
    return records.count if tasks_are_single_partitions(stats) else _groups_made(stats)


def _groups_made(stats: StageStats) -> int | None:
    """The rows out of an aggregate, or the folders of a write partitioned by the shuffle's key."""
    plan = stats.plan
    if not (plan.operator and plan.heaviest and plan.execution):
        return None
    if plan.operator.node.name.endswith("Aggregate"):
        return plan.output_rows(plan.operator.node)
    for step in plan.operator.upwards():
        folders = step.node.metrics.get("number of dynamic part")
        if folders and f"[{', '.join(plan.heaviest.partitioning.keys)}]" in step.node.text:
            return plan.execution.driver_metrics.get(folders)
    return None


def _one_key_dominates(stats: StageStats, busy: int) -> bool:
    records = stats.records
    others = (records.total - records.max) / max(busy - 1, 1)
    return records.max >= 5 * others and (busy > _HANDFUL or stats.place.operation == "join")


CAUSE = StageCause(
    name="few_keys",
    test=_diagnose,
    sentence=lambda: tr("too few distinct keys"),
    fixes=("spread_key", "clean_values"),
    order=30,
    key="shuffle",
)
