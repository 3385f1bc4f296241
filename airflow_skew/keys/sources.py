"""What every engine must read alike: a path's format, its reader's options, and column names."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from airflow_skew.model import InputError
from airflow_skew.model.check import Key, KeyCheck, Source
from airflow_skew.model.options import nearest
from airflow_skew.model.redact import redact
from airflow_skew.model.text import Text, tr
from airflow_skew.model.values import MASKED

SKIP_ROWS = "skiprows"  # Spark has no such option, but users know it from Databricks and pandas
HEADER_LINES = 30  # how far down a CSV file's header may be
SEPARATORS = ",;\t|"
UNDECODED = "\ufffd"  # what bytes in another encoding turn into
NOT_UTF8 = tr(
    "it is not UTF-8 text: set the reader option encoding, and for UTF-16 also multiLine=true"
)
UNPARSED = tr(
    "a line is not one whole record. Set the reader option multiLine=true if records span lines, "
    'encoding if the file is not UTF-8, escape=\\ if a CSV has \\" for a quote, '
    "or mode=DROPMALFORMED to leave such lines out"
)
DAMAGED = tr("a file is damaged, or of another format: set format (--format), such as csv or json")
NO_PATH = tr("the path does not exist")
NO_FILES = tr("it holds no data files")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
TABLE_NAME = re.compile(r"\w+(\.\w+)*", re.ASCII)
GLOB = re.compile(r"[*?\[\]{}\\]")

_EXTENSION = re.compile(r"\.(parquet|orc|avro|csv|tsv|json|jsonl|ndjson)(\.\w{2,7})?/?$", re.I)
_FORMATS = {"tsv": "csv", "jsonl": "json", "ndjson": "json"}
# Left to itself, Spark turns a line that it cannot parse into NULLs: a hot key that is not there.
# And it notices a CSV line with too few or too many fields only if it parses them all.
_DEFAULT_OPTIONS = {
    "csv": {"header": "true", "escape": '"', "mode": "FAILFAST", "columnpruning": "false"},
    "json": {"mode": "FAILFAST"},
}
_KEY_TYPE = re.compile(r"\w*int$|string|(var)?char|decimal|boolean|date|timestamp")
_TABLE_MARKERS = {"delta": "_delta_log", "hudi": ".hoodie", "iceberg": "metadata/*.metadata.json"}
# The last part of a path that may lie inside a table: a partition, the two random
# characters that Delta puts in its place, a pattern or a data file.
_INSIDE_TABLE = re.compile(r"/(data|\d+|\w\w|[^/]*[=*?\[{][^/]*|[^/]*\.(parquet|orc))$")


def is_surely_a_path(source: Source) -> bool:
    """A bare name may be a table or a folder, which only a catalog can tell."""
    location = source.location or ""
    if source.is_query or source.format == "jdbc":
        return False
    looks_like_one = "`" not in location and ("/" in location or _EXTENSION.search(location))
    return bool(source.format or looks_like_one)


def reader_settings(source: Source) -> tuple[str, dict[str, str]]:
    """The format of a path, and its reader's options by their lower-case names."""
    match = _EXTENSION.search(source.location or "")
    named = source.format or (match[1].lower() if match else "parquet")
    format = _FORMATS.get(named, named)
    options = dict(_DEFAULT_OPTIONS.get(format, {}), **({"sep": "\t"} if named == "tsv" else {}))
    options.update((name.lower(), value) for name, value in source.options.items())
    for alias, name in (("delimiter", "sep"), ("charset", "encoding")):
        if format == "csv" and alias in options:
            options[name] = options.pop(alias)
    return format, options


def table_format(source: Source, path: str, exists: Callable[[str], bool]) -> str | None:
    """Delta, Hudi or Iceberg, if the folder is such a table. `exists` takes a pattern too.

    Their folders also hold the files of older versions, which a plain read would count.
    """
    folders = [path.rstrip("/")]
    while _INSIDE_TABLE.search(folders[-1]):
        folders.append(folders[-1].rpartition("/")[0])
    for folder in folders:
        for format, marker in _TABLE_MARKERS.items():
            if "*" in folder or not folder.strip("/") or not exists(f"{folder}/{marker}"):
                continue
            if folder == folders[0] and not source.format:
                return format
            raise InputError(
                f"cannot read {source.name} as plain files: {redact(folder)} is a table in the "
                f"{format} format, and keeps files of older versions. Give that folder with no "
                "format, and choose its rows with where"
            )
    return None


