"""Fixes that get adaptive execution (AQE) to split a hot partition, or to merge less."""

from __future__ import annotations

import re
from dataclasses import replace

from airflow_skew.fixes.join_step import JoinStep
from airflow_skew.fixes.joins import join_title, side_name
from airflow_skew.fixes.partitions import even_partitions, round_size
from airflow_skew.fixes.problem import Problem
from airflow_skew.fixes.savings import hot_readers, is_merged_too_far, readers, saving
from airflow_skew.fixes.snippets import (
    Snippet,
    at_submission,
    conf_fix,
    settings_snippet,
    with_conf,
)
from airflow_skew.model import Fix
from airflow_skew.model.text import Text, joined, show_bytes, tr
from airflow_skew.spark import settings as spark
from airflow_skew.spark.sizes import MB, size_setting
from airflow_skew.spark.versions import BROADCAST_JOIN_SPLIT_SINCE, SKEW_JOIN_SINCE

_PIECES = 16  # that the hot partition should become, at the least
_MAY_HIDE_AVERAGING = (None, "disabled", "below_threshold")
_SHUFFLING_KINDS = (
    *("conf", "salt", "route_around", "broadcast_hot", "two_phase"),
    *("rebalance", "drop_repartition", "finer_key", "bin_range"),
)
_TITLES = {
    None: tr("Have AQE split the hot partition"),
    "disabled": tr("Turn on AQE's skew join"),
    "below_threshold": tr("Lower AQE's limits for a skewed partition"),
    "extra_shuffle": tr("Let AQE split it, at the cost of a shuffle"),
    "averaged_block_sizes": tr("Let AQE see the true block sizes"),
}
_COSTS = {
    spark.FORCE_SPLIT: tr(
        "A later step on the same key needs one more shuffle. If that is a window or a list, it "
        "still gets the hot rows in one task, and needs a fix of its own."
    ),
    spark.ADVISORY_SIZE: tr(
        "The smaller advisory size applies to the whole job, which may write more, smaller files."
    ),
}
_REREADS = tr("Each piece reads the other side's partition again.")
_MAY_FAIL_AGAIN = tr(
    "If few tasks wrote the hot rows, a piece may still be too large: then salt the key."
)


def let_aqe_split(problem: Problem, join: JoinStep) -> Fix | None:
    reason = problem.finding.aqe
    if reason not in _TITLES or not _can_split(problem, join):
        return None
    if join.built_side and not _splits_broadcast_joins(problem):
        return None
    conf = _split_conf(problem)
    if not conf:
        return None
    finished = problem.stage is None or problem.stage.state == "succeeded"
    size = f" ({show_bytes(problem.largest_bytes)})" if problem.largest_bytes and finished else ""
    effect = tr(
        "AQE cuts the hot partition{size} into several tasks, at most one for each task that "
        "wrote to it. No code changes.",
        size=size,
    )
    return Fix(
        "conf",
        join_title(problem, _TITLES[reason]),
        effect,
        _risk(problem, conf),
        conf=conf,
        hive_conf=_hive_conf(problem, join),
        seconds_saved=_saving(problem, conf),
        # Half a fix would look whole, so settings that a session cannot change get no snippet.
        **(Snippet() if at_submission(conf) else settings_snippet(conf)),
    )


def read_locally(problem: Problem, join: JoinStep) -> Fix | None:
    """AQE chose a broadcast only after the large side had been shuffled by the hot key."""
    if problem.conf.value(spark.LOCAL_SHUFFLE_READER) or _regroups_later(problem):
        return None  # AQE reads by key for as long as a later step relies on it
    return conf_fix(
        {spark.LOCAL_SHUFFLE_READER: "true"},
        tr("Turn AQE's local shuffle reader back on"),
        tr("The broadcast join then reads each map task's output, not each key's partition."),
        tr("With a remote shuffle service such reads can be slow, which may be why it is off."),
        saving(problem, hot_readers(problem), tasks=readers(problem)),
    )


