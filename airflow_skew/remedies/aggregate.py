"""Aggregations in which no task has to see all of a group's rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType, LongType

from airflow_skew.keys.engines.spark.columns import explained
from airflow_skew.model import InputError
from airflow_skew.remedies.arguments import (
    SALT,
    FunctionCall,
    Names,
    check_positive,
    check_unreserved,
    column_of,
    names_in,
    parse_call,
    sort_keys,
)

_FUNCTIONS = ("sum", "count", "min", "max", "avg", "count distinct")
_RANK = "_skew_rank"


@dataclass(frozen=True, eq=False)
class _Phases:
    split_by: Column | None  # what cuts a group into pieces; None leaves it whole
    partial: list[Column]
    final: Column


def two_phase_aggregate(
    df: DataFrame, by: Names, columns: Mapping[str, str], *, factor: int = 32
) -> DataFrame:
    """The rows and schema of `df.groupBy(by).agg(...)`, from `factor` pieces of each group.

    :param columns: each output column's name and its SQL: one call of sum, count, min, max, avg or
        count(DISTINCT ...), such as `{"total": "sum(price * quantity)"}`.
    """
    check_positive("factor", factor)
    if not columns:
        raise InputError("columns is empty: name an aggregate, such as {'rows': 'count(*)'}")
    check_unreserved(*df.columns)
    calls = [parse_call(df, text, _FUNCTIONS) for text in columns.values()]
    group = [column_of(df, name, "by") for name in names_in("by", by)]
    with explained(df, f"columns {dict(columns)}"):
        plain = df.groupBy(*group).agg(*(F.expr(sql).alias(n) for n, sql in columns.items())).schema
    types = [field.dataType for field in plain.fields[len(group) :]]
    # A row's input partition is the same on a retry, in whatever order the rows come.
    by_input = F.spark_partition_id()
    phases = [_phases(call, types[i], f"_skew_{i}", by_input) for i, call in enumerate(calls)]

    keys, pieces = {f"_skew_key_{i}": column for i, column in enumerate(group)}, []
    for split_by in {id(phase.split_by): phase.split_by for phase in phases}.values():
        salt = F.lit(0) if split_by is None else F.pmod(F.hash(split_by), F.lit(factor))
        partial = [c for phase in phases if phase.split_by is split_by for c in phase.partial]
        pieces.append(df.withColumns({**keys, SALT: salt}).groupBy(*keys, SALT).agg(*partial))
    merged = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), pieces)
    # Spark marks a column that has no alias, and refuses to store it in a view.
    finals = (phase.final.cast(types[i]).alias(f"_skew_{i}") for i, phase in enumerate(phases))
    return merged.groupBy(*keys).agg(*finals).toDF(*plain.names)


def _phases(call: FunctionCall, result: DataType, name: str, by_input: Column) -> _Phases:
    function, partial, counted = call.function, [call.column.alias(name)], F.sum(name)
    if function == "count":
        return _Phases(by_input, partial, F.coalesce(counted, F.lit(0)))
    if function == "count distinct":
        # Equal values must share a piece. Under a collation they may hash differently.
        collated = any(" collate " in kind.simpleString() for kind in call.types)
        split_by = None if collated else F.struct(*call.arguments)
        return _Phases(split_by, partial, F.coalesce(counted, F.lit(0)))
    if function in ("min", "max") or (function == "sum" and result in (LongType(), DoubleType())):
        return _Phases(by_input, partial, F.call_function(function, F.col(name)))
    if function == "avg" and result == DoubleType():
        value = call.arguments[0].cast("double")
        partial = [F.sum(value).alias(name), F.count(value).alias(f"{name}_rows")]
        return _Phases(by_input, partial, F.try_divide(F.sum(name), F.sum(f"{name}_rows")))
    # Decimals and intervals round and overflow differently in two steps, so Spark's own function
    # is used. It too combines rows before the shuffle.
    return _Phases(None, partial, F.max(name))


def top_n_per_group(df: DataFrame, by: Names, order_by: Names, n: int) -> DataFrame:
    """Each group's first `n` rows, as `row_number() <= n` gives them, ties broken arbitrarily.

    :param order_by: entries such as "amount DESC".
    """
    check_positive("n", n)
    check_unreserved(*df.columns)
    group = [column_of(df, name, "by") for name in names_in("by", by)]
    keys = sort_keys(df, order_by, allow_random=True)
    if not keys:
        raise InputError("order_by is empty: say which rows come first, such as 'amount DESC'")
    # Computed once, so that a random order is the same in both phases.
    values = {f"_skew_order_{index}": key.column for index, key in enumerate(keys)}
    order = [replace(key, column=F.col(name)).order for name, key in zip(values, keys)]

    def first_rows(rows: DataFrame, *within: Column) -> DataFrame:
        rank = F.row_number().over(Window.partitionBy(*within).orderBy(*order))
        return rows.withColumn(_RANK, rank).where(F.col(_RANK) <= n).drop(_RANK)

    with explained(df, f"order_by {order_by!r}"):
        marked = df.withColumns({**values, SALT: F.spark_partition_id()})
        return first_rows(first_rows(marked, *group, F.col(SALT)), *group).drop(SALT, *values)


def approximate_distinct(
    df: DataFrame, by: Names, column: str, *, relative_error: float = 0.05
) -> DataFrame:
    """Each group's estimated distinct count of `column`, which is not the exact one.

    Adds `estimate`, and `estimate_low` and `estimate_high`: two standard errors either side, so
    that the true count is between them for about 95% of groups.

    :param relative_error: the standard error, as a share of the count.
    """
    if not 0.001 <= relative_error <= 0.25:
        raise InputError(f"relative_error must be from 0.001 to 0.25, not {relative_error!r}")
    group = [column_of(df, name, "by") for name in names_in("by", by)]
    estimate = F.approx_count_distinct(column_of(df, column, "column"), relative_error)
    return df.groupBy(*group).agg(
        estimate.alias("estimate"),
        F.floor(estimate / (1 + 2 * relative_error)).alias("estimate_low"),
        F.ceil(estimate / (1 - 2 * relative_error)).alias("estimate_high"),
    )
