"""Add reports, and ask for them by day, by task or by key.

Stored histories depend on the layout:
reports/DAY/DAG/TASK/SERIES/WRITTEN_DATATIME_INSTANCE_RANDOM.json
DAY is the UTC date of `created_at`. SERIES is a digest of a check's source or a sensor's map
index, and INSTANCE one of the run id and the map index. DATATIME is the run's logical date.
"""

from __future__ import annotations

import json
import logging
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from airflow_skew.history.folder import Folder
from airflow_skew.history.summary import FindingSummary, Summary, summarize
from airflow_skew.model import InputError, KeyProfile, Report, Text
from airflow_skew.model.identity import digest, one_a_day, report_time, series_id
from airflow_skew.model.report import FORMAT_VERSION, Origin
from airflow_skew.model.text import tr

log = logging.getLogger(__name__)
T = TypeVar("T")

_REPORTS = "reports"
_NAME = re.compile(r"reports/[^/]+/([^/]+/[^/]+/[^/]+)/(\d{8}T\d{12})_(\d{8}T\d{6})_(\w+)_\w+.json")
_BATCH = 200  # documents fetched at once
_RECENT_RUNS = 15
_LONGEST_GAP = timedelta(days=35)  # between two runs; a monthly job still finds its last

# A server lists the week at each request, and reads only the documents that it has not seen.
_SUMMARIES: dict[tuple[str, str, object], Summary] = {}
_MOST_SUMMARIES = 100_000

_Listing = Mapping[str, object]  # path -> stamp


class StoredProfile(NamedTuple):
    profile: KeyProfile
    measured_at: datetime


class DocumentName(NamedTuple):
    """What a document's path tells, even if the document cannot be read."""

    series: str  # DAG/TASK/SERIES
    written: str
    data_time: str
    instance: str

    @classmethod
    def of(cls, path: str) -> DocumentName:
        match = _NAME.fullmatch(path)
        assert match, "a listing holds only documents"
        return cls(*match.groups())

    @property
    def written_at(self) -> datetime:
        return datetime.strptime(self.written, "%Y%m%dT%H%M%S%f").replace(tzinfo=UTC)

    @property
    def at(self) -> datetime:
        return datetime.fromisoformat(self.data_time).replace(tzinfo=UTC)


