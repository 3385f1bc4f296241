"""A key check from start to report: measure, mask, judge, prescribe."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from airflow_skew.fixes import prescribe
from airflow_skew.keys.engines import Engine
from airflow_skew.keys.engines.choice import WorkerEngine
from airflow_skew.keys.engines.spark.engine import SparkEngine
from airflow_skew.model import Report
from airflow_skew.model.accepted import AcceptedSkew
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.keys import KeyMeasurement
from airflow_skew.model.masking import mask_measurement
from airflow_skew.rules.accepted import accept_in_check
from airflow_skew.rules.keys import judge_keys

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def run_check(
    check: KeyCheck,
    *,
    runner: Engine | None = None,
    dataframe: DataFrame | None = None,
    accept: Sequence[AcceptedSkew] = (),
) -> Report:
    """A DataFrame is measured on its own session. Raises SkewError when it cannot measure."""

    def judge(measured: KeyMeasurement) -> Report:
        return judge_keys(mask_measurement(measured) if check.mask_values else measured, check)

    if runner is not None and dataframe is None:
        measurement = runner.measure(check)
    else:
        own = WorkerEngine() if dataframe is None else SparkEngine(dataframe=dataframe)
        with closing(own):
            measurement = own.measure(check)
    return prescribe(accept_in_check(measurement, judge, accept))
