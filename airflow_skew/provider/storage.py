"""Turn an Airflow connection into the options with which a location is opened."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS

from airflow_skew.model import InputError
from airflow_skew.model.redact import redact
from airflow_skew.model.text import tr
from airflow_skew.provider.connections import (
    base_url,
    extras_of,
    get_connection,
    type_of,
    verify_of,
)

_Options = dict[str, Any]

# The extras of an aws connection that s3fs takes by itself, and its names for them.
_S3_EXTRAS = {
    "aws_access_key_id": "key",
    "aws_secret_access_key": "secret",
    "aws_session_token": "token",
    "config_kwargs": "config_kwargs",
    "endpoint_url": "endpoint_url",
    "profile_name": "profile",
}


def storage_options(location: str, conn_id: str | None) -> _Options:
    """For `open_location`. They hold secrets, so pass the connection's id around instead."""
    if not conn_id:
        return {}
    connection = get_connection(conn_id, tr("it is named for {place}", place=redact(location)))
    scheme, _, rest = location.partition(":")
    try:
        if not rest.startswith("/") or scheme == "file":
            raise InputError("a local path takes no connection; write a URL such as s3://BUCKET")
        if scheme not in _STORES:
            return _from_provider(location, connection)
        types, options_of = _STORES[scheme]
        if type_of(connection) not in (*types, "generic", ""):
            raise InputError(f"its type is {connection.conn_type}, and {types[0]} is needed")
        return options_of(connection)
    except InputError as error:
        raise InputError(
            f"the connection {conn_id!r} cannot open {redact(location)}: {error}"
        ) from None


def _s3(connection: Any) -> _Options:
    extras = extras_of(connection)
    if extras.keys() - {*_S3_EXTRAS, "region_name", "verify"}:  # such as a role to assume
        return _from_provider("s3://bucket", connection)
    options = {option: extras[name] for name, option in _S3_EXTRAS.items() if name in extras}
    if connection.login:
        options |= {"key": connection.login, "secret": connection.password}
    # To botocore, verify=True would mean that AWS_CA_BUNDLE is to be ignored.
    verify = verify_of(connection) if "verify" in extras else None
    return {
        **options,
        "client_kwargs": {"region_name": extras.get("region_name"), "verify": verify},
    }


def _webhdfs(connection: Any) -> _Options:
    """As the HDFS provider reads it: several namenodes may stand in the host, between commas."""
    from airflow_skew.remote.hdfs import WEB_PORTS

    extras = extras_of(connection)
    scheme = "https" if str(extras.get("use_ssl")).lower() == "true" else "http"
    port = connection.port or WEB_PORTS[scheme]
    hosts = (connection.host or "").split(",")
    fields = {"conn_type": connection.conn_type, "schema": connection.schema}
    namenodes = [
        # A whole URL, as of a gateway, has its scheme's own port.
        SimpleNamespace(host=host, port=connection.port if "://" in host else port, **fields)
        for host in hosts
    ]
    return {
        "namenodes": [base_url(namenode, default_scheme=scheme) for namenode in namenodes],
        "login": connection.login or None,
        "password": connection.password or None,
        "verify": verify_of(connection),
        "cert": (extras.get("cert"), extras["key"]) if "key" in extras else extras.get("cert"),
    }


def _databricks(connection: Any) -> _Options:
    token = extras_of(connection).get("token")
    if not token and connection.login in (None, "", "token"):
        token = connection.password
    if not token:
        raise InputError("it needs an access token as its password, and no login")
    return {"url": base_url(connection, default_scheme="https"), "token": token}


def _from_provider(location: str, connection: Any) -> _Options:
    """The Amazon, Google and Azure providers each know their own connection."""
    module = import_module("airflow.sdk" if AIRFLOW_V_3_0_PLUS else "airflow.io.path")
    try:
        path = module.ObjectStoragePath(location, conn_id=connection.conn_id)
        return dict(path.fs.storage_options)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"it needs Airflow's provider for {urlsplit(location).scheme}://, with that store's "
            f"fsspec package: {redact(str(error))}"
        ) from None


# Scheme -> the connection types that serve it, and how to read one.
_STORES: dict[str, tuple[tuple[str, ...], Callable[[Any], _Options]]] = {
    **dict.fromkeys(("s3", "s3a", "s3n"), (("aws", "s3"), _s3)),
    **dict.fromkeys(("hdfs", "webhdfs"), (("webhdfs", "hdfs", "http", "https"), _webhdfs)),
    "dbfs": (("databricks",), _databricks),
}
