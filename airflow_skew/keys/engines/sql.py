"""The SQL engine: counts inside Trino, a Thrift server or the like. Only counts come back.

The user's own SQL is parsed only to be checked, never rewritten.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import TokenType

from airflow_skew.keys.engines import Progress
from airflow_skew.keys.profiles import profile_of
from airflow_skew.keys.sampler import exact_estimate
from airflow_skew.keys.sources import (
    column_named,
    is_surely_a_path,
    refusing,
    require_column,
    shown,
)
from airflow_skew.keys.tally import INTEGERS, BoundKey, KeyValue, Tally, as_text, values_wanted
from airflow_skew.model import InputError, SkewError, UnavailableError
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.keys import KeyMeasurement
from airflow_skew.model.redact import redact, silenced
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

_PLAIN_TABLE = re.compile(r"[\w$-]+(\.[\w$-]+)*")
_WITHOUT_GROUPING_SETS = ("mysql", "sqlite")
# A number below 64 for each value, so that no single task has to rank all of a key's values.
_BUCKET = {
    "trino": "random(64)",
    "presto": "random(64)",
    "spark": "pmod(hash({parts}), 64)",
    "databricks": "pmod(hash({parts}), 64)",
}

# A bucket's totals travel up on its first row, so the table is scanned once.
_COUNT = """SELECT key_number, n_rows, key_rows, key_nulls, key_values, {parts} FROM (
 SELECT key_number, n_rows, {parts},
  ROW_NUMBER() OVER (PARTITION BY key_number ORDER BY n_rows DESC, {parts}) AS key_rank,
  SUM(CASE WHEN bucket_rank = 1 THEN bucket_rows END) OVER (PARTITION BY key_number) AS key_rows,
  SUM(CASE WHEN bucket_rank = 1 THEN bucket_nulls END) OVER (PARTITION BY key_number) AS key_nulls,
  SUM(CASE WHEN bucket_rank = 1 THEN bucket_values END) OVER (PARTITION BY key_number) AS key_values
 FROM (
  SELECT key_number, n_rows, {parts},
   ROW_NUMBER() OVER (PARTITION BY key_number, n_bucket ORDER BY n_rows DESC, {parts})
    AS bucket_rank,
   SUM(n_rows) OVER (PARTITION BY key_number, n_bucket) AS bucket_rows,
   SUM(CASE {null_rows} ELSE 0 END) OVER (PARTITION BY key_number, n_bucket) AS bucket_nulls,
   COUNT(*) OVER (PARTITION BY key_number, n_bucket) AS bucket_values
  FROM (
   SELECT {key_number} AS key_number, {bucket} AS n_bucket, COUNT(*) AS n_rows, {parts}
   FROM ({rows}) skew_rows GROUP BY {groups}
  ) skew_counts
 ) skew_buckets WHERE bucket_rank <= {top}
) skew_ranks WHERE key_rank <= {top} ORDER BY key_number, key_rank"""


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
                explained = self._explain(error, check.mask_values)
            # Out here, nothing keeps the driver's error, which may hold a password.
            progress.step()  # if the check was cancelled, that is the cause
            raise explained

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


def is_dialect(name: str) -> bool:
    return bool(name) and sqlglot.Dialect.get(name) is not None


class Queries:
    """The SQL that a check sends."""

    def __init__(self, check: KeyCheck, dialect: str) -> None:
        self._check = check
        self._name = dialect
        self._dialect = sqlglot.Dialect.get_or_raise(dialect)
        self._source = self._table_or_query()

    def header(self) -> str:
        return f"SELECT * FROM (SELECT * FROM {self._source}) skew_source WHERE 1 = 0"

    def bind(self, header: Sequence[str]) -> list[list[str]]:
        """Each key's parts as SQL, given the names that the `header` query returned."""
        columns = [name.removeprefix("skew_source.") for name in header]  # as Hive writes them
        if (where := self._check.source.where) is not None:
            with refusing(f"where={shown(where, self._check.mask_values)}"):
                self._expression(where, columns)
        return [[self._part(text, columns) for text in key.columns] for key in self._check.keys]

    def count(self, keys: Sequence[Sequence[str]], top: int) -> str:
        """Its rows: the key's number, a value's rows, the key's rows, NULLs and distinct values,
        then the parts of every key, which are NULL but for this key's."""
        names = [[f"part_{n}_{p}" for p in range(len(key))] for n, key in enumerate(keys)]
        parts = ", ".join(name for own in names for name in own)
        selected = [
            (number, f"({sql}\n)", name)
            for number, key in enumerate(keys)
            for sql, name in zip(key, names[number])
        ]
        if self._name in _WITHOUT_GROUPING_SETS:
            numbers = " UNION ALL ".join(f"SELECT {n} AS skew_key" for n in range(len(keys)))
            own = (f"CASE skew_key WHEN {n} THEN {sql} END AS {name}" for n, sql, name in selected)
            rows = self._select(["skew_key", *own], f" CROSS JOIN ({numbers}) skew_keys")
            key_number, groups = "skew_key", f"skew_key, {parts}"
        else:
            rows = self._select([f"{sql} AS {name}" for _, sql, name in selected])
            cases = (f"WHEN GROUPING({own[0]}) = 0 THEN {n}" for n, own in enumerate(names))
            sets = ", ".join(f"({', '.join(own)})" for own in names)
            key_number, groups = f"CASE {' '.join(cases)} END", f"GROUPING SETS ({sets})"
        return _COUNT.format(
            parts=parts,
            null_rows=" ".join(
                f"WHEN key_number = {n} AND {name} IS NULL THEN n_rows" for n, _, name in selected
            ),
            key_number=key_number,
            bucket=_BUCKET.get(self._name, "0").format(parts=parts),
            rows=rows,
            groups=groups,
            top=top,
        )

    def _select(self, columns: Sequence[str], join: str = "") -> str:
        where = self._check.source.where
        condition = "" if where is None else f" WHERE ({where}\n)"
        return f"SELECT {', '.join(columns)} FROM {self._source}{join}{condition}"

    def _table_or_query(self) -> str:
        source = self._check.source
        text = (source.location or "").strip()
        if source.is_query:
            query = text.rstrip("; \t\r\n")
            with refusing("the query"):
                self._parse(f"({query}\n)", exp.Subquery)
            return f"({query}\n) skew_query"
        if source.format or source.options or ("/" in text and is_surely_a_path(source)):
            raise InputError(
                f"sql_conn_id counts a table or a query, so it cannot read {source.name} as files"
            )
        if _PLAIN_TABLE.fullmatch(text):
            # Quoted, a name may be a reserved word. Its case is folded as it would be unquoted.
            names = (exp.Identifier(this=name, quoted=False) for name in text.split("."))
            return ".".join(self._quoted(self._dialect.normalize_identifier(n).name) for n in names)
        with refusing(f"the table {source.name}"):
            self._parse(text, exp.Table)
        return f"{text}\n"

    def _part(self, text: str, columns: Sequence[str]) -> str:
        if (name := column_named(text, columns)) is not None:
            return self._quoted(name)
        with refusing(f"the key {shown(text, self._check.mask_values)}"):
            tree = self._expression(text, columns)
            if tree.find(exp.AggFunc, exp.Window, exp.Star, exp.Query):
                raise InputError("it is not one value of each row")
            if not tree.find(exp.Column):
                raise InputError("it reads no column")
            for column in tree.find_all(exp.Column):
                require_column(column.parts[0].name, columns, self._check.mask_values)
        return text

    def _expression(self, text: str, columns: Sequence[str]) -> exp.Expression:
        """Refuses what an engine accepts, but reads otherwise than its author did."""
        tree = self._parse(f"({text}\n)", exp.Paren).this
        if isinstance(tree, exp.Alias):
            raise InputError("separate columns with commas, with no alias")
        for token in self._dialect.tokenize(text):
            is_text = token.token_type == TokenType.STRING and text[token.start] == '"'
            if is_text and column_named(token.text, columns) is not None:
                raise InputError(
                    "this engine reads double quotes as text. Put a column's name in backticks"
                )
        # Where no column has that name, several engines take it for current_user.
        if any(c.name.lower() == "user" and not c.table for c in tree.find_all(exp.Column)):
            require_column("user", columns, self._check.mask_values)
        return tree

    def _parse(self, sql: str, kind: type[exp.Expression]) -> exp.Expression:
        """Text that closes our brackets or starts a second statement parses as something else."""
        trees = []
        with suppress(SqlglotError, RecursionError), silenced("sqlglot"):
            into = exp.Table if kind is exp.Table else exp.Condition
            trees = self._dialect.parse_into(into, sql)
        if len(trees) != 1 or not isinstance(trees[0], kind):
            raise InputError(f"it is not one piece of {self._name} SQL")
        return trees[0]

    def _quoted(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self._dialect)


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
        # DB-API has no cancel. These are psycopg's, SQLite's, and Trino's or Databricks's.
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
