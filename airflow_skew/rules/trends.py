"""Judge a report against the same task's earlier ones: trends, changes and each problem's age."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import correlation, linear_regression, median
from typing import NamedTuple

from airflow_skew.model import Finding, Fix, KeyProfile, Report, StageProfile
from airflow_skew.model.identity import (
    key_id,
    one_a_day,
    problem_id,
    problems,
    report_time,
    scope_id,
    settled_scopes,
    stage_id,
)
from airflow_skew.model.keys import TopValue
from airflow_skew.model.masking import with_fingerprints
from airflow_skew.model.report import Trend, TrendPoint
from airflow_skew.model.stages import StageLimits
from airflow_skew.model.text import Text, show_seconds, show_share, tr, tr_n, verbatim
from airflow_skew.model.values import MASKED, Value, show_value

# These tell of a change. They lapse once it has become the norm, which is no recovery.
TREND_CAUSES = (
    "new_hot_key",
    "sharp_rise",
    "nearing_limit",
    "stage_regressed",
    "history_unreadable",
)

_MIN_RUNS = 3
_STAGE_TRENDS = 3  # the stages that lost most get a chart
_HOT = 1 / 3  # of the key's limit: a smaller share wakes nobody
_Z = 3.29  # 99.9%, as in the key check's own intervals
_FIT_DAYS = (5, 7)  # the fewest and the most daily points in a line
_MIN_T = 5  # a slope in standard errors; a single step up stays under it
_HORIZON_DAYS = 7

_LOOK_UPSTREAM = Fix(
    kind="investigate",
    title=tr("Find what changed upstream of this key"),
    effect=tr(
        "A release, a new default value or a large customer is cheapest to handle before it slows "
        "the job."
    ),
    risk=tr("None."),
)
_COMPARE = Fix(
    kind="investigate",
    title=tr("Compare this run with an earlier one: airflow-skew compare BEFORE AFTER"),
    effect=tr("Shows how the stage's longest task and its ratios changed."),
    risk=tr("None."),
)


class _KeyRun(NamedTuple):
    at: datetime
    profile: KeyProfile
    share: float
    low: float
    high: float


def judge_trends(
    report: Report, earlier: Sequence[Report], unreadable: Sequence[str] = ()
) -> Report:
    """`earlier` is oldest first. `unreadable` says why the last run is missing from it."""
    earlier = [with_fingerprints(run, report) for run in earlier]
    judge = _key_trends if report.kind == "keys" else _stage_trends
    trends, findings = judge(report, earlier)
    if unreadable:
        summary = tr("the last run's report cannot be read, so a change since then may be missed")
        evidence = tuple(map(verbatim, unreadable))
        findings.append(Finding("history_unreadable", "warning", summary, evidence))
    report = replace(report, trends=tuple(trends), findings=(*report.findings, *findings))
    past = [(run, problems(run)) for run in reversed(earlier)]
    dated = (
        f if f.severity == "info" else replace(f, days_open=_days_open(report, f, past))
        for f in report.findings
    )
    return replace(report, findings=tuple(dated))


def _days_open(
    report: Report, finding: Finding, past: Sequence[tuple[Report, dict[str, Finding]]]
) -> int:
    """A run that measured nothing does not break the count; another hot value restarts it."""
    problem, scope = problem_id(report, finding), scope_id(report, finding)
    for run, found in past:
        if (before := found.get(problem)) and _same_values(before, finding):
            days = (report_time(report).date() - report_time(run).date()).days
            return (before.days_open or 1) + days
        if before or scope in settled_scopes(run):
            break
    return 1


def _same_values(before: Finding, now: Finding) -> bool:
    both_named = before.hot_values and now.hot_values
    return not both_named or any(value in before.hot_values for value in now.hot_values)


def _key_trends(report: Report, earlier: Sequence[Report]) -> tuple[list[Trend], list[Finding]]:
    past = [_runs(run) for run in earlier]
    quiet = [f for f in report.findings if (f.cause, f.severity) == ("hot_key", "info")]
    harmless = {f.key for f in quiet if not f.accepted}
    trends, findings = [], []
    for key, now in _runs(report).items():
        if before := [runs[key] for runs in past if key in runs]:
            points = tuple(TrendPoint(run.at.isoformat(), run.share) for run in (*before, now))
            trends.append(Trend(now.profile.key, "head_share", points, now.profile.max_head_share))
            accepted = [v for f in quiet if f.key == now.profile.key for v in f.hot_values]
            changes = (
                *_new_hot_keys(now, before),
                _sharp_rise(now, before),
                _nearing_limit(now, before),
            )
            news = [f for f in changes if f and any(v not in accepted for v in f.hot_values)]
            if now.profile.key not in harmless:
                findings += news[:1]
    return trends, findings


def _new_hot_keys(now: _KeyRun, before: Sequence[_KeyRun]) -> Iterator[Finding]:
    """A value is hot that in every earlier run was not, and surely held under half as much."""
    if _rotates(before) or any(_is_masked(run.profile) for run in (now, *before)):
        return
    for top in _hot(now.profile):
        most = max(_most_share(top.value, run.profile) for run in before)
        was_cool = most < _HOT * now.profile.max_head_share
        if was_cool and top.share_low - _chance(top.share, now.profile) > 2 * most:
            summary = tr(
                "{name} is a new hot value: {share} of rows, from at most {earlier}",
                name=f"{now.profile.key} = {show_value(top.value)}",
                share=show_share(top.share),
                earlier=show_share(most),
            )
            yield _finding("new_hot_key", now.profile, summary, top.value)


def _sharp_rise(now: _KeyRun, before: Sequence[_KeyRun]) -> Finding | None:
    """The head share is half as large again as usual, and clear of every recent run."""
    shares = [run.share for run in before]
    if now.share < _HOT * now.profile.max_head_share or not _stands_out(now.share, shares, 1.5):
        return None
    if now.low <= max(*shares, median(run.high for run in before)):
        return None
    summary = tr(
        "the head share of {key} jumped to {share}, from {usual} in the last {count} runs",
        key=now.profile.key,
        share=show_share(now.share),
        usual=show_share(median(shares)),
        count=len(shares),
    )
    return _finding("sharp_rise", now.profile, summary, *_head(now.profile))


def _nearing_limit(now: _KeyRun, before: Sequence[_KeyRun]) -> Finding | None:
    """A steady climb to a new high that reaches the limit within a week, or by the next run."""
    limit = now.profile.max_head_share
    by_time = {run.at: run for run in before}
    daily = [*(by_time[time] for time in one_a_day(by_time, now.at)), now][-_FIT_DAYS[1] :]
    if len(daily) < _FIT_DAYS[0] or not max(run.share for run in before) < now.share <= limit:
        return None
    first = daily[0]
    if now.low <= first.high or now.share - first.share < limit / 10:
        return None
    days = [(run.at - now.at) / timedelta(days=1) for run in daily]
    slope = _steady_slope(days, [run.share for run in daily])
    if slope is None or (left := (limit - now.share) / slope) > max(_HORIZON_DAYS, -days[-2]):
        return None
    left = max(1, math.ceil(left))
    summary = tr_n(
        "the head share of {key} grew from {start} to {share} in {span} days, and will pass "
        "{limit} in about {left} day",
        "the head share of {key} grew from {start} to {share} in {span} days, and will pass "
        "{limit} in about {left} days",
        left,
        key=now.profile.key,
        start=show_share(first.share),
        share=show_share(now.share),
        span=round(-days[0]),
        limit=show_share(limit),
        left=left,
    )
    return _finding("nearing_limit", now.profile, summary, *_head(now.profile))


def _steady_slope(days: Sequence[float], shares: Sequence[float]) -> float | None:
    # The t statistic of a slope is r * sqrt((n - 2) / (1 - r * r)); this solves it for r.
    steady = correlation(days, shares) > _MIN_T / math.sqrt(_MIN_T**2 + len(days) - 2)
    return linear_regression(days, shares).slope if steady else None


def _runs(report: Report) -> dict[str, _KeyRun]:
    runs = {}
    for key in report.keys:
        if (share := key.head_share) is not None:
            chance = _chance(share, key)
            low, high = key.head_share_low or 0, key.head_share_high or 1
            runs[key_id(key)] = _KeyRun(
                report_time(report), key, share, low - chance, high + chance
            )
    return runs


def _chance(share: float, profile: KeyProfile) -> float:
    """Even when counted exactly, a small table's shares differ by chance from day to day."""
    rows = max(profile.rows, 1)
    return _Z * math.sqrt((abs(share * (1 - share)) + 1 / rows) / rows)


