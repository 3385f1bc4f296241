"""What an alert says, in plain text: what happened, where, how bad it is and what to do."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from airflow_skew.model import Finding, Fix, Report
from airflow_skew.model.identity import is_unmeasured
from airflow_skew.model.report import JobFailure, task_name
from airflow_skew.model.text import Language, Text, joined, show_seconds, tr, verbatim
from airflow_skew.model.values import show_value
from airflow_skew.render.phrases import LEVELS, counted_level, place_phrase, source_phrase

OWNERS = tr("owners")

_FINDINGS_SHOWN, _EVIDENCE_SHOWN = 3, 2
_MOST_SECTIONS = 23  # at two blocks each, Slack's 50 leave room for the title and the rest
_MOST_OWNERS = 50
_MOST_CODE = 1500  # characters; code that is cut would mislead, so longer code is left out
_LEVELS = {  # most pressing first
    "critical": LEVELS["critical"],
    "failed": tr("FAILED"),
    "unknown": LEVELS["unknown"],
    "warning": LEVELS["warning"],
    "recovered": tr("RECOVERED"),
    "ok": LEVELS["ok"],
}
# Underscores inside a word are no markup, and column names and run ids are full of those.
_MARKDOWN = re.compile(r"(?P<inside>(?<=[^\W_])_+(?=[^\W_]))|[\\`*\[\]~#|_]")

_Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Alert:
    """What a channel is to hear about one report."""

    report: Report
    findings: tuple[Finding, ...]
    worse: tuple[Finding, ...] = ()  # than the last message said
    recovered: tuple[Text, ...] = ()

    @property
    def level(self) -> str:
        if self.findings:
            return "failed" if self.report.job_failure else self.report.status
        return "recovered" if self.recovered else self.report.status


@dataclass(frozen=True)
class Failure:
    """A task or a DAG run that failed without a verdict on skew."""

    name: str
    run_id: str
    error: str | None = None
    url: str | None = None
    owners: tuple[str, ...] = ()


@dataclass(frozen=True)
class Section:
    """One finding, recovery or failure."""

    level: str
    subject: str
    heading: str
    rows: _Pairs = ()  # label, text
    links: _Pairs = ()  # label, URL
    owners: tuple[str, ...] = ()
    code: str = ""  # the first fix, for a service that can show a block of code

    def lines(self, language: Language) -> list[str]:
        owners = [(OWNERS.in_language(language), ", ".join(self.owners))] if self.owners else []
        pairs = (*self.rows, *owners)
        return list(map(one_line, (self.heading, *(f"{name}: {text}" for name, text in pairs))))


@dataclass(frozen=True)
class Message:
    """Holds users' data and no markup: a notifier must escape every part."""

    title: str
    sections: tuple[Section, ...]
    language: Language
    urgent: bool  # good news mentions nobody

    @property
    def gist(self) -> str:
        """One line for a log."""
        return " | ".join(map(one_line, (self.title, *(each.heading for each in self.sections))))

    @property
    def text(self) -> str:
        """All but the title and the code, for a service that shows plain text."""
        return "\n\n".join(
            "\n".join([*each.lines(self.language), *(f"{name}: {url}" for name, url in each.links)])
            for each in self.sections
        )

    def shortenings(self) -> Iterator[Message]:
        """The message, then ever shorter forms, in which the last sections are only named."""
        for kept in range(min(len(self.sections), _MOST_SECTIONS), -1, -1):
            rest = self.sections[kept:]
            folded = (_fold(rest, self.language),) if rest else ()
            yield replace(self, sections=self.sections[:kept] + folded)


def compose(alerts: Sequence[Alert], failures: Sequence[Failure], language: Language) -> Message:
    """Several reports make a digest."""
    groups = [(a.level, _sections(a, language, named=len(alerts) > 1)) for a in alerts]
    groups += [("failed", [_failure_section(failure, language)]) for failure in failures]
    groups.sort(key=lambda group: list(_LEVELS).index(group[0]))
    sections = tuple(section for _, group in groups for section in group)
    with_code = next((section for section in sections if section.code), None)
    sections = tuple(s if s is with_code else replace(s, code="") for s in sections)
    title = _title([level for level, _ in groups], sections[0].subject)
    urgent = bool(failures) or any(alert.findings for alert in alerts)
    return Message(title.in_language(language), sections, language, urgent)


