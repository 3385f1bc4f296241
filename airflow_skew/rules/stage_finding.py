"""Word a diagnosis as a finding, with its place in the job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from airflow_skew.model import Finding
from airflow_skew.model.run import TaskState
from airflow_skew.model.stages import Place, Side, StageLimits
from airflow_skew.model.text import Text, show_bytes, show_seconds, show_share, tr, tr_n
from airflow_skew.rules.aqe import why_not_split
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.failures import attempts_of, failure_kind, ran_out_of_room
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.rules.time_lost import severity_of
from airflow_skew.stages.fault import describe_fault
from airflow_skew.stages.plans.stage_plan import StagePlan

_HEAVY_GC = 0.1


def finding_of(
    stats: StageStats, cause: StageCause, diagnosis: Diagnosis, lost: float, limits: StageLimits
) -> tuple[Finding, Place]:
    worst, plan = diagnosis.blamed[0], diagnosis.plan or stats.plan
    place = describe_fault(plan)
    died = cause.overloads_task and _died(stats, diagnosis.blamed)
    severity = "info" if diagnosis.harmless else severity_of(lost, limits, stats.cluster)
    on_join = place.operation == "join" and cause.key == "shuffle"
    side = _side(stats, plan, worst) if on_join else None
    aqe, aqe_note = why_not_split(stats, plan, worst, side) if on_join else (None, None)
    summary = _summary(stats, diagnosis.sentence or cause.sentence(), lost, died)
    # Time is lost on this run's cores. On any number of them a stage lasts as long as its task.
    longest = max(stats.tasks.duration_ms[position] for position in diagnosis.blamed) / 1000
    floor = None if cause.blames_machine else longest
    if floor and floor >= 1 and stats.stage.state != "failed":
        summary = tr(
            "{summary}; no number of executors gets it under {floor}",
            summary=summary,
            floor=show_seconds(floor),
        )
    finding = Finding(
        cause=cause.name,
        severity="critical" if died else severity,
        summary=summary,
        evidence=(*diagnosis.evidence, *_task_evidence(stats, worst)),
        stage_id=stats.stage.stage_id,
        attempt=stats.stage.attempt,
        columns=diagnosis.columns or (_columns(place, cause) if cause.key else ()),
        seconds_lost=lost,
        side=side,
        aqe=aqe,
        aqe_note=aqe_note,
        floor_seconds=floor,
    )
    return finding, place


def _failures(stats: StageStats, positions: Sequence[int]) -> list[str]:
    """What each failed attempt of these tasks said."""
    if not stats.failed_tasks:
        return []
    tasks = stats.tasks
    attempts = attempts_of(tasks, {tasks.index[position] for position in positions})
    return [tasks.failures.get(p, "") for p in attempts if tasks.state[p] == TaskState.FAILED]


def _died(stats: StageStats, blamed: Sequence[int]) -> bool:
    """A retry that got by after running out of memory may not do so next time."""
    failures = _failures(stats, blamed)
    return bool(failures) and (stats.stage.state == "failed" or any(map(ran_out_of_room, failures)))


def _summary(stats: StageStats, what: Text, lost: float, died: bool) -> Text:
    stage, time = f"stage {stats.stage.stage_id}", show_seconds(lost)
    if died and stats.stage.state == "failed":
        return tr("{stage} failed on {what}", stage=stage, what=what)
    if lost < 0.05:
        return tr("{stage} lost no time to {what}", stage=stage, what=what)
    if stats.stage.state == "running":
        return tr("{stage} has lost {time} so far to {what}", stage=stage, time=time, what=what)
    return tr("{stage} lost {time} to {what}", stage=stage, time=time, what=what)


def _columns(place: Place, cause: StageCause) -> tuple[str, ...]:
    """Both sides of an exploding join hold the key; it is named as the left side knows it."""
    exploded = cause.key == "join"
    chosen = (i for i in place.inputs if (i.side == "left" if exploded else i.heaviest))
    return next((i.shown_keys for i in chosen if i.keys), ())


def _side(stats: StageStats, plan: StagePlan, task: int) -> Side | None:
    """Without each task's rows by side, it is known only if the other side is too small."""
    heaviest = plan.heaviest
    if heaviest is None:
        return plan.side_of(plan.bucketed) if plan.bucketed else None
    others = stats.written("records") - (heaviest.written("shuffle records written") or 0)
    known = heaviest.rows_by_task or others < stats.records.column[task] - stats.records.typical
    return plan.side_of(heaviest.step) if known else None


def _task_evidence(stats: StageStats, position: int) -> Iterator[Text]:
    """What became of a blamed task: its time, garbage collection, spill and deaths."""
    tasks = stats.tasks
    yield _time_taken(stats, position)
    gc_ms, run_ms = tasks.gc_ms[position], tasks.run_ms[position]
    if gc_ms >= max(_HEAVY_GC * run_ms, 1000):
        share = show_share(min(gc_ms / max(run_ms, 1), 1))
        yield tr("{share} of its time went to garbage collection.", share=share)
    if tasks.spilled_bytes[position] > 0:
        size = show_bytes(tasks.spilled_bytes[position])
        yield tr("It spilled {size} to disk.", size=size)
    if failed := _failures(stats, [position]):
        yield tr_n(
            "It failed once: {reason}.",
            "It failed {times} times: {reason}.",
            len(failed),
            times=len(failed),
            reason=failure_kind(failed),
        )


def _time_taken(stats: StageStats, position: int) -> Text:
    taken = show_seconds(stats.tasks.duration_ms[position] / 1000)
    durations = stats.durations
    median = show_seconds(durations.median / 1000)
    usual = tr(" (typically {median})", median=median) if durations.count > 1 else ""
    if stats.tasks.state[position] == TaskState.RUNNING:
        return tr("It is still running after {taken}{usual}.", taken=taken, usual=usual)
    return tr("It ran for {taken}{usual}.", taken=taken, usual=usual)
