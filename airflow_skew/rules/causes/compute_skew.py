"""A few tasks are slow, and nothing that the log counts explains it.

The usual reasons are a UDF or a pattern that is costly for some values, a call to another service,
and long garbage collection. The data need not be even: a log seldom shows the size of a row.
"""

from __future__ import annotations

from collections.abc import Iterator

from airflow_skew.model.text import Text, show_count, show_seconds, tr
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.stage_stats import StageStats


def _diagnose(stats: StageStats) -> Diagnosis | None:
    slow = stats.slow_for_their_load
    return Diagnosis(slow, tuple(_evidence(stats, slow))) if slow else None


def _evidence(stats: StageStats, slow: list[int]) -> Iterator[Text]:
    task, index = slow[0], stats.tasks.index[slow[0]]
    if task in stats.unfinished:
        yield tr(
            "Task {index} has not reported all that it read, so its data may yet prove uneven.",
            index=index,
        )
        return
    yield tr(
        "Slow tasks: {count}. The slowest, task {index}, read {rows} records (typically {usual}).",
        count=show_count(len(slow)),
        index=index,
        rows=show_count(stats.load(task)),
        usual=show_count(stats.loads.usual),
    )
    if stats.tasks.input_records[task] > 0:
        yield tr(
            "The log does not show whether its rows are larger, or more of them pass a filter."
        )
    if stats.tasks.fetch_wait_ms[task] > stats.tasks.duration_ms[task] / 2:
        waited = show_seconds(stats.tasks.fetch_wait_ms[task] / 1000)
        yield tr("It waited {time} for shuffle blocks from other executors.", time=waited)


CAUSE = StageCause(
    name="compute_skew",
    test=_diagnose,
    sentence=lambda: tr("slow tasks"),
    fixes=("spread_slow_rows",),
    order=70,
    overloads_task=False,
)
