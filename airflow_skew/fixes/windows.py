"""Fixes for a window, which sorts all of a key's rows in one task."""

from __future__ import annotations

from dataclasses import dataclass

from airflow_skew.fixes.partitions import even_partitions
from airflow_skew.fixes.problem import Problem, can_paste, python_values
from airflow_skew.fixes.savings import hashed_pieces, saving, saving_in_place
from airflow_skew.fixes.snippets import (
    function_of,
    group_by,
    named_calls,
    operand,
    python,
    python_call,
    qualified,
    split_outside_brackets,
)
from airflow_skew.model import Fix
from airflow_skew.model.text import tr
from airflow_skew.spark.settings import SHUFFLE_PARTITIONS

# The functions that remedies.two_phase_window takes for a window with an order.
RUNNING_FUNCTIONS = ("row_number", "rank", "dense_rank", "count", "sum", "min", "max")
_RUNNING_FRAMES = {
    "": "range",
    "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW": "range",
    "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW": "rows",
}
_WHOLE_FRAME = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
_PUT_IN_FUNCTIONS = "# Put in the job's own functions, and order_by if it has one."
_MAX_PIECES = 200  # each is a branch of one CASE


@dataclass(frozen=True)
class _Window:
    calls: tuple[str, ...]
    by: list[str]
    order_by: list[str]
    frame: str


def two_phase_window(problem: Problem) -> Fix | None:
    window = _window(problem)
    if window is None or not _has_two_phases(window):
        return None
    arguments = ["df", python(window.by), python(named_calls(window.calls))]
    if (values := python_values(problem.values)) and tuple(window.by) == problem.data.keys:
        arguments.append(f"hot_keys={python(values)}")
    factor = problem.values[0].factor if problem.values else even_partitions(problem)
    # It finds the hot values if it must, samples the order's bounds, and totals the pieces.
    passes = bool(window.by and not values) + bool(window.order_by) + 1
    saved = saving_in_place(problem, passes=passes)
    if window.order_by:
        partitions = problem.conf.value(SHUFFLE_PARTITIONS)
        saved = saving(problem, hashed_pieces(min(factor, _MAX_PIECES), partitions), passes=passes)
        arguments += [f"order_by={python(window.order_by)}", f"factor={min(factor, _MAX_PIECES)}"]
        arguments += ['frame="rows"'] if _RUNNING_FRAMES[window.frame] == "rows" else []
    rows = tr("each hot value of {key}", key=problem.key)
    rows = rows if window.by else tr("the table")
    return Fix(
        "two_phase",
        tr("Compute the window in two phases"),
        tr(
            "Many tasks each take a piece of {rows}, and the pieces' totals are joined back.",
            rows=rows,
        ),
        tr(
            "The input is read up to four times and must not change meanwhile: cache it if it is "
            "costly. It pays only with more cores than busy tasks."
        ),
        pyspark=problem.pyspark(
            None if problem.stage else _PUT_IN_FUNCTIONS,
            f"result = {python_call('two_phase_window', *arguments)}",
            imports="from airflow_skew.remedies import two_phase_window",
        ),
        sql=None if window.order_by else _joined_back(problem, window),
        seconds_saved=saved,
    )


def top_n(problem: Problem) -> Fix | None:
    window = _window(problem)
    if not window or window.calls != ("row_number()",):
        return None
    if "WindowGroupLimit" in problem.place.plan_path:
        return None  # Spark is doing this already
    by = f"PARTITION BY {', '.join(window.by)} " if window.by else ""
    number = f"row_number() OVER ({by}ORDER BY {', '.join(window.order_by)})"
    call = python_call("top_n_per_group", "df", python(window.by), python(window.order_by), "n=10")
    return Fix(
        "top_n",
        tr("If only the first rows are kept, drop the rest early"),
        tr("Each task keeps its own first rows, and only those meet in one task."),
        tr(
            "Only the first n rows of each group remain. The SQL form helps from Spark 3.5, for n "
            "up to 1,000."
        ),
        pyspark=problem.pyspark(
            f"result = {call}",
            imports="from airflow_skew.remedies import top_n_per_group",
        ),
        sql=problem.sql(
            f"SELECT * FROM (SELECT *, {number} AS n FROM {problem.data.table()})",
            "WHERE n <= 10",
        ),
        changes_result=True,
        seconds_saved=saving_in_place(problem),
    )


def finer_window(problem: Problem) -> Fix:
    single = problem.finding.cause == "single_partition"
    title = tr(
        "Partition the window by {key} and one more column, such as the day", key=problem.key
    )
    return Fix(
        "finer_key",
        tr("Give the window a PARTITION BY") if single else title,
        tr("The rows spread over that column's values."),
        tr("The functions start again at each value of that column."),
        changes_result=True,
    )


def _window(problem: Problem) -> _Window | None:
    """None unless every function is over the same window."""
    if problem.stage is None:
        return _Window(("count(*)",), list(problem.data.keys), [], _WHOLE_FRAME)
    functions = problem.place.functions
    parts = [split_outside_brackets(function, " OVER ") for function in functions]
    if not parts or not can_paste(problem.place, *functions) or any(len(p) != 2 for p in parts):
        return None
    clauses = [_clauses(specification[1:-1]) for _, specification in parts]
    frames = {frame for _, _, frame in clauses if frame}  # ranking functions have none
    if len(frames) > 1:
        return None
    return _Window(tuple(call for call, _ in parts), *clauses[0][:2], min(frames, default=""))


def _clauses(specification: str) -> tuple[list[str], list[str], str]:
    rest, *frame = split_outside_brackets(specification, "(?=(ROWS|RANGE) BETWEEN )")
    by, *order_by = split_outside_brackets(rest, "ORDER BY ")
    lists = by.removeprefix("PARTITION BY "), "".join(order_by)
    by_items, order_items = (split_outside_brackets(text, ",") if text else [] for text in lists)
    return by_items, order_items, "".join(frame)


def _has_two_phases(window: _Window) -> bool:
    if not window.order_by:
        return window.frame == _WHOLE_FRAME
    known = all(function_of(call) in RUNNING_FUNCTIONS for call in window.calls)
    return known and window.frame in _RUNNING_FRAMES


def _joined_back(problem: Problem, window: _Window) -> str:
    table, calls = problem.data.table(), named_calls(window.calls)
    keys = [f"{key} AS key_{number}" for number, key in enumerate(window.by)]
    totals = ", ".join([*keys, *(f"{call} AS {name}" for name, call in calls.items())])
    on = [f"{operand(qualified(key, 'l'))} <=> r.key_{n}" for n, key in enumerate(window.by)]
    return problem.sql(
        None if problem.stage else "-- Put in the job's own function.",
        "-- This helps once the totals are broadcast, or AQE splits the join." if on else None,
        f"SELECT l.*, {', '.join(f'r.{name}' for name in calls)}",
        f"FROM {table} l",
        f"JOIN (SELECT {totals} FROM {table}{group_by(window.by)}) r",
        f"  ON {' AND '.join(on)}" if on else None,
    )
