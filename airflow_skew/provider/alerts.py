"""From reports and failures to at most one message: choose what is news, send it, record it.

There is one record for each open problem. The history keeps it from run to run. The task's XCom
holds a copy, because a callback may run where the history is down or is not shared.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Literal, Protocol

import msgspec

from airflow_skew.history.store import HistoryStore, series_folder
from airflow_skew.model import Finding, Report, SkewError
from airflow_skew.model.identity import (
    digest,
    is_unmeasured,
    problems,
    report_id,
    report_time,
    scope_id,
    settled_scopes,
)
from airflow_skew.model.text import Language, Text, verbatim
from airflow_skew.model.values import show_value
from airflow_skew.provider import callbacks
from airflow_skew.provider.delivery import with_retries
from airflow_skew.provider.history import use_history
from airflow_skew.render.chat import Alert, Failure, Message, compose
from airflow_skew.rules.trends import TREND_CAUSES

log = logging.getLogger(__name__)

_LONGEST_LOCK_SECONDS = 30.0


class Notifier(Protocol):
    """What sending needs of a `SkewNotifier`."""

    conn_id: str
    language: Language
    for_owners: list[str]
    min_severity: Literal["warning", "critical"]
    cool_down: timedelta

    @property
    def cool_down_id(self) -> str: ...

    def deliver(self, message: Message, timeout: float) -> None: ...


def send_digests(
    notifiers: Sequence[Any], reports: Sequence[Report], context: Mapping[str, Any]
) -> None:
    """Each notifier gets its owners' reports. One that no notifier is for goes to all."""
    teams = [getattr(notifier, "for_owners", ()) for notifier in notifiers]
    unclaimed = [not any(_is_for(team, _owners(r)) for team in teams) for r in reports]
    for notifier, team in zip(notifiers, teams, strict=True):
        pairs = zip(reports, unclaimed, strict=True)
        own = [report for report, to_all in pairs if to_all or _is_for(team, _owners(report))]
        if team:
            notifier = copy(notifier)
            notifier.for_owners = ()
        notifier.send(own, context)


def send_news(
    notifier: Notifier,
    reports: Sequence[Report],
    failures: Sequence[Failure],
    context: Mapping[str, Any],
    seconds: float,
) -> None:
    """If any report is news, all are sent, so that a digest is complete."""
    deadline = time.monotonic() + seconds
    reports = [report for report in reports if _is_for(notifier.for_owners, _owners(report))]
    failures = [failure for failure in failures if _is_for(notifier.for_owners, failure.owners)]
    state = AlertState(notifier, reports, context, deadline)
    alerts, news = state.review()
    with _locked(notifier, news, deadline):
        if news:  # a parallel run may have sent it meanwhile
            state = AlertState(notifier, reports, context, deadline)
            alerts, news = state.review()
        if not news:
            if held := [alert for alert in alerts if alert.findings]:
                gist = compose(held, (), notifier.language).gist
                log.info("Not sent again within the cool-down: %s", gist)
                state.note_held()
            alerts = []
        failures = state.unsent(failures)
        message = compose(alerts, failures, notifier.language) if alerts or failures else None
        if message and _deliver(notifier, message, deadline):
            state.note_sent(alerts, failures)


def _is_for(team: Sequence[str], owners: Sequence[str]) -> bool:
    return not team or not set(map(str.casefold, team)).isdisjoint(map(str.casefold, owners))


def _owners(report: Report) -> tuple[str, ...]:
    return report.origin.owners if report.origin else ()


def _deliver(notifier: Notifier, message: Message, deadline: float) -> bool:
    """True if the message arrived."""
    # Logged first, so that the gist survives a task that is killed while it waits.
    log.info("Sending to %r: %s", notifier.conn_id, message.gist)
    try:
        with_retries(partial(notifier.deliver, message), deadline)
    except Exception as error:
        # An HTTP library's message can quote the URL, and a webhook's URL is its secret.
        cause = error if isinstance(error, SkewError) else type(error).__name__
        log.error("Alert to %r lost (%s): %s", notifier.conn_id, cause, message.gist)
        return False
    return True


