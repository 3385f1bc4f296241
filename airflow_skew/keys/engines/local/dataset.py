"""A source as columns and pieces to read, whatever its format; and a folder of files as one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.fs import FileInfo, FileType

from airflow_skew.keys.engines import NeedsSparkError
from airflow_skew.keys.engines.local.storage import Storage
from airflow_skew.keys.engines.local.where import DATE, Condition, columns_of, kept
from airflow_skew.keys.sources import NO_FILES, NO_PATH, NULL_PARTITION, cannot_read

# Each column with the type that Spark gives it; None for a type that is left to Spark.
Columns = dict[str, pa.DataType | None]

_HIDDEN = re.compile(r"(^|/)(\.|_[^/=]*(/|$))|\._COPYING_$")
# With one of these, Spark takes its files or its schema from elsewhere than the listing.
_OTHER_INDEX = re.compile(r"(^|/)(_spark_metadata/|_common_metadata$|_metadata$|_committed_)")
# What Java may read as a number, a date or a time.
_MAY_BE_TYPED = re.compile(
    r"\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?[df]?|0x.*p.*|nan|infinity"
    r"|\d{4,}-\d\d?-\d\d?( \d\d?:\d\d?:.*)?|\d\d?:\d\d?:[\d.]+)\s*",
    re.IGNORECASE,
)
# In the order that Spark tries them.
_PARTITION_TYPES: Sequence[tuple[str, pa.DataType, Callable[[str], Any]]] = (
    (r"-?[0-9]+", pa.int32(), int),
    (r"-?[0-9]+", pa.int64(), int),
    (r"-?[0-9]{1,9}|-?[0-9]+\.[0-9]*[1-9][0-9]*", pa.float64(), float),
    (DATE, pa.date32(), date.fromisoformat),
)


class DataFile(NamedTuple):
    path: str
    size: int
    partition: Mapping[str, Any]


class Piece(NamedTuple):
    """What is drawn and read as one: a row group, or a whole file."""

    file: DataFile
    rows: int | None  # None: known only by reading it
    read: Callable[[Sequence[str]], Iterator[pa.Table]]  # leaves out the columns that it lacks
    conditions: Sequence[Condition] = ()  # those that its rows must still pass


class Dataset(Protocol):
    columns: Columns

    def pieces(self, conditions: Sequence[Condition]) -> list[Piece]:
        """Those that may hold rows which pass the conditions."""


def prune(
    files: Sequence[DataFile], partitions: Columns, conditions: Sequence[Condition]
) -> tuple[list[int], list[Condition]]:
    """The positions of the files whose partition passes, and the conditions that are left."""
    decided = [condition for condition in conditions if condition.columns <= partitions.keys()]
    values = {
        name: pa.array([file.partition[name] for file in files], partitions[name])
        for name in columns_of(decided)
    }
    passed = kept(pa.table({**values, "": pa.array(range(len(files)), pa.int64())}), decided)
    return passed[""].to_pylist(), [c for c in conditions if c not in decided]


def refuse_options(options: Mapping[str, str], known: Sequence[str]) -> None:
    for name in sorted(options.keys() - set(known)):
        raise NeedsSparkError(f"only Spark has the reader option {name}")


def is_on(options: Mapping[str, str], name: str) -> bool:
    if options.get(name, "false").lower() not in ("true", "false"):
        raise NeedsSparkError(f"the reader option {name} is neither true nor false")
    return options.get(name, "").lower() == "true"


class FileFormat(Protocol):
    def columns(self, files: Sequence[DataFile]) -> Columns: ...

    def pieces(self, files: Sequence[DataFile]) -> list[Piece]: ...


class FolderTable:
    """Plain files as Spark lists them: hidden names, patterns and partition folders."""

    def __init__(self, storage: Storage, format: FileFormat, name: str) -> None:
        self._format = format
        self._files, self._partitions = _partitioned(_data_files(storage, name))
        hidden = {name.lower() for name in self._partitions}
        stored = format.columns(self._files)
        self.columns = {n: t for n, t in stored.items() if n.lower() not in hidden}
        self.columns.update(self._partitions)

    def pieces(self, conditions: Sequence[Condition]) -> list[Piece]:
        passed, left = prune(self._files, self._partitions, conditions)
        pieces = self._format.pieces([self._files[position] for position in passed])
        return [piece._replace(conditions=left) for piece in pieces]


def _data_files(storage: Storage, name: str) -> list[tuple[FileInfo, str]]:
    """Each with the folders between the given path and itself."""
    root = storage.files.get_file_info(storage.root)
    is_pattern = root.type == FileType.NotFound
    roots = _matches(storage, storage.root) if is_pattern else [root]
    if not roots:
        raise cannot_read(name, NO_PATH)
    files = [(entry, "") for entry in roots if entry.is_file]
    for folder in (entry.path for entry in roots if not entry.is_file):
        for entry in storage.listing(folder, recursive=True):
            inner = entry.path[len(folder) :].lstrip("/")
            if _OTHER_INDEX.search(inner):
                raise NeedsSparkError(
                    "the folder has an index of its files, such as _spark_metadata"
                )
            if entry.is_file and not _HIDDEN.search(inner):
                files.append((entry, inner.rpartition("/")[0]))
    if is_pattern and any(folders for _, folders in files):
        raise NeedsSparkError("the pattern matches folders that have folders in them")
    files = sorted((file for file in files if file[0].size), key=lambda file: file[0].path)
    if not files:
        raise cannot_read(name, NO_FILES)
    return files


def _matches(storage: Storage, pattern: str) -> list[FileInfo]:
    if re.search(r"[\[{\\]", pattern):
        raise NeedsSparkError("the path is a pattern with more than * and ?")
    parent, _, name = pattern.rpartition("/")
    if not re.search(r"[*?]", pattern):
        return []
    folders = [parent]
    if re.search(r"[*?]", parent):
        folders = [entry.path for entry in _matches(storage, parent) if not entry.is_file]
    return [
        entry
        for folder in folders
        for entry in storage.listing(folder)
        if fnmatchcase(entry.base_name, name) and not _HIDDEN.search(entry.base_name)
    ]


def _partitioned(files: Sequence[tuple[FileInfo, str]]) -> tuple[list[DataFile], Columns]:
    texts = {folders: _partition_texts(folders) for _, folders in files}
    layouts = {tuple(partition) for partition in texts.values()}
    if len(layouts) > 1:
        raise NeedsSparkError("the files are not all under the same partition folders")
    typed = {name: _typed({each[name] for each in texts.values()}) for name in layouts.pop()}
    values = {
        folders: {name: typed[name][1].get(text) for name, text in partition.items()}
        for folders, partition in texts.items()
    }
    columns = {name: kind for name, (kind, _) in typed.items()}
    return [DataFile(file.path, file.size, values[folders]) for file, folders in files], columns


def _partition_texts(folders: str) -> dict[str, str]:
    pairs = [name.partition("=") for name in folders.split("/") if name]
    if not all(name and value for name, _, value in pairs):
        raise NeedsSparkError("the folder has folders that are not partitions")
    return {_unescaped(name): _unescaped(value) for name, _, value in pairs}


def _unescaped(name: str) -> str:
    return unquote(name, "latin-1")  # Spark escapes characters, not UTF-8's bytes


def _typed(texts: set[str]) -> tuple[pa.DataType | None, dict[str, Any]]:
    """A partition column's type, and its values by their spelling. NULL is left out."""
    texts = texts - {NULL_PARTITION}
    if not all(map(_MAY_BE_TYPED.fullmatch, texts)):
        return pa.string(), {text: text for text in texts}
    for pattern, kind, parse in _PARTITION_TYPES:
        if texts and all(re.fullmatch(pattern, text) for text in texts):
            with suppress(ValueError, OverflowError):
                values = {text: parse(text) for text in texts}
                return pa.array(values.values(), kind).type, values
    return None, {}
