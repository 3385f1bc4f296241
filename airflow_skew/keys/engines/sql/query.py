"""The names of SQL dialects."""

from airflow_skew.keys.engines.sql.engine import is_dialect

__all__ = ["is_dialect"]
