"""The record of a cause. Each module of `rules/causes/` holds one, named CAUSE."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from airflow_skew.model.text import Text
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.stages.plans.stage_plan import StagePlan

# Families of fixes. `fixes/` says which fixes each holds, and when they apply.
FixFamily = Literal[
    "spread_key",
    "clean_values",
    "leave_one_partition",
    "shrink_join",
    "cheaper_join",
    "spread_explode",
    "trim_rows",
    "more_tasks",
    "split_input",
    "spread_slow_rows",
    "avoid_host",
    "resize_partitions",
    "restore_evidence",
    "by_signals",
]


class Diagnosis(NamedTuple):
    """What a cause's test found in a stage."""

    blamed: Sequence[int]  # positions in the stage's tasks, worst first
    evidence: tuple[Text, ...]
    plan: StagePlan | None = None  # when the fault is not at the stage's main operator
    sentence: Text | None = None  # in place of the cause's own, to be more exact
    columns: tuple[str, ...] = ()  # when those at fault are not the keys
    harmless: bool = False  # only `info`, however often it repeats


class Cause(NamedTuple):
    """A cause that blames no task. Its module has the function that makes its finding."""

    name: str
    fixes: tuple[FixFamily, ...]


class StageCause(NamedTuple):
    """A cause that blames some of a stage's tasks for the time that it lost."""

    name: str
    test: Callable[[StageStats], Diagnosis | None]
    # Completes "stage 18 lost 3 min to ...". A function, so that a healthy run loads no catalogue.
    sentence: Callable[[], Text]
    fixes: tuple[FixFamily, ...]
    order: int  # tests are tried from the lowest, and a stage gets the first that fits
    # Whose columns the finding names: the most uneven shuffle's, or a join's, hot on both sides.
    key: Literal["shuffle", "join"] | None = None
    has_hot_values: bool = False  # which are then looked for in the data
    overloads_task: bool = True  # so a blamed task that died makes the finding critical
    blames_machine: bool = False  # so its tasks would be shorter elsewhere, not only spread
