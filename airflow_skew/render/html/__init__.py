"""Reports as self-contained web pages."""

from airflow_skew.render.html.report import report_page

__all__ = ["report_page"]
