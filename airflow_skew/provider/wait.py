"""What a sensor waits for: the Spark task's end, then that of its jobs, then their logs."""

# ruff: noqa: UP045 - the model's codec reads Optional[X], not X | None

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Optional

from airflow_skew.model import Finding, Report, SkewError, UnavailableError
from airflow_skew.model.codec import decode, encode
from airflow_skew.model.run import Run
from airflow_skew.model.stages import StageLimits
from airflow_skew.model.tags import TRY_NUMBER_TAG
from airflow_skew.model.text import Text, tr
from airflow_skew.provider.airflow_compat import timezone
from airflow_skew.provider.launchers import LaunchedJob
from airflow_skew.provider.log_location import LogLocation, TaskApplication
from airflow_skew.provider.running_task import upstream_ids
from airflow_skew.provider.spark_task import RAN, Launch, SparkTask, have_ended
from airflow_skew.rules.stages import judge_run
from airflow_skew.stages.locate import ApplicationMatch, find_application
from airflow_skew.stages.server import HistoryServer

log = logging.getLogger(__name__)

Progress = Literal["task_ended", "jobs_ended", "skewed", "readable"]

# A failed submit leaves no log to wait for, and a failed run should not hang on for long.
_FAILED_JOB_SECONDS = 60.0
_TWO_SCANS_SECONDS = 20.0  # of a History Server with its default interval
_NEXT_COPY_SECONDS = 330  # Databricks delivers a log every five minutes while it grows


@dataclass(frozen=True)
class Wait:
    """Airflow stores this as JSON while a sensor is deferred, so fields may only be added.

    Times are seconds since the epoch.
    """

    logs: LogLocation  # in the JSON, its fields stand beside the others
    driver_url: Optional[str] = None
    started: float = 0.0
    deadline: float = 0.0
    log_timeout: float = 0.0
    running_job: Optional[SparkTask] = None  # until it ends, its last try is not known
    launches: tuple[Launch, ...] = ()  # then, until the jobs that it submitted have ended
    wanted: tuple[TaskApplication, ...] = ()
    not_before: float = 0.0
    job_ended: Optional[float] = None  # when the sensor saw it, from which `log_timeout` runs
    job_end_date: Optional[float] = None  # as Airflow recorded it
    job_failed: bool = False
    failed_jobs: tuple[str, ...] = ()  # as their launcher's service reports
    watch: Optional[StageLimits] = None  # None again once the early alert has gone
    watch_for: tuple[str, ...] = ("warning", "critical")

    def to_dict(self) -> dict[str, Any]:
        data = encode(self)
        return data.pop("logs") | data

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Wait:
        return decode(cls, {**data, "logs": data})

    @property
    def can_start_afresh(self) -> bool:
        """False if that would repeat the early alert, or reset a `log_timeout` that is running."""
        has_alerted = "warning" not in self.watch_for
        is_timing_logs = not self.launches and self.job_ended not in (None, self.started)
        return not (has_alerted or is_timing_logs)

    def after_task(self, task: SparkTask, context: Any) -> Wait:
        """A task that was skipped, or could not start, has launched nothing."""
        states = {index: state for index, state in sorted(task.states().items()) if state in RAN}
        launches = tuple(task.launch(index, context) for index in states)
        # A sensor that is downstream began when the task ended; one beside it has just seen that.
        ended = try_started(context) if task.task_id in upstream_ids(context) else time.time()
        end_date = max((launch.ended for launch in launches if launch.ended), default=ended)
        wait = replace(
            self, running_job=None, launches=launches, job_ended=ended, job_end_date=end_date
        )
        return wait._after_failure() if "failed" in states.values() else wait

    def after_jobs(self, jobs: Sequence[LaunchedJob]) -> Wait:
        """Once the task's jobs have ended, or the task has failed."""
        ended, end_date = self.job_ended or time.time(), self.job_end_date or time.time()
        if asked := [job for job in jobs if job.state]:
            ended = time.time()
            end_date = max(job.ended.timestamp() if job.ended else ended for job in asked)
        failed = tuple(str(job.application.job) for job in jobs if job.state == "failed")
        wait = self._after_failure() if failed else self
        wanted = tuple(replace(job.application, ended_ms=int(end_date * 1000)) for job in jobs)
        # Where nothing tells the last try, a lagging server may still show an earlier one.
        is_any_try = any(not w.app_id and TRY_NUMBER_TAG not in w.tags for w in wanted)
        may_lag = self.logs.history_conn_id and is_any_try
        return replace(
            wait,
            launches=(),
            wanted=wanted,
            not_before=ended + min(wait.log_timeout, _TWO_SCANS_SECONDS) if may_lag else 0.0,
            job_ended=ended,
            job_end_date=end_date,
            failed_jobs=failed,
        )

    def _after_failure(self) -> Wait:
        log_timeout = min(self.log_timeout, _FAILED_JOB_SECONDS)
        return replace(self, job_failed=True, log_timeout=log_timeout, watch=None)


class Poller:
    """Polls one step of a wait, on a worker or in the triggerer. Only a worker takes the next."""

    def __init__(self, wait: Wait) -> None:
        self.wait = wait
        self.jobs: list[LaunchedJob] = []
        self.skewed_run: Run | None = None
        self.status: Text | str = tr("the application was not looked for yet")
        self._down_since: float | None = None

    @property
    def is_in_outage(self) -> bool:
        return self._down_since is not None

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
        found = [self.wait.logs.find(wanted) for wanted in self.wait.wanted]
        pending = [each for each in found if each and not self._is_complete(each)]
        if (None not in found and not pending) or self._is_overdue(pending):
            return "readable"
        missing = tr("the application is not at {location}", location=self.wait.logs.shown)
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
            found = self._on_driver(wanted) or self.wait.logs.find(wanted)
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


def early_findings(report: Report) -> tuple[Finding, ...]:
    """The findings that are worth an alert before the run is over."""
    return tuple(
        finding
        for finding in report.findings
        if finding.severity != "info" and replace(report, findings=(finding,)).status != "unknown"
    )


def try_started(context: Any) -> float:
    """Airflow 2 keeps this in start_date across reschedules."""
    ti = context["ti"]
    first = hasattr(ti, "get_first_reschedule_date") and ti.get_first_reschedule_date(context)
    return float((first or ti.start_date or timezone.utcnow()).timestamp())
