"""Keep credentials out of names and messages, and users' text out of libraries' logs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_CREDENTIALS = re.compile(
    # A password may hold / and @. Without a colon it is a token, or else Azure's container.
    r"(?<=://)(?![^/\s:@]*:\d+/)[^/\s]*:\S*@|(?:(?<=http://)|(?<=https://))[^/\s]*@"
    r"|[?&;]\w*(?:password|pwd|token|secret|sig)=[^&;\s]*",
    re.IGNORECASE,
)
# In a path, a ? that no NAME= follows is a wildcard.
_QUERY = re.compile(r"((?:://|url: /)[^\s?]*)\?[\w.-]+=[^\s'\"]*")


def redact(text: str, secrets: Iterable[object] = ()) -> str:
    """The text without these secrets, and its URLs without logins and query strings."""
    for secret in secrets:
        if isinstance(secret, str) and secret:
            text = text.replace(secret, "***")
    return _CREDENTIALS.sub("", _QUERY.sub(r"\1", text))


@contextmanager
def silenced(*loggers: str) -> Iterator[None]:
    """For a library that logs what it is given: sqlglot quotes SQL, and urllib3 a webhook's URL."""
    from logging import getLogger  # `stages` needs it nowhere else, and starts sooner without

    def drop(_: object) -> bool:  # a filter of its own, so that blocks in threads may overlap
        return False

    for name in loggers:
        getLogger(name).addFilter(drop)
    try:
        yield
    finally:
        for name in loggers:
            getLogger(name).removeFilter(drop)
