"""Get one message through by a deadline: post it, and try again when that is safe."""

from __future__ import annotations

import json
import random
import time
import urllib.request
from collections.abc import Callable, Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError

from airflow_skew.model import InputError, SkewError, UnavailableError
from airflow_skew.provider.deadlines import within

TIMEOUT_SECONDS = 10.0
_BACK_OFF_SECONDS = (1.0, 2.0, 4.0)


class TryAgainError(UnavailableError):
    """The message was not taken, so sending it again cannot double it."""

    def __init__(self, reason: str, *, after: float = 0) -> None:
        super().__init__(reason)
        self.after = after


def with_retries(send: Callable[[float], None], deadline: float) -> None:
    """`send` takes a timeout. `deadline` is on the monotonic clock."""
    pauses = iter(_BACK_OFF_SECONDS)
    while True:
        try:
            return send(min(TIMEOUT_SECONDS, max(1.0, deadline - time.monotonic())))
        except TryAgainError as error:
            # A service that names a time is working, so only the deadline ends those tries.
            pause = error.after or next(pauses, None)
            if pause is None or (spare := deadline - time.monotonic() - pause) < 0:
                raise
            # A little longer at random, so that tasks that wait together do not return together.
            time.sleep(pause + random.uniform(0, min(spare, pause, 1)))


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST arrives as a GET, and the login page's 200 would pass for delivery."""

    def redirect_request(self, *_: Any) -> None:
        return None


def post(url: str, payload: Mapping[str, Any], *, timeout: float, proxy: str | None) -> str:
    """The answer's text. This is urllib, because requests and slack_sdk log and raise the URL."""
    if not url.startswith(("http://", "https://")):
        raise InputError("the connection's URL does not begin with http:// or https://")
    return within(timeout, lambda: _post(url, payload, timeout, proxy))


def _post(url: str, payload: Mapping[str, Any], timeout: float, proxy: str | None) -> str:
    proxies = urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else None)
    body = json.dumps(payload, ensure_ascii=False).encode()
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        opener = urllib.request.build_opener(proxies, _NoRedirects)
        with opener.open(request, timeout=timeout) as answer:
            return str(answer.read(10_000).decode("utf-8", "replace"))
    except HTTPError as error:
        with error:
            raise _refusal(error, url) from None
    except URLError as error:
        raise TryAgainError(f"cannot connect: {error.reason}") from None
    except (OSError, HTTPException, ValueError) as error:  # their messages can quote the URL
        raise UnavailableError(f"the request failed with {type(error).__name__}") from None


def _refusal(error: HTTPError, url: str) -> SkewError:
    text = error.read(200).decode("utf-8", "replace")
    # Slack answers with one word. A proxy's error page may repeat the URL.
    reason = f"HTTP {error.code}" + (f" {text}" if text.isidentifier() and text not in url else "")
    if error.code == 429 or error.code >= 500:
        after = error.headers.get("Retry-After", "")
        return TryAgainError(reason, after=int(after) if after.isdecimal() else 0)
    return InputError(reason)
