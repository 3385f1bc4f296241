"""Poll for a Spark task's end, its jobs' end and their logs, on a worker or in the triggerer."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Literal

from airflow_skew.model import Finding, InputError, Report, SkewError, UnavailableError
from airflow_skew.model.redact import redact
from airflow_skew.model.run import Run
from airflow_skew.model.text import Text, tr
from airflow_skew.provider.connections import history_server
from airflow_skew.provider.launchers import LaunchedJob
from airflow_skew.provider.spark_task import SparkTask, TaskApplication, have_ended
from airflow_skew.provider.storage import storage_options
from airflow_skew.provider.tags import TRY_NUMBER_TAG
from airflow_skew.provider.wait import Wait
from airflow_skew.rules.stages import judge_run
from airflow_skew.stages.locate import (
    ApplicationMatch,
    application_at,
    find_application,
)
from airflow_skew.stages.server import HistoryServer

log = logging.getLogger(__name__)

Progress = Literal["task_ended", "jobs_ended", "skewed", "readable"]

_NEXT_COPY_SECONDS = 330  # Databricks delivers a log every five minutes while it grows


class Poller:
    def __init__(self, wait: Wait) -> None:
        self.wait = wait
        self.jobs: list[LaunchedJob] = []
        self.skewed_run: Run | None = None
        self.status: Text | str = tr("the application was not looked for yet")
        self._down_since: float | None = None

    @property
    def is_in_outage(self) -> bool:
        return self._down_since is not None

    @property
    def location(self) -> str:
        place = self.wait.event_log or self._place
        return redact(place) if isinstance(place, str) else place.url

    def poll(self) -> Progress | None:
        """None means keep waiting. Raises for wrong input, and for an outage that lasts."""
        try:
            if task := self.wait.running_job:
                progress = self._poll_task(task)
            else:
                progress = self._poll_jobs() if self.wait.launches else self._poll_logs()
        except UnavailableError as error:
            self._down_since = self._down_since or time.monotonic()
            if time.monotonic() - self._down_since >= self.wait.log_timeout:
                raise
            self._set_status(error.args[0])
            return None
        self._down_since = None
        return progress

    def find(self, wanted: TaskApplication) -> ApplicationMatch | None:
        found = self._search(wanted)
        if not found and wanted.may_share:
            found = self._search(replace(wanted, shared=True))
        if not found and wanted.reattaches and (earlier := self.find_earlier_try(wanted)):
            return earlier if earlier.finished and ran_into_try(earlier.read(), wanted) else None
        return found

    def find_earlier_try(self, wanted: TaskApplication) -> ApplicationMatch | None:
        if wanted.app_id or wanted.subfolder or wanted.tags.get(TRY_NUMBER_TAG, "1") == "1":
            return None
        tags = {tag: value for tag, value in wanted.tags.items() if tag != TRY_NUMBER_TAG}
        return self._search(replace(wanted, tags=tags))

    def _search(self, wanted: TaskApplication) -> ApplicationMatch | None:
        place = self.wait.event_log or self._place
        if not isinstance(place, str):
            return find_application(wanted, place)
        options = storage_options(place, self.wait.event_log_conn_id)
        only = wanted if wanted.shared else None
        if self.wait.event_log:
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

    @cached_property
    def _place(self) -> HistoryServer | str:
        conn_id = self.wait.history_conn_id
        return history_server(conn_id) if conn_id else str(self.wait.event_log_dir)

    def _poll_task(self, task: SparkTask) -> Progress | None:
        states = task.states()
        if have_ended(states):
            return "task_ended"
        self._set_status(tr("task {task!r} has not ended", task=task.task_id))
        running = [index for index, state in states.items() if state in ("running", "deferred")]
        return self._watch([task.tagged(index) for index in running])

    def _poll_jobs(self) -> Progress | None:
        self.jobs = [job for launch in self.wait.launches for job in launch.jobs()]
        running = [job.application for job in self.jobs if job.state == "running"]
        if self.wait.job_failed or not running:
            return "jobs_ended"
        self._set_status(tr("{job} has not ended", job=running[0].job))
        return self._watch(running)

    def _poll_logs(self) -> Progress | None:
        if time.time() < self.wait.not_before:
            return None
        found = [self.find(wanted) for wanted in self.wait.wanted]
        pending = [each for each in found if each and not self._is_complete(each)]
        if (None not in found and not pending) or self._is_overdue(pending):
            return "readable"
        missing = tr("the application is not at {location}", location=self.location)
        self._set_status(tr("{job} has not ended", job=pending[0].app_id) if pending else missing)
        return self._watch(list(self.wait.wanted))

    def _is_complete(self, found: ApplicationMatch) -> bool:
        """A copy that was made before the job ended may lack its last stages."""
        if found.copied_ms is None:
            return found.finished
        copied = found.copied_ms / 1000
        is_after_job = copied >= (self.wait.job_end_date or self.wait.started)
        return is_after_job or time.time() - copied > _NEXT_COPY_SECONDS

    def _is_overdue(self, unfinished: list[ApplicationMatch]) -> bool:
        """A killed driver never closes its log, and a failed submit never opens one."""
        ended = self.wait.job_ended
        if ended is None or time.time() < ended + self.wait.log_timeout:
            return False
        # A task that only submits ends before its application.
        return self.wait.job_failed or not any(self._is_active(f.read()) for f in unfinished)

    def _is_active(self, run: Run) -> bool:
        quiet_since_ms = (time.time() - self.wait.log_timeout) * 1000
        return any(s.completed_ms is None or s.completed_ms > quiet_since_ms for s in run.stages)

    def _watch(self, running: list[TaskApplication]) -> Progress | None:
        if limits := self.wait.watch:
            for run in filter(None, map(self._run_so_far, running)):
                findings = early_findings(judge_run(run, limits))
                if any(finding.severity in self.wait.watch_for for finding in findings):
                    self.skewed_run = run
                    return "skewed"
        return None

    def _run_so_far(self, wanted: TaskApplication) -> Run | None:
        """An error while watching must not end the wait for the verdict."""
        try:
            found = self._on_driver(wanted) or self.find(wanted)
            return found.read(live=True) if found and not found.finished else None
        except SkewError as error:
            log.warning("Cannot watch the application just now: %s", error)
            return None

    def _on_driver(self, wanted: TaskApplication) -> ApplicationMatch | None:
        if not self.wait.driver_url:
            return None
        try:
            return find_application(wanted, HistoryServer(self.wait.driver_url, retries=0))
        except UnavailableError as error:  # usual before the driver starts and after it stops
            log.info("The driver does not answer, so its log is read: %s", error)
            return None

    def _set_status(self, status: Text | str) -> None:
        if status != self.status:
            log.info("Waiting: %s", getattr(status, "en", status))
        self.status = status


def ran_into_try(run: Run, wanted: TaskApplication) -> bool:
    """Whether an earlier try's application was still running when the last try began."""
    started_ms = wanted.try_started_ms
    return started_ms is not None and (run.application.ended_ms or 0) >= started_ms


def early_findings(report: Report) -> tuple[Finding, ...]:
    """The findings that are worth an alert before the run is over."""
    return tuple(
        finding
        for finding in report.findings
        if finding.severity != "info" and replace(report, findings=(finding,)).status != "unknown"
    )
