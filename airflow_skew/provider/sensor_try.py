"""One try of a `StageSkewSensor` on the worker: wait, read the logs, and report."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from airflow_skew.model import Finding, InputError, Report, SkewError
from airflow_skew.model.accepted import accepted_skew
from airflow_skew.model.report import WORST_FIRST, XCOM_KEY, JobFailure
from airflow_skew.model.run import Run
from airflow_skew.model.stages import Application, StageLimits
from airflow_skew.model.tags import MAP_INDEX_TAG
from airflow_skew.model.text import Text, show_seconds, tr
from airflow_skew.pipeline.diagnose import diagnose, point_at_code
from airflow_skew.provider.airflow_compat import (
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
    timezone,
)
from airflow_skew.provider.callbacks import UpstreamFailedError
from airflow_skew.provider.learning import review_learned
from airflow_skew.provider.log_location import LogLocation, TaskApplication
from airflow_skew.provider.running_task import pull_related, upstream_ids
from airflow_skew.provider.spark_task import SparkTask, code_of_task, epoch_ms, failed_tasks
from airflow_skew.provider.verdict import Reaction, failure_for_error
from airflow_skew.provider.wait import Poller, Wait, early_findings, try_started

if TYPE_CHECKING:
    from airflow_skew.keys.engines import Engine

log = logging.getLogger(__name__)

# Short, because with more an application that fails early would leave the run green.
_CLOCK_SLACK_SECONDS = 2


class _WaitTimeoutError(SkewError):
    """The sensor's `timeout` has passed."""


class Hook(Protocol):
    def alert_early(self, report: Report) -> None: ...

    def open_engine(self) -> AbstractContextManager[Engine]: ...


class Sensor(Protocol):
    """What a try reads of its `StageSkewSensor`, whose docstring explains the arguments."""

    target: str  # the name of the argument that says which application is meant
    spark_task_id: str | None
    event_log: str | None
    event_log_dir: str | None
    event_log_conn_id: str | None
    history_conn_id: str | None
    started_after: datetime | str | None
    driver_url: str | None
    log_timeout: float
    limits: StageLimits
    watch: bool
    name_keys: bool
    code: str | None
    mask_values: bool
    accept: Sequence[Mapping[str, Any]]
    on_unknown: Reaction | None
    notifiers: Sequence[Any]
    deferrable: bool
    poke_interval: float
    timeout: float
    soft_fail: bool
    never_fail: bool

    @property
    def reschedule(self) -> bool: ...

    @property
    def hook(self) -> Hook: ...


