"""The few fields that we read of Spark's events. msgspec skips the rest without building it."""

import re
from collections.abc import Container, Iterable
from typing import Any

from msgspec import DecodeError, Raw, Struct, field, json

from airflow_skew.stages.collect import Int, Long

_CAPITALS = {"id": "ID", "ids": "IDs", "rdd": "RDD", "cpu": "CPU", "jvm": "JVM", "gc": "GC"}
_KIND = re.compile(rb'\{"Event": ?"([^"]*)"')


def _spark_name(name: str) -> str:
    return " ".join(_CAPITALS.get(word) or word.title() for word in name.split("_"))


class _Core(Struct, rename=_spark_name, gc=False):
    """Spark core spells its fields as in "Stage Attempt ID"."""


class _Sql(Struct, rename="camel", gc=False):
    """Spark SQL spells its fields as in "executionId"."""


class _Any(_Core):
    event: str


def kind_of(line: bytes) -> bytes:
    """The event's name. Spark writes it first, so most lines need no parsing."""
    match = _KIND.match(line)
    return match[1] if match else json.decode(line, type=_Any).event.encode()


class LogStart(_Core):
    spark_version: str | None = None
    rollover_number: Int | None = None  # Databricks starts each of its files with this


class Environment(_Core):
    spark_properties: dict[str, Any] = {}


class ApplicationStart(_Core):
    app_name: str
    timestamp: Long
    app_id: str | None = None
    app_attempt_id: str | None = None


class ApplicationEnd(_Core):
    timestamp: Long
    exit_code: int | None = field(default=None, name="ExitCode")  # since Spark 4


class ExecutorInfo(_Core):
    host: str
    total_cores: Int


class ExecutorAdded(_Core):
    timestamp: Long
    executor_id: str
    executor_info: ExecutorInfo


class ExecutorRemoved(_Core):
    timestamp: Long
    executor_id: str
    removed_reason: str | None = None


class JobStart(_Core):
    job_id: Int
    submission_time: Long = 0


class JobProperties(JobStart):
    stage_ids: tuple[int, ...] = ()
    properties: dict[str, Any] | None = None


class JobException(_Core):
    message: str | None = None


class JobResult(_Core):
    exception: JobException | None = None


class JobEnd(_Core):
    job_id: Int
    job_result: JobResult
    completion_time: Long = 0


class Rdd(_Core):
    name: str = ""
    scope: str | None = None  # JSON inside a string
    callsite: str | None = None


class RddScope(Struct):
    name: str


class Accumulable(_Core):
    id: int
    name: str | None = None
    value: Any = None  # the stage's total so far


class Update(_Core):
    """An accumulable, for what one task added to it."""

    id: int
    update: Raw = Raw(b"null")


class StageInfo(_Core):
    stage_id: Int
    stage_attempt_id: Int = 0
    stage_name: str = ""
    number_of_tasks: Int = field(default=0, name="Number of Tasks")
    rdd_info: list[Rdd] = []
    parent_ids: tuple[int, ...] = ()
    submission_time: Long | None = None
    completion_time: Long | None = None
    failure_reason: str | None = None
    accumulables: list[Accumulable] = []


class StageEvent(_Core):
    stage_info: StageInfo
    properties: dict[str, Any] | None = None


class TaskInfo(_Core):
    task_id: Long
    index: Int
    launch_time: Long
    executor_id: str
    host: str = ""
    partition_id: Int = -1  # since Spark 3.3
    speculative: bool = False
    finish_time: Long = 0
    accumulables: Raw = Raw(b"[]")


class TaskStart(_Core):
    stage_id: Int
    task_info: TaskInfo
    stage_attempt_id: Int = 0


class Reason(_Core):
    reason: str
    class_name: str | None = None
    description: str | None = None
    loss_reason: str | None = None
    kill_reason: str | None = None
    message: str | None = None


class ShuffleRead(_Core):
    remote_bytes_read: Long = 0
    local_bytes_read: Long = 0
    total_records_read: Long = 0
    fetch_wait_time: Long = 0


