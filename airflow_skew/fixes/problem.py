"""What a fix may depend on, in one shape for findings from before and after a run."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from airflow_skew.fixes.join_step import JoinStep
from airflow_skew.fixes.snippets import InputRows, columns_in, lines, sql_head
from airflow_skew.model import Finding, KeyProfile, Report, StageProfile
from airflow_skew.model.keys import JoinProfile, TopValue
from airflow_skew.model.stages import Place, StageInput
from airflow_skew.model.values import MASKED, Value, ValueKind, kind_of, show_value
from airflow_skew.rules.causes import STAGE_CAUSES
from airflow_skew.spark import joins
from airflow_skew.spark.joins import Side
from airflow_skew.spark.quoting import sql_literal
from airflow_skew.spark.settings import (
    COALESCE,
    DRIVER_MEMORY,
    SHUFFLE_PARTITIONS,
    Conf,
    default_of,
)
from airflow_skew.spark.sizing import broadcast_limit, salt_factor, usual_partition
from airflow_skew.spark.table_formats import target_side
from airflow_skew.spark.versions import NEWEST, Version, version_of

_DEFAULT_PARTITIONS = default_of(SHUFFLE_PARTITIONS)
_MAX_VALUES = 20  # more make a snippet unreadable; the helpers then find them at run time
_PLANNERS_OWN = re.compile(r"_(w|we|groupingexpression|extract_\w+|common_expr_)\d*|pythonUDF\d+")


@dataclass(frozen=True)
class HotKey:
    value: Value
    literals: tuple[str, ...]  # SQL, one for each column of the key
    kind: ValueKind
    rows: int
    factor: int  # the pieces to cut it into


@dataclass(frozen=True)
class Problem:
    finding: Finding
    operation: str | None  # None before a run, when the user did not say
    data: InputRows  # the skewed rows
    partitions: int
    join: JoinStep | None = None
    values: tuple[HotKey, ...] = ()  # hottest first; empty when unknown, masked or cut
    largest_bytes: float | None = None  # of the shuffle's partitions
    total_bytes: float | None = None
    stage: StageProfile | None = None
    spark_version: Version | None = None  # None before a run
    conf: Conf = field(default_factory=Conf)
    writer: StageProfile | None = None  # the stage that wrote the skewed shuffle
    upstream: tuple[StageProfile, ...] = ()  # all the stages that made this one's inputs

    @property
    def place(self) -> Place:
        return (self.stage and self.stage.place) or Place("other")

    @property
    def cores(self) -> int:
        return max(self.stage.cores, 1) if self.stage else 1

    @property
    def is_rdd(self) -> bool:
        return self.stage is not None and self.place.execution_id is None

    @property
    def by_user(self) -> bool:
        return any(shuffle.by_user for shuffle in self.place.inputs)

    @property
    def is_coalesced(self) -> bool:
        regrouped = any(shuffle.regrouped for shuffle in self.place.inputs)
        return regrouped and bool(self.conf.value(COALESCE))

    @property
    def is_bucketed(self) -> bool:
        return any(part.bucketed and part.heaviest for part in self.place.inputs)

    @property
    def is_stream(self) -> bool:
        """Not inside foreachBatch, where a micro-batch is an ordinary DataFrame."""
        return any(part.streaming for part in self.place.inputs)

    @property
    def is_shuffled(self) -> bool:
        """Of a join: its sides meet by key, and not by a broadcast or in a nested loop."""
        return not re.search("Broadcast|Cartesian", self.place.operator or "")

    @property
    def gathers_keys(self) -> bool:
        """Whether the step would undo a repartition that came before it."""
        return self.operation in ("join", "window", "aggregate") and self.is_shuffled

    @property
    def is_table_write(self) -> bool:
        """The last shuffle before an Iceberg or Delta table is written."""
        return bool(self.place.table_format) and self.operation in ("write", "repartition")

    @property
    def is_merge(self) -> bool:
        """A MERGE's own join, and not one in the query of its source."""
        if self.join is None or self.place.command != "merge":
            return False
        target = self.join.input(target_side(self.place.table_format, self.join.how))
        names = {
            re.split(r"[./]", name)[-1] for name in (*target.sources, self.place.target) if name
        }
        return len(names) <= 1

    @property
    def later_steps(self) -> tuple[str, ...]:
        """The operators that follow this one in its stage."""
        return self.place.plan_path[(self.place.plan_position or 0) + 1 :]

    @property
    def key(self) -> str:
        return ", ".join(self.data.keys or self.finding.columns) or "key"

    @property
    def dirty_values(self) -> list[HotKey]:
        return [value for value in self.values if value.kind != "business"]

    def pyspark(self, *body: str | None, imports: str | None = None) -> str:
        """A snippet in which `df` is the skewed rows."""
        return lines(imports and imports + "\n", self.data.in_python("df"), *body)

    def sql(self, *body: str | None) -> str:
        """A snippet in which `data.table()` is the skewed rows."""
        return lines(sql_head({self.data.table(): self.data}), *body)