def one_line(text: str, length: int = 400) -> str:
    shown = _printable(text[: length + 1]).strip()
    return shown if len(shown) <= length else shown[: length - 1] + "…"


def escape_markdown(text: str, length: int = 400) -> str:
    """One line that a markdown reader shows as it is."""
    plain = _MARKDOWN.sub(lambda found: found["inside"] or f"\\{found[0]}", one_line(text, length))
    return html.escape(plain, quote=False)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _title(levels: Sequence[str], subject: str) -> Text:
    if len(levels) > 1:
        counts = [counted_level(n, _LEVELS[level]) for level, n in Counter(levels).items()]
        return tr("Spark skew digest: {counts}", counts=joined(counts, ", "))
    word = _LEVELS[levels[0]]
    if levels[0] == "failed":
        return tr("{word}: {subject}", word=word, subject=subject)
    return tr("Spark skew {word}: {subject}", word=word, subject=subject)


def _sections(alert: Alert, language: Language, *, named: bool) -> list[Section]:
    """The task's link and the owners come once, in the report's last section."""
    report, origin = alert.report, alert.report.origin
    prefix = f"{report.subject}: " if named else ""
    shown = alert.findings[:_FINDINGS_SHOWN]
    if report.job_failure and shown:  # missing evidence only follows from it, so is left out
        skew = [finding for finding in shown if not is_unmeasured(finding)]
        sections = [_job_failure_section(report, report.job_failure, skew, prefix, language)]
    else:
        skew, sections = list(shown), []
    sections += [_finding_section(alert, finding, prefix, language) for finding in skew]
    level = _LEVELS["recovered"].in_language(language)
    for was in alert.recovered[:_FINDINGS_SHOWN]:
        text = tr("no longer: {was}", was=was).in_language(language)
        sections.append(Section(level, report.subject, f"{level} · {prefix}{text}"))
    if not sections:
        return []
    last, rows = sections.pop(), []
    if more := len(alert.findings) - len(shown):
        rows.append((tr("also"), tr("{more} more in the report", more=more)))
    if origin:
        task = task_name(origin.dag_id, origin.task_id, origin.map_index)
        rows.append((tr("run"), verbatim(f"{task}, {origin.run_id}")))
        links = _link(tr("Airflow task"), origin.url, language) + last.links
        last = replace(last, links=links, owners=origin.owners if shown else ())
    return [*sections, replace(last, rows=last.rows + _rows(rows, language))]


def _finding_section(alert: Alert, finding: Finding, prefix: str, language: Language) -> Section:
    report = alert.report
    level = _LEVELS["unknown" if is_unmeasured(finding) else finding.severity].in_language(language)
    marks = [mark.in_language(language) for mark in _marks(finding, finding in alert.worse)]
    heading = " · ".join([level, *marks, prefix + finding.summary.in_language(language)])
    links = _stage_link(report, finding.stage_id, finding.attempt or 0, language)
    rows = _rows(_facts(report, finding), language)
    code = _code(finding.fixes[0]) if finding.fixes else ""
    return Section(level, report.subject, heading, rows, links, code=code)


def _job_failure_section(
    report: Report, failure: JobFailure, skew: Sequence[Finding], prefix: str, language: Language
) -> Section:
    said = tr("the job failed: {reason}", reason=failure.reason)
    if failure.stage_id is not None:
        said = tr(
            "the job failed in stage {stage}: {reason}",
            stage=failure.stage_id,
            reason=failure.reason,
        )
    if any((f.stage_id, f.severity) == (failure.stage_id, "critical") for f in skew):
        verdict = tr("that stage is skewed, see below")
    elif any(finding.cause == "not_measured" for finding in report.findings):
        verdict = report.findings[0].summary
    else:
        verdict = tr("none was seen that would explain the failure")
    level = _LEVELS["failed"].in_language(language)
    heading = f"{level} · {prefix}{said.in_language(language)}"
    links = _stage_link(report, failure.stage_id, failure.attempt, language)
    return Section(level, report.subject, heading, _rows([(tr("skew"), verdict)], language), links)


