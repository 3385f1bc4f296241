"""Open a check's table, path or query as a DataFrame, and bind its keys."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from operator import and_
from pathlib import Path
from tempfile import mkdtemp

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from airflow_skew.keys import sources
from airflow_skew.keys.engines.spark.columns import bind_key, filtered
from airflow_skew.keys.engines.spark.errors import NOT_UTF8_CLASS
from airflow_skew.keys.engines.spark.scans import ONE_FILE_A_TASK, table_format_of
from airflow_skew.keys.engines.spark.session import is_on_this_machine
from airflow_skew.keys.tally import BoundKey
from airflow_skew.model import InputError
from airflow_skew.model.check import KeyCheck, Source
from airflow_skew.spark.quoting import quote_name, sql_string


def open_source(
    session: SparkSession, check: KeyCheck, scratch: str, dataframe: DataFrame | None = None
) -> tuple[DataFrame, list[BoundKey]]:
    """The rows that pass `where`. `scratch` is a folder that lasts as long as they are read."""
    source = check.source
    frame = _read(session, source, scratch) if dataframe is None else dataframe
    if dataframe is None and table_format_of(frame) == "iceberg":
        options = {"file-open-cost": ONE_FILE_A_TASK, **source.options}
        frame = _read(session, replace(source, options=options), scratch)
    for generator in source.generators:
        frame = frame.selectExpr("*", generator)
    wanted = check.keys or sources.survey_keys(dict(frame.dtypes))
    try:
        keys = [bind_key(frame, key, check.mask_values) for key in wanted]
    except InputError:
        format, options = sources.reader_settings(source)
        if format == "csv" and source.location:
            lines = _first_lines(session, _hadoop_path(session, source, scratch), options)
            sources.refuse_misread_header(check, lines, options)
        raise
    return filtered(frame, source.where, check.mask_values), keys


def _read(session: SparkSession, source: Source, scratch: str) -> DataFrame:
    location = source.location or ""
    if source.format == "jdbc":
        subject = {"query" if source.is_query else "dbtable": location}
        return session.read.format("jdbc").options(**subject | source.options).load()
    if source.is_query:
        # As a subquery it can only read: WITH ... INSERT does not parse.
        return session.sql(f"SELECT * FROM (\n{location.rstrip('; ')}\n)")
    if sources.is_surely_a_path(source) or _is_a_folder_here(session, location):
        return _open_path(session, source, _hadoop_path(session, source, scratch))
    return session.read.options(**source.options).table(location)


def _is_a_folder_here(session: SparkSession, location: str) -> bool:
    is_name = sources.TABLE_NAME.fullmatch(location)
    return os.path.exists(location) and not (is_name and session.catalog.tableExists(location))


def _hadoop_path(session: SparkSession, source: Source, scratch: str) -> str:
    """Hadoop takes brackets for a pattern, hides names that start with _ or ., and fails on :."""
    path = source.location or ""
    name = path.rstrip("/").rpartition("/")[2]
    if re.search(r"^[_.](?!\.?$)[^=]*$|^[^=]*:.*\.\w+$", name):
        if not is_on_this_machine(session):
            raise InputError(
                f"cannot read {source.name}: Spark does not read a name that starts with _ or . "
                "or has a colon. Rename it"
            )
        if os.path.exists(path):
            link = Path(mkdtemp(dir=scratch), "file" + re.sub(r"[^\w.]", "-", name))
            link.symlink_to(os.path.abspath(path))
            return f"file://{link}"
    if sources.GLOB.search(path) and _exists(
        session, literal := sources.GLOB.sub(r"\\\g<0>", path)
    ):
        return literal
    return path


def _exists(session: SparkSession, pattern: str) -> bool:
    try:
        # Given one path only, Spark logs a stack trace when it is not there.
        return bool(session.read.format("binaryFile").load([pattern, pattern]).columns)
    except Exception:  # if more than absence is wrong, the read that follows says so
        return False


def _open_path(session: SparkSession, source: Source, path: str) -> DataFrame:
    format, options = sources.reader_settings(source)
    if format in ("parquet", "orc"):
        format = sources.table_format(source, path, partial(_exists, session)) or format
    if format == "csv" and sources.SKIP_ROWS in options:
        frame = _read_below_title(session, path, options)
    else:
        # Formats that are tables, such as Delta, take one location and no list.
        paths = [path, *source.more_paths] if source.more_paths else path
        frame = session.read.format(format).options(**options).load(paths)
    if format == "csv" and options["mode"].upper() != "PERMISSIVE":
        frame = _without_empty_rows(frame)
    return _refusing_undecoded(frame) if format == "csv" and "encoding" not in options else frame


def _first_lines(session: SparkSession, path: str, options: Mapping[str, str]) -> list[str]:
    encoding = options.get("encoding", "utf-8")
    lines = session.read.text(path, lineSep="\n" if "16" in encoding else None)
    rows = lines.selectExpr("substring(binary(value), 1, 100000)").head(sources.HEADER_LINES)
    try:
        text = b"\n".join(line for (line,) in rows).decode(encoding, "replace")
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    return re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))


def _read_below_title(session: SparkSession, path: str, options: Mapping[str, str]) -> DataFrame:
    """Spark knows no line numbers, so the rows that equal the first few are left out."""
    skipped = sources.skipped_rows(options)
    lines = _first_lines(session, path, options)[: skipped + 1]
    if len(lines) <= skipped or not lines[-1].strip():
        raise InputError(f"skipRows={skipped}: there is no header on the line after those")
    names = sources.csv_fields(lines[-1], sources.separator_of(options))
    fields = [StructField(name.strip() or f"_c{n}", StringType()) for n, name in enumerate(names)]
    lenient = {**options, "header": "false", "mode": "PERMISSIVE"}
    rows = session.read.options(**lenient).schema(StructType(fields)).csv(path)
    columns = [rows[position] for position in range(len(names))]
    for unwanted in rows.head(sum(1 for line in lines if line.strip())):
        same = (column.eqNullSafe(F.lit(value)) for column, value in zip(columns, unwanted))
        rows = rows.where(~reduce(and_, same))
    return rows


def _without_empty_rows(rows: DataFrame) -> DataFrame:
    """Spreadsheets save their unused rows as bare separators."""
    if len(rows.columns) < 2:
        return rows
    values = (F.col(quote_name(name)).cast("string") for name in rows.columns)
    return rows.where(F.coalesce(*values).isNotNull())


def _refusing_undecoded(rows: DataFrame) -> DataFrame:
    """Spark replaces bytes that are not UTF-8, so values merge and conditions miss them.

    A column fails only when it is read, by a key or by `where`.
    """
    undecoded, refusal = sql_string(sources.UNDECODED), sql_string(NOT_UTF8_CLASS)
    columns = [
        f"IF(contains({name}, {undecoded}), raise_error({refusal}), {name}) AS {name}"
        if kind == "string"
        else name
        for name, kind in ((quote_name(name), kind) for name, kind in rows.dtypes)
    ]
    return rows.selectExpr(*columns) if columns else rows
