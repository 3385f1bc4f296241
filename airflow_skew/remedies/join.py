"""`skew_join`: read its arguments, count the hot keys, and choose a strategy."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_skew.keys.engines.spark.columns import explained
from airflow_skew.model import InputError
from airflow_skew.remedies.arguments import (
    Names,
    check_unreserved,
    column_of,
    named,
    names_in,
)
from airflow_skew.remedies.hot_values import (
    COLD,
    HotKeys,
    HotLiteral,
    hot_values,
    shuffle_partitions,
)
from airflow_skew.remedies.join_strategies import NULL_KEY, SkewedJoin, broadcast_hot, isolate, salt
from airflow_skew.spark.joins import Side, can_split, join_type, keeps_unmatched
from airflow_skew.spark.sizing import MAX_BROADCAST_MATCHES, salt_factor, usual_partition

_STRATEGIES = {"salt": salt, "broadcast_hot": broadcast_hot, "isolate": isolate}
_log = logging.getLogger("airflow_skew.remedies")


def skew_join(
    left: DataFrame,
    right: DataFrame,
    on: Names | Mapping[str, str],
    how: str = "inner",
    strategy: Literal["auto", "salt", "broadcast_hot", "isolate"] = "auto",
    *,
    hot_keys: HotKeys = None,
    side: Side | None = None,
) -> DataFrame:
    """The rows and schema of `left.join(right, on, how)`, with no task holding a whole hot key.

    :param on: names that both sides share, or a mapping from each left column or SQL expression
        to the right one. With a mapping the result keeps every column of both sides.
    :param hot_keys: values (tuples for a composite key), a mapping from value to salt factor, or a
        report or key profile. By default both sides are profiled. NULL need not be listed.
    :param side: the side that holds the hot keys' rows. By default they are counted to find out.

    The keys are counted right away, unless the arguments leave nothing to decide.
    """
    if strategy != "auto" and strategy not in _STRATEGIES:
        raise InputError(f"strategy must be auto, {', '.join(_STRATEGIES)}, not {strategy!r}")
    if side not in (None, "left", "right"):
        raise InputError(f"side must be 'left' or 'right', not {side!r}")
    left_names, right_names = _key_names(on)
    sides = SkewedJoin(left, right, left_names, _join_type(how))
    check_unreserved(*left.columns, *right.columns)
    if isinstance(on, Mapping):
        shared = [f"_skew_key_{index}" for index in range(len(on))]
        keyed = _with_key(left, shared, left_names), _with_key(right, shared, right_names)
        sides = SkewedJoin(*keyed, shared, sides.how)
    with explained(left, f"on={on!r}"):
        sides.join(sides.left, sides.right).schema  # noqa: B018 - Connect analyses only when asked
        sides.key_types  # noqa: B018
    if sides.how in ("semi", "anti"):
        # Only the right side's keys matter, and dropping their repeats ends any skew there.
        sides = replace(sides, right=sides.right.select(*map(named, sides.on)).distinct())
        side = "left"
    if strategy == "salt":
        side = _side_to_salt(sides.how, side)
    values = hot_values(hot_keys, [(left, left_names), (right, right_names)])
    joined = _join(sides, values, strategy, side)
    return joined.drop(*sides.on) if isinstance(on, Mapping) else joined


def _join_type(how: str) -> str:
    if known := join_type(str(how)):
        return known
    raise InputError(f"how must be inner, left, right, full, semi or anti, not {how!r}")


def _side_to_salt(how: str, side: Side | None) -> Side | None:
    """Decided by the join type alone, so that a job is never refused for one day's data."""
    if how == "full" or (side and not can_split(how, side)):
        raise InputError(
            f"strategy 'salt' cannot serve this {how} join: it would copy the rows of a side that "
            "the join keeps, and the copies would come out unmatched. Use 'isolate'"
        )
    return "left" if how == "left" else "right" if how == "right" else side


def _key_names(on: Names | Mapping[str, str]) -> tuple[list[str], list[str]]:
    if not isinstance(on, (str, list, tuple, Mapping)) or not on:
        raise InputError("on takes column names, or a mapping such as {'buyer_id': 'user_id'}")
    if isinstance(on, Mapping):
        return names_in("on", list(on)), names_in("on", list(on.values()))
    return names_in("on", on), names_in("on", on)


def _with_key(df: DataFrame, shared: Sequence[str], names: Sequence[str]) -> DataFrame:
    return df.withColumns({alias: column_of(df, name, "on") for alias, name in zip(shared, names)})


def _join(
    sides: SkewedJoin, values: list[HotLiteral], strategy: str, side: Side | None
) -> DataFrame:
    sized = all(value.factor for value in values) or (strategy == "broadcast_hot" and side)
    if strategy != "auto" and sized:
        sides = replace(sides, side=side or ("right" if sides.how == "right" else "left"))
        factors = [value.factor or 1 for value in values]
        return _STRATEGIES[strategy](sides, sides.position(values), factors)

    sizes = _count_rows(sides, values)
    sides = replace(sides, side=side or sizes.heavier_side(sides))
    factors = [value.factor or sizes.factor(sides, index) for index, value in enumerate(values)]
    hot = [index for index, factor in enumerate(factors) if factor > 1]
    if strategy == "auto":
        strategy = sizes.best_strategy(sides, hot)
        _log.info("skew_join: %s, for %d hot key(s) on the %s", strategy, len(hot), sides.side)
    if strategy == "plain":
        return sides.join(sides.skewed, sides.other)
    position = sides.position([values[index] for index in hot])
    return _STRATEGIES[strategy](sides, position, [factors[index] for index in hot])


@dataclass(frozen=True)
class _RowCounts:
    rows: Counter[tuple[Side, int]]  # shuffled, by side and by position among the hot values
    partitions: int

    @property
    def usual_partition(self) -> float:
        return usual_partition(self.rows["left", COLD] + self.rows["right", COLD], self.partitions)

    def heavier_side(self, sides: SkewedJoin) -> Side:
        hot = {place: rows for place, rows in self.rows.items() if place[1] != COLD}
        # In a tie, the side that the join keeps: every strategy serves that one.
        heaviest = max(hot, key=lambda place: (hot[place], place[0] == sides.how), default=None)
        return heaviest[0] if heaviest else sides.side

    def factor(self, sides: SkewedJoin, position: int) -> int:
        rows = self.rows[sides.side, position]
        output = rows * max(self.rows[sides.other_side, position], 1)
        return min(rows, salt_factor(output, self.usual_partition, self.partitions))

    def best_strategy(self, sides: SkewedJoin, hot: Sequence[int]) -> str:
        if not hot:
            nulls = self.rows["left", NULL_KEY] + self.rows["right", NULL_KEY]
            return "isolate" if nulls > self.usual_partition else "plain"
        if max(self.rows[sides.other_side, position] for position in hot) <= MAX_BROADCAST_MATCHES:
            return "broadcast_hot"
        return "isolate" if sides.keeps_other else "salt"


def _count_rows(sides: SkewedJoin, values: Sequence[HotLiteral]) -> _RowCounts:
    position = sides.position(values).alias("position")
    left = sides.left.select(F.lit("left").alias("side"), position)
    both = left.union(sides.right.select(F.lit("right"), position))
    rows = {
        (side, index): count
        for side, index, count in both.groupBy("side", "position").count().collect()
        if index != NULL_KEY or keeps_unmatched(sides.how, side)
    }
    return _RowCounts(Counter(rows), shuffle_partitions(sides.left))
