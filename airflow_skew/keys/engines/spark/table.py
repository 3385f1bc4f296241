"""A DataFrame as the sampler reads it: one query counts all the keys in a single scan."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from airflow_skew.keys.engines.spark.columns import any_null, as_texts
from airflow_skew.keys.engines.spark.scans import (
    FILE_PATH,
    ScanTasks,
    list_files,
    rows_by_footers,
    table_format_of,
)
from airflow_skew.keys.profiles import ROWS_WEIGHED, fixed_row_bytes
from airflow_skew.keys.sampler import File, describe_pass
from airflow_skew.keys.tally import BoundKey, FileTallies, KeyValue, Tally, values_wanted
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.text import show_count
from airflow_skew.spark.quoting import sql_string

_ALL_FILES = -1
_RANKING_TASKS = 64
_SAMPLE_TASKS = 8


@dataclass
class SparkTable:
    frame: DataFrame
    keys: Sequence[BoundKey]
    check: KeyCheck
    progress: Callable[[str], None]

    @cached_property
    def _files(self) -> Sequence[File]:
        # Under a collation, each file may spell the same value in its own way.
        if any("collate" in kind for key in self.keys for kind in key.types):
            return []
        if table_format_of(self.frame):
            return range(self._tasks.count)
        return list_files(self.frame, self.check.source)

    @cached_property
    def _tasks(self) -> ScanTasks:
        parts = (F.expr(sql).alias(name) for sql, name in self._aliases.items())
        return ScanTasks(self.frame.select(*parts))

    @cached_property
    def _aliases(self) -> dict[str, str]:
        columns = dict.fromkeys(column for key in self.keys for column in key.columns)
        return {column: f"column_{number}" for number, column in enumerate(columns)}

    def files(self) -> Sequence[File]:
        return self._files

    def count(self) -> int:
        self.progress(f"counting the rows of {show_count(len(self._files))} file(s)")
        return rows_by_footers(self.frame) or self.frame.count()

    def read_files(
        self, keys: Sequence[int], files: Sequence[File], rate: float, seed: int
    ) -> dict[int, FileTallies]:
        self.progress(f"reading {len(files)} of {show_count(len(self._files))} files")
        bound = {key: self.keys[key] for key in keys}
        if table_format_of(self.frame):
            sample = self._tasks.only(files).where(F.rand(seed) < rate)
            places = ", ".join(str(files.index(task)) for task in sorted(files))
            number = f"array({places})[spark_partition_id()]"
            for key, each in bound.items():
                bound[key] = replace(
                    each, columns=tuple(map(self._aliases.__getitem__, each.columns))
                )
        else:
            listed = ", ".join(map(sql_string, files))
            # Spark prunes files by the second test and repeats it on rows: the cheap one leads.
            sample = self.frame.where(f"rand({seed}) < {rate}D AND {FILE_PATH} IN ({listed})")
            number = f"int(array_position(array({listed}), {FILE_PATH})) - 1"
        tallies = self._tally(sample, bound, 1, F.expr(number))
        return {
            key: FileTallies(
                tallies.get((key, _ALL_FILES), Tally()),
                [tallies.get((key, file), Tally()) for file in range(len(files))],
            )
            for key in keys
        }

    def read_rows(self, keys: Sequence[int], rate: float, seed: int) -> dict[int, Tally]:
        self.progress(describe_pass(rate))
        # Not sample(): a source may take that over and draw whole blocks instead of rows.
        sample = self.frame if rate >= 1 else self.frame.where(F.rand(seed) < rate)
        bound = {key: self.keys[key] for key in keys}
        tallies = self._tally(sample, bound, self.check.shuffle_partitions or _RANKING_TASKS)
        return {key: tallies.get((key, _ALL_FILES), Tally()) for key in keys}

    def row_bytes(self) -> float:
        frame = self.frame.toDF(*(f"c{n}" for n in range(len(self.frame.columns))))
        fixed = fixed_row_bytes(len(frame.columns))
        lengths = [
            f"octet_length({name})" if kind == "binary" else f"octet_length(string({name}))"
            for name, kind in frame.dtypes
            if kind.startswith(("string", "binary", "array", "map", "struct", "variant"))
        ]
        if not lengths:
            return float(fixed)
        padded = (f"ceil(coalesce({length}, 0) / 8) * 8" for length in lengths)
        total = f"aggregate(array({', '.join(padded)}), 0L, (sum, size) -> sum + size)"
        sizes = [size for (size,) in frame.selectExpr(total).head(ROWS_WEIGHED)]
        return fixed + sum(sizes) / max(len(sizes), 1)

    def _tally(
        self,
        frame: DataFrame,
        bound: Mapping[int, BoundKey],
        partitions: int,
        file_number: Column | None = None,
    ) -> dict[tuple[int, int], Tally]:
        """By (key, _ALL_FILES) and, given a file number, by (key, file number) too."""
        rows = _one_row_for_each_key(frame, bound, file_number)
        if file_number is not None:
            # A sample of files is small, so one narrow shuffle can serve all three groupings.
            rows = rows.repartition(_SAMPLE_TASKS, "key", "file")
        counts = rows.groupBy(*rows.columns).count()
        summaries = _summarise(counts, bound, values_wanted(self.check), partitions)
        return {
            (number, file): _to_tally(json.loads(summary), bound[number], self.check)
            for number, file, summary in summaries.collect()
        }


def _slots(keys: Mapping[int, BoundKey]) -> dict[int, list[str]]:
    """The columns that hold each key's parts. Keys share those of a type, to keep rows narrow."""
    names: dict[tuple[object, ...], str] = {}
    slots: dict[int, list[str]] = defaultdict(list)
    for number, key in keys.items():
        for position, kind in enumerate(key.types):
            owner = number if "<" in kind else None  # a nested type's name may be cut short
            slots[number].append(names.setdefault((kind, position, owner), f"slot_{len(names)}"))
    return slots


