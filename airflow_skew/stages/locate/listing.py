"""List as little of a busy log folder as the store allows.

S3 lists keys in order, from any key on. Spark names a log after its application's id, and most
ids rise with time, so the listing can jump over the old ones. Kubernetes' ids are random.
Any store can be asked for the few names that a known id may have.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple, TypeVar

from airflow_skew.stages.logs.layout import EventLog, logs_in
from airflow_skew.stages.logs.storage import (
    ROLLING_FOLDER,
    Directory,
    File,
    StorageOptions,
    entry_at,
    flat_entries,
    is_local,
    local_entries,
    open_store,
)

BUSY = 200  # entries

NAMED_BY_SPARK = re.compile(
    rf"({ROLLING_FOLDER})?(application_\d+_\d+|app-\d{{14}}-|local-\d{{13}}|spark-[0-9a-f]{{32}})"
)
_TIMED = re.compile(rf"((?:{ROLLING_FOLDER})?(local-|app-))\d{{13}}")
_YARN = re.compile(rf"((?:{ROLLING_FOLDER})?application_\d+_)(\d{{4,9}})")
# In this order, a log that is renamed meanwhile is seen under one name at least.
_SUFFIXES = [
    codec + state
    for state in (".inprogress", "")
    for codec in ("", ".zstd", ".lz4", ".snappy", ".lzf")
]
_WESTMOST_ZONE_SECONDS = 12 * 3600  # a standalone master writes its local time into the id
_SHORT_PAGE, _FULL_PAGE = 100, 1000
_LAST = "~"  # sorts after every character of Spark's names

T = TypeVar("T")


class Memo(Generic[T]):
    """What one poke learnt and the next one needs. Bounded, as a triggerer runs for months."""

    def __init__(self, max_entries: int = 100_000) -> None:
        self._known: dict[Hashable, T] = {}
        self._max_entries = max_entries

    def get(self, key: Hashable, learn: Callable[[], T | None] = lambda: None) -> T | None:
        """None is "not known yet", and is not kept."""
        value = self._known.get(key)
        if value is None and (value := learn()) is not None:
            self.set(key, value)
        return value

    def set(self, key: Hashable, value: T) -> None:
        if len(self._known) >= self._max_entries:
            self._known.clear()
        self._known[key] = value


_IS_BUSY: Memo[bool] = Memo()
_OLD_NUMBERS: Memo[int] = Memo()
_WRITTEN: Memo[dict[str, int]] = Memo()


class Listing(NamedTuple):
    logs: list[EventLog]
    is_partial: bool = False  # it trusted the names of logs that it did not see


def list_logs(
    folder: str, options: StorageOptions | None, *, app_id: str | None = None, since_ms: int = 0
) -> Listing:
    """It may leave out the logs of other ids, and of applications begun before `since_ms`."""
    if is_local(folder) and os.path.isdir(path := os.path.abspath(os.path.expanduser(folder))):
        if _is_busy(names := os.listdir(path)):
            return Listing(_logs_among(_recent_local(path, names, app_id, since_ms)))
    elif folder.startswith(("s3:", "s3a:", "s3n:")) and "*" not in folder:
        bucket = _S3Folder(*open_store(folder, options))
        if _IS_BUSY.get(folder, lambda: _is_busy(bucket.first_names()) or None):
            objects = list(bucket.of(app_id) if app_id else bucket.since(since_ms))
            entries = flat_entries(bucket.store, bucket.path, objects)
            return Listing(_logs_among(entries), bucket.has_jumped)
    elif app_id and NAMED_BY_SPARK.match(app_id) and _IS_BUSY.get(folder):
        return Listing(_logs_among(list(_named_after(app_id, folder, options))), is_partial=True)
    entry = entry_at(folder, options)
    if isinstance(entry, File):
        return Listing(logs_in(entry))
    entries = entry.entries()
    if _is_busy([each.name for each in entries]):
        if "*" not in folder:
            _IS_BUSY.set(folder, True)
        return Listing(_logs_among(entries))
    return Listing(logs_in(entry._replace(entries=lambda: entries)))


def _is_busy(names: Sequence[str]) -> bool:
    return len(names) >= BUSY and any(map(NAMED_BY_SPARK.match, names))


def _logs_among(entries: list[File | Directory]) -> list[EventLog]:
    """Spark writes to this very folder, so its subfolders are something else."""
    return logs_in(Directory("", None, lambda: entries), depth=0)


def _named_after(
    app_id: str, folder: str, options: StorageOptions | None
) -> Iterator[File | Directory]:
    """YARN adds the attempt's number, and an attempt that fails early leaves no log."""
    stems = [app_id]
    if _YARN.fullmatch(app_id):
        stems += [f"{app_id}_1", f"{app_id}_2"]
    for stem in stems:
        for name in (ROLLING_FOLDER + stem, *(stem + suffix for suffix in _SUFFIXES)):
            with suppress(FileNotFoundError):
                yield entry_at(f"{folder.rstrip('/')}/{name}", options)
                if len(stems) > 1 and stem == stems[-1]:
                    stems.append(f"{app_id}_{len(stems)}")


