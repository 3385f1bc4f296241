"""Find or start a Spark session, and stop what is running on it."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from threading import get_ident
from typing import TYPE_CHECKING, Any

from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.text import tr

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LOG_SETTINGS = Path(__file__).absolute().with_name("log4j2.properties").as_uri()
_EMBEDDED = {
    "spark.app.name": "airflow-skew-key-check",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.defaultJavaOptions": f"-Dlog4j2.configurationFile={_LOG_SETTINGS}",
    "spark.sql.legacy.javaCharsets": "true",  # or else Spark 4 refuses encodings such as GBK
}
_LOCAL = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
}
_METASTORE = re.compile(r"hive\.metastore\.|javax\.jdo\.")
_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
_CONNECT_SECONDS = 15
_JVM_EXIT_SECONDS = 15


class NoJavaError(InputError):
    """An embedded Spark cannot start on this machine."""


def require_pyspark() -> None:
    """pyspark and pyspark-client install the same files, so unequal versions corrupt both."""
    with suppress(metadata.PackageNotFoundError):
        packages = [metadata.distribution(name) for name in ("pyspark", "pyspark-client")]
        full, client = (package.version for package in packages)
        # In separate folders one only hides the other.
        if full != client and packages[0].locate_file("") == packages[1].locate_file(""):
            raise InputError(
                f"pyspark {full} and pyspark-client {client} are both installed and overwrite each "
                "other's files. Run `pip uninstall -y pyspark pyspark-client`, then install equal "
                f"versions (`pip install pyspark=={client} pyspark-client=={client}`) or, for "
                "Spark 3.5, `pip install 'pyspark==3.5.*' "
                "'apache-airflow-providers-apache-spark<6'`"
            )
    try:
        import_module("pyspark.sql")
    except ImportError as error:
        raise InputError(
            f"pyspark cannot be imported ({error}). Uninstalling pyspark-client also removes "
            "files of pyspark: run `pip install --force-reinstall pyspark`"
        ) from None


def active_session() -> SparkSession | None:
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def start_session(conf: Mapping[str, str]) -> SparkSession:
    """With Hive support if a metastore is configured. Without one, Hive would make its own here."""
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    context: Any = SparkContext.getOrCreate(SparkConf().setAll(list(conf.items())))
    settings = dict(context.getConf().getAll())
    classes = context._jvm.Thread.currentThread().getContextClassLoader()
    has_metastore = classes.getResource("hive-site.xml") or any(map(_METASTORE.search, settings))
    if has_metastore and "spark.sql.catalogImplementation" not in settings:
        return SparkSession.builder.enableHiveSupport().getOrCreate()
    return SparkSession.builder.getOrCreate()


def start_embedded(conf: Mapping[str, str]) -> SparkSession:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise NoJavaError(tr("embedded Spark needs Java 17 or newer: install it, or set JAVA_HOME"))
    is_local = conf.get("spark.master", "local").startswith("local")
    try:
        return start_session({**_EMBEDDED, **(_LOCAL if is_local else {}), **conf})
    except Exception as error:
        cause = " ".join(str(error).splitlines()[:2])
        if not is_local:
            raise UnavailableError(f"Spark did not start on its master: {cause}") from None
        raise NoJavaError(f"Spark did not start; it needs Java 17 or newer: {cause}") from None


def has_jvm() -> bool:
    from pyspark import SparkContext

    return SparkContext._gateway is not None


def end_jvm() -> None:
    """Stopping a session leaves its JVM alive, and with it the lock on a Derby metastore."""
    from pyspark import SparkContext

    gateway: Any = SparkContext._gateway
    process: Any = getattr(gateway, "proc", None)  # None if the JVM started this process
    if process is None:
        return
    SparkContext._gateway = SparkContext._jvm = None
    with suppress(Exception):
        gateway.shutdown()
    process.stdin.close()  # the JVM exits when its input ends
    try:
        process.wait(_JVM_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def is_on_this_machine(session: SparkSession) -> bool:
    return not _is_connect(session) and str(session.sparkContext.master).startswith("local")


def connect(remote: str, conf: Mapping[str, str]) -> SparkSession:
    """A session of its own on a Spark Connect server."""
    try:
        import grpc
        from pyspark.sql.connect.session import SparkSession as ConnectSession
    except ImportError as error:
        raise InputError(f"Spark Connect needs `pip install 'pyspark[connect]'`: {error}") from None
    try:
        session: Any = ConnectSession(connection=remote)
    except ValueError:  # its message may quote the token
        raise InputError("a Spark Connect address looks like sc://host:15002") from None
    try:
        # Left to itself, the client retries a server that is not there for ten minutes.
        grpc.channel_ready_future(session.client._channel).result(_CONNECT_SECONDS)
    except grpc.FutureTimeoutError:
        session.client.close()
        address = remote.partition(";")[0].rstrip("/")
        raise UnavailableError(
            tr("no Spark Connect server answers at {address}", address=address)
        ) from None
    for name, value in conf.items():
        session.conf.set(name, value)
    return session


@contextmanager
def functions_for(session: SparkSession) -> Iterator[None]:
    """pyspark.sql.functions builds Connect columns only while this variable is set.

    The session builder would leave it set, and break any classic session in the same process.
    """
    if not _is_connect(session) or _CONNECT_MODE in os.environ:
        yield
        return
    os.environ[_CONNECT_MODE] = "1"
    try:
        yield
    finally:
        os.environ.pop(_CONNECT_MODE, None)


def tag_jobs(session: SparkSession) -> Callable[[], object]:
    """Tags the jobs that this thread starts, and returns the function that cancels them."""
    tag = f"airflow-skew-{uuid.uuid4().hex}"
    if _is_connect(session):
        session.addTag(tag)
        return partial(session.interruptTag, tag)
    session.sparkContext.addJobTag(tag)
    session.sparkContext.setInterruptOnCancel(True)
    return partial(session.sparkContext.cancelJobsWithTag, tag)


@contextmanager
def errors_unlogged() -> Iterator[None]:
    """pyspark 4 logs each analysis error with its Java stack trace before it raises it."""
    try:
        from pyspark.logger import PySparkLogger
    except ImportError:
        yield
        return
    thread = get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    loggers = [PySparkLogger.getLogger(f"{api}QueryContextLogger") for api in ("DataFrame", "SQL")]
    for logger in loggers:
        logger.addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_from_elsewhere)


def _is_connect(session: SparkSession) -> bool:
    return hasattr(type(session), "is_stopped")
