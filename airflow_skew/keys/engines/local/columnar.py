"""Parquet and ORC files, whose footers tell their rows and whose columns can be read alone."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow.dataset import ParquetFileFormat

from airflow_skew.keys.engines import NeedsSparkError
from airflow_skew.keys.engines.local.dataset import Columns, DataFile, Piece, is_on, refuse_options
from airflow_skew.keys.engines.local.storage import Storage
from airflow_skew.keys.engines.local.types import TIMESTAMP, read_as

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_BATCH_VALUES = 2**21
_FOOTERS_KEPT = 32
_MODERN = pa.scalar(-25_566, pa.date32())  # 1900-01-02: from here on, Spark's calendars agree


class ParquetFiles:
    def __init__(self, storage: Storage, options: Mapping[str, str]) -> None:
        refuse_options(options, ["mergeschema"])
        self._storage = storage
        self._merges = is_on(options, "mergeschema")
        self._footer = lru_cache(_FOOTERS_KEPT)(self._fetch_footer)

    def columns(self, files: Sequence[DataFile]) -> Columns:
        """Spark takes the first file's, unless it is told to merge."""
        merged: Columns = {}
        wanted = files if self._merges else files[:1]
        for columns in self._storage.fetch_each(self._columns, wanted):
            merged |= {n: t if merged.get(n, t) == t else None for n, t in columns.items()}
        return merged

    def pieces(self, files: Sequence[DataFile]) -> list[Piece]:
        return [
            Piece(file, rows, partial(self.read, file, [group]))
            for file, groups in zip(files, self._storage.fetch_each(self.row_groups, files))
            for group, rows in enumerate(groups)
        ]

    def read(
        self, file: DataFile, groups: Sequence[int] | None, names: Sequence[str]
    ) -> Iterator[pa.Table]:
        footer = self._footer(file.path, file.size)
        with self._storage.files.open_input_file(file.path) as stream:
            reader = pq.ParquetFile(
                stream,
                metadata=footer,
                read_dictionary=_few_valued(footer),
                pre_buffer=not self._storage.is_local,
                coerce_int96_timestamp_unit="us",
            )
            found = _spellings(names, reader.schema_arrow.names)
            int96, is_legacy = _int96_columns(footer), _has_legacy_calendar(footer)
            at_once = _BATCH_VALUES // max(len(found), 8)
            for batch in reader.iter_batches(at_once, groups, list(found), use_threads=False):
                rows = pa.Table.from_batches([batch])
                for name in int96 & found.keys():
                    position = rows.schema.get_field_index(name)
                    rows = rows.set_column(position, name, rows[name].cast(TIMESTAMP))
                yield _renamed(_if_modern(rows) if is_legacy else rows, found)

    def row_groups(self, file: DataFile) -> list[int]:
        footer = self._footer(file.path, file.size)
        return [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]

    def _fetch_footer(self, path: str, size: int) -> pq.FileMetaData:
        # Told the size, it needs one request instead of two.
        return ParquetFileFormat().make_fragment(path, self._storage.files, file_size=size).metadata

    def _columns(self, file: DataFile) -> Columns:
        footer = self._footer(file.path, file.size)
        int96 = _int96_columns(footer)
        columns = {
            field.name: TIMESTAMP if field.name in int96 else read_as(field.type)
            for field in footer.schema.to_arrow_schema()
        }
        written = json.loads((footer.metadata or {}).get(_SPARK_SCHEMA, '{"fields": []}'))
        return columns | {field["name"]: None for field in written["fields"] if is_special(field)}


class OrcFiles:
    def __init__(self, storage: Storage, options: Mapping[str, str]) -> None:
        refuse_options(options, [])
        self._storage = storage

    def columns(self, files: Sequence[DataFile]) -> Columns:
        """Spark takes those of whichever file is listed first, so all must have the same."""
        schemas = self._storage.fetch_each(lambda file: self._open(file).schema, files)
        if len({tuple(zip(schema.names, schema.types)) for schema in schemas}) > 1:
            raise NeedsSparkError("the ORC files differ in their columns")
        # pyarrow reads timestamps in nanoseconds, which `read_as` leaves to Spark.
        return {field.name: _orc_type(field) for field in schemas[0]}

    def pieces(self, files: Sequence[DataFile]) -> list[Piece]:
        counts = self._storage.fetch_each(lambda file: self._open(file).nrows, files)
        return [Piece(f, n, partial(self._read, f)) for f, n in zip(files, counts)]

    def _open(self, file: DataFile) -> Any:
        from pyarrow.orc import ORCFile

        return ORCFile(self._storage.files.open_input_file(file.path))

    def _read(self, file: DataFile, names: Sequence[str]) -> Iterator[pa.Table]:
        reader = self._open(file)
        for stripe in range(reader.nstripes):
            batch = reader.read_stripe(stripe, list(names) or reader.schema.names[:1])
            yield _if_modern(pa.Table.from_batches([batch]))


def is_special(field: Mapping[str, Any]) -> bool:
    """Whether Spark's own schema says more of a column than its stored type does."""
    kind, marks = field["type"], field.get("metadata", {})
    is_padded = marks.get("__CHAR_VARCHAR_TYPE_STRING", "").startswith("char")
    return not isinstance(kind, str) or "interval" in kind or is_padded or "__COLLATIONS" in marks


def _orc_type(field: pa.Field) -> pa.DataType | None:
    kind = read_as(field.type)
    written = (field.metadata or {}).get(b"spark.sql.catalyst.type", b"").decode()
    is_plain = written in ("", "string") or written.startswith("varchar")
    return kind if is_plain and not pa.types.is_fixed_size_binary(field.type) else None


def _int96_columns(footer: pq.FileMetaData) -> set[str]:
    """Spark's default for timestamps. pyarrow would take them for wall-clock times."""
    leaves = map(footer.schema.column, range(footer.num_columns))
    return {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}


def _few_valued(footer: pq.FileMetaData) -> list[str]:
    """Text under two bytes a row is held in a dictionary, and is ten times quicker to read so."""
    groups = map(footer.row_group, range(min(footer.num_row_groups, 1)))
    chunks = (group.column(n) for group in groups for n in range(group.num_columns))
    return [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY"
        and chunk.total_uncompressed_size < 2 * chunk.num_values
        and "." not in chunk.path_in_schema
    ]


def _has_legacy_calendar(footer: pq.FileMetaData) -> bool:
    written = footer.metadata or {}
    is_marked = any(name.startswith(b"org.apache.spark.legacy") for name in written)
    return is_marked or written.get(b"org.apache.spark.version", b"") < b"3.1"


def _if_modern(rows: pa.Table) -> pa.Table:
    for column in rows.columns:
        is_dated = pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)
        if is_dated and pc.less(pc.min(column).cast(pa.date32()), _MODERN).as_py():
            raise NeedsSparkError("a file has dates before 1900, whose calendar may be Julian")
    return rows


def _spellings(names: Sequence[str], stored: Sequence[str]) -> dict[str, str]:
    """From a file's spelling of each column to the table's, as Spark ignores case."""
    wanted = {name.lower(): name for name in names}
    found = {name: wanted[name.lower()] for name in stored if name.lower() in wanted}
    if len(set(found.values())) < len(found):
        raise NeedsSparkError("a file has two columns whose names differ only in case")
    return found


def _renamed(rows: pa.Table, names: Mapping[str, str]) -> pa.Table:
    rows = rows.select(list(names))
    return rows.rename_columns(list(names.values())) if names else rows
