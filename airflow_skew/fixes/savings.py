"""Predict the seconds that a fix wins, from this run's tasks and cores, and rank fixes by that.

A task's time is taken to follow its rows, wherever a fix sends them. What a log cannot show is
assumed: that the hot rows are spread like the rest over the tasks that read them, and the speeds
below. benchmarks/simulated_cluster.py measures the error.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from airflow_skew.fixes.problem import Problem
from airflow_skew.model import Fix, StageProfile
from airflow_skew.model.text import show_count, tr
from airflow_skew.spark import settings
from airflow_skew.spark.sizes import MB

# What one core writes to a shuffle and reads back in a second, and what a stage takes to start.
_BYTES_A_SECOND, _ROWS_A_SECOND, _STAGE_SECONDS = 25 * MB, 1_000_000, 0.2
# A fix goes before a less risky one only if that leaves the stage this much longer.
_WORTH_A_RISK = 1.25
_GATHERS_A_KEY = re.compile("Window$|SortMergeJoin|ShuffledHashJoin|InPandas")


def saving(
    problem: Problem,
    pieces: float,
    *,
    tasks: float | None = None,
    shuffles: int = 0,
    passes: int = 0,
    broadcast_bytes: int = 0,
    kept_seconds: float = 0.0,
    spared_seconds: float = 0.0,
) -> float | None:
    """None where the run gives nothing to predict from, such as a stage that failed.

    :param pieces: that each slow task is cut into.
    :param tasks: that all the stage's work then runs in, if the fix deals it anew.
    :param shuffles: of the stage's rows, that the fix adds; negative if it removes them.
    :param passes: over the stage's inputs, that the fix adds.
    :param broadcast_bytes: that the driver must collect and send out.
    :param kept_seconds: of the slowest task, that stay in it.
    :param spared_seconds: of all the tasks' work, that the fix makes needless.
    """
    stage = problem.stage
    if not (stage and stage.state == "succeeded" and stage.task_seconds and stage.hot_tasks):
        return None
    work, slow = stage.task_seconds.total, [task.seconds for task in stage.hot_tasks]
    if tasks:
        others = work / tasks
    elif is_merged_too_far(problem):  # which the fix undoes
        others = work / stage.cores
    else:
        others = max((s for s in stage.sorted_task_seconds if s < min(slow)), default=0.0)
    kept = min(kept_seconds, max(slow))
    longest = kept + max((max(slow) - kept) / max(pieces, 1), others)
    # Even an evenly cut stage ends with some cores idle, for about half a task.
    tail = longest / 2 * (1 - 1 / stage.cores)
    won = max(min(max(slow) - longest, max(stage.seconds_lost - tail, stage.seconds_lost / 2)), 0)
    won = min(won, stage.seconds - longest)  # fewer tasks than before can take longer
    won += min(spared_seconds, work - sum(slow)) / stage.cores
    # A later step on the same key gathers the hot rows again, and keeps its share of the time.
    won /= 1 + sum(bool(_GATHERS_A_KEY.search(name)) for name in problem.later_steps)
    cost = shuffles * _shuffle_seconds(problem, stage) + max(shuffles, 0) * _STAGE_SECONDS
    cost += _moving_seconds(0, broadcast_bytes) + passes * _pass_seconds(problem, stage)
    return round((won - cost) * _repeats(problem, stage), 3)


def saving_in_place(problem: Problem, *, shuffles: int = 0, passes: int = 0) -> float | None:
    """For a fix that leaves the hot rows in the tasks that read them."""
    return saving(problem, hot_readers(problem), shuffles=shuffles, passes=passes)


def saving_in_pieces(problem: Problem, size: int) -> float | None:
    """For a fix that cuts the hot partition by size, but never within one map task's output."""
    return saving(problem, min((problem.largest_bytes or 0) / size, hot_readers(problem)))


def saving_unshuffled(problem: Problem, broadcast_bytes: int = 0) -> float | None:
    """For a fix that leaves all the rows there."""
    tasks, pieces = readers(problem), hot_readers(problem)
    return saving(problem, pieces, tasks=tasks, shuffles=-1, broadcast_bytes=broadcast_bytes)


def saving_after_reading(problem: Problem, count: int) -> float | None:
    """For a repartition inside the stage. The slow task still reads its rows, and writes them."""
    if not (problem.stage and problem.stage.hot_tasks):
        return None
    task = problem.stage.hot_tasks[0]
    kept = _moving_seconds(task.records, task.bytes)
    return saving(problem, min(count, task.records), tasks=count, shuffles=1, kept_seconds=kept)


