"""The tasks that died, were tried again or are still running, and so have partial metrics."""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

from airflow_skew.model.report import JobFailure
from airflow_skew.model.run import Run, Stage, Tasks, TaskState
from airflow_skew.model.text import Text, tr, verbatim
from airflow_skew.rules.sample import Sample

# The patterns are compiled on first use, which a healthy run never reaches.
# A task that fills its executor often takes the executor with it: killed, or too busy to report.
_EXHAUSTED = (
    r"OutOf\w*Memory|MemoryError|OOMKilled|memory limit|acquire.* memory|No space left"
    r"|Too large frame|exceeds size limit|Python worker exited|heartbeat timed out"
    r"|RPC client disassociated|(code|status)\D{1,5}(3|52|134|137|143)\b"
)
_ERROR = (
    r"(?P<package>(?:\w+\.)*)(?P<name>[\w$]*(?:Exception|Error)|FetchFailed)\b"
    r"(?:: \[(?P<condition>[A-Z][A-Z_.]+)\])?"
)
_OVERDUE_RATIO = 3  # of a running task's age to the median task's time
_OVERDUE_MS = 1000


def ran_out_of_room(failure: str) -> bool:
    """Whether a task failed for want of memory or disk, as far as its message tells."""
    return re.search(_EXHAUSTED, failure, re.IGNORECASE) is not None


def failure_kind(failures: Iterable[str]) -> Text:
    """Of the most telling one. Never the message itself, which may quote the job's data."""
    # A death is often followed by failures to fetch what died with it.
    failure = max(failures, key=ran_out_of_room)
    if failure.startswith("ExecutorLostFailure"):
        if ran_out_of_room(failure):
            return tr("its executor died, probably out of memory")
        return tr("its executor was lost")
    if "No space left" in failure:
        return tr("out of disk space")
    if ran_out_of_room(failure):
        return tr("out of memory")
    error = re.match(_ERROR, failure)
    if error is None:
        return tr("an error, which the Spark log shows")
    # Only in Spark's own errors is the word in brackets sure to be a class, and not a value.
    is_sparks = error["package"].startswith("org.apache.spark.") and error["condition"]
    return verbatim(f"{error['name']} [{error['condition']}]" if is_sparks else error["name"])


def job_failure(run: Run) -> JobFailure | None:
    if run.application.state != "failed":
        return None
    stage = next((s for s in reversed(run.stages) if s.state == "failed"), None)
    if stage is None:
        return JobFailure(tr("an error in the driver, which its log shows"))
    tasks = stage.tasks
    failures = [text for p, text in tasks.failures.items() if tasks.state[p] == TaskState.FAILED]
    reason = failure_kind(failures or [stage.failure or ""])
    return JobFailure(reason, stage.stage_id, stage.attempt)


def attempts_of(tasks: Tasks, indexes: Container[int]) -> list[int]:
    """The positions of all the attempts of some tasks."""
    return [position for position, index in enumerate(tasks.index) if index in indexes]


def one_attempt_each(tasks: Tasks, preference: Callable[[int], Any]) -> Sequence[int]:
    """The position of each task's most preferred attempt."""
    # A set of all the indexes would take 60 bytes a task. Two that share a byte here are only
    # looked at needlessly.
    size = len(tasks)
    seen, retried = bytearray(size), set()
    for index in tasks.index:
        if seen[index % size]:
            retried.add(index)
        seen[index % size] = True
    if not retried:
        return range(size)
    best = {tasks.index[p]: p for p in sorted(attempts_of(tasks, retried), key=preference)}
    return array("q", (p for p, index in enumerate(tasks.index) if best.get(index, p) == p))


def unfinished_suspects(stage: Stage, durations: Sample) -> list[int]:
    """One attempt of each task that never succeeded and may be what holds the stage up."""
    tasks = stage.tasks
    if durations.count == len(tasks) or stage.state == "succeeded":
        return []

    def spent(positions: list[int]) -> int:
        return sum(tasks.duration_ms[p] for p in positions)

    attempts = _unsuccessful_attempts(tasks)
    overdue_ms = max(_OVERDUE_RATIO * durations.median, _OVERDUE_MS)
    overdue = sorted((ps for ps in attempts if spent(ps) >= overdue_ms), key=spent, reverse=True)
    # An executor's death fails its other tasks too, but only the hot one fails wherever it goes.
    deaths = ([p for p in positions if _died(tasks, p)] for positions in attempts)
    most_deaths = max(deaths, key=lambda positions: (len(positions), spent(positions)), default=[])
    suspects = (
        [most_deaths] if most_deaths and (stage.state == "failed" or not overdue) else overdue
    )
    return [max(positions, key=tasks.duration_ms.__getitem__) for positions in suspects]


def _unsuccessful_attempts(tasks: Tasks) -> list[list[int]]:
    attempts = defaultdict(list)
    for position, state in enumerate(tasks.state):
        if state != TaskState.SUCCEEDED:
            attempts[tasks.index[position]].append(position)
    for index, state in zip(tasks.index, tasks.state, strict=True):
        if state == TaskState.SUCCEEDED:
            attempts.pop(index, None)
    return list(attempts.values())


def _died(tasks: Tasks, position: int) -> bool:
    failure = tasks.failures.get(position, "")
    return tasks.state[position] == TaskState.FAILED and (
        ran_out_of_room(failure) or failure.startswith("ExecutorLostFailure")
    )


def left_for_each(suspects: int, written: int, read: Sample, planned_tasks: int) -> int:
    """What each suspect must read: what was written and is neither read nor due to other tasks."""
    others = planned_tasks - read.count - suspects
    if others and not read.count:
        return 0  # nothing says how the rows divide between the suspects and the others
    # Be generous to the others, as any error in their size is multiplied by their number.
    each_other = read.max if read.count < 8 else min(read.max, read.typical + 2 * read.scatter)
    left = (written - read.total - others * each_other) // suspects
    # The first tasks to finish are the smallest, so being above them is not enough.
    return left if left >= unfair_share(written, planned_tasks, 1.5) else 0


def unfair_share(written: int, tasks: int, times: float) -> float:
    """Some times an even share; but of one task or two, well over half is enough."""
    return written * min(times / tasks, 0.62)
