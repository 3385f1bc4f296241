"""`skew_join`: count the hot keys, then salt them, broadcast their matches, or isolate them."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Literal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import (
    AtomicType,
    DataType,
    DecimalType,
    DoubleType,
    IntegralType,
    LongType,
    StringType,
)

from airflow_skew.keys.engines.spark.columns import explained
from airflow_skew.model import InputError
from airflow_skew.remedies.arguments import (
    SALT,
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
    position_among,
    shuffle_partitions,
)
from airflow_skew.spark.joins import Side, can_split, join_type, keeps_unmatched, other_side
from airflow_skew.spark.sizing import MAX_BROADCAST_MATCHES, salt_factor, usual_partition

NULL_KEY = -2
_PRESENT = "_skew_present"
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
    if not (known := join_type(str(how))):
        raise InputError(f"how must be inner, left, right, full, semi or anti, not {how!r}")
    sides = SkewedJoin(left, right, left_names, known)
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


@dataclass(frozen=True)
class SkewedJoin:
    """A join seen as a skewed side and another side, whichever of them is on the left."""

    left: DataFrame
    right: DataFrame
    on: list[str]  # columns that both sides have
    how: str
    side: Side = "left"  # the skewed one

    @property
    def other_side(self) -> Side:
        return other_side(self.side)

    @property
    def skewed(self) -> DataFrame:
        return self.left if self.side == "left" else self.right

    @property
    def other(self) -> DataFrame:
        return self.right if self.side == "left" else self.left

    @property
    def keeps_other(self) -> bool:
        """Whether the other side's rows without a match are in the result."""
        return keeps_unmatched(self.how, self.other_side)

    def join(self, skewed: DataFrame, other: DataFrame) -> DataFrame:
        left, right = (skewed, other) if self.side == "left" else (other, skewed)
        return left.join(right, self.on, self.how)

    def join_salted(self, skewed: DataFrame, other: DataFrame) -> DataFrame:
        return replace(self, on=[*self.on, SALT]).join(skewed, other).drop(SALT)

    def position(self, values: Sequence[HotLiteral]) -> Column:
        """A row's position in `values`, COLD or NULL_KEY. Rows that match get the same one."""
        types = self.key_types
        key = [named(name).cast(kind) for name, kind in zip(self.on, types)]
        any_null = reduce(or_, (column.isNull() for column in key))
        return F.when(any_null, NULL_KEY).otherwise(position_among(key, types, values))

    @property
    def key_types(self) -> list[DataType]:
        return [self._compared_as(name) for name in self.on]

    def _compared_as(self, name: str) -> DataType:
        """The string '007' matches the number 7, so it must be hot when 7 is."""
        left, right = (df.select(named(name)) for df in (self.left, self.right))
        types = [df.schema[0].dataType for df in (left, right)]
        if types[0] == types[1]:
            return types[0]
        not_text = [kind for kind in types if not isinstance(kind, StringType)]
        if len(not_text) != 1:
            return left.union(right).schema[0].dataType
        if isinstance(not_text[0], IntegralType):
            return LongType()
        return DoubleType() if isinstance(not_text[0], DecimalType) else not_text[0]


def salt(sides: SkewedJoin, position: Column, factors: Sequence[int]) -> DataFrame:
    """One join, in which hot keys are cut into pieces and NULL keys are scattered."""
    factor = _factor(position, factors)
    pieces = F.when(position == NULL_KEY, 8 * shuffle_partitions(sides.skewed)).otherwise(factor)
    return sides.join_salted(with_salt(sides.skewed, pieces), with_copies(sides.other, factor))


def broadcast_hot(sides: SkewedJoin, position: Column, factors: Sequence[int]) -> DataFrame:
    """The hot keys' rows stay where they are, and their matches are sent to them."""
    return _in_parts(
        sides, position, bool(factors), lambda hot, other: sides.join(hot, F.broadcast(other))
    )


def isolate(sides: SkewedJoin, position: Column, factors: Sequence[int]) -> DataFrame:
    """The hot keys' rows get a salted join of their own."""
    factor = _factor(position, factors)

    def salted(hot: DataFrame, other: DataFrame) -> DataFrame:
        return sides.join_salted(with_salt(hot, factor), with_copies(other, factor))

    return _in_parts(sides, position, bool(factors), salted)


# Each returns the rows and the schema of the plain join. `position` is from `SkewedJoin.position`,
# and `factors` has the number of pieces for each hot value.
_STRATEGIES = {"salt": salt, "broadcast_hot": broadcast_hot, "isolate": isolate}


def _factor(position: Column, factors: Sequence[int]) -> Column:
    return F.array(*map(F.lit, [1, 1, *factors]))[position - NULL_KEY]


def _in_parts(
    sides: SkewedJoin,
    position: Column,
    any_hot: bool,
    join_hot: Callable[[DataFrame, DataFrame], DataFrame],
) -> DataFrame:
    """Cold keys take the plain join, hot keys `join_hot`, and NULL keys no join at all."""
    skewed, other = sides.skewed, sides.other
    parts = [sides.join(skewed.where(position == COLD), other.where(position == COLD))]
    # Spark plans a join with an empty side as a plain projection, which pads with NULLs.
    if keeps_unmatched(sides.how, sides.side):
        parts.append(sides.join(skewed.where(position == NULL_KEY), other.limit(0)))
    if sides.keeps_other:
        parts.append(sides.join(skewed.limit(0), other.where(position == NULL_KEY)))
    hot, hot_other = skewed.where(position >= 0), other.where(position >= 0)
    if any_hot and sides.keeps_other:
        # A copied or broadcast row may match in another task, so the unmatched are found apart.
        joined = join_hot(hot.withColumn(_PRESENT, F.lit(True)), hot_other)
        parts.append(joined.where(F.col(_PRESENT).isNotNull()).drop(_PRESENT))
        present = F.broadcast(hot.select(*map(named, sides.on)).distinct())
        parts.append(sides.join(skewed.limit(0), hot_other.join(present, sides.on, "anti")))
    elif any_hot:
        parts.append(join_hot(hot, hot_other))
    return reduce(lambda first, second: first.union(second), parts)


def with_salt(df: DataFrame, factor: Column) -> DataFrame:
    """Add SALT, from 0 to `factor` - 1.

    A retried task gets the same rows, but perhaps in another order. With rand() or a plain row
    number it would then salt them differently, and reducers that had read the first attempt would
    lose or repeat rows. A hash of the row is stable, but keeps identical rows together. So the
    salt comes from a row's position after a local sort by its content.
    """
    ordered = df.withColumn(SALT, F.when(factor > 1, _fingerprint(df))).sortWithinPartitions(SALT)
    salt = F.pmod(F.xxhash64(F.monotonically_increasing_id()), factor)
    return ordered.withColumn(SALT, salt.cast("int"))


def with_copies(df: DataFrame, factor: Column) -> DataFrame:
    """Repeat each row once for every salt."""
    return df.withColumn(SALT, F.explode(F.sequence(F.lit(0), factor - 1)))


def _fingerprint(df: DataFrame) -> Column:
    lowered = [name.lower() for name in df.columns]
    plain = [
        named(field.name)
        for field in df.schema
        if isinstance(field.dataType, AtomicType)
        and field.dataType.typeName() != "variant"
        and lowered.count(field.name.lower()) == 1
    ]
    # Spark's hash skips NULLs, so (1, NULL) and (NULL, 1) would tie. It refuses maps altogether.
    parts = [*plain, *(column.isNull() for column in plain)]
    if len(plain) < len(lowered):
        parts.append(F.to_json(F.struct("*")))
    return F.xxhash64(*parts)
