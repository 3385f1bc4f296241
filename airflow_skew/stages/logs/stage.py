"""What a log has said so far of one SQL execution, and of one attempt of a stage."""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from typing import Any

from msgspec import Raw, json

from airflow_skew.model.run import Execution, PlanNode, Stage, TaskState
from airflow_skew.model.stages import StageState
from airflow_skew.model.tags import TAG_PREFIX
from airflow_skew.stages.collect import NO_METRICS, ExecutorTable, TaskTable, first_line
from airflow_skew.stages.logs.events import (
    PlanEvent,
    PlanInfo,
    RddScope,
    Reason,
    StageInfo,
    TaskEnd,
    TaskInfo,
    TaskMetrics,
    as_count,
    totals,
    totals_so_far,
    updates,
)

_ROWS = "number of output rows"
_MULTIPLIES_ROWS = re.compile(r"Join|CartesianProduct|Generate|UDTF|MapIn(Pandas|Arrow)|FlatMap")


class ExecutionLog:
    def __init__(self, start: PlanEvent) -> None:
        self.execution_id = start.execution_id
        self._description = start.description or ""
        self._root_id = start.root_execution_id
        self._conf = start.modified_configs
        self._driver_metrics: dict[int, int] = {}
        self.replan(start)

    @property
    def conf(self) -> Mapping[str, str]:
        return self._conf or {}

    def replan(self, event: PlanEvent) -> None:
        self._plan = _node(event.spark_plan_info)
        self._plan_text = event.physical_plan_description or ""

    def note_properties(self, properties: Mapping[str, Any]) -> None:
        """Before Spark 3.3, a session's settings show only in the properties of its stages."""
        if self._conf is None:
            kept = ("spark.sql.", TAG_PREFIX)
            self._conf = {k: str(v) for k, v in properties.items() if k.startswith(kept)}

    def note_driver_metrics(self, updates: Iterable[tuple[int, int]]) -> None:
        """An event may give a metric in parts, one a partition. A later event replaces it."""
        totals: dict[int, int] = {}
        for id_, value in updates:
            totals[id_] = totals.get(id_, 0) + value
        self._driver_metrics.update(totals)

    def read_counters(self) -> set[int]:
        """The accumulators that count the rows read from each shuffle."""
        return set(_read_counters(self._plan))

    def row_counters(self, scopes: frozenset[str], *, with_scans: bool) -> set[int]:
        """The accumulators for `Stage.operator_rows`, of a stage with these RDD scopes."""
        nodes = [n for n in _in_scopes(self._plan, scopes, inside=False) if _ROWS in n.metrics]
        multiplying = [node for node in nodes if _MULTIPLIES_ROWS.search(node.name)]
        scans = (
            [node for node in nodes if "Scan" in node.name] if multiplying and with_scans else []
        )
        return {node.metrics[_ROWS] for node in (*multiplying, *scans)}

    def finish(self) -> Execution:
        return Execution(
            self.execution_id,
            self._description,
            self._plan,
            self._plan_text,
            self.conf,
            self._driver_metrics,
            None if self._root_id == self.execution_id else self._root_id,
        )


def _node(info: PlanInfo) -> PlanNode:
    return PlanNode(
        info.node_name,
        info.simple_string,
        tuple(map(_node, info.children)),
        {metric.name: metric.accumulator_id for metric in info.metrics},
        info.metadata or {},
    )


def _read_counters(node: PlanNode) -> Iterator[int]:
    if "records read" in node.metrics:
        yield node.metrics["records read"]
    for child in node.children:
        yield from _read_counters(child)


def _in_scopes(node: PlanNode, scopes: frozenset[str], *, inside: bool) -> Iterator[PlanNode]:
    # A compiled operator has no scope of its own: it runs in that of the WholeStageCodegen above.
    inside = "Exchange" not in node.name and (inside or node.name in scopes)
    if inside:
        yield node
    for child in node.children:
        yield from _in_scopes(child, scopes, inside=inside)


_SCOPE = json.Decoder(RddScope)
_SUCCEEDED = int(TaskState.SUCCEEDED)  # an enum's members are slow to look up
_KILLED = ("TaskKilled", "TaskCommitDenied")  # the latter when another attempt won