def keep_shuffled_join(problem: Problem, join: JoinStep) -> Fix | None:
    if not problem.conf.has(spark.ADAPTIVE_BROADCAST) or _splits_broadcast_joins(problem):
        return None
    conf = {spark.ADAPTIVE_BROADCAST: "-1", **_split_conf(problem)}
    return conf_fix(
        conf,
        tr("Keep the join shuffled, so that AQE can split it"),
        tr(
            "AQE splits a join that it has turned into a broadcast only from Spark 4.3, and only "
            "with the local shuffle reader off."
        ),
        tr("No join of the job is then turned into a broadcast at run time."),
        _saving(problem, conf, shuffles=1),  # for the sort
    )


def ignore_buckets(problem: Problem, join: JoinStep) -> Fix | None:
    if not problem.is_bucketed or not _can_split(problem, join):
        return None
    conf = {spark.BUCKETING: "false", spark.AQE: "true", spark.SKEW_JOIN: "true"}
    conf |= _split_conf(problem)
    return conf_fix(
        conf,
        tr("Read the tables without their buckets, so that AQE can split the join"),
        tr("A bucket is always one task. A shuffled partition can be cut into several."),
        tr("Both sides are shuffled, and so is every other bucketed table of the session."),
        _saving(problem, conf, shuffles=1),
    )


def merge_less(problem: Problem) -> Fix | None:
    """AQE's coalescing left one task. A hot key may hide in it, so a join may be split too."""
    if not problem.is_coalesced or not problem.total_bytes:
        return None
    conf = _finer_merging(problem)
    if problem.join and not problem.join.built_side and _can_split(problem, problem.join):
        conf = _size_conf(problem) | conf
    tasks = min(problem.cores, problem.partitions)
    return conf_fix(
        conf,
        tr("Stop AQE from merging the partitions into one task"),
        tr("AQE goes by bytes, and these few bytes are much work. Each core then gets a task."),
        tr("It applies to the whole job, which may write more, smaller files."),
        saving(problem, min(tasks, hot_readers(problem)) if problem.join else tasks),
    )


def keep_apart(problem: Problem, fix: Fix) -> Fix:
    """AQE goes by bytes, so it would merge a fix's pieces again where few bytes are much work."""
    if fix.kind not in _SHUFFLING_KINDS or not is_merged_too_far(problem):
        return fix
    why = tr("AQE's smallest partition is lowered too, or it would merge the pieces again.")
    changed = with_conf(fix, _finer_merging(problem))
    return fix if changed is fix else replace(changed, effect=joined([fix.effect, why]))


def _finer_merging(problem: Problem) -> dict[str, str]:
    """The sizes under which AQE's coalescing leaves each core a task."""
    share = (problem.total_bytes or 0) / problem.cores
    conf = {spark.MIN_PARTITION_SIZE: size_setting(round_size(share / 2))}
    if not problem.conf.value(spark.PARALLELISM_FIRST):
        conf[spark.ADVISORY_SIZE] = size_setting(round_size(share))
    return conf if problem.conf.has(spark.MIN_PARTITION_SIZE) else {spark.COALESCE: "false"}


def drop_repartition(problem: Problem, join: JoinStep) -> Fix | None:
    if problem.finding.aqe != "user_repartition" or not _can_split(problem, join):
        return None
    title = tr("Remove the repartition by {key} before the join", key=problem.key)
    effect = tr("The join makes the same shuffle by itself, and AQE may split that one.")
    conf, written = _split_conf(problem), join.rewritten("left")
    saved = _saving(problem, conf)
    fix = Fix("drop_repartition", title, effect, _REREADS, seconds_saved=saved, **written)
    return with_conf(fix, conf)


def more_mappers(problem: Problem, join: JoinStep) -> Fix | None:
    """AQE splits only between the tasks that wrote a partition."""
    has_few_mappers = problem.finding.aqe in ("single_mapper", "already_split")
    if not has_few_mappers or not _can_split(problem, join):
        return None
    count = even_partitions(problem)
    title = tr(
        "Spread the {side} side over {count} tasks before the join",
        side=side_name(join.side),
        count=count,
    )
    effect = tr(
        "The hot rows then come from {count} tasks, between which AQE can split them.", count=count
    )
    risk = tr("That side is shuffled twice.")
    conf = _split_conf(problem)
    saved = saving(problem, min(count, _pieces(problem, conf)), shuffles=1)
    fix = Fix("repartition", title, effect, risk, seconds_saved=saved, **join.repartitioned(count))
    return with_conf(fix, conf)


