"""The SQL engine: runs a check's queries on a DB-API connection, and reads their rows."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_skew.keys.engines import Progress
from airflow_skew.keys.engines.sql.query import Queries
from airflow_skew.keys.profiles import profile_of
from airflow_skew.keys.sampler import exact_estimate
from airflow_skew.keys.tally import INTEGERS, BoundKey, KeyValue, Tally, as_text, values_wanted
from airflow_skew.model import InputError, SkewError, UnavailableError
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.keys import KeyMeasurement
from airflow_skew.model.redact import redact
from airflow_skew.model.text import tr
from airflow_skew.spark.hashing import spark_hash
from airflow_skew.spark.quoting import quote_if_needed

_CANCEL_SECONDS = 15
_MESSAGE_LENGTH = 400
# HiveServer2's TOperationState.
_THRIFT_FINISHED, _THRIFT_UNDER_WAY = 2, (0, 1, 7)
# Errors that another try would repeat: DB-API's classes for them, then how each server says so.
_USERS_ERROR = re.compile(
    r"^(ProgrammingError|DataError|NotSupportedError|TrinoUserError)$|error 40[13]\b|no such "
    r"|SQLSTATE\W+(22|28|42)|(Analysis|Parse|Semantic)Exception|authentication failed",
    re.IGNORECASE | re.MULTILINE,
)
_FIGURES = 5  # the columns that come before the keys' parts
_TYPES_OF_VALUES = {
    bool: "boolean",
    int: "bigint",
    float: "double",
    Decimal: "decimal",
    datetime: "timestamp",
    date: "date",
    bytes: "binary",
    memoryview: "binary",
}


class SqlEngine:
    """`connect` opens a connection, and `dialect` is sqlglot's name for its SQL."""

    def __init__(
        self, connect: Callable[[], Any], dialect: str, conn_id: str, secrets: Sequence[object] = ()
    ) -> None:
        self._connect = connect
        self._dialect = dialect
        self._conn_id = conn_id
        self._secrets = secrets
        self._progress = Progress()

    def measure(self, check: KeyCheck) -> KeyMeasurement:
        if check.join or not check.keys:
            what = "a join's two sides" if check.join else "a survey of columns"
            raise InputError(f"sql_conn_id cannot check {what}: name each table's keys")
        queries = Queries(check, self._dialect)
        self._progress = progress = Progress()

        def work() -> KeyMeasurement:
            try:
                return self._count(queries, check, progress)
            except SkewError:
                raise
            except BaseException as error:
                progress.step()  # if the check was cancelled, that is the cause
                raise self._explain(error, check.mask_values) from None

        return progress.in_thread(work, _CANCEL_SECONDS)

    def cancel(self) -> None:
        self._progress.cancel()

    def close(self) -> None:
        """Each measurement has a connection of its own, so nothing stays open."""

    def _count(self, queries: Queries, check: KeyCheck, progress: Progress) -> KeyMeasurement:
        connection = self._connect()
        try:
            _, header = _run(connection, queries.header(), progress)
            sql = queries.count(queries.bind([c[0] for c in header]), values_wanted(check))
            began = time.monotonic()
            rows, description = _run(connection, sql, progress)
            seconds = time.monotonic() - began
        finally:
            with suppress(Exception):
                connection.close()
        profiles = (
            profile_of(key, exact_estimate(tally, check.head_keys), check, "sql", seconds)
            for key, tally in _tallies(rows, description, check, self._dialect)
        )
        return KeyMeasurement(tuple(profiles))

    def _explain(self, error: BaseException, masked: bool) -> SkewError:
        # PyHive and Trino's client wrap the server's sentence in a record with a stack trace.
        status = getattr(next(iter(error.args), None), "status", None)
        text = str(getattr(status, "errorMessage", None) or getattr(error, "message", error))
        classes = "\n".join(each.__name__ for each in type(error).__mro__)
        is_users = isinstance(error, ImportError) or _USERS_ERROR.search(f"{classes}\n{error}")
        # The server's words may quote the query or a value.
        cause = type(error).__name__ if masked else _sentence(redact(text, self._secrets))
        kind = InputError if is_users else UnavailableError
        return kind(
            tr(
                "the connection {name} could not count: {cause}",
                name=repr(self._conn_id),
                cause=cause,
            )
        )