@contextmanager
def _locked(notifier: Notifier, news: Sequence[Report], deadline: float) -> Iterator[None]:
    """Runs with the same news send one after the other, so the later ones find the record.

    The wait is bounded, as the lock's holder may have been killed: twice is better than never.
    """
    if not news:
        yield
        return
    lock = f"sending/{digest(notifier.cool_down_id, min(map(series_folder, news)))}"
    give_up = time.monotonic() + min(_LONGEST_LOCK_SECONDS, (deadline - time.monotonic()) / 3)
    or_else = "A parallel run may send the same alert"
    while True:
        got = use_history(lambda s: s.folder.create(lock), or_else=or_else, deadline=deadline)
        if got is not False or time.monotonic() > give_up:
            break
        time.sleep(0.2)
    try:
        yield
    finally:
        if got is not None:
            or_else = "The next alert may be delayed"
            use_history(lambda s: s.folder.remove(lock), or_else=or_else, deadline=deadline)


class SentProblem(msgspec.Struct, frozen=True):
    """An open problem, as its last message showed it."""

    sent: float
    report: str
    at: datetime
    summary: Text
    scope: str = ""
    cause: str = ""
    critical: bool = False
    seconds_lost: float = 0
    head_share: float = 0
    values: tuple[str, ...] = ()
    stage: str | None = None  # APP_ID/STAGE_ID
    job_state: str | None = None


_Records = dict[str, SentProblem]  # by path; a file each, so parallel tasks overwrite no other's


class AlertState:
    """What a notifier has sent about some reports, so that it repeats only what helps."""

    def __init__(
        self,
        notifier: Notifier,
        reports: Sequence[Report],
        context: Mapping[str, Any],
        deadline: float,
    ) -> None:
        self._notifier, self._reports = notifier, reports
        self._context, self._deadline = context, deadline
        self._in_run = msgspec.convert(callbacks.read_sent(context), _Records)
        stored = use_history(
            lambda store: _read(store, {self._folder(report) for report in reports}),
            or_else="No cool-down applies",
            deadline=deadline,
        )
        self._by_folder: dict[str, _Records] = {}
        records = [*(stored or {}).items(), *self._in_run.items()]
        for path, record in sorted(records, key=lambda item: item[1].sent):
            self._by_folder.setdefault(path.rpartition("/")[0], {})[path] = record

    def review(self) -> tuple[list[Alert], list[Report]]:
        """An alert for each report that this run has not sent, and the reports that are news."""
        reviews = [self._review(report) for report in self._reports if not self._was_sent(report)]
        return [alert for alert, _ in reviews], [alert.report for alert, due in reviews if due]

    def unsent(self, failures: Sequence[Failure]) -> list[Failure]:
        return [failure for failure in failures if self._failure_path(failure) not in self._in_run]

    def note_sent(self, alerts: Sequence[Alert], failures: Sequence[Failure]) -> None:
        """Call it only after a delivery, so that a lost message starts no cool-down."""
        written: _Records = {}
        for alert in alerts:
            known = self._known(alert.report)
            for path, finding in self._open(alert.report).items():
                if finding in alert.findings:
                    now = _record(alert.report, finding)
                    at = max(now.at, known.get(path, now).at)  # a backfill's date is older
                    written[path] = msgspec.structs.replace(now, at=at)
        closed = {path for alert in alerts for path in self._closed(alert.report)}
        use_history(
            lambda store: _write(store, written, closed),
            or_else="The alert may be sent again",
            deadline=self._deadline,
        )
        for failure in failures:  # a failure ends with its run, so the history does not keep it
            record = SentProblem(time.time(), failure.run_id, datetime.now(UTC), verbatim(""))
            written[self._failure_path(failure)] = record
        self._copy({p: r for p, r in self._in_run.items() if p not in closed} | written)

    def note_held(self) -> None:
        """So that a callback with another history keeps the same cool-down."""
        known = {path: r for report in self._reports for path, r in self._known(report).items()}
        self._copy(self._in_run | known)

    def _was_sent(self, report: Report) -> bool:
        """By another notifier or callback of this run."""
        records = [self._in_run.get(path) for path in self._open(report)]
        return bool(records) and all(r and r.report == report_id(report) for r in records)

    def _review(self, report: Report) -> tuple[Alert, bool]:
        """The alert for the report, and whether anything in it is worth a message now."""
        wanted = (self._notifier.min_severity, "critical")
        findings = tuple(f for f in report.findings if f.severity in wanted or is_unmeasured(f))
        known = self._known(report)
        sent_early = {r.stage: r for r in known.values() if r.stage and r.job_state == "running"}
        due, worse = False, []
        for path, finding in self._open(report).items():
            now = _record(report, finding)
            before = known.get(path) or sent_early.get(now.stage or "")
            if finding not in findings or (before and before.report == now.report):
                continue
            if before is None:
                due = True
            elif now.stage in sent_early:  # it was bound to lose more time before it ended
                if _escalated(now, before):
                    worse.append(finding)
            else:
                cooled = now.sent - before.sent >= self._notifier.cool_down.total_seconds()
                relapse = cooled and finding.days_open == 1  # it was over in between
                due |= cooled
                if _is_worse(now, before) and not relapse:
                    worse.append(finding)
        closed = self._closed(report).values()
        recovered = tuple(r.summary for r in closed if r.cause not in TREND_CAUSES)
        return Alert(report, findings, tuple(worse), recovered), bool(due or worse or recovered)

    def _copy(self, records: _Records) -> None:
        if records != self._in_run:
            callbacks.write_sent(self._context, msgspec.json.decode(msgspec.json.encode(records)))

    def _closed(self, report: Report) -> _Records:
        """The recorded problems that this report shows to be over."""
        present, settled = self._open(report), settled_scopes(report)
        remaining = [_record(report, f) for f in present.values() if f.cause not in TREND_CAUSES]

        # Skew that has been accepted has not recovered.
        settled -= {scope_id(report, finding) for finding in report.findings if finding.accepted}

        def is_over(record: SentProblem) -> bool:
            replaced = any(  # by a breach, or by the final verdict on the same stage
                (now.scope == record.scope and now.critical >= record.critical)
                or (now.stage and now.stage == record.stage and record.job_state == "running")
                for now in remaining
            )
            # A healthy backfill of an older date says nothing about today.
            return record.scope in settled and not replaced and report_time(report) >= record.at

        return {p: r for p, r in self._known(report).items() if p not in present and is_over(r)}

    def _open(self, report: Report) -> dict[str, Finding]:
        return {f"{self._folder(report)}/{name}.json": f for name, f in problems(report).items()}

    def _known(self, report: Report) -> _Records:
        return self._by_folder.get(self._folder(report), {})

    def _folder(self, report: Report) -> str:
        return f"alerts/{self._notifier.cool_down_id}/{series_folder(report)}"

    def _failure_path(self, failure: Failure) -> str:
        return f"failures/{self._notifier.cool_down_id}/{digest(failure.name)}"