class HistoryStore:
    """Queries count a retried task once, sort by data time, and name and skip a damaged file.

    `since` is the first UTC day on which the reports were made. Only the folders from that day
    on are listed, so the cost of a query does not depend on what is older.
    """

    def __init__(self, location: str, storage_options: Mapping[str, Any] | None = None) -> None:
        self.folder = Folder(location, storage_options)
        self.location = self.folder.name  # free of credentials
        self._seen: set[str] = set()
        self._damage: dict[str, Text] = {}  # path -> why it cannot be read

    def add(self, report: Report) -> None:
        document = json.dumps(report.to_dict(), ensure_ascii=False, separators=(",", ":"))
        self.folder.write(_new_path(report), document.encode("utf-8", "replace"))

    def summaries(self, *, since: date, dag_ids: Collection[str] | None = None) -> list[Summary]:
        """A series whose newest document cannot be read ends in an `unknown` that says so."""
        listing = self._since(since, dag_ids)
        found = self._summaries(listing)
        damaged = [path for path in self._newest_damaged() if path in listing]
        stand_ins = [self._stand_in(path, found, dag_ids or ()) for path in damaged]
        return _once_each([*found, *stand_ins])

    def reports(
        self,
        *,
        since: date = date.min,
        dag_id: str | None = None,
        run_id: str | None = None,
        where: Callable[[Summary], bool] = lambda _: True,
    ) -> list[Report]:
        """Oldest first. Only those whose summary passes `where` are read whole."""
        found = self._summaries(self._since(since, None if dag_id is None else [dag_id]))
        return self.whole(
            s
            for s in _once_each(found)
            if (run_id is None or (s.origin and s.origin.run_id == run_id)) and where(s)
        )

    def whole(self, summaries: Iterable[Summary]) -> list[Report]:
        return [report for _, report in self._read([s.path for s in summaries], _parse)]

    def latest_profiles(self, *, since: date) -> dict[tuple[str, str], StoredProfile]:
        """The newest profile that has rows, for each (source, key)."""
        newest = {
            (key.source, key.key): summary
            for summary in _once_each(self._summaries(self._since(since, None)))
            for key in summary.keys
            if key.head_share is not None
        }
        documents = sorted({s.path: s for s in newest.values()}.values(), key=_by_time)
        return {
            (profile.source, profile.key): StoredProfile(
                profile, datetime.fromisoformat(report.created_at)
            )
            for report in self.whole(documents)
            for profile in report.keys
            if profile.head_share is not None
        }

    def report_of(
        self, *, dag_id: str, task_id: str, run_id: str, map_index: int = -1
    ) -> Report | None:
        """The last report of a task instance; an `unknown` one if its document is unreadable."""
        found = self.reports_of(Origin(dag_id, task_id, run_id, map_index))
        return found[max(found)] if found else None

    def reports_of(self, instance: Origin) -> dict[datetime, Report]:
        """Those of the task instance's recent tries, by when they were written."""
        paths: list[str] = []
        for day in reversed(self._days()):
            listing = self._list(_day_folder(day, instance.dag_id, instance.task_id))
            own = [p for p in listing if DocumentName.of(p).instance == _instance_id(instance)]
            if paths and not own:
                break
            paths += own
        reports = dict(self._read(paths, _parse))
        return {
            DocumentName.of(path).written_at: reports.get(path)
            or Report.unknown("keys", instance.task_id, self._why(path))
            for path in paths
        }

    def before(self, report: Report) -> list[Report]:
        """The runs to compare a report with: the last few, and one for each of the last days."""
        at = report_time(report).replace(microsecond=0)
        listing = self._earlier(report, at)
        times = {DocumentName.of(path).at for path in listing}
        # An hourly task is also compared with its runs at the same hour of earlier days.
        wanted = {*sorted(times)[-_RECENT_RUNS:], *one_a_day(times, at)[-_RECENT_RUNS:]}
        found = self._summaries(
            {p: s for p, s in listing.items() if DocumentName.of(p).at in wanted}
        )
        return self.whole(s for s in _once_each(found) if _run(s) != _run(report))

    def newest_unreadable(self) -> list[str]:
        """Each unreadable document that a query met and that ends its series, with the reason."""
        return [f"{self.folder.describe(p)}: {self._damage[p].en}" for p in self._newest_damaged()]

    def prune(self, *, keep_days: int) -> None:
        """Delete the reports that were made more than `keep_days` days ago."""
        if keep_days < 1:
            raise InputError(f"keep_days must be at least 1, not {keep_days}")
        for day in self._days():
            if (datetime.now(UTC).date() - day).days > keep_days:
                self.folder.remove(_day_folder(day))

    def _days(self) -> list[date]:
        return [day for day in map(_day_in, self.folder.children(_REPORTS)) if day]

    def _list(self, folder: str) -> _Listing:
        return {p: s for p, s in self.folder.documents(folder).items() if _NAME.fullmatch(p)}

    def _since(self, since: date, dag_ids: Collection[str] | None) -> _Listing:
        first = since.astimezone(UTC).date() if isinstance(since, datetime) else since
        only = dag_ids if dag_ids and len(dag_ids) == 1 else ()
        folders = set(map(_safe, dag_ids or ()))
        return {
            path: stamp
            for day in self._days()
            if day >= first
            for path, stamp in self._list(_day_folder(day, *only)).items()
            if dag_ids is None or path.split("/")[2] in folders
        }

    def _earlier(self, report: Report, at: datetime) -> _Listing:
        """From the newest day back, until older days cannot matter."""
        listing: dict[str, object] = {}
        dates: set[date] = set()
        last_found = _day_of(report)
        for day in reversed(self._days()):
            if last_found - day > _LONGEST_GAP:
                break
            for path, stamp in self._list(f"{_day_folder(day)}/{series_folder(report)}").items():
                if (time := DocumentName.of(path).at) <= at:
                    listing[path], last_found = stamp, day
                    dates.add(time.date())
            # What was backfilled on these days does not stand in for the runs just before them.
            if sum(each >= day for each in dates) > _RECENT_RUNS:
                break
        return listing

    def _summaries(self, listing: _Listing) -> list[Summary]:
        """In the order of writing."""
        self._seen.update(listing)
        keys = {path: (self.location, path, stamp) for path, stamp in listing.items()}
        found = {path: known for path, key in keys.items() if (known := _SUMMARIES.get(key))}
        if len(_SUMMARIES) > _MOST_SUMMARIES:
            _SUMMARIES.clear()
        unread = [path for path in listing if path not in found and path not in self._damage]
        for path, summary in self._read(unread, summarize):
            found[path] = _SUMMARIES[keys[path]] = summary
        return [found[path] for path in sorted(found, key=_file_name)]

    def _read(
        self, paths: Sequence[str], parse: Callable[[bytes, str], T]
    ) -> Iterator[tuple[str, T]]:
        for start in range(0, len(paths), _BATCH):
            batch = paths[start : start + _BATCH]
            for path, content in zip(batch, self.folder.read(batch), strict=True):
                try:
                    if isinstance(content, Exception):
                        raise InputError(
                            tr("it cannot be read: {kind}", kind=type(content).__name__)
                        )
                    yield path, parse(content, path)
                except InputError as error:
                    self._damage[path] = error.text
                    log.warning("Skipped %s: %s", self.folder.describe(path), error)

    def _newest_damaged(self) -> list[str]:
        """Those that no later run, and no later try of the same run, has replaced."""
        series: dict[str, list[DocumentName]] = defaultdict(list)
        for name in map(DocumentName.of, self._seen if self._damage else ()):
            series[name.series].append(name)
        return [
            path
            for path, name in ((path, DocumentName.of(path)) for path in sorted(self._damage))
            if not any(
                other.data_time > name.data_time
                or (other.instance == name.instance and other.written > name.written)
                for other in series[name.series]
            )
        ]

    def _stand_in(self, path: str, found: Sequence[Summary], dag_ids: Iterable[str]) -> Summary:
        """It takes its names from an earlier document of the series, or else from its path."""
        name = DocumentName.of(path)
        like = next((s for s in reversed(found) if f"/{name.series}/" in s.path), None)
        dag, task, _ = name.series.split("/")
        dag_id = next((each for each in dag_ids if _safe(each) == dag), dag.rpartition("-")[0])
        origin = like.origin if like else Origin(dag_id, task.rpartition("-")[0], "")
        if origin and _instance_id(origin) == name.instance:
            origin = replace(origin, try_number=origin.try_number + 1)
        elif origin:
            origin = replace(origin, run_id="", logical_date=name.at.isoformat())
        finding = FindingSummary("not_measured", "warning", self._why(path))
        kind, subject = (like.kind, like.subject) if like else ("keys", _file_name(path))
        made = name.written_at.isoformat()
        return Summary(
            FORMAT_VERSION, kind, subject, "unknown", made, (finding,), origin=origin, path=path
        )

    def _why(self, path: str) -> Text:
        return tr(
            "the stored report {path} was skipped: {reason}",
            path=self.folder.describe(path),
            reason=self._damage[path],
        )