def show_values(values: Sequence[HotKey]) -> str:
    shown = list(dict.fromkeys(show_value(None if v.kind == "null" else v.value) for v in values))
    return ", ".join(shown[:3]) + (", …" if shown[3:] else "")


def matches(keys: list[str], hot: HotKey) -> str:
    """A SQL condition that is never NULL. A key with one NULL part is as good as all NULL."""
    if hot.kind == "null":
        return " OR ".join(f"{key} IS NULL" for key in keys)
    return " AND ".join(f"{key} <=> {part}" for key, part in zip(keys, hot.literals, strict=True))


def matches_any(keys: list[str], values: Sequence[HotKey]) -> str:
    return " OR ".join(dict.fromkeys(matches(keys, hot) for hot in values))


def python_values(values: Sequence[HotKey]) -> list[object] | None:
    """As the helpers take them. None when one is binary, which a report holds as hex."""
    if not values or any(part.startswith("unhex(") for hot in values for part in hot.literals):
        return None
    return [tuple(hot.value) if len(hot.literals) > 1 else hot.value for hot in values]


def problem_of(finding: Finding, report: Report) -> Problem:
    profile, stage = report.profile_of(finding), report.stage_of(finding)
    place = stage and stage.place
    if stage and place and report.masked and (place.join_condition or place.late_filter):
        stage = replace(stage, place=replace(place, is_sql=False))  # they may quote key values
    version = version_of(report.application.spark_version) if report.application else None
    if stage:
        problem = _of_stage(finding, stage, Conf(stage.settings, version or NEWEST), report.stages)
    else:
        problem = _of_key_check(finding, profile, report.join)
    return replace(problem, values=_hot_values(problem, profile), spark_version=version)


def can_paste(place: Place, *expressions: str) -> bool:
    """Whether they are SQL over columns that the job itself has."""
    names = (name for sql in expressions for name in columns_in(sql))
    return place.is_sql and not any(map(_PLANNERS_OWN.fullmatch, names))


def _of_key_check(
    finding: Finding, profile: KeyProfile | None, measured: JoinProfile | None
) -> Problem:
    if profile is None:
        return Problem(finding, None, InputRows(), _DEFAULT_PARTITIONS)
    forecast, data = profile.forecast, _checked_rows(profile)
    operation = forecast.operation if forecast else None
    join = None
    sides = (
        [(side.source, side.key) for side in (measured.left, measured.right)] if measured else []
    )
    if measured and (profile.source, profile.key) in sides:
        operation, join = "join", _measured_join(measured, finding)
    elif operation in (None, "join"):
        join = JoinStep("left", data, InputRows(profile.columns), "left", assumed=True)
    return Problem(
        finding,
        operation,
        data,
        forecast.partitions if forecast else _DEFAULT_PARTITIONS,
        join,
        largest_bytes=forecast.largest_bytes if forecast else None,
        total_bytes=profile.row_bytes and profile.row_bytes * profile.rows,
    )


def _checked_rows(profile: KeyProfile, size: int | None = None) -> InputRows:
    rows, where = InputRows(profile.columns, (profile.source,), size), profile.where
    # A comment in the filter would swallow what follows it, and a masked filter is no SQL.
    if not where or not rows.source_name or re.search(r"--|/\*|[{;]", where) or MASKED in where:
        return rows
    return replace(rows, query=f"SELECT * FROM {rows.source_name} WHERE {where}")


def _measured_join(join: JoinProfile, finding: Finding) -> JoinStep:
    side = finding.side or "left"
    hot = [value for value in join.values if value.value in finding.hot_values]
    matching = [value for value in hot if kind_of(value.value) != "null"]
    return JoinStep(
        join.how,
        _checked_rows(join.left, join.left_bytes),
        _checked_rows(join.right, join.right_bytes),
        side,
        small_side=join.broadcastable,
        casts=tuple(cast for cast in join.casts if cast.side == side),
        most_matches=max((min(v.left_rows, v.right_rows) for v in matching), default=0),
    )


def _of_stage(
    finding: Finding, stage: StageProfile, conf: Conf, stages: Sequence[StageProfile]
) -> Problem:
    place = stage.place or Place("other")
    heaviest = max(
        place.inputs, key=lambda i: (i.heaviest, i.rows or 0), default=StageInput("scan")
    )
    join = None
    if place.operation == "join" and place.execution_id is not None:
        join = _planned_join(place, finding.side or _busy_side(finding, place, heaviest), conf)
    query = next((part.query for part in place.inputs if part.query), None)
    by_id: dict[int | None, StageProfile] = {each.stage_id: each for each in stages}
    read = stage.shuffle_read_bytes
    sizes: list[float] = [*(task.bytes for task in stage.hot_tasks), read.max if read else 0]
    partitions = heaviest.partitions or stage.tasks or _DEFAULT_PARTITIONS
    if heaviest.bucketed:  # nothing was shuffled: a fix would, so go by the files' size
        rows = max((task.records for task in stage.hot_tasks), default=0)
        sizes = [(heaviest.bytes or 0) * min(rows / (heaviest.rows or 1), 1)]
        partitions = conf.value(SHUFFLE_PARTITIONS)
    # A task that died or still runs has read only part of its partition. That is enough to set
    # limits by when they are known to be too high, but it does not show that they are.
    measured = stage.state == "succeeded" or finding.aqe == "below_threshold"
    return Problem(
        finding,
        place.operation,
        join.input(join.side) if join else replace(_input(place, [heaviest]), query=query),
        partitions,
        join,
        largest_bytes=(max(sizes) or None) if measured else None,
        total_bytes=read.total if read and read.total else heaviest.bytes,
        stage=stage,
        conf=conf,
        writer=by_id.get(heaviest.stage_id),
        upstream=_upstream(stage, by_id),
    )