class SensorTry:
    """Call `poke` until it is true, then `conclude`. `stored` is a wait that a trigger handed back.

    What goes wrong is kept in `error`, not raised, so that there is always a report.
    """

    def __init__(self, sensor: Sensor, context: Any, stored: Any = None) -> None:
        self._sensor, self._context = sensor, context
        self.error: SkewError | None = None
        try:
            self._poller = Poller(Wait.from_dict(stored) if stored else self._first_wait())
        except SkewError as error:
            self._poller, self.error = Poller(Wait(LogLocation())), error

    @property
    def wait(self) -> Wait:
        return self._poller.wait

    def poke(self) -> bool:
        """True once the logs are readable or the wait has failed."""
        try:
            while not (self.error or self._advance()):
                if time.time() >= self.wait.deadline:
                    self.time_out()
                elif self._must_keep_worker():
                    time.sleep(self._sensor.poke_interval)
                else:
                    return False
        except SkewError as error:
            self.error = error
        return True

    def time_out(self) -> None:
        waited, status = show_seconds(self._sensor.timeout), self._poller.status
        self.error = _WaitTimeoutError(
            tr("timed out after {waited}: {status}", waited=waited, status=status)
        )

    def conclude(self, subject: str) -> tuple[Report, BaseException | None]:
        """The arguments for `SkewHook.enforce`. Raises if the job never ran: there is no report."""
        wait = self.wait
        failed = failed_tasks(self._sensor.spark_task_id, self._context)
        if not (self.error or wait.wanted):
            if failed:
                raise UpstreamFailedError(f"task {failed[0]!r} failed or could not start")
            raise AirflowSkipException(f"task {subject!r} was skipped")
        if not self.error:
            try:
                report = self._report(subject)
            except SkewError as unreadable:
                self.error = unreadable
        if self.error:
            report = Report.unknown("stages", subject, self.error)

        if wait.job_failed and not report.job_failure:  # there is no log, or Spark's part went well
            report = replace(report, job_failure=_failure_outside_spark(wait))
        return report, _failure_of_job(report, wait, failed) or self._failure_of_sensor()

    def _first_wait(self) -> Wait:
        sensor, context = self._sensor, self._context
        name, value = sensor.target, getattr(sensor, sensor.target)
        if not (isinstance(value, str) and value.strip()) or value == "None":
            raise InputError(f"{name} came out of its template as {value!r}")
        logs = LogLocation(
            event_log=sensor.event_log,
            event_log_dir=sensor.event_log_dir and str(sensor.event_log_dir),  # a Path is not JSON
            history_conn_id=sensor.history_conn_id,
            event_log_conn_id=sensor.event_log_conn_id,
        )
        started = try_started(context)
        wait = Wait(
            logs.or_default(),
            driver_url=sensor.driver_url,
            started=started,
            deadline=started + sensor.timeout,
            log_timeout=sensor.log_timeout,
            watch=sensor.limits if sensor.watch else None,
        )
        if name == "spark_task_id":
            return replace(wait, running_job=SparkTask.named(value, context))
        if name == "app_name":
            since = _started_after(sensor.started_after) or context["dag_run"].start_date
            wanted = TaskApplication(app_name=value, started_after_ms=epoch_ms(since))
        else:
            wanted = TaskApplication(app_id=value.strip())  # a log's path stands for its id
        return replace(wait, wanted=(wanted,))

    def _advance(self) -> bool:
        """Take every step that needs no waiting. True when nothing is left to wait for."""
        progress = self._poller.poll()
        if progress == "task_ended" and (task := self.wait.running_job):
            self._poller = Poller(self.wait.after_task(task, self._context))
            return not self.wait.launches or self._advance()
        if progress == "jobs_ended":
            self._poller = Poller(self.wait.after_jobs(self._poller.jobs))
            return self._advance()
        if run := self._poller.skewed_run:
            self._alert_early(run)
        return progress == "readable"

    def _must_keep_worker(self) -> bool:
        """A reschedule starts the wait afresh, so it would repeat an alert or reset a timer."""
        is_rescheduled = self._sensor.reschedule and not self._sensor.deferrable
        return is_rescheduled and (self._poller.is_in_outage or not self.wait.can_start_afresh)

    def _alert_early(self, run: Run) -> None:
        report = self._diagnose(run)
        report = replace(report, findings=early_findings(report))
        self._sensor.hook.alert_early(report)
        # A notifier that ignores warnings has still to hear of it.
        awaits_critical = any(n.min_severity == "critical" for n in self._sensor.notifiers)
        watch = self.wait.watch if awaits_critical and report.status != "critical" else None
        self._poller = Poller(replace(self.wait, watch=watch, watch_for=("critical",)))

    def _report(self, subject: str) -> Report:
        """Of one or many applications. A bad log hides no other."""
        logs, wanted = self.wait.logs, self.wait.wanted
        if len(wanted) == 1:
            return self._diagnose(logs.read(wanted[0]))
        reports = []
        for each in wanted:
            try:
                report = self._diagnose(logs.read(each))
            except SkewError as error:
                report = Report.unknown("stages", subject, error)
            reports.append((_name_of(each), report))
        reports.sort(key=lambda named: _worst_first(named[1]))
        worst = reports[0][1]
        return replace(worst, findings=(*worst.findings, *_findings_of_others(reports[1:])))

    def _diagnose(self, run: Run) -> Report:
        sensor, checks = self._sensor, _upstream_checks(self._context)
        # What a check was told to hide must not come out one task later.
        masked = sensor.mask_values or any(check.masked for check in checks)
        with sensor.hook.open_engine() if sensor.name_keys else nullcontext() as runner:
            report = diagnose(
                run,
                limits=sensor.limits,
                runner=runner,
                upstream=checks,
                mask_values=masked,
                accept=accepted_skew(sensor.accept),
            )
        return review_learned(run, self._with_code(report, run) if report.findings else report)

    def _with_code(self, report: Report, run: Run) -> Report:
        """Give findings their line and patch. Code that cannot be read changes no verdict."""
        given, task_id = self._sensor.code, self._sensor.spark_task_id
        try:
            if given:
                return point_at_code(report, _beside_dag(given, self._context["dag"]))
            if task_id and (code := code_of_task(task_id, run, self._context)):
                return point_at_code(report, code)
        except InputError as error:
            log.warning("The report has no lines or patches, as the code cannot be read: %s", error)
        except Exception:  # the job's code can be anything, and the diagnosis is already whole
            log.exception("The report has no lines or patches, as the code could not be analysed")
        return report

    def _failure_of_sensor(self) -> BaseException | None:
        sensor, error = self._sensor, self.error
        if not isinstance(error, _WaitTimeoutError):
            return error and failure_for_error(error, sensor.on_unknown)
        if sensor.on_unknown == "alert":
            return None
        is_soft = sensor.soft_fail or sensor.never_fail
        return (AirflowSkipException if is_soft else AirflowSensorTimeout)(str(error))