class ShuffleWrite(_Core):
    shuffle_bytes_written: Long = 0
    shuffle_records_written: Long = 0


class InputMetrics(_Core):
    bytes_read: Long = 0
    records_read: Long = 0


class OutputMetrics(_Core):
    bytes_written: Long = 0
    records_written: Long = 0


class TaskMetrics(_Core):
    executor_run_time: Long = 0
    executor_cpu_time: Long = 0  # nanoseconds
    jvm_gc_time: Long = 0
    disk_bytes_spilled: Long = 0
    peak_execution_memory: Long = 0
    shuffle_read_metrics: ShuffleRead = field(default_factory=ShuffleRead)
    shuffle_write_metrics: ShuffleWrite = field(default_factory=ShuffleWrite)
    input_metrics: InputMetrics = field(default_factory=InputMetrics)
    output_metrics: OutputMetrics = field(default_factory=OutputMetrics)


class TaskEnd(_Core):
    stage_id: Int
    task_info: TaskInfo
    task_end_reason: Reason
    stage_attempt_id: Int = 0
    task_metrics: TaskMetrics | None = None  # none when the executor died


class PlanMetric(_Sql):
    name: str
    accumulator_id: int


class PlanInfo(_Sql):
    node_name: str
    simple_string: str = ""
    children: "list[PlanInfo]" = []
    metrics: list[PlanMetric] = []
    metadata: dict[str, str] | None = None


class PlanEvent(_Sql):
    """An execution's start, or adaptive execution's new plan for it."""

    execution_id: int
    spark_plan_info: PlanInfo
    physical_plan_description: str | None = None
    description: str | None = None
    time: Long | None = None  # only of a start
    root_execution_id: int | None = None  # since Spark 3.4
    modified_configs: dict[str, str] | None = None  # since Spark 3.3


class ExecutionEnd(_Sql):
    execution_id: int
    time: Long = 0


class DriverMetrics(_Sql):
    execution_id: int
    accum_updates: list[tuple[int, int]]


# A task's accumulables are most of a log's bytes, and only a few of their numbers are needed.
_OPENING = b'"Accumulables":['
_CLOSING = b']},"Task '  # a bare quote cannot be inside a string, so neither can these
_WORTH_CUTTING = 8192

_TASK_END = json.Decoder(TaskEnd)
_UPDATES = json.Decoder(list[Update])
_ACCUMULABLES = json.Decoder(list[Accumulable])


def decode_task_end(line: bytes) -> TaskEnd:
    """Cutting a long list out is several times faster than letting the parser skip it."""
    if len(line) < _WORTH_CUTTING:
        return _TASK_END.decode(line)
    start, end = line.find(_OPENING) + len(_OPENING), line.rfind(_CLOSING)
    if not len(_OPENING) <= start <= end:
        return _TASK_END.decode(line)
    event = _TASK_END.decode(line[:start] + line[end:])
    event.task_info.accumulables = Raw(memoryview(line)[start - 1 : end + 1])
    return event


def updates(accumulables: Raw, ids: Container[int]) -> dict[int, int]:
    """What one task added to these accumulators. It leaves out those it left at zero."""
    wanted = (item for item in _UPDATES.decode(accumulables) if item.id in ids)
    return {item.id: count for item in wanted if (count := as_count(json.decode(item.update)))}


def totals(accumulables: Iterable[Accumulable]) -> dict[int, int]:
    """The plan's metrics. The internal ones repeat what the tasks' own metrics say."""
    return {
        item.id: total
        for item in accumulables
        if not (item.name or "").startswith("internal.")
        and (total := as_count(item.value)) is not None
    }


def totals_so_far(accumulables: Raw) -> dict[int, int]:
    """A stage that has not ended has no totals, but each task's end carries the running ones."""
    try:
        return totals(_ACCUMULABLES.decode(accumulables))
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return {}


def as_count(value: Any) -> int | None:
    """SQL metrics are written as strings, and a job's own accumulators may hold anything."""
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 19 else None
