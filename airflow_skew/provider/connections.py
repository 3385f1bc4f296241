"""Read Airflow connections: a server's URL, and a History Server's client."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow_skew.model import InputError
from airflow_skew.model.text import Text, tr
from airflow_skew.provider.airflow_compat import AirflowNotFoundException, BaseHook, mask_secret

if TYPE_CHECKING:
    from airflow_skew.stages.server import HistoryServer

DEFAULT_HISTORY_CONN_ID = "spark_history_default"

_NUMBERS = {"timeout": float, "retries": int, "backoff": float}


def get_connection(conn_id: str, advice: Text | str = "") -> Any:
    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        missing = tr("there is no connection {name}", name=repr(conn_id))
        raise InputError(missing + ": " + advice if advice else missing) from None


def type_of(connection: Any) -> str:
    """A connection written as a URI has hyphens in its type, or no type at all."""
    return (connection.conn_type or "").replace("-", "_").lower()


def base_url(connection: Any, *, default_host: str = "", default_scheme: str = "http") -> str:
    """With no slash at its end. A scheme or a port inside the host outranks the other fields."""
    host = (connection.host or default_host).strip()
    if not host:
        raise InputError("its host must be the server's URL, such as http://host:8080")
    # In a connection written as a URI, the scheme lands in conn_type and the path in schema.
    scheme = "https" if type_of(connection) == "https" else default_scheme
    path = (connection.schema or "").strip("/ ")
    if path.lower() in ("http", "https"):
        scheme, path = path, ""
    try:
        parts = urlsplit(host if "://" in host else f"{scheme}://{host}")
        if parts.port is None and connection.port:
            parts = parts._replace(netloc=f"{parts.netloc}:{connection.port}")
    except ValueError:
        raise InputError("its host is not a URL") from None
    return parts._replace(path=f"{parts.path.rstrip('/')}/{path}".rstrip("/")).geturl()


def extras_of(connection: Any) -> dict[str, Any]:
    """Those that are set. A form saves a field that nobody touched as empty text."""
    return {name: v for name, v in connection.extra_dejson.items() if v not in (None, "")}


def verify_of(connection: Any) -> bool | str:
    """The extra `verify` as requests takes it: a CA file, or whether to check at all."""
    verify = str(extras_of(connection).get("verify", True)).strip()
    return {"true": True, "false": False}.get(verify.lower(), verify)


def history_server(conn_id: str) -> HistoryServer:
    from airflow_skew.stages.server import HistoryServer

    advice = tr("add it with the type spark_history, or give the sensor event_log_dir")
    connection = get_connection(conn_id, advice)
    try:
        return HistoryServer(
            base_url(connection),
            verify=verify_of(connection),
            **_credentials(connection),
            **_numbers(extras_of(connection)),
        )
    except InputError as error:
        raise InputError(f"connection {conn_id!r}: {error}") from None


def _credentials(connection: Any) -> dict[str, Any]:
    token = connection.extra_dejson.get("token")
    if connection.login:
        return {"auth": (connection.login, connection.password or ""), "token": token}
    if token := token or connection.password:
        mask_secret(token)
    return {"token": token}


def _numbers(extras: dict[str, Any]) -> dict[str, Any]:
    numbers = {}
    for name in _NUMBERS.keys() & extras.keys():
        try:
            numbers[name] = _NUMBERS[name](extras[name])
        except (TypeError, ValueError):
            raise InputError(f"the extra {name} must be a number, not {extras[name]!r}") from None
    return numbers
