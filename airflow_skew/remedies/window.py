"""Window functions over a hot key, or over no key at all, without one task sorting every row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, Literal

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DecimalType, StructType

from airflow_skew.keys.engines.spark.columns import explained
from airflow_skew.model import InputError
from airflow_skew.remedies.arguments import (
    FunctionCall,
    Names,
    SortKey,
    check_no_star,
    check_positive,
    check_unreserved,
    column_of,
    names_in,
    parse_call,
    sort_keys,
    types_of,
)
from airflow_skew.remedies.hot_values import (
    COLD,
    HotKeys,
    HotLiteral,
    hot_values,
    position_among,
    shuffle_partitions,
)
from airflow_skew.spark.quoting import sql_string

_RANKS = ("row_number", "rank", "dense_rank")
_RUNNING = (*_RANKS, "count", "sum", "min", "max")
_HOT, _PIECE, _LEAD = "_skew_hot", "_skew_piece", "_skew_lead"
_SAMPLE_ROWS, _SAMPLE_ROWS_A_PIECE = 10_000, 100
_LEAST_SAMPLED, _MAX_FOUND = 10, 50  # of the hot keys that a sample shows
_MAX_DIGITS = 38


def two_phase_window(
    df: DataFrame,
    by: Names,
    columns: Mapping[str, str],
    *,
    order_by: Names = (),
    frame: Literal["range", "rows"] = "range",
    hot_keys: HotKeys = None,
    factor: int = 32,
) -> DataFrame:
    """`df` and, for each of `columns`, its SQL `OVER (PARTITION BY by ORDER BY order_by)`.

    :param by: may be empty, for a window over all rows.
    :param columns: each new column's name and its SQL. With `order_by`, one call of row_number,
        rank, dense_rank, or a running count, sum, min or max. Without it, any aggregate.
    :param frame: "range" is SQL's default, in which rows that tie share a running value.
    :param hot_keys: values, a report or a key profile. By default a sample finds them.
    :param factor: the pieces that each hot key's rows are cut into.

    `df` is read more than once, first right away, so it must give the same rows each time.
    """
    check_positive("factor", factor)
    if frame not in ("range", "rows"):
        raise InputError(f"frame must be 'range' or 'rows', not {frame!r}")
    check_unreserved(*df.columns, *columns)
    # Spark would replace `amount` with a new column named `Amount`.
    new = {name.lower() for name in columns} - {name.lower() for name in df.columns}
    if not columns or len(new) < len(columns):
        raise InputError(f"columns must name one or more new columns, not {list(columns)}")
    names, order = names_in("by", by), sort_keys(df, order_by)
    group = [column_of(df, name, "by") for name in names]
    calls = {name: parse_call(df, sql, _RUNNING) for name, sql in columns.items()} if order else {}
    kinds = _plain_types(df, group, order, columns)
    lead = _leading_value(df, order[0].column) if order else F.lit(0)
    size, sample = factor * _SAMPLE_ROWS_A_PIECE, None
    if names and hot_keys is None:  # one pass finds both the hot keys and where to cut them
        sample = _sample(df, [*group, lead], max(size, _SAMPLE_ROWS))
        common = _common([row[:-1] for row in sample], shuffle_partitions(df))
        values, sample = list(map(HotLiteral, common)), [r for r in sample if r[:-1] in common]
    else:
        values = hot_values(hot_keys, [(df, names)]) if names else [HotLiteral(())]
    marked = df.withColumn(_HOT, position_among(group, types_of(df, group), values))
    if not order:
        return _whole_groups(marked, group, columns)
    if sample is None:
        sample = _sample(marked.where(F.col(_HOT) != COLD), [lead], size)
    leads = [row[-1] for row in sample if row[-1] is not None]
    step = max(1, ceil(len(leads) / factor))
    pieces = _with_piece(marked, order[0], lead, leads[step::step])
    return _running(pieces, group, order, calls, kinds, frame)


def _plain_types(
    df: DataFrame, group: Sequence[Column], order: Sequence[SortKey], columns: Mapping[str, str]
) -> list[DataType]:
    """What Spark refuses as a plain window is refused here too."""
    window = Window.partitionBy(*group).orderBy(*(key.order for key in order))
    for sql in columns.values():
        check_no_star(sql)
    with explained(df, f"columns {dict(columns)}"):
        return types_of(df, [F.expr(sql).over(window) for sql in columns.values()])


def _whole_groups(df: DataFrame, group: Sequence[Column], columns: Mapping[str, str]) -> DataFrame:
    """Hot groups are aggregated, which combines rows before the shuffle, and joined back."""
    hot, cold = df.where(F.col(_HOT) != COLD), df.where(F.col(_HOT) == COLD)
    window = Window.partitionBy(*group, _HOT)
    windowed = cold.withColumns({name: F.expr(text).over(window) for name, text in columns.items()})
    totals = hot.groupBy(_HOT).agg(*(F.expr(text).alias(name) for name, text in columns.items()))
    return windowed.drop(_HOT).union(hot.join(F.broadcast(totals), _HOT).drop(_HOT))


def _leading_value(df: DataFrame, value: Column) -> Column:
    """Structs and arrays sort by their first part first."""
    [kind] = types_of(df, [value])
    if isinstance(kind, ArrayType):
        return _leading_value(df, F.get(value, 0))
    return _leading_value(df, value[kind.names[0]]) if isinstance(kind, StructType) else value


def _sample(df: DataFrame, columns: Sequence[Column], size: int) -> list[tuple[Any, ...]]:
    """Random rows in the order of the last column. As text: Python cannot hold every date."""
    rows = df.select(*(column.alias(f"c{n}") for n, column in enumerate(columns)))
    drawn = rows.orderBy(F.rand(0)).limit(size).sortWithinPartitions(rows.columns[-1])
    shown = (name if kind == "binary" else f"CAST({name} AS STRING)" for name, kind in rows.dtypes)
    return [
        tuple(bytes(part) if isinstance(part, bytearray) else part for part in row)
        for row in drawn.selectExpr(*shown).collect()
    ]


def _common(keys: Sequence[tuple[Any, ...]], partitions: int) -> list[tuple[Any, ...]]:
    """Those that fill a partition by themselves."""
    least = max(len(keys) / partitions, _LEAST_SAMPLED)
    return [key for key, rows in Counter(keys).most_common(_MAX_FOUND) if rows >= least]


def _with_piece(df: DataFrame, first: SortKey, lead: Column, bounds: Sequence[Any]) -> DataFrame:
    """Number ranges of the first sort key in order. Ties share a piece; cold rows are all in 0.

    Any bounds give the right result; even ones also give even pieces. They are searched in halving
    steps, because one CASE over all of them makes more code than the JVM will compile.
    """
    texts = [f"X'{b.hex()}'" if isinstance(b, bytes) else sql_string(b) for b in bounds]
    [kind] = types_of(df, [lead])
    array = F.expr(f"try_cast(array({', '.join(texts)}) AS array<{kind.simpleString()}>)")
    found = df.withColumns({_LEAD: lead, _PIECE: F.lit(0)})
    for step in (2**power for power in reversed(range(len(bounds).bit_length()))):
        is_past = F.col(_LEAD) >= F.get(array, F.col(_PIECE) + (step - 1))
        found = found.withColumn(_PIECE, F.col(_PIECE) + F.when(is_past, step).otherwise(0))
    edge = len(bounds) + 1
    piece = (
        F.when(F.col(_HOT) == COLD, 0)
        .when(first.column.isNull(), -edge if first.nulls_first else edge)
        .otherwise(-F.col(_PIECE) if first.descending else F.col(_PIECE))
    )
    return found.withColumn(_PIECE, piece).drop(_LEAD)


def _running(
    df: DataFrame,
    group: Sequence[Column],
    order: Sequence[SortKey],
    calls: Mapping[str, FunctionCall],
    kinds: Sequence[DataType],
    frame: str,
) -> DataFrame:
    """Compute within each piece, then add what the earlier pieces of the group amount to."""
    ranking = Window.partitionBy(*group, _PIECE).orderBy(*(key.order for key in order))
    framed = ranking.rowsBetween(Window.unboundedPreceding, 0) if frame == "rows" else ranking
    earlier = Window.partitionBy(_HOT).orderBy(_PIECE).rowsBetween(Window.unboundedPreceding, -1)
    local, totals, carried, finished = {}, [], {}, {}
    for index, ((name, call), kind) in enumerate(zip(calls.items(), kinds)):
        own, carry = f"_skew_own_{index}", f"_skew_carry_{index}"
        local[own] = call.column.over(ranking if call.function in _RANKS else framed)
        totals.append(_piece_total(call, order).alias(carry))
        merge = call.function if call.function in ("min", "max") else "sum"
        carried[carry] = F.call_function(merge, F.col(carry)).over(earlier).cast(kind)
        finished[name] = _combine(call.function, F.col(own), F.col(carry), kind).cast(kind)
    carries = df.where(F.col(_HOT) != COLD).groupBy(_HOT, _PIECE).agg(*totals).withColumns(carried)
    # Joined after the window, so that the shuffle and the sort need not carry the totals.
    joined = df.withColumns(local).join(F.broadcast(carries), [_HOT, _PIECE], "left")
    return joined.withColumns(finished).drop(_HOT, _PIECE, *local, *carried)


def _piece_total(call: FunctionCall, order: Sequence[SortKey]) -> Column:
    if call.function == "dense_rank":
        return F.count_distinct(F.struct(*(key.column for key in order)))
    return F.count(F.lit(1)) if call.function in _RANKS else call.column


def _combine(function: str, local: Column, carry: Column, kind: DataType) -> Column:
    if function in ("min", "max"):
        return F.least(local, carry) if function == "min" else F.greatest(local, carry)
    if isinstance(kind, DecimalType) and kind.precision == _MAX_DIGITS:
        raise InputError(
            f"Spark rounds or overflows when it adds two {kind.simpleString()} sums: "
            "cast the summed value to a decimal of at most 27 digits"
        )
    if function == "sum":
        return F.coalesce(local + carry, local, carry)
    return local + F.coalesce(carry, F.lit(0))
