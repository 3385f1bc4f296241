"""Decide which values a run proves to be its hot keys, and write them into the finding.

Being frequent in the table is not proof: the table may have changed since, or a join or a filter
may have dropped the value before the shuffle. Without proof a finding gets a suspicion, and a
query to settle it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from airflow_skew.model import Finding, KeyProfile, StageProfile
from airflow_skew.model.keys import TopValue
from airflow_skew.model.run import TaskState
from airflow_skew.model.text import Text, joined, show_count, show_share, tr, tr_in, verbatim
from airflow_skew.model.values import MASKED, Value, show_value
from airflow_skew.rules.failures import one_attempt_each
from airflow_skew.rules.plan_masking import is_free_of_literals
from airflow_skew.rules.sample import Sorted
from airflow_skew.spark.hashing import spark_hash
from airflow_skew.spark.quoting import sql_string
from airflow_skew.stages.lineage import Lineage
from airflow_skew.stages.plans.nodes import has_transform
from airflow_skew.stages.plans.scans import bucket_count
from airflow_skew.stages.plans.stage_plan import StagePlan

_SLACK = 1.02
_SAME_TOTAL = 0.05
_MANY_PAIRS = 1_000_000
_NOTED_VALUES = 3
_PLACEHOLDERS: dict[str | None, tuple[Value, ...]] = {
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), (0, -1)),
    "string": (
        "",
        "0",
        "-1",
        "unknown",
        "N/A",
        "null",
        "未知",
        "00000000-0000-0000-0000-000000000000",
    ),
    "date": ("1970-01-01",),
}
# A business value shares a suspect's partition by chance: past these odds, naming one is noise.
_MAX_CHANCE = 0.25

_Pair = tuple[TopValue, TopValue]  # one value, as a join's left and right sides have it


class HotTask(NamedTuple):
    partition: int | None  # None once AQE has merged or split partitions
    records: int
    byte_share: float
    finished: bool  # otherwise it died or still runs, and had more to read


class ShuffleLoad(NamedTuple):
    """What a stage's tasks read from the shuffle that holds the hot key."""

    hot: tuple[HotTask, ...]
    partitions: int | None  # of a hash shuffle
    usual_records: float  # the median of the other tasks
    most_other_records: int
    shuffled_records: int | None
    split: bool  # by AQE, so that one value spans several tasks


