"""Where the files are: a local folder or an object store, as a pyarrow file system."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import fs

from airflow_skew.keys.engines import NeedsSparkError
from airflow_skew.model import InputError

T = TypeVar("T")
R = TypeVar("R")

_REQUESTS_AT_ONCE = 64
_READS_AT_ONCE = 6  # each holds a row group's key columns
_S3_OPTIONS = {"key": "access_key", "secret": "secret_key", "token": "session_token"}


class Storage:
    def __init__(self, location: str, options: Mapping[str, Any]) -> None:
        """`options` are fsspec's for the location."""
        scheme, has_scheme, rest = location.partition(":/")
        self.is_local = not has_scheme or scheme == "file"
        if self.is_local:
            self.files, self.root = fs.LocalFileSystem(), self.path_of(location)
        elif scheme in ("s3", "s3a", "s3n") and (s3 := _s3(rest.strip("/"), options)):
            self.files, self.root = s3, self.path_of(location)
        else:
            self.files, self.root = _through_fsspec(location, options)
        self._location = location.rstrip("/")
        self.readers = max(pa.cpu_count(), 1 if self.is_local else _READS_AT_ONCE)

    def path_of(self, url: str) -> str:
        """The path in `files` of a URL in the same store, as a table's metadata spells it."""
        scheme, has_scheme, rest = url.partition(":/")
        if self.is_local != (not has_scheme or scheme == "file"):
            raise NeedsSparkError("the table has files in another store")
        if self.is_local:
            return os.path.abspath("/" + rest.lstrip("/") if has_scheme else url)
        if scheme.startswith("s3"):
            return rest.strip("/")
        if not url.startswith(self._location + "/"):
            raise NeedsSparkError("the table has files outside its folder")
        return self.root + url.removeprefix(self._location)

    def listing(self, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
        return self.files.get_file_info(fs.FileSelector(folder, True, recursive))

    def exists(self, pattern: str) -> bool:
        """Only the last part may have a *."""
        folder, _, name = pattern.rpartition("/")
        try:
            if "*" not in name:
                return self.files.get_file_info(pattern).type != fs.FileType.NotFound
            return any(fnmatchcase(entry.base_name, name) for entry in self.listing(folder))
        except OSError:  # such as a parent folder that may not be read
            return False

    def read(self, path: str) -> bytes:
        with self.files.open_input_stream(path, compression=None) as stream:
            return stream.read()

    def fetch_each(self, fetch: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """For small requests, whose time in an object store is all latency."""
        if self.is_local:
            return list(map(fetch, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(fetch, items))


def _s3(path: str, options: Mapping[str, Any]) -> fs.FileSystem | None:
    """pyarrow's own client, which is many times cheaper a request than s3fs, if it can serve."""
    client = {k: v for k, v in options.get("client_kwargs", {}).items() if v is not None}
    region = client.pop("region_name", None)
    if client or options.keys() - {*_S3_OPTIONS, "endpoint_url", "client_kwargs"}:
        return None
    if "@" in path.partition("/")[0]:
        raise NeedsSparkError("the URL has a login in it")
    endpoint = (
        options.get("endpoint_url")
        or os.environ.get("AWS_ENDPOINT_URL_S3")
        or os.environ.get("AWS_ENDPOINT_URL")
    )
    if not (region or endpoint):
        region = fs.resolve_s3_region(path.partition("/")[0])
    # The client opens as many connections as Arrow has threads for input and output.
    pa.set_io_thread_count(max(pa.io_thread_count(), _REQUESTS_AT_ONCE))
    login = {name: options.get(option) for option, name in _S3_OPTIONS.items()}
    return fs.S3FileSystem(**login, endpoint_override=endpoint, region=region)


def _through_fsspec(location: str, options: Mapping[str, Any]) -> tuple[fs.FileSystem, str]:
    from airflow_skew.remote.filesystems import open_location

    try:
        files, path = open_location(location, options)
    except InputError as error:
        raise NeedsSparkError(str(error)) from None
    files.invalidate_cache()
    return fs.PyFileSystem(fs.FSSpecHandler(files)), path.rstrip("/")
