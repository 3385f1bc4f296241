"""Find an application by its id, its name or its Airflow tags, on a server or in a folder."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from airflow_skew.model.redact import redact
from airflow_skew.model.run import Run
from airflow_skew.model.stages import Application
from airflow_skew.stages.locate.match import ApplicationFilter, ApplicationMatch, choose_match
from airflow_skew.stages.locate.search import find_queries, queries_in, search_folder, search_server
from airflow_skew.stages.logs.read import choose_log, open_logs, read_run
from airflow_skew.stages.logs.run import read_header
from airflow_skew.stages.logs.storage import StorageOptions, entry_at, storage_errors
from airflow_skew.stages.server import HistoryServer

__all__ = ["ApplicationFilter", "ApplicationMatch", "application_at", "find_application"]


def find_application(
    criteria: ApplicationFilter,
    where: HistoryServer | str,
    *,
    storage_options: StorageOptions | None = None,
) -> ApplicationMatch | None:
    """None while there is no such application. Several that fit equally are an InputError."""
    place = redact(where) if isinstance(where, str) else where.url
    if criteria.shared:
        return find_queries(criteria, where, storage_options)
    if not isinstance(where, str):
        return choose_match(search_server(criteria, where), criteria, place)
    with storage_errors(where, storage_options):
        return choose_match(search_folder(criteria, where, storage_options), criteria, place)


def application_at(
    location: str,
    *,
    storage_options: StorageOptions | None = None,
    only: ApplicationFilter | None = None,
) -> ApplicationMatch | None:
    """The application whose log this is. None until Spark has begun to write it.

    With a shared filter in `only`, it is just that task's queries, and None until there is one.
    """
    # A single file carries this suffix until its application ends.
    final = location.removesuffix(".inprogress")
    for path in (f"{final}.inprogress", final):
        with (
            storage_errors(location, storage_options),
            suppress(FileNotFoundError),
            open_logs(entry_at(path, storage_options)) as logs,
        ):
            if not logs:
                continue
            each = choose_log(logs, None, redact(path))
            if only and only.shared:
                return queries_in(each, only, final)
            header, finished = read_header(each), not each.parts().in_progress
            # Reading a finished log that has no beginning will say what is wrong with it.
            application = header.application if header else Application(each.name, each.name)
            read = partial(_read_at, path, storage_options)
            match = ApplicationMatch(application, finished, read, copied_ms=each.copied_ms)
            return match if header or finished else None
    return None


def _read_at(path: str, options: StorageOptions | None, *, live: bool = False) -> Run:
    with storage_errors(path, options):
        try:
            entry_at(path, options)
        except FileNotFoundError:  # the application has ended since
            path = path.removesuffix(".inprogress")
    return read_run(path, storage_options=options, live=live)