def _stage_link(report: Report, stage_id: int | None, attempt: int, language: Language) -> _Pairs:
    if report.application is None or stage_id is None:
        return ()
    return _link(tr("Spark stage"), report.application.stage_url(stage_id, attempt), language)


def _marks(finding: Finding, worse: bool) -> Iterator[Text]:
    days = finding.days_open
    if days and days > 1:
        yield tr("day {days}", days=days)
    elif days and not worse:
        yield tr("new")
    if worse:
        yield tr("worse")


def _facts(report: Report, finding: Finding) -> Iterator[tuple[Text, Text]]:
    stage, profile = report.stage_of(finding), report.profile_of(finding)
    if stage and stage.place and stage.place.execution_id is not None:
        yield tr("where"), place_phrase(stage.place)
    elif stage:  # an RDD job has no plan, so only its call site tells where it is
        yield tr("where"), verbatim(stage.name)
    elif profile:
        yield tr("where"), verbatim(source_phrase(profile.source, profile.where))
    if finding.code:
        places = (f"{each.file}:{each.line}" for each in (finding.code, *finding.other_code))
        yield tr("code"), verbatim(", ".join(places))
    if finding.key_note:
        yield tr("key"), finding.key_note
    elif finding.hot_values and finding.cause not in ("hot_key", "new_hot_key"):
        # Those two name the value in their summary.
        values = ", ".join(map(show_value, finding.hot_values[:3]))
        yield tr("key"), verbatim(f"{finding.key or ', '.join(finding.columns)} = {values}")
    # The fix comes before its reasons: a phone shows only the first lines.
    # "Measure again" would only repeat the heading.
    fixes = (f for f in finding.fixes if not (is_unmeasured(finding) and f.kind == "investigate"))
    for label, fix in zip((tr("fix"), tr("or")), fixes, strict=False):
        yield label, _advice(fix)
    for evidence in finding.evidence[:_EVIDENCE_SHOWN]:
        yield tr("evidence"), evidence
    if finding.aqe_note:
        yield verbatim("AQE"), finding.aqe_note


def _advice(fix: Fix) -> Text:
    settings = " ".join(f"{name}={value}" for name, value in fix.conf.items())
    tail = verbatim(f": {settings}" if settings else "")
    if (fix.seconds_saved or 0) >= 1:
        tail = tr(" (would save about {time})", time=show_seconds(fix.seconds_saved or 0)) + tail
    if fix.changes_result:
        return tr("(changes the result) {title}{tail}", title=fix.title, tail=tail)
    return fix.title + tail


def _code(fix: Fix) -> str:
    """A setting needs no block: its row has it."""
    code = fix.patch or ("" if fix.conf else fix.pyspark or fix.sql or "")
    return "\n".join(map(_printable, code.splitlines())) if len(code) <= _MOST_CODE else ""


def _failure_section(failure: Failure, language: Language) -> Section:
    level = _LEVELS["failed"].in_language(language)
    heading = tr("{name} failed. This is not a skew finding.", name=failure.name)
    error = [(tr("error"), verbatim(failure.error))] if failure.error else []
    rows = _rows([*error, (tr("run"), verbatim(failure.run_id))], language)
    links = _link(tr("Airflow task"), failure.url, language)
    return Section(level, failure.name, heading.in_language(language), rows, links, failure.owners)


def _fold(sections: Sequence[Section], language: Language) -> Section:
    heading = tr("{count} more, in the task log", count=len(sections)).in_language(language)
    rows = tuple(
        (level, ", ".join(dict.fromkeys(s.subject for s in sections if s.level == level)))
        for level in dict.fromkeys(section.level for section in sections)
    )
    owners = tuple(dict.fromkeys(owner for section in sections for owner in section.owners))
    return Section("", "", heading, rows, owners=owners[:_MOST_OWNERS])


def _rows(rows: Iterable[tuple[Text, Text]], language: Language) -> _Pairs:
    return tuple((label.in_language(language), text.in_language(language)) for label, text in rows)


def _link(label: Text, url: str | None, language: Language) -> _Pairs:
    """Quoted, so that nothing in a URL can end the link's markup."""
    quoted = quote(url or "", safe="%/:=&?#+", errors="replace")
    is_web = quoted.startswith(("http://", "https://")) and len(quoted) < 900
    return ((label.in_language(language), quoted),) if is_web else ()
