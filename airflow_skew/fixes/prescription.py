"""Choose each finding's fixes. A fixer declines, with None, where it does not apply."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from airflow_skew.fixes import (
    adaptive,
    aggregates,
    conditions,
    inputs,
    joins,
    partitions,
    rdds,
    table_formats,
    tasks,
    windows,
)
from airflow_skew.fixes import dirty_values as dirty
from airflow_skew.fixes.join_step import JoinStep
from airflow_skew.fixes.problem import Problem, problem_of
from airflow_skew.fixes.savings import ranked
from airflow_skew.model import Finding, Fix, Report
from airflow_skew.model.stages import USUAL_LIMITS, Signals
from airflow_skew.rules.cause import FixFamily
from airflow_skew.rules.causes import CAUSES
from airflow_skew.spark.settings import RESULT_SAFE
from airflow_skew.spark.versions import LATERAL_SUBQUERY_SINCE

_Fixer = Callable[[Problem], Fix | None]
_JoinFixer = Callable[[Problem, JoinStep], Fix | None]
_Choice = Callable[[Problem], Sequence[_Fixer]]

_AT_THE_SOURCE = (dirty.fix_source, dirty.drop_rows)
_WITH_AQE = (
    adaptive.let_aqe_split,
    adaptive.ignore_buckets,
    adaptive.drop_repartition,
    adaptive.more_mappers,
)
_RUN_TIME_BROADCAST = (
    adaptive.read_locally,
    adaptive.let_aqe_split,
    adaptive.keep_shuffled_join,
    joins.salt,
)
_RDD = (rdds.reduce_by_key, rdds.join_by_lookup, rdds.as_dataframes, rdds.partitioner)
_WINDOW = (windows.two_phase_window, windows.top_n, windows.finer_window)
_AGGREGATE = (
    aggregates.two_phase_aggregate,
    aggregates.lists_in_pieces,
    aggregates.own_function_in_phases,
    aggregates.approximate,
)
_REPARTITION = (partitions.rebalance, partitions.plain_repartition, partitions.finer_key)
_ICEBERG = (
    table_formats.smaller_iceberg_tasks,
    table_formats.no_distribution,
    table_formats.range_distribution,
)
_SLOW_ROWS = (tasks.spread_costly_rows, tasks.find_costly_rows, tasks.more_memory)
_UNEVEN_INPUT = (inputs.jdbc_ranges, inputs.split_files, inputs.spread_after_reading)


def prescribe(report: Report) -> Report:
    """A finding that already has fixes keeps them."""
    diagnosed = {(f.stage_id, f.attempt): f for f in report.findings if f.cause != "rule_of_thumb"}
    findings = []
    for finding in report.findings:
        # A breached gate is a symptom: its cure is that of the stage's cause, when one was found.
        cause = finding
        if finding.cause == "rule_of_thumb":
            cause = diagnosed.get((finding.stage_id, finding.attempt), finding)
        findings.append(
            replace(finding, fixes=finding.fixes or _fixes_for(problem_of(cause, report)))
        )
    return replace(report, findings=tuple(findings), spark_conf=_safe_conf(findings))


def _safe_conf(findings: Sequence[Finding]) -> dict[str, str]:
    """Where two findings differ on a setting, the costlier one, which comes first, wins."""
    conf: dict[str, str] = {}
    for finding in findings:
        for fix in finding.fixes if finding.severity != "info" else ():
            loses = (fix.seconds_saved or 0) < -1  # less is within the prediction's error
            if fix.kind == "conf" and fix.conf.keys() <= RESULT_SAFE and not loses:
                conf = fix.conf | conf
    return conf


def _fixes_for(problem: Problem) -> tuple[Fix, ...]:
    fixes = filter(None, (fixer(problem) for fixer in _fixers(problem)))
    possible = (_without_newer_sql(problem, fix) for fix in fixes)
    return ranked(problem, (adaptive.keep_apart(problem, fix) for fix in possible))


def _without_newer_sql(problem: Problem, fix: Fix) -> Fix:
    is_too_new = problem.conf.version < LATERAL_SUBQUERY_SINCE and "JOIN LATERAL" in (fix.sql or "")
    return replace(fix, sql=None) if is_too_new else fix


def _fixers(problem: Problem) -> list[_Fixer]:
    name = problem.finding.cause
    if name in _CHECK_FIXERS and (problem.stage is None or name not in CAUSES):
        return list(_CHECK_FIXERS[name](problem))
    families = CAUSES[name].fixes if name in CAUSES else ()
    return [fixer for family in families for fixer in _FAMILIES[family](problem)]


def _for_checked_key(problem: Problem) -> Sequence[_Fixer]:
    harmless = problem.finding.severity == "info"
    return (dirty.fix_source,) if harmless else (*_for_operation(problem), *_AT_THE_SOURCE)


def _for_pairs(problem: Problem) -> Sequence[_Fixer]:
    """A join whose work is in the pairs of rows that it compares or puts out."""
    if problem.is_stream:
        return _for_stream(problem)
    if problem.is_merge:
        return _for_merge(problem)
    spread = joins.salt if problem.is_shuffled else joins.spread_streamed_side
    cheaper = (joins.filter_first, conditions.union_of_joins, conditions.bin_range)
    return _on_join(problem, *cheaper, spread)


def _for_stream(problem: Problem) -> Sequence[_Fixer]:
    """Spark cannot broadcast, profile or sort a stream, and AQE splits no stateful operator."""
    if problem.join and problem.is_shuffled:
        if not problem.join.can_split:
            return (aggregates.finer_state_key,)
        return _on_join(problem, joins.broadcast, joins.salt_stream)
    if problem.join:
        return _on_join(problem, joins.spread_streamed_side)
    return (partitions.plain_repartition,) if problem.by_user else (aggregates.finer_state_key,)


def _for_large_rows(problem: Problem) -> Sequence[_Fixer]:
    if not problem.gathers_keys:
        return (tasks.spread_costly_rows, tasks.trim_rows, tasks.more_memory)
    return (*_on_join(problem, joins.broadcast), tasks.trim_rows, tasks.more_memory)


def _for_merge(problem: Problem) -> Sequence[_Fixer]:
    """The job cannot rewrite a MERGE's join."""
    shuffled = (table_formats.broadcast_source, adaptive.let_aqe_split, table_formats.merge_on_read)
    return _on_join(problem, *(shuffled if problem.is_shuffled else ()), table_formats.narrow_merge)


