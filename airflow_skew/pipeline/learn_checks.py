"""Learn what the daily DAG should check from the keys that jobs really shuffle on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from heapq import nlargest
from typing import Any

from airflow_skew.model import Report, StageProfile
from airflow_skew.model.fleet import KeyUse, RecurringJob
from airflow_skew.model.run import Run
from airflow_skew.stages.lineage import Lineage, LineageLostError, trace_key
from airflow_skew.stages.plans.expressions import split_list
from airflow_skew.stages.plans.stage_plan import StagePlans

MAX_TABLES = 100
_FEWEST_ROWS = 10_000  # a smaller table may be as uneven as it likes
_STAGES_TRACED = 20  # of a run, the costliest
_OLDEST_MOVING_DAYS = 100  # an older date in a filter is a constant
_DATE = re.compile(r"(?<![\d.])((?:19|20)\d\d)([-/]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?!\d)")
_DATE_PART = re.compile(r"\b(year|month|day)(\s*=\s*'?)(\d{1,4})\b", re.IGNORECASE)
_JINJA = re.compile(r"\{[{%#]")
_HEADER = """\
# The keys that your jobs shuffle on, the costliest first, as `airflow-skew scan` found them.
# Give this file to skew_checks_dag(). The day that a job read has become {{ ds }}.
"""


def key_uses(run: Run, report: Report) -> tuple[KeyUse, ...]:
    stages = {(stage.stage_id, stage.attempt): stage for stage in run.stages}
    blamed = {(finding.stage_id, finding.attempt) for finding in report.findings}
    keyed = [profile for profile in report.stages if _operation(profile)]
    plans, uses = StagePlans(run), []
    for profile in nlargest(_STAGES_TRACED, keyed, key=lambda p: (p.seconds_lost, p.seconds)):
        at = (profile.stage_id, profile.attempt)
        plan = plans.of(stages[at])
        for shuffle in plan.shuffles:
            # A key does no harm where each mapper has first reduced it to one row.
            if shuffle.partitioning.kind != "hash" or shuffle.combined:
                continue
            keys = shuffle.partitioning.keys
            lost = profile.seconds_lost if at in blamed and shuffle is plan.heaviest else 0.0
            with suppress(LineageLostError):
                for lineage in trace_key(shuffle.step.node, keys, plan.text):
                    if use := _use_of(lineage, profile, report):
                        uses.append(replace(use, seconds_lost=lost))
    return merged(uses)


def merged(uses: Iterable[KeyUse]) -> tuple[KeyUse, ...]:
    """One for each key. Only the conditions that every use had are kept."""
    by_key: dict[tuple[object, ...], KeyUse] = {}
    for use in uses:
        key = (use.source, use.columns, use.operation)
        if other := by_key.get(key):
            use = replace(
                use,
                conditions=_shared(other.conditions, use.conditions),
                seconds_lost=use.seconds_lost + other.seconds_lost,
                task_seconds=use.task_seconds + other.task_seconds,
            )
        by_key[key] = use
    return tuple(by_key.values())


def checks_file(jobs: Sequence[RecurringJob]) -> str | None:
    """The daily DAG's YAML. None if no key could be traced to a table."""
    import yaml

    owners: dict[str, dict[str, None]] = {}
    for job in jobs:
        for use in job.key_uses:
            owners.setdefault(use.source, {}).update(dict.fromkeys(job.owners))
    uses = merged(use for job in jobs for use in job.key_uses)
    tables: dict[tuple[object, ...], dict[str, Any]] = {}
    for use in sorted(uses, key=lambda use: (-use.seconds_lost, -use.task_seconds, use.source)):
        entry = {
            "source": use.source,
            "format": use.format,
            "reader_options": dict(use.options),
            "keys": [],
            "where": " AND ".join(use.conditions),
            "operation": use.operation,
            "min_rows": _FEWEST_ROWS,
            "owners": list(owners[use.source]),
        }
        table = tables.setdefault((use.source, use.conditions, use.operation), entry)
        table["keys"].append(list(use.columns) if len(use.columns) > 1 else use.columns[0])
    if not tables:
        return None
    listed = [{name: value for name, value in table.items() if value} for table in tables.values()]
    style: dict[str, Any] = {"default_flow_style": None, "allow_unicode": True, "width": 1000}
    text = yaml.safe_dump({"tables": listed[:MAX_TABLES]}, sort_keys=False, **style)
    rest = len(listed) - MAX_TABLES
    return _HEADER + text + (f"# {rest} cheaper ones were left out.\n" if rest > 0 else "")


