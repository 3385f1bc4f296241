"""Search a History Server or a folder: one listing, then the recent logs' first lines.

A task's queries in a shared application show only further into its log, which is therefore
followed from poke to poke.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Hashable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple, cast

from airflow_skew.model.errors import InputError
from airflow_skew.model.redact import redact
from airflow_skew.model.run import Run
from airflow_skew.model.stages import Application
from airflow_skew.model.tags import TASK_TAG
from airflow_skew.stages.locate.listing import NAMED_BY_SPARK, Memo, list_logs
from airflow_skew.stages.locate.match import ApplicationFilter, ApplicationMatch
from airflow_skew.stages.logs.layout import CLOCK_SLACK_MS, EventLog
from airflow_skew.stages.logs.run import read_header, read_log
from airflow_skew.stages.logs.shared import SETTLE_MS, TaskQueries
from airflow_skew.stages.logs.storage import StorageOptions, storage_errors
from airflow_skew.stages.server import HistoryServer
from airflow_skew.stages.server.api import NotFoundError, RefusedError, ServerError
from airflow_skew.stages.tags import tags_in

log = logging.getLogger(__name__)

_FULL_LISTING_SECONDS = 600
_THREADS = 8


class _Header(NamedTuple):
    application: Application
    tags: Mapping[str, str]


_HEADERS: Memo[_Header | tuple[()]] = Memo()
_TAGS: Memo[Mapping[str, str]] = Memo()
_LISTED_IN_FULL: Memo[float] = Memo()
_IS_CLOSED: Memo[bool] = Memo()
_SERVED_BY: Memo[str] = Memo()
_QUERIES: Memo[TaskQueries] = Memo(max_entries=500)
_UPDATED: Memo[int] = Memo()


def search_server(criteria: ApplicationFilter, server: HistoryServer) -> Iterator[ApplicationMatch]:
    for application in _listed_on(criteria, server):
        tags: Mapping[str, str] | None = {}
        if criteria.tags and not criteria.app_id:
            key = (server.url, application.app_id, application.started_ms)
            tags = _TAGS.get(key, partial(_tags_on_server, server, application))
        if tags is not None and criteria.fits_tags(tags):
            read = partial(server.read_run, application.app_id, application.attempt)
            yield ApplicationMatch(application, application.state != "running", read, tags)


def _listed_on(criteria: ApplicationFilter, server: HistoryServer) -> list[Application]:
    if criteria.app_id:
        return list(filter(None, [server.application(criteria.app_id)]))
    if criteria.shared:
        listed = server.applications(ended_after_ms=criteria.started_after_ms)
    else:
        listed = server.applications(started_after_ms=criteria.started_after_ms)
    return list(filter(criteria.may_be, listed))


def _tags_on_server(server: HistoryServer, application: Application) -> Mapping[str, str] | None:
    try:
        conf = server.conf(application)
    except (NotFoundError, RefusedError, ServerError) as error:  # damaged, or not ours to see
        log.warning("Passing over %s: %s", application.app_id, error)
        return None
    return tags_in(conf) if conf else None


def search_folder(
    criteria: ApplicationFilter, folder: str, options: StorageOptions | None
) -> list[ApplicationMatch]:
    listing = list_logs(folder, options, app_id=criteria.app_id, since_ms=_earliest_ms(criteria))
    matches = _matches(listing.logs, criteria, folder, options)
    if matches or not listing.is_partial:
        return matches
    # A log may be named unlike its application, so a search that fails lists it all now and then.
    key, now = (folder, criteria.key), time.time()
    listed = _LISTED_IN_FULL.get(key, lambda: now if criteria.app_id else 0) or 0
    if now < listed + _FULL_LISTING_SECONDS:
        return []
    logs = list_logs(folder, options).logs
    matches = _matches(logs, criteria, folder, options)
    if not matches:  # or the next poke would lose what only a full listing shows
        _LISTED_IN_FULL.set(key, now)
    return matches


def _matches(
    logs: list[EventLog], criteria: ApplicationFilter, folder: str, options: StorageOptions | None
) -> list[ApplicationMatch]:
    recent = _headers_of([each for each in logs if _may_hold(each, criteria)], folder)
    return [
        ApplicationMatch(
            application,
            not each.parts().in_progress,
            partial(_read, folder, each, options),
            tags,
            each.copied_ms,
        )
        for each, (application, tags) in recent
        if criteria.may_be(application) and criteria.fits_tags(tags)
    ]


def _earliest_ms(criteria: ApplicationFilter) -> int:
    return max((criteria.started_after_ms or 0) - CLOCK_SLACK_MS, 0)


def _may_hold(each: EventLog, criteria: ApplicationFilter) -> bool:
    if criteria.app_id:
        return each.name.startswith(criteria.app_id) or not NAMED_BY_SPARK.match(each.name)
    return each.modified_ms is None or each.modified_ms >= _earliest_ms(criteria)


def _headers_of(logs: list[EventLog], folder: str) -> list[tuple[EventLog, _Header]]:
    def remembered(each: EventLog) -> _Header | tuple[()] | None:
        return _HEADERS.get((folder, each.path, each.modified_ms), partial(_header, each))

    with ThreadPoolExecutor(_THREADS) as pool:  # an object store's time is all waiting
        headers = list(pool.map(remembered, logs))
    return [(each, header) for each, header in zip(logs, headers, strict=True) if header]


def _header(each: EventLog) -> _Header | tuple[()] | None:
    """Empty for what is no log at all, and None for what may yet become readable."""
    try:
        if header := read_header(each):
            return _Header(header.application, tags_in(header.conf))
    except (ConnectionError, TimeoutError):
        raise
    except (InputError, OSError) as error:  # as likely someone else's
        log.warning("Passing over %s: %s", each.name, redact(str(error)))
        if isinstance(error, OSError):
            return None
    return None if each.parts().in_progress or not each.modified_ms else ()


def _read(
    folder: str, found: EventLog, options: StorageOptions | None, *, live: bool = False
) -> Run:
    """Lists the folder anew, since Spark renames a log when its application ends."""
    path = found.path.removesuffix(".inprogress")
    with storage_errors(folder, options):
        for app_id in (found.name, None):  # the cheap listing first
            for each in list_logs(folder, options, app_id=app_id).logs:
                if each.path.removesuffix(".inprogress") == path:
                    return read_log(each, live=live)
    raise InputError(f"the log {found.name} was removed before it could be read")


def find_queries(
    criteria: ApplicationFilter, where: HistoryServer | str, options: StorageOptions | None
) -> ApplicationMatch | None:
    """Once a task's queries have shown up in an application, no other is looked at."""
    key = (where if isinstance(where, str) else where.url, criteria.key)
    narrowed = replace(criteria, app_id=criteria.app_id or _SERVED_BY.get(key))
    if isinstance(where, str):
        with storage_errors(where, options):
            match = next(filter(None, _queries_in_folder(narrowed, where, options)), None)
    else:
        oldest_first = sorted(_listed_on(narrowed, where), key=lambda each: each.started_ms or 0)
        looks = (_queries_on_server(where, each, narrowed) for each in oldest_first)
        match = next(filter(None, looks), None)
    if match:
        _SERVED_BY.set(key, match.app_id)
    return match


