"""Fixes for keys whose values are themselves at fault."""

from __future__ import annotations

import math

from airflow_skew.fixes.join_step import JoinStep
from airflow_skew.fixes.problem import Problem, matches_any, show_values
from airflow_skew.fixes.savings import saving
from airflow_skew.fixes.snippets import IMPORT_FUNCTIONS, Snippet, lines, operand, python, sql_head
from airflow_skew.model import Fix
from airflow_skew.model.text import show_count, tr


def fix_source(problem: Problem) -> Fix | None:
    if not (dirty := problem.dirty_values):
        return None
    condition, shown = matches_any(problem.data.key_sql(), dirty), show_values(dirty)
    rows = show_count(sum(value.rows for value in dirty))
    return Fix(
        "fix_source",
        tr("Find out why {key} is {shown} at the source", key=problem.key, shown=shown),
        tr(
            "{rows} rows have no real key. Mending that cures every job that reads them. The "
            "snippet shows some.",
            rows=rows,
        ),
        tr("Rows that gain a real key will start to match."),
        changes_result=True,
        **_rows_where(problem, condition, limit=20),
    )


def drop_rows(problem: Problem) -> Fix | None:
    if not (dirty := problem.dirty_values):
        return None
    condition, shown = f"NOT ({matches_any(problem.data.key_sql(), dirty)})", show_values(dirty)
    rows = show_count(sum(value.rows for value in dirty))
    return Fix(
        "filter",
        tr(
            "If the business allows, first drop the rows where {key} is {shown}",
            key=problem.key,
            shown=shown,
        ),
        tr("{rows} rows are never shuffled.", rows=rows),
        tr("They are missing from the result and its totals."),
        changes_result=True,
        seconds_saved=saving(problem, math.inf) if len(dirty) == len(problem.values) else None,
        **_rows_where(problem, condition),
    )


def one_row_a_key(problem: Problem, join: JoinStep) -> Fix | None:
    """An explosion often means that one side should have been unique."""
    other = join.input(join.other_side)
    if not other.keys:
        return None
    keys, table = ", ".join(other.keys), other.table()
    return Fix(
        "deduplicate",
        tr(
            "If {table} should have one row for each {keys}, remove its repeats",
            table=other.source_name or table,
            keys=keys,
        ),
        tr(
            "The join then gives at most one row for each row of the other side. The snippet "
            "lists the worst repeats."
        ),
        tr("You must choose which repeat to keep."),
        sql=lines(
            sql_head({table: other}),
            f"SELECT {keys}, count(*) AS repeats FROM {table}",
            f"GROUP BY {keys} HAVING repeats > 1 ORDER BY repeats DESC LIMIT 20",
        ),
        changes_result=True,
    )


def normalise(problem: Problem) -> Fix:
    expression, written = f"lower(trim({problem.key}))", Snippet()
    if len(problem.data.keys) == 1:
        pyspark = f'result = df.withColumn("clean_key", F.expr({python(expression)}))'
        written = Snippet(
            pyspark=problem.pyspark(pyspark, imports=IMPORT_FUNCTIONS),
            sql=problem.sql(f"SELECT *, {expression} AS clean_key FROM {problem.data.table()}"),
        )
    return Fix(
        "normalise",
        tr("Trim and lower-case {key}, on both sides of a join", key=problem.key),
        tr("Values that differ only so become one, and match."),
        tr("The merged value is hotter: check the new key."),
        changes_result=True,
        **written,
    )


def align_types(problem: Problem, join: JoinStep) -> Fix | None:
    if not join.casts:
        return None
    cast = join.casts[0]
    failed = (
        f"{operand(cast.column)} IS NOT NULL AND try_cast({cast.column} AS {cast.to_type}) IS NULL"
    )
    rows = show_count(cast.failed_rows)
    return Fix(
        "fix_source",
        tr(
            "Store {column} as {to_type}, as the other side does",
            column=cast.column,
            to_type=cast.to_type,
        ),
        tr(
            "No cast can then fail or make NULLs. {rows} rows do not fit; the snippet shows some.",
            rows=rows,
        ),
        tr("Those rows need a real key, or another home."),
        changes_result=bool(cast.failed_rows),
        **_rows_where(problem, failed, limit=20),
    )


def _rows_where(problem: Problem, condition: str, limit: int | None = None) -> Snippet:
    pyspark = f"result = df.where({python(condition)})"
    sql = f"SELECT * FROM {problem.data.table()} WHERE {condition}"
    if limit:
        pyspark, sql = f"{pyspark}.limit({limit})", f"{sql} LIMIT {limit}"
    return Snippet(pyspark=problem.pyspark(pyspark), sql=problem.sql(sql))
