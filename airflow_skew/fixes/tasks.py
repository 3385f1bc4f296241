"""Fixes for slow tasks that no key explains: costly or huge rows, a slow host, missing evidence."""

from __future__ import annotations

import math
from dataclasses import replace

from airflow_skew.fixes.partitions import even_partitions, resized
from airflow_skew.fixes.problem import Problem, can_paste
from airflow_skew.fixes.savings import saving, saving_after_reading
from airflow_skew.fixes.snippets import (
    IMPORT_FUNCTIONS,
    InputRows,
    Snippet,
    arguments_of,
    function_of,
    python,
)
from airflow_skew.model import Fix
from airflow_skew.model.stages import USUAL_LIMITS
from airflow_skew.model.text import show_bytes, show_count, show_seconds, show_share, tr
from airflow_skew.spark import settings as spark
from airflow_skew.spark.quoting import PLAIN_NAME

_SLICEABLE = ("explode", "explode_outer", "inline", "inline_outer")
_SLICE = 100
_GC_SHARE = USUAL_LIMITS["gc_share"]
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


def explode_in_slices(problem: Problem) -> Fix:
    """A repartition before the explode would move a huge array whole, to one task again."""
    count, written = even_partitions(problem), Snippet()
    call = next(iter(problem.place.functions), "")
    # Not posexplode, whose positions would start again in each slice.
    if function_of(call) in _SLICEABLE and can_paste(problem.place, call):
        written = _sliced(problem, function_of(call), arguments_of(call), count)
    return Fix(
        "slice_arrays",
        tr("Cut the large arrays into slices, and repartition before the explode"),
        tr("The slices go to {count} tasks, and each explodes its share.", count=show_count(count)),
        tr(
            "One more shuffle, in which the row's other columns are copied for each slice. Give a "
            "map as map_entries(), and add its slice's start to a position."
        ),
        seconds_saved=saving_after_reading(problem, count),
        **written,
    )


def _sliced(problem: Problem, function: str, array: str, count: int) -> Snippet:
    frame, table = "df", problem.data.table()
    if not PLAIN_NAME.fullmatch(array):  # inside the lambda it would be computed for each slice
        frame = f'df.withColumn("skew_array", F.expr({python(array)}))'
        table, array = f"(SELECT *, {array} AS skew_array FROM {table})", "skew_array"
    # An empty or NULL array makes one slice, so that an outer explode still keeps its row.
    starts = f"sequence(0, greatest(size({array}) - 1, 0), {_SLICE})"
    slices = f"explode(transform({starts}, skew_at -> slice({array}, skew_at + 1, {_SLICE})))"
    exploded = f"{function}(skew_slice)"
    return Snippet(
        pyspark=problem.pyspark(
            f"slices = F.expr({python(slices)})",
            f'sliced = {frame}.withColumn("skew_slice", slices).repartition({count})',
            f'result = sliced.selectExpr("*", {python(exploded)}).drop("skew_slice", "skew_array")',
            imports=IMPORT_FUNCTIONS,
        ),
        sql=problem.sql(
            f"SELECT *, {exploded} FROM (",
            f"  SELECT /*+ REPARTITION({count}) */ *,",
            f"    {slices} AS skew_slice",
            f"  FROM {table})",
        ),
    )


def trim_rows(problem: Problem) -> Fix:
    size = "octet_length(to_json(struct(*))) AS row_bytes"
    columns = [size, *problem.data.keys]
    return Fix(
        "trim",
        tr("Drop or shorten the wide column before this step, or set the huge rows apart"),
        tr("No salt or split can cut one row. The snippet gives the sizes of the largest."),
        tr("What is cut off is missing from the result, unless it is joined back later."),
        pyspark=problem.pyspark(
            f"sizes = df.selectExpr({', '.join(map(python, columns))})",
            'result = sizes.orderBy("row_bytes", ascending=False).limit(20)',
        ),
        sql=problem.sql(
            f"SELECT {', '.join(columns)} FROM {problem.data.table()}",
            "ORDER BY row_bytes DESC LIMIT 20",
        ),
        changes_result=True,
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