def _queries_in_folder(
    criteria: ApplicationFilter, folder: str, options: StorageOptions | None
) -> Iterator[ApplicationMatch | None]:
    logs = list_logs(folder, options, app_id=criteria.app_id).logs
    recent = _headers_of([each for each in logs if _may_hold(each, criteria)], folder)
    # A server is older than the jobs around it, and has no task's tags of its own.
    recent.sort(key=lambda pair: (TASK_TAG in pair[1].tags, pair[1].application.started_ms or 0))
    for each, header in chain(recent, _still_open(logs, criteria, folder)):
        if criteria.may_be(header.application):
            try:
                yield queries_in(each, criteria, folder)
            except (InputError, FileNotFoundError) as error:
                log.warning("Passing over %s: %s", each.name, redact(str(error)))


def _still_open(
    logs: list[EventLog], criteria: ApplicationFilter, folder: str
) -> Iterator[tuple[EventLog, _Header]]:
    """An open file's time stands still on HDFS, and a rolling log's folder's does anywhere."""
    old = [] if criteria.app_id else [each for each in logs if not _may_hold(each, criteria)]
    for each in sorted(old, key=lambda each: -(each.modified_ms or 0)):
        if not _IS_CLOSED.get((folder, each.path), partial(_is_closed, each)):
            yield from _headers_of([each], folder)


def _is_closed(each: EventLog) -> bool | None:
    try:
        return not each.parts().in_progress or None
    except (PermissionError, FileNotFoundError):
        return True


def queries_in(each: EventLog, criteria: ApplicationFilter, place: str) -> ApplicationMatch | None:
    queries = _follower((place, each.path.removesuffix(".inprogress")), criteria)
    queries.update(each)
    return _queries_match(queries, criteria)


def _queries_on_server(
    server: HistoryServer, application: Application, criteria: ApplicationFilter
) -> ApplicationMatch | None:
    """A server sends a log only whole, so it is fetched only when that can bring news."""
    page = server.page_of(application)
    queries, updated = _follower(page, criteria), server.last_updated_ms(application)
    is_final = queries.found and queries.is_whole(criteria.ended_ms) and criteria.ended_ms
    # The server notices that a log has grown only at its next scan.
    is_early = queries.read_at_ms < (criteria.ended_ms or 1) + SETTLE_MS
    if not is_final and (is_early or updated != _UPDATED.get((page, criteria.key))):
        try:
            with server.open_log(application) as each:
                queries.update(each)
        except (InputError, NotFoundError, ServerError) as error:
            if criteria.app_id:
                raise
            log.warning("Passing over %s: %s", application.app_id, error)
        _UPDATED.set((page, criteria.key), updated)
    return _queries_match(queries, criteria, page)


def _follower(place: Hashable, criteria: ApplicationFilter) -> TaskQueries:
    tags = {name: str(value) for name, value in criteria.tags.items()}
    key = (place, frozenset(tags.items()), criteria.started_after_ms)
    return cast(TaskQueries, _QUERIES.get(key, lambda: TaskQueries(tags, _earliest_ms(criteria))))


def _queries_match(
    queries: TaskQueries, criteria: ApplicationFilter, url: str | None = None
) -> ApplicationMatch | None:
    def read(*, live: bool = False) -> Run:
        run = queries.run(criteria.ended_ms, live=live)
        return replace(run, application=replace(run.application, url=url))

    if not queries.found:
        return None
    finished = queries.is_whole(criteria.ended_ms)
    return ApplicationMatch(queries.application(), finished, read, criteria.tags)
