"""The Spark engine: runs a check on a session, in a way that can be cancelled."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from airflow_skew.keys.engines import Progress
from airflow_skew.keys.engines.spark import session
from airflow_skew.keys.engines.spark.errors import explain
from airflow_skew.keys.profiles import profile_table, with_defaults
from airflow_skew.keys.tally import BoundKey
from airflow_skew.model import InputError
from airflow_skew.model.check import Key, KeyCheck
from airflow_skew.model.keys import KeyMeasurement, KeyProfile
from airflow_skew.spark.settings import SHUFFLE_PARTITIONS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_CANCEL_SECONDS = 10


class SparkEngine:
    """Measures on a Spark Connect server (`remote`), on a DataFrame's own session, on the active
    session, or else on an embedded one. It stops only a session that it started."""

    def __init__(
        self,
        *,
        remote: str | None = None,
        conf: Mapping[str, Any] | None = None,
        dataframe: DataFrame | None = None,
        progress: Callable[[str], None] = lambda message: None,
    ) -> None:
        self._remote = remote
        self._conf = {name: str(value) for name, value in (conf or {}).items()}
        self._dataframe = dataframe
        self._report = progress
        self._progress = Progress()
        self._session: SparkSession | None = None
        self._owns_session = False
        self._owns_jvm = False

    def measure(self, check: KeyCheck) -> KeyMeasurement:
        if check.source.location is None and not hasattr(self._dataframe, "sparkSession"):
            raise InputError("give a table, a path, a query or a Spark DataFrame to check")
        session.require_pyspark()
        self._progress = Progress(self._report)
        try:
            work = partial(self._in_session, self._open(), check)
            return self._progress.in_thread(work, _CANCEL_SECONDS)
        except Exception as error:
            if not _is_sparks(error):
                raise
            self._progress.step()  # if the check was cancelled, that is the cause
            raise explain(error, check) from None

    def cancel(self) -> None:
        self._progress.cancel()

    def close(self) -> None:
        spark, self._session = self._session, None
        if spark and self._owns_session:
            with suppress(Exception):  # a dead JVM must not replace the verdict or the real error
                spark.stop()
        if self._owns_jvm:
            self._owns_jvm = False
            session.end_jvm()

    def _open(self) -> SparkSession:
        if self._dataframe is not None:
            self._session = self._dataframe.sparkSession
        elif self._session is None:
            active = None if self._remote else session.active_session()
            self._owns_session = active is None
            self._session = active or self._start()
        return self._session

    def _start(self) -> SparkSession:
        remote = self._remote or os.environ.get("SPARK_REMOTE")
        self._report("connecting to Spark" if remote else "starting Spark")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # about pandas, which is not used here
            if remote:
                return session.connect(remote, self._conf)
            self._owns_jvm = not session.has_jvm()
            return session.start_embedded(self._conf)

    def _in_session(self, spark: SparkSession, check: KeyCheck) -> KeyMeasurement:
        self._progress.interrupt = session.tag_jobs(spark)
        folder = TemporaryDirectory(prefix="airflow-skew-")
        with folder as scratch, session.functions_for(spark), session.errors_unlogged():
            return self._count(spark, check, scratch)

    def _count(self, spark: SparkSession, check: KeyCheck, scratch: str) -> KeyMeasurement:
        # These import pyspark.
        from airflow_skew.keys.engines.spark.join import JoinedSides
        from airflow_skew.keys.engines.spark.source import open_source
        from airflow_skew.keys.engines.spark.table import SparkTable

        def profiles(side: KeyCheck, rows: DataFrame, keys: list[BoundKey]) -> list[KeyProfile]:
            return profile_table(SparkTable(rows, keys, side, self._progress.step), side, "spark")

        check = with_defaults(check, spark.conf.get(SHUFFLE_PARTITIONS))
        if self._dataframe is not None:
            source = replace(check.source, columns=tuple(self._dataframe.columns))
            check = replace(check, source=source)
        frame, keys = open_source(spark, check, scratch, self._dataframe)
        if check.join is None:
            return KeyMeasurement(tuple(profiles(check, frame, keys)))

        ungated = Key(check.join.columns, max_head_share=1.0)
        other_check = replace(check, source=check.join.source, keys=(ungated,))
        other, (other_key,) = open_source(spark, other_check, scratch)
        join = JoinedSides(frame, keys[0], other, other_key, check.join.how)
        left = profiles(check, frame, [join.keys["left"], *keys[1:]])
        (right,) = profiles(other_check, other, [join.keys["right"]])
        self._progress.step("matching the keys of both sides")
        return KeyMeasurement(tuple(left), join.profile(left[0], right))


def _is_sparks(error: Exception) -> bool:
    package = type(error).__module__.partition(".")[0]
    # py4j lets the socket's own error through when the JVM has died.
    return package in ("pyspark", "py4j", "grpc") or isinstance(error, ConnectionError)
