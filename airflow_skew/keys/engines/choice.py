"""Which engine counts on the worker itself: the local one where it can, else Spark."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow_skew.keys import sources
from airflow_skew.keys.engines import TIME_ZONE, NeedsSparkError, Progress
from airflow_skew.keys.engines.spark import session
from airflow_skew.keys.engines.spark.engine import SparkEngine
from airflow_skew.model import InputError, SkewError, UnavailableError
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.keys import KeyMeasurement
from airflow_skew.model.options import engine_name
from airflow_skew.model.text import tr
from airflow_skew.spark.settings import SHUFFLE_PARTITIONS

# Settings that the local engine follows too, and those that cannot change a count.
_FOLLOWED = (TIME_ZONE, SHUFFLE_PARTITIONS)
_CONF_FOLDERS = ("SPARK_HOME", "SPARK_CONF_DIR", "HADOOP_CONF_DIR")
_HARMLESS = re.compile(
    r"spark\.(app|ui|log|eventLog|history|sql\.adaptive)\.|spark\.(driver|executor)\.(memory|cores)"
)


class WorkerEngine:
    """For when no Spark connection was given. `engine` is "auto", "spark" or "local".

    `storage_options` gives fsspec's options for a location, such as its credentials.
    """

    def __init__(
        self,
        engine: str = "auto",
        *,
        conf: Mapping[str, Any] | None = None,
        progress: Callable[[str], None] = lambda message: None,
        storage_options: Callable[[str], Mapping[str, Any]] = lambda location: {},
    ) -> None:
        self._choice = engine_name(engine)
        self._conf = {name: str(value) for name, value in (conf or {}).items()}
        self._report = progress
        self._storage_options = storage_options
        self._spark = SparkEngine(conf=conf, progress=progress)
        self._local = Progress()

    def measure(self, check: KeyCheck) -> KeyMeasurement:
        self._local = Progress(self._report)
        if self._choice == "spark":
            return self._spark.measure(check)
        try:
            return self._measure_locally(check)
        except (NeedsSparkError, UnavailableError) as error:
            obstacle = error
        is_local = self._choice == "local"
        if self._local.is_cancelled or (is_local and isinstance(obstacle, UnavailableError)):
            raise obstacle
        if is_local:
            raise InputError(f'engine="local" cannot count {check.source.name}: {obstacle}')
        return self._measure_on_spark(check, obstacle)

    def cancel(self) -> None:
        self._local.cancel()
        self._spark.cancel()

    def close(self) -> None:
        self._spark.close()

    def _measure_locally(self, check: KeyCheck) -> KeyMeasurement:
        reason = self._choice == "auto" and _spark_is_given(self._conf, check.source.location or "")
        if reason := reason or _beyond_files(check, self._choice):
            raise NeedsSparkError(reason)
        from airflow_skew.keys.engines.local.engine import measure

        return measure(check, self._conf, self._storage_options, self._local)

    def _measure_on_spark(self, check: KeyCheck, obstacle: SkewError) -> KeyMeasurement:
        self._report(f"counting with Spark: {obstacle}")
        try:
            measurement = self._spark.measure(check)
        except SkewError as error:
            # A store that did not answer may come back, whatever Spark lacks.
            if isinstance(obstacle, UnavailableError):
                raise UnavailableError(f"{obstacle}; and with Spark: {error}") from None
            if isinstance(error, session.NoJavaError):
                reason = tr(
                    "this check needs Spark, as {obstacle}; {error}",
                    obstacle=obstacle,
                    error=error.args[0],
                )
                raise InputError(reason) from None
            raise
        noted = (replace(key, engine_note=str(obstacle)) for key in measurement.keys)
        return replace(measurement, keys=tuple(noted))


def _beyond_files(check: KeyCheck, choice: str) -> str | None:
    source = check.source
    if check.join:
        return "it is a join check"
    # Where Spark may find a catalog, a bare name may be a table's as well as a folder's.
    has_catalog = choice == "auto" and any(name in os.environ for name in _CONF_FOLDERS)
    may_be_table = has_catalog and sources.TABLE_NAME.fullmatch(source.location or "")
    is_here = os.path.exists(source.location or "") and not may_be_table
    if not (is_here or sources.is_surely_a_path(source)):
        return "the source is not a path"
    return "the source is more than one path" if source.more_paths or source.generators else None


def _spark_is_given(conf: Mapping[str, str], location: str) -> str | None:
    """Whatever sets Spark up may also change what it reads."""
    if "SPARK_REMOTE" in os.environ or ("pyspark" in sys.modules and session.active_session()):
        return "there is a Spark session"
    if "HADOOP_CONF_DIR" in os.environ and ":/" not in location:
        return "HADOOP_CONF_DIR may put the path on HDFS; file:// says that it is local"
    given = [name for name in conf if name not in _FOLLOWED]
    for name in [*given, *_default_settings()]:
        if not _HARMLESS.match(name):
            return f"the setting {name} may change what Spark reads"
    return None


def _default_settings() -> list[str]:
    home = os.environ.get("SPARK_HOME")
    folder = os.environ.get("SPARK_CONF_DIR") or (home and f"{home}/conf")
    file = Path(folder or "", "spark-defaults.conf")
    text = file.read_text(errors="replace") if folder and file.is_file() else ""
    return re.findall(r"(?m)^\s*(spark\.(?:sql|hadoop|remote)[\w.]*)", text)
