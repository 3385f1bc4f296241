"""What a Spark application did: its stages, tasks, executors and query plans."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, Optional

from airflow_skew.model.stages import Application, StageState
from airflow_skew.model.text import Text


class TaskState(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    KILLED = 2
    RUNNING = 3


def _column() -> array[int]:
    return array("q")


@dataclass(frozen=True)
class Tasks:
    """One position for each task attempt. Columns keep a million tasks small. -1 is unknown."""

    state: array[int] = field(default_factory=_column)
    index: array[int] = field(default_factory=_column)  # shared by a task's attempts
    partition: array[int] = field(default_factory=_column)
    speculative: array[int] = field(default_factory=_column)
    executor: array[int] = field(default_factory=_column)  # a position in Run.executors
    launched_ms: array[int] = field(default_factory=_column)
    duration_ms: array[int] = field(default_factory=_column)  # so far, for a running task
    run_ms: array[int] = field(default_factory=_column)  # executor run time
    cpu_ms: array[int] = field(default_factory=_column)
    gc_ms: array[int] = field(default_factory=_column)
    input_records: array[int] = field(default_factory=_column)
    input_bytes: array[int] = field(default_factory=_column)
    shuffle_read_records: array[int] = field(default_factory=_column)
    shuffle_read_bytes: array[int] = field(default_factory=_column)
    shuffle_write_records: array[int] = field(default_factory=_column)
    shuffle_write_bytes: array[int] = field(default_factory=_column)
    output_records: array[int] = field(default_factory=_column)
    spilled_bytes: array[int] = field(default_factory=_column)  # to disk
    output_bytes: array[int] = field(default_factory=_column)
    peak_memory: array[int] = field(default_factory=_column)  # bytes of execution memory
    fetch_wait_ms: array[int] = field(default_factory=_column)
    failures: dict[int, str] = field(default_factory=dict)  # position -> first line of the reason

    def __len__(self) -> int:
        return len(self.state)


@dataclass(frozen=True)
class Stage:
    """One attempt of a stage that was submitted."""

    stage_id: int
    attempt: int
    name: str  # the call site
    state: StageState
    planned_tasks: int
    submitted_ms: int
    completed_ms: Optional[int]
    tasks: Tasks
    parent_ids: tuple[int, ...] = ()
    execution_id: Optional[int] = None
    rdd_names: tuple[str, ...] = ()  # such as ShuffledRowRDD, FileScanRDD, JDBCRDD
    rdd_scopes: tuple[str, ...] = ()  # such as Exchange, Window, WholeStageCodegen (3)
    rdd_call_sites: tuple[str, ...] = ()
    metrics: Mapping[int, int] = field(default_factory=dict)  # accumulator id -> value at its end
    # Accumulator id of "number of output rows" -> its value for each position in tasks. Kept for
    # the operators that can multiply rows (joins, Generate), and, with no shuffle, for the scans.
    operator_rows: Mapping[int, Sequence[int]] = field(default_factory=dict)
    # The same for an Exchange's "records read", in a stage that reads several shuffles.
    exchange_read_rows: Mapping[int, Sequence[int]] = field(default_factory=dict)
    failure: Optional[str] = None
    streaming_query: Optional[str] = None  # its id, for a stage of a micro-batch
    batch_id: Optional[int] = None


@dataclass(frozen=True)
class PlanNode:
    name: str
    text: str  # Spark's one-line description
    children: tuple[PlanNode, ...] = ()
    metrics: Mapping[str, int] = field(default_factory=dict)  # metric name -> accumulator id
    metadata: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Execution:
    """One SQL execution, with its last plan."""

    execution_id: int
    description: str
    plan: PlanNode
    plan_text: str = ""  # the formatted physical plan
    conf: Mapping[str, str] = field(default_factory=dict)  # what the session changed
    driver_metrics: Mapping[int, int] = field(default_factory=dict)  # accumulator id -> value
    root_id: Optional[int] = None  # the execution that ran this one, as a MERGE runs its joins


@dataclass(frozen=True)
class Executor:
    executor_id: str
    host: str
    cores: int
    added_ms: int
    removed_ms: Optional[int] = None
    removed_reason: Optional[str] = None


GapKind = Literal[
    "unfinished",
    "cut_short",
    "no_beginning",
    "compacted",
    "missing_files",
    "damaged",
    "dropped_events",  # the driver's event queue overflowed
    "evicted",  # past a server's spark.ui.retained* limits
    "earlier_try",
]


@dataclass(frozen=True)
class Gap:
    """Something that is missing from the record of a run."""

    kind: GapKind
    text: Text


@dataclass(frozen=True)
class Run:
    application: Application
    stages: tuple[Stage, ...]
    executors: tuple[Executor, ...] = ()
    executions: Mapping[int, Execution] = field(default_factory=dict)
    conf: Mapping[str, str] = field(default_factory=dict)  # may hold secrets: never report it whole
    gaps: tuple[Gap, ...] = ()
