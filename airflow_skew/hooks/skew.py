"""Check keys from any task, and turn a report into a failure or an alert."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from airflow_skew.model import InputError, SkewError
from airflow_skew.model.accepted import accepted_skew
from airflow_skew.model.check import Source
from airflow_skew.model.options import engine_name, key_check
from airflow_skew.provider import verdict
from airflow_skew.provider.airflow_compat import BaseHook
from airflow_skew.provider.running_task import task_context
from airflow_skew.provider.verdict import Reaction

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from airflow_skew.keys.engines import Engine
    from airflow_skew.model import Report
    from airflow_skew.notifications.base import SkewNotifier

__all__ = ["Reaction", "SkewHook"]


class SkewHook(BaseHook):
    """The one place that fails a task or sends an alert. The operator and the sensor use it.

    :param on_breach: What a critical finding does: "fail" the task, or only "alert".
    :param on_unknown: The same, for what could not be measured. By default an error fails the
        task, and an empty table or an incomplete log is treated as `on_breach` says.
    :param notifiers: Skew notifiers. Each decides whether a report is worth a message.
    :param owners: Whom an alert names. By default, the task's `owner`.
    :param engine: What counts the keys: "local" (no JVM), "spark", or "auto", which is local
        wherever that is sure to give Spark's answer.
    :param sql_conn_id: Count in this SQL engine instead.
    :param source_conn_id: The connection with which the local engine reads the source's store.
    :param spark_conn_id: Where Spark runs. By default, inside the task's own process.
    :param spark_conf: Settings for the Spark session that measures.
    :param result_location: A folder through which a spark-submit job returns its measurement.
    :param result_conn_id: The connection with which Airflow reads that folder.
    """

    def __init__(
        self,
        *,
        on_breach: Reaction = "fail",
        on_unknown: Reaction | None = None,
        notifiers: Sequence[SkewNotifier] = (),
        owners: Sequence[str] = (),
        engine: str = "auto",
        sql_conn_id: str | None = None,
        source_conn_id: str | None = None,
        spark_conn_id: str | None = None,
        spark_conf: Mapping[str, str] | None = None,
        result_location: str | None = None,
        result_conn_id: str | None = None,
    ) -> None:
        super().__init__()
        validate_reactions(on_breach, on_unknown, notifiers)
        self.on_breach = on_breach
        self.on_unknown = on_unknown
        self.notifiers = notifiers
        self.owners = (owners,) if isinstance(owners, str) else tuple(owners)
        self.engine = engine_name(engine)
        self.sql_conn_id = sql_conn_id
        self.source_conn_id = source_conn_id
        self.spark_conn_id = spark_conn_id
        self.spark_conf = spark_conf
        self.result_location = result_location
        self.result_conn_id = result_conn_id
        self.report: Report | None = None  # the last one that was enforced
        self._runner: Engine | None = None

    def check(
        self,
        dataframe_or_source: DataFrame | str,
        keys: Sequence[Any],
        *,
        engine: str | None = None,
        accept: Sequence[Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> Report:
        """Measure and judge the keys of a DataFrame, a table, a path or a query.

        The options are `SkewCheckOperator`'s. Skew raises nothing here: pass the report to
        `enforce`. A measurement that fails is published as `unknown`, and raises.
        """
        from airflow_skew.model import Report
        from airflow_skew.pipeline.check import run_check

        dataframe: Any = dataframe_or_source
        source = None if hasattr(dataframe, "sparkSession") else str(dataframe_or_source or "")
        subject = _name_of(dataframe) if source is None else Source(source).name
        with verdict.unknown_on_crash(self.enforce, "keys", subject):
            try:
                check, accepted = key_check(source, keys, **options), accepted_skew(accept)
                engine = engine_name(engine or self.engine)
                if source is None:
                    if engine == "local" or self.sql_conn_id:
                        raise InputError(
                            "only its own Spark can count a DataFrame: give a path or a table"
                        )
                    return run_check(check, dataframe=dataframe, accept=accepted)
                with self.open_engine(engine) as runner:
                    return run_check(check, runner=runner, accept=accepted)
            except SkewError as error:
                report = Report.unknown("keys", subject, error)
                failure = verdict.failure_for_error(error, self.on_unknown)
        return self.enforce(report, failure=failure) if failure else report

    def enforce(self, report: Report, *, failure: BaseException | None = None) -> Report:
        """Publish the report; then fail the task, with no retry, if the report calls for it.

        :param failure: Raised in place of that verdict, when the task must fail for another reason.
        """
        failure = failure or verdict.failure_for_report(report, self.on_breach, self.on_unknown)
        self.report = verdict.publish(report, owners=self.owners, fails_task=bool(failure))
        if not verdict.will_retry(failure):  # only the last try alerts
            self._notify(self.report)
        if failure:
            raise failure
        return self.report

    def alert_early(self, report: Report) -> None:
        """Tell of a job that is still running. The verdict comes later, from `enforce`."""
        self._notify(verdict.publish(report, owners=self.owners, fails_task=False, is_final=False))

    def cancel(self) -> None:
        """Cancel the Spark job of a running `check`."""
        if self._runner:
            self._runner.cancel()

    @contextmanager
    def open_engine(self, engine: str | None = None) -> Iterator[Engine]:
        """The one that the hook's arguments choose. It is cancelled if the task is stopped."""
        from airflow_skew.provider.runners import runner_for

        self._runner = runner = runner_for(
            self.spark_conn_id,
            engine=engine or self.engine,
            sql_conn_id=self.sql_conn_id,
            source_conn_id=self.source_conn_id,
            spark_conf=self.spark_conf,
            result_location=self.result_location,
            result_conn_id=self.result_conn_id,
        )
        try:
            yield runner
        except BaseException:  # a time-out or a kill is no Exception
            runner.cancel()
            raise
        finally:
            self._runner = None
            runner.close()

    def _notify(self, report: Report) -> None:
        for notifier in self.notifiers:
            notifier.send([report], task_context())


def validate_reactions(on_breach: object, on_unknown: object, notifiers: object) -> None:
    if on_breach not in ("fail", "alert"):
        raise InputError(f'on_breach is "fail" or "alert", not {on_breach!r}')
    if on_unknown not in ("fail", "alert", None):
        raise InputError(f'on_unknown is "fail" or "alert", not {on_unknown!r}')
    if not isinstance(notifiers, Sequence) or not all(hasattr(n, "send") for n in notifiers):
        raise InputError(
            "notifiers takes a list of skew notifiers, such as [SlackSkewNotifier(...)]; "
            "attach any other notifier as a callback"
        )


def _name_of(dataframe: DataFrame) -> str:
    """As a measured report names it, so that history sees one series."""
    with suppress(Exception):  # over Spark Connect, even its columns need the server
        return Source(None, columns=tuple(dataframe.columns)).name
    return Source(None).name