def series_folder(report: Report) -> str:
    ids = (report.origin.dag_id, report.origin.task_id) if report.origin else ("", "")
    return "/".join([*map(_safe, ids), series_id(report)])


def _parse(content: bytes, path: str) -> Report:
    summarize(content, path)  # it tells a later version from damage
    try:
        return Report.from_dict(json.loads(content))
    except ValueError as error:
        raise InputError(tr("it is damaged: {detail}", detail=error)) from None


def _once_each(summaries: Sequence[Summary]) -> list[Summary]:
    """Of each run its last try, and of that try, which may check several things, each once."""
    summaries = sorted(summaries, key=lambda s: s.created_at)  # a scan writes in any order
    last_try = {_run(summary): _try(summary.origin) for summary in summaries}
    distinct = {
        (
            _run(s),
            s.subject,
            s.application and s.application.app_id,
            *((key.key, key.where, key.head_keys, key.fingerprint) for key in s.keys),
        ): s
        for s in summaries
        if _try(s.origin) == last_try[_run(s)]
    }
    return sorted(distinct.values(), key=_by_time)


def _by_time(summary: Summary) -> tuple[datetime, str]:
    return summary.at, _file_name(summary.path)


def _run(report: Report | Summary) -> tuple[object, ...]:
    """A date that is run again under a new run id is still the same run."""
    if (origin := report.origin) is None:
        return (report.created_at,)
    run = origin.logical_date or origin.run_id or report.created_at  # a log's tags may lack both
    return origin.dag_id, origin.task_id, run, origin.map_index


def _try(origin: Origin | None) -> tuple[str, int] | None:
    return (origin.run_id, origin.try_number) if origin else None


def _new_path(report: Report) -> str:
    instance = _instance_id(report.origin) if report.origin else "none"
    times = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}_{report_time(report):%Y%m%dT%H%M%S}"
    name = f"{times}_{instance}_{uuid.uuid4().hex[:8]}.json"
    return f"{_day_folder(_day_of(report))}/{series_folder(report)}/{name}"


def _day_of(report: Report) -> date:
    return datetime.fromisoformat(report.created_at).astimezone(UTC).date()


def _day_folder(day: date, *ids: str) -> str:
    """The folder of a day, or of a DAG or a task within it."""
    return "/".join([_REPORTS, day.isoformat(), *map(_safe, ids)])


def _instance_id(origin: Origin) -> str:
    return digest(origin.run_id, origin.map_index)


def _file_name(path: str) -> str:
    """Sorts in the order of writing."""
    return path.rpartition("/")[2]


def _day_in(folder: str) -> date | None:
    try:
        return datetime.strptime(folder, "%Y-%m-%d").date()
    except ValueError:
        return None


def _safe(name: str) -> str:
    """Readable, short, and distinct even on a disk that ignores case."""
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:60]}-{digest(name)[:8]}"
