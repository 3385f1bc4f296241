"""The local engine: opens a path, binds the keys to its columns, and counts them on every core."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import partial
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from airflow_skew.keys import sources
from airflow_skew.keys.engines import TIME_ZONE, NeedsSparkError, Progress
from airflow_skew.keys.engines.local.columnar import OrcFiles, ParquetFiles
from airflow_skew.keys.engines.local.dataset import Columns, Dataset, FileFormat, FolderTable, Piece
from airflow_skew.keys.engines.local.storage import Storage
from airflow_skew.keys.engines.local.text import CsvFiles, JsonFiles
from airflow_skew.keys.engines.local.types import (
    as_texts,
    conformed,
    read_as,
    spark_hashes,
    spark_name,
)
from airflow_skew.keys.engines.local.where import Condition, columns_of, kept, parse_where
from airflow_skew.keys.profiles import ROWS_WEIGHED, fixed_row_bytes, profile_table, with_defaults
from airflow_skew.keys.sampler import describe_pass
from airflow_skew.keys.tally import BoundKey, FileTallies, KeyValue, Tally, values_wanted
from airflow_skew.model import InputError, SkewError, UnavailableError
from airflow_skew.model.check import Key, KeyCheck
from airflow_skew.model.keys import KeyMeasurement, KeyProfile
from airflow_skew.model.redact import redact
from airflow_skew.model.text import show_count, tr
from airflow_skew.spark.quoting import quote_if_needed
from airflow_skew.spark.settings import SHUFFLE_PARTITIONS
from airflow_skew.spark.sizes import GB, MB

R = TypeVar("R")

_NAME = re.compile(r"(?!\d+$)(\w+)|`([^`]+)`")
_TEXT_COUNTED = 256 * MB  # up to this, one exact pass costs little more than a sampled one
_ROWS = "rows"  # in a table of counts, the column after the key's parts
# Grouping by several columns, pyarrow 16 splits and mixes the groups that have a NULL.
_MISGROUPS_NULLS = pa.cpp_version_info.major < 17
_MERGE_BYTES = 32 * MB
_MOST_BYTES = 1 * GB  # of distinct values in memory; beyond it, Spark can spill to disk

_FILE_FORMATS: dict[str, Callable[..., FileFormat]] = {
    "parquet": ParquetFiles,
    "orc": OrcFiles,
    "json": JsonFiles,
}


def measure(
    check: KeyCheck,
    conf: Mapping[str, str],
    storage_options: Callable[[str], Mapping[str, Any]],
    progress: Progress,
) -> KeyMeasurement:
    """Raises NeedsSparkError for whatever it cannot count as Spark would."""
    check = with_defaults(check, conf.get(SHUFFLE_PARTITIONS))
    try:
        location, zone = check.source.location or "", _zone(conf)
        storage = Storage(location, storage_options(location))
        dataset, keys = _open(storage, check)
        pieces = dataset.pieces(_conditions(dataset.columns, check, zone))
        table = LocalTable(pieces, dataset.columns, keys, check, zone, storage.readers, progress)
        is_small = sum(piece.file.size for piece in pieces) <= _TEXT_COUNTED
        if is_small and check.keys and not table.files():
            check = replace(check, exact=True)
        profiles = profile_table(table, check, "local")
    except SkewError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _explained(error, check) from None
    return KeyMeasurement(tuple(_in_files(profile, table) for profile in profiles))


def _zone(conf: Mapping[str, str]) -> tzinfo | None:
    try:
        return ZoneInfo(conf[TIME_ZONE]) if TIME_ZONE in conf else None
    except (KeyError, ValueError):
        raise NeedsSparkError(f"{TIME_ZONE} is not the name of a region") from None


def _open(storage: Storage, check: KeyCheck) -> tuple[Dataset, list[BoundKey]]:
    source = check.source
    format, options = sources.reader_settings(source)
    if format in ("parquet", "orc"):
        format = sources.table_format(source, storage.root, storage.exists) or format
    dataset: Dataset
    csv = CsvFiles(storage, options, check) if format == "csv" else None
    if csv:
        dataset = FolderTable(storage, csv, source.name)
    elif format in _FILE_FORMATS:
        dataset = FolderTable(storage, _FILE_FORMATS[format](storage, options), source.name)
    elif format == "delta":
        from airflow_skew.keys.engines.local.delta import DeltaTable

        dataset = DeltaTable(storage, options)
    elif format == "iceberg" and "/" in (source.location or ""):
        from airflow_skew.keys.engines.local.iceberg import IcebergTable

        dataset = IcebergTable(storage, options)
    else:
        raise NeedsSparkError(f"only Spark reads the format {format}")
    types = {name: spark_name(kind) for name, kind in dataset.columns.items() if kind}
    keys = check.keys or sources.survey_keys(types)
    try:
        return dataset, [_bound(key, dataset.columns, check.mask_values) for key in keys]
    except InputError as error:
        if csv and not isinstance(error, NeedsSparkError):
            csv.refuse_misread_header()
        raise


def _bound(key: Key, columns: Columns, masked: bool) -> BoundKey:
    found = []
    for text in key.columns:
        name = sources.column_named(text, list(columns))
        if not name:
            if not (plain := _NAME.fullmatch(text)):
                raise NeedsSparkError("a key is a SQL expression")
            name = plain[1] or plain[2]
        found.append(_find(columns, f"the key {sources.shown(text, masked)}", masked, name))
    sql = tuple(quote_if_needed(name) for name, _ in found)
    return BoundKey(key, sql, tuple(spark_name(kind) for _, kind in found))


def _conditions(columns: Columns, check: KeyCheck, zone: tzinfo | None) -> list[Condition]:
    where, masked = check.source.where, check.mask_values
    if not where:
        return []
    if any(sources.column_named(text, list(columns)) for text in re.findall(r'"([^"]*)"', where)):
        raise NeedsSparkError("where has a column's name in double quotes, which is text")
    find = partial(_find, columns, f"where={sources.shown(where, masked)}", masked)
    return parse_where(where, find, zone)


def _find(columns: Columns, what: str, masked: bool, text: str) -> tuple[str, pa.DataType]:
    with sources.refusing(what):
        name = sources.require_column(text, list(columns), masked)
    if sum(other.lower() == name.lower() for other in columns) > 1:
        raise NeedsSparkError("two columns' names differ only in case")
    if columns[name] is None:
        raise NeedsSparkError(f"only Spark can be sure of the type of the column {name!r}")
    return name, columns[name]


def _in_files(profile: KeyProfile, table: LocalTable) -> KeyProfile:
    """The sampler drew row groups, and a report speaks of files."""
    if profile.scan.method != "files":
        return profile
    read = len(set(table.drawn[: profile.scan.files_read]))
    total = len({piece.file.path for piece in table.pieces})
    return replace(profile, scan=replace(profile.scan, files_read=read, files_total=total))


def _explained(error: Exception, check: KeyCheck) -> SkewError:
    """pyarrow's messages may quote the data."""
    name = check.source.name
    detail = type(error).__name__ if check.mask_values else redact(str(error)).split("\n")[0][:300]
    if re.search("magic bytes|Parquet file size is|Not an ORC file|postscript", str(error)):
        return sources.cannot_read(name, sources.DAMAGED, detail)
    if isinstance(error, OSError):
        return UnavailableError(tr("cannot read {name}: {reason}", name=name, reason=detail))
    return NeedsSparkError(f"pyarrow cannot read it ({detail})")