def _for_table_write(problem: Problem) -> Sequence[_Fixer]:
    if problem.place.table_format == "iceberg":
        # Iceberg would shuffle again after any repartition.
        return _REPARTITION if problem.by_user and problem.place.command == "write" else _ICEBERG
    if problem.place.command == "merge":
        return (table_formats.optimize_write, table_formats.merge_without_repartition)
    return (table_formats.optimize_write, *(_REPARTITION if problem.by_user else ()))


def _for_operation(problem: Problem) -> Sequence[_Fixer]:
    if problem.is_stream:
        return _for_stream(problem)
    if problem.is_merge or problem.is_table_write:
        return _for_merge(problem) if problem.is_merge else _for_table_write(problem)
    heaviest = {part.kind for part in problem.place.inputs if part.heaviest}
    if "range" in heaviest:
        return (partitions.break_ties,)
    if problem.is_rdd:
        return _RDD
    if problem.join and problem.is_shuffled:
        grouping = (aggregates.two_phase_aggregate,) if problem.operation is None else ()
        return (*_on_join(problem, *_for_join(problem, problem.join)), *grouping)
    if problem.join and not problem.by_user and "hash" in heaviest:
        return _on_join(problem, *_RUN_TIME_BROADCAST)
    if problem.operation == "window":
        return _WINDOW
    if problem.operation == "aggregate":
        return (aggregates.drop_repartition, *_AGGREGATE)
    if problem.operation == "write":
        return _REPARTITION
    return (partitions.plain_repartition, partitions.rebalance, partitions.finer_key)


