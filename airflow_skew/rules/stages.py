"""Judge a Spark run: each stage's cause of skew, its place, and the time that it lost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from heapq import nlargest
from itertools import chain
from typing import Any

from airflow_skew.model import Finding, Report, StageProfile
from airflow_skew.model.run import Run, TaskState
from airflow_skew.model.stages import Place, Spread, StageLimits, TaskSpan
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.causes import STAGE_CAUSES
from airflow_skew.rules.causes.incomplete_evidence import incomplete_evidence
from airflow_skew.rules.causes.partition_size import partition_size
from airflow_skew.rules.causes.rule_of_thumb import rule_of_thumb, signals_of
from airflow_skew.rules.failures import attempts_of, job_failure
from airflow_skew.rules.repeats import Occurrence, fold_repeats
from airflow_skew.rules.sample import Sorted
from airflow_skew.rules.stage_stats import StageStats, conf_of
from airflow_skew.rules.time_lost import Cluster, severity_of
from airflow_skew.spark import settings
from airflow_skew.stages.plans.stage_plan import PlansByStage, StagePlans

# Those that a fix depends on. The rest may hold secrets.
_REPORTED_SETTINGS = (
    settings.AQE,
    settings.SKEW_JOIN,
    settings.SKEW_FACTOR,
    settings.SKEW_THRESHOLD,
    settings.ADVISORY_SIZE,
    settings.FORCE_SPLIT,
    settings.COALESCE,
    settings.SHUFFLE_PARTITIONS,
    settings.BROADCAST,
    settings.FILE_SPLIT_SIZE,
    settings.DRIVER_MEMORY,
    settings.ACCURATE_FACTOR,
    settings.SPECULATION,
    settings.LOCAL_SHUFFLE_READER,
    settings.MIN_PARTITION_SIZE,
    settings.PARALLELISM_FIRST,
    settings.OLD_ADVISORY_SIZE,
    settings.PARALLELISM,
    settings.ADAPTIVE_BROADCAST,
    settings.EVENT_QUEUE,
)
_CHARTED_FINDINGS, _CHARTED_LONGEST = 20, 3
_HOT_TASKS = 10
_RANKS = 100
_TIMELINE_SLOWEST, _TIMELINE_OTHERS = 50, 150


def judge_run(run: Run, limits: StageLimits) -> Report:
    """The report on a run, finished or not, without fixes."""
    return judge_stages(run, limits)[0]


def judge_stages(run: Run, limits: StageLimits) -> tuple[Report, PlansByStage]:
    """Also each stage's plan, at the operator that the report places the stage at."""
    cores_per_task = max(int(conf_of(run).value(settings.TASK_CPUS)), 1)
    plans, cluster = StagePlans(run), Cluster(run, cores_per_task)
    all_stats = [StageStats(plans.of(stage), run, cluster) for stage in run.stages]
    profiles: list[StageProfile] = []
    found: list[Occurrence] = []
    placed: PlansByStage = {}
    for stats in all_stats:
        profile, finding, diagnosis = _judge_stage(stats, limits)
        profiles.append(profile)
        placed[profile.stage_id, profile.attempt] = diagnosis.plan or stats.plan
        for each in filter(None, (finding, rule_of_thumb(profile, limits))):
            found.append(Occurrence(each, profile, stats.stage.streaming_query, diagnosis.harmless))
    findings = fold_repeats(found, lambda lost: severity_of(lost, limits, cluster))
    failure = job_failure(run)
    findings += filter(None, [incomplete_evidence(run, findings, failure)])
    application = run.application
    report = Report(
        "stages",
        application.name,
        tuple(findings),
        application=application,
        min_seconds_lost=limits.min_seconds_lost,
        job_failure=failure,
    )
    charted = _charted(report, profiles)
    stages = tuple(
        _with_charts(profile, stats) if (profile.stage_id, profile.attempt) in charted else profile
        for profile, stats in zip(profiles, all_stats, strict=True)
    )
    return replace(report, stages=stages), placed


def _judge_stage(
    stats: StageStats, limits: StageLimits
) -> tuple[StageProfile, Finding | None, Diagnosis]:
    found = _diagnose(stats)
    if found is None:
        profile = _profile(stats, stats.place, stats.seconds_lost_as_divided())
        return profile, partition_size(profile), Diagnosis((), (), harmless=True)
    from airflow_skew.rules.stage_finding import finding_of  # a healthy run is spared its imports

    cause, diagnosis, lost = found
    finding, place = finding_of(stats, cause, diagnosis, lost, limits)
    return _profile(stats, place, lost, diagnosis.blamed), finding, diagnosis


