"""Spark's exceptions as one clear sentence each."""

from __future__ import annotations

import re
from collections.abc import Sequence

from airflow_skew.keys import sources
from airflow_skew.model import InputError, SkewError, UnavailableError
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.redact import redact
from airflow_skew.model.text import tr, verbatim

NOT_UTF8_CLASS = "AIRFLOW_SKEW_NOT_UTF8"  # what our own query raises in Spark

# Only where the message of one of Spark's own exceptions starts: elsewhere, brackets may hold data.
_ERROR_CLASS = re.compile(
    r"(?:^|org\.apache\.spark\.[\w.]*Exception[:)] )\[([A-Z][A-Z_0-9]+(?:\.[A-Z_0-9]+)*)\]"
)
_UNKNOWN_NAME = re.compile(r"UNRESOLVED_COLUMN.*? with name ((?:`(?:[^`]|``)*`\.?)+)")
_SECRET_OPTION = re.compile(r"password|secret|token|key$|credential|^url$", re.I)
_BAD_INPUT = ("Analysis", "Parse", "IllegalArgument", "NumberFormat", "DateTime", "Arithmetic")
# (what Spark says, what it means). The first that matches is used.
_KNOWN_FAULTS = (
    ("PATH_NOT_FOUND", sources.NO_PATH),
    ("TABLE_OR_VIEW_NOT_FOUND", tr("no such table or view; a path needs a / in it, or a format")),
    (
        "DATA_SOURCE_NOT_FOUND|Failed to find data source",
        tr("Spark does not know this format; add its library with spark.jars.packages"),
    ),
    ("UNABLE_TO_INFER_SCHEMA", sources.NO_FILES),
    ("not a Parquet file|CANNOT_READ_FILE_FOOTER|Malformed ORC", sources.DAMAGED),
    (
        "INVALID_JSON_RECORD_TYPE|MALFORMED_RECORD_IN_PARSING|Malformed records are detected",
        sources.UNPARSED,
    ),
    (
        "CAST_INVALID_INPUT",
        tr(
            "a value cannot be cast as a key or `where` needs: use try_cast(), or for a CSV file "
            "the reader options inferSchema=true and nullValue"
        ),
    ),
)


def explain(error: Exception, check: KeyCheck) -> SkewError:
    """For an exception that pyspark, py4j or gRPC raised."""
    sides = [check.source, *([check.join.source] if check.join else [])]
    options = (option for side in sides for option in side.options.items())
    text = redact(str(error), [value for name, value in options if _SECRET_OPTION.search(name)])
    names = " or ".join(side.name for side in sides)
    # Spark quotes the offending data, so a masked check keeps only the error's class.
    detail = _error_classes(error) if check.mask_values else _root_cause(text)
    if NOT_UTF8_CLASS in _root_cause(text):
        return sources.cannot_read(names, sources.NOT_UTF8)
    for pattern, meaning in _KNOWN_FAULTS:
        if re.search(pattern, text):
            return sources.cannot_read(names, meaning, detail)
    # A metastore that is down shows as an analysis error, yet may come back.
    if any(word in type(error).__name__ for word in _BAD_INPUT) and "HiveException" not in text:
        return sources.cannot_read(names, verbatim(detail))
    return UnavailableError(
        tr("Spark failed while reading {name}: {detail}", name=names, detail=detail)
    )


def explain_sql(error: Exception, columns: Sequence[str], masked: bool) -> InputError:
    """Why a key or a condition does not fit the source's columns."""
    unknown = _UNKNOWN_NAME.search(str(error))
    if unknown or not columns:
        name = unknown[1].replace("`", "") if unknown else ""
        return sources.no_such_column(name, columns, masked)
    return InputError(_error_classes(error) if masked else _root_cause(str(error)))


def _error_classes(error: Exception) -> str:
    return ", ".join(dict.fromkeys(_ERROR_CLASS.findall(str(error)))) or type(error).__name__


def _root_cause(text: str) -> str:
    """The innermost message, without the stack trace or the plan."""
    lines = [line for line in text.splitlines() if line.strip()] or ["no message"]
    causes = [line for line in lines if line.startswith(("Caused by: ", ": "))]
    line = lines[0] if _ERROR_CLASS.match(lines[0]) or not causes else causes[-1]
    line = re.sub(r"^(Caused by)?: ([\w$]+\.)+", "", line)
    return re.sub(r" ?SQLSTATE: .*", "", line).strip().rstrip(";")[:400]
