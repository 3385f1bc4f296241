"""Match the operator of a skewed stage with the places in the code that could have made it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from airflow_skew.fixes.problem import Problem
from airflow_skew.lint.source import Edit, SourceFile
from airflow_skew.model import Fix
from airflow_skew.model.stages import Place
from airflow_skew.spark.joins import Side, join_type, other_side
from airflow_skew.spark.quoting import QUOTED

_TOKEN = re.compile(rf"{QUOTED}|(?:\bas\s+)?\b[^\W\d]\w*(?:\s*[(.])?", re.I)
_NOT_COLUMNS = re.compile(
    r"and|or|not|is|null|in|like|between|case|when|then|else|end|true|false|asc|desc|nulls|first"
    r"|last|_w\d+|_groupingexpression|spark_grouping_id"
)
# Spark turns an outer join into a narrower one when a filter drops the rows that it would pad.
_MAY_BECOME = {"left": ("inner",), "right": ("inner",), "full": ("left", "right", "inner")}


Change = list[tuple[SourceFile, Edit]]  # empty where none is known to be safe


@dataclass(frozen=True, eq=False)
class CodeSite:
    """A join, window, grouping, repartition or explode in the code."""

    file: SourceFile
    offset: int
    keys: frozenset[str] | None  # its columns' names; None when the code does not spell them
    tables: frozenset[str]  # all that are read below it, by `short_name`
    how: str | None = None
    functions: frozenset[str] = frozenset()
    ran: bool = False  # the log's statement or call site leads to it
    rewrite: Callable[[Fix], Change] = lambda fix: []
    configure: Callable[[Mapping[str, str]], Change] = lambda settings: []


@dataclass(frozen=True)
class SkewedOperator:
    """What the plan says of the operator at fault."""

    problem: Problem
    key_type: str  # of the hot values, where they were measured

    @property
    def place(self) -> Place:
        return self.problem.place

    @property
    def operation(self) -> str:
        is_own_shuffle = self.problem.by_user and self.place.operation in ("write", "other")
        is_coalesce = self.place.operator == "Coalesce"
        return "repartition" if is_own_shuffle or is_coalesce else self.place.operation

    @cached_property
    def keys(self) -> frozenset[str]:
        if self.operation == "explode":
            return frozenset()
        keys = self.keys_of("left") | self.keys_of("right")
        keys = keys or column_names(*(k for rows in self.place.inputs for k in rows.keys))
        return keys or column_names(self.place.join_condition or "")

    def keys_of(self, side: Side) -> frozenset[str]:
        return column_names(
            *(k for rows in self.place.inputs if rows.side == side for k in rows.keys)
        )

    def tables_of(self, side: Side | None = None) -> frozenset[str]:
        inputs = (rows for rows in self.place.inputs if side in (None, rows.side))
        return frozenset(short_name(source) for rows in inputs for source in rows.sources)

    def best(self, sites: Iterable[CodeSite]) -> list[CodeSite]:
        """Those that fit best, and equally well."""
        fits = [(fit, site) for site in sites if (fit := self._fit(site))]
        top = max((fit for fit, _ in fits), default=None)
        return [self._unpatched_if_partial(site) for fit, site in fits if fit == top]

    def _unpatched_if_partial(self, site: CodeSite) -> CodeSite:
        """With only a part of the key in the code, it is a guess, which gets no patch."""
        is_guess = site.keys is not None and site.keys < self.keys
        return CodeSite(site.file, site.offset, site.keys, site.tables) if is_guess else site

    def may_be(self, side: Side, tables: frozenset[str]) -> bool:
        """False when these tables of the code look more like the join's other side."""
        own, other = (overlap(tables, self.tables_of(s)) for s in (side, other_side(side)))
        return own >= other

    def _fit(self, site: CodeSite) -> tuple[float, ...] | None:
        how, tables = join_type(self.place.join_type), overlap(site.tables, self.tables_of())
        if how and site.how and how not in (site.how, *_MAY_BECOME.get(site.how, ())):
            return None
        keys = 0.0 if site.keys is None else overlap(site.keys, self.keys)
        if self.operation == "window" and not any(rows.keys for rows in self.place.inputs):
            if site.keys != frozenset():
                return None
        elif site.keys is None or not self.keys:
            if not (tables or site.ran):
                return None
        elif not (site.keys >= self.keys or (keys and tables and site.keys < self.keys)):
            return None
        called = frozenset(re.findall(r"(\w+)\(", " ".join(self.place.functions).lower()))
        return keys, site.ran, tables, how == site.how, overlap(site.functions, called)


def overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / max(len(one | other), 1)


def column_names(*expressions: str) -> frozenset[str]:
    """The columns in SQL text, without their qualifiers."""
    words = (word.lower() for text in expressions for word in _TOKEN.findall(text))
    return frozenset(
        word.strip("`")
        for word in words
        if word[0] == "`" or (word.isidentifier() and not _NOT_COLUMNS.fullmatch(word))
    )


def short_name(source: str) -> str:
    """`events`, from `dw.events` or from `s3://lake/events.parquet/dt=2025-03-01/*`."""
    if "/" not in source:
        return source.rpartition(".")[2].lower()
    folders = [part for part in source.split("/") if part and not re.search(r"[=*]", part)]
    return folders[-1].partition(".")[0].lower() if folders else ""