def _can_split(problem: Problem, join: JoinStep) -> bool:
    """Splitting one side shows the other side's rows to every piece."""
    return problem.conf.version >= SKEW_JOIN_SINCE and join.can_split


def _splits_broadcast_joins(problem: Problem) -> bool:
    conf = problem.conf
    return conf.version >= BROADCAST_JOIN_SPLIT_SINCE and not conf.value(spark.LOCAL_SHUFFLE_READER)


def _regroups_later(problem: Problem) -> bool:
    steps = problem.later_steps
    return any(re.search("Aggregate|Window|SortMerge|ShuffledHash", name) for name in steps)


def _split_conf(problem: Problem) -> dict[str, str]:
    """Whatever stands in the way. The reason that was found can hide others behind it."""
    reason = problem.finding.aqe
    conf: dict[str, str] = {}
    if reason in (None, "disabled"):
        conf |= {spark.AQE: "true", spark.SKEW_JOIN: "true"}
    if reason != "extra_shuffle":
        conf |= _size_conf(problem)
    if reason in (None, "extra_shuffle") or _regroups_later(problem):
        aggregates_later = any("Aggregate" in name for name in problem.later_steps)
        conf |= spark.force_split(problem.conf.version, aggregates_later=aggregates_later)
    many = problem.partitions > problem.conf.value(spark.AVERAGE_BLOCKS_ABOVE)
    if reason == "averaged_block_sizes" or (many and reason in _MAY_HIDE_AVERAGING):
        conf |= spark.accurate_blocks(problem.conf.changed(conf))
    return conf


def _size_conf(problem: Problem) -> dict[str, str]:
    """Limits that the hot partition clears with room to spare. None is ever raised."""
    if not problem.largest_bytes:
        return {}
    largest, conf = problem.largest_bytes, {}
    if problem.stage is None:
        largest /= 4  # a forecast is of rows in memory, and AQE sees them compressed
        if largest < _PIECES * MB:
            return {}
    piece = round_size(largest / max(_PIECES, min(problem.cores, readers(problem))))
    too_high = problem.conf.value(spark.SKEW_THRESHOLD) > largest / 2
    if too_high or problem.finding.aqe == "already_split":
        for name, size in ((spark.SKEW_THRESHOLD, 2 * piece), (spark.ADVISORY_SIZE, piece)):
            if size < problem.conf.value(name):
                conf[name] = size_setting(size)
    usual = ((problem.total_bytes or 0) - problem.largest_bytes) / problem.partitions
    if problem.largest_bytes < 10 * usual or (
        problem.finding.aqe == "below_threshold" and not too_high
    ):
        conf[spark.SKEW_FACTOR] = "2"
    return conf


def _pieces(problem: Problem, conf: dict[str, str]) -> float:
    """AQE aims at the advisory size, or at the other partitions' average if that is more."""
    largest = problem.largest_bytes or 0
    usual = ((problem.total_bytes or 0) - largest) / problem.partitions
    return largest / max(problem.conf.changed(conf).value(spark.ADVISORY_SIZE), usual, 1)


def _saving(problem: Problem, conf: dict[str, str], shuffles: int = 0) -> float | None:
    pieces = min(_pieces(problem, conf), hot_readers(problem))
    return saving(problem, pieces, shuffles=shuffles + (spark.FORCE_SPLIT in conf))


def _risk(problem: Problem, conf: dict[str, str]) -> Text:
    failed = problem.stage is not None and problem.stage.state == "failed"
    costs = [cost for name, cost in _COSTS.items() if name in conf]
    if setting := at_submission(conf):
        costs.append(tr("{setting} must be set when the job is submitted.", setting=setting))
    return joined([_MAY_FAIL_AGAIN, _REREADS, *costs] if failed else [_REREADS, *costs])


def _hive_conf(problem: Problem, join: JoinStep) -> dict[str, str]:
    if join.how != "inner":  # Hive's run-time skew join serves no other
        return {}
    rows = min((value.rows // 2 for value in problem.values), default=100_000)
    return {"hive.optimize.skewjoin": "true", "hive.skewjoin.key": str(min(max(rows, 1), 100_000))}