def _recent_local(
    folder: str, names: list[str], app_id: str | None, since_ms: int
) -> list[File | Directory]:
    """Names are cheap and their times are not. What was there before `since_ms` stays old."""
    if app_id:
        return local_entries(
            folder, (n for n in names if app_id in n or not NAMED_BY_SPARK.match(n))
        )
    known = _WRITTEN.get(folder, dict) or {}
    entries = local_entries(folder, (n for n in names if known.get(n, since_ms) >= since_ms))
    written = {e.name: e.modified_ms or 0 for e in entries if NAMED_BY_SPARK.match(e.name)}
    _WRITTEN.set(folder, {name: known[name] for name in names if name in known} | written)
    return entries


class _S3Folder:
    def __init__(self, store: Any, path: str) -> None:
        self.store, self.path = store, path.rstrip("/")
        self._bucket, _, key = self.path.partition("/")
        self._root = key and f"{key}/"
        self.has_jumped = False

    def first_names(self) -> list[str]:
        answer = self._list(Prefix=self._root, Delimiter="/", MaxKeys=BUSY)
        keys = [each["Key"] for each in answer.get("Contents", ())]
        keys += [each["Prefix"] for each in answer.get("CommonPrefixes", ())]
        return [key.removeprefix(self._root) for key in keys]

    def of(self, app_id: str) -> Iterator[dict[str, Any]]:
        self.has_jumped = True
        for prefix in (app_id, ROLLING_FOLDER + app_id):
            after, more = "", True
            while more:
                page, more = self._page(after, _FULL_PAGE, prefix)
                yield from page
                after = page[-1]["key"] if page else ""

    def since(self, since_ms: int) -> Iterator[dict[str, Any]]:
        after, size = "", _SHORT_PAGE if since_ms else _FULL_PAGE
        while True:
            page, more = self._page(after, size)
            yield from page
            if not more:
                return
            last = page[-1]["key"]
            after = max(last, self._past_old(page[-_SHORT_PAGE:], since_ms))
            size = _SHORT_PAGE if after > last else min(size * 2, _FULL_PAGE)

    def _past_old(self, page: list[dict[str, Any]], since_ms: int) -> str:
        """A key up to which nothing is of use. It may lie behind the page."""
        last = page[-1]["key"]
        name, slash, _ = last.partition("/")
        if slash and not name.startswith(ROLLING_FOLDER):
            return f"{name}/{_LAST}"
        key = ""
        if since_ms and (timed := _TIMED.match(last)):
            west = datetime.fromtimestamp(since_ms / 1000 - _WESTMOST_ZONE_SECONDS, UTC)
            key = timed[1] + (f"{since_ms:013}" if timed[2] == "local-" else f"{west:%Y%m%d%H%M}")
        elif since_ms and (yarn := _YARN.match(last)) and page[0]["key"].startswith(yarn[1]):
            key = self._past_old_on_yarn(yarn[1], page, since_ms)
        self.has_jumped |= key > last
        return key

    def _past_old_on_yarn(self, cluster: str, page: list[dict[str, Any]], since_ms: int) -> str:
        """YARN counts its applications. Numbers sort as text, so 10000 comes before 9999."""
        old = _OLD_NUMBERS.get(
            (self.path, cluster, since_ms), lambda: self._last_old(cluster, page, since_ms)
        )
        if not old or any(number > old for number, _ in _numbers(cluster, page)):
            return ""
        digits = f"{old:04}"
        stops = sorted(cluster + stop for stop in (f"1{'0' * (len(digits) - 1)}", digits, _LAST))
        last = page[-1]["key"]
        # The numbers that are one digit longer begin at the first stop.
        return "" if last.startswith(tuple(stops)) else next(s for s in stops if s > last)

    def _last_old(self, cluster: str, page: list[dict[str, Any]], since_ms: int) -> int:
        """A log that was written before a time proves that all lower numbers began before it."""

        def highest(objects: list[dict[str, Any]]) -> int:
            return max((n for n, ms in _numbers(cluster, objects) if ms < since_ms), default=0)

        old, step = highest(page), 1024
        while old and step >= 64:
            probe, _ = self._page(f"{cluster}{old + step:04}", 20, cluster)
            old, step = (n, step * 2) if (n := highest(probe)) > old else (old, step // 4)
        return old

    def _page(self, after: str, size: int, prefix: str = "") -> tuple[list[dict[str, Any]], bool]:
        start = {"StartAfter": self._root + after} if after else {}
        answer = self._list(Prefix=self._root + prefix, MaxKeys=size, **start)
        page = [
            {
                "key": each["Key"].removeprefix(self._root),
                "name": f"{self._bucket}/{each['Key']}",
                "type": "file",
                "size": each["Size"],
                "LastModified": each["LastModified"],
            }
            for each in answer.get("Contents", ())
        ]
        return page, bool(page and answer.get("IsTruncated"))

    def _list(self, **query: object) -> Any:
        # fsspec has no way to start a listing at a key.
        store = self.store
        return store.call_s3("list_objects_v2", Bucket=self._bucket, **query, **store.req_kw)


def _numbers(cluster: str, objects: list[dict[str, Any]]) -> Iterator[tuple[int, float]]:
    """Each of a YARN cluster's logs: its application's number, and when it was written."""
    for each in objects:
        if (yarn := _YARN.match(each["key"])) and yarn[1] == cluster:
            yield int(yarn[2]), each["LastModified"].timestamp() * 1000
