"""Wait for a Spark application, then diagnose its stages."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from airflow_skew.hooks.skew import Reaction, SkewHook, validate_reactions
from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.accepted import accepted_skew
from airflow_skew.model.redact import redact
from airflow_skew.model.stages import StageLimits
from airflow_skew.model.text import tr
from airflow_skew.plugin.links import SkewReportLink, SparkStageLink
from airflow_skew.provider.airflow_compat import (
    AirflowSensorTimeout,
    AirflowSkipException,
    BaseSensorOperator,
    conf,
)
from airflow_skew.provider.tags import tag_sensors_task
from airflow_skew.provider.verdict import unknown_on_crash

if TYPE_CHECKING:
    from airflow_skew.notifications.base import SkewNotifier
    from airflow_skew.provider.airflow_compat import Context
    from airflow_skew.provider.sensor_try import SensorTry

__all__ = ["StageSkewSensor"]

_TARGETS = ("spark_task_id", "app_id", "app_name", "event_log")
# The trigger keeps the deadline itself. Airflow's own is for a triggerer that is down.
_TRIGGER_GRACE = timedelta(minutes=1)


class StageSkewSensor(BaseSensorOperator):
    """Wait for a Spark application to end, and report the stages that lost time to skew.

    Give exactly one of the first four arguments. The report goes to XCom as `skew_report`.
    A job that failed is diagnosed too, and then fails the sensor, so the DAG run stays red.
    The arguments from `on_breach` to `result_conn_id` are `SkewHook`'s.

    :param spark_task_id: The task that submits the job. A Spark, Livy, Kubernetes, EMR, Dataproc,
        Databricks or SQL operator is tagged for us; any other needs `spark_tags()`.
        `trigger_rule` then defaults to "all_done".
    :param app_id: The application's id.
    :param app_name: Its name. Only an application that began after `started_after` matches.
    :param event_log: The path or URL of its event log.
    :param history_conn_id: Look on this History Server.
    :param event_log_dir: Look in this folder of event logs.
    :param event_log_conn_id: The connection to the store of `event_log_dir` or `event_log`.
    :param started_after: By default, the start of the DAG run.
    :param log_timeout: How long to wait for the log of a task that has ended, and for a server
        that is down.
    :param min_seconds_lost: Skew that costs less is only `info`.
    :param gates: Limits on the rules of thumb, such as `{"time_ratio": 3}`.
    :param watch: Alert once while the job still runs. Put the sensor beside the job for this.
    :param driver_url: The running driver's UI, which is fresher than its log.
    :param name_keys: Read the job's data to name a hot key that no upstream check has measured.
    :param code: A file or a folder with the job's source, for findings' lines and patches.
        By default the script, SQL or function of `spark_task_id`, if this worker can read it.
    :param mask_values: Keep key values out of every output.
    :param accept: Known hot values that wake nobody: `key`, `value`, `up_to`, `until`, `reason`.
    :param deferrable: Wait in the triggerer.
    """

    template_fields: Sequence[str] = (
        *_TARGETS,
        "history_conn_id",
        "event_log_dir",
        "event_log_conn_id",
        "started_after",
        "driver_url",
        "code",
        "spark_conn_id",
        "spark_conf",
        "result_location",
        "result_conn_id",
    )
    operator_extra_links = (SkewReportLink(), SparkStageLink())
    ui_color = "#fde8d0"

    def __init__(
        self,
        *,
        spark_task_id: str | None = None,
        app_id: str | None = None,
        app_name: str | None = None,
        event_log: str | None = None,
        history_conn_id: str | None = None,
        event_log_dir: str | None = None,
        event_log_conn_id: str | None = None,
        started_after: datetime | str | None = None,
        log_timeout: float | timedelta = 300,
        min_seconds_lost: float = 30,
        gates: Mapping[str, float] | None = None,
        watch: bool = False,
        driver_url: str | None = None,
        name_keys: bool = False,
        code: str | PathLike[str] | None = None,
        mask_values: bool = False,
        accept: Sequence[Mapping[str, Any]] = (),
        on_breach: Reaction = "alert",
        on_unknown: Reaction | None = None,
        notifiers: Sequence[SkewNotifier] = (),
        owners: Sequence[str] = (),
        spark_conn_id: str | None = None,
        spark_conf: Mapping[str, str] | None = None,
        result_location: str | None = None,
        result_conn_id: str | None = None,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        poke_interval: float | timedelta = 15,
        timeout: float | timedelta = timedelta(days=1),
        trigger_rule: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            poke_interval=poke_interval,
            timeout=timeout,
            trigger_rule=trigger_rule or ("all_done" if spark_task_id else "all_success"),
            **kwargs,
        )
        self.spark_task_id = spark_task_id
        self.app_id = app_id
        self.app_name = app_name
        self.event_log = event_log
        self.history_conn_id = history_conn_id
        self.event_log_dir = event_log_dir
        self.event_log_conn_id = event_log_conn_id
        self.started_after = started_after
        self.log_timeout = (
            log_timeout.total_seconds() if isinstance(log_timeout, timedelta) else log_timeout
        )
        self.min_seconds_lost = min_seconds_lost
        self.gates = gates
        self.watch = watch
        self.driver_url = driver_url
        self.name_keys = name_keys
        self.code = fspath(code) if isinstance(code, PathLike) else code
        self.mask_values = mask_values
        self.accept = accept
        self.on_breach = on_breach
        self.on_unknown = on_unknown
        self.notifiers = notifiers
        self.owners = owners
        self.spark_conn_id = spark_conn_id
        self.spark_conf = spark_conf
        self.result_location = result_location
        self.result_conn_id = result_conn_id
        self.deferrable = deferrable
        self.limits = StageLimits(min_seconds_lost, dict(gates or {}))
        self.target = self._validate()
        self._try: SensorTry | None = None
        tag_sensors_task(self)

    @cached_property
    def hook(self) -> SkewHook:
        return SkewHook(
            on_breach=self.on_breach,
            on_unknown=self.on_unknown,
            notifiers=self.notifiers,
            owners=self.owners,
            spark_conn_id=self.spark_conn_id,
            spark_conf=self.spark_conf,
            result_location=self.result_location,
            result_conn_id=self.result_conn_id,
        )

    def execute(self, context: Context) -> None:
        with self._wait_then_enforce(context) as this_try:
            if self.deferrable:
                self._poke_or_defer(this_try)
                return
            try:
                super().execute(context)
            except (AirflowSensorTimeout, AirflowSkipException):  # soft_fail makes it a skip
                this_try.time_out()

    def poke(self, context: Context) -> bool:
        return (self._try or self._begin(context)).poke()

    def execute_complete(self, context: Context, event: dict[str, Any]) -> None:
        with self._wait_then_enforce(context, event["wait"]) as this_try:
            if "error" in event:
                kind = InputError if event["is_final"] else UnavailableError
                this_try.error = kind(event["error"])
            else:
                self._poke_or_defer(this_try)

    def resume_execution(self, next_method: str, next_kwargs: Any, context: Context) -> Any:
        """Replaces Airflow's, which skips on any failure under soft_fail and publishes nothing."""
        if next_method != "__fail__":
            return getattr(self, next_method)(context, **next_kwargs)
        with self._wait_then_enforce(context) as this_try:
            if not this_try.poke():  # the trigger was lost, or no triggerer ran it in time
                this_try.error = UnavailableError(
                    tr("the triggerer ended the wait: {reason}", reason=next_kwargs.get("error"))
                )
        return None

    def on_kill(self) -> None:
        self.hook.cancel()

    @contextmanager
    def _wait_then_enforce(self, context: Context, stored: Any = None) -> Iterator[SensorTry]:
        """The verdict comes after the wait: inside poke(), soft_fail would turn it into a skip."""
        subject = redact(str(getattr(self, self.target)))
        with unknown_on_crash(self.hook.enforce, "stages", subject):
            this_try = self._begin(context, stored)
            yield this_try
            report, failure = this_try.conclude(subject)
            self.hook.enforce(report, failure=failure)

    def _begin(self, context: Context, stored: Any = None) -> SensorTry:
        from airflow_skew.provider.sensor_try import SensorTry  # it imports the log reader

        self._try = SensorTry(self, context, stored)
        return self._try

    def _poke_or_defer(self, this_try: SensorTry) -> None:
        from airflow_skew.triggers.stage_skew import StageSkewTrigger

        if not this_try.poke():
            wait = this_try.wait
            self.defer(
                trigger=StageSkewTrigger(wait=wait.to_dict(), poke_interval=self.poke_interval),
                method_name="execute_complete",
                timeout=timedelta(seconds=wait.deadline - time.time()) + _TRIGGER_GRACE,
            )

    def _validate(self) -> str:
        """Returns the name of the argument that says which application is meant."""
        given = [name for name in _TARGETS if getattr(self, name) is not None]
        if len(given) != 1:
            raise InputError(
                f"give exactly one of {', '.join(_TARGETS)}; got {', '.join(given) or 'none'}"
            )
        if self.history_conn_id and self.event_log_dir:
            raise InputError("give history_conn_id or event_log_dir, not both")
        if self.history_conn_id and self.event_log_conn_id and not self.event_log:
            raise InputError("event_log_conn_id goes with event_log_dir, not with history_conn_id")
        if self.driver_url and not self.watch:
            raise InputError("driver_url is only read with watch=True")
        if not isinstance(self.log_timeout, (int, float)) or self.log_timeout < 0:
            raise InputError(f"log_timeout is seconds or a timedelta, not {self.log_timeout!r}")
        if isinstance(self.code, (list, tuple, set, dict)):
            raise InputError(f"code is one file or folder, not {self.code!r}")
        accepted_skew(self.accept)
        validate_reactions(self.on_breach, self.on_unknown, self.notifiers)
        return given[0]
