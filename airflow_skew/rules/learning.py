"""Try the settings that a diagnosis advises in the next run; keep them only if they help."""

# ruff: noqa: UP045 - the model's codec reads Optional[X], not X | None

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Optional

from airflow_skew.model import Finding, Report
from airflow_skew.model.report import total_seconds_lost
from airflow_skew.model.run import Run
from airflow_skew.model.text import Text, show_seconds, tr
from airflow_skew.rules.time_lost import busy_seconds

CAUSE = "learned_settings"

# Two runs of one job differ by this much anyway.
_NOISE_SHARE = 0.2
_NOISE_SECONDS = 10.0


@dataclass(frozen=True)
class Baseline:
    """The run that advised the settings on trial."""

    seconds: float  # with a stage running, so neither start-up nor a queue counts
    input_rows: int
    failed: bool
    causes: tuple[str, ...]  # of the findings that the settings are for
    seconds_lost: float  # by all findings with those causes
    seconds_to_win: float  # by the findings that the settings are for


@dataclass(frozen=True)
class Learned:
    """What is known of one job. It is stored as JSON, so fields may only be added."""

    kept: dict[str, str] = field(default_factory=dict)
    on_trial: dict[str, str] = field(default_factory=dict)
    baseline: Optional[Baseline] = None
    dropped: tuple[str, ...] = ()  # by name, as the advised value follows each day's sizes

    @property
    def settings(self) -> dict[str, str]:
        return self.kept | self.on_trial


def learn(
    known: Learned, taken: Mapping[str, str], run: Run, report: Report
) -> tuple[Learned, list[Finding]]:
    """What is known after a run that was given `taken`, and what to tell of it."""
    if run.gaps or not run.stages or run.application.state == "running":
        return known, []
    tried = {name: value for name, value in known.on_trial.items() if taken.get(name) == value}
    if tried and known.baseline:
        has_helped, outcome = _outcome(known.baseline, run, report)
        if not has_helped:  # and this run is no baseline for other settings
            summary = tr("dropped the learned settings for good: {outcome}", outcome=outcome)
            dropped = (*known.dropped, *tried)
            return Learned(known.kept, dropped=dropped), [_finding(summary, tried)]
        known = replace(known, kept=known.kept | tried)
        told = [_finding(tr("kept the learned settings: {outcome}", outcome=outcome), tried)]
    elif taken.items() - known.kept.items():  # a run from before the last change, diagnosed again
        return known, []
    else:
        told = [_finding(tr("ran with settings that it learned earlier"), taken)] if taken else []

    advice = {n: value for n, value in report.spark_conf.items() if known.kept.get(n) != value}
    # Some settings are safe only together, so advice is tried whole or not at all.
    if not advice or advice.keys() & set(known.dropped):
        return Learned(known.kept, dropped=known.dropped), told
    told.append(_finding(tr("the next run will try the advised settings"), advice))
    return Learned(known.kept, advice, _baseline(run, report, advice), known.dropped), told


def _outcome(before: Baseline, run: Run, report: Report) -> tuple[bool, Text]:
    if run.application.state == "failed":
        return False, tr("the job failed with them")
    if before.failed:
        return True, tr("the job no longer fails")
    rows, seconds = _input_rows(report), _busy_seconds(run)
    growth = rows / before.input_rows if rows and before.input_rows else 1.0
    expected, lost = before.seconds * growth, _seconds_lost(report, before.causes)
    # A smaller input does not shorten a job in proportion.
    allowed = max(expected, before.seconds)
    is_slower = seconds - allowed > max(_NOISE_SECONDS, _NOISE_SHARE * allowed)
    is_gone = not any(finding.cause in before.causes for finding in report.findings)
    is_cured = is_gone or before.seconds_lost * growth - lost > before.seconds_to_win * growth / 2
    change = tr("they won {time}", time=show_seconds(expected - seconds))
    if seconds >= expected:
        change = tr("they won no time")
    return is_cured and not is_slower, tr(
        "{change}. The stages took {seconds}, against {expected} before for as many rows, "
        "and lost {lost} to skew, against {lost_before}",
        change=change,
        seconds=show_seconds(seconds),
        expected=show_seconds(expected),
        lost=show_seconds(lost),
        lost_before=show_seconds(before.seconds_lost * growth),
    )


def _baseline(run: Run, report: Report, advice: Mapping[str, str]) -> Baseline:
    advising = tuple(
        finding
        for finding in report.findings
        if any(fix.kind == "conf" and fix.conf.keys() & advice.keys() for fix in finding.fixes)
    )
    causes = tuple(sorted({finding.cause for finding in advising}))
    return Baseline(
        seconds=_busy_seconds(run),
        input_rows=_input_rows(report),
        failed=run.application.state == "failed",
        causes=causes,
        seconds_lost=_seconds_lost(report, causes),
        seconds_to_win=total_seconds_lost(advising),
    )


def _seconds_lost(report: Report, causes: tuple[str, ...]) -> float:
    return total_seconds_lost(f for f in report.findings if f.cause in causes)


def _input_rows(report: Report) -> int:
    return int(sum(stage.input_records.total for stage in report.stages if stage.input_records))


def _busy_seconds(run: Run) -> float:
    return busy_seconds((s.submitted_ms, s.completed_ms or s.submitted_ms) for s in run.stages)


def _finding(summary: Text, settings: Mapping[str, str]) -> Finding:
    listed = ", ".join(f"{name}={value}" for name, value in sorted(settings.items()))
    return Finding(CAUSE, "info", summary, (tr("settings: {listed}", listed=listed),))