def _for_join(problem: Problem, join: JoinStep) -> Sequence[_JoinFixer]:
    small = join.small_side == join.other_side and join.can_split
    if small:
        order = [joins.broadcast, joins.broadcast_hot, *_WITH_AQE, joins.salt]
    else:
        order = [*_WITH_AQE, joins.broadcast, joins.salt, joins.broadcast_hot]
    # Routing comes first, unless the value is only suspected or one switch is all that is missing.
    routes_first = problem.values and (small or problem.finding.aqe != "extra_shuffle")
    order.insert(0 if routes_first else 1, joins.route_around)
    return (joins.filter_first, joins.distinct_keys, *order, joins.refresh_statistics)


def _for_one_partition(problem: Problem) -> Sequence[_Fixer]:
    if problem.is_stream and not problem.by_user:
        return (partitions.avoid_one_task,)
    if problem.is_rdd:
        return (inputs.spread_after_reading,)
    if problem.operation == "window":
        return _WINDOW
    if problem.by_user or problem.place.operator == "Coalesce":
        return (partitions.plain_repartition,)
    return _AGGREGATE if problem.operation == "aggregate" else (partitions.avoid_one_task,)


def _for_one_busy_task(problem: Problem) -> Sequence[_Fixer]:
    is_formats_own = problem.is_merge or (problem.is_table_write and not problem.by_user)
    if is_formats_own or (problem.gathers_keys and not problem.is_coalesced):
        return (adaptive.merge_less, *_for_operation(problem))
    return (adaptive.merge_less, tasks.spread_costly_rows)


def _for_signals(problem: Problem) -> Sequence[_Fixer]:
    """A user's own gate was breached, so go by the rules of thumb."""
    signals = problem.stage.signals if problem.stage else Signals()
    has_hot_partition = (signals.shuffle_ratio or 0) >= USUAL_LIMITS["shuffle_ratio"]
    if has_hot_partition and (problem.data.keys or problem.is_rdd):
        return _for_operation(problem)
    is_uneven = (signals.input_ratio or 0) >= USUAL_LIMITS["input_ratio"]
    return _UNEVEN_INPUT if is_uneven else _SLOW_ROWS


def _on_join(problem: Problem, *fixers: _JoinFixer) -> list[_Fixer]:
    return [partial(fixer, join=problem.join) for fixer in fixers] if problem.join else []  # type: ignore[call-arg]


# A cause names the families that suit it.
_FAMILIES: dict[FixFamily, _Choice] = {
    "spread_key": _for_operation,
    "clean_values": lambda _: _AT_THE_SOURCE,
    "leave_one_partition": _for_one_partition,
    "shrink_join": lambda problem: (*_for_pairs(problem), *_on_join(problem, dirty.one_row_a_key)),
    "cheaper_join": _for_pairs,
    "spread_explode": lambda _: (tasks.explode_in_slices,),
    "trim_rows": _for_large_rows,
    "more_tasks": _for_one_busy_task,
    "split_input": lambda _: _UNEVEN_INPUT,
    "spread_slow_rows": lambda _: _SLOW_ROWS,
    "avoid_host": lambda _: (tasks.speculate, tasks.check_host),
    "resize_partitions": lambda _: (partitions.resize, partitions.coalesce),
    "restore_evidence": lambda _: (tasks.keep_events, tasks.measure_again),
    "by_signals": _for_signals,
}
# The findings of a key check, before any run.
_CHECK_FIXERS: dict[str, _Choice] = {
    **dict.fromkeys(
        ("hot_key", "few_keys", "skewed_partition", "skew_coefficient", "null_keys"),
        _for_checked_key,
    ),
    "not_measured": lambda _: (tasks.measure_again,),
    "key_type_mismatch": lambda problem: _on_join(problem, dirty.align_types),
    "similar_values": lambda _: (dirty.normalise,),
    "broadcastable": lambda problem: _on_join(problem, joins.broadcast),
}
