"""What the causes know about one stage."""

from __future__ import annotations

from array import array
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from heapq import nsmallest
from itertools import chain, compress

from airflow_skew.model.run import Execution, Run, Tasks, TaskState
from airflow_skew.model.stages import Place
from airflow_skew.model.text import Text, show_bytes, show_count, tr
from airflow_skew.rules.failures import left_for_each, unfinished_suspects
from airflow_skew.rules.sample import Sample
from airflow_skew.rules.time_lost import Cluster
from airflow_skew.spark.settings import Conf
from airflow_skew.spark.versions import NEWEST, version_of
from airflow_skew.stages.plans.place import COMBINING_METHODS, describe
from airflow_skew.stages.plans.stage_plan import StagePlan, Step

LEAST_DELAY_MS = 1000  # for a task to count as slow
_LONGEST_WARM_UP_MS = 10_000
_STRAGGLER_MS = 3000  # twice this in an application's first stage, which loads Spark's classes
_COSTLY_SECONDS = 10


class StageStats:
    """The figures of one stage that causes test, each worked out when first needed."""

    def __init__(self, plan: StagePlan, run: Run, cluster: Cluster) -> None:
        self.plan, self.run, self.cluster = plan, run, cluster
        self.stage, self.tasks = plan.stage, plan.stage.tasks
        self.conf = conf_of(run, plan.execution)
        self.ended_ms = cluster.end_ms(self.stage)
        self.cores = cluster.cores(self.stage)
        self.succeeded = _succeeded(self.tasks)
        self.failed_tasks = self.tasks.state.count(TaskState.FAILED)
        self._samples: dict[tuple[int, int], Sample] = {}

    def finished(self, column: Sequence[int]) -> Sample:
        """A value for each position in the tasks, over the tasks that succeeded."""
        return self._sample(column, self.succeeded)

    def compared(self, column: Sequence[int]) -> Sample:
        """A value for each position in the tasks, over the peers."""
        return self._sample(column, self.peers)

    @property
    def durations(self) -> Sample:
        return self.compared(self.tasks.duration_ms)

    @cached_property
    def place(self) -> Place:
        return describe(self.plan)

    @cached_property
    def seconds_lost(self) -> float:
        return self.cluster.seconds_lost(self.stage, self.cores)

    def seconds_lost_as_divided(self) -> float:
        """For a stage with no fault, which cannot use more cores than it has tasks."""
        cores = max(min(self.cores, self.stage.planned_tasks), 1)
        return round(self.cluster.seconds_lost(self.stage, cores), 3)

    @cached_property
    def unfinished(self) -> list[int]:
        """The tasks that died or are overdue, and so may be what holds the stage up."""
        return unfinished_suspects(self.stage, self.finished(self.tasks.duration_ms))

    @cached_property
    def peers(self) -> Sequence[int]:
        """The tasks that can be compared: of a union, those of the heaviest branch."""
        heaviest = self.plan.heaviest
        rows = (heaviest and heaviest.rows_by_task) or self.tasks.shuffle_read_records
        chosen: Iterable[int] = self.succeeded
        if self.plan.is_union and max(rows, default=0) > 0:
            chosen = (p for p in self.succeeded if rows[p] > 0)
        elif not self.unfinished:
            return self.succeeded
        return array("q", chain(chosen, self.unfinished))

    @cached_property
    def records(self) -> Sample:
        """Read from shuffles."""
        return self._shuffled(self.tasks.shuffle_read_records, "records")

    @cached_property
    def bytes(self) -> Sample:
        """Read from shuffles, compressed."""
        return self._shuffled(self.tasks.shuffle_read_bytes, "bytes")

    def load(self, position: int) -> int:
        """The records that a task read, from anywhere."""
        return max(self.records.column[position], 0) + max(self.tasks.input_records[position], 0)

    @property
    def shuffled_by_key(self) -> bool:
        heaviest = self.plan.heaviest
        if heaviest is None:
            return any(i.kind in ("hash", "range") for i in self.place.inputs)
        # A local read, after AQE chose a broadcast join, gives each task one map task's output.
        return heaviest.partitioning.kind in ("hash", "range") and "local" not in heaviest.reading

    @property
    def combined(self) -> bool:
        """Whether a key sends at most one small row from each map task."""
        heaviest = self.plan.heaviest
        return heaviest.combined if heaviest else self.place.operator in COMBINING_METHODS

    @property
    def partitions(self) -> int:
        """As shuffled, before AQE regrouped them."""
        heaviest, first = self.plan.heaviest, self.plan.first_attempt
        return (heaviest and heaviest.partitioning.partitions) or first.planned_tasks

    @property
    def read_everything(self) -> bool:
        """False under `take` or `show`, which run only the first few partitions."""
        return self.records.total >= 0.9 * self.written("records") > 0

    @property
    def is_limited(self) -> bool:
        return any(step.node.name == "CollectLimit" for step in self.plan.steps)

    @property
    def coalesce_to_one(self) -> Step | None:
        return next((step for step in self.plan.steps if step.node.text == "Coalesce 1"), None)

    @property
    def is_one_partition(self) -> bool:
        """By the plan's own choice, and not because AQE packed small partitions."""
        shuffled = self.partitions == 1 and bool(self.plan.heaviest or self.read_everything)
        merged = self.coalesce_to_one is not None or "CoalescedRDD" in self.stage.rdd_names
        return shuffled or (merged and self.stage.planned_tasks == 1)

    @property
    def is_costly(self) -> bool:
        """Evidence that healthy jobs show too counts only once it has cost time."""
        return self.seconds_lost >= _COSTLY_SECONDS

    @property
    def is_cheap_aggregate(self) -> bool:
        return self.combined and not self.is_costly

    @property
    def reads_by_key(self) -> bool:
        reads = self.records.max > 0 and self.partitions > 1
        return reads and self.shuffled_by_key and not self.is_cheap_aggregate

    @property
    def is_coalesced(self) -> bool:
        heaviest = self.plan.heaviest
        return bool(heaviest and "coalesced" in heaviest.reading)

    @property
    def was_split(self) -> bool:
        return any("skewed" in shuffle.reading for shuffle in self.plan.shuffles)

    @property
    def has_slow_tasks(self) -> bool:
        """A quick first test. A union's branches do different work, so they must be told apart."""
        durations = self.durations
        stands_out = durations.max >= max(2 * durations.low, durations.low + LEAST_DELAY_MS)
        everyone = len(self.peers) == len(self.succeeded) + len(self.unfinished)
        return stands_out and not (self.plan.is_union and everyone)

    @cached_property
    def slow_tasks(self) -> list[int]:
        """Those that took three times the median, and a second and a tenth of the stage longer."""
        if not self.has_slow_tasks:
            return []
        times = self.warm_times
        least_delay = max(LEAST_DELAY_MS, (self.ended_ms - self.stage.submitted_ms) / 10)
        return times.at_least(max(3 * times.typical, times.typical + least_delay))

    @cached_property
    def slow_for_their_load(self) -> list[int]:
        """The slow tasks that are still so once their count of records is allowed for."""
        if not self.slow_tasks:
            return []
        times, loads = self.warm_times, self.loads
        # Tasks with nothing to read are no yardstick for those that had something.
        working = times.where(lambda p: loads.column[p] > 0) if loads.zeros and loads.max else times
        usual = max(loads.typical_busy, 1)
        return [
            p
            for p in (self.slow_tasks if working.count > 1 else ())
            if times.column[p] >= 3 * working.typical * max(self.load(p) / usual, 1)
        ]

    @cached_property
    def straggler(self) -> int | None:
        """The task that the stage waited for, if it ran for longer than any warm-up takes.

        It shows that even a few rows are worth spreading.
        """
        times = self.finished(self.tasks.duration_ms) if self.plan.is_union else self.durations
        if times.max < _STRAGGLER_MS or self.stage.attempt > 0 or self.cores == 1:
            return None
        task, cold = times.largest, self.cluster.is_first(self.stage)
        if self.tasks.state[task] == TaskState.FAILED or (cold and times.max < 2 * _STRAGGLER_MS):
            return None
        if times.count == 1:
            return task if self.stage.planned_tasks == 1 and self.seconds_lost >= 1 else None
        return task if times.max >= 3 * times.typical else None

    @cached_property
    def loads(self) -> Sample:
        """As `load` counts them. Most stages read only from shuffles, or only from a source."""
        scanned = self.compared(self.tasks.input_records)
        if not (scanned.max and self.records.max):
            return scanned if scanned.max else self.records
        return Sample(self.peers, array("q", map(self.load, range(len(self.tasks)))))

    def usual_per_record(self, column: Sequence[int], but: int) -> float:
        """The median of a quantity for each record read, over all the peers but one."""
        loads = self.loads
        others = (p for p in self.peers if p != but and (loads.column[p] > 0 or not loads.max))
        ratios = sorted(max(column[p], 0) / max(loads.column[p], 1) for p in others)
        return ratios[(len(ratios) - 1) // 2] if ratios else 0

    @cached_property
    def warm_times(self) -> Sample:
        """The tasks' times, less the warm-up that an executor's first tasks share."""
        tasks, usual = self.tasks, self.durations.typical
        by_executor: dict[int, array[int]] = defaultdict(lambda: array("i"))
        for position in self.peers:
            by_executor[tasks.executor[position]].append(position)
        warm_ups: dict[int, int] = {}
        for executor, positions in by_executor.items():
            cores = self.run.executors[executor].cores if executor >= 0 else 1
            first = nsmallest(cores, positions, key=tasks.launched_ms.__getitem__)
            if (extra := min(tasks.duration_ms[p] for p in first) - usual) > 0:
                warm_ups |= dict.fromkeys(first, min(extra, _LONGEST_WARM_UP_MS))
        if not warm_ups:
            return self.durations
        times = tasks.duration_ms[:]
        for position, warm_up in warm_ups.items():
            times[position] -= warm_up
        return Sample(self.peers, times)

    def describe_load(self, position: int) -> Text:
        rows = show_count(self.load(position))
        if self.loads.count == 1:
            return tr("One task read all {rows} records.", rows=rows)
        return tr(
            "Task {index} read {rows} records (typically {usual}).",
            index=self.tasks.index[position],
            rows=rows,
            usual=show_count(self.loads.usual),
        )

    def describe_read(self, position: int) -> Text:
        read = {
            "index": self.tasks.index[position],
            "rows": show_count(self.records.column[position]),
            "size": show_bytes(self.bytes.column[position]),
            "usual": f"{show_count(self.records.median)}, {show_bytes(self.bytes.median)}",
        }
        if position in self.unfinished:
            return tr(
                "Task {index} had about {rows} records, {size} to read (typically {usual}).", **read
            )
        if self.records.count == 1:
            return tr("One task read {rows} records, {size}.", **read)
        return tr("Task {index} read {rows} records, {size} (typically {usual}).", **read)

    def written(self, unit: str) -> int:
        """The "records" or "bytes" in the shuffles that the stage reads; 0 when unknown."""
        if self.plan.shuffles:
            return sum(s.written(f"shuffle {unit} written") or 0 for s in self.plan.shuffles)
        writers = (parent.tasks for parent in self.plan.parents)
        columns = ((getattr(tasks, f"shuffle_write_{unit}"), tasks) for tasks in writers)
        return sum(sizes[p] for sizes, tasks in columns for p in _succeeded(tasks))

    def _sample(self, column: Sequence[int], positions: Sequence[int]) -> Sample:
        key = (id(column), id(positions))  # usually the peers are the very tasks that succeeded
        if key not in self._samples:
            self._samples[key] = Sample(positions, column)
        return self._samples[key]

    def _shuffled(self, read: array[int], unit: str) -> Sample:
        """An unfinished task is given what must be left for it."""
        if not self.unfinished or not self._plans_to_read_everything():
            return self.compared(read)
        planned, column = self.stage.planned_tasks, array("q", read)
        left = left_for_each(len(self.unfinished), self.written(unit), self.finished(read), planned)
        for position in self.unfinished:
            column[position] = max(column[position], left)
        return self.compared(column)

    def _plans_to_read_everything(self) -> bool:
        """A retried stage, or one under a limit, runs only some of the partitions."""
        regrouped = any(shuffle.reading for shuffle in self.plan.shuffles)
        whole = regrouped or self.stage.planned_tasks >= self.partitions
        return whole and self.stage.attempt == 0


def conf_of(run: Run, execution: Execution | None = None) -> Conf:
    """What a session changed outranks what the application was started with."""
    given = ChainMap(execution.conf, run.conf) if execution else run.conf  # type: ignore[arg-type]
    return Conf(given, version_of(run.application.spark_version) or NEWEST)


def _succeeded(tasks: Tasks) -> Sequence[int]:
    everyone = range(len(tasks))
    if tasks.state.count(TaskState.SUCCEEDED) == len(tasks):
        return everyone
    return array("q", compress(everyone, map(TaskState.SUCCEEDED.__eq__, tasks.state)))
