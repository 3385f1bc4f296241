"""The slow tasks have no more records than the others, and ran on one executor or one host.

Either its typical task is slow, or it holds every slow task and too many of them for chance. One
slow task is never enough to blame a machine.
"""

from __future__ import annotations

from collections.abc import Sequence

from airflow_skew.model.text import show_count, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.sample import Sample, Sorted
from airflow_skew.rules.stage_stats import LEAST_DELAY_MS, StageStats


def _diagnose(stats: StageStats) -> Diagnosis | None:
    if not stats.has_slow_tasks or len(stats.run.executors) < 2:
        return None
    times = stats.warm_times
    executors, ran_on = stats.run.executors, stats.tasks.executor
    suspect = executors[ran_on[times.largest]]
    on_host = _slow_on(stats, times, [executor.host == suspect.host for executor in executors])
    if len({ran_on[position] for position in on_host}) > 1:
        blamed, name = on_host, f"host {suspect.host}"
    else:
        blamed = _slow_on(stats, times, [executor is suspect for executor in executors])
        name = f"executor {suspect.executor_id} ({suspect.host})"
    if not blamed:
        return None
    evidence = tr(
        "{count} tasks on {name} were slow, with no more records than the tasks elsewhere.",
        count=show_count(len(blamed)),
        name=name,
    )
    return Diagnosis(blamed, (evidence,), sentence=tr("slow {name}", name=name))


def _slow_on(stats: StageStats, times: Sample, chosen: list[bool]) -> list[int]:
    """The slow tasks of the chosen executors, if the executors are to blame."""
    ran_on = stats.tasks.executor
    here = times.where(lambda p: chosen[ran_on[p]])
    elsewhere = times.where(lambda p: not chosen[ran_on[p]])
    usual = elsewhere.max if elsewhere.count == 2 else elsewhere.median
    bar = max(2 * usual, usual + LEAST_DELAY_MS)
    slow = here.at_least(bar)
    if len(slow) < 2 or elsewhere.count < 2:
        return []
    chance = (here.count / (here.count + elsewhere.count)) ** (len(slow) - 1)
    if here.typical < bar and (elsewhere.max >= bar or chance > 0.02):
        return []
    even = _median_load(stats, slow) <= 1.5 * _median_load(stats, elsewhere.positions)
    return slow if even else []


def _median_load(stats: StageStats, positions: Sequence[int]) -> int:
    return Sorted(map(stats.loads.column.__getitem__, positions))[len(positions) // 2]


CAUSE = StageCause(
    name="slow_host",
    test=_diagnose,
    sentence=lambda: tr("a slow host"),
    fixes=("avoid_host",),
    order=60,
    overloads_task=False,
    blames_machine=True,
)