def _diagnose(stats: StageStats) -> tuple[StageCause, Diagnosis, float] | None:
    """The first cause that fits, unless only a later one accounts for the time lost."""
    first = None
    for cause in STAGE_CAUSES.values():
        if diagnosis := cause.test(stats):
            lost = _seconds_charged(stats, cause, diagnosis)
            if not stats.is_costly or lost >= stats.seconds_lost / 2:
                return cause, diagnosis, lost
            first = first or (cause, diagnosis, lost)
    return first


def _seconds_charged(stats: StageStats, cause: StageCause, diagnosis: Diagnosis) -> float:
    """A task cannot have cost more than the time by which it outlasted the others."""
    tasks, times = stats.tasks, stats.durations
    attempts = attempts_of(tasks, {tasks.index[diagnosis.blamed[0]]})
    began = min(tasks.launched_ms[p] for p in attempts)
    ended = max(tasks.launched_ms[p] + tasks.duration_ms[p] for p in attempts)
    longest = max(ended - began, *(tasks.duration_ms[p] for p in diagnosis.blamed))
    usual = 0 if 2 * len(diagnosis.blamed) > times.count else times.typical
    lost = stats.seconds_lost
    if cause.blames_machine:
        blamed = set(diagnosis.blamed)
        others = (p for p in stats.succeeded if p not in blamed)
        others_ended = max(
            (tasks.launched_ms[p] + tasks.duration_ms[p] for p in others), default=ended
        )
        lost = max(lost, (stats.ended_ms - others_ended) / 1000)
    return round(max(min(lost, (longest - usual) / 1000), 0.0), 3)


def _charted(report: Report, profiles: list[StageProfile]) -> set[tuple[int | None, int | None]]:
    longest = nlargest(_CHARTED_LONGEST, profiles, key=lambda profile: profile.seconds)
    worst = {(f.stage_id, f.attempt) for f in report.findings[:_CHARTED_FINDINGS]}
    if failure := report.job_failure:
        worst.add((failure.stage_id, failure.attempt))
    return worst | {(profile.stage_id, profile.attempt) for profile in longest}


def _profile(
    stats: StageStats, place: Place, lost: float, blamed: Sequence[int] = ()
) -> StageProfile:
    stage, times, given = stats.stage, stats.finished(stats.tasks.duration_ms), stats.conf.given
    in_seconds = Spread(times.median / 1000, times.max / 1000, times.total / 1000)
    return StageProfile(
        stage_id=stage.stage_id,
        attempt=stage.attempt,
        tasks=len(stats.succeeded),
        name=stage.name,
        state=stage.state,
        failed_tasks=stats.failed_tasks,
        seconds=max((stage.completed_ms or stats.ended_ms) - stage.submitted_ms, 0) / 1000,
        cores=stats.cores,
        seconds_lost=lost,
        task_seconds=in_seconds if times.count else None,
        shuffle_read_records=stats.finished(stats.tasks.shuffle_read_records).spread,
        shuffle_read_bytes=stats.finished(stats.tasks.shuffle_read_bytes).spread,
        input_records=stats.finished(stats.tasks.input_records).spread,
        signals=signals_of(stats),
        place=place,
        settings={name: given[name] for name in _REPORTED_SETTINGS if name in given},
        hot_tasks=tuple(_span(stats, position) for position in blamed[:_HOT_TASKS]),
    )


def _with_charts(profile: StageProfile, stats: StageStats) -> StageProfile:
    durations, everyone = stats.tasks.duration_ms, range(len(stats.tasks))
    ordered = Sorted(map(durations.__getitem__, chain(stats.succeeded, stats.unfinished)))
    shown = {
        *nlargest(_TIMELINE_SLOWEST, everyone, key=durations.__getitem__),
        *_evenly_spaced(len(everyone), _TIMELINE_OTHERS),
    }
    in_order = sorted(shown, key=stats.tasks.launched_ms.__getitem__)
    return replace(
        profile,
        sorted_task_seconds=tuple(ordered[r] / 1000 for r in _evenly_spaced(ordered.count, _RANKS)),
        timeline=tuple(_span(stats, position) for position in in_order),
    )


def _evenly_spaced(size: int, count: int) -> Sequence[int]:
    """At most `count` numbers of `range(size)`, with both of its ends."""
    if size <= count:
        return range(size)
    return [step * (size - 1) // (count - 1) for step in range(count)]


def _span(stats: StageStats, position: int) -> TaskSpan:
    tasks, executor = stats.tasks, stats.tasks.executor[position]
    state: Any = TaskState(tasks.state[position]).name.lower()
    return TaskSpan(
        index=tasks.index[position],
        executor=stats.run.executors[executor].executor_id if executor >= 0 else "",
        start=(tasks.launched_ms[position] - stats.stage.submitted_ms) / 1000,
        seconds=tasks.duration_ms[position] / 1000,
        records=stats.load(position),
        bytes=max(stats.bytes.column[position], 0) + max(tasks.input_bytes[position], 0),
        state=state,
    )
