import pytest

from airflow_skew.keys.engines.spark import session
from airflow_skew.model.options import key_check
from airflow_skew.pipeline.check import run_check


@pytest.fixture
def check(spark, monkeypatch):
    """Check a DataFrame, or a source by its name, on the test's own session."""
    monkeypatch.setattr(session, "active_session", lambda: spark)

    def run(subject, keys, **options):
        if hasattr(subject, "sparkSession"):
            return run_check(key_check(None, keys, **options), dataframe=subject)
        return run_check(key_check(subject, keys, **options))

    return run


@pytest.fixture
def table(spark):
    """A DataFrame of so many rows, whose columns are SQL over the row's `id`."""
    return lambda rows, *columns: spark.range(0, rows, 1, 2).selectExpr(*columns)
