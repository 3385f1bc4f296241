"""Where the history is, and its file operations, alike on a disk and in object storage."""

from __future__ import annotations

import configparser
import glob
import os
import posixpath
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.redact import redact
from airflow_skew.model.text import tr
from airflow_skew.remote.filesystems import open_location

# All that is written or deleted lies under this name, so a location may hold other things.
_LAYOUT = "skew-v1"


class Folder:
    """Paths are relative to it. What does not exist is empty."""

    def __init__(self, location: str, options: Mapping[str, Any] | None = None) -> None:
        self.name = redact(location)
        if location.startswith(("'", '"')):  # airflow.cfg keeps them as part of the value
            raise InputError(f"cannot use {self.name} for history: leave out the quotes")
        with self._errors():
            try:
                self._fs, root = open_location(location, options)
            except InputError as error:
                raise InputError(f"cannot use {self.name} for history: {error}") from None
        if glob.has_magic(root) and not isinstance(self._fs, LocalFileSystem):
            # fsspec would take them for a pattern when it moves and deletes.
            raise InputError(f"cannot use {self.name} for history: a URL may not hold *, ? or [")
        self._root = posixpath.join(root, _LAYOUT)

    def write(self, path: str, content: bytes) -> None:
        """Readers see all of the content or no file, even if this process is killed."""
        target = f"{self._root}/{path}"
        draft = f"{target}.{uuid.uuid4().hex}.tmp"
        with self._errors():
            self._make_parent(target)
            self._fs.pipe_file(draft, content)
            self._fs.mv(draft, target)

    def create(self, path: str) -> bool:
        """Make an empty file; False if it exists. Atomic on a disk and on S3."""
        target = f"{self._root}/{path}"
        with self._errors(), suppress(FileExistsError):
            self._make_parent(target)
            if isinstance(self._fs, LocalFileSystem):  # its pipe_file looks first and then writes
                self._fs.open(target, "xb").close()
            else:
                self._fs.pipe_file(target, b"", mode="create")
            return True
        return False

    def read(self, paths: Sequence[str]) -> list[bytes | Exception]:
        """Object stores fetch the files concurrently."""
        whole = [None] * len(paths)
        targets = [f"{self._root}/{path}" for path in paths]
        with self._errors():
            return self._fs.cat_ranges(targets, whole, whole, on_error="return") if paths else []

    def children(self, path: str) -> list[str]:
        with self._errors(), suppress(FileNotFoundError):
            self._fs.invalidate_cache()  # other processes write here too
            found = self._fs.ls(f"{self._root}/{path}", detail=False)
            return sorted(posixpath.basename(child.rstrip("/")) for child in found)
        return []

    def documents(self, path: str) -> dict[str, object]:
        """The JSON files at any depth below the path, each with a stamp that changes if it does."""
        with self._errors(), suppress(FileNotFoundError):
            files = self._json_files(f"{self._root}/{path}")
            return {file.rpartition(f"{_LAYOUT}/")[2]: stamp for file, stamp in files}
        return {}

    def remove(self, path: str) -> None:
        with self._errors(), suppress(FileNotFoundError):  # another task was quicker
            self._fs.rm(f"{self._root}/{path}", recursive=True)

    def describe(self, path: str) -> str:
        return f"{self.name.rstrip('/')}/{_LAYOUT}/{path}"

    def _json_files(self, folder: str) -> Iterator[tuple[str, object]]:
        if not isinstance(self._fs, LocalFileSystem):
            self._fs.invalidate_cache()
            for file, info in self._fs.find(folder, detail=True).items():
                if file.endswith(".json"):
                    yield file, (info["size"], info.get("mtime", info.get("ETag")))
            return
        # On a disk, fsspec's own walk would be half of the overview's time.
        with suppress(FileNotFoundError):  # it has no report, or was just pruned
            for entry in list(os.scandir(folder)):
                if entry.is_dir():
                    yield from self._json_files(entry.path)
                elif entry.name.endswith(".json"):
                    yield entry.path, (entry.stat().st_size, entry.stat().st_mtime)

    def _make_parent(self, target: str) -> None:
        if not self._fs.async_impl:  # object stores have no folders, and would make a bucket
            self._fs.makedirs(posixpath.dirname(target), exist_ok=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # each fsspec backend raises its own kinds
            cause = redact(f"{type(error).__name__}: {error}")
            raise UnavailableError(
                tr("cannot use the history at {name}: {cause}", name=self.name, cause=cause)
            ) from None


def default_location() -> str:
    return os.path.join(_airflow_home(), "skew-history")


def configured_location() -> str:
    """`[skew] history_location` from the environment, else from airflow.cfg, else the default."""
    location = os.environ.get("AIRFLOW__SKEW__HISTORY_LOCATION")
    return _expand(_from_airflow_cfg() if location is None else location) or default_location()


def _from_airflow_cfg() -> str:
    path = _expand(os.environ.get("AIRFLOW_CONFIG", os.path.join(_airflow_home(), "airflow.cfg")))
    parser = configparser.ConfigParser(strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
        return parser.get("skew", "history_location", fallback="")
    except (configparser.Error, UnicodeDecodeError) as error:
        # The parser's own message quotes the line, which may hold a password.
        cause = type(error).__name__
        raise InputError(f"cannot read [skew] history_location from {path}: {cause}") from None


def _airflow_home() -> str:
    return _expand(os.environ.get("AIRFLOW_HOME", "~/airflow"))


def _expand(path: str) -> str:
    return os.path.expanduser(os.path.expandvars(path))
