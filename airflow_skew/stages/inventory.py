"""Every log in a folder or on a History Server, each in a form that another process can read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_skew.model.errors import SkewError
from airflow_skew.model.identity import digest
from airflow_skew.model.run import Run
from airflow_skew.model.stages import Application
from airflow_skew.stages.logs.layout import CLOCK_SLACK_MS, EventLog, Parts, logs_in
from airflow_skew.stages.logs.read import choose_log, open_logs
from airflow_skew.stages.logs.run import read_header, read_log
from airflow_skew.stages.logs.storage import StorageOptions, entry_at, storage_errors

if TYPE_CHECKING:
    from airflow_skew.stages.server import HistoryServer


@dataclass(frozen=True, slots=True)
class StoredLog:
    name: str  # its path below the folder
    parts: Parts
    options: StorageOptions | None = None
    error: SkewError | None = None  # from listing its parts

    @property
    def in_progress(self) -> bool:
        return self.parts.in_progress

    @property
    def size(self) -> int:
        return sum(file.size for file in self.parts.files)

    @property
    def version(self) -> str | None:
        """Changes when the log does. None where the store gives no times."""
        files = self.parts.files
        is_dated = files and all(file.modified_ms for file in files)
        return digest(*((f.name, f.size, f.modified_ms) for f in files)) if is_dated else None

    def header(self) -> Run | None:
        with storage_errors(self.name, self.options):
            return read_header(self._log())

    def read(self) -> Run:
        if self.error:
            raise self.error
        with storage_errors(self.name, self.options):
            if self.name.endswith(".zip") and self.parts.files:
                with open_logs(self.parts.files[0]._replace(name=self.name)) as logs:
                    return read_log(choose_log(logs, None, self.name))
            return read_log(self._log())

    def _log(self) -> EventLog:
        return EventLog(self.name, None, lambda: self.parts)


@dataclass(frozen=True, slots=True)
class ServedLog:
    server: HistoryServer
    application: Application
    size = 1024**2  # not listed; enough to be worth a process

    @property
    def name(self) -> str:
        return self.application.app_id

    @property
    def in_progress(self) -> bool:
        return self.application.state == "running"

    @property
    def version(self) -> str:
        return digest(self.application.attempt, self.application.ended_ms)

    def header(self) -> Run:
        return Run(self.application, (), conf=self.server.conf(self.application))

    def read(self) -> Run:
        return self.server.read_run(self.application.app_id, self.application.attempt)


LogSource = StoredLog | ServedLog


def logs_at(
    where: HistoryServer | str, since_ms: int = 0, options: StorageOptions | None = None
) -> list[LogSource]:
    """By name. Those of applications that surely ended before `since_ms` are left out."""
    if isinstance(where, str):
        with storage_errors(where, options):
            logs: list[LogSource] = list(_stored(where, since_ms - CLOCK_SLACK_MS, options))
    else:
        logs = [ServedLog(where, each) for each in where.applications(ended_after_ms=since_ms)]
    return sorted(logs, key=lambda log: log.name)


def _stored(location: str, since_ms: int, options: StorageOptions | None) -> Iterator[StoredLog]:
    root = entry_at(location, options)
    logs = logs_in(root)
    while logs:  # each listing is dropped once it is used
        log = logs.pop()
        if log.modified_ms is None or log.modified_ms >= since_ms:
            name = log.path.removeprefix(root.path).lstrip("/") or root.name
            name = name.encode(errors="backslashreplace").decode()  # a disk allows any bytes
            try:
                with storage_errors(name, options):
                    stored = StoredLog(name, log.parts(), options)
            except SkewError as error:
                stored = StoredLog(name, Parts(()), options, error)
            yield stored
