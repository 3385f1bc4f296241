"""Fixes that choose partitions anew: for a job's own repartition, a write, or a bad size."""

from __future__ import annotations

from dataclasses import replace

from airflow_skew.fixes.problem import Problem
from airflow_skew.fixes.savings import hashed_pieces, saving, saving_in_pieces
from airflow_skew.fixes.snippets import (
    IMPORT_FUNCTIONS,
    Snippet,
    lines,
    python,
    python_columns,
    python_settings,
    settings_snippet,
    sql_settings,
)
from airflow_skew.model import Fix
from airflow_skew.model.text import joined, show_bytes, show_count, tr
from airflow_skew.spark import settings as spark
from airflow_skew.spark.quoting import PLAIN_NAME
from airflow_skew.spark.sizes import KB, size_setting
from airflow_skew.spark.sizing import TARGET_FILE_BYTES, partition_count
from airflow_skew.spark.versions import HINT_COLUMNS_SINCE, REBALANCE_SINCE

_MOST_FOR_SMALL_DATA = 200
_APART = tr(
    "One key's rows no longer share a partition, which mapPartitions or a sort within partitions "
    "may rely on."
)


def even_partitions(problem: Problem) -> int:
    """Enough for the data's size, and for every core to have a few tasks."""
    busy = 4 * problem.cores if problem.stage else min(problem.partitions, _MOST_FOR_SMALL_DATA)
    return max(
        partition_count(problem.total_bytes or problem.data.bytes or 0, problem.cores), busy, 32
    )


def round_size(size: float) -> int:
    """Down to a power of two."""
    return 1 << max(int(size), KB).bit_length() - 1


def rebalance(problem: Problem) -> Fix | None:
    keys = problem.data.keys
    are_names = keys and all(map(PLAIN_NAME.fullmatch, keys))  # the hint takes nothing else
    if not are_names or problem.conf.version < REBALANCE_SINCE:
        return None
    conf, size = {spark.AQE: "true"}, problem.conf.value(spark.ADVISORY_SIZE)
    if problem.stage and problem.largest_bytes and problem.largest_bytes < 2 * size:
        size = round_size(problem.largest_bytes / 4)
        conf[spark.ADVISORY_SIZE] = size_setting(size)
    return Fix(
        "rebalance",
        tr("Rebalance by {key}, in place of the repartition", key=problem.key),
        tr(
            "Rows stay grouped by {key}, so a partitioned write makes few files, but AQE cuts "
            "each large group into tasks of about {size}.",
            key=problem.key,
            size=show_bytes(size),
        ),
        _APART,
        conf=conf,
        pyspark=problem.pyspark(python_settings(conf), _python_rebalance(problem)),
        sql=lines(sql_settings(conf), problem.sql(hinted(problem, f"REBALANCE({problem.key})"))),
        seconds_saved=saving_in_pieces(problem, size),
    )


def _python_rebalance(problem: Problem) -> str:
    if problem.spark_version and problem.spark_version >= HINT_COLUMNS_SINCE:
        return f"result = df.hint({', '.join(map(python, ('rebalance', *problem.data.keys)))})"
    query = f"SELECT /*+ REBALANCE({problem.key}) */ * FROM skew_input"
    return lines(
        "# Before Spark 4, only SQL can give a hint its columns.",
        'df.createOrReplaceTempView("skew_input")',
        f"result = spark.sql({python(query)})",
    )


def plain_repartition(problem: Problem) -> Fix:
    count = even_partitions(problem)
    was = "1" if problem.finding.cause == "single_partition" else problem.key
    more_files = tr("A partitioned write can make {count} files in each folder.", count=count)
    return Fix(
        "repartition",
        tr("Use repartition({count}) in place of ({was})", count=count, was=was),
        tr("The rows are dealt evenly to {count} tasks.", count=count),
        joined([_APART, more_files]),
        seconds_saved=saving(
            problem, count, tasks=count, shuffles=int(problem.place.operator == "Coalesce")
        ),
        **resized(problem, "repartition", count),
    )


