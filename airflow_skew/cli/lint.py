"""`airflow-skew lint`."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow_skew.cli.output import progress
from airflow_skew.cli.review import Options, add_review_arguments, exit_code, finish, read_options
from airflow_skew.history import HistoryStore, configured_location
from airflow_skew.lint import Review, SourceFile
from airflow_skew.lint.conf import parse_version
from airflow_skew.lint.sql import SqlLinter
from airflow_skew.model import InputError, KeyProfile, UnavailableError
from airflow_skew.model.masking import mask_profile

_SUFFIXES = (".sql", ".hql")
_HISTORY_DAYS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="or a folder of them")
    change = parser.add_mutually_exclusive_group()
    change.add_argument("--diff", action="store_true", help="show the corrected SQL")
    change.add_argument("--fix", action="store_true", help="write the corrected SQL")
    parser.add_argument("--history-location", metavar="URL", help="(Airflow's own setting)")
    parser.add_argument("--dialect", choices=("spark", "hive"), help="(hive for .hql files)")
    parser.add_argument("--mask-values", action="store_true", help="show and write no key values")
    add_review_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.diff and (arguments.json or arguments.github):
        raise InputError("--diff prints a patch, so it cannot go with --json or --github")
    options = read_options(arguments, "lint")
    try:
        profiles, faults = _profiles(options, masked=arguments.mask_values)
    except UnavailableError as error:
        profiles, faults = [], [str(error)]
    reviews = [replace(Review.of_unreadable("history", fault), files=0) for fault in faults]
    linter = SqlLinter(
        profiles,
        rules=options.rules,
        version=parse_version(options.get("spark-version")),
        dialect=options.get("dialect"),
    )
    for path in dict.fromkeys(_paths(arguments.files, options)):
        try:
            reviews.append(_review(path, linter, arguments))
        except InputError as error:
            reviews.append(Review.of_unreadable(str(path), error))
    if not arguments.diff:
        return finish(reviews, options, arguments)
    review = Review.of_all(reviews)
    for notice in review.notices:
        if not notice.fixable:
            progress(f"{notice.place}: no safe rewrite: {notice.finding.summary.en}")
    return exit_code(review, options)


def _review(path: Path, linter: SqlLinter, arguments: argparse.Namespace) -> Review:
    file = SourceFile.read(path)
    review = linter.review(file)
    if not (arguments.diff or arguments.fix) or not any(n.fixable for n in review.notices):
        return review
    fixed = linter.fix(file)
    if arguments.diff:
        sys.stdout.buffer.write(file.diff(fixed).encode("utf-8", "surrogateescape"))
        return review
    _write(path.resolve(), fixed.to_bytes())
    progress(f"fixed {path}")
    return linter.review(fixed)


def _profiles(
    options: Options, *, masked: bool
) -> tuple[list[tuple[KeyProfile, datetime]], list[str]]:
    """The stored profiles, and the newest documents that could not be read."""
    named = options.get("history-location")
    if named and "://" not in named and not Path(named).expanduser().is_dir():
        raise InputError(f"--history-location: there is no folder {named}")
    store = HistoryStore(named or configured_location())
    since = datetime.now(UTC).date() - timedelta(days=_HISTORY_DAYS)
    profiles = list(store.latest_profiles(since=since).values())
    if not profiles:
        progress(f"no key profiles in {store.location}: only rules that need none can fire")
    shown = [(mask_profile(profile) if masked else profile, at) for profile, at in profiles]
    return shown, store.newest_unreadable()


def _paths(named: list[Path], options: Options) -> Iterator[Path]:
    for path in named:
        found = [path]
        if path.is_dir():
            inside = (p for p in sorted(path.rglob("*")) if p.suffix.lower() in _SUFFIXES)
            found = [p for p in inside if p.is_file() and not _is_hidden(p.relative_to(path))]
        if not found:
            raise InputError(f"{path} holds no {' or '.join(_SUFFIXES)} file")
        yield from (each for each in found if not options.excludes(each))


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _write(path: Path, data: bytes) -> None:
    """All at once, so that a full disk cannot leave half a query."""
    if not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(data)
            shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
