"""Fixes for a join whose condition makes Spark compare rows pairwise: an OR, or a range."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from airflow_skew.fixes.join_step import ALIASES, JoinStep
from airflow_skew.fixes.joins import join_title
from airflow_skew.fixes.partitions import even_partitions
from airflow_skew.fixes.problem import Problem
from airflow_skew.fixes.savings import saving
from airflow_skew.fixes.snippets import (
    IMPORT_FUNCTIONS,
    Snippet,
    columns_in,
    operands,
    python,
    split_outside_brackets,
)
from airflow_skew.model import Fix
from airflow_skew.model.text import tr

_MAX_TERMS = 8  # each reads both inputs again
_DISTANCE = re.compile(r"\(abs\(\((?P<difference>.+)\)\) <=? (?P<limit>\d{1,15}(\.\d{1,9})?)\)")


def union_of_joins(problem: Problem, join: JoinStep) -> Fix | None:
    if problem.place.condition_kind != "or" or join.left.keys:
        return None  # beside a key, the OR is not what makes the join slow
    terms = operands(join.condition or "", "OR") if join.is_sided else []
    if terms and not (1 < len(terms) <= _MAX_TERMS and all(map(_has_key, terms))):
        return None
    count, written, saved = even_partitions(problem), Snippet(), None
    if terms and join.how == "inner" and join.can_write:
        written = _as_union(join, terms, count)
        # A usual task does little but compare, which the keys end.
        stage = problem.stage
        spared = stage.task_seconds.median * stage.tasks if stage and stage.task_seconds else 0
        saved = saving(problem, count, tasks=count, shuffles=len(terms), spared_seconds=spared)
    return Fix(
        "union_of_joins",
        join_title(
            problem, tr("Join on each side of the OR apart, and add the results with UNION ALL")
        ),
        tr("Each join has a key, so a row meets its matches and not every row of the other side."),
        tr(
            "The inputs are read once for each join. A later join must skip the pairs of an "
            "earlier one, and an outer join must add its unmatched rows once, at the end."
        ),
        seconds_saved=saved,
        **written,
    )


def _has_key(term: str) -> bool:
    tests = operands(term, "AND")
    equalities = (split_outside_brackets(test[1:-1], " (=|<=>) ") for test in tests)
    return any(sorted(map(_side_of, pair)) == ["l", "r"] for pair in equalities)


def _as_union(join: JoinStep, terms: Sequence[str], count: int) -> Snippet:
    """A join for each term of an OR. A pair of rows comes from the first term that it meets."""
    tests = [
        f"{term} AND NOT coalesce({' OR '.join(terms[:index])}, false)" if index else term
        for index, term in enumerate(terms)
    ]
    side, frames, tables, hint = join.side, {}, join.tables, ""
    if built := join.built_side:
        frames[built], hint = f"F.broadcast({built})", f"BROADCAST({built[0]})"
        frames[side] = f"{frames.get(side, side)}.repartition({count})"
        tables[side] = f"(SELECT /*+ REPARTITION({count}) */ * FROM {tables[side]})"
    pyspark = join.pyspark(
        ALIASES,
        "conditions = [",
        *(f"    F.expr({python(test)})," for test in tests),
        "]",
        f"parts = [{join.python_join(frames)} for on in conditions]",
        "result = reduce(lambda a, b: a.union(b), parts)",
        imports=f"from functools import reduce\n\n{IMPORT_FUNCTIONS}",
    )
    selects = (replace(join, condition=test).select(tables, hint) for test in tests)
    return Snippet(pyspark=pyspark, sql=join.sql("\nUNION ALL\n".join(selects)))


def bin_range(problem: Problem, join: JoinStep) -> Fix | None:
    if problem.place.condition_kind != "range" or not join.can_split:
        return None
    written, saved = Snippet(), None
    if join.can_write and (band := _band(join)):
        written = _binned(join, *band)
        saved = saving(problem, problem.partitions, shuffles=1)  # for the other side's copies
    return Fix(
        "bin_range",
        join_title(problem, tr("Cut the range into bins, and add the bin to the join's key")),
        tr("A row is compared only with the rows in its bin. The condition stays as it is."),
        tr(
            "The other side's rows are copied to every bin that their range touches, so make a bin "
            "wider than a usual range. It gains nothing if the values crowd into one bin."
        ),
        seconds_saved=saved,
        **written,
    )


def _band(join: JoinStep) -> tuple[str, str, Decimal] | None:
    """The skewed side's value, the other side's and the limit, from `abs(a - b) < 9`.

    Only numbers have such a difference. Other ranges may be of dates or text, whose bins differ.
    """
    for test in operands(join.condition or "", "AND") if join.is_sided else ():
        found = _DISTANCE.fullmatch(test)
        values = split_outside_brackets(found["difference"], " - ") if found else []
        by_side = {_side_of(value): value for value in values}
        if found and len(values) == 2 and by_side.keys() == {"l", "r"} and Decimal(found["limit"]):
            return by_side[join.side[0]], by_side[join.other_side[0]], Decimal(found["limit"])
    return None


def _binned(join: JoinStep, own: str, others: str, distance: Decimal) -> Snippet:
    """For `abs(own - others) <= distance`. The other side's row goes to each bin that it can reach.

    The reach is twice the distance, which is more than any rounding can use up.
    """
    other, reach, width = join.other_side, f"{distance * 2:f}BD", f"{distance * 5:f}BD"
    own_bin, first, last = (
        f"bigint(floor({value} / {width}))"
        for value in (own, f"({others} - {reach})", f"({others} + {reach})")
    )
    bins, on = f"explode(sequence({first}, {last}))", f"{join.on} AND {own_bin} = skew_bin"
    return Snippet(
        pyspark=join.pyspark(
            ALIASES,
            f'{other} = {other}.withColumn("skew_bin", F.expr({python(bins)}))',
            f"on = F.expr({python(on)})",
            f'result = {join.python_join()}.drop("skew_bin")',
        ),
        sql=join.sql(join.select_with_columns({other: f"{bins} AS skew_bin"}, on)),
    )


def _side_of(sql: str) -> str:
    """`l` or `r`; anything else for an expression that reads both sides, or neither."""
    return "".join(sorted(set(columns_in(sql))))