def finer_key(problem: Problem) -> Fix | None:
    if not problem.data.keys:
        return None
    count = even_partitions(problem)
    piece = f"pmod(xxhash64(to_json(struct(*))), {count})"
    by = python_columns([*problem.data.keys, "skew_piece"])
    return Fix(
        "finer_key",
        tr("Repartition by {key} and a finer column", key=problem.key),
        tr(
            "Each value of {key} is cut into {count} pieces. Any column with many values serves "
            "as well as the row's hash.",
            key=problem.key,
            count=count,
        ),
        _APART,
        pyspark=problem.pyspark(
            f'pieces = df.withColumn("skew_piece", F.expr({python(piece)}))',
            f'result = pieces.repartition({by}).drop("skew_piece")',
            imports=IMPORT_FUNCTIONS,
        ),
        sql=problem.sql(
            f"SELECT t.* FROM {problem.data.table()} t",
            "CROSS JOIN LATERAL (",
            f"  SELECT pmod(xxhash64(to_json(struct(t.*))), {count}) AS skew_piece)",
            f"DISTRIBUTE BY {problem.key}, skew_piece",
        ),
        seconds_saved=saving(problem, hashed_pieces(count, problem.partitions)),
    )


def break_ties(problem: Problem) -> Fix:
    """A sort's ranges cannot divide one value."""
    return Fix(
        "finer_key",
        tr("Sort by {key} and then by a unique column", key=problem.key),
        tr("A hot value can then span several ranges. The order by {key} holds.", key=problem.key),
        tr("The sort compares one more column."),
        seconds_saved=saving(problem, problem.partitions, tasks=problem.partitions),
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


def resize(problem: Problem) -> Fix | None:
    """The partitions are even, but too large or too small."""
    if not problem.total_bytes or problem.stage is None:
        return None
    count = max(partition_count(problem.total_bytes, problem.cores), problem.cores)
    method = "repartition" if count > problem.stage.tasks else "coalesce"
    total, now = show_bytes(problem.total_bytes), show_count(problem.stage.tasks)
    each = show_bytes(problem.total_bytes / count)
    fix = Fix(
        method,
        tr("Use {count} partitions in place of {now}", count=show_count(count), now=now),
        tr(
            "{total} makes partitions of about {each}, in whole waves on {cores} cores.",
            total=total,
            each=each,
            cores=problem.cores,
        ),
        tr("The number of output files changes too."),
        hive_conf={"hive.exec.reducers.bytes.per.reducer": str(TARGET_FILE_BYTES)},
    )
    if problem.is_rdd:
        return replace(fix, **resized(problem, method, count))
    if problem.by_user:  # the job names its own count, which no setting overrides
        keys = f", {python_columns(problem.data.keys)}" if problem.data.keys else ""
        code = problem.pyspark(f"result = df.repartition({count}{keys})", imports=IMPORT_FUNCTIONS)
        return replace(fix, kind="repartition", pyspark=code)
    if problem.is_stream:
        return None  # a checkpoint keeps the number of partitions that it began with
    # The setting serves every shuffle of the job, so it is only ever raised: AQE merges the rest.
    conf = {spark.AQE: "true", spark.COALESCE: "true"} if problem.conf.has(spark.COALESCE) else {}
    if method == "repartition":
        conf[spark.SHUFFLE_PARTITIONS] = str(max(count, problem.partitions))
    elif not conf or any(shuffle.regrouped for shuffle in problem.place.inputs):
        return None
    return replace(fix, kind="conf", conf=conf, **settings_snippet(conf))


def coalesce(problem: Problem) -> Fix | None:
    count = max(partition_count(problem.total_bytes or 0, problem.cores), problem.cores)
    if problem.stage is None or problem.is_rdd or count >= problem.stage.tasks:
        return None
    return Fix(
        "coalesce",
        tr("Merge this step's output with coalesce({count})", count=count),
        tr("Fewer tasks and files, with no further shuffle."),
        tr("All the work since the last shuffle runs in {count} tasks.", count=count),
        hive_conf={
            "hive.merge.mapredfiles": "true",
            "hive.merge.size.per.task": str(TARGET_FILE_BYTES),
        },
        **resized(problem, "coalesce", count),
    )


def resized(problem: Problem, method: str, count: int) -> Snippet:
    """Code that only calls `repartition` or `coalesce`."""
    frame = "pairs" if problem.is_rdd else "df"
    pyspark = lines(problem.data.in_python(frame), f"result = {frame}.{method}({count})")
    sql = problem.sql(hinted(problem, f"{method.upper()}({count})"))
    return Snippet(pyspark=pyspark, sql=None if problem.is_rdd else sql)


def hinted(problem: Problem, hint: str) -> str:
    return f"SELECT /*+ {hint} */ * FROM {problem.data.table()}"