def _record(report: Report, finding: Finding) -> SentProblem:
    profile, application = report.profile_of(finding), report.application
    has_stage = finding.stage_id is not None
    return SentProblem(
        sent=time.time(),
        report=report_id(report),
        at=report_time(report),
        summary=finding.summary,
        scope=scope_id(report, finding),
        cause=finding.cause,
        critical=finding.severity == "critical",
        seconds_lost=finding.seconds_lost or 0,
        head_share=(profile and profile.head_share) or 0,
        values=tuple(map(show_value, finding.hot_values)),
        stage=f"{application.app_id}/{finding.stage_id}" if application and has_stage else None,
        job_state=application.state if application else None,
    )


def _escalated(now: SentProblem, before: SentProblem) -> bool:
    return now.critical > before.critical or now.job_state == "failed" != before.job_state


def _is_worse(now: SentProblem, before: SentProblem) -> bool:
    return (
        _escalated(now, before)
        or now.seconds_lost > 1.5 * before.seconds_lost
        or now.head_share > min(1.25 * before.head_share, before.head_share + 0.10)
        or any(value not in before.values for value in now.values[:1])
    )


def _read(store: HistoryStore, folders: set[str]) -> _Records:
    paths = [path for folder in folders for path in store.folder.documents(folder)]
    records = {}
    for path, content in zip(paths, store.folder.read(paths), strict=True):
        try:
            records[path] = msgspec.json.decode(content, type=SentProblem)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            log.warning("Skipped %s: it is damaged", store.folder.describe(path))
    return records


def _write(store: HistoryStore, records: _Records, closed: set[str]) -> None:
    for path, record in records.items():
        store.folder.write(path, msgspec.json.encode(record))
    for path in closed:
        store.folder.remove(path)
