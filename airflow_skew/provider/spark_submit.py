"""Run a key check on a cluster through spark-submit. The code travels with the job."""

from __future__ import annotations

import ctypes
import json
import logging
import shutil
import signal
import sys
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook

from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.codec import decode, encode
from airflow_skew.model.keys import KeyMeasurement
from airflow_skew.model.redact import redact
from airflow_skew.model.text import tr
from airflow_skew.provider.airflow_compat import AirflowException
from airflow_skew.provider.storage import storage_options
from airflow_skew.remote.filesystems import open_location

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
_SHIPPED = ("__init__.py", "version.py", "spark/*.py", "model/*.py", "keys/**/*.py")
_PR_SET_PDEATHSIG = 1


class SubmitEngine:
    def __init__(
        self,
        spark_conn_id: str,
        *,
        spark_conf: Mapping[str, Any] | None = None,
        result_location: str | None = None,
        result_conn_id: str | None = None,
    ) -> None:
        self._spark_conn_id = spark_conn_id
        self._spark_conf = dict(spark_conf or {})
        self._result_location = result_location
        self._result_conn_id = result_conn_id
        self._hook: SparkSubmitHook | None = None

    def measure(self, check: KeyCheck) -> KeyMeasurement:
        with TemporaryDirectory(prefix="airflow-skew-") as folder:
            result_file = _new_result_file(self._result_location or folder)
            self._open(result_file)  # a wrong connection is told before the cluster does any work
            self._submit(*_pack_job(check, Path(folder)), result_file)
            result = _take_result(*self._open(result_file))
        if "error" in result:
            raise (InputError if result["is_input"] else UnavailableError)(result["error"])
        return decode(KeyMeasurement, result["measurement"])

    def cancel(self) -> None:
        try:
            if self._hook:
                self._hook.on_kill()
        except FileNotFoundError:
            log.warning("There is no yarn command here, so a driver in cluster mode runs on")

    def close(self) -> None:
        """Each measurement is an application of its own, so nothing stays open."""

    def _open(self, result_file: str) -> tuple[Any, str]:
        folder = result_file.rsplit("/", 2)[0] + "/"
        try:
            return open_location(result_file, storage_options(folder, self._result_conn_id))
        except InputError as error:
            raise InputError(f"Airflow cannot read from result_location: {error}") from None

    def _submit(self, script: Path, archive: Path, result_file: str) -> None:
        self._hook = SparkSubmitHook(
            conn_id=self._spark_conn_id,
            conf=self._spark_conf,
            name="airflow-skew-key-check",
            py_files=str(archive),
            application_args=[result_file],
        )
        try:
            self._hook.submit(str(script), preexec_fn=_ending_with_this_process())
        except FileNotFoundError:
            raise InputError(tr("spark-submit is not on this worker's PATH")) from None
        except AirflowException as error:
            self.cancel()
            raise _submit_error(str(error)) from None
        except BaseException:  # the task's time-out, or a kill
            self.cancel()
            raise
        finally:
            self._hook = None


def _pack_job(check: KeyCheck, folder: Path) -> tuple[Path, Path]:
    """The script to submit, and the archive with the code and the check."""
    archive = folder / "airflow_skew_check.zip"
    with ZipFile(archive, "w", strict_timestamps=False) as packed:
        for file in (file for pattern in _SHIPPED for file in _PACKAGE.glob(pattern)):
            packed.write(file, file.relative_to(_PACKAGE.parent))
        packed.writestr("airflow_skew/check.json", json.dumps(encode(check)))
    # A copy, as the script's folder goes on the driver's import path.
    script = shutil.copy(_PACKAGE / "keys" / "submitted_job.py", folder / "key_check.py")
    return Path(script), archive


def _new_result_file(location: str) -> str:
    # Without a scheme, Spark would write to the cluster's default file system.
    url = location if ":/" in location else f"file://{Path(location).absolute()}"
    return f"{url.rstrip('/')}/{uuid.uuid4().hex}/result.json"


def _take_result(files: Any, path: str) -> dict[str, Any]:
    try:
        result = json.loads(files.cat_file(path))
    except PermissionError:
        raise InputError("Airflow may not read result_location: check result_conn_id") from None
    except Exception as error:  # stores' clients share no base class
        raise UnavailableError(
            tr(
                "the Spark application ended, but its result cannot be read; result_location must "
                "be the same place for its driver and for Airflow: {cause}",
                cause=redact(str(error)),
            )
        ) from None
    with suppress(Exception):  # it holds key values, but a folder that we may only read will do
        files.rm(path.rpartition("/")[0], recursive=True)
    return result


def _submit_error(message: str) -> InputError | UnavailableError:
    if "not supported for python applications on standalone" in message:
        return InputError("standalone Spark cannot run Python in cluster mode: use client mode")
    return UnavailableError(tr("spark-submit failed; its output is in the task's log, above"))


def _ending_with_this_process() -> Callable[[], object] | None:
    """A task that gets SIGKILL cannot cancel anything, so Linux is asked to end spark-submit."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))
