"""Alerts to Teams, Feishu, WeCom, PagerDuty, email and the other services that Apprise reaches."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.identity import digest
from airflow_skew.model.redact import silenced
from airflow_skew.notifications.base import SkewNotifier
from airflow_skew.provider.connections import get_connection
from airflow_skew.provider.deadlines import within
from airflow_skew.render.chat import Message, Section, escape_markdown, one_line

__all__ = ["AppriseSkewNotifier"]

# Even in plain text these read <at ...>, <@...> and <a ...> as mentions and links.
_READ_TAGS_IN_TEXT = ("NotifyFeishu", "NotifyLark", "NotifyWeComBot")
# What chat services read besides markdown: @everyone, and Teams' {{DATE(...)}}.
_CHAT_MARKUP = re.compile(r"(?<!\w)@(?=\w)|\{(?=\{)")
_ZERO_WIDTH_SPACE = "\u200b"


class AppriseSkewNotifier(SkewNotifier):
    """Send skew reports to the services of an Apprise connection.

    :param apprise_conn_id: A connection of Airflow's Apprise provider.
    :param tag: Use only the connection's services that have this tag.
    :param options: See docs/reference/alerts.md. `mentions` and the ids of `owner_ids` go out as
        they are, so write them in the service's own syntax.
    """

    def __init__(
        self, *, apprise_conn_id: str = "apprise_default", tag: str = "all", **options: Any
    ) -> None:
        super().__init__(apprise_conn_id, **options)
        self.apprise_conn_id = apprise_conn_id
        self.tag = tag

    @property
    def cool_down_id(self) -> str:
        return digest(super().cool_down_id, self.tag)

    def deliver(self, message: Message, timeout: float) -> None:
        """One service that fails does not keep the message from the others."""
        failed = []
        with silenced("apprise", "urllib3.connectionpool"):  # the URL is the secret
            for service in self._services():
                if type(service).__name__ == "NotifyPagerDuty" and not message.urgent:
                    continue  # good news would open an incident
                try:
                    is_sent = within(timeout, partial(self._notify, service, message))
                except UnavailableError:
                    is_sent = False
                if not is_sent:
                    failed.append(str(service.service_name))
        if failed:
            raise UnavailableError(f"{', '.join(failed)} did not take the message")

    def _services(self) -> list[Any]:
        """The provider's hook does not send: it drops the result, and has one body for all."""
        try:
            from apprise import Apprise
        except ImportError:
            raise InputError("Apprise is missing: install the extra `apprise`") from None
        config, services = get_connection(self.conn_id).extra_dejson.get("config"), Apprise()
        try:
            config = json.loads(config) if isinstance(config, str) else config
            entries = config if isinstance(config, list) else [config]
            is_valid = all(services.add(e["path"], tag=e.get("tag")) for e in entries)
        except (KeyError, TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError('its config must be {"path": an Apprise URL}, or a list of those')
        if not (found := list(services.find(self.tag))):
            raise InputError(f"none of its services has the tag {self.tag!r}")
        return found

    def _notify(self, service: Any, message: Message) -> bool:
        """In the service's own format, so that Apprise converts nothing."""
        from apprise import Apprise, NotifyType

        formats = service.notify_format  # since Apprise 2 there may be several
        body_format = formats[0] if isinstance(formats, tuple) else formats
        kind = NotifyType.FAILURE if message.urgent else NotifyType.SUCCESS
        title, body = self._fitted(service, message, body_format)
        return bool(Apprise(service).notify(body, title, kind, body_format))

    def _fitted(self, service: Any, message: Message, body_format: str) -> tuple[str, str]:
        """The fullest form within the service's limit, which some count in bytes."""
        for form in _forms(message):
            title, body = _rendered(service, form, body_format)
            body = f"{body}\n\n{self._mentions(form)}".strip()
            if len(body.encode()) <= service.body_maxlen:
                return title, body
        return title, body.encode()[: service.body_maxlen].decode(errors="ignore")

    def _mentions(self, message: Message) -> str:
        owners = (owner for section in message.sections for owner in section.owners)
        ids = [self.owner_ids[owner] for owner in dict.fromkeys(owners) if owner in self.owner_ids]
        return " ".join([*self.mentions, *ids]) if message.urgent else ""


def _forms(message: Message) -> Iterator[Message]:
    """The last sections are folded first, and then the first one loses its last rows."""
    *longer, named_only = message.shortenings()
    yield from longer
    first, *rest = longer[-1].sections
    for kept in range(len(first.rows) - 1, -1, -1):
        yield replace(message, sections=(replace(first, rows=first.rows[:kept], code=""), *rest))
    yield named_only


def _rendered(service: Any, message: Message, body_format: str) -> tuple[str, str]:
    """Where a service has no title, Apprise would put it in the body without escaping it."""
    title, has_title = one_line(message.title, 150), service.title_maxlen > 0
    if body_format == "html":
        parts = [f"<b>{html.escape(title)}</b>", *(_html(s, message) for s in message.sections)]
    elif body_format == "markdown":
        title = _markdown_text(title)
        parts = [f"**{title}**", *(_markdown(s, message) for s in message.sections)]
    else:
        parts = [title, message.text, *(s.code for s in message.sections if s.code)]
        if type(service).__name__ in _READ_TAGS_IN_TEXT:
            parts = [part.replace("<", f"<{_ZERO_WIDTH_SPACE}") for part in parts]
            title = parts[0]
    return (title, "\n\n".join(parts[1:])) if has_title else ("", "\n\n".join(parts))


def _html(section: Section, message: Message) -> str:
    heading, *rows = map(html.escape, section.lines(message.language))
    links = [f'<a href="{html.escape(url)}">{label}</a>' for label, url in section.links]
    code = f"<pre>{html.escape(section.code)}</pre>" if section.code else ""
    return f"<p>{'<br>'.join([f'<b>{heading}</b>', *rows, *links])}</p>{code}"


def _markdown(section: Section, message: Message) -> str:
    """With no code, as Teams' cards have no code blocks and would read it as markdown."""
    heading, *rows = map(_markdown_text, section.lines(message.language))
    links = " · ".join(f"[{label}]({url})" for label, url in section.links)
    return "\n\n".join(filter(None, (f"**{heading}**", "\n".join(f"- {r}" for r in rows), links)))


def _markdown_text(text: str) -> str:
    return _CHAT_MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", escape_markdown(text))
