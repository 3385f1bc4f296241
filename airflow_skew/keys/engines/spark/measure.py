"""Carry out a check on a Spark session."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory

from pyspark.sql import DataFrame, SparkSession

from airflow_skew.keys.engines.spark.columns import bind_key, filtered
from airflow_skew.keys.engines.spark.join import JoinedSides
from airflow_skew.keys.engines.spark.scans import ONE_FILE_A_TASK, table_format_of
from airflow_skew.keys.engines.spark.source import first_lines, open_source
from airflow_skew.keys.engines.spark.table import SparkTable
from airflow_skew.keys.profiles import profile_table, with_defaults
from airflow_skew.keys.sources import reader_settings, refuse_misread_header, survey_keys
from airflow_skew.keys.tally import BoundKey
from airflow_skew.model import InputError
from airflow_skew.model.check import Key, KeyCheck
from airflow_skew.model.keys import KeyMeasurement, KeyProfile
from airflow_skew.spark.settings import SHUFFLE_PARTITIONS


def measure(
    session: SparkSession,
    check: KeyCheck,
    progress: Callable[[str], None],
    dataframe: DataFrame | None = None,
) -> KeyMeasurement:
    def profiles(side: KeyCheck, rows: DataFrame, keys: Sequence[BoundKey]) -> list[KeyProfile]:
        return profile_table(SparkTable(rows, keys, side, progress), side, "spark")

    check = with_defaults(check, session.conf.get(SHUFFLE_PARTITIONS))
    if dataframe is not None:
        check = replace(check, source=replace(check.source, columns=tuple(dataframe.columns)))
    with TemporaryDirectory(prefix="airflow-skew-") as scratch:
        frame, keys = _open(session, check, scratch, dataframe)
        if check.join is None:
            return KeyMeasurement(tuple(profiles(check, frame, keys)))

        ungated = Key(check.join.columns, max_head_share=1.0)
        other_check = replace(check, source=check.join.source, keys=(ungated,))
        other, (other_key,) = _open(session, other_check, scratch)
        join = JoinedSides(frame, keys[0], other, other_key, check.join.how)
        left = profiles(check, frame, [join.left_key, *keys[1:]])
        (right,) = profiles(other_check, other, [join.right_key])
        progress("matching the keys of both sides")
        return KeyMeasurement(tuple(left), join.profile(left[0], right))


def _open(
    session: SparkSession, check: KeyCheck, scratch: str, dataframe: DataFrame | None = None
) -> tuple[DataFrame, list[BoundKey]]:
    source = check.source
    frame = open_source(session, source, scratch) if dataframe is None else dataframe
    if dataframe is None and table_format_of(frame) == "iceberg":
        options = {"file-open-cost": ONE_FILE_A_TASK, **source.options}
        frame = open_source(session, replace(source, options=options), scratch)
    for generator in source.generators:
        frame = frame.selectExpr("*", generator)
    wanted = check.keys or survey_keys(dict(frame.dtypes))
    try:
        keys = [bind_key(frame, key, check.mask_values) for key in wanted]
    except InputError:
        format, options = reader_settings(source)
        if format == "csv" and source.location:
            lines = first_lines(session, source, scratch)
            refuse_misread_header(source, lines, options, check.keys)
        raise
    return filtered(frame, source.where, check.mask_values), keys
