"""Publish a report, and decide whether it fails the task. `SkewHook.enforce` puts both together.

Parsing a DAG imports this module, so the report's records are imported only where they are built.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC
from typing import TYPE_CHECKING, Any, Literal

from airflow_skew.model import InputError, SkewError
from airflow_skew.model.text import tr
from airflow_skew.provider.airflow_compat import (
    AirflowException,
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
)
from airflow_skew.provider.running_task import SPARK_CONF_KEY, owners_of, task_context

if TYPE_CHECKING:
    from airflow_skew.model.report import Kind, Origin, Report

log = logging.getLogger(__name__)

Reaction = Literal["fail", "alert"]

_FINDINGS_QUOTED = 3
_NEVER_RETRIED = (AirflowFailException, AirflowSensorTimeout, AirflowSkipException)


def failure_for_report(
    report: Report, on_breach: Reaction, on_unknown: Reaction | None
) -> BaseException | None:
    reactions = {"critical": on_breach, "unknown": on_unknown or on_breach}
    if reactions.get(report.status) != "fail":
        return None
    serious = [finding.summary.en for finding in report.findings if finding.severity != "info"]
    quoted, rest = serious[:_FINDINGS_QUOTED], serious[_FINDINGS_QUOTED:]
    more = f"; and {len(rest)} more" if rest else ""
    return AirflowFailException(f"{report.subject}: {'; '.join(quoted)}{more}")


def failure_for_error(error: SkewError, on_unknown: Reaction | None) -> BaseException | None:
    """Wrong input fails for good. An outage is retried first, even if errors only alert."""
    kind = AirflowFailException if isinstance(error, InputError) else AirflowException
    failure = kind(str(error))
    failure.__cause__ = None  # as `from None`: no Java stack trace comes before the message
    return failure if on_unknown != "alert" or will_retry(failure) else None


def will_retry(failure: BaseException | None) -> bool:
    if failure is None or isinstance(failure, _NEVER_RETRIED):
        return False
    ti = task_context().get("ti")
    return bool(ti and ti.task.retries and ti.try_number <= ti.max_tries)


@contextmanager
def unknown_on_crash(enforce: Callable[..., Report], kind: Kind, subject: str) -> Iterator[None]:
    """Leave an `unknown` report behind when the block crashes or passes its `execution_timeout`."""
    from airflow_skew.model import Report

    try:
        yield
    except (Exception, AirflowTaskTimeout) as error:
        if isinstance(error, AirflowException) and not isinstance(error, AirflowTaskTimeout):
            raise  # a verdict or a reschedule
        # Only its type, since the message of an unforeseen error may hold a secret.
        reason = tr("the task was stopped by {error}", error=type(error).__name__)
        enforce(Report.unknown(kind, subject, reason), failure=error)


def publish(
    report: Report, *, owners: tuple[str, ...], fails_task: bool, is_final: bool = True
) -> Report:
    """To the history, XCom, the metrics and the log. The history takes final reports only."""
    from airflow_skew.model.report import XCOM_KEY
    from airflow_skew.provider.history import remember
    from airflow_skew.provider.metrics import publish_metrics
    from airflow_skew.provider.trim import trim_for_xcom
    from airflow_skew.render.terminal import report_text

    if context := task_context():
        report = replace(report, origin=_origin(context, owners, let_pass=not fails_task))
        report = remember(report) if is_final else report
        context["ti"].xcom_push(key=XCOM_KEY, value=trim_for_xcom(report).to_dict())
        context["ti"].xcom_push(key=SPARK_CONF_KEY, value=report.spark_conf)
    log.info("Skew report\n%s", report_text(report))
    if context:
        publish_metrics(report)
    return report


def _origin(context: Any, owners: tuple[str, ...], *, let_pass: bool) -> Origin:
    from airflow_skew.model import Origin

    ti = context["ti"]
    logical_date = context.get("logical_date")  # a manual run on Airflow 3 may have none
    return Origin(
        dag_id=ti.dag_id,
        task_id=ti.task_id,
        run_id=ti.run_id,
        map_index=-1 if ti.map_index is None else ti.map_index,
        try_number=ti.try_number,
        logical_date=logical_date and logical_date.astimezone(UTC).isoformat(),
        url=getattr(ti, "log_url", None),
        owners=owners or owners_of(context["task"]),
        let_pass=let_pass,
    )
