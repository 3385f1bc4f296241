"""A scan's ranking, on one screen."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_skew.model.fleet import Fleet, RecurringJob
from airflow_skew.model.text import Language, show_count, show_seconds, tr, tr_n
from airflow_skew.render import phrases
from airflow_skew.render.terminal.parts import (
    Line,
    headline,
    line,
    note,
    plain_text,
    print_lines,
    shorten,
    table,
)

_JOBS, _UNREADABLE = 15, 10
_WIDEST = 40


def print_fleet(fleet: Fleet, *, language: Language = "en") -> None:
    print_lines(_lines(fleet), language)


def fleet_text(fleet: Fleet) -> str:
    return plain_text(_lines(fleet))


def _lines(fleet: Fleet) -> Iterator[Line]:
    yield headline(fleet.status, phrases.fleet_headline(fleet))
    count = fleet.applications
    read = tr_n("{count} application", "{count} applications", count, count=show_count(count))
    period = phrases.fleet_period(fleet)
    yield note(fleet.location, " · ", read, f" · {period}" if period else "")
    if fleet.jobs:
        yield line()
        yield from _ranking(fleet.jobs[:_JOBS])
    if rest := len(fleet.jobs[_JOBS:]):
        yield note(tr("{rest} more jobs are in --json and --html", rest=show_count(rest)))
    if fleet.unreadable:
        yield line()
        yield line(tr("Not read ({count})", count=show_count(len(fleet.unreadable))), "bold")
        for each in fleet.unreadable[:_UNREADABLE]:
            yield line(f"  {each.log}: ") + line(each.reason)
    if rest := len(fleet.unreadable[_UNREADABLE:]):
        yield note(tr("{rest} more logs are in --json and --html", rest=show_count(rest)))


def _ranking(jobs: tuple[RecurringJob, ...]) -> Iterator[Line]:
    names = tr("|job|DAG and task|runs|time lost|idle core-hours|cause|key")
    rows = [
        (
            phrases.LEVELS[job.report.status],
            shorten(job.name, _WIDEST),
            shorten(phrases.job_task(job), _WIDEST) or "-",
            show_count(job.runs),
            show_seconds(job.seconds_lost) if job.seconds_lost else "-",
            phrases.core_hours(job.idle_core_hours),
            phrases.job_cause(job),
            shorten(phrases.job_key(job), _WIDEST),
        )
        for job in jobs
    ]
    header, *lines = table([names, *rows], "<<<>>><<")
    yield header
    for job, row in zip(jobs, lines, strict=True):
        yield row
        if fix := phrases.job_fix(job):
            yield note(" " * 12, tr("first fix: {title}", title=fix))