def _parts(key: BoundKey) -> list[Column]:
    parts = [F.expr(column) for column in key.columns]
    if not key.drops_nulls:
        return parts
    # As one value, the rows that the join discards can be set aside like an ignored value.
    complete = reduce(and_, (part.isNotNull() for part in parts))
    return [F.when(complete, part) for part in parts]


def _one_row_for_each_key(
    frame: DataFrame, keys: Mapping[int, BoundKey], file_number: Column | None
) -> DataFrame:
    slots = _slots(keys)
    names = sorted({name for own in slots.values() for name in own})
    parts = [
        part.alias(f"{name}_of_{number}")
        for number, key in keys.items()
        for name, part in zip(slots[number], _parts(key))
    ]
    rows = [
        ", ".join([str(number), *(f"{n}_of_{number}" if n in own else "NULL" for n in names)])
        for number, own in slots.items()
    ]
    file = F.lit(_ALL_FILES)
    if file_number is not None:
        # In a step of its own: explode() takes nothing that Spark deems nondeterministic.
        frame = frame.select(file_number.alias("file"), *parts)
        file, parts = F.explode(F.array(file, "file")), [F.col(name) for name in frame.columns[1:]]
    stacked = f"stack({len(rows)}, {', '.join(rows)}) AS (key, {', '.join(names)})"
    return frame.select(file.alias("file"), *parts).selectExpr("file", stacked)


def _summarise(
    counts: DataFrame, keys: Mapping[int, BoundKey], top: int, partitions: int
) -> DataFrame:
    """Ranks within each shuffle partition first, so that no task sorts all of a key's values."""
    hashed = _of_own_key(keys, lambda names, _: f"hash({', '.join(names)})")
    is_null = _of_own_key(keys, lambda names, _: any_null(names))
    entry = f"struct(count, hash, {_of_own_key(keys, as_texts)} AS texts)"
    rank = "row_number() OVER (PARTITION BY key, file, part ORDER BY count DESC, hash DESC)"
    by_partition = (
        counts.selectExpr("*", f"{hashed} AS hash", f"pmod({hashed}, {partitions}) AS part")
        .selectExpr("*", f"{rank} AS rank")
        .groupBy("key", "file", "part")
        .agg(
            F.expr("sum(count) AS row_count"),
            F.expr(f"sum(IF({is_null}, count, 0)) AS null_count"),
            F.expr("count(*) AS value_count"),
            F.expr(f"collect_list(IF(rank <= {top}, {entry}, NULL)) AS top"),
        )
    )
    summary = f"""to_json(named_struct(
        'nulls', sum(null_count),
        'distinct', sum(value_count),
        'top', slice(sort_array(flatten(collect_list(top)), false), 1, {top}),
        'partitions', collect_list(array(part, row_count))))"""
    return by_partition.groupBy("key", "file").agg(F.expr(summary))


def _of_own_key(
    keys: Mapping[int, BoundKey], sql_of: Callable[[Sequence[str], Sequence[str]], str]
) -> str:
    """SQL that applies `sql_of(names, types)` to the columns of whichever key a row is for."""
    numbers = defaultdict(list)
    for number, names in _slots(keys).items():
        numbers[sql_of(names, keys[number].types)].append(str(number))
    cases = (f"WHEN key IN ({', '.join(each)}) THEN {sql}" for sql, each in numbers.items())
    return f"CASE {' '.join(cases)} END"


def _to_tally(summary: Mapping[str, Any], key: BoundKey, check: KeyCheck) -> Tally:
    commonest = {
        KeyValue.from_texts(entry["texts"], key.types, entry["hash"]): entry["count"]
        for entry in summary["top"]
    }
    sizes = dict(summary["partitions"])
    return Tally.of(
        key,
        check,
        commonest,
        rows=sum(sizes.values()),
        nulls=summary["nulls"],
        distinct=summary["distinct"],
        partitions=sizes,
    )