def readers(problem: Problem) -> float:
    """The tasks that feed the skewed shuffle, counted as if each were as large as the largest."""
    writer = problem.writer
    if writer is None:
        return problem.cores
    read = [s for s in (writer.input_records, writer.shuffle_read_records) if s and s.max]
    return max((spread.total / spread.max for spread in read), default=max(writer.tasks, 1))


def hot_readers(problem: Problem) -> float:
    # In both cases the slow task already holds no more than one map task's output.
    return 1 if problem.finding.aqe in ("single_mapper", "already_split") else readers(problem)


def hashed_pieces(count: float, partitions: int) -> float:
    """Pieces that are hashed to partitions collide, and the fullest partition sets the time."""
    return count / (1 + 2 * min(count / partitions, 1) * (1 - 1 / count))


def _moving_seconds(rows: float, size: float) -> float:
    return max(rows / _ROWS_A_SECOND, size / _BYTES_A_SECOND)


def is_merged_too_far(problem: Problem) -> bool:
    """Whether the rows are so costly that AQE's smallest partition leaves cores idle for long."""
    stage, conf = problem.stage, problem.conf
    if not (stage and stage.task_seconds and problem.total_bytes and problem.is_coalesced):
        return False
    floor = conf.value(settings.MIN_PARTITION_SIZE)
    if not conf.value(settings.PARALLELISM_FIRST):
        floor = max(floor, conf.value(settings.ADVISORY_SIZE))
    work = stage.task_seconds.total
    return bool(work * min(floor / problem.total_bytes, 1) > 2 * work / stage.cores + 1)


def ranked(problem: Problem, fixes: Iterable[Fix]) -> tuple[Fix, ...]:
    """`fixes` come least risky first, and keep that order where no time is predicted."""
    fixes = list(fixes)
    if not problem.stage or all(fix.seconds_saved is None for fix in fixes):
        return tuple(fixes)
    exact = [fix for fix in fixes if not fix.changes_result]
    winners = [fix for fix in exact if fix.seconds_saved is not None and fix.seconds_saved >= 0]
    unknown = [fix for fix in exact if fix.seconds_saved is None]
    losers = [fix for fix in exact if fix not in winners and fix not in unknown]
    seconds = problem.stage.seconds * _repeats(problem, problem.stage)
    first = [*_best_first(winners, seconds), *unknown] or ([_leave(problem)] if losers else [])
    inexact = [fix for fix in fixes if fix.changes_result]
    return (*first, *_best_first(losers, seconds), *inexact)


def _best_first(fixes: list[Fix], seconds: float) -> list[Fix]:
    left, ordered = list(fixes), []
    while left:
        best = max(fix.seconds_saved or 0 for fix in left)
        margin = min(max(seconds - best, 0) * (_WORTH_A_RISK - 1), abs(best) / 5)
        ordered.append(next(fix for fix in left if (fix.seconds_saved or 0) >= best - margin))
        left.remove(ordered[-1])
    return ordered


def _leave(problem: Problem) -> Fix:
    return Fix(
        "leave",
        tr("Leave it as it is"),
        tr(
            "On {cores} cores, no fix that keeps the result is predicted to win more time than it "
            "costs.",
            cores=show_count(problem.cores),
        ),
        tr("The slow task grows with its data, and more executors will not shorten it."),
        seconds_saved=0.0,
    )


def _shuffle_seconds(problem: Problem, stage: StageProfile) -> float:
    rows = sum(s.total for s in (stage.shuffle_read_records, stage.input_records) if s)
    tasks = min(readers(problem), stage.cores)
    return _moving_seconds(rows, problem.total_bytes or 0) / tasks


def _pass_seconds(problem: Problem, stage: StageProfile) -> float:
    """What the stages that made its inputs took. Their work shares the cores."""
    if not problem.upstream:
        return _STAGE_SECONDS + _shuffle_seconds(problem, stage)
    times = [earlier.task_seconds for earlier in problem.upstream if earlier.task_seconds]
    work = sum(spread.total for spread in times)
    return _STAGE_SECONDS + max(work / stage.cores, *(spread.max for spread in times), 0)


def _repeats(problem: Problem, stage: StageProfile) -> float:
    """A finding's loss is the sum over the micro-batches or loops in which it came back."""
    lost = problem.finding.seconds_lost
    return max(lost / stage.seconds_lost, 1) if lost and stage.seconds_lost else 1
