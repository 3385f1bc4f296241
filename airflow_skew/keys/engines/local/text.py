"""CSV and JSON files, as people save them."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json

from airflow_skew.keys import sources
from airflow_skew.keys.engines import NeedsSparkError
from airflow_skew.keys.engines.local.dataset import Columns, DataFile, Piece, is_on, refuse_options
from airflow_skew.keys.engines.local.storage import Storage
from airflow_skew.model import InputError
from airflow_skew.model.check import KeyCheck
from airflow_skew.spark.sizes import MB

_CHUNK = 16 * MB  # of text in memory at a time
_LONGEST_RECORD = 4 * MB
_BLANK = "".join(map(chr, range(33)))  # what Java's trim() removes
_CSV_OPTIONS = (
    *("header", "sep", "escape", "mode", "columnpruning", "encoding", "multiline", "nullvalue"),
    *("inferschema", sources.SKIP_ROWS),
)


class CsvFiles:
    """Every column is text, as in Spark."""

    def __init__(self, storage: Storage, options: Mapping[str, str], check: KeyCheck) -> None:
        refuse_options(options, _CSV_OPTIONS)
        self._storage, self._check, self._options = storage, check, dict(options)
        self._mode = options["mode"].upper()
        self._is_multi_line = is_on(options, "multiline")
        self._has_header = is_on(options, "header") or sources.SKIP_ROWS in options
        if is_on(options, "inferschema") or options["escape"] not in ('"', "\\"):
            raise NeedsSparkError("only Spark has the reader options inferSchema and escape")
        if not re.fullmatch(r"[\t -!#-\[\]-~]", sources.separator_of(options)):
            raise NeedsSparkError("the separator is not one ASCII character")

    def columns(self, files: Sequence[DataFile]) -> Columns:
        with _opened(self._storage, files[0], self._options) as text:
            self._first_lines = [
                line.strip("\ufeff\n") for line in islice(text, sources.HEADER_LINES)
            ]
        below_title = self._first_lines[sources.skipped_rows(self._options) :]
        lines = [line for line in below_title if line.strip(_BLANK)]
        if not lines and (len(files) > 1 or files[0].partition):
            raise NeedsSparkError("the first CSV file is blank")
        if not lines:
            return {}
        self._options.setdefault("sep", _sniffed_separator(lines))
        self._separator = sources.separator_of(self._options)
        self._header = sources.csv_fields(lines[0], self._separator)
        self._names = _column_names(self._header if self._has_header else [""] * len(self._header))
        return dict.fromkeys(self._names, pa.string())

    def refuse_misread_header(self) -> None:
        sources.refuse_misread_header(self._check, self._first_lines, self._options)

    def pieces(self, files: Sequence[DataFile]) -> list[Piece]:
        return [Piece(file, None, partial(self._read, file)) for file in files]

    def _read(self, file: DataFile, names: Sequence[str]) -> Iterator[pa.Table]:
        with _opened(self._storage, file, self._options) as text:
            if self._has_header:
                self._pass_header(text)
            while chunk := text.read(_CHUNK) + text.readline():
                # Inside a quoted field, a line's end is not a record's.
                if self._is_multi_line and chunk.count('"') % 2:
                    chunk += _rest_of_record(text)
                rows = self._parsed(chunk.removeprefix("\ufeff")).select(list(names))
                if "encoding" not in self._options and sources.UNDECODED in chunk:
                    self._refuse_undecoded(rows)
                yield rows

    def _pass_header(self, text: io.TextIOWrapper) -> None:
        lines = islice(text, sources.skipped_rows(self._options), None)
        header = next((line for line in lines if line.strip(_BLANK + "\ufeff")), None)
        fields = header and sources.csv_fields(header.strip("\ufeff\n"), self._separator)
        if fields and fields != self._header:
            raise NeedsSparkError("the CSV files differ in their headers")

    def _parsed(self, chunk: str) -> pa.Table:
        if '"' in chunk:
            self._refuse_odd_quotes(chunk)
        if len(self._names) == 1:
            chunk = re.sub(r"(?m)^[\0-\t\v- ]+$", "", chunk)
        malformed: list[str] = []

        def on_malformed(row: pa.csv.InvalidRow) -> str:
            if row.text.strip(_BLANK) and self._mode != "DROPMALFORMED":
                malformed[:1] = malformed or [row.text]
            return "skip"

        rows = pa.csv.read_csv(
            pa.py_buffer(chunk.encode() + b"\n"),
            pa.csv.ReadOptions(column_names=self._names, block_size=_LONGEST_RECORD),
            pa.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=self._is_multi_line,
                invalid_row_handler=on_malformed,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(self._names, pa.string()),
                null_values=["", *filter(None, [self._options.get("nullvalue")])],
                strings_can_be_null=True,
            ),
        )
        if malformed:
            raise self._malformed(malformed[0])
        if self._options.get("nullvalue") and '""' in chunk:
            raise NeedsSparkError("with nullValue, Spark tells an empty field from a quoted one")
        if self._mode == "PERMISSIVE" or len(self._names) == 1:
            return rows
        # Spreadsheets save their unused rows as bare separators.
        return rows.filter(reduce(pc.or_, (column.is_valid() for column in rows.columns)))

    def _refuse_odd_quotes(self, chunk: str) -> None:
        """CSV readers agree only on fields that are quoted whole, or do not start with a quote."""
        separator = f"\\x{ord(self._separator):02x}"

        def is_regular(not_inside: str) -> bool:
            is_doubled = self._options["escape"] == '"'
            inside = f'([^"{not_inside}]|"")' if is_doubled else f'[^"\\\\{not_inside}]'
            field = f'("{inside}*"|([^"{separator}\\n][^{separator}\\n]*)?)'
            pattern = f"^{field}([{separator}\\n]{field})*$"
            return pc.match_substring_regex(pa.scalar(chunk), pattern).as_py()

        if is_regular("" if self._is_multi_line else "\\n"):
            return
        if self._mode == "FAILFAST" and is_regular(""):
            raise InputError(
                f"cannot read {self._check.source.name}: a quoted field spans lines. If that is "
                "meant, set the reader option multiLine=true"
            )
        raise NeedsSparkError('a CSV field has a quote that is not doubled, such as \\"')

    def _malformed(self, line: str) -> InputError:
        if self._mode != "FAILFAST":
            return NeedsSparkError("a CSV line has more or fewer fields than the header")
        shown = None if self._check.mask_values else f"the line is {line[:200]!r}"
        return sources.cannot_read(self._check.source.name, sources.UNPARSED, shown)

    def _refuse_undecoded(self, rows: pa.Table) -> None:
        if any(pc.any(pc.match_substring(c, sources.UNDECODED)).as_py() for c in rows.columns):
            raise sources.cannot_read(self._check.source.name, sources.NOT_UTF8)


class JsonFiles:
    def __init__(self, storage: Storage, options: Mapping[str, str]) -> None:
        refuse_options(options, ["mode", "multiline", "encoding"])
        self._storage, self._options = storage, options

    def columns(self, files: Sequence[DataFile]) -> Columns:
        """As in Spark, every record has a say in a column's type."""
        seen: dict[str, set[pa.DataType | None]] = {}
        for rows in (rows for file in files for rows in self._tables(file, None)):
            for name, column in zip(rows.column_names, rows.columns):
                seen.setdefault(name, set()).update(_json_type(column))
        self._columns = {name: _widest(seen[name]) for name in sorted(seen)}
        return self._columns

    def pieces(self, files: Sequence[DataFile]) -> list[Piece]:
        return [Piece(file, None, partial(self._tables, file)) for file in files]

    def _tables(self, file: DataFile, names: Sequence[str] | None) -> Iterator[pa.Table]:
        parse = pa.json.ParseOptions()
        if names:
            parse.explicit_schema = pa.schema([(name, self._columns[name]) for name in names])
            parse.unexpected_field_behavior = "ignore"
        with _opened(self._storage, file, self._options, "strict") as text:
            while chunk := (text.read(_CHUNK) + text.readline()).removeprefix("\ufeff"):
                if chunk.lstrip().startswith("[") or is_on(self._options, "multiline"):
                    document = json.loads(chunk + text.read())
                    records = document if isinstance(document, list) else [document]
                    chunk = "\n".join(map(json.dumps, records))
                if chunk.strip():
                    read = pa.json.ReadOptions(block_size=_LONGEST_RECORD)
                    yield pa.json.read_json(pa.BufferReader(chunk.encode()), read, parse)


