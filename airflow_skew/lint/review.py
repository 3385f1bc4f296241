"""Findings that have a place in a file, and the choice of rules that produce them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from airflow_skew.model import Finding, InputError
from airflow_skew.model.codec import encode
from airflow_skew.model.report import FORMAT_VERSION, Status, status_of
from airflow_skew.model.text import tr


@dataclass(frozen=True)
class Notice:
    finding: Finding  # its cause is the rule's name
    file: str
    line: int | None = None  # from 1; None for a whole file or an event log
    column: int | None = None  # from 1, in characters
    fixable: bool = False

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)


class Unprofiled(NamedTuple):
    only_summed: bool  # grouped by, for aggregates that a hot key does not harm
    table: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Review:
    files: int
    notices: tuple[Notice, ...]
    unprofiled: tuple[Unprofiled, ...] = ()

    @classmethod
    def of_unreadable(cls, file: str, error: Exception | str) -> Review:
        summary = tr("not checked: {error}", error=error)
        return cls(1, (Notice(Finding("not_measured", "warning", summary), file),))

    @classmethod
    def of_all(cls, reviews: Sequence[Review]) -> Review:
        return cls(
            sum(review.files for review in reviews),
            tuple(notice for review in reviews for notice in review.notices),
            tuple(key for review in reviews for key in review.unprofiled),
        )

    @property
    def status(self) -> Status:
        return status_of(notice.finding for notice in self.notices)

    def unprofiled_tables(self) -> list[dict[str, Any]]:
        """As the daily data-quality DAG lists its tables."""
        distinct: dict[tuple[str, frozenset[str]], Unprofiled] = {}
        for key in sorted(self.unprofiled):
            distinct.setdefault((key.table, frozenset(key.columns)), key)
        entries: dict[tuple[str, bool], list[Any]] = {}
        for only_summed, table, columns in distinct.values():
            listed = list(columns) if columns[1:] else columns[0]
            entries.setdefault((table, only_summed), []).append(listed)
        return [
            {"source": table, "keys": keys, **({"operation": "sum"} if only_summed else {})}
            for (table, only_summed), keys in entries.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        notices = [encode(notice) for notice in self.notices]
        return {
            "format_version": FORMAT_VERSION,
            "status": self.status,
            "files": self.files,
            "keys": [],
            "stages": [],
            "findings": [notice.pop("finding") | notice for notice in notices],
            "unprofiled": self.unprofiled_tables(),
        }


def choose_rules(
    known: Collection[str], *, select: Collection[str] = (), ignore: Collection[str] = ()
) -> frozenset[str]:
    """The selected rules, or all when none is, less the ignored ones."""
    for name in (*select, *ignore):
        if name not in known:
            nearest = get_close_matches(name, known, n=1, cutoff=0)[0]
            raise InputError(f"there is no rule named {name!r}: did you mean {nearest!r}?")
    return frozenset(select or known) - frozenset(ignore)
