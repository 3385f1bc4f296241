"""Where Airflow looks for event logs, and how it finds a task's application there."""

# ruff: noqa: UP045 - the model's codec reads Optional[X], not X | None

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Optional

from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.redact import redact
from airflow_skew.model.run import Gap, Run
from airflow_skew.model.tags import TRY_NUMBER_TAG
from airflow_skew.model.text import tr
from airflow_skew.provider.airflow_compat import conf
from airflow_skew.provider.connections import DEFAULT_HISTORY_CONN_ID, history_server
from airflow_skew.provider.storage import storage_options
from airflow_skew.stages.locate import (
    ApplicationFilter,
    ApplicationMatch,
    application_at,
    find_application,
)
from airflow_skew.stages.server import HistoryServer


@dataclass(frozen=True)
class TaskApplication(ApplicationFilter):
    """An application that a sensor expects, with what the task's launcher knows of it."""

    job: Optional[str] = None  # as the launcher's service calls it, such as "step s-1"
    subfolder: Optional[str] = None  # the folder of its own that the service puts its log in
    may_share: bool = False  # if no application has the tags, queries inside one may
    reattaches: bool = False
    try_started_ms: Optional[int] = None


@dataclass(frozen=True)
class LogLocation:
    """One log, a folder of logs or a History Server, as an operator's arguments name it."""

    event_log: Optional[str] = None
    event_log_dir: Optional[str] = None
    history_conn_id: Optional[str] = None
    event_log_conn_id: Optional[str] = None

    def or_default(self) -> LogLocation:
        """If it names no place: the folder in the `[skew]` section, or else the default server."""
        if self.event_log or self.event_log_dir or self.history_conn_id:
            return self
        if folder := conf.get("skew", "event_log_dir", fallback=""):
            conn_id = self.event_log_conn_id or conf.get("skew", "event_log_conn_id", fallback="")
            return LogLocation(event_log_dir=folder, event_log_conn_id=conn_id)
        if self.event_log_conn_id:
            raise InputError("event_log_conn_id needs event_log_dir, or a sensor's event_log")
        return LogLocation(history_conn_id=DEFAULT_HISTORY_CONN_ID)

    @cached_property
    def place(self) -> HistoryServer | str:
        if path := self.event_log or self.event_log_dir:
            return str(path)
        return history_server(str(self.history_conn_id))

    @property
    def shown(self) -> str:
        return redact(self.place) if isinstance(self.place, str) else self.place.url

    def storage_options(self) -> dict[str, Any]:
        place = self.place
        return storage_options(place, self.event_log_conn_id) if isinstance(place, str) else {}

    def find(self, wanted: TaskApplication) -> ApplicationMatch | None:
        """The application of the task's last try. None while there is none."""
        found = self._search(wanted)
        if not found and wanted.may_share:
            found = self._search(replace(wanted, shared=True))
        if not found and wanted.reattaches and (earlier := self._find_earlier_try(wanted)):
            return earlier if earlier.finished and _ran_into_try(earlier.read(), wanted) else None
        return found

    def read(self, wanted: TaskApplication) -> Run:
        """Once the wait is over. An earlier try's log stands in for one that never came."""
        if found := self.find(wanted):
            return found.read()
        if not (earlier := self._find_earlier_try(wanted)):
            raise UnavailableError(
                tr(
                    "the task has ended, but its application is not at {location}. Check that "
                    "Spark started, that it writes its event log there, and that its conf has "
                    "spark_tags()",
                    location=self.shown,
                )
            )
        run = earlier.read()
        # The last try has gone on with that application, or has only collected its result.
        has_succeeded = run.application.state == "succeeded"
        if _ran_into_try(run, wanted) or (wanted.reattaches and has_succeeded):
            return run
        last, seen = wanted.tags[TRY_NUMBER_TAG], earlier.tags.get(TRY_NUMBER_TAG)
        gap = tr(
            "the task's last try ({last}) left no log, so this is the log of try {seen}",
            last=last,
            seen=seen,
        )
        return replace(run, gaps=(*run.gaps, Gap("earlier_try", gap)))

    def _find_earlier_try(self, wanted: TaskApplication) -> ApplicationMatch | None:
        if wanted.app_id or wanted.subfolder or wanted.tags.get(TRY_NUMBER_TAG, "1") == "1":
            return None
        tags = {tag: value for tag, value in wanted.tags.items() if tag != TRY_NUMBER_TAG}
        return self._search(replace(wanted, tags=tags))

    def _search(self, wanted: TaskApplication) -> ApplicationMatch | None:
        place, options = self.place, self.storage_options()
        if not isinstance(place, str):
            return find_application(wanted, place)
        only = wanted if wanted.shared else None
        if self.event_log:
            return application_at(place, only=only, storage_options=options)
        if not wanted.subfolder:
            return find_application(wanted, place, storage_options=options)
        # The user may have given the subfolder's first level already.
        parent = place.rstrip("/").removesuffix("/" + wanted.subfolder.partition("/")[0])
        found = application_at(f"{parent}/{wanted.subfolder}", only=only, storage_options=options)
        if not (found or wanted.shared):  # the job may have a `spark.eventLog.dir` of its own
            with suppress(InputError):  # a service makes its folder only with the first log
                return find_application(wanted, place, storage_options=options)
        return found


def _ran_into_try(run: Run, wanted: TaskApplication) -> bool:
    """Whether an earlier try's application was still running when the last try began."""
    started_ms = wanted.try_started_ms
    return started_ms is not None and (run.application.ended_ms or 0) >= started_ms
