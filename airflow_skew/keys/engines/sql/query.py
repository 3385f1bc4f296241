"""The SQL that a check sends. The user's own SQL is parsed only to be checked, never rewritten."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import TokenType

from airflow_skew.keys.sources import (
    column_named,
    is_surely_a_path,
    refusing,
    require_column,
    shown,
)
from airflow_skew.model import InputError
from airflow_skew.model.check import KeyCheck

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


def is_dialect(name: str) -> bool:
    return bool(name) and sqlglot.Dialect.get(name) is not None


class Queries:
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
        with suppress(SqlglotError, RecursionError):
            into = exp.Table if kind is exp.Table else exp.Condition
            trees = self._dialect.parse_into(into, sql)
        if len(trees) != 1 or not isinstance(trees[0], kind):
            raise InputError(f"it is not one piece of {self._name} SQL")
        return trees[0]

    def _quoted(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self._dialect)
