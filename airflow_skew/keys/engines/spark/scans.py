"""The parts of a DataFrame's scan that the sampler can draw: its files, or else its tasks.

Delta and Iceberg do not skip files for a condition on their names, as plain files do. So their
scan's own tasks are drawn, and the format applies its snapshot, deletes and column mapping. That,
and counting rows by footers, need the plan in a classic session's JVM. Else a check reads more.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_skew.keys.engines.spark.session import is_on_this_machine
from airflow_skew.keys.sampler import FIRST_ROUND
from airflow_skew.keys.sources import NULL_PARTITION
from airflow_skew.model.check import Source
from airflow_skew.spark.settings import FILE_OPEN_COST
from airflow_skew.spark.sizes import GB

FILE_PATH = "_metadata.file_path"

# A file that costs this much to open gets a task to itself.
ONE_FILE_A_TASK = str(2 * GB)

_TABLE_FORMATS = {"iceberg": r"\.iceberg\.", "delta": r"\.delta\.|\.tahoe\."}


def list_files(frame: DataFrame, source: Source) -> list[str]:
    """Spelled as in FILE_PATH. Empty for views, queries and all else that is not a bare scan.

    A wrong list costs time, never correctness: rows in files that are missing from it are rows
    that the draws cannot account for, and the sampler then reads every file.
    """
    if source.is_query or source.generators:
        return []
    if "_metadata" in frame.columns or not _has_file_paths(frame):
        return []
    files = [re.sub(r"^(\w+):///", r"\1:/", file) for file in frame.inputFiles()]
    if source.where and len(files) >= 2 * FIRST_ROUND:
        return _in_wanted_folders(frame, source.where, files) or files
    return files


def _has_file_paths(frame: DataFrame) -> bool:
    try:
        return bool(frame.select(FILE_PATH).columns)
    except PySparkException:
        return False


def _in_wanted_folders(frame: DataFrame, where: str, files: Sequence[str]) -> list[str]:
    """inputFiles() lists every partition folder of a path, even those that `where` rules out."""
    folders = {folder: _partition_values(folder) for folder in set(map(_folder, files))}
    if not any(folders.values()):
        return []
    listing = F.from_json(F.lit(json.dumps(folders)), "map<string, map<string, string>>")
    table = frame.sparkSession.range(1).select(F.explode(listing).alias("_folder", "_values"))
    # The other columns are NULL, so the condition is false only if the folder alone decides it.
    columns = [
        F.try_element_at("_values", F.lit(field.name.lower())).cast(field.dataType)
        if any(field.name.lower() in values for values in folders.values())
        else F.lit(None).cast(field.dataType)
        for field in frame.schema
    ]
    named = [column.alias(name) for column, name in zip(columns, frame.columns)]
    try:
        kept = table.select("_folder", *named).where(F.coalesce(F.expr(where), F.lit(True)))
        wanted = {folder for (folder,) in kept.select("_folder").collect()}
    except PySparkException:
        return []
    return [file for file in files if _folder(file) in wanted]


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


def _partition_values(folder: str) -> dict[str, str | None]:
    # Escaped twice: once as a folder name and once as a URI.
    pairs = (unquote(unquote(name)).partition("=") for name in folder.split("/") if "=" in name)
    return {name.lower(): None if value == NULL_PARTITION else value for name, _, value in pairs}


def table_format_of(frame: DataFrame) -> str | None:
    """Iceberg or Delta, if the DataFrame only filters and projects one such table."""
    reader = _reader_of(frame, ("Project", "Filter"))
    return next((name for name, mark in _TABLE_FORMATS.items() if re.search(mark, reader)), None)


class ScanTasks:
    """The tasks of a DataFrame's scan, planned once so that every round draws from the same."""

    def __init__(self, frame: DataFrame) -> None:
        self._session: Any = frame.sparkSession
        self._frame: Any = frame._jdf
        conf = frame.sparkSession.conf
        before = conf.get(FILE_OPEN_COST, None)
        conf.set(FILE_OPEN_COST, ONE_FILE_A_TASK)
        try:
            self._rdd = self._frame.queryExecution().toRdd()
            self.count: int = self._rdd.getNumPartitions()
        finally:
            if before is None:
                conf.unset(FILE_OPEN_COST)
            else:
                conf.set(FILE_OPEN_COST, before)

    def only(self, tasks: Sequence[int]) -> DataFrame:
        """Its partitions are those tasks, in ascending order."""
        jvm = self._session._jvm
        is_wanted = jvm.PythonUtils.toSeq(list(tasks)).toSet()  # a Scala set is also a predicate
        rows = jvm.org.apache.spark.rdd.PartitionPruningRDD.create(self._rdd, is_wanted)
        made = self._session._jsparkSession.internalCreateDataFrame(
            rows, self._frame.schema(), False
        )
        return DataFrame(made, self._session)


def rows_by_footers(frame: DataFrame) -> int | None:
    """For whole Parquet files on this machine, where a Spark job takes ten times as long."""
    is_whole = _reader_of(frame, ("Project",)).endswith(".InMemoryFileIndex Parquet")
    files = frame.inputFiles() if is_whole and is_on_this_machine(frame.sparkSession) else []
    if not (files and all(file.startswith("file:") for file in files)):
        return None
    try:
        from pyarrow.parquet import read_metadata

        return sum(read_metadata(unquote(urlsplit(file).path)).num_rows for file in files)
    except (ImportError, OSError, ValueError):  # Spark says what is wrong with a file
        return None


def _reader_of(frame: DataFrame, allowed_above: Sequence[str]) -> str:
    """The class that finds the rows of the plan's one leaf, and their format. Else empty."""
    try:
        plan = frame._jdf.queryExecution().optimizedPlan()
        while plan.nodeName() in allowed_above:
            plan = plan.child()
        if plan.nodeName() == "DataSourceV2ScanRelation":
            return plan.scan().getClass().getName()
        if plan.nodeName() != "LogicalRelation":
            return ""
        files = plan.relation()
        return f"{files.location().getClass().getName()} {files.fileFormat().toString()}"
    except Exception:  # Spark Connect has no JVM here, and not every relation has files
        return ""