@dataclass
class LocalTable:
    """A dataset's pieces as the sampler reads them."""

    pieces: Sequence[Piece]
    columns: Columns
    keys: Sequence[BoundKey]
    check: KeyCheck
    zone: tzinfo | None
    readers: int
    progress: Progress
    drawn: list[str] = field(default_factory=list)  # the file of each piece drawn so far

    def __post_init__(self) -> None:
        by_sql = {quote_if_needed(name): name for name in self.columns}
        self._names = [[by_sql[sql] for sql in key.columns] for key in self.keys]

    def files(self) -> Sequence[int]:
        """Text files cannot be drawn, as counting their rows would read them all."""
        is_text = all(piece.rows is None for piece in self.pieces)
        return [] if is_text else range(len(self.pieces))

    def count(self) -> int:
        def rows_of(piece: Piece) -> int:
            return sum(len(rows) for rows in self._sampled(piece, [], 1.0, 0))

        unknown = [piece for piece in self.pieces if piece.rows is None or piece.conditions]
        if unknown:
            self.progress.step("counting the rows that pass where")
        known = sum(piece.rows or 0 for piece in self.pieces if not piece.conditions)
        return known + sum(self._each(rows_of, unknown))

    def read_files(
        self, keys: Sequence[int], files: Sequence[int], rate: float, seed: int
    ) -> dict[int, FileTallies]:
        def counted(number: int) -> list[tuple[pa.Table, Tally]]:
            counts = self._counts(number, keys, rate, seed)
            return [(each, self._tally(key, each)) for key, each in zip(keys, counts)]

        self.progress.step(f"reading {len(files)} of {show_count(len(self.pieces))} row groups")
        self.drawn += [self.pieces[number].file.path for number in files]
        by_key = zip(*self._each(counted, files))
        return {
            key: FileTallies(
                self._tally(key, _merged([counts for counts, _ in each])),
                [tally for _, tally in each],
            )
            for key, each in zip(keys, by_key)
        }

    def read_rows(self, keys: Sequence[int], rate: float, seed: int) -> dict[int, Tally]:
        self.progress.step(describe_pass(rate))
        totals = [_RunningCounts(self._no_counts(key), len(keys)) for key in keys]
        numbers = range(len(self.pieces))
        for counts in self._each(lambda number: self._counts(number, keys, rate, seed), numbers):
            for total, each in zip(totals, counts):
                total.add(each)
        tallies = self._each(lambda n: self._tally(keys[n], totals[n].merged()), range(len(keys)))
        return dict(zip(keys, tallies))

    def row_bytes(self) -> float:
        fixed = fixed_row_bytes(len(self.columns))
        varying = [n for n, t in self.columns.items() if t in (None, pa.string(), pa.binary())]
        piece = next((piece for piece in self.pieces if piece.rows != 0), None)
        if piece is None:
            return fixed
        stored = [name for name in varying if name not in piece.file.partition]
        first = next(piece.read(stored), pa.table({})).slice(0, ROWS_WEIGHED)
        values = [value for column in first.columns for value in column.to_pylist()]
        folders = [piece.file.partition.get(name) for name in varying]
        return fixed + sum(map(_padded, values)) / max(len(first), 1) + sum(map(_padded, folders))

    def _each(self, work: Callable[..., R], items: Sequence[object]) -> Iterator[R]:
        """In order. Few are taken on at a time, so that results do not pile up."""
        step = 8 * self.readers
        with ThreadPoolExecutor(self.readers) as pool:
            for start in range(0, len(items), step):
                yield from pool.map(work, items[start : start + step])

    def _counts(self, number: int, keys: Sequence[int], rate: float, seed: int) -> list[pa.Table]:
        names = list(dict.fromkeys(name for key in keys for name in self._names[key]))
        totals = [_RunningCounts(self._no_counts(key), len(keys)) for key in keys]
        for rows in self._sampled(self.pieces[number], names, rate, (seed, number)):
            ones = pa.repeat(pa.scalar(1), len(rows))
            for key, total in zip(keys, totals):
                total.add(_counts_of([rows[name] for name in self._names[key]], ones))
        return [total.merged() for total in totals]

    def _no_counts(self, key: int) -> pa.Table:
        parts = [pa.nulls(0, self.columns[name]) for name in self._names[key]]
        return _counts_of(parts, pa.nulls(0, pa.int64()))

    def _sampled(
        self, piece: Piece, names: Sequence[str], rate: float, seed: int | Sequence[int]
    ) -> Iterator[pa.Table]:
        """Each row that passes the conditions is kept independently, with the chance `rate`."""
        random, partition = np.random.default_rng(seed), piece.file.partition
        names = list(dict.fromkeys([*names, *columns_of(piece.conditions)]))
        for rows in piece.read([name for name in names if name not in partition]):
            self.progress.step()
            count = len(rows) if rate >= 1 else random.binomial(len(rows), rate)
            if rate < 1 and rows.num_columns:
                rows = rows.take(np.sort(random.choice(len(rows), count, replace=False)))
            columns = {name: self._column(name, rows, piece, count) for name in names}
            yield kept(pa.table(columns), piece.conditions) if columns else rows

    def _column(self, name: str, rows: pa.Table, piece: Piece, count: int) -> pa.ChunkedArray:
        kind = self.columns[name]
        if name in piece.file.partition or name not in rows.column_names:
            constant = pa.scalar(piece.file.partition.get(name), kind)
            return conformed(pa.chunked_array([pa.repeat(constant, count)]), kind)
        if read_as(rows[name].type) != kind:
            raise NeedsSparkError("a column's type differs between files")
        return conformed(rows[name], kind)

    def _tally(self, number: int, counts: pa.Table) -> Tally:
        key, partitions = self.keys[number], self.check.shuffle_partitions
        *parts, rows = (column.combine_chunks() for column in counts.columns)
        rows = rows.to_numpy()
        if not len(rows):
            return Tally()
        is_null = np.any([part.is_null().to_numpy(zero_copy_only=False) for part in parts], axis=0)
        hashes, wanted = spark_hashes(parts), values_wanted(self.check)
        # Ties go to the larger hash, as in the Spark engine.
        ranks = rows.astype(np.float64) + hashes / 2.0**32
        top = np.argpartition(-ranks, min(wanted, len(rows)) - 1)[:wanted]
        top = top[np.lexsort((hashes[top], rows[top]))[::-1]]
        texts = zip(*(as_texts(part.take(top), self.zone) for part in parts))
        commonest = {
            KeyValue.from_texts(text, key.types, hashed): count
            for text, hashed, count in zip(texts, hashes[top].tolist(), rows[top].tolist())
        }
        sizes = np.bincount(hashes % partitions, rows).tolist() if partitions else []
        return Tally.of(
            key,
            self.check,
            commonest,
            rows=int(rows.sum()),
            nulls=int(rows[is_null].sum()),
            distinct=len(rows),
            partitions={partition: int(size) for partition, size in enumerate(sizes)},
        )