def _hot(profile: KeyProfile) -> list[TopValue]:
    floor = _HOT * profile.max_head_share
    return [top for top in profile.top if not top.ignored and top.share >= floor]


def _head(profile: KeyProfile) -> list[Value]:
    return [top.value for top in profile.top if not top.ignored][: profile.head_keys]


def _most_share(value: Value, profile: KeyProfile) -> float:
    """A value that is not listed is absent, or rarer than the last one listed."""
    listed = [top for top in profile.top if top.value == value]
    if (
        not listed
        and profile.scan.method == "exact"
        and len(profile.top) == profile.distinct_values
    ):
        return _chance(0, profile)
    bounds = (top.share_high + _chance(top.share, profile) for top in listed or profile.top)
    return min(bounds, default=1)


def _rotates(before: Sequence[_KeyRun]) -> bool:
    """A key such as the day has another hot value in each run. It takes a few runs to tell."""
    hot = [[top.value for top in _hot(run.profile)] for run in before]
    changes = sum(bool(old and new) and new[0] not in old for old, new in pairwise(hot))
    return changes > 1 or (any(hot) and len(before) < _MIN_RUNS)


def _is_masked(profile: KeyProfile) -> bool:
    return any(MASKED in show_value(top.value) for top in profile.top)


def _finding(cause: str, profile: KeyProfile, summary: Text, *values: Value) -> Finding:
    return Finding(
        cause,
        "warning",
        summary,
        source=profile.source,
        key=profile.key,
        columns=profile.columns,
        hot_values=values,
        fixes=(_LOOK_UPSTREAM,),
    )