def column_named(text: str, columns: Sequence[str]) -> str | None:
    """A column's own name wins over its reading as SQL: `order-id` is no subtraction."""
    names = (name for name in columns if name.strip().lower() == text.lower())
    return text if text in columns else next(names, None)


def survey_keys(types: Mapping[str, str]) -> list[Key]:
    """From each column's Spark type, the columns that a job could join or group on."""
    keys = [Key((name,), 1.0) for name, kind in types.items() if _KEY_TYPE.match(kind)]
    if not keys:
        raise InputError("the source has no column that could be a key: name one with --key")
    return keys


def cannot_read(name: str, reason: Text, detail: str | None = None) -> InputError:
    message = tr("cannot read {name}: {reason}", name=name, reason=reason)
    return InputError(message + f" ({detail})" if detail else message)


def shown(sql: str, masked: bool) -> str:
    """A key or a condition, as a message quotes it."""
    return MASKED if masked else repr(sql)


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """An InputError inside becomes the reason why `what` cannot be used."""
    try:
        yield
    except InputError as why:
        raise InputError(tr("cannot use {what}: {reason}", what=what, reason=why.args[0])) from None


def require_column(text: str, columns: Sequence[str], masked: bool) -> str:
    if (name := column_named(text, columns)) is None:
        raise no_such_column(text, columns, masked)
    return name


def no_such_column(name: str, columns: Sequence[str], masked: bool) -> InputError:
    if not columns:
        return InputError(tr("the source is empty: it has no columns"))
    if list(columns) == ["_corrupt_record"]:
        return InputError(UNPARSED)
    if masked:  # the name may be a value without its quotes, and a CSV's header a row of values
        return InputError(tr("it names a column that the source does not have"))
    hint = nearest(name, columns)
    return InputError(tr("there is no column {name}; {hint}", name=repr(name), hint=hint))


def skipped_rows(options: Mapping[str, str]) -> int:
    skipped = options.get(SKIP_ROWS, "0")
    if not skipped.isdecimal() or int(skipped) >= HEADER_LINES:
        raise InputError(f"skipRows must be a whole number below {HEADER_LINES}")
    return int(skipped)


def separator_of(options: Mapping[str, str]) -> str:
    return options.get("sep", ",").replace("\\t", "\t")


def csv_fields(line: str, separator: str) -> list[str]:
    # Split at the wrong separator, a whole line is one field.
    csv.field_size_limit(max(csv.field_size_limit(), len(line)))
    # The csv module takes a separator of one character only.
    (fields,) = csv.reader([line.replace(separator, "\x1f").replace("\0", "")], delimiter="\x1f")
    return [field.replace("\x1f", separator) for field in fields]


def refuse_misread_header(
    check: KeyCheck, lines: Sequence[str], options: Mapping[str, str]
) -> None:
    """For when a key is not among a CSV file's columns. Raises if its first lines say why."""
    if "encoding" not in options and UNDECODED in "".join(lines[:1]):
        raise cannot_read(check.source.name, NOT_UTF8)
    texts = [text.lower() for key in check.keys for text in key.columns]
    names = {*texts, *re.findall(r"\w+", " ".join(texts))}
    headers = (
        (position, separator)
        for position, line in enumerate(lines)
        for separator in sorted(SEPARATORS, key=line.count, reverse=True)
        if names & {field.strip().lower() for field in csv_fields(line, separator)}
    )
    position, separator = next(headers, (0, separator_of(options)))
    faults = {}
    if "".join(lines[skipped_rows(options) : position]).strip():
        faults[f"skipRows={position}"] = f"its header is on line {position + 1}"
    if separator != separator_of(options) and separator in lines[position]:
        faults[repr(f"sep={separator}")] = f"its fields are separated by {separator!r}"
    if faults:
        raise InputError(
            f"cannot read the CSV file: {' and '.join(faults.values())}. "
            f"Set {' and '.join(faults)} in reader_options (--reader-option)"
        )
