"""The client that the hook, the sensor and the command line share."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import IO
from urllib.parse import quote

from airflow_skew.model.errors import InputError, SkewError, UnavailableError
from airflow_skew.model.run import Run
from airflow_skew.model.stages import Application
from airflow_skew.model.text import show_bytes, tr
from airflow_skew.stages.logs.layout import EventLog, logs_in
from airflow_skew.stages.logs.lines import MAX_LOG_BYTES
from airflow_skew.stages.logs.read import choose_attempt, choose_log
from airflow_skew.stages.logs.run import read_log
from airflow_skew.stages.logs.shared import read_tagged
from airflow_skew.stages.logs.storage import open_zip
from airflow_skew.stages.server.answers import ApplicationData
from airflow_skew.stages.server.api import Api, NotFoundError, RefusedError, ServerError
from airflow_skew.stages.server.endpoints import read_conf, read_endpoints
from airflow_skew.stages.server.peek import PeekOverError, ZipPeek

log = logging.getLogger(__name__)


class _TooLargeError(InputError):
    pass


class HistoryServer(Api):
    """A Spark History Server, or a running driver's UI, which serves the same API."""

    def check(self) -> None:
        """Raise unless Spark's API answers at this address, to these credentials."""
        self._list(limit=1)

    def applications(
        self, *, started_after_ms: int | None = None, ended_after_ms: int | None = None
    ) -> list[Application]:
        """The latest attempt of each. One that ended is "unknown", as the list gives no outcome."""
        query = {"minDate": _date(started_after_ms or 0)}
        if ended_after_ms:  # the server keeps the running ones unless a latest end is given too
            query["minEndDate"] = _date(ended_after_ms)
        listed = self._list(**query)
        return [_application(data) for data in listed if data.attempts]

    def last_updated_ms(self, application: Application) -> int:
        data = self._describe(application.app_id)
        return max(attempt.last_updated_epoch for attempt in data.attempts) if data else 0

    def page_of(self, application: Application) -> str:
        return f"{self.url}/history/{_path(application)}"

    def application(self, app_id: str) -> Application | None:
        """Its latest attempt; None while the server does not list it."""
        data = self._describe(app_id)
        return _application(data) if data else None

    def conf(self, application: Application) -> Mapping[str, str]:
        """From the first bytes of its log, since /environment makes the server replay all of it."""
        path, peek = f"applications/{_path(application)}", ZipPeek()
        with suppress(PeekOverError, RefusedError, NotFoundError, ServerError):
            self.download(f"{path}/logs", peek, MAX_LOG_BYTES)
        return peek.conf or read_conf(self, path)

    @contextmanager
    def open_log(self, application: Application) -> Iterator[EventLog]:
        with tempfile.TemporaryFile() as download:
            name = self._download(application, download)
            with open_zip(download, name) as folder:
                yield choose_log(logs_in(folder), None, name)

    def read_run(
        self,
        app_id: str,
        attempt: str | int | None = None,
        *,
        live: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> Run:
        """Read the latest attempt, unless `attempt` names one.

        `tags` and `live` are as for an event log. `live` is for asking again and again: a driver
        is then spared the stages of queries that ended a while ago.
        """
        data = self._describe(app_id)
        if data is None:
            raise UnavailableError(
                tr(
                    "{url} does not list {app_id}. Check the id; a History Server lists an "
                    "application only after its next scan of the log folder",
                    url=self.url,
                    app_id=app_id,
                )
            )
        application = _application(data, attempt)
        path, from_driver = f"applications/{_path(application)}", _is_from_driver(data)
        if tags and from_driver:
            raise InputError("a driver's UI does not show the tags of queries. Give the event log")
        if tags:
            with self.open_log(application) as event_log:
                run = read_tagged(event_log, tags)
        elif from_driver:
            run = read_endpoints(self, path, application, from_driver=True, recent_only=live)
        else:
            logged = self._read_download(application, live=live)
            run = logged or read_endpoints(self, path, application, from_driver=False)
        page = self.url if from_driver else self.page_of(application)
        return replace(run, application=replace(run.application, url=page))

    def _describe(self, app_id: str) -> ApplicationData | None:
        try:
            data = self.get(f"applications/{_segment(app_id)}", ApplicationData)
        except NotFoundError:
            self.check()  # a wrong base path answers 404 too
            return None
        return data if data.attempts else None

    def _list(self, **query: object) -> list[ApplicationData]:
        try:
            return self.get("applications", list[ApplicationData], **query)
        except NotFoundError:
            raise UnavailableError(
                f"{self.url}/api/v1 answered HTTP 404, so Spark's API is not there. "
                "Check the port, and the base path if the server is behind a proxy"
            ) from None

    def _download(self, application: Application, into: IO[bytes]) -> str:
        path = f"applications/{_path(application)}/logs"
        name = f"{self.url}/api/v1/{path}"
        if not self.download(path, into, MAX_LOG_BYTES):
            raise _TooLargeError(f"{name} is over {show_bytes(MAX_LOG_BYTES)}, the limit for a log")
        with open_zip(into, "the answer") as folder:
            if not folder.entries():
                raise ServerError(f"{name} is an empty zip")
        return name

    def _read_download(self, application: Application, *, live: bool) -> Run | None:
        """None if the server will not send the log, or not whole."""
        with ExitStack() as stack:
            try:
                event_log = stack.enter_context(self.open_log(application))
            except _TooLargeError:
                raise
            except SkewError as error:
                log.warning("No log download (%s). Reading the stage endpoints instead", error)
                return None
            return read_log(event_log, live=live)


def _date(ms: int) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%dT%H:%M:%S}.000GMT"


def _is_from_driver(data: ApplicationData) -> bool:
    """A History Server gives the log's time as the last update, and a driver its own start."""
    attempt = data.attempts[0]
    return not attempt.completed and attempt.last_updated_epoch == attempt.start_time_epoch


def _application(data: ApplicationData, attempt: str | int | None = None) -> Application:
    attempts = [
        Application(
            app_id=data.id,
            name=data.name,
            attempt=each.attempt_id,
            spark_version=each.app_spark_version or None,
            started_ms=each.start_time_epoch,
            ended_ms=each.end_time_epoch if each.completed else None,
            state="unknown" if each.completed else "running",
        )
        for each in data.attempts
    ]
    return choose_attempt(attempts, attempt, data.id)


def _path(application: Application) -> str:
    return "/".join(_segment(part) for part in (application.app_id, application.attempt) if part)


def _segment(text: str) -> str:
    """An id stays one segment of the path, whatever it holds."""
    if not text.strip(". "):
        raise InputError(f"{text!r} is not an application id")
    return quote(text, safe="")
