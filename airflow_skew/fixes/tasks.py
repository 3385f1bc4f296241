"""Fixes for slow tasks on even data, and for a verdict that lacks evidence."""

from __future__ import annotations

import math
from dataclasses import replace

from airflow_skew.fixes.partitions import even_partitions, resized
from airflow_skew.fixes.problem import Problem
from airflow_skew.fixes.savings import saving, saving_after_reading
from airflow_skew.fixes.snippets import InputRows
from airflow_skew.model import Fix
from airflow_skew.model.text import show_bytes, show_seconds, show_share, tr
from airflow_skew.spark import settings as spark

_GC_SHARE = 0.30
_SPECULATED_AFTER = 3  # times the median task: spark.speculation.multiplier on Spark 4
_LARGEST_INT = 2**31 - 1


def spread_costly_rows(problem: Problem) -> Fix:
    count = max(even_partitions(problem), min(4 * problem.partitions, 2000))
    title = tr("Deal the rows to {count} tasks before the costly step", count=count)
    if problem.gathers_keys:
        problem = replace(problem, data=InputRows())
        title = tr("{title}, after the {operator}", title=title, operator=problem.place.operator)
    return Fix(
        "repartition",
        title,
        tr("Costly rows that sit together are spread over all the cores."),
        tr("One more shuffle, and no gain if a single row takes the time."),
        seconds_saved=saving_after_reading(problem, count),
        **resized(problem, "repartition", count),
    )


def find_costly_rows(problem: Problem) -> Fix | None:
    if problem.stage is None or not problem.stage.hot_tasks:
        return None
    task = problem.stage.hot_tasks[0]
    took = show_seconds(task.seconds)
    return Fix(
        "investigate",
        tr("Find what is slow in task {index}", index=task.index),
        tr(
            "It took {took} on executor {executor}. Its log or a thread dump shows the UDF, "
            "pattern or remote call that some rows make slow.",
            took=took,
            executor=task.executor,
        ),
        tr("None."),
    )


def more_memory(problem: Problem) -> Fix | None:
    signals = problem.stage and problem.stage.signals
    if not signals or not ((signals.gc_share or 0) > _GC_SHARE or signals.spilled_bytes):
        return None
    gc, spilled = show_share(signals.gc_share or 0), show_bytes(signals.spilled_bytes or 0)
    return Fix(
        "memory",
        tr("Give each task more memory"),
        tr(
            "The slowest task spent {gc} of its time in GC and spilled {spilled}. Raise "
            "spark.executor.memory, or lower spark.executor.cores.",
            gc=gc,
            spilled=spilled,
        ),
        tr("Fewer executors fit on the cluster."),
    )


def speculate(problem: Problem) -> Fix | None:
    if problem.conf.value(spark.SPECULATION):
        return None
    usual = problem.stage.task_seconds.median if problem.stage and problem.stage.task_seconds else 0
    return Fix(
        "conf",
        tr("Turn on speculation when the job is submitted"),
        tr("A task that lags is started again on another host, and the first to finish wins."),
        tr("A task may run twice, so its writes to a database or service must be safe to repeat."),
        conf={spark.SPECULATION: "true"},
        hive_conf={"hive.mapred.reduce.tasks.speculative.execution": "true"},
        seconds_saved=saving(problem, math.inf, kept_seconds=_SPECULATED_AFTER * usual),
    )


def check_host(problem: Problem) -> Fix:
    tasks = problem.stage.hot_tasks if problem.stage else ()
    executors = ", ".join(list(dict.fromkeys(task.executor for task in tasks))[:5]) or "?"
    return Fix(
        "investigate",
        tr("Check or drain the host of executor {executors}", executors=executors),
        tr("A failing disk, a busy neighbour or a slow link holds up every job that lands there."),
        tr("The cluster is smaller meanwhile."),
    )


def keep_events(problem: Problem) -> Fix | None:
    if (capacity := problem.finding.event_queue) is None:
        return None
    return Fix(
        "conf",
        tr("Enlarge the driver's event queue when the job is submitted"),
        tr("Ten times as many events can wait before any is dropped."),
        tr("The queues take more of the driver's memory."),
        conf={spark.EVENT_QUEUE: str(min(10 * capacity, _LARGEST_INT))},
    )


def measure_again(problem: Problem) -> Fix:
    title = tr("Mend the cause given above, and measure again")
    if problem.stage and problem.stage.state == "failed":
        title = tr(
            "Read the error of stage {stage} in the driver's log", stage=problem.stage.stage_id
        )
    return Fix(
        "investigate",
        title,
        tr("Until then, skew may be hiding in what was not measured."),
        tr("None."),
    )


def finer_state_key(problem: Problem) -> Fix:
    """A stream's grouping keeps each key's state in one task, and AQE cannot split it."""
    return Fix(
        "finer_key",
        tr("Key the state by {key} and a finer column", key=problem.key),
        tr("A hot key's rows and state spread over that column's values."),
        tr("Whatever reads the stream must merge a key's rows, and it needs a new checkpoint."),
        changes_result=True,
    )


def avoid_one_task(problem: Problem) -> Fix:
    step = problem.place.operator or tr("this step")
    return Fix(
        "investigate",
        tr("Send fewer rows through {step}", step=step),
        tr(
            "It runs in one task by its nature. Filter and aggregate before it; in place of a "
            "large limit, take a sample."
        ),
        tr("A sample has other rows than a limit, and not an exact number."),
        changes_result=True,
    )
