"""Read from a run's tags what Airflow task ran it, or each of its queries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from airflow_skew.model.report import Origin
from airflow_skew.model.run import Run, Stage
from airflow_skew.model.tags import (
    DAG_TAG,
    LOGICAL_DATE_TAG,
    MAP_INDEX_TAG,
    OWNER_TAG,
    RUN_TAG,
    TAG_PREFIX,
    TASK_TAG,
    TRY_NUMBER_TAG,
)

_REDACTED = "*********(redacted)"


def tags_in(conf: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in conf.items() if key.startswith(TAG_PREFIX)}


def tags_of(run: Run) -> dict[str, str]:
    """Those that all of its queries share. A session's settings outrank the application's."""
    own = tags_in(run.conf)
    ran = {stage.execution_id for stage in run.stages}
    each = [own | tags_in(query.conf) for id_, query in run.executions.items() if id_ in ran]
    first, *others = each or [own]
    return {key: value for key, value in first.items() if all(o.get(key) == value for o in others)}


def origin_of(run: Run) -> Origin | None:
    """None without tags, and where Spark has redacted them or Airflow left them unrendered."""
    tags = {
        name: value
        for name, value in tags_of(run).items()
        if value != _REDACTED and "{{" not in value
    }
    if not (tags.get(DAG_TAG) and tags.get(TASK_TAG)):
        return None
    return Origin(
        tags[DAG_TAG],
        tags[TASK_TAG],
        tags.get(RUN_TAG, ""),
        map_index=tag_number(tags.get(MAP_INDEX_TAG), -1),
        try_number=tag_number(tags.get(TRY_NUMBER_TAG), 1),
        logical_date=_utc(tags.get(LOGICAL_DATE_TAG, "")),
        owners=tuple(filter(None, map(str.strip, tags.get(OWNER_TAG, "").split(",")))),
    )


def tag_number(value: str | None, default: int) -> int:
    return int(value) if value and value.isdecimal() and len(value) < 10 else default


def split_by_task(run: Run) -> list[Run]:
    """A run for each task that a shared application served, and one for what has no tags."""
    own = tags_in(run.conf)
    tags = {id_: frozenset((own | tags_in(e.conf)).items()) for id_, e in run.executions.items()}
    groups: defaultdict[frozenset, list[Stage]] = defaultdict(list)
    for stage in run.stages:
        id_ = -1 if stage.execution_id is None else stage.execution_id
        groups[tags.get(id_, frozenset(own.items()))].append(stage)
    queries = {tags[stage.execution_id] for stage in run.stages if stage.execution_id in tags}
    is_shared = len(queries) > 1 or (TASK_TAG not in own and run.application.state == "running")
    if not (is_shared and any(TASK_TAG in dict(each) for each in queries)):
        return [run]
    return [_part(run, stages) for stages in groups.values()]


def _part(run: Run, stages: list[Stage]) -> Run:
    ids = {stage.execution_id for stage in stages}
    is_busy = run.application.state == "running" and any(s.state == "running" for s in stages)
    application = replace(
        run.application,
        started_ms=stages[0].submitted_ms,
        ended_ms=max(stage.completed_ms or stage.submitted_ms for stage in stages),
        state="running" if is_busy else "failed" if stages[-1].state == "failed" else "succeeded",
    )
    executions = {id_: each for id_, each in run.executions.items() if id_ in ids}
    gaps = tuple(gap for gap in run.gaps if is_busy or gap.kind != "unfinished")
    return replace(
        run, application=application, stages=tuple(stages), executions=executions, gaps=gaps
    )


def _utc(time: str) -> str | None:
    try:
        parsed = datetime.fromisoformat(time)
    except ValueError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC).isoformat()
