"""The history as tasks use it: whatever goes wrong with the store, the verdict stands."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

from airflow_skew.history import HistoryStore
from airflow_skew.history.folder import default_location
from airflow_skew.model import Report
from airflow_skew.provider.airflow_compat import conf
from airflow_skew.provider.deadlines import seconds_to_spare, within
from airflow_skew.provider.storage import storage_options
from airflow_skew.provider.trim import trim_for_history

log = logging.getLogger(__name__)
T = TypeVar("T")


def remember(report: Report) -> Report:
    """Compare the report with the task's earlier ones, and store it. Never raises."""
    from airflow_skew.rules.trends import judge_trends

    judged = use_history(
        lambda store: judge_trends(report, store.before(report), store.newest_unreadable()),
        or_else="The report is not compared with earlier runs",
    )
    result = judged or report
    use_history(
        lambda store: store.add(trim_for_history(result)), or_else="The report is not stored"
    )
    if judged:
        use_history(_prune, or_else="Old reports are not deleted")
    return result


def configured_store() -> HistoryStore:
    return HistoryStore(*_configured())


def use_history(
    work: Callable[[HistoryStore], T],
    *,
    or_else: str,
    location: str | None = None,
    deadline: float = math.inf,
) -> T | None:
    """If the store fails or hangs, log `or_else` with the cause and return None.

    It gets a third of the time to a `deadline`, which leaves the rest for sending an alert.
    """
    try:
        timeout = conf.getfloat("skew", "history_timeout_seconds", fallback=20)
        seconds = seconds_to_spare(min(timeout, max(1.0, (deadline - time.monotonic()) / 3)))
        # The connection is read in this thread: a task's calls to Airflow are not thread-safe.
        where, options = (location, {}) if location else _configured()
        return within(seconds, lambda: work(HistoryStore(where, options)))
    except Exception as error:
        log.warning("%s, because the history store failed: %s", or_else, error)
        return None


def _configured() -> tuple[str, dict[str, Any]]:
    location = conf.get("skew", "history_location", fallback="") or default_location()
    conn_id = conf.get("skew", "history_location_conn_id", fallback="")
    return location, storage_options(location, conn_id)


def _prune(store: HistoryStore) -> None:
    if days := conf.getint("skew", "history_retention_days", fallback=90):
        store.prune(keep_days=days)
