"""Users' keys and conditions as SQL that means what they meant, or a refusal."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_skew.keys.engines.spark.errors import explain_sql
from airflow_skew.keys.sources import column_named, refusing, require_column, shown
from airflow_skew.keys.tally import BoundKey
from airflow_skew.model import InputError
from airflow_skew.model.check import Key
from airflow_skew.model.values import MAX_VALUE_LENGTH
from airflow_skew.spark.quoting import QUOTED, quote_if_needed

# Comments and quoted text, and the word `user` where it is neither a field nor a call.
_TRAPS = re.compile(rf"--[^\n]*|/\*.*?\*/|{QUOTED}|(?<![\w.])user(?!\w|\s*[(.])", re.I | re.S)


def bind_key(frame: DataFrame, key: Key, masked: bool) -> BoundKey:
    columns = tuple(resolve(frame, text, masked=masked) for text in key.columns)
    # Each question to Spark takes a while, and a survey has hundreds of plain columns.
    plain = {quote_if_needed(n): t for n, t in frame.dtypes if "<" not in t and t != "variant"}
    types = tuple(plain.get(column) or _type_of(frame, column, masked) for column in columns)
    return BoundKey(key, columns, types)


def resolve(frame: DataFrame, text: str, what: str = "the key", masked: bool = False) -> str:
    """SQL for a column's name, however odd, or for an expression that reads a column."""
    name = column_named(text, frame.columns)
    if name is not None:
        return quote_if_needed(name)
    with explained(frame, f"{what} {shown(text, masked)}", masked):
        _refuse_misreadings(frame, text, masked)
        frame.select(F.expr(text)).schema  # noqa: B018 - Spark Connect analyses only when asked
        if _needs_no_column(frame, text):
            raise InputError("it reads no column, so it is the same or random in every row")
    return text


def filtered(frame: DataFrame, where: str | None, masked: bool) -> DataFrame:
    if where is None:
        return frame
    with explained(frame, f"where={shown(where, masked)}", masked):
        _refuse_misreadings(frame, where, masked)
        kept = frame.where(where)
        kept.schema  # noqa: B018
    return kept


def any_null(parts: Sequence[str]) -> str:
    return " OR ".join(f"isnull({part})" for part in parts)


def as_texts(parts: Sequence[str], types: Sequence[str]) -> str:
    """Text survives the trip from any type, where a date in the year 0 would break pyspark."""
    texts = (
        f"hex({part})" if kind == "binary" else f"CAST({part} AS STRING)"
        for part, kind in zip(parts, types)
    )
    return f"array({', '.join(f'left({text}, {MAX_VALUE_LENGTH + 1})' for text in texts)})"


@contextmanager
def explained(frame: DataFrame, what: str, masked: bool = False) -> Iterator[None]:
    """What Spark or this package refuses inside becomes the reason why `what` cannot be used."""
    with refusing(what):
        try:
            yield
        except AnalysisException as error:
            raise explain_sql(error, frame.columns, masked) from None


def _refuse_misreadings(frame: DataFrame, sql: str, masked: bool) -> None:
    """SQL that Spark accepts, but reads otherwise than its author did."""
    for token in _TRAPS.findall(sql):
        # Where no column has that name, Spark takes it for current_user().
        if token.lower() == "user":
            require_column(token, frame.columns, masked)
        if token[0] == '"' and column_named(token[1:-1], frame.columns) is not None:
            raise InputError(
                "Spark reads double quotes as text: put a column's name in backticks, and text "
                "in single quotes"
            )
    # Alone, `a b` is `a` with the alias `b`. In brackets there can be no alias.
    if _parses(frame, sql) and not _parses(frame, f"({sql}\n)"):
        raise InputError(
            "it is not one column or expression. Separate columns with commas, and give no alias"
        )


def _parses(frame: DataFrame, sql: str) -> bool:
    try:
        frame.select(F.expr(sql)).schema  # noqa: B018
    except AnalysisException as error:
        return "Parse" not in type(error).__name__
    return True


def _needs_no_column(frame: DataFrame, sql: str) -> bool:
    if "user" in map(str.lower, _TRAPS.findall(sql)):  # a column here, and a function without it
        return False
    try:
        return bool(frame.sparkSession.range(1).select().select(F.expr(sql)).columns)
    except AnalysisException:
        return False


def _type_of(frame: DataFrame, column: str, masked: bool) -> str:
    with explained(frame, f"the key {shown(column, masked)}", masked):
        expression = F.expr(column)
        # Grouping and hashing refuse what cannot be a key, such as count(*) or a map.
        fields = frame.groupBy(expression).agg(F.hash(expression)).schema.fields
        if len(fields) != 2:
            raise InputError("it is not one value: list its columns")
    return fields[0].dataType.simpleString()
