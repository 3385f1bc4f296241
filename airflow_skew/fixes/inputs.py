"""Fixes for input that is uneven before any shuffle."""

from __future__ import annotations

from dataclasses import replace

from airflow_skew.fixes.partitions import even_partitions, hinted, resized
from airflow_skew.fixes.problem import Problem
from airflow_skew.fixes.savings import saving, saving_after_reading
from airflow_skew.fixes.snippets import lines, python
from airflow_skew.model import Fix
from airflow_skew.model.text import tr

_COLUMNAR = ("parquet", "orc")
_JDBC_CONNECTIONS = 16


def split_files(problem: Problem) -> Fix | None:
    if problem.data.format == "jdbc" or problem.is_rdd or problem.is_stream:
        return None
    # It is the source that is rewritten, whatever the job goes on to make of it.
    problem = replace(problem, data=replace(problem.data, query=None, is_derived=False))
    count, table = even_partitions(problem), f"{problem.data.table()}_split"
    why = tr(
        "One task must read a gzip or zstd text file whole; Parquet, bzip2 and plain text split."
    )
    if problem.data.format in _COLUMNAR:
        why = tr("One task must read a row group whole.")
    return Fix(
        "split_input",
        tr("Store the input as {count} even Parquet files", count=count),
        tr("{why} Every later read is spread evenly.", why=why),
        tr("The rewrite itself is as uneven as before, so whoever makes the files should do it."),
        pyspark=problem.pyspark(
            f'df.repartition({count}).write.format("parquet").saveAsTable({python(table)})',
            f"result = spark.table({python(table)})",
        ),
        sql=problem.sql(
            f"CREATE TABLE {table} USING parquet AS {hinted(problem, f'REPARTITION({count})')};",
            f"SELECT * FROM {table}",
        ),
        seconds_saved=saving(problem, count, tasks=count),
    )


def jdbc_ranges(problem: Problem) -> Fix | None:
    if problem.data.format != "jdbc":
        return None
    count = min(max(problem.cores, problem.partitions, 4), _JDBC_CONNECTIONS)
    return Fix(
        "jdbc_bounds",
        tr("Cut the JDBC read at the data's quantiles"),
        tr(
            "lowerBound and upperBound make ranges of equal width; these {count} hold equal rows.",
            count=count,
        ),
        tr(
            "Up to {count} connections at once. Finding the cuts reads the column, so save them.",
            count=count,
        ),
        pyspark=lines(
            "# url, table, properties: as the job has them. column: an indexed whole number.",
            "values = spark.read.jdbc(url, table, properties=properties)",
            f"shares = [n / {count} for n in range(1, {count})]",
            "quantiles = values.approxQuantile(column, shares, 0.001)",
            "cuts = sorted({int(cut) for cut in quantiles}) or [0]",
            'ranges = [f"{column} < {cuts[0]} OR {column} IS NULL", f"{column} >= {cuts[-1]}"]',
            'ranges += [f"{column} >= {a} AND {column} < {b}" for a, b in zip(cuts, cuts[1:])]',
            "result = spark.read.jdbc(url, table, predicates=ranges, properties=properties)",
        ),
        seconds_saved=saving(problem, count, tasks=count),
    )


def spread_after_reading(problem: Problem) -> Fix:
    count = even_partitions(problem)
    return Fix(
        "repartition",
        tr("Repartition to {count} right after the read", count=count),
        tr("The read stays uneven, but the work that follows it is spread evenly."),
        tr("One more shuffle, which pays only if that work costs more than the read."),
        seconds_saved=saving_after_reading(problem, count),
        **resized(problem, "repartition", count),
    )
