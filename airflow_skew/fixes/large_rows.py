"""Fixes for a few rows that are much work by themselves: huge arrays, or huge values."""

from __future__ import annotations

from airflow_skew.fixes.partitions import even_partitions
from airflow_skew.fixes.problem import Problem, can_paste
from airflow_skew.fixes.savings import saving_after_reading
from airflow_skew.fixes.snippets import (
    IMPORT_FUNCTIONS,
    Snippet,
    arguments_of,
    function_of,
    python,
)
from airflow_skew.model import Fix
from airflow_skew.model.text import show_count, tr
from airflow_skew.spark.quoting import PLAIN_NAME

_SLICEABLE = ("explode", "explode_outer", "inline", "inline_outer")
_SLICE = 100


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