class _RunningCounts:
    """Merges whenever what it holds has doubled, so its size follows the distinct values."""

    def __init__(self, empty: pa.Table, keys: int) -> None:
        self._tables, self._bytes = [empty], 0
        self._keys = keys
        self._merge_at = _MERGE_BYTES // keys

    def add(self, counts: pa.Table) -> None:
        self._tables.append(counts)
        self._bytes += counts.get_total_buffer_size()
        if self._bytes > self._merge_at:
            self._tables = [self.merged()]
            self._bytes = self._tables[0].get_total_buffer_size()
            self._merge_at = max(self._merge_at, 2 * self._bytes)
            if self._bytes > _MOST_BYTES / self._keys:
                raise NeedsSparkError("the keys' distinct values take more than 1 GB")

    def merged(self) -> pa.Table:
        return _merged(self._tables)


def _counts_of(parts: Sequence[pa.Array], rows: pa.Array) -> pa.Table:
    return pa.table([*parts, rows], [*map(str, range(len(parts))), _ROWS])


def _merged(tables: Sequence[pa.Table]) -> pa.Table:
    counts = pa.concat_tables(tables)
    *parts, rows = counts.columns
    if _MISGROUPS_NULLS and len(parts) > 1 and any(part.null_count for part in parts):
        coded = [part.combine_chunks().dictionary_encode("encode") for part in parts]
        *codes, rows = _summed(_counts_of([each.indices for each in coded], rows)).columns
        return _counts_of([each.dictionary.take(at) for each, at in zip(coded, codes)], rows)
    return _summed(counts)


def _summed(counts: pa.Table) -> pa.Table:
    parts = counts.column_names[:-1]
    sums = counts.group_by(parts, use_threads=False).aggregate([(_ROWS, "sum")])
    return _counts_of([sums[part] for part in parts], sums[f"{_ROWS}_sum"])


def _padded(value: object) -> int:
    if not isinstance(value, str | bytes | list | dict):
        return 0
    size = len(value if isinstance(value, bytes) else str(value).encode())
    return 8 * math.ceil(size / 8)
