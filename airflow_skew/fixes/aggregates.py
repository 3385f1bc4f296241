"""Fixes for an aggregation that cannot combine a key's rows before the shuffle."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_skew.fixes.problem import Problem, can_paste
from airflow_skew.fixes.savings import hashed_pieces, hot_readers, saving, saving_in_place
from airflow_skew.fixes.snippets import (
    IMPORT_FUNCTIONS,
    Snippet,
    arguments_of,
    function_of,
    group_by,
    named_calls,
    python,
    python_call,
    python_columns,
    split_outside_brackets,
)
from airflow_skew.model import Fix
from airflow_skew.model.text import tr
from airflow_skew.spark.quoting import PLAIN_NAME

_PIECES = 32
_HIVE = {"hive.map.aggr": "true", "hive.groupby.skewindata": "true"}
_TWO_PHASES = tr("Aggregate in two phases")
_PIECE = f"pmod(spark_partition_id(), {_PIECES})"
# How the pieces' values become the group's, with {} for the pieces' column.
_MERGES = {
    "count": "coalesce(sum({}), 0)",
    "sum": "sum({})",
    "min": "min({})",
    "max": "max({})",
    "collect_list": "flatten(collect_list({}))",
    "collect_set": "array_distinct(flatten(collect_list({})))",
}


def drop_repartition(problem: Problem) -> Fix | None:
    if not problem.by_user:
        return None
    calls = _calls(problem)
    return Fix(
        "drop_repartition",
        tr("Remove the repartition by {key} before the grouping", key=problem.key),
        tr("Spark can then combine each task's rows before it shuffles them."),
        tr("It gains little for lists and for pandas functions."),
        seconds_saved=saving_in_place(problem) if all(map(_shrinks, calls)) and calls else None,
        **(_one_phase(problem, calls) if calls else Snippet()),
    )


def two_phase_aggregate(problem: Problem) -> Fix | None:
    calls = _calls(problem)
    if not calls or not all(
        function_of(call) in _MERGES and "DISTINCT" not in call for call in calls
    ):
        return None
    effect = tr(
        "{pieces} tasks each reduce a piece of a hot group, and one merges their results.",
        pieces=_PIECES,
    )
    risk = tr(
        "One more shuffle. Spark's own sum, count, min, max and avg need none of this: it is for "
        "functions that cannot combine early, such as a pandas UDF."
    )
    title = _TWO_PHASES
    if problem.operation is None:
        title = tr("For a grouping: aggregate in two phases")
    elif any(function_of(call) == "collect_list" for call in calls):
        title = tr("Collect in two phases, and shrink each piece in between")
        risk = tr(
            "One more shuffle. It gains nothing until the job's own filter, slice or distinct is "
            "applied to `pieces`: a whole list is still one row in one task."
        )
    saved = saving(problem, _pieces(problem) if all(map(_shrinks, calls)) else 1, shuffles=1)
    written = _phases(problem, calls, merge=True)
    return Fix("two_phase", title, effect, risk, hive_conf=_HIVE, seconds_saved=saved, **written)


def lists_in_pieces(problem: Problem) -> Fix | None:
    calls = _calls(problem)
    if not calls or any(function_of(call) != "collect_list" for call in calls):
        return None
    return Fix(
        "pieces",
        tr("Keep a hot group's list as several rows"),
        tr(
            "No task holds a whole hot group: its elements are in up to {pieces} rows.",
            pieces=_PIECES,
        ),
        tr("No element is lost, but whatever reads the result must allow several rows a key."),
        changes_result=True,
        seconds_saved=saving(problem, _pieces(problem)),
        **_phases(problem, calls, merge=False),
    )


def own_function_in_phases(problem: Problem) -> Fix | None:
    """The function is the job's own, so only its author can cut it in two."""
    if two_phase_aggregate(problem) or any(map(_approximation, _calls(problem))):
        return None
    return Fix(
        "two_phase",
        _TWO_PHASES,
        tr(
            "Group by {key} and {piece} first, then merge the results by {key}.",
            key=problem.key,
            piece=_PIECE,
        ),
        tr(
            "Only for functions whose partial results can be merged. Distinct counts and averages "
            "cannot simply be added up; airflow_skew.remedies.two_phase_aggregate does those."
        ),
        hive_conf=_HIVE,
        seconds_saved=saving(problem, _pieces(problem), shuffles=1),
    )