@contextmanager
def _opened(
    storage: Storage, file: DataFile, options: Mapping[str, str], errors: str = "replace"
) -> Iterator[io.TextIOWrapper]:
    if file.path.endswith((".deflate", ".snappy", ".lz4", ".lzo")):
        raise NeedsSparkError("the files are compressed in Hadoop's own framing")
    encoding = options.get("encoding", "utf-8")
    with storage.files.open_input_stream(file.path) as stream:
        try:
            text = io.TextIOWrapper(stream, encoding, errors)
        except LookupError:
            raise NeedsSparkError(f"Python has no encoding {encoding!r}") from None
        yield text


def _sniffed_separator(lines: Sequence[str]) -> str:
    """Only one that splits the header: a lone column of `1,5` is not two."""
    possible = [s for s in sources.SEPARATORS if len(sources.csv_fields(lines[0], s)) > 1] or [","]
    try:
        return csv.Sniffer().sniff("\n".join(lines)[:20_000], "".join(possible)).delimiter
    except csv.Error:
        return possible[0]


def _column_names(fields: Sequence[str]) -> list[str]:
    """As Spark names the columns that have no name, or the same one."""
    lowered = [field.lower() for field in fields]
    return [
        f"{field or '_c'}{n}" if not field or lowered.count(field.lower()) > 1 else field
        for n, field in enumerate(fields)
    ]


def _rest_of_record(text: io.TextIOWrapper) -> str:
    lines = []
    for line in islice(text, 100_000):
        lines.append(line)
        if line.count('"') % 2:
            break
    return "".join(lines)


def _json_type(column: pa.ChunkedArray) -> list[pa.DataType | None]:
    if column.type == pa.float64() and pc.max(pc.abs(column)).as_py() >= 2.0**63:
        return [None]  # it may be a whole number, which Spark reads as a decimal
    if pa.types.is_timestamp(column.type):
        return [pa.string()]
    if pa.types.is_null(column.type):
        return []
    return [None if pa.types.is_nested(column.type) else column.type]


def _widest(types: set[pa.DataType | None]) -> pa.DataType | None:
    if types == {pa.int64(), pa.float64()}:
        return pa.float64()
    return None if len(types) > 1 else next(iter(types), pa.string())
