"""The report page, with its cards and their order; and a scan's page, which holds many reports."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from airflow_skew.model import Finding, Fix, KeyProfile, Report, StageProfile
from airflow_skew.model.fleet import Fleet
from airflow_skew.model.report import status_of
from airflow_skew.model.text import Language, Text
from airflow_skew.render.html.page import fill
from airflow_skew.render.phrases import is_survey, profiles_in, stages_by_loss, telling_stage

# These keep the page small whatever the run's size; the page says what they leave out.
_STAGE_CARDS = 10
_KEY_CARDS = 40
_LISTED_FINDINGS = 200
_LISTED_STAGES = 100
_TRENDS = 10
_FLEET_REPORTS, _FLEET_ROWS = 100, 1000


@dataclass(frozen=True)
class _Card:
    """Everything about one stage or one key."""

    findings: tuple[Finding, ...] = ()
    stage: StageProfile | None = None
    profile: KeyProfile | None = None

    @property
    def fixes(self) -> list[Fix]:
        """Findings on one key often prescribe the same fix."""
        by_title: dict[Text, Fix] = {}
        for fix in (fix for finding in self.findings for fix in finding.fixes):
            by_title.setdefault(fix.title, fix)
        return list(by_title.values())


class Link(NamedTuple):
    label: Text
    address: str


class TaskNote(NamedTuple):
    """What Airflow's page says about the task instance, above its report or in place of one."""

    text: Text | None = None
    links: Sequence[Link] = ()
    task_address: str | None = None
    is_muted: bool = False  # the report's colour is not the task's


def report_page(report: Report, *, language: Language = "en") -> str:
    """One HTML file that needs no network."""
    return task_report_page(report, TaskNote(), language=language)


def task_report_page(report: Report, note: TaskNote, *, language: Language = "en") -> str:
    body = report_fragment(report, language)
    return fill("report.html", language, report=report, note=note, body=body)


def notice_page(title: Text, note: TaskNote, *, language: Language = "en") -> str:
    return fill("notice.html", language, title=title, note=note)


def report_fragment(report: Report, language: Language = "en") -> Markup:
    """The report's cards, for any page that extends base.html."""
    if is_survey(report):
        return Markup(fill("survey.html", language, report=report))
    cards = _cards_with_findings(report)
    cards += _healthy_cards(report, cards)
    room = _STAGE_CARDS if report.kind == "stages" else _KEY_CARDS
    listed = [finding for card in cards[room:] for finding in card.findings]
    stages = stages_by_loss(report)
    trends = [trend for trend in report.trends if len(trend.points) > 1]
    left_out = Counter(
        findings=len(listed[_LISTED_FINDINGS:]),
        stages=len(stages[_LISTED_STAGES:]),
        keys=sum(not (card.findings or card.stage) for card in cards[room:]),
        trends=len(trends[_TRENDS:]),
    )
    body = fill(
        "report_body.html",
        language,
        report=report,
        verdict=_verdict(report),
        cards=cards[:room],
        listed=listed[:_LISTED_FINDINGS],
        stages=stages[:_LISTED_STAGES],
        trends=trends[:_TRENDS],
        left_out=left_out + Counter(report.omitted),
    )
    return Markup(body)


def _verdict(report: Report) -> Finding | None:
    """The finding that sets the status; what makes it `unknown` can rank below plain warnings."""
    alone = (f for f in report.findings if status_of([f]) == report.status)
    return None if report.status == "ok" else next(alone)


def _cards_with_findings(report: Report) -> list[_Card]:
    groups: dict[tuple[object, object], list[Finding]] = {}
    for finding in report.findings:
        on_stage = finding.stage_id is not None
        subject = (finding.stage_id, finding.attempt) if on_stage else (finding.source, finding.key)
        groups.setdefault(subject, []).append(finding)
    stages = {(stage.stage_id, stage.attempt): stage for stage in report.stages}
    return [
        _Card(
            tuple(findings),
            stages.get(subject),  # type: ignore[arg-type]
            next(filter(None, map(report.profile_of, findings)), None),
        )
        for subject, findings in groups.items()
    ]


def _healthy_cards(report: Report, cards: list[_Card]) -> list[_Card]:
    """The keys that passed and, when no finding names a stage, the one that explains most."""
    shown = {(card.profile.source, card.profile.key) for card in cards if card.profile}
    healthy = [_Card(profile=p) for name, p in profiles_in(report).items() if name not in shown]
    if not any(card.stage for card in cards) and (stage := telling_stage(report)):
        healthy.append(_Card(stage=stage))
    return healthy


def fleet_page(fleet: Fleet, *, language: Language = "en") -> str:
    """The ranking, and behind it each job's worst run."""
    reports = [report_fragment(job.report, language) for job in fleet.jobs[:_FLEET_REPORTS]]
    return fill("fleet.html", language, fleet=fleet, reports=reports, rows=_FLEET_ROWS)
