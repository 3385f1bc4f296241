"""How to read again what a scan read: its table or files, at its version, under its filters."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_skew.model.check import Source
from airflow_skew.model.run import PlanNode
from airflow_skew.spark.quoting import quote_if_needed, sql_string
from airflow_skew.stages.plans.expressions import bracketed, first_bracketed, split_list
from airflow_skew.stages.plans.nodes import format_of, location_of, source_of

_FILE_FORMATS = ("parquet", "orc", "avro", "csv", "json", "text")
_TABLE = re.compile(r"\w+(\.\w+){0,2}", re.ASCII)
_PATH = re.compile(r"[a-z][a-z0-9+]*:/[^\n]*(?<!\.\.\.)")
_FIELD = re.compile(r"([^,:<>]+):([a-z_]+(?:\([0-9,]+\))?)")

# How Iceberg describes a scan.
_FILTERS = re.compile(r"[\[ ]filters=(.*?)(?:, runtimeFilters=.*)?, groupedBy=", re.DOTALL)
_SNAPSHOT = re.compile(r"\(table=\S+ schemaId=[0-9]+, snapshotId=(-?[0-9]{1,19}),")
_BRANCH = re.compile(r" \(branch=(?!null\))([\w-]+)\) \[filters=")
# Iceberg does not escape a quote in a string, so one ends only where a test can.
_LITERAL = r"'.*?'(?=$|, |\)| AND | OR )|-?[0-9]+(?:\.[0-9]+)?(?:E-?[0-9]+)?|true|false"
_TEST = re.compile(
    r"(?P<column>\w+(?:\.\w+)*) (?:IS (?P<null>(?:NOT )?NULL)"
    rf"|(?P<operator>[<>!]?=|[<>]|(?:NOT )?LIKE) (?P<value>{_LITERAL})"
    rf"|(?P<among>(?:NOT )?IN) \((?P<values>(?>(?:{_LITERAL})(?:, )?)+)\))",
    re.DOTALL,
)
_BETWEEN_TESTS = re.compile(r"(?:[()]|NOT |, | AND | OR )*")
_EPOCH = datetime(1970, 1, 1)
_YEARS = range(1980, 2200)  # in which a number may stand for a date


class ScanSource(NamedTuple):
    source: Source
    types: dict[str, str]
    filters: list[str]  # those that only the scan applies, as Spark prints them
    complete: bool  # the plan shows all of its paths and filters


def bucket_count(scan: PlanNode) -> int | None:
    """None unless each task reads the bucket of its own number, as when none are coalesced."""
    found = re.fullmatch(
        r"[0-9]+ out of ([0-9]{1,9})", scan.metadata.get("SelectedBucketsCount", "")
    )
    return int(found[1]) if found else None


def source_as_read(scan: PlanNode, plan_text: str) -> ScanSource | None:
    """None for what cannot be opened from a log alone: JDBC, an RDD, rows made in memory."""
    types = _types(scan.metadata.get("ReadSchema", scan.text.partition("ReadSchema: ")[2]))
    source, filters = _source(scan, types), _partition_filters(scan)
    if source is None:
        return None
    # Spark's plan loses a filter that Iceberg applies by itself, such as one on a partition column.
    if own_filters := _FILTERS.search(scan.text):
        where = _iceberg_filters_as_sql(own_filters[1])
        version = _SNAPSHOT.search(scan.text) or _BRANCH.search(scan.text)
        source = replace(source, options=_version_option(version), where=where or None)
        complete = where is not None and "dynamicpruning" not in scan.text
    elif folder := merged_delta_folder(scan):
        version = re.search(rf"Delta\[version=([0-9]+), {re.escape(folder)}\]", plan_text)
        source = replace(source, options=_version_option(version))
        complete = False  # only its files that had a match are read
    else:
        complete = filters is not None and _lists_all_paths(scan, source)
    return ScanSource(source, types, filters or [], complete)


def merged_delta_folder(scan: PlanNode) -> str | None:
    """Where the Delta table is, if this is how a MERGE reads its target."""
    found = re.match(r"TahoeBatchFileIndex[^\[]*\[(.+)\]", scan.metadata.get("Location", ""))
    return found[1] if found else None


def _source(scan: PlanNode, types: dict[str, str]) -> Source | None:
    name, format, location = source_of(scan) or "", format_of(scan), location_of(scan)
    if format != "jdbc" and _TABLE.fullmatch(name):
        return Source(name)
    if format not in _FILE_FORMATS or not _PATH.fullmatch(name):
        return None
    if re.match(r"\w*(Delta|Tahoe)", location):
        format = "delta"  # its folder also holds files that are no longer part of the table
    options = {"mode": "PERMISSIVE"} if format in ("csv", "json") else {}  # as jobs read them
    if format == "csv":  # a plan omits reader options, but Spark numbers the columns of no header
        headed = not all(re.fullmatch(r"_c[0-9]+", column) for column in types)
        options["header"] = str(headed).lower()
    more = first_bracketed(location).split(", ")[1:]
    return Source(name, format, options, more_paths=tuple(filter(_PATH.fullmatch, more)))


def _lists_all_paths(scan: PlanNode, source: Source) -> bool:
    """Spark lists paths until the list is 100 characters long."""
    counted = source.format and re.search(r"\(([0-9]{1,9}) paths\)", location_of(scan))
    return not counted or int(counted[1]) == 1 + len(source.more_paths)


def _version_option(version: re.Match[str] | None) -> dict[str, str]:
    return {"versionAsOf": version[1]} if version else {}


def _partition_filters(scan: PlanNode) -> list[str] | None:
    """None when the scan may have dropped rows by filters that the plan does not show."""
    if "PartitionFilters" in scan.metadata:
        return split_list(scan.metadata["PartitionFilters"][1:-1], ", ")
    if scan.name.startswith("Scan hive"):
        return [text for listed in bracketed(scan.text)[2:] for text in split_list(listed, ", ")]
    shown = next(iter(bracketed(scan.text.partition("PartitionFilters: ")[2])), None)
    return None if shown is None else split_list(shown, ", ")


def _types(schema: str) -> dict[str, str]:
    fields = split_list(schema.removeprefix("struct<").replace("<", "[").replace(">", "]"), ",")
    return {found[1]: found[2] for found in map(_FIELD.match, fields) if found}


def _iceberg_filters_as_sql(filters: str) -> str | None:
    """None unless all of it is understood. As with any log, only names and literals get through."""
    pieces, end = [], 0
    for test in _TEST.finditer(filters):
        pieces += [filters[end : test.start()], _test_as_sql(test)]
        end = test.end()
    pieces.append(filters[end:])
    if not all(map(_BETWEEN_TESTS.fullmatch, pieces[::2])):
        return None
    pieces[::2] = (piece.replace(", ", " AND ") for piece in pieces[::2])
    return "".join(pieces)


def _test_as_sql(test: re.Match[str]) -> str:
    column = ".".join(map(quote_if_needed, test["column"].split(".")))
    if test["null"]:
        return f"isnull({column})" if test["null"] == "NULL" else f"isnotnull({column})"
    if test["among"]:
        listed = re.findall(_LITERAL, test["values"], re.DOTALL)
        return f"{column} {test['among']} ({', '.join(_value(column, each) for each in listed)})"
    return f"{column} {test['operator']} {_value(column, test['value'])}"


def _value(column: str, literal: str) -> str:
    """Iceberg prints a date as days and a timestamp as microseconds, and no column's type.

    Spark folds the IF into a constant of the column's type, so files are still skipped.
    """
    if literal.startswith("'"):
        return sql_string(literal[1:-1])
    if re.fullmatch(r"[0-9]{4,5}", literal):
        day = _EPOCH + timedelta(days=int(literal))
        if day.year in _YEARS:
            return f"IF(typeof({column}) = 'date', '{day:%Y-%m-%d}', '{literal}')"
    if re.fullmatch(r"[0-9]{15,16}", literal):
        moment = _EPOCH + timedelta(microseconds=int(literal))
        return f"IF(typeof({column}) LIKE 'timestamp%', '{moment}Z', '{literal}')"
    return literal