def _sentence(message: str) -> str:
    """The first line, without the Java classes that it passed through."""
    line = message.strip().partition("\n")[0]
    return re.sub(r"(Error running query|org\.apache\.[\w.$]+): ", "", line)[:_MESSAGE_LENGTH]


def _run(connection: Any, sql: str, progress: Progress) -> tuple[list[Any], Sequence[Any]]:
    progress.step()
    cursor = connection.cursor()
    if type(cursor).__module__ == "pyhive.hive":
        _run_on_thrift(cursor, sql, progress)
    else:
        # DB-API has no word for it: psycopg's and SQLite's, or else Trino's and Databricks's.
        ways = ((connection, "cancel"), (connection, "interrupt"), (cursor, "cancel"))
        progress.interrupt = next((getattr(*way) for way in ways if hasattr(*way)), lambda: None)
        cursor.execute(sql)
    return cursor.fetchall(), cursor.description


def _run_on_thrift(cursor: Any, sql: str, progress: Progress) -> None:
    """Its one socket cannot serve two threads, so this thread cancels, between two polls."""
    cursor.execute(sql, async_=True)
    while (status := cursor.poll()).operationState in _THRIFT_UNDER_WAY:
        time.sleep(0.05)
        if progress.is_cancelled:
            cursor.cancel()
    if status.operationState != _THRIFT_FINISHED:
        message = status.errorMessage or "the query was stopped"
        raise RuntimeError(f"{message}\nSQLSTATE: {status.sqlState}")


def _tallies(
    rows: Sequence[Any], description: Sequence[Any], check: KeyCheck, dialect: str
) -> Iterator[tuple[BoundKey, Tally]]:
    """From the counting query's rows, with the types and the spelling that Spark would give."""
    end = _FIGURES
    for number, key in enumerate(check.keys):
        start, end = end, end + len(key.columns)
        own = [row for row in rows if row[0] == number]
        types = tuple(
            _spark_type(description[at][1], [row[at] for row in own], dialect)
            for at in range(start, end)
        )
        columns = tuple(quote_if_needed(t) if t.isidentifier() else t for t in key.columns)
        bound = BoundKey(key, columns, types)
        commonest: dict[KeyValue, int] = {}
        for row in own:
            commonest.setdefault(_key_value(row[start:end], types), int(row[1]))
        total, nulls, distinct = map(int, own[0][2:_FIGURES]) if own else (0, 0, 0)
        yield bound, Tally.of(bound, check, commonest, rows=total, nulls=nulls, distinct=distinct)


def _spark_type(declared: object, values: Sequence[Any], dialect: str) -> str:
    """Some drivers name a column's type. Others give a number or nothing, so its values tell."""
    values = [value for value in values if value is not None]
    if isinstance(declared, str):
        kind = _declared_type(declared.removesuffix("_TYPE"), dialect)  # Thrift's INT_TYPE
    else:
        kinds = {_TYPES_OF_VALUES.get(type(value), "string") for value in values}
        kind = kinds.pop() if len(kinds) == 1 else "string"
    if kind == "decimal":
        scales = (len(as_text(value).partition(".")[2]) for value in values)
        return f"decimal(38,{max(scales, default=0)})"
    return kind


def _declared_type(name: str, dialect: str) -> str:
    with suppress(SqlglotError, ValueError):
        parsed = exp.DataType.build(name, dialect=dialect)
        if parsed.is_type(*exp.DataType.NESTED_TYPES):
            return parsed.sql("spark").lower() if parsed.expressions else f"{name.lower()}<>"
        if parsed.is_type(exp.DataType.Type.DECIMAL):
            return parsed.sql("spark").lower().replace(" ", "")
        kind = parsed.sql("spark").lower().partition("(")[0]
        if kind.startswith("timestamp"):
            return "timestamp"
        if kind in (*INTEGERS, "float", *_TYPES_OF_VALUES.values()):
            return kind
    return "string"


def _key_value(parts: Sequence[Any], types: Sequence[str]) -> KeyValue:
    texts = [None if part is None else as_text(part) for part in parts]
    value = KeyValue.from_texts(texts, types, None)
    # Long values that are cut to the same text must stay apart.
    return value if value.whole else value._replace(spark_hash=spark_hash(texts, "string"))