def load_of(plan: StagePlan, profile: StageProfile) -> ShuffleLoad:
    """Of the stage's most uneven shuffle, or of its bucketed scan: buckets use the same hash."""
    stage, tasks, shuffle = plan.stage, plan.stage.tasks, plan.heaviest
    if shuffle:
        records = shuffle.rows_by_task or tasks.shuffle_read_records
        by_key = shuffle.partitioning.kind == "hash" and not has_transform(shuffle.step.node)
        hashed = shuffle.partitioning.partitions if by_key else None
        reading, written = shuffle.reading, shuffle.written("shuffle records written")
    else:
        scan = plan.bucketed
        records = (scan and plan.rows_by_task(scan)) or tasks.input_records
        hashed = bucket_count(scan.node) if scan else None
        reading, written = "", plan.output_rows(scan.node) if scan else None
    succeeded = TaskState.SUCCEEDED
    # The attempt that succeeded, or else the one that got furthest.
    positions = one_attempt_each(tasks, lambda p: (tasks.state[p] == succeeded, records[p]))
    total_bytes = sum(size for p in positions if (size := tasks.shuffle_read_bytes[p]) > 0) or 1

    def partition(position: int) -> int | None:
        # A union numbers the tasks of all its branches in one row.
        if reading or not hashed or (plan.is_union and stage.planned_tasks != hashed):
            return None
        if tasks.partition[position] >= 0:
            return tasks.partition[position]
        # Before Spark 3.3 there is only the index, and a retried stage numbers its tasks anew.
        return tasks.index[position] if stage.planned_tasks == hashed else None

    indexes = dict.fromkeys(span.index for span in profile.hot_tasks)
    blamed = {tasks.index[p]: p for p in positions if tasks.index[p] in indexes}
    hot = tuple(
        HotTask(
            partition(p),
            max(records[p], 0),
            tasks.shuffle_read_bytes[p] / total_bytes,
            tasks.state[p] == succeeded,
        )
        for p in map(blamed.__getitem__, indexes)
    )
    others = Sorted(
        records[p]
        for p in positions
        if tasks.state[p] == succeeded and tasks.index[p] not in blamed
    )
    last = others.count - 1
    usual = (others[last // 2] + others[others.count // 2]) / 2
    if not others.count:
        usual = (written or 0) / max(stage.planned_tasks, 1)
    return ShuffleLoad(hot, hashed, usual, others[last], written, "skewed" in reading)


def of_union(profiles: Sequence[KeyProfile]) -> KeyProfile:
    """One profile of a union's rows. A value that a branch does not list is rare there."""
    first, total = profiles[0], sum(profile.rows for profile in profiles)
    if len(profiles) == 1 or not total:
        return first
    merged: dict[str, TopValue] = {}
    for profile in profiles:
        for top in profile.top:
            weight, name = profile.rows / total, repr(top.value)
            so_far = merged.get(name) or replace(top, share=0, share_low=0, share_high=0, rows=0)
            merged[name] = replace(
                so_far,
                share=so_far.share + top.share * weight,
                share_low=so_far.share_low + top.share_low * weight,
                share_high=so_far.share_high + top.share_high * weight,
                rows=so_far.rows + top.rows,
                similar_to=None,
            )
    ranked = sorted(merged.values(), key=lambda top: -top.rows)[: max(len(p.top) for p in profiles)]
    # The branch with the most of the hottest value is where to look first.
    main = max(profiles, key=lambda p: sum(t.rows for t in p.top if t.value == ranked[0].value))
    return replace(
        first,
        source=" + ".join(dict.fromkeys(profile.source for profile in (main, *profiles))),
        rows=total,
        head_share=ranked[0].share,
        head_share_low=ranked[0].share_low,
        head_share_high=ranked[0].share_high,
        null_share=sum((profile.null_share or 0) * profile.rows for profile in profiles) / total,
        skew_coefficient=None,
        distinct_values=max(profile.distinct_values for profile in profiles),
        top=tuple(ranked),
        scan=next((p.scan for p in profiles if p.scan.method != "exact"), first.scan),
    )


def whole_lineage(branches: Sequence[Lineage]) -> Lineage:
    """The first branch of a union, with what holds of them all."""
    return replace(
        branches[0],
        complete=all(branch.complete for branch in branches),
        aggregated=any(branch.aggregated for branch in branches),
        nullable=any(branch.nullable for branch in branches),
    )


def confirmed_values(profile: KeyProfile, lineage: Lineage, load: ShuffleLoad) -> list[TopValue]:
    """Largest first; empty when the run proves none."""
    if not lineage.nullable:  # an upstream check saw NULLs that the job has filtered out
        profile = replace(profile, top=tuple(v for v in profile.top if v.kind != "null"))
    if lineage.aggregated:
        same_rows = lineage.complete
    else:
        shuffled = load.shuffled_records or profile.rows
        same_rows = lineage.complete and abs(profile.rows - shuffled) <= _SAME_TOTAL * shuffled
    found: list[TopValue] = []
    by_size: list[TopValue] = []
    for task in load.hot:
        if task.partition is not None and all(v.spark_hash is not None for v in profile.top):
            found += _landing(task, profile, lineage, load)
        elif has_same_filters(profile, lineage):
            fitting = [v for v in profile.top if _fits(v, task, profile, lineage, load, same_rows)]
            # In the job's own rows, any value of that size is hot, whichever task had it.
            by_size += [v for v in fitting if v not in by_size][: 1 if same_rows else None]
    if len(by_size) <= len(load.hot):  # otherwise nothing tells the candidates apart
        found += by_size
    return [value for value in profile.top if value in found]


def has_same_filters(profile: KeyProfile, lineage: Lineage) -> bool:
    """Another day or region can have as many rows, and another value just as hot."""
    return _conditions(profile.where) == _conditions(lineage.source.where)


def _conditions(where: str | None) -> set[str]:
    """Alike as a user types them and as a plan prints them, with its added NULL guards."""
    dated = re.sub(r"IF\(typeof\(\S+\) = 'date', ('.*?'), '\d+'\)|\bDATE (?=')", r"\1", where or "")
    tests = re.split(r"\s+and\s+", dated, flags=re.IGNORECASE)
    return {re.sub(r"[\s()'`]", "", t) for t in tests if t and not t.startswith("isnotnull(")}


def _landing(
    task: HotTask, profile: KeyProfile, lineage: Lineage, load: ShuffleLoad
) -> list[TopValue]:
    """The values whose hash lands in the task's partition, if they are what fills it."""
    there = [
        v for v in profile.top if (v.spark_hash or 0) % (load.partitions or 1) == task.partition
    ]
    if not task.finished:
        even_share = 1 / (load.partitions or 1)
        return [value for value in there if value.share_low >= min(2 * even_share, 0.3)]
    if lineage.aggregated:
        excess = task.byte_share
    else:
        excess = max(task.records - load.usual_records, task.records / 2) / max(profile.rows, 1)
    large = [value for value in there if value.share >= 0.15 * excess]
    return large if sum(value.share for value in large) >= 0.5 * excess else []


def _fits(
    value: TopValue,
    task: HotTask,
    profile: KeyProfile,
    lineage: Lineage,
    load: ShuffleLoad,
    same_rows: bool,
) -> bool:
    """Whether the value's row count alone explains the task."""
    if lineage.aggregated:
        return (
            same_rows and task.finished and 0.6 <= value.share / max(task.byte_share, 1e-9) <= 1.5
        )
    fewest, most = value.share_low * profile.rows, value.share_high * profile.rows
    if not task.finished:  # a value too large for any task that finished must be in this one
        return same_rows and fewest > max(load.most_other_records, 2 * load.usual_records)
    excess = task.records - load.usual_records
    if excess < 0.2 * task.records:  # hot in bytes, of which a row count proves nothing
        return False
    if fewest > _SLACK * task.records and not (load.split and same_rows):
        return False
    if same_rows:
        return value.rows >= max(0.5 * excess, 0.3 * task.records)
    return most >= max(0.9 * excess, 0.6 * task.records) and most <= 1.25 * task.records


def exploding_value(left: KeyProfile, right: KeyProfile, most_output_rows: int) -> _Pair | None:
    """The value, as each side has it, whose pairs of rows are the largest task's output."""
    least, most = 0.5 * most_output_rows, 1.25 * most_output_rows
    pairs = [pair for pair in _pairs(left, right) if least <= _product(pair) <= most]
    return pairs[0] if len(pairs) == 1 else None


def compared_value(left: KeyProfile, right: KeyProfile, load: ShuffleLoad) -> _Pair | None:
    """The value with far more pairs of rows to compare than any other, if the slow task had it."""
    pairs = sorted(_pairs(left, right), key=_product, reverse=True)
    if not pairs or not load.hot or _product(pairs[0]) < _MANY_PAIRS:
        return None
    task, (value, _) = load.hot[0], pairs[0]
    if task.partition is not None and load.partitions and value.spark_hash is not None:
        return pairs[0] if value.spark_hash % load.partitions == task.partition else None
    alone = all(10 * _product(other) <= _product(pairs[0]) for other in pairs[1:])
    return pairs[0] if alone and min(each.rows for each in pairs[0]) <= task.records else None


def _pairs(left: KeyProfile, right: KeyProfile) -> list[_Pair]:
    return [
        (one, other)
        for one in left.top
        for other in right.top
        if one.whole and one.kind != "null"
        if (one.value, one.spark_hash) == (other.value, other.spark_hash)
    ]


def _product(pair: _Pair) -> int:
    return pair[0].rows * pair[1].rows


def named(finding: Finding, profile: KeyProfile, values: Sequence[TopValue]) -> Finding:
    notes = [_value_note(profile, value) for value in values[:_NOTED_VALUES]]
    if rest := len(values[_NOTED_VALUES:]):
        notes.append(tr_in("values", "and {count} more", count=rest))
    return _with_values(finding, profile, values, joined(notes, "; "))


def named_pair(finding: Finding, profile: KeyProfile, left: TopValue, right: TopValue) -> Finding:
    rows = f"{show_count(left.rows)} × {show_count(right.rows)}"
    note = tr("{subject}: {rows} rows", subject=_subject(profile, left), rows=rows)
    return _with_values(finding, profile, [left], note)


def not_named(reason: Text) -> Text:
    return tr("not named: {reason}", reason=reason)


def unnamed(
    finding: Finding,
    reason: Text,
    branches: Sequence[Lineage],
    load: ShuffleLoad,
    *,
    mask_values: bool,
) -> Finding:
    lineage = whole_lineage(branches) if branches else None
    suspected = [MASKED if mask_values and v is not None else v for v in _suspects(lineage, load)]
    note = not_named(reason)
    if suspected:
        values = verbatim(show_value(suspected[0]))
        for value in suspected[1:]:
            values = tr("{first} or {second}", first=values, second=show_value(value))
        note = tr(
            "{note}. A suspicion only: partition {number} of {partitions} is where {values} "
            "would land",
            note=note,
            number=load.hot[0].partition,
            partitions=load.partitions,
            values=values,
        )
    if mask_values:  # the job's filters can quote key values
        branches = [replace(b, source=replace(b.source, where=None)) for b in branches]
    can_show = not mask_values or all(map(is_free_of_literals, branches))
    query = _top_values_query(branches) if branches and can_show else None
    return replace(finding, key_note=note, key_query=query, suspected_values=tuple(suspected))


def _with_values(
    finding: Finding, profile: KeyProfile, values: Sequence[TopValue], note: Text
) -> Finding:
    hot_values = tuple(value.value for value in values)
    return replace(
        finding, source=profile.source, key=profile.key, hot_values=hot_values, key_note=note
    )


def _subject(profile: KeyProfile, value: TopValue) -> Text:
    key = f"({profile.key})" if len(profile.columns) > 1 else profile.key
    text = f"{key} IS NULL" if value.value is None else f"{key} = {show_value(value.value)}"
    return verbatim(text) + (tr(", a placeholder") if value.kind == "placeholder" else "")


def _value_note(profile: KeyProfile, value: TopValue) -> Text:
    return tr(
        "{subject}: {share} of rows ({about}{rows})",
        subject=_subject(profile, value),
        share=show_share(value.share),
        about="" if profile.scan.method == "exact" else tr("about "),
        rows=show_count(value.rows),
    )


def _suspects(lineage: Lineage | None, load: ShuffleLoad) -> list[Value]:
    """NULL and the usual placeholders that hash to the hottest task's partition."""
    if not load.hot or load.hot[0].partition is None or not load.partitions:
        return []
    kind = lineage.types[0] if lineage and len(lineage.types) == 1 else None
    nulls = (None,) if lineage is None or lineage.nullable else ()
    candidates = (*nulls, *_PLACEHOLDERS.get(kind, ()))[: int(_MAX_CHANCE * load.partitions)]
    partition = load.hot[0].partition
    return [v for v in candidates if spark_hash(v, kind or "") % load.partitions == partition]


def _top_values_query(branches: Sequence[Lineage]) -> str:
    views, selects = [], []
    for number, lineage in enumerate(branches):
        source, table = lineage.source, lineage.source.location or ""
        if source.format:
            options = {"path": table, **source.options}
            listed = ", ".join(f"{name} {sql_string(v)}" for name, v in options.items())
            table = f"skewed_source{number or ''}"
            view = f"CREATE OR REPLACE TEMPORARY VIEW {table} USING {source.format}"
            views.append(f"{view} OPTIONS ({listed});\n")
        elif version := source.options.get("versionAsOf"):
            table += f" VERSION AS OF {version if version.isdecimal() else sql_string(version)}"
        for generator in source.generators:
            table = f"(SELECT *, {generator} FROM {table})"
        where = f" WHERE {source.where}" if source.where else ""
        selects.append((", ".join(lineage.columns), f"{table}{where}"))
    columns, rows = selects[0]
    if len(selects) > 1:
        columns = ", ".join(f"key_{number + 1}" for number in range(len(branches[0].columns)))
        union = " UNION ALL ".join(f"SELECT {keys} FROM {table}" for keys, table in selects)
        rows = f"({union}) AS all_rows({columns})"
    positions = ", ".join(str(number + 1) for number in range(len(branches[0].columns)))
    return (
        f"{''.join(views)}SELECT {columns}, count(*) AS row_count FROM {rows} "
        f"GROUP BY {positions} ORDER BY row_count DESC LIMIT 10"
    )
