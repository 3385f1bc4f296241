"""The rules of thumb, and a stage that is past the user's own limit on one.

They decide nothing by default: warm-up alone takes `time_ratio` past 3 in healthy jobs.
"""

from __future__ import annotations

from math import sqrt
from operator import mul

from airflow_skew.model import Finding, StageProfile
from airflow_skew.model.stages import Signals, StageLimits
from airflow_skew.model.text import joined, tr
from airflow_skew.rules.cause import Cause
from airflow_skew.rules.sample import Sample
from airflow_skew.rules.stage_stats import StageStats

# People state these limits as "3 or more", and the others as "over 30%".
_INCLUSIVE = ("time_ratio", "shuffle_ratio", "shuffle_top_two_ratio", "input_ratio")


def rule_of_thumb(profile: StageProfile, limits: StageLimits) -> Finding | None:
    breaches = [
        tr("{name} {value:,.10g} (limit {limit:,.10g})", name=name, value=value, limit=limit)
        for name, limit in limits.gates.items()
        if (value := getattr(profile.signals, name)) is not None
        and (value >= limit if name in _INCLUSIVE else value > limit)
    ]
    if not breaches or profile.task_seconds is None:
        return None
    return Finding(
        CAUSE.name,
        "critical" if profile.task_seconds.max >= limits.min_seconds_lost else "info",
        tr("stage {stage} has {breaches}", stage=profile.stage_id, breaches=joined(breaches, ", ")),
        stage_id=profile.stage_id,
        attempt=profile.attempt,
    )


def signals_of(stats: StageStats) -> Signals:
    if not stats.succeeded:
        return Signals()
    tasks = stats.tasks
    times, shuffled = stats.finished(tasks.duration_ms), stats.finished(tasks.shuffle_read_bytes)
    read, slowest = stats.finished(tasks.input_records), times.largest
    return Signals(
        time_ratio=_ratio(times.max, times.median),
        shuffle_ratio=_ratio(shuffled.max, shuffled.median),
        shuffle_top_two_ratio=_ratio(shuffled.max, shuffled.second),
        input_ratio=_ratio(read.max, read.median),
        time_deviation=_ratio(_deviation(times), times.total / times.count),
        gc_share=_ratio(min(tasks.gc_ms[slowest], tasks.run_ms[slowest]), tasks.run_ms[slowest]),
        spilled_bytes=tasks.spilled_bytes[slowest] if tasks.spilled_bytes[slowest] >= 0 else None,
    )


def _ratio(value: float, yardstick: float) -> float | None:
    return round(value / yardstick, 3) if value >= 0 and yardstick > 0 else None


def _deviation(times: Sample) -> float:
    squares = sum(map(mul, times.values(), times.values()))
    return sqrt(max(squares * times.count - times.total**2, 0)) / times.count


CAUSE = Cause(name="rule_of_thumb", fixes=("by_signals",))
