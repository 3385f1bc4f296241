"""The base of the notifiers: it takes Airflow's calls, and hands each message to `deliver`."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

from airflow_skew.model import InputError, Report
from airflow_skew.model.identity import digest
from airflow_skew.model.text import Language
from airflow_skew.provider.airflow_compat import BaseNotifier
from airflow_skew.provider.deadlines import seconds_to_spare
from airflow_skew.provider.delivery import TryAgainError
from airflow_skew.render.chat import Failure, Message

__all__ = ["Message", "SkewNotifier", "TryAgainError"]

log = logging.getLogger(__name__)

# Airflow ends a task's process about 20 s after its final state, callbacks or not.
_CALLBACK_SECONDS = 15.0


class SkewNotifier(BaseNotifier):
    """Works in `notifiers=`, as a task's callback and as a DAG's. A subclass writes `deliver`.

    :param conn_id: Where messages go. Each class and connection has its own cool-down.
    :param language: "en" or "zh".
    :param mentions: Who is called by every message with bad news.
    :param owner_ids: Owners' names, each with that person's id in the chat service.
    :param for_owners: Send only what belongs to one of these owners. By default, everything.
    :param min_severity: The mildest finding to send. A failed measurement is always sent.
    :param cool_down: How long a problem that was sent, and is no worse, is not sent again.
    :param on_other_failure: For a failure that is not about skew: "alert" or "ignore".
    :param max_wait: The longest that a task waits for a throttled or failing service.
    """

    def __init__(
        self,
        conn_id: str,
        *,
        language: Language = "en",
        mentions: Sequence[str] = (),
        owner_ids: Mapping[str, str] | None = None,
        for_owners: Sequence[str] = (),
        min_severity: Literal["warning", "critical"] = "warning",
        cool_down: timedelta = timedelta(hours=20),
        on_other_failure: Literal["alert", "ignore"] = "alert",
        max_wait: timedelta = timedelta(minutes=3),
    ) -> None:
        super().__init__()
        self.conn_id = conn_id
        self.language = _one_of("language", language, "en", "zh")
        self.mentions = [name.removeprefix("@") for name in _names(mentions)]
        self.owner_ids = {owner: str(id_) for owner, id_ in (owner_ids or {}).items()}
        self.for_owners = _names(for_owners)
        self.min_severity = _one_of("min_severity", min_severity, "warning", "critical")
        self.cool_down = _timedelta("cool_down", cool_down)
        self.on_other_failure = _one_of("on_other_failure", on_other_failure, "alert", "ignore")
        self.max_wait = _timedelta("max_wait", max_wait)

    @property
    def cool_down_id(self) -> str:
        """Notifiers with the same id share one record of what was sent."""
        return digest(type(self).__name__, self.conn_id)

    @abstractmethod
    def deliver(self, message: Message, timeout: float) -> None:
        """Send one message within `timeout` seconds, or raise.

        `message.title` and `message.text` are plain text, and hold users' data: escape them.
        Raise `TryAgainError` only if the service surely did not take the message.
        """

    def send(self, reports: Sequence[Report], context: Mapping[str, Any]) -> None:
        """Send what is worth sending as one message, a digest if need be. Never raises."""
        self._send(reports, (), context, seconds_to_spare(self.max_wait.total_seconds()))

    def notify(self, context: Any) -> None:
        from airflow_skew.provider import callbacks

        try:
            reports, failures = callbacks.outcome(context)
        except Exception as error:
            log.error("Alert lost: cannot read the run's reports from Airflow: %r", error)
            return
        seconds = min(_CALLBACK_SECONDS, self.max_wait.total_seconds())
        self._send(reports, failures if self.on_other_failure == "alert" else (), context, seconds)

    def render_template_fields(self, context: Any, jinja_env: Any = None) -> None:
        """Nothing is a template: a key's value is data, even when it looks like Jinja."""

    def __repr__(self) -> str:
        # Airflow serialises this with a mapped task; an address would make each parse a new DAG.
        return f"{type(self).__name__}({self.conn_id!r})"

    def _send(
        self, reports: Sequence[Report], failures: Sequence[Failure], context: Any, seconds: float
    ) -> None:
        from airflow_skew.provider.alerts import send_news

        try:
            send_news(self, reports, failures, context, seconds)
        except Exception:
            log.exception("Alert lost: %s", [(r.subject, r.status) for r in reports])


def _names(given: Sequence[str] | str | int) -> list[str]:
    return [str(name) for name in ([given] if isinstance(given, (str, int)) else given)]


def _one_of(name: str, value: Any, *allowed: str) -> Any:
    if value not in allowed:
        raise InputError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}")
    return value


def _timedelta(name: str, value: object) -> timedelta:
    if not isinstance(value, timedelta):
        raise InputError(f"{name} must be a timedelta, not {value!r}")
    return value
