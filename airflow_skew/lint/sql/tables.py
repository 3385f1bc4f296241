"""What the history knows about the tables that SQL names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from airflow_skew.lint.sql.expressions import column_name, column_names, columns_in
from airflow_skew.lint.sql.statement import SPARK, parsing
from airflow_skew.model import KeyProfile
from airflow_skew.model.identity import undated

_TEMPLATE = re.compile(r"\$\{.*?\}|\{\{.*?\}\}", re.S)


class KeyHistory(NamedTuple):
    profile: KeyProfile
    at: datetime
    key: tuple[exp.Expr, ...]  # the profile's columns, parsed


@dataclass(eq=False)
class ProfiledTable:
    name: str
    keys: dict[frozenset[exp.Expr], KeyHistory] = field(default_factory=dict)
    columns: set[str] = field(default_factory=set)  # those that a profile mentions

    @property
    def latest(self) -> KeyProfile | None:
        return max(self.keys.values(), key=lambda known: known.at).profile if self.keys else None

    @property
    def size(self) -> float | None:
        """In bytes. A profile of one day's rows says nothing of the whole table."""
        latest = self.latest
        if latest is None or latest.where or not latest.row_bytes:
            return None
        return latest.rows * latest.row_bytes


class KnownTables:
    @parsing()
    def __init__(self, profiles: Iterable[tuple[KeyProfile, datetime]] = ()) -> None:
        self._known: dict[str, ProfiledTable] = {}
        self._found: dict[str, ProfiledTable] = {}
        for profile, at in sorted(profiles, key=lambda pair: pair[1]):
            with suppress(SqlglotError):  # then no SQL that we can parse has this key either
                parsed = [parse_one(text, dialect=SPARK) for text in profile.columns]
                if any(column.table for column in columns_in(*parsed)):
                    continue  # a struct's field, which is not followed
                key = tuple(map(plain, parsed))
                table = self._known.setdefault(
                    _normal(profile.source), ProfiledTable(profile.source)
                )
                table.keys[frozenset(key)] = KeyHistory(profile, at, key)
                table.columns.update(column_names(*key))

    def find(self, name: str) -> ProfiledTable:
        """A database that is missing or templated matches when only one table would."""
        if name not in self._found:
            self._found[name] = (
                self._known.get(_normal(name)) or self._guess(name) or ProfiledTable(name)
            )
        return self._found[name]

    def _guess(self, name: str) -> ProfiledTable | None:
        if dated := self._known.get(_normal(_TEMPLATE.sub("2000-01-01", name))):
            return dated  # a path for each day
        pattern = _normal(_TEMPLATE.sub("*", name))
        if not re.search(r"\w", pattern.rpartition(".")[2]):
            return None
        if "." not in pattern and "/" not in pattern:
            pattern = f"*.{pattern}"
        elif "*" not in pattern:
            return None
        matches = [table for known, table in self._known.items() if fnmatchcase(known, pattern)]
        return matches[0] if len(matches) == 1 else None


def plain(node: exp.Expr) -> exp.Expr:
    """Without qualifiers, quotes or capitals, so that two spellings of a key are equal."""

    def bare(part: exp.Expr) -> exp.Expr:
        return exp.column(column_name(part)) if isinstance(part, exp.Column) else part

    node = node.unnest()
    return bare(node) if isinstance(node, exp.Column) else node.transform(bare)


def _normal(name: str) -> str:
    if "/" in name:
        return undated(re.sub(r"^file:(//)?", "", name).rstrip("/"))
    name = name.replace("`", "").lower().removeprefix("spark_catalog.")
    return name.removeprefix("default.")
