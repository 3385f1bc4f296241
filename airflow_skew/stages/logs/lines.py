"""Stream a log's lines, within the limits on their size."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import chain

from airflow_skew.model.errors import InputError
from airflow_skew.model.text import show_bytes, show_count
from airflow_skew.stages.logs.codecs import DamagedError, Unpacker
from airflow_skew.stages.logs.storage import File

MAX_LINE_BYTES = 128 * 1024**2
MAX_LOG_BYTES = 64 * 1024**3
# Real logs unpack to 10 to 100 times their size. This stops a bomb long before MAX_LOG_BYTES.
MAX_EXPANSION = 1000


class Lines:
    """Splits a log's files into lines, and notes the files that break off."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.unpacked = 0
        self.broken: list[str] = []
        self._stored = 0
        self._files_done = 0
        self._start_file()

    @property
    def is_mid_line(self) -> bool:
        return self._pending_size > 0

    def read(self, files: Sequence[File], *, growing: bool = False) -> Iterator[bytes]:
        """With `growing`, the last file stays open: the next call gives only what was added."""
        return chain.from_iterable(self._batches(files, growing))

    def _batches(self, files: Sequence[File], growing: bool) -> Iterator[Iterable[bytes]]:
        """A chunk's lines at a time, so that no Python code runs for each line."""
        self._stored = sum(file.size for file in files)
        self._check_size(self._stored)
        for file in files[self._files_done :]:
            is_open = growing and file is files[-1]
            try:
                yield from self._file_batches(file)
            except DamagedError:
                if not is_open:
                    self.broken.append(file.name)
            if not is_open:
                if self.is_mid_line:
                    yield [b"".join(self._pending)]
                self._files_done += 1
                self._start_file()

    def _start_file(self) -> None:
        self._unpacker, self._file_name = Unpacker(), ""
        self._taken = 0  # unpacked bytes of this file
        self._seen = 0  # the same, by this unpacker
        self._pending: list[bytes] = []  # the pieces of a line that spans chunks
        self._pending_size = 0

    def _file_batches(self, file: File) -> Iterator[Iterable[bytes]]:
        for chunk in self._chunks(file):
            lines = BytesIO(chunk).readlines()
            self._pending_size += len(lines[0])
            self._check_line(self._pending_size)
            rest = b"" if chunk.endswith(b"\n") else lines.pop()
            if lines:
                lines[0] = b"".join([*self._pending, lines[0]]).removeprefix(BOM_UTF8)
                yield lines
                self._pending, self._pending_size = [], len(rest)
            self._pending.append(rest)

    def _chunks(self, file: File) -> Iterator[bytes]:
        # Databricks packs its current file under a new name, so the offset no longer holds.
        if (name := file.name.removesuffix(".inprogress")) != self._file_name:
            self._unpacker, self._file_name, self._seen = Unpacker(), name, 0
        with file.open() as stream:
            for chunk in self._unpacker.chunks(stream):
                new = chunk[self._taken - self._seen :]
                self._seen += len(chunk)
                if new:
                    self._taken += len(new)
                    self.unpacked += len(new)
                    self._check_size(self.unpacked)
                    yield new

    def _check_line(self, size: int) -> None:
        if size > MAX_LINE_BYTES:
            raise InputError(
                f"{self._name} has a line of over {show_bytes(MAX_LINE_BYTES)}, the limit for one "
                "event. If a query plan is that long, set spark.sql.maxPlanStringLength in the job"
            )

    def _check_size(self, size: int) -> None:
        if size > MAX_LOG_BYTES:
            raise InputError(
                f"{self._name} holds over {show_bytes(MAX_LOG_BYTES)}, the limit for one log"
            )
        # A listing may be older than a growing file, or give no size at all.
        if self._stored and size > MAX_LINE_BYTES + MAX_EXPANSION * self._stored:
            raise InputError(
                f"{self._name} unpacks to over {show_count(MAX_EXPANSION)} times its size, "
                "the limit for an event log"
            )
