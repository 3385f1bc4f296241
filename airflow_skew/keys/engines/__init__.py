"""The ways to count keys. Each engine is a module or a package here."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Protocol

from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.keys import KeyMeasurement

TIME_ZONE = "spark.sql.session.timeZone"


class NeedsSparkError(InputError):
    """The local engine cannot be sure of Spark's answer. The message says why, and has no value."""


class Engine(Protocol):
    """Binds a check's keys to its source, and hands their counts to `keys.profiles`."""

    def measure(self, check: KeyCheck) -> KeyMeasurement:
        """Raises SkewError when it cannot. With `mask_values`, the error quotes no SQL or data."""

    def cancel(self) -> None:
        """Stop the measurement in progress. Safe from another thread or a signal handler."""

    def close(self) -> None: ...


class Progress:
    """One measurement under way: it reports its steps, and stops at the next once cancelled."""

    def __init__(self, report: Callable[[str], None] = lambda message: None) -> None:
        self.is_cancelled = False
        self.interrupt: Callable[[], object] = lambda: None  # stops the query that is running
        self._report = report
        self._thread = Thread()
        self._cancel_seconds = 0

    def step(self, message: str | None = None) -> None:
        if self.is_cancelled:
            # Not chained: the error that an interrupted query raised may quote data.
            raise UnavailableError("the check was cancelled") from None
        if message:
            self._report(message)

    def in_thread(self, work: Callable[[], KeyMeasurement], cancel_seconds: int) -> KeyMeasurement:
        """Kills and time-outs arrive as signals in this thread, which must be free to cancel."""
        result: Future[KeyMeasurement] = Future()

        def run() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        self._thread = Thread(target=run, name="airflow-skew-keys", daemon=True)
        self._cancel_seconds = cancel_seconds
        self._thread.start()
        try:
            return result.result()
        finally:
            if not result.done():
                self.cancel()

    def cancel(self) -> None:
        self.is_cancelled = True
        deadline = time.monotonic() + self._cancel_seconds
        # Repeated, as the thread may be just about to start a query.
        while self._thread.is_alive() and time.monotonic() < deadline:
            with suppress(Exception):
                self.interrupt()
            time.sleep(0.2)
