"""What an engine counts for one key: its commonest values, its NULLs and its shuffle partitions."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from airflow_skew.model.check import Key, KeyCheck
from airflow_skew.model.values import MAX_VALUE_LENGTH, Value, is_among

INTEGERS = ("tinyint", "smallint", "int", "bigint")

_TALLIED_VALUES, _SURVEYED_VALUES = 40, 5


@dataclass(frozen=True)
class BoundKey:
    """A key whose columns were found in the source."""

    written: Key  # as the user gave it
    columns: tuple[str, ...]  # as SQL
    types: tuple[str, ...]  # as Spark names them
    drops_nulls: bool = False  # the join discards NULL keys before its shuffle


class KeyValue(NamedTuple):
    """One value of a key. The hash tells apart long values that were cut to the same text."""

    parts: tuple[Value, ...]
    spark_hash: int | None
    whole: bool = True

    @classmethod
    def from_texts(
        cls, texts: Sequence[str | None], types: Sequence[str], spark_hash: int | None
    ) -> KeyValue:
        """From each part as `as_text` spells it."""
        return cls(tuple(map(_value, texts, types)), spark_hash, all(map(_is_whole, texts, types)))

    @property
    def value(self) -> Value:
        return self.parts[0] if len(self.parts) == 1 else list(self.parts)


@dataclass(frozen=True)
class Tally:
    """One key over some rows. Its size does not depend on theirs."""

    rows: int = 0
    nulls: int = 0
    distinct: int = 0
    top: dict[KeyValue, int] = field(default_factory=dict)  # largest first
    ignored: dict[KeyValue, int] = field(default_factory=dict)  # not in `top` or `partitions`
    partitions: dict[int, int] = field(default_factory=dict)  # shuffle partition -> rows

    @classmethod
    def of(
        cls,
        key: BoundKey,
        check: KeyCheck,
        commonest: Mapping[KeyValue, int],
        *,
        rows: int,
        nulls: int,
        distinct: int,
        partitions: Mapping[int, int] | None = None,
    ) -> Tally:
        """Sets the ignored values aside. `commonest` has `values_wanted`, largest first."""
        ignore = [*check.ignore_values, *([None] if key.drops_nulls else [])]
        ignored = {
            v: n for v, n in commonest.items() if ignore and is_among(v.value, ignore, key.types)
        }
        top = {value: count for value, count in commonest.items() if value not in ignored}
        sizes: dict[int, int] = {}
        if partitions and check.shuffle_partitions:
            sizes.update(partitions)
            for value, count in ignored.items():
                sizes[(value.spark_hash or 0) % check.shuffle_partitions] -= count
        return cls(rows, nulls, distinct, top, ignored, sizes)

    def head_rows(self, head_keys: int) -> int:
        return sum(islice(self.top.values(), head_keys))

    def at_least(self, value: KeyValue) -> int:
        return self.top.get(value) or self.ignored.get(value, 0)

    def at_most(self, value: KeyValue) -> int:
        return self.at_least(value) or min(self.top.values(), default=0)

    def plus(self, other: Tally) -> Tally:
        return Tally(
            rows=self.rows + other.rows,
            nulls=self.nulls + other.nulls,
            distinct=max(self.distinct, other.distinct),
            top=dict((Counter(self.top) + Counter(other.top)).most_common()),
            ignored=dict(Counter(self.ignored) + Counter(other.ignored)),
        )


class FileTallies(NamedTuple):
    together: Tally
    each: Sequence[Tally]  # in the order drawn


def values_wanted(check: KeyCheck) -> int:
    """How many of the commonest values an engine returns, so that enough are not ignored."""
    tallied = _TALLIED_VALUES if check.keys else _SURVEYED_VALUES
    return max(tallied, check.head_keys) + len(check.ignore_values) + 1


def as_text(value: object) -> str:
    """As Spark casts it to a string, and binary as hex."""
    if isinstance(value, (bytes, memoryview)):
        return value.hex().upper()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bool) or (isinstance(value, float) and not math.isfinite(value)):
        return json.dumps(value)  # true, NaN, Infinity
    if isinstance(value, datetime) and value.microsecond and not value.tzinfo:
        return str(value).rstrip("0")
    return str(value)


def _is_whole(text: str | None, kind: str) -> bool:
    nested = "<" in kind
    return text is None or not (nested or len(text) > MAX_VALUE_LENGTH or "\ufffd" in text)


def _value(text: str | None, kind: str) -> Value:
    if text is None:
        return None
    if kind in INTEGERS:
        return int(text)
    if kind == "boolean":
        return text == "true"
    if kind in ("float", "double") and math.isfinite(float(text)):
        return float(text)
    return text if len(text) <= MAX_VALUE_LENGTH else text[: MAX_VALUE_LENGTH - 1] + "…"
