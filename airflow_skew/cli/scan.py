"""`airflow-skew scan`: rank all the jobs in a log folder or on a History Server."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from airflow_skew.cli.output import EXIT_CODES, add_output_arguments, progress, write_file
from airflow_skew.cli.runs import add_reading_arguments, history_server
from airflow_skew.model.fleet import Fleet
from airflow_skew.model.stages import StageLimits
from airflow_skew.pipeline.learn_checks import checks_file
from airflow_skew.pipeline.scan import scan
from airflow_skew.pipeline.scan_cache import default_cache_path
from airflow_skew.pipeline.scan_logs import ScanOptions, usable_cores
from airflow_skew.stages.logs.storage import is_local


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "location", metavar="LOCATION", help="a log folder's path or URL, or a History Server's URL"
    )
    add(
        "--since",
        type=_since_ms,
        default=0,
        metavar="DATE",
        help="only applications that ended since then: 2026-03-01 (UTC), or 7d (default: all)",
    )
    add_reading_arguments(parser)
    add("--write-checks", metavar="FILE", help="write the daily DAG's list of tables and keys")
    add("--processes", type=_processes, metavar="N", help="default: one for each core")
    add("--no-cache", action="store_true", help="read every log again, and keep nothing")
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    where = arguments.location
    if where.startswith(("http://", "https://")):
        where = history_server(where, arguments)
    elif is_local(where):
        where = os.path.abspath(os.path.expanduser(where))
    limits = StageLimits(arguments.min_seconds_lost)
    progress("listing the logs")
    with scan(
        where,
        ScanOptions(limits, arguments.mask_values, since_ms=arguments.since),
        cache_path=None if arguments.no_cache else _cache_path(),
        processes=arguments.processes or usable_cores(),
        progress=_show_progress,
    ) as scanned:
        fleet = scanned.ranking()
    _show(fleet, arguments)
    if arguments.write_checks:
        _write_checks(fleet, Path(arguments.write_checks))
    return EXIT_CODES[fleet.status]


def _cache_path() -> Path | None:
    path = default_cache_path()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch()
    except OSError as error:  # as in a container without a home
        progress(f"this scan is not kept for the next: {path}: {error.strerror}")
        return None
    return path


def _show_progress(done: int, total: int, known: int) -> None:
    if done == 0:
        progress(f"{total:,} logs to read" + (f", {known:,} known from earlier" if known else ""))
    elif sys.stderr.isatty():
        print(f"\r{done:,} of {total:,}", end="\n" * (done == total), file=sys.stderr, flush=True)
    elif done * 10 // total > (done - 1) * 10 // total:
        progress(f"{done:,} of {total:,}")


def _show(fleet: Fleet, arguments: argparse.Namespace) -> None:
    if arguments.json:
        print(json.dumps(fleet.to_dict(), ensure_ascii=False))
    else:
        from airflow_skew.render.terminal.fleet import print_fleet

        print_fleet(fleet, language=arguments.language)
    if arguments.html:
        from airflow_skew.render.html.report import fleet_page

        write_file("--html", arguments.html, fleet_page(fleet, language=arguments.language))


def _write_checks(fleet: Fleet, path: Path) -> None:
    text = checks_file(fleet.jobs)
    if text is None:
        progress(f"{path} was not written: no shuffle key could be traced to a table")
        return
    if path.is_file() and path.read_bytes() not in (b"", text.encode()):  # it may have been edited
        names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        progress(f"the earlier file is now {path.rename(next(n for n in names if not n.exists()))}")
    write_file("--write-checks", path, text)
    progress(f"wrote {path}")


def _since_ms(text: str) -> int:
    try:
        if days := re.fullmatch(r"(\d{1,4})d", text):
            since = datetime.now(UTC) - timedelta(days=int(days[1]))
        else:
            since = datetime.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"write it as 2026-03-01, 2026-03-01T06:00+08:00 or 7d, not {text!r}"
        ) from None
    return max(int(since.replace(tzinfo=since.tzinfo or UTC).timestamp() * 1000), 0)


def _processes(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number, 1 or more, not {text!r}")
    return int(text)
