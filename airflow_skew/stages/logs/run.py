"""Turn one log into a `Run`, and say what it lacks."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice, takewhile

from airflow_skew.model.errors import InputError
from airflow_skew.model.run import Gap, Run, Stage, TaskState
from airflow_skew.model.stages import Application, ApplicationState
from airflow_skew.model.text import Text, tr
from airflow_skew.spark.settings import TASK_CPUS, Conf
from airflow_skew.stages import gaps
from airflow_skew.stages.collect import ended_in_failure
from airflow_skew.stages.logs.layout import EventLog, Parts
from airflow_skew.stages.logs.lines import Lines
from airflow_skew.stages.logs.replay import Replay

# Before the application's start come only its settings and the executors that it began with.
_MAX_HEADER_LINES = 20_000
_FLUSHING_SCHEMES = ("file", "hdfs", "viewfs")


def read_header(log: EventLog) -> Run | None:
    """The application and its settings, from the first lines alone. None if they lack it."""
    parts = log.parts()
    replay = replay_start(log.name, parts, lambda r: (r.start and r.conf) or r.jobs)
    return Run(application_of(replay, parts), (), conf=replay.conf) if replay.start else None


def replay_start(name: str, parts: Parts, is_enough: Callable[[Replay], object]) -> Replay:
    replay = Replay(name)
    lines = islice(Lines(name).read(parts.files[:1]), _MAX_HEADER_LINES)
    replay.read(takewhile(lambda _: not is_enough(replay), lines))
    return replay


def read_log(log: EventLog, *, live: bool = False) -> Run:
    parts, replay, lines = log.parts(), Replay(log.name), Lines(log.name)
    replay.read(lines.read(parts.files))
    if not (replay.start or replay.spark_version or replay.stages or parts.in_progress):
        raise InputError(_why_no_events(replay, lines))
    growing = live and replay.end is None
    run = run_of(replay, parts, live=live)
    found = (*file_gaps(replay, parts, lines, growing=growing), *run.gaps)
    return replace(run, gaps=found or tuple(_vanished_tasks(replay, run.stages)))


def run_of(replay: Replay, parts: Parts, *, live: bool) -> Run:
    """With the gaps that its events show. The replay cannot go on afterwards."""
    last_event_ms = _last_event_ms(replay)
    stages = tuple(replay.stages[key].finish(last_event_ms) for key in sorted(replay.stages))
    run = Run(
        application_of(replay, parts, live=live),
        stages,
        tuple(replay.executors.executors),
        {each.execution_id: each.finish() for each in replay.executions.values()},
        replay.conf,
        tuple(_event_gaps(replay, stages)),
    )
    if live and replay.end is None and shows_flushes(replay, parts):
        _age_stragglers(run, now_ms=int(time.time() * 1000))
    return run


def shows_flushes(replay: Replay, parts: Parts) -> bool:
    """An object store shows a file once it is closed, and Databricks delivers minutes late."""
    scheme, found, _ = replay.conf.get("spark.eventLog.dir", "").partition(":")
    is_late = replay.rollovers or any(file.remote for file in parts.files)
    return not is_late and (not found or scheme in _FLUSHING_SCHEMES)


def _why_no_events(replay: Replay, lines: Lines) -> Text:
    if lines.broken:
        return tr(
            "{log} is damaged: it cannot be unpacked as far as its first event", log=replay.name
        )
    if lines.unpacked == 0:
        return tr("{log} is empty", log=replay.name)
    return tr(
        "{log} is not a Spark event log: that is the UTF-8 file of JSON events, one a line, which "
        "Spark writes to spark.eventLog.dir, and not the driver's output",
        log=replay.name,
    )


def _last_event_ms(replay: Replay) -> int:
    """How long the application is known to have lived. Only unfinished stages need it."""
    times = [replay.end.timestamp if replay.end else 0]
    times += [job.ended_ms or job.started_ms for job in replay.jobs.values()]
    times += [each.removed_ms or each.added_ms for each in replay.executors.executors]
    for stage in replay.stages.values():
        times.append(stage.info.completion_time or 0)
        if not stage.completed:
            tasks = stage.table.columns()
            ends = map(sum, zip(tasks.launched_ms, tasks.duration_ms, strict=True))
            times += [max(ends, default=0), *(task.launch_time for task in stage.running.values())]
    return max(times)


def application_of(replay: Replay, parts: Parts, *, live: bool = False) -> Application:
    start = replay.start
    return Application(
        app_id=(start and start.app_id) or replay.conf.get("spark.app.id", replay.name),
        name=start.app_name if start else replay.conf.get("spark.app.name", replay.name),
        attempt=start.app_attempt_id if start else None,
        spark_version=replay.spark_version,
        started_ms=start.timestamp if start else None,
        ended_ms=replay.end.timestamp if replay.end else None,
        state=_state(replay, running=live or parts.in_progress),
    )


def _state(replay: Replay, *, running: bool) -> ApplicationState:
    if replay.end is None and running:
        return "running"
    if replay.end is None and not _is_idle_databricks(replay):
        return "unknown"
    if (replay.end and replay.end.exit_code) or ended_in_failure(list(replay.jobs.values())):
        return "failed"
    return "succeeded" if replay.end else "unknown"


def file_gaps(replay: Replay, parts: Parts, lines: Lines, *, growing: bool) -> Iterator[Gap]:
    """A file that is still being written may stop anywhere, which is no damage."""
    open_ended = replay.end is None and (growing or parts.in_progress)
    rollovers_missing = max(replay.rollovers, default=-1) + 1 - len(replay.rollovers)
    if parts.compacted:
        yield gaps.compacted()
    if replay.start is None and not open_ended:
        yield gaps.no_beginning()
    elif missing := parts.missing or rollovers_missing:
        yield gaps.missing_files(missing)
    for name in lines.broken:
        if not (open_ended and name == parts.files[-1].name):
            yield gaps.broken_file(name)
    if damaged := replay.damaged_lines - (replay.ends_mid_line and replay.end is None):
        yield gaps.damaged_lines(damaged)
    if replay.end is None and not growing and not _is_idle_databricks(replay):
        yield gaps.unfinished() if parts.in_progress else gaps.cut_short()


def _is_idle_databricks(replay: Replay) -> bool:
    """A Databricks cluster is switched off without an end event, so its whole log has none."""
    return (
        bool(replay.rollovers)
        and not replay.ends_mid_line
        and all(job.ended_ms is not None for job in replay.jobs.values())
    )


def _event_gaps(replay: Replay, stages: Sequence[Stage]) -> Iterator[Gap]:
    yield from gaps.lost_tasks(stages)
    lost = {
        stage_id
        for (stage_id, _), stage in replay.stages.items()
        if not stage.completed and (replay.end or not stage.described)
    }
    if lost:
        yield gaps.lost_stage_events(sorted(lost))


def _vanished_tasks(replay: Replay, stages: Sequence[Stage]) -> Iterator[Gap]:
    """Tasks are numbered from 0 as they start, which shows a loss that left no other trace."""
    missing = replay.last_task_id + 1 - sum(len(stage.tasks) for stage in stages)
    if missing > 0:
        yield gaps.vanished_tasks(missing)


def _age_stragglers(run: Run, *, now_ms: int) -> None:
    """Lengthen, in place, the oldest running task of each running stage of a growing log.

    Spark flushes task events when a stage ends, so a task that looks running may be long over;
    only the stage is sure to be running. A straggler is charged the time that the tasks not yet
    on record cannot account for.
    """
    stages = [stage for stage in run.stages if stage.state == "running"]
    cores = sum(each.cores for each in run.executors if each.removed_ms is None)
    slots = max(int(cores / max(Conf(run.conf).value(TASK_CPUS), 1)), 1)
    durations = [_slow_but_usual_ms(stage) for stage in stages]
    if not stages or None in durations:
        return
    usual = [duration or 0 for duration in durations]
    unseen_ms = sum(_unseen(stage) * ms for stage, ms in zip(stages, usual, strict=True))
    # The last two waves are the tasks shown as running, and a final wave that is not full.
    until_ms = now_ms - unseen_ms // slots - 2 * max(usual)
    for stage in stages:
        tasks = stage.tasks
        running = [at for at, state in enumerate(tasks.state) if state == TaskState.RUNNING]
        if running:
            oldest = min(running, key=tasks.launched_ms.__getitem__)
            age_ms = until_ms - tasks.launched_ms[oldest]
            tasks.duration_ms[oldest] = max(tasks.duration_ms[oldest], age_ms)


def _slow_but_usual_ms(stage: Stage) -> int | None:
    """The upper quartile of the finished tasks' times."""
    succeeded = (state == TaskState.SUCCEEDED for state in stage.tasks.state)
    durations = sorted(compress(stage.tasks.duration_ms, succeeded))
    return durations[len(durations) * 3 // 4] if durations else None


def _unseen(stage: Stage) -> int:
    states = stage.tasks.state
    seen = states.count(TaskState.SUCCEEDED) + states.count(TaskState.RUNNING)
    return max(stage.planned_tasks - seen, 0)
