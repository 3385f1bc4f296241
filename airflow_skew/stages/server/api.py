"""GET from Spark's REST API, with time-outs, retries and errors that name their cause.

No message here quotes the HTTP library or a response's body, since either may hold a secret.
"""

from __future__ import annotations

import io
import logging
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import IO, Any, TypeVar
from urllib.parse import unquote, urlsplit

import msgspec
import requests
import urllib3

from airflow_skew.model.errors import InputError, UnavailableError
from airflow_skew.model.text import Text, show_bytes, tr
from airflow_skew.remote.kerberos import asks_for_kerberos, negotiate

T = TypeVar("T")

MAX_ANSWER_BYTES = 256 * 1024**2
_MAX_PAUSE_SECONDS = 60
_SLOWEST_BYTES_A_SECOND = 10_000

log = logging.getLogger(__name__)


class NotFoundError(UnavailableError):
    """The server has no such thing, or not yet."""


class RefusedError(InputError):
    """The server will not give this to us."""


class ServerError(UnavailableError):
    """The server is up, but fails on this request."""


class _BusyError(UnavailableError):
    def __init__(self, message: Text, retry_after: str) -> None:
        super().__init__(message)
        self.retry_after = float(retry_after) if retry_after.isdecimal() else 0


class Api:
    """The connection to a server. It can be pickled, for a scan's other processes.

    `base_url` may end in a proxy's base path. `auth` is a login and a password, `token` a bearer
    token, and `verify` may be the path of a CA file. `timeout` is the seconds of silence to put
    up with; a failed request is tried `retries` more times, after `backoff` seconds, then twice
    that, and so on.
    """

    def __init__(
        self,
        base_url: str,
        *,
        auth: tuple[str, str] | None = None,
        token: str | None = None,
        verify: bool | str = True,
        timeout: float = 60,
        retries: int = 3,
        backoff: float = 1,
    ) -> None:
        if timeout <= 0 or retries < 0 or backoff < 0:
            raise InputError("timeout must be above 0, and retries and backoff 0 or more")
        self.url, auth_in_url = _split_url(base_url)
        self._auth = _credentials(auth or auth_in_url, token)
        self._verify = verify
        self._timeout = timeout
        self._retries = retries
        self._backoff = backoff
        self._session = requests.Session()
        self._session.hooks["response"].append(negotiate)

    def get(self, path: str, kind: type[T], **query: Any) -> T:
        def once() -> T:
            body = io.BytesIO()
            if not self._fetch(path, query, body, MAX_ANSWER_BYTES):
                raise InputError(f"{self.url} sent over {show_bytes(MAX_ANSWER_BYTES)} for {path}")
            return self._decode(body.getvalue(), path, kind)

        return self._retrying(once)

    def pages(self, path: str, kind: Any, length: int, **query: Any) -> Iterator[Any]:
        for offset in count(0, length):
            page = self.get(path, list[kind], offset=offset, length=length, **query)
            yield from page
            if len(page) != length:
                return

    def download(self, path: str, into: IO[bytes], limit: int) -> bool:
        """Whether the whole body fitted; if not, `into` holds its beginning."""
        return self._retrying(lambda: self._fetch(path, {}, into, limit))

    def _retrying(self, request: Callable[[], T]) -> T:
        for failures in range(self._retries):
            try:
                return request()
            except NotFoundError:
                raise
            except UnavailableError as error:
                asked = error.retry_after if isinstance(error, _BusyError) else 0
                pause = min(max(self._backoff * 2**failures, asked), _MAX_PAUSE_SECONDS)
                log.warning("%s. Trying again in %g s", error, pause)
                time.sleep(pause)
        return request()

    def _fetch(self, path: str, query: Mapping[str, Any], into: IO[bytes], limit: int) -> bool:
        into.seek(0)
        into.truncate()
        try:
            with self._session.get(
                f"{self.url}/api/v1/{path}",
                params=query,
                auth=self._auth,
                verify=self._verify,
                timeout=self._timeout,
                stream=True,
            ) as response:
                self._check_status(response, path)
                return self._copy(response, into, limit)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise self._network_error(error) from None

    def _copy(self, response: requests.Response, into: IO[bytes], limit: int) -> bool:
        began = time.monotonic()
        while chunk := response.raw.read1(64 * 1024, decode_content=True):
            into.write(chunk)
            if into.tell() > limit:
                return False
            # The time-out is for one read, so an answer that trickles would never reach it.
            if time.monotonic() - began > self._timeout + into.tell() / _SLOWEST_BYTES_A_SECOND:
                raise TimeoutError
        return True

    def _check_status(self, response: requests.Response, path: str) -> None:
        status = response.status_code
        answered = tr(
            "{url} answered HTTP {status} for {path}", url=self.url, status=status, path=path
        )
        if status == 404:
            raise NotFoundError(answered)
        if status in (401, 403):
            raise RefusedError(
                tr(
                    "{url} {refusal} (HTTP {status} for {path})",
                    url=self.url,
                    refusal=self._refusal(response),
                    status=status,
                    path=path,
                )
            )
        if status == 500:
            raise ServerError(answered)
        if status in (408, 429) or status > 500:
            raise _BusyError(answered, response.headers.get("Retry-After", ""))
        if status != 200:
            raise RefusedError(answered)

    def _refusal(self, response: requests.Response) -> Text:
        if self._auth and asks_for_kerberos(response):
            return tr("refused the credentials, and asks for Kerberos: give it no login or token")
        if self._auth:
            return tr("refused the credentials")
        if "Negotiate" in response.request.headers.get("Authorization", ""):
            return tr("refused the Kerberos ticket")
        return tr("needs a login or a token")

    def _decode(self, body: bytes, path: str, kind: type[T]) -> T:
        start = body.lstrip()[:1]
        if b"Spark is starting up" in body[:500] and start not in b"[{":
            raise UnavailableError(f"{self.url} is still starting")
        if start not in b"[{":
            raise RefusedError(
                f"{self.url} answered with a web page in place of JSON, most likely a login "
                "page. Give credentials that its proxy accepts, or the server's own address"
            )
        try:
            return msgspec.json.decode(body, type=kind)
        except (msgspec.ValidationError, RecursionError):
            raise InputError(
                f"{self.url} answered for {path} with JSON that is not Spark's. Check the address"
            ) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise UnavailableError(f"{self.url} broke off its answer for {path}") from None

    def _network_error(self, error: BaseException) -> Exception:
        causes = list(_causes(error))

        def caused_by(*kinds: type[BaseException]) -> Any:
            return next((cause for cause in causes if isinstance(cause, kinds)), None)

        if untrusted := caused_by(ssl.SSLCertVerificationError):
            return InputError(
                f"the certificate of {self.url} is not trusted ({untrusted.verify_message}). "
                "Set `verify` to the file of the CA that signed it"
            )
        if caused_by(requests.TooManyRedirects):
            return RefusedError(f"{self.url} redirects without end, most likely to a login page")
        if caused_by(requests.Timeout, TimeoutError):
            return UnavailableError(
                tr("{url} did not answer within {seconds:g} s", url=self.url, seconds=self._timeout)
            )
        if isinstance(error, urllib3.exceptions.HTTPError):
            return UnavailableError(f"{self.url} broke off its answer")
        if isinstance(self._verify, str) and type(error) is OSError and error.errno is None:
            return InputError(f"verify: there is no CA file at {self._verify}")
        reason = getattr(causes[-1], "strerror", None) or type(causes[-1]).__name__
        return UnavailableError(tr("cannot reach {url}: {reason}", url=self.url, reason=reason))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _split_url(url: str) -> tuple[str, tuple[str, str] | None]:
    """The server's address, free of credentials, and the login that was written into it."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError("the server's address must be like http://host:18080 or https://host/path")
    path = parts.path.partition("/api/v1")[0].rstrip("/")
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}", login


def _credentials(auth: tuple[str, str] | None, token: str | None) -> Any:
    if not token:
        # As bytes, or requests would refuse a password that is not Latin-1.
        return auth and requests.auth.HTTPBasicAuth(auth[0].encode(), (auth[1] or "").encode())
    if auth:
        raise InputError("give the server either a login or a token, not both")
    header = f"Bearer {token.strip().removeprefix('Bearer ')}"
    if not (header.isascii() and header.isprintable()):
        raise InputError("the token holds a line break or a character that is not ASCII")
    return partial(_authorize, header)


def _authorize(header: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    request.headers["Authorization"] = header
    return request