def _upstream(
    stage: StageProfile, by_id: Mapping[int | None, StageProfile]
) -> tuple[StageProfile, ...]:
    found: dict[int, StageProfile] = {}
    waiting = [stage]
    while waiting:
        place = waiting.pop().place
        for part in place.inputs if place else ():
            if (writer := by_id.get(part.stage_id)) and writer.stage_id not in found:
                found[writer.stage_id] = writer
                waiting.append(writer)
    return tuple(found.values())


def _is_hot_on_both_sides(finding: Finding) -> bool:
    cause = STAGE_CAUSES.get(finding.cause)
    return cause is not None and cause.key == "join"


def _built_side(place: Place) -> Side | None:
    return next((i.side for i in place.inputs if i.kind == "broadcast" and i.side), None)


def _busy_side(finding: Finding, place: Place, heaviest: StageInput) -> Side:
    if built := _built_side(place):
        return joins.other_side(built)
    if _is_hot_on_both_sides(finding):  # so cut the side that can be cut
        return "right" if place.join_type == "RightOuter" else "left"
    return heaviest.side or "left"


def _planned_join(place: Place, side: Side, conf: Conf) -> JoinStep:
    left, right = (_input(place, [i for i in place.inputs if i.side == s]) for s in joins.SIDES)
    condition = place.join_condition
    names = columns_in(condition or "")
    shared = set(columns_in(" , ".join(left.keys))) & set(columns_in(" , ".join(right.keys)))
    # Without its sides, a condition such as `ts < ts` cannot be written back.
    is_sided = len(set(names)) < len(names) or not shared.isdisjoint(names)
    if place.sided_condition and (is_sided or place.condition_kind in ("or", "range")):
        condition, is_sided = place.sided_condition, True
    can_write = can_paste(place, *names) and not (is_sided and not place.sided_condition)
    if len(left.keys) != len(right.keys) or not can_write:
        left, right = replace(left, keys=()), replace(right, keys=())
    is_nested_loop = place.operator in ("BroadcastNestedLoopJoin", "CartesianProduct")
    join = JoinStep(
        joins.join_type(place.join_type),
        left,
        right,
        side,
        condition,
        built_side=_built_side(place),
        is_sided=is_sided and can_write,
        is_keyless=is_nested_loop and can_write and condition is not None,
    )
    other = join.input(join.other_side)
    fits = other.bytes is not None and other.bytes <= broadcast_limit(conf.value(DRIVER_MEMORY))
    return replace(join, small_side=join.other_side if fits and not other.is_stream else None)


def _input(place: Place, parts: Sequence[StageInput]) -> InputRows:
    """A join's side has several parts when other joins or a union run in the same stage."""
    if not parts:
        return InputRows()
    main = max(parts, key=lambda part: (part.heaviest, part.kind == "hash"))
    return InputRows(
        keys=main.keys if can_paste(place, *main.keys) else (),
        sources=tuple(dict.fromkeys(source for part in parts for source in part.sources)),
        # A scan's size is that of its compressed files, which says too little about memory.
        bytes=main.bytes if len(parts) == 1 and main.kind != "scan" else None,
        format=main.format,
        is_stream=any(part.streaming for part in parts),
        query=next((part.query for part in parts if part.query), None),
        is_derived=place.operation != "scan",
    )


def _hot_values(problem: Problem, profile: KeyProfile | None) -> tuple[HotKey, ...]:
    """All of the finding's hot values, or none: a fix for some would leave the skew in place."""
    finding, width = problem.finding, len(problem.data.keys)
    if profile is None or len(profile.types) != width:
        return ()
    known = [top for top in profile.top if top.whole and top.value in finding.hot_values]
    if not known or len(known) < len(finding.hot_values) or len(known) > _MAX_VALUES:
        return ()
    usual = usual_partition(profile.rows - sum(top.rows for top in known), problem.partitions)
    try:
        return tuple(_hot_value(problem, top, profile.types, usual) for top in known)
    except ValueError:  # a type that has no literal
        return ()


def _hot_value(problem: Problem, top: TopValue, types: Sequence[str], usual_rows: float) -> HotKey:
    parts = top.value if len(types) > 1 else [top.value]
    literals = tuple(map(sql_literal, parts, types))
    # Then the work is in the pairs of rows, not in the rows.
    work = top.rows**2 if _is_hot_on_both_sides(problem.finding) else top.rows
    factor = max(2, salt_factor(work, usual_rows, problem.partitions))
    return HotKey(top.value, literals, top.kind, top.rows, factor)
