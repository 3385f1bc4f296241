"""Callers' SQL text: columns, sort orders and function calls.

Spark parses and resolves every piece. Text that it cannot take as one whole piece is refused.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Union

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, StructType

from airflow_skew.keys.engines.spark.columns import explained, resolve
from airflow_skew.keys.engines.spark.errors import explain_sql
from airflow_skew.model import InputError
from airflow_skew.spark.quoting import QUOTED, quote_name

Names = Union[str, Sequence[str]]

SALT = "_skew_salt"  # the column that cuts a key into pieces

_SORT = re.compile(r"(.+?)(?:\s+(asc|desc))?(?:\s+nulls\s+(first|last))?", re.I | re.S)
_CALL = re.compile(r"(\w+)\s*\(\s*(distinct\b)?(.*)\)", re.I | re.S)
_RANDOM = re.compile(r"\s*rand(om|n)?\(\d*\)\s*", re.I)
_STAR = re.compile(r"(^|[(,.]|\bdistinct)\s*\*\s*($|[,)]|except\b)", re.I)
_COUNT_STAR = re.compile(r"\s*count\s*\(\s*\*\s*\)\s*", re.I)


def names_in(argument: str, names: Names) -> list[str]:
    listed = list(names) if isinstance(names, (list, tuple)) else [names]
    if not all(isinstance(name, str) and name.strip() for name in listed):
        raise InputError(f"{argument} takes column names or SQL expressions as text, not {names!r}")
    return listed  # type: ignore[return-value]


def check_positive(argument: str, number: object) -> None:
    if isinstance(number, bool) or not isinstance(number, int) or number < 1:
        raise InputError(f"{argument} must be a whole number of 1 or more, not {number!r}")


def check_unreserved(*names: str) -> None:
    for name in names:
        if name.lower().startswith("_skew_"):
            raise InputError(f"rename the column {name}: names that start with _skew_ are reserved")


def named(name: str) -> Column:
    return F.col(quote_name(name))


def types_of(df: DataFrame, columns: Sequence[Column]) -> list[DataType]:
    return [field.dataType for field in df.select(*columns).schema]


def column_of(df: DataFrame, text: str, argument: str) -> Column:
    """A column's name, however odd, or else an expression with one fixed value for each row."""
    sql = resolve(df, text, argument)
    column = F.expr(text if text.lower() == sql.lower() else sql)
    check_no_star(sql)
    with explained(df, f"{argument} {text!r}"):
        # An aggregate takes nothing random, and no other aggregate, window or generator.
        df.agg(F.count(column)).schema  # noqa: B018 - Spark Connect analyses only when asked
    return column


def check_no_star(text: str) -> None:
    """It would take in the helpers' own columns too."""
    if _STAR.search(re.sub(QUOTED, "x", text)) and not _COUNT_STAR.fullmatch(text):
        raise InputError(f"cannot use {text!r}: name the columns in place of *")


@dataclass(frozen=True, eq=False)
class SortKey:
    column: Column
    descending: bool
    nulls_first: bool

    @property
    def order(self) -> Column:
        column = self.column
        if self.descending:
            return column.desc_nulls_first() if self.nulls_first else column.desc_nulls_last()
        return column.asc_nulls_first() if self.nulls_first else column.asc_nulls_last()


def sort_keys(df: DataFrame, order_by: Names, *, allow_random: bool = False) -> list[SortKey]:
    """Entries such as "ts DESC NULLS LAST". F.expr would read that DESC as an alias."""
    keys = []
    for text in names_in("order_by", order_by):
        parts = None if text in df.columns else _SORT.fullmatch(text.strip())
        sql, direction, nulls = parts.groups("") if parts else (text, "", "")
        is_random = allow_random and _RANDOM.fullmatch(sql)
        column = F.expr(sql) if is_random else column_of(df, sql, "order_by")
        descending = direction.lower() == "desc"
        nulls_first = nulls.lower() == "first" if nulls else not descending
        keys.append(SortKey(column, descending, nulls_first))
    return keys


@dataclass(frozen=True, eq=False)
class FunctionCall:
    function: str  # such as "sum" or "count distinct"
    arguments: list[Column]
    types: list[DataType]

    @property
    def column(self) -> Column:
        if self.function == "count distinct":
            return F.count_distinct(*self.arguments)
        return F.call_function(self.function, *self.arguments)


def parse_call(df: DataFrame, text: str, functions: Collection[str]) -> FunctionCall:
    """The call is built again from its parts, so nothing around or between them can be lost."""
    refusal = f"{text!r} cannot be computed in two phases: write one call of {', '.join(functions)}"
    call = _CALL.fullmatch(text.strip()) if isinstance(text, str) else None
    function = call[1].lower() + (" distinct" if call[2] else "") if call else ""
    if not call or function not in functions:
        raise InputError(refusal)
    check_no_star(text)
    inside = "1" if _COUNT_STAR.fullmatch(text) else call[3]
    if not inside.strip():
        return FunctionCall(function, [], [])
    try:
        # Of "sum(a) + sum(b)" this makes "struct(a) + sum(b)", which is no struct.
        packed = F.expr(f"struct({inside}\n)")
        [struct] = types_of(df, [packed])
    except AnalysisException as error:
        raise InputError(f"{refusal} ({explain_sql(error, df.columns, False)})") from None
    if not isinstance(struct, StructType):
        raise InputError(refusal)
    types = [field.dataType for field in struct]
    if len(types) == 1:
        return FunctionCall(function, [F.expr(inside)], types)
    numbered = StructType([StructField(f"_{index}", kind) for index, kind in enumerate(types)])
    return FunctionCall(function, [packed.cast(numbered)[name] for name in numbered.names], types)