class StageLog:
    def __init__(self, stage_id: int, attempt: int, executors: ExecutorTable) -> None:
        self.info = StageInfo(stage_id, attempt)
        self.described = False  # by its submission or its completion
        self.completed = False
        self.execution_id: int | None = None
        self.streaming_query: str | None = None
        self.batch_id: int | None = None
        self.scopes: tuple[str, ...] = ()
        self.running: dict[int, TaskInfo] = {}
        self.table = TaskTable()
        self._executors = executors
        self._operators: set[int] = set()
        self._counters: set[int] = set()
        self._rows: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        self._metrics: dict[int, int] = {}
        self._latest_accumulables = Raw(b"[]")

    def describe(self, info: StageInfo) -> None:
        self.scopes = tuple(_SCOPE.decode(rdd.scope).name for rdd in info.rdd_info if rdd.scope)
        self.info, self.described = info, True

    def note_properties(self, properties: Mapping[str, Any]) -> None:
        if query := properties.get("sql.streaming.queryId"):
            self.streaming_query = str(query)
            self.batch_id = as_count(properties.get("streaming.sql.batchId"))

    def complete(self, info: StageInfo) -> None:
        self.describe(info)
        self.completed = True
        self._metrics = totals(info.accumulables)
        self._latest_accumulables = Raw(b"[]")
        info.accumulables = []
        self.table.flush()

    def count_rows(self, execution: ExecutionLog) -> None:
        """Keep each task's share of the few plan metrics that rules need task by task."""
        shuffles = sum("Shuffled" in rdd.name for rdd in self.info.rdd_info)
        self._operators = execution.row_counters(frozenset(self.scopes), with_scans=not shuffles)
        self._counters = self._operators | (execution.read_counters() if shuffles > 1 else set())

    def end_task(self, event: TaskEnd) -> None:
        task, reason = event.task_info, event.task_end_reason
        if reason.reason == "Resubmitted":  # not an end: a finished task's output was lost
            return
        if self._counters:
            for id_, rows in updates(task.accumulables, self._counters).items():
                _padded(self._rows[id_], self.table.count).append(rows)
        self.running.pop(task.task_id, None)
        if reason.reason == "Success":
            self._add(task, _SUCCEEDED, task.finish_time, event.task_metrics)
            self._latest_accumulables = task.accumulables
        else:
            state = TaskState.KILLED if reason.reason in _KILLED else TaskState.FAILED
            self._add(task, state, task.finish_time, event.task_metrics, _failure(reason))

    def _add(
        self,
        task: TaskInfo,
        state: int,
        until_ms: int,
        metrics: TaskMetrics | None = None,
        failure: str | None = None,
    ) -> None:
        launched_ms = task.launch_time
        executor = self._executors.position(task.executor_id, task.host, launched_ms)
        duration_ms = until_ms - launched_ms if until_ms > launched_ms else 0
        row = (
            state,
            task.index,
            task.partition_id,
            task.speculative,
            executor,
            launched_ms,
            duration_ms,
        )
        self.table.add(row + _metric_columns(metrics), failure)

    def finish(self, last_event_ms: int) -> Stage:
        info = self.info
        # An attempt that outlives its stage is one that Spark gave up on.
        state = TaskState.KILLED if self.completed else TaskState.RUNNING
        for task in self.running.values():
            self._add(task, state, info.completion_time or last_event_ms)
        tasks = self.table.columns()
        counted = {id_: _padded(rows, len(tasks)) for id_, rows in self._rows.items()}
        return Stage(
            stage_id=info.stage_id,
            attempt=info.stage_attempt_id,
            name=info.stage_name,
            state=self._state(),
            planned_tasks=info.number_of_tasks or max(tasks.index, default=-1) + 1,
            submitted_ms=info.submission_time or min(tasks.launched_ms, default=last_event_ms),
            completed_ms=info.completion_time,
            tasks=tasks,
            parent_ids=info.parent_ids,
            execution_id=self.execution_id,
            rdd_names=tuple(rdd.name for rdd in info.rdd_info),
            rdd_scopes=self.scopes,
            rdd_call_sites=tuple(rdd.callsite or "" for rdd in info.rdd_info),
            metrics=self._metrics or totals_so_far(self._latest_accumulables),
            operator_rows={k: v for k, v in counted.items() if k in self._operators},
            exchange_read_rows={k: v for k, v in counted.items() if k not in self._operators},
            failure=info.failure_reason and first_line(info.failure_reason),
            streaming_query=self.streaming_query,
            batch_id=self.batch_id,
        )

    def _state(self) -> StageState:
        if not self.completed:
            return "running"
        return "succeeded" if self.info.failure_reason is None else "failed"


def _padded(column: array[int], length: int) -> array[int]:
    if len(column) < length:
        column.extend(repeat(0, length - len(column)))
    return column


def _metric_columns(metrics: TaskMetrics | None) -> tuple[int, ...]:
    if metrics is None:
        return NO_METRICS
    read, written = metrics.shuffle_read_metrics, metrics.shuffle_write_metrics
    return (
        metrics.executor_run_time,
        metrics.executor_cpu_time // 1_000_000,
        metrics.jvm_gc_time,
        metrics.input_metrics.records_read,
        metrics.input_metrics.bytes_read,
        read.total_records_read,
        read.local_bytes_read + read.remote_bytes_read,
        written.shuffle_records_written,
        written.shuffle_bytes_written,
        metrics.output_metrics.records_written,
        metrics.disk_bytes_spilled,
        metrics.output_metrics.bytes_written,
        metrics.peak_execution_memory,
        read.fetch_wait_time,
    )


def _failure(reason: Reason) -> str:
    detail = reason.description or reason.loss_reason or reason.kill_reason or reason.message
    kind = reason.class_name or reason.reason
    return f"{kind}: {detail.lstrip()}" if detail else kind
