"""How many cores a stage had, how much time it lost on them, and how severe that is."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from operator import add

from airflow_skew.model.findings import Severity
from airflow_skew.model.run import Run, Stage, Tasks, TaskState
from airflow_skew.model.stages import StageLimits
from airflow_skew.rules.failures import one_attempt_each

_SLIGHT_SHARE = 0.05  # of the time in which any stage ran
_SLIGHT_MULTIPLE = 10  # of min_seconds_lost


class Cluster:
    """The cores of a run over time, and the stages that shared them."""

    def __init__(self, run: Run, cores_per_task: int) -> None:
        changes: Counter[int] = Counter({0: 0})
        for executor in run.executors:
            slots = max(executor.cores // cores_per_task, 1)
            changes[executor.added_ms] += slots
            if executor.removed_ms is not None:
                changes[executor.removed_ms] -= slots
        self._moments = sorted(changes)
        self._cores = list(accumulate(changes[moment] for moment in self._moments))
        self._ends = {id(stage): _end_ms(stage) for stage in run.stages}
        self._stages = sorted(run.stages, key=lambda stage: stage.submitted_ms)
        self._reached = list(accumulate(map(self.end_ms, self._stages), max))
        self.busy_seconds = busy_seconds((s.submitted_ms, self.end_ms(s)) for s in self._stages)

    def end_ms(self, stage: Stage) -> int:
        return self._ends[id(stage)]

    def cores(self, stage: Stage) -> int:
        """The most that were there at once, as idle executors are released behind a slow task."""
        start, end = stage.submitted_ms, self.end_ms(stage)
        first, last = bisect_right(self._moments, start), bisect_right(self._moments, end)
        return max([1, *self._cores[max(first - 1, 0) : last]])

    def is_first(self, stage: Stage) -> bool:
        return stage.submitted_ms < self._reached[0]

    def seconds_lost(self, stage: Stage, cores: int) -> float:
        """Until its last task starts a stage keeps its cores busy, so the loss is in the tail."""
        start, end = _last_start(stage), self.end_ms(stage)
        if end <= start:
            return 0.0
        work = _work_ms(stage.tasks, start, end)
        lost = end - start - work / cores
        if lost >= 1000:  # below a second it is not worth a look at the other stages
            free = max(cores - self._cores_taken(stage, start, end), 1)
            lost = end - start - work / free
        return max(lost, 0) / 1000

    def _cores_taken(self, stage: Stage, start: int, end: int) -> float:
        """How many cores other stages used between two moments, on average."""
        first = bisect_right(self._reached, start)
        last = bisect_right(self._stages, end, key=lambda other: other.submitted_ms)
        others = (s for s in self._stages[first:last] if s is not stage and self.end_ms(s) > start)
        return sum(_work_ms(other.tasks, start, end) for other in others) / (end - start)


def severity_of(lost: float, limits: StageLimits, cluster: Cluster) -> Severity:
    if lost < limits.min_seconds_lost:
        return "info"
    slight = min(_SLIGHT_MULTIPLE * limits.min_seconds_lost, _SLIGHT_SHARE * cluster.busy_seconds)
    return "warning" if lost < slight else "critical"


def busy_seconds(spans: Iterable[tuple[int, int]]) -> float:
    """The time that any of the spans covers. Each is a start and an end, in milliseconds."""
    busy_ms = until = 0
    for start, end in sorted(spans):
        busy_ms += max(end - max(start, until), 0)
        until = max(until, end)
    return busy_ms / 1000


def _end_ms(stage: Stage) -> int:
    """When its last task ended, leaving out copies that Spark killed after the stage was over."""
    tasks, over = stage.tasks, stage.completed_ms
    ends = map(add, tasks.launched_ms, tasks.duration_ms)
    if over and tasks.state.count(TaskState.SUCCEEDED) < len(tasks):
        states, succeeded = zip(ends, tasks.state, strict=True), TaskState.SUCCEEDED
        return max(end if state == succeeded else min(end, over) for end, state in states)
    return max(ends, default=over or stage.submitted_ms)


def _work_ms(tasks: Tasks, start: int, end: int) -> int:
    """The task time that falls between two moments."""
    return sum(
        min(launched + duration, end) - max(launched, start)
        for launched, duration in zip(tasks.launched_ms, tasks.duration_ms, strict=True)
        if launched + duration > start and launched < end
    )


def _last_start(stage: Stage) -> int:
    """Of a first attempt: retries and speculative copies are part of the tail."""
    tasks, launched = stage.tasks, stage.tasks.launched_ms
    if len(tasks) <= stage.planned_tasks and not tasks.failures:
        return max(launched, default=stage.submitted_ms)
    return max(map(launched.__getitem__, one_attempt_each(tasks, lambda p: -launched[p])))
