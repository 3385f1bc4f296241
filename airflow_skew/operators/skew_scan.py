"""Diagnose every application that ended in a run's interval, with no edits to their DAGs."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow_skew.model import InputError, SkewError
from airflow_skew.model.accepted import accepted_skew
from airflow_skew.model.stages import StageLimits
from airflow_skew.provider.airflow_compat import AirflowException, BaseOperator
from airflow_skew.provider.verdict import failure_for_error, will_retry

if TYPE_CHECKING:
    from airflow_skew.model.fleet import Fleet
    from airflow_skew.notifications.base import SkewNotifier
    from airflow_skew.provider.airflow_compat import Context

__all__ = ["SkewDigestOperator", "SkewScanOperator"]

SCAN_XCOM_KEY = "skew_scan"

_LONGEST_GAP = timedelta(days=35)
_LAST_LOG_SECONDS = 120  # for the interval's last log to be uploaded, or listed by a server


class SkewDigestOperator(BaseOperator):
    """Send one digest of what the shards of a `SkewScanOperator` have stored for this run.

    :param notifiers: Each gets one message, if anything is new or worse.
    :param lookback: The period of a run that has no data interval, as on Airflow 3 by default.
        It is lengthened to reach the last successful run, by up to five weeks.
    """

    ui_color = "#fde8d0"

    def __init__(
        self,
        *,
        notifiers: Sequence[SkewNotifier] = (),
        lookback: timedelta = timedelta(days=1),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(lookback, timedelta) or lookback <= timedelta(0):
            raise InputError(f"lookback must be a timedelta above zero, not {lookback!r}")
        if not isinstance(notifiers, Sequence):
            raise InputError(f"notifiers must be a list, such as [{notifiers!r}]")
        self.notifiers = notifiers
        self.lookback = lookback

    def execute(self, context: Context) -> None:
        try:
            self._run(*self._period(context), context)
        except SkewError as error:
            raise failure_for_error(error, None) or error from None

    def _run(self, since: datetime, until: datetime, context: Any) -> None:
        from airflow_skew.provider.alerts import send_digests
        from airflow_skew.provider.fleet import digest_reports

        if self.notifiers and (reports := digest_reports(since, until)):
            send_digests(self.notifiers, reports, context)

    def _period(self, context: Any) -> tuple[datetime, datetime]:
        """The same in every task and try of a run."""
        since, until = context.get("data_interval_start"), context.get("data_interval_end")
        until = until or context["dag_run"].run_after
        if since and since < until:
            return since, until
        since, last = until - self.lookback, context.get("prev_data_interval_end_success")
        if last and until - _LONGEST_GAP < last < since:  # a weekly DAG, or a run that failed
            since = datetime.fromtimestamp(last.timestamp(), UTC)
        return since, until


class SkewScanOperator(SkewDigestOperator):
    """Put each application's report in the history under its own DAG and task, and send a digest.

    The top of the ranking goes to XCom as `skew_scan`. Skew never fails this task.

    :param event_log_dir: The folder of logs. Without it or `history_conn_id`, the setting
        `[skew] event_log_dir` counts, and then the default History Server connection.
    :param event_log_conn_id: The connection to that folder's store.
    :param history_conn_id: A History Server, in place of a folder.
    :param min_seconds_lost: An imbalance that costs less is only `info`.
    :param accept: Hot values that wake nobody, in whichever job shuffles on their key.
    :param shards: Into how many parts the jobs are divided. Map the task over `shard`, from 0,
        and give the notifiers to a `SkewDigestOperator` after it.
    """

    template_fields: Sequence[str] = ("event_log_dir", "event_log_conn_id", "history_conn_id")

    def __init__(
        self,
        *,
        event_log_dir: str | None = None,
        event_log_conn_id: str | None = None,
        history_conn_id: str | None = None,
        min_seconds_lost: float = StageLimits.min_seconds_lost,
        mask_values: bool = False,
        accept: Sequence[Mapping[str, Any]] = (),
        shard: int = 0,
        shards: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.event_log_dir = event_log_dir
        self.event_log_conn_id = event_log_conn_id
        self.history_conn_id = history_conn_id
        self.min_seconds_lost = min_seconds_lost
        self.mask_values = mask_values
        self.accept = accept
        self.shard = shard
        self.shards = shards
        StageLimits(min_seconds_lost)
        accepted_skew(accept)
        if history_conn_id and (event_log_dir or event_log_conn_id):
            raise InputError("give history_conn_id or event_log_dir, not both")
        if not (type(shards) is type(shard) is int and 0 <= shard < shards):
            raise InputError(f"shard must be from 0 to shards - 1, not {shard!r} of {shards!r}")
        if shards > 1 and self.notifiers:
            raise InputError("each shard would send a digest: give notifiers to SkewDigestOperator")

    def _run(self, since: datetime, until: datetime, context: Any) -> None:
        from airflow_skew.pipeline.scan import scan
        from airflow_skew.pipeline.scan_logs import ScanOptions
        from airflow_skew.provider.fleet import for_xcom, store_reports
        from airflow_skew.provider.log_location import LogLocation
        from airflow_skew.render.terminal.fleet import fleet_text

        if context["dag_run"].run_type == "scheduled":
            waited = (datetime.now(UTC) - until).total_seconds()
            time.sleep(min(max(_LAST_LOG_SECONDS - waited, 0), _LAST_LOG_SECONDS))
        self.log.info("Scanning the applications that ended from %s to %s", since, until)
        logs = LogLocation(
            event_log_dir=self.event_log_dir,
            event_log_conn_id=self.event_log_conn_id,
            history_conn_id=self.history_conn_id,
        ).or_default()
        options = ScanOptions(
            limits=StageLimits(self.min_seconds_lost),
            mask_values=self.mask_values,
            accept=accepted_skew(self.accept),
            since_ms=int(since.timestamp() * 1000),
            until_ms=int(until.timestamp() * 1000),
            shard=self.shard,
            shards=self.shards,
        )
        with scan(logs.place, options, storage_options=logs.storage_options()) as scanned:
            fleet = scanned.ranking()
            self.log.info("%s", fleet_text(fleet))
            context["ti"].xcom_push(key=SCAN_XCOM_KEY, value=for_xcom(fleet))
            store_reports(scanned, since)
        self._raise_for_failed_reads(fleet)
        super()._run(since, until, context)

    def _raise_for_failed_reads(self, fleet: Fleet) -> None:
        """No later run comes back for them. On the last try the rest still get their digest."""
        if failed := [each for each in fleet.unreadable if each.may_recover]:
            first = f"{failed[0].log}: {failed[0].reason.en}"
            failure = AirflowException(f"{len(failed)} of the logs could not be read. {first}")
            if will_retry(failure) or not fleet.applications:
                raise failure
