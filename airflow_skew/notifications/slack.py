"""Alerts to a Slack incoming webhook, in Block Kit.

Slack cannot escape `*` or `_`, so users' text goes only into plain_text objects and code blocks.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from airflow_skew.model import InputError, UnavailableError
from airflow_skew.notifications.base import SkewNotifier
from airflow_skew.provider.connections import base_url, get_connection
from airflow_skew.provider.delivery import post
from airflow_skew.render.chat import Message, Section, one_line

__all__ = ["SlackSkewNotifier"]

_HEADER, _SECTION, _BLOCKS = 150, 3000, 50
_MESSAGE = 12_000  # characters in all; longer messages are reported to be refused
_ID = re.compile(r"[UWS](?=.*\d)[A-Z0-9]{2,}")


class SlackSkewNotifier(SkewNotifier):
    """Send skew reports to Slack.

    :param slack_webhook_conn_id: A Slack Incoming Webhook connection, as the Slack provider reads
        it: the password is the webhook's URL, or the part of it that follows the host.
    :param options: See docs/reference/alerts.md. People are named by member or group id,
        "here" or "channel".
    """

    def __init__(self, *, slack_webhook_conn_id: str = "slack_default", **options: Any) -> None:
        super().__init__(slack_webhook_conn_id, **options)
        self.slack_webhook_conn_id = slack_webhook_conn_id
        for name in (*self.mentions, *self.owner_ids.values()):
            if not _mention(name):
                raise InputError(
                    f"Slack cannot mention {name!r}: give a member id such as U024BE7LH,"
                    " a group id, 'here' or 'channel'"
                )

    def deliver(self, message: Message, timeout: float) -> None:
        connection = get_connection(self.conn_id)
        token = (connection.password or "").strip()
        if not token:
            raise InputError("the connection has no password: put the webhook's URL there")
        base = base_url(connection, default_host="hooks.slack.com/services", default_scheme="https")
        url = token if "://" in token else f"{base}/{token.lstrip('/')}"
        payload = slack_payload(message, mentions=self.mentions, owner_ids=self.owner_ids)
        answer = post(url, payload, timeout=timeout, proxy=connection.extra_dejson.get("proxy"))
        if answer.lstrip().startswith("<"):
            raise UnavailableError("a web page answered in place of Slack")


def slack_payload(
    message: Message, *, mentions: Sequence[str], owner_ids: Mapping[str, str]
) -> dict[str, Any]:
    called = " ".join(map(_mention, mentions)) if message.urgent else ""
    for form in message.shortenings():
        blocks: list[dict[str, Any]] = [
            {"type": "header", "text": _plain(one_line(form.title), _HEADER)}
        ]
        blocks += [
            block for section in form.sections for block in _blocks(section, form, owner_ids)
        ]
        blocks += [_markup(called)] if called else []
        length = sum(len(block["text"]["text"]) for block in blocks)
        if length <= _MESSAGE and len(blocks) <= _BLOCKS:
            break
    preview = _escape(one_line(message.gist, 300))  # what a push notification shows
    return {"text": preview, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _blocks(
    section: Section, message: Message, owner_ids: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    owners = {owner: _mention(owner_ids.get(owner, owner)) for owner in section.owners}
    unknown = tuple(owner for owner, mention in owners.items() if not mention)
    lines = replace(section, owners=unknown).lines(message.language)
    yield {"type": "section", "text": _plain("\n".join(lines), _SECTION)}
    if section.code and len(code := _escape(_fenced(section.code))) <= _SECTION:
        yield _markup(code)
    links = [f"<{_escape(url)}|{label}>" for label, url in section.links]
    if live := [*links, *filter(None, owners.values())]:
        yield _markup("  ".join(live))


def _mention(name: str) -> str:
    """Empty for a name that Slack cannot resolve."""
    name = name.strip("<@!>")
    if name in ("here", "channel"):
        return f"<!{name}>"
    if not _ID.fullmatch(name):
        return ""
    return f"<!subteam^{name}>" if name.startswith("S") else f"<@{name}>"


def _fenced(code: str) -> str:
    """A zero-width space keeps backticks in the code from closing the fence."""
    return "```\n" + re.sub("`(?=``)", "`\u200b", code) + "\n```"


def _markup(text: str) -> dict[str, Any]:
    whole = text if len(text) <= _SECTION else text[: text.rfind(">", 0, _SECTION) + 1]
    return {"type": "section", "text": {"type": "mrkdwn", "text": whole, "verbatim": True}}


def _plain(text: str, length: int) -> dict[str, Any]:
    escaped = _escape(text)
    if len(escaped) > length:
        escaped = re.sub(r"&[a-z]*$", "", escaped[: length - 1]) + "…"
    return {"type": "plain_text", "text": escaped, "emoji": False}


def _escape(text: str) -> str:
    return html.escape(text, quote=False)
