"""Alerts to a DingTalk group's custom robot, whose markdown has no tables or code blocks."""

from __future__ import annotations

import base64
import hmac
import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.identity import digest
from airflow_skew.model.redact import redact
from airflow_skew.notifications.base import SkewNotifier
from airflow_skew.provider.connections import base_url, get_connection
from airflow_skew.provider.delivery import TIMEOUT_SECONDS, TryAgainError, post
from airflow_skew.render.chat import OWNERS, Message, Section, escape_markdown, one_line

if TYPE_CHECKING:
    from airflow_skew.history import HistoryStore

__all__ = ["DingTalkSkewNotifier"]

# A 21st message in a minute silences the robot for ten. A message can arrive as much as one
# timeout after its turn came, hence the longer window.
_MESSAGES, _WINDOW_SECONDS = 20, 60 + TIMEOUT_SECONDS
_THROTTLED = (410100, 130101, 660026, -1)  # the last is "system busy"
_DEFAULT_CONN_ID, _DINGDING_CONN_ID = "dingtalk_default", "dingding_default"
_REFUSED = 310000
_BYTES = 20_000
_MOBILE = re.compile(r"(\+\d{1,3}-?)?\d{8,11}")


class DingTalkSkewNotifier(SkewNotifier):
    """Send skew reports to DingTalk.

    :param dingtalk_conn_id: A connection whose host is the base URL, whose password is the access
        token, and whose extra `secret` is the signing secret, if the robot has one. One of the
        Dingding provider will do, and its `dingding_default` stands in for `dingtalk_default`.
    :param keyword: A word that the robot requires in every message.
    :param options: See docs/reference/alerts.md. People are named by mobile number, user id or
        "all".
    """

    def __init__(
        self,
        *,
        dingtalk_conn_id: str = _DEFAULT_CONN_ID,
        keyword: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(dingtalk_conn_id, **options)
        self.dingtalk_conn_id = dingtalk_conn_id
        self.keyword = keyword

    def deliver(self, message: Message, timeout: float) -> None:
        connection = _connection(self.conn_id)
        token, extra = (connection.password or "").strip(), connection.extra_dejson
        base = base_url(
            connection, default_host="oapi.dingtalk.com", default_scheme="https"
        ).removesuffix("/robot/send")
        if not token or "://" in token or "?" in base:
            raise InputError(
                "the connection's host must be the base URL, and its password the token alone"
            )
        secret = str(extra.get("secret") or "").strip()
        payload = dingtalk_payload(
            message, mentions=self.mentions, owner_ids=self.owner_ids, keyword=self.keyword
        )
        _keep_rate(digest(token), deadline=time.monotonic() + timeout)
        url = f"{base}/robot/send?{urlencode({'access_token': token, **_signature(secret)})}"
        _check(post(url, payload, timeout=timeout, proxy=extra.get("proxy")), (token, secret))


def _connection(conn_id: str) -> Any:
    try:
        return get_connection(conn_id)
    except InputError:
        if conn_id != _DEFAULT_CONN_ID:
            raise
        return get_connection(_DINGDING_CONN_ID, f"add it, or {conn_id!r}")


def _keep_rate(robot: str, deadline: float) -> None:
    """Raise `TryAgainError` if tasks anywhere have used up the robot's messages for now."""
    from airflow_skew.history.folder import default_location
    from airflow_skew.provider.history import use_history

    claim = partial(use_history, partial(_claim_slot, f"pace/{robot}"), deadline=deadline)
    pause = claim(or_else="Only this host's messages are counted")
    if pause is None:
        pause = claim(or_else="The rate is not kept", location=default_location())
    if pause:
        raise TryAgainError(f"the rate limit allows no message for {pause:.0f} s", after=pause)


def _claim_slot(folder: str, store: HistoryStore) -> float:
    """0 if the message may go, else the seconds until a slot is free.

    A sender leaves a file and then counts the files. Of senders that race, the last to write sees
    all the others, so too many never pass.
    """
    now = time.time_ns()
    mine = f"{now}_{uuid.uuid4().hex[:8]}"
    store.folder.create(f"{folder}/{mine}")
    ages = []
    for name in set(store.folder.children(folder)) - {mine}:
        if (age := (now - int(name.partition("_")[0])) / 1e9) < _WINDOW_SECONDS:
            ages.append(age)
        else:
            store.folder.remove(f"{folder}/{name}")
    if len(ages) < _MESSAGES:
        return 0
    store.folder.remove(f"{folder}/{mine}")
    return _WINDOW_SECONDS - max(ages)


def _signature(secret: str) -> dict[str, str]:
    if not secret:
        return {}
    timestamp = str(time.time_ns() // 1_000_000)
    mac = hmac.digest(secret.encode(), f"{timestamp}\n{secret}".encode(), "sha256")
    return {"timestamp": timestamp, "sign": base64.b64encode(mac).decode()}


def _check(text: str, secrets: Sequence[str]) -> None:
    """The robot answers HTTP 200 whatever it did with the message."""
    try:
        answer = json.loads(text)
        code = int(answer["errcode"])
    except (KeyError, TypeError, ValueError):
        raise UnavailableError("the answer is not DingTalk's: it has no errcode") from None
    reason = redact(f"errcode {code}: {answer.get('errmsg')}", secrets)
    if code in _THROTTLED:
        raise TryAgainError(reason)
    if code == _REFUSED:
        raise InputError(f"{reason}; check `keyword`, the signing secret and the robot's IP list")
    if code:
        raise InputError(reason)


def dingtalk_payload(
    message: Message, *, mentions: Sequence[str], owner_ids: Mapping[str, str], keyword: str | None
) -> dict[str, Any]:
    for form in message.shortenings():
        payload = _payload(form, mentions if form.urgent else (), owner_ids, keyword)
        if len(json.dumps(payload, ensure_ascii=False).encode()) <= _BYTES:
            break
    return payload


def _payload(
    message: Message, mentions: Sequence[str], owner_ids: Mapping[str, str], keyword: str | None
) -> dict[str, Any]:
    lead = f"{keyword} " if keyword else ""
    paragraphs = [f"### {lead}{escape_markdown(message.title, 150)}"]
    people = [name for name in mentions if name != "all"]
    for section in message.sections:
        paragraphs += _paragraphs(section, message, owner_ids)
    # The robot notifies only those whom the text itself names.
    paragraphs += [" ".join(f"@{name}" for name in people)] if people else []
    people += filter(
        None, (_id(o, owner_ids) for section in message.sections for o in section.owners)
    )
    return {
        "msgtype": "markdown",
        "markdown": {"title": lead + one_line(message.title, 150), "text": "\n\n".join(paragraphs)},
        "at": {
            "atMobiles": [name for name in dict.fromkeys(people) if _MOBILE.fullmatch(name)],
            "atUserIds": [name for name in dict.fromkeys(people) if not _MOBILE.fullmatch(name)],
            "isAtAll": "all" in mentions,
        },
    }


def _paragraphs(section: Section, message: Message, owner_ids: Mapping[str, str]) -> Iterator[str]:
    yield f"#### {escape_markdown(section.heading)}"
    rows = [(label, escape_markdown(text)) for label, text in section.rows]
    if section.owners:
        names = (
            f"@{id_}" if (id_ := _id(o, owner_ids)) else escape_markdown(o, 30)
            for o in section.owners
        )
        rows.append((OWNERS.in_language(message.language), " ".join(names)))
    if rows:
        yield "\n".join(f"- **{label}** {text}" for label, text in rows)
    if section.links:
        yield " · ".join(f"[{label}]({url})" for label, url in section.links)


def _id(owner: str, owner_ids: Mapping[str, str]) -> str | None:
    return owner_ids.get(owner, owner if _MOBILE.fullmatch(owner) else None)
