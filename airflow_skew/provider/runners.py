"""Choose the engine of a key check, from the task's connections."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from airflow_skew.keys.engines import Engine
from airflow_skew.keys.engines.choice import WorkerEngine
from airflow_skew.keys.engines.spark.engine import SparkEngine
from airflow_skew.model import InputError
from airflow_skew.model.text import tr
from airflow_skew.provider.airflow_compat import AirflowException
from airflow_skew.provider.connections import get_connection, type_of
from airflow_skew.provider.storage import storage_options

log = logging.getLogger(__name__)

# Written as a URI, a Spark connection has its master's scheme for a type.
_CONNECT_TYPES = ("spark_connect", "sc")
_SUBMIT_TYPES = ("spark", "spark_sql", "spark_jdbc", "yarn", "k8s", "local", "generic", "")
_MASTER = re.compile(r"(yarn|local(\[.*\])?|(spark|k8s)://.*)")
# Connection types that are not named as sqlglot names their SQL.
_DIALECTS = {
    "hiveserver2": "spark",
    "gcpbigquery": "bigquery",
    "mssql": "tsql",
    "athena": "trino",
}


def runner_for(
    spark_conn_id: str | None,
    *,
    engine: str = "auto",
    sql_conn_id: str | None = None,
    source_conn_id: str | None = None,
    spark_conf: Mapping[str, Any] | None = None,
    result_location: str | None = None,
    result_conn_id: str | None = None,
) -> Engine:
    if sql_conn_id and (spark_conn_id or engine != "auto"):
        other = "spark_conn_id" if spark_conn_id else f"engine={engine!r}"
        raise InputError(f"give either sql_conn_id or {other}, not both")
    if sql_conn_id:
        return _sql_engine(sql_conn_id)
    if engine == "local" or not spark_conn_id:
        options = partial(storage_options, conn_id=source_conn_id)
        return WorkerEngine(engine, conf=spark_conf, progress=log.info, storage_options=options)
    # Looked up here, as SparkSubmitHook would silently fall back to YARN.
    connection = get_connection(spark_conn_id, tr("check {argument}", argument="spark_conn_id"))
    if type_of(connection) in _CONNECT_TYPES:
        from airflow.providers.apache.spark.hooks.spark_connect import SparkConnectHook

        remote = SparkConnectHook(spark_conn_id).get_connection_url()
        return SparkEngine(remote=remote, conf=spark_conf, progress=log.info)
    _check_can_submit(connection, result_location)
    from airflow_skew.provider.spark_submit import SubmitEngine

    return SubmitEngine(
        spark_conn_id,
        spark_conf=spark_conf,
        result_location=result_location,
        result_conn_id=result_conn_id,
    )


def _check_can_submit(connection: Any, result_location: str | None) -> None:
    if type_of(connection) not in _SUBMIT_TYPES and not _MASTER.fullmatch(connection.host or ""):
        raise InputError(
            f"spark_conn_id needs a connection of type spark or spark_connect, and "
            f"{connection.conn_id!r} has the type {connection.conn_type}. If it is a database, a "
            "warehouse or a Thrift server, give it as sql_conn_id"
        )
    if connection.extra_dejson.get("deploy-mode") == "cluster" and not result_location:
        raise InputError(
            f"the connection {connection.conn_id!r} is in cluster mode, so set result_location to "
            "a folder that Spark can write and Airflow can read, such as s3a://bucket/skew"
        )


def _sql_engine(conn_id: str) -> Engine:
    from airflow_skew.keys.engines.sql import SqlEngine, is_dialect

    connection = get_connection(conn_id, tr("check {argument}", argument="sql_conn_id"))
    hook, kind = _sql_hook(connection), type_of(connection)
    dialect = str(connection.extra_dejson.get("dialect") or _DIALECTS.get(kind, kind)).lower()
    if not is_dialect(dialect):
        raise InputError(
            f"the SQL dialect {dialect!r} of the connection {conn_id!r} is not known: set its "
            "extra dialect to one such as trino, spark or postgres"
        )
    return SqlEngine(hook.get_conn, dialect, conn_id, [connection.password])


def _sql_hook(connection: Any) -> Any:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    kind = type_of(connection)
    described = f"sql_conn_id: the connection {connection.conn_id!r} has the type {kind or 'none'}"
    if kind in _CONNECT_TYPES or kind.startswith("spark"):
        raise InputError(
            f"{described}, so give it as spark_conn_id. A Thrift or Kyuubi server has the type "
            "hiveserver2"
        )
    try:
        hook = connection.get_hook()
    except (AirflowException, ImportError):
        raise InputError(
            f"{described}, which no installed provider serves. It must be a SQL engine's, such "
            "as trino or hiveserver2, with that provider installed"
        ) from None
    if not isinstance(hook, DbApiHook):
        raise InputError(f"{described}, which is not a SQL engine's, as trino or hiveserver2 is")
    return hook
