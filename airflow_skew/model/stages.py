"""What a report says about an application and its stages, and the limits they are held to."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Literal, Optional

from airflow_skew.model.errors import InputError
from airflow_skew.spark.joins import Side

Operation = Literal[
    "join", "aggregate", "window", "explode", "repartition", "write", "scan", "other"
]
StageState = Literal["succeeded", "failed", "running"]
ApplicationState = Literal[StageState, "unknown"]


@dataclass(frozen=True)
class StageLimits:
    """What a stage may lose before it is more than `info`."""

    min_seconds_lost: float = 30.0
    gates: dict[str, float] = field(default_factory=dict)  # a field of Signals -> its limit

    def __post_init__(self) -> None:
        names = [signal.name for signal in fields(Signals)]
        for name, limit in {"min_seconds_lost": self.min_seconds_lost, **self.gates}.items():
            if isinstance(limit, bool) or not isinstance(limit, (int, float)) or not limit >= 0:
                raise InputError(f"{name} must be a number, 0 or more, not {limit!r}")
        for name in self.gates:
            if name not in names:
                from difflib import get_close_matches

                hint = "".join(f" (did you mean {n}?)" for n in get_close_matches(name, names, 1))
                raise InputError(f"there is no gate {name!r}{hint}; choose from {', '.join(names)}")
        if self.gates.get("gc_share", 0) > 1:
            raise InputError(f"gc_share is a share, such as 0.30, not {self.gates['gc_share']}")


@dataclass(frozen=True)
class Application:
    """One attempt of a Spark application."""

    app_id: str
    name: str
    attempt: Optional[str] = None
    spark_version: Optional[str] = None
    started_ms: Optional[int] = None
    ended_ms: Optional[int] = None
    state: ApplicationState = "unknown"
    url: Optional[str] = None  # its page on a History Server, free of credentials

    def stage_url(self, stage_id: int, attempt: int) -> Optional[str]:
        return self.url and f"{self.url}/stages/stage/?id={stage_id}&attempt={attempt}"


@dataclass(frozen=True)
class Spread:
    """One quantity over a stage's tasks."""

    median: float
    max: float
    total: float


@dataclass(frozen=True)
class Signals:
    """The rules of thumb. None where there is nothing to divide by."""

    time_ratio: Optional[float] = None  # max / median
    shuffle_ratio: Optional[float] = None  # max / median
    shuffle_top_two_ratio: Optional[float] = None  # largest / second largest
    input_ratio: Optional[float] = None  # max / median
    time_deviation: Optional[float] = None  # standard deviation / mean
    gc_share: Optional[float] = None  # of the slowest task
    spilled_bytes: Optional[int] = None  # of the slowest task


# What the rules of thumb are commonly held to. They gate nothing unless a user asks.
USUAL_LIMITS = {
    "time_ratio": 3,
    "shuffle_ratio": 5,
    "shuffle_top_two_ratio": 5,
    "input_ratio": 10,
    "time_deviation": 5,
    "gc_share": 0.30,
    "spilled_bytes": 1,
}


@dataclass(frozen=True)
class StageInput:
    """A shuffle, a broadcast or a scan that feeds the stage."""

    kind: Literal["hash", "range", "single", "round_robin", "broadcast", "scan"]
    side: Optional[Side] = None
    keys: tuple[str, ...] = ()  # as SQL, without Spark's #ids
    partitions: Optional[int] = None  # as shuffled, before AQE coalesces or splits them
    by_user: bool = False  # the job's own repartition()
    regrouped: bool = False  # by AQE, so that a task's index is not its shuffle partition
    heaviest: bool = False  # of the stage's shuffles, the one that loads its largest task most
    sources: tuple[str, ...] = ()  # the tables or paths below it
    format: Optional[str] = None  # of a scan
    rows: Optional[int] = None
    bytes: Optional[int] = None  # in memory
    stage_id: Optional[int] = None  # of the stage that wrote the shuffle
    bucketed: bool = False  # a scan whose rows are already grouped by the keys
    streaming: bool = False
    query: Optional[str] = None  # its rows, as a SELECT over the job's tables
    computed_keys: tuple[str, ...] = ()  # `keys`, with names such as _w0 as their expressions

    @property
    def shown_keys(self) -> tuple[str, ...]:
        return self.computed_keys or self.keys


@dataclass(frozen=True)
class Place:
    """Where in the job a stage is."""

    operation: Operation
    operator: Optional[str] = None  # such as SortMergeJoin; for RDDs, such as groupByKey
    join_type: Optional[str] = None  # as Spark prints it: Inner, LeftOuter, ...
    join_condition: Optional[str] = None  # what a join tests besides its keys
    functions: tuple[str, ...] = ()  # the aggregate or window expressions, as SQL
    inputs: tuple[StageInput, ...] = ()
    call_site: Optional[str] = None
    execution_id: Optional[int] = None  # None for an RDD job
    plan_path: tuple[str, ...] = ()  # operator names, from the source to the stage's end
    plan_position: Optional[int] = None  # of the operator in plan_path
    late_filter: Optional[str] = None  # a selective filter that runs after the join
    late_filter_side: Optional[Side] = None  # the one side whose columns that filter reads
    is_sql: bool = True  # False when an expression above is Spark's own text, only fit to be shown
    condition_kind: Optional[Literal["or", "range", "other"]] = None  # of join_condition
    sided_condition: Optional[str] = None  # join_condition, with `l.` or `r.` before each column
    sides: tuple[str, ...] = ()  # of a join: the table of its left key, and that of its right
    streaming: bool = False  # in a micro-batch
    statement: Optional[str] = None  # the SQL that spark-sql or a Thrift server ran
    table_format: Optional[Literal["iceberg", "delta"]] = None  # of the table that is written
    command: Optional[Literal["merge", "write"]] = None  # that writes such a table
    target: Optional[str] = None  # its name or path


@dataclass(frozen=True)
class TaskSpan:
    """One attempt of a task, on its stage's timeline."""

    index: int
    executor: str
    start: float  # seconds after the stage began
    seconds: float
    records: int  # read, from shuffles and input
    bytes: int
    state: Literal["succeeded", "failed", "killed", "running"] = "succeeded"


@dataclass(frozen=True)
class StageProfile:
    """What was measured of one attempt of a stage."""

    stage_id: int
    attempt: int
    tasks: int  # those that succeeded
    name: str = ""
    state: StageState = "succeeded"
    failed_tasks: int = 0
    seconds: float = 0.0
    cores: int = 1
    seconds_lost: float = 0.0  # against an even spread on those cores
    task_seconds: Optional[Spread] = None
    shuffle_read_records: Optional[Spread] = None
    shuffle_read_bytes: Optional[Spread] = None
    input_records: Optional[Spread] = None
    signals: Signals = field(default_factory=Signals)
    place: Optional[Place] = None
    settings: dict[str, str] = field(default_factory=dict)  # the few that a fix depends on
    # The next three are filled only for stages with a finding and for the longest few.
    hot_tasks: tuple[TaskSpan, ...] = ()  # the tasks that a finding blames, worst first
    sorted_task_seconds: tuple[float, ...] = ()  # ascending, at most 100 evenly spaced ranks
    timeline: tuple[TaskSpan, ...] = ()  # at most 200 tasks, the slowest among them
