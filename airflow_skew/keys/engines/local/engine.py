"""The local engine: opens a path, binds the keys to its columns and samples it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from airflow_skew.keys import sources
from airflow_skew.keys.engines import TIME_ZONE, NeedsSparkError, Progress
from airflow_skew.keys.engines.local.columnar import OrcFiles, ParquetFiles
from airflow_skew.keys.engines.local.dataset import Columns, Dataset
from airflow_skew.keys.engines.local.folder import FileFormat, FolderTable
from airflow_skew.keys.engines.local.storage import Storage
from airflow_skew.keys.engines.local.table import LocalTable
from airflow_skew.keys.engines.local.text import CsvFiles, JsonFiles
from airflow_skew.keys.engines.local.types import spark_name
from airflow_skew.keys.engines.local.where import Condition, parse_where
from airflow_skew.keys.profiles import profile_table, with_defaults
from airflow_skew.keys.tally import BoundKey
from airflow_skew.model import InputError, SkewError, UnavailableError
from airflow_skew.model.check import Key, KeyCheck
from airflow_skew.model.keys import KeyMeasurement, KeyProfile
from airflow_skew.model.redact import redact
from airflow_skew.model.text import tr
from airflow_skew.spark.quoting import quote_if_needed
from airflow_skew.spark.settings import SHUFFLE_PARTITIONS
from airflow_skew.spark.sizes import MB

_NAME = re.compile(r"(?!\d+$)(\w+)|`([^`]+)`")
_TEXT_COUNTED = 256 * MB  # up to this, one exact pass costs little more than a sampled one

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
        format = sources.table_format(source, storage.root, storage.holds) or format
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