def approximate(problem: Problem) -> Fix | None:
    calls = _calls(problem)
    if not any(map(_approximation, calls)):
        return None
    return Fix(
        "approximate",
        tr("Use approximate functions"),
        tr("Each task sends a small sketch of a group in place of its values."),
        tr(
            "A distinct count, which stands in for a set whose size is all you need, has a "
            "standard error of 2%. A percentile is within 0.01% of its rank."
        ),
        changes_result=True,
        seconds_saved=saving_in_place(problem),
        **_one_phase(problem, [_approximation(call) or call for call in calls]),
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


def _calls(problem: Problem) -> tuple[str, ...]:
    if problem.stage is None:
        return ("count(*)",)
    known = problem.data.keys or problem.finding.cause == "single_partition"
    return (
        problem.place.functions
        if known and can_paste(problem.place, *problem.place.functions)
        else ()
    )


def _shrinks(call: str) -> bool:
    """A list's pieces are as large as its rows, and still meet in one task."""
    return function_of(call) != "collect_list"


def _pieces(problem: Problem) -> float:
    return hashed_pieces(min(_PIECES, hot_readers(problem)), problem.partitions)


def _approximation(call: str) -> str | None:
    function, arguments = function_of(call), split_outside_brackets(arguments_of(call), ",")
    distinct = function == "count" and arguments[0].startswith("DISTINCT ")
    if (distinct or function == "collect_set") and len(arguments) == 1:
        return f"approx_count_distinct({arguments[0].removeprefix('DISTINCT ')}, 0.02)"
    # Spark prints a percentile's weight, which the approximate function has no place for.
    if function == "percentile" and len(arguments) > 1 and arguments[2:3] in ([], ["1"]):
        return f"percentile_approx({arguments[0]}, {arguments[1]}, 10000)"
    return None


def _one_phase(problem: Problem, calls: Sequence[str]) -> Snippet:
    keys, columns = problem.data.keys, _aliased(calls)
    return Snippet(
        pyspark=problem.pyspark(
            f"result = {_grouped('df', keys, columns)}", imports=IMPORT_FUNCTIONS
        ),
        sql=problem.sql(_select(problem.data.table(), keys, columns)),
    )


def _phases(problem: Problem, calls: Sequence[str], *, merge: bool) -> Snippet:
    keys = {
        key if PLAIN_NAME.fullmatch(key) else f"key_{n}": key
        for n, key in enumerate(problem.data.keys, 1)
    }
    first = [*(key if name == key else f"{key} AS {name}" for name, key in keys.items()), "piece"]
    partial = _aliased(calls)
    final = [
        f"{_MERGES[function_of(call)].format(name)} AS {name}"
        for name, call in named_calls(calls).items()
    ]
    pieces = _grouped("cut", first, partial)
    rows = f"(SELECT *, {_PIECE} AS piece FROM {problem.data.table()})"
    query = (
        f"SELECT {', '.join([*first, *partial])}\nFROM {rows}{group_by([*keys.values(), 'piece'])}"
    )
    steps = [f"result = {pieces}"]
    if merge:
        steps = [f"pieces = {pieces}", f"result = {_grouped('pieces', list(keys), final)}"]
        query = _select(f"(\n{query}) pieces", list(keys), final)
    return Snippet(
        pyspark=problem.pyspark(
            None if problem.stage else "# Put in the job's own function.",
            f'cut = df.withColumn("piece", F.expr({python(_PIECE)}))',
            *steps,
            imports=IMPORT_FUNCTIONS,
        ),
        sql=problem.sql(None if problem.stage else "-- Put in the job's own function.", query),
    )


def _aliased(calls: Sequence[str]) -> list[str]:
    return [f"{call} AS {name}" for name, call in named_calls(calls).items()]


def _grouped(frame: str, keys: Sequence[str], columns: Sequence[str]) -> str:
    grouped = f"{frame}.groupBy({python_columns(keys)}).agg"
    return python_call(grouped, *(f"F.expr({python(column)})" for column in columns))


def _select(table: str, keys: Sequence[str], columns: Sequence[str]) -> str:
    return f"SELECT {', '.join([*keys, *columns])}\nFROM {table}{group_by(keys)}"
