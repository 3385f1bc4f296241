"""A scan's page: the ranking, and behind it each job's worst run."""

from __future__ import annotations

from airflow_skew.model.fleet import Fleet
from airflow_skew.model.text import Language
from airflow_skew.render.html.page import fill
from airflow_skew.render.html.report import report_fragment

# These keep the page small enough to mail; it says what they leave out.
_REPORTS, _ROWS = 100, 1000


def fleet_page(fleet: Fleet, *, language: Language = "en") -> str:
    """One HTML file that needs no network."""
    reports = [report_fragment(job.report, language) for job in fleet.jobs[:_REPORTS]]
    return fill("fleet.html", language, fleet=fleet, reports=reports, rows=_ROWS)