def _shared(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    """Without any date a check would read the whole table, so then the first one's dates stay."""
    both = tuple(condition for condition in first if condition in second)
    dated = [[each for each in side if "{{" in each] for side in (both, first, second)]
    return both if dated[0] else (*both, *(dated[1] or dated[2]))


def _operation(profile: StageProfile) -> str | None:
    place = profile.place
    if place is None or place.execution_id is None or "Broadcast" in (place.operator or ""):
        return None
    if place.operation in ("join", "window", "aggregate"):
        return place.operation
    return "repartition" if any(each.by_user for each in place.inputs) else None


def _use_of(lineage: Lineage, profile: StageProfile, report: Report) -> KeyUse | None:
    source = lineage.source
    location = source.location or ""
    if lineage.aggregated or lineage.renamed or source.generators:  # not the table's own rows
        return None
    # These become templates, so what looks like Jinja in a log must not reach them.
    if _JINJA.search(" ".join([location, *lineage.columns])):
        return None
    conditions = [c for c in split_list(source.where or "", " AND ") if not _JINJA.search(c)]
    location, *conditions = dates_as_templates([location, *conditions], report)
    if report.masked:
        conditions = [c for c in conditions if "{{" in c or c.startswith("isnotnull(")]
    return KeyUse(
        location,
        lineage.columns,
        _operation(profile) or "",
        tuple(conditions),
        source.format,
        {k: v for k, v in source.options.items() if k != "versionAsOf"},  # not this run's snapshot
        task_seconds=profile.task_seconds.total if profile.task_seconds else 0.0,
    )


def dates_as_templates(texts: Sequence[str], report: Report) -> list[str]:
    """A run's path and conditions, with each date as its distance from `{{ ds }}`."""
    day = _day_read(texts, report)
    return [_templated(text, day) for text in texts]


def _day_read(texts: Sequence[str], report: Report) -> date:
    """The date that `{{ ds }}` stands for: the run's logical date, or the newest one read."""
    started_ms = (report.application and report.application.started_ms) or 0
    today = datetime.fromtimestamp(started_ms / 1000, UTC).date()
    read = [day for text in texts for day in _days_in(text) if day.year <= today.year + 1]
    newest = max(read, default=today)
    if report.origin and report.origin.logical_date:
        logical = date.fromisoformat(report.origin.logical_date[:10])
        if not read or abs((logical - newest).days) <= 31:
            return logical
    return newest


def _days_in(text: str) -> Iterator[date]:
    """The last day that a path or a condition lets through. A lower bound names none."""
    for found in _DATE.finditer(text):
        before = (
            text[: found.start()]
            .rstrip("' ")
            .removesuffix("DATE")
            .removesuffix("TIMESTAMP")
            .rstrip()
        )
        if (day := _date_of(found)) and not before.endswith((">", ">=")):
            yield day - timedelta(days=before.endswith("<"))


def _date_of(found: re.Match[str]) -> date | None:
    try:
        return date(int(found[1]), int(found[3]), int(found[4]))
    except ValueError:
        return None


def _templated(text: str, day: date) -> str:
    def whole(found: re.Match[str]) -> str:
        days = ((_date_of(found) or date.min) - day).days
        if abs(days) > _OLDEST_MOVING_DAYS:
            return found[0]
        if not days and found[2] != "/":
            return "{{ ds }}" if found[2] else "{{ ds_nodash }}"
        moved = f"macros.ds_add(ds, {days})" if days else "ds"
        spelt = "" if found[2] == "-" else f' | replace("-", "{found[2]}")'
        return f"{{{{ {moved}{spelt} }}}}"

    def part(found: re.Match[str]) -> str:
        digits = {"year": "ds[:4]", "month": "ds[5:7]", "day": "ds[8:]"}[found[1].lower()]
        unpadded = " | int" if len(found[3]) == 1 else ""
        return f"{found[1]}{found[2]}{{{{ {digits}{unpadded} }}}}"

    return _DATE_PART.sub(part, _DATE.sub(whole, text))