def _stage_trends(report: Report, earlier: Sequence[Report]) -> tuple[list[Trend], list[Finding]]:
    floor = report.min_seconds_lost
    floor = StageLimits().min_seconds_lost if floor is None else floor
    past = [(report_time(run), _stages(run) | _renamed(run, report)) for run in earlier]
    accepted = [report.stage_of(finding) for finding in report.findings if finding.accepted]
    trends, findings = [], []
    for name, stage in sorted(_stages(report).items(), key=lambda item: -item[1].seconds_lost):
        before = [(at, stages[name]) for at, stages in past if name in stages]
        runs = [*before, (report_time(report), stage)]
        if before and any(each.seconds_lost for _, each in runs):
            points = tuple(TrendPoint(at.isoformat(), each.seconds_lost) for at, each in runs)
            trends.append(Trend(_operator(stage), "seconds_lost", points))
        found = _stage_regressed(stage, [each for _, each in before], floor)
        if found and stage not in accepted:
            findings.append(found)
    return trends[:_STAGE_TRENDS], findings


def _stage_regressed(
    stage: StageProfile, before: Sequence[StageProfile], floor: float
) -> Finding | None:
    """The stage and its longest task both take twice as long as usual.

    A stage that only waited for cores, or only had more tasks, has not regressed.
    """
    seconds, longest = [each.seconds for each in before], [_longest(each) for each in before]
    if not (_stands_out(stage.seconds, seconds, 2) and _stands_out(_longest(stage), longest, 2)):
        return None
    if _longest(stage) - median(longest) < floor:
        return None
    summary = tr(
        "stage {number} took {took}, against {usual} in the last {runs} runs",
        number=stage.stage_id,
        took=show_seconds(stage.seconds),
        usual=show_seconds(median(seconds)),
        runs=len(before),
    )
    evidence = tr(
        "its longest task took {task}, against {usual_task}",
        task=show_seconds(_longest(stage)),
        usual_task=show_seconds(median(longest)),
    )
    return Finding(
        "stage_regressed",
        "warning",
        summary,
        (evidence,),
        stage_id=stage.stage_id,
        attempt=stage.attempt,
        fixes=(_COMPARE,),
    )


def _stages(report: Report) -> dict[str, StageProfile]:
    """Of stages that look alike, as in a loop, the slowest stands for all."""
    finished = [stage for stage in report.stages if stage.state == "succeeded"]
    return {stage_id(stage): stage for stage in sorted(finished, key=lambda s: s.seconds)}


def _renamed(run: Report, report: Report) -> dict[str, StageProfile]:
    """A stored stage is that of today which has its number and its plan.

    This is for the first release, which stored no floor, and placed some stages at other operators.
    """
    if run.min_seconds_lost is not None:
        return {}
    known = _stages(run)
    plans = {(s.stage_id, s.place.plan_path): s for s in known.values() if s.place}
    return {
        name: same
        for name, stage in _stages(report).items()
        if name not in known and stage.place and stage.place.plan_path
        if (same := plans.get((stage.stage_id, stage.place.plan_path)))
    }


def _longest(stage: StageProfile) -> float:
    return stage.task_seconds.max if stage.task_seconds else 0.0


def _operator(stage: StageProfile) -> str:
    return (stage.place and stage.place.operator) or stage.name


def _stands_out(value: float, earlier: Sequence[float], factor: float) -> bool:
    """`factor` times the usual, and well over the highest, so a weekly peak is ordinary."""
    if len(earlier) < _MIN_RUNS:
        return False
    return value >= factor * median(earlier) and value >= 1.25 * max(earlier)
