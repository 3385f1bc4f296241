"""Why adaptive execution left a join skewed."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_skew.model.findings import AqeReason
from airflow_skew.model.stages import Side
from airflow_skew.model.text import Text, joined, show_bytes, tr, tr_in
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.spark import settings
from airflow_skew.spark.joins import can_split, join_type
from airflow_skew.spark.versions import BROADCAST_JOIN_SPLIT_SINCE
from airflow_skew.stages.plans.nodes import is_stream_join
from airflow_skew.stages.plans.stage_plan import Shuffle, StagePlan


def why_not_split(
    stats: StageStats, plan: StagePlan, hot_task: int, known_side: Side | None
) -> tuple[AqeReason | None, Text | None]:
    """The first obstacle, and a note that names each. None when the log does not show one."""
    if plan.bucketed:
        return "plan_shape", tr("did not split it: it splits only shuffles, and this side has none")
    if plan.operator and is_stream_join(plan.operator.node):
        return "plan_shape", tr("did not split it: it never splits a join of two streams")
    shuffle = stats.plan.heaviest
    side = shuffle and stats.plan.side_of(shuffle.step)
    if shuffle is None or not side:
        return None, None
    reasons = list(_obstacles(stats, shuffle, side, hot_task))
    if not known_side and join_type(stats.place.join_type) not in ("inner", "full"):
        reasons = [r for r in reasons if r in ("disabled", "user_repartition", "plan_shape")]
    if not reasons:
        return None, None
    notes = _notes(stats, shuffle, side, hot_task)
    first, *others = (notes[reason] for reason in reasons)
    note = joined([first, *(tr("also, {obstacle}", obstacle=other) for other in others)], "; ")
    if reasons[0] != "already_split":
        note = tr("did not split it: {obstacles}", obstacles=note)
    return reasons[0], note


def _notes(stats: StageStats, shuffle: Shuffle, side: Side, task: int) -> dict[AqeReason, Text]:
    return {
        "disabled": tr("Spark does not use it in this streaming query")
        if stats.place.streaming and not stats.plan.is_adaptive()
        else tr("it is switched off, or its skew join is"),
        "user_repartition": tr("the job's own repartition made a shuffle of this join"),
        "plan_shape": tr(
            "it made this join a broadcast, which it splits only from Spark 4.3, "
            "and only with local shuffle reads off"
        )
        if stats.plan.is_broadcast_join and not _splits_broadcasts(stats)
        else tr("it splits only a sort-merge or shuffled-hash join of two bare shuffles"),
        "join_type": tr(
            "it cannot split the {side} side of a {join_type} join",
            side=tr_in("side", "left") if side == "left" else tr_in("side", "right"),
            join_type=stats.place.join_type,
        ),
        "already_split": tr(
            "it split the partition, but no piece can be smaller than one map task's share"
        ),
        "below_threshold": tr(
            "the partition ({size}) is not above both {threshold} and {factor:g} times the median",
            size=show_bytes(_side_bytes(stats, shuffle, task)),
            threshold=show_bytes(stats.conf.value(settings.SKEW_THRESHOLD)),
            factor=stats.conf.value(settings.SKEW_FACTOR),
        ),
        "single_mapper": tr(
            "the partition's rows come from one map task, and it splits only between map tasks"
        ),
        "extra_shuffle": tr("the split would add a shuffle"),
        "averaged_block_sizes": tr(
            "above 2,000 partitions Spark averages block sizes, which hid the hot partition"
        ),
    }


def _obstacles(stats: StageStats, shuffle: Shuffle, side: Side, task: int) -> Iterator[AqeReason]:
    """Those that no threshold can remove come first."""
    if not _is_enabled(stats):
        yield "disabled"
    if any(s.partitioning.by_user for s in _join_inputs(stats)):
        yield "user_repartition"
    elif not _has_splittable_shape(stats):
        yield "plan_shape"
    elif not stats.plan.is_broadcast_join and not can_split(join_type(stats.place.join_type), side):
        yield "join_type"
    elif "skewed" in shuffle.reading:
        yield "single_mapper" if _split_in_vain(stats, shuffle, task) else "already_split"
    elif _is_enabled(stats):
        yield from _size_obstacles(stats, shuffle, _side_bytes(stats, shuffle, task))


def _size_obstacles(stats: StageStats, shuffle: Shuffle, size: float) -> Iterator[AqeReason]:
    written = shuffle.written("shuffle bytes written") or stats.bytes.total
    median = max(written - size, 0) / stats.partitions
    factor = stats.conf.value(settings.SKEW_FACTOR)
    small = size <= max(stats.conf.value(settings.SKEW_THRESHOLD), factor * median)
    if small:
        yield "below_threshold"
    forced = stats.conf.value(settings.FORCE_SPLIT)
    extra = stats.plan.reuses_partitioning() and not forced
    averaged = not small and _sizes_were_averaged(stats, shuffle, size)
    if not small and _fits_one_mapper(shuffle, size, proven=not (extra or averaged)):
        yield "single_mapper"
    if extra:
        yield "extra_shuffle"
    if averaged:
        yield "averaged_block_sizes"


def _is_enabled(stats: StageStats) -> bool:
    return stats.plan.is_adaptive() and stats.conf.value(settings.SKEW_JOIN)


def _splits_broadcasts(stats: StageStats) -> bool:
    """With local reads on, it does not try, even where a later step rules a local read out."""
    reads_locally = stats.conf.value(settings.LOCAL_SHUFFLE_READER)
    return stats.conf.version >= BROADCAST_JOIN_SPLIT_SINCE and not reads_locally


def _join_inputs(stats: StageStats) -> list[Shuffle]:
    return [shuffle for shuffle in stats.plan.shuffles if stats.plan.side_of(shuffle.step)]


def _has_splittable_shape(stats: StageStats) -> bool:
    operator, inputs = stats.place.operator or "", _join_inputs(stats)
    if operator.endswith("BroadcastHashJoin"):  # its streamed side, whatever the join's type
        return len(inputs) == 1 and stats.plan.is_bare(inputs[0]) and _splits_broadcasts(stats)
    return (
        operator.endswith(("SortMergeJoin", "ShuffledHashJoin"))
        and len(inputs) == 2
        and all(map(stats.plan.is_bare, inputs))
    )


def _side_bytes(stats: StageStats, shuffle: Shuffle, task: int) -> float:
    """AQE judges each side alone, so take off what the task read from the other."""
    size = float(stats.bytes.column[task])
    same = [s for s in stats.plan.shuffles if s.step.node.metrics == shuffle.step.node.metrics]
    for other in stats.plan.shuffles:
        if other not in same:
            written = other.written("shuffle bytes written") or 0
            share = 1 / stats.stage.planned_tasks
            if other.rows_by_task and (rows := other.written("shuffle records written")):
                share = max(other.rows_by_task[task], 0) / rows
            size -= written * share
    return max(size, 0) / len(same)  # a self-join reads one shuffle twice


def _split_in_vain(stats: StageStats, shuffle: Shuffle, task: int) -> bool:
    """Whether one piece kept nearly all the rows. A partition's pieces are neighbouring tasks."""
    index, rows = stats.tasks.index, shuffle.rows_by_task or stats.records.column
    others = shuffle.splits - 1
    nearby = {
        index[p] - index[task]: rows[p]
        for p in stats.peers
        if abs(index[p] - index[task]) <= others
    }
    before, after = (
        [nearby[n] for n in steps if n in nearby]
        for steps in (range(-others, 0), range(1, others + 1))
    )
    rest = min((sum(side) for side in (before, after) if len(side) == others), default=None)
    return others > 0 and rest is not None and rest < 0.1 * rows[task]


def _fits_one_mapper(shuffle: Shuffle, size: float, *, proven: bool) -> bool:
    """The log has each map task's output, but not by partition. So this is certain only when the
    others are too small to matter, or when no other obstacle explains the outcome."""
    if shuffle.writer is None:
        return False
    outputs = shuffle.writer.tasks.shuffle_write_bytes
    largest = max(outputs, default=0)
    return largest >= 0.5 * size if proven else sum(outputs) - largest < 0.1 * size


def _sizes_were_averaged(stats: StageStats, shuffle: Shuffle, size: float) -> bool:
    conf = stats.conf
    mappers = shuffle.writer.planned_tasks if shuffle.writer else 1
    return (
        stats.partitions > conf.value(settings.AVERAGE_BLOCKS_ABOVE)
        and conf.value(settings.ACCURATE_FACTOR) <= 0
        and size / max(mappers, 1) < conf.value(settings.ACCURATE_THRESHOLD)
    )