def _started_after(value: datetime | str | None) -> datetime | None:
    try:
        return timezone.parse(value) if isinstance(value, str) else timezone.coerce_datetime(value)
    except ValueError:
        raise InputError(f"started_after must be a date and time, not {value!r}") from None


def _upstream_checks(context: Any) -> list[Report]:
    """Any task may have run a check through the hook, so all of them are asked."""
    return [
        Report.from_dict(data)
        for task_id in upstream_ids(context)
        for data in pull_related(context, task_id, XCOM_KEY)
        if data.get("kind") == "keys"
    ]


def _beside_dag(code: str, dag: Any) -> Path:
    """A relative path starts at the DAG's file, or else at the working directory."""
    path = Path(code).expanduser()
    beside = Path(dag.folder, path)
    return beside if beside.exists() else path


def _name_of(wanted: TaskApplication) -> Text | str:
    return wanted.job or wanted.app_id or tr("map index {index}", index=wanted.tags[MAP_INDEX_TAG])


def _worst_first(report: Report) -> tuple[int, float]:
    return WORST_FIRST.index(report.status), -report.seconds_lost


def _findings_of_others(reports: Sequence[tuple[Text | str, Report]]) -> Iterator[Finding]:
    """Without their stage ids, which would point into the wrong application."""
    for name, report in reports:
        for finding in report.findings:
            if finding.severity != "info":
                summary = tr("{name}: {said}", name=name, said=finding.summary)
                yield replace(finding, summary=summary, stage_id=None, attempt=None)


def _failure_of_job(report: Report, wait: Wait, failed: list[str]) -> BaseException | None:
    outcome = f"failed; the skew report is {report.status}"
    if failed:
        return UpstreamFailedError(f"{', '.join(failed)} {outcome}")
    if wait.failed_jobs:
        return AirflowFailException(f"{', '.join(wait.failed_jobs)} {outcome}")
    if _failed_after_its_task(report.application, wait):
        return AirflowFailException(f"{report.subject} {outcome}")
    return None


def _failure_outside_spark(wait: Wait) -> JobFailure:
    if jobs := ", ".join(wait.failed_jobs):
        return JobFailure(tr("its service reports {jobs} as failed", jobs=jobs))
    return JobFailure(tr("an error in its Airflow task, whose log shows it"))


def _failed_after_its_task(application: Application | None, wait: Wait) -> bool:
    """A task that waited for the application and succeeded outranks what its log suggests."""
    if application is None or application.state != "failed":
        return False
    ended = wait.job_end_date
    return ended is None or (application.ended_ms or 0) > (ended + _CLOCK_SLACK_SECONDS) * 1000
