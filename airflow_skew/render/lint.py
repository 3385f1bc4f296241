"""A review of SQL or settings: as text, and as GitHub annotations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import yaml

from airflow_skew.lint import Notice, Review
from airflow_skew.model.text import Language, Text, joined, tr, tr_n
from airflow_skew.render.phrases import LEVELS, counted_level
from airflow_skew.render.terminal.parts import Line, headline, labelled, line, note, print_lines

_GITHUB_LEVELS = {"critical": "error", "warning": "warning", "info": "notice"}
_UNPROFILED = tr("# Never profiled. Add these to the daily data-quality DAG's list:")


def print_review(review: Review, *, language: Language = "en") -> None:
    lines = [each for notice in review.notices for each in _notice_lines(notice)]
    if tables := review.unprofiled_tables():
        listing = yaml.safe_dump(
            {"tables": tables}, default_flow_style=None, sort_keys=False, allow_unicode=True
        )
        lines += [note(_UNPROFILED)]
        lines += [*map(line, listing.splitlines()), line()]
    print_lines([*lines, headline(review.status, _totals(review))], language)


def github_annotations(review: Review, *, language: Language = "en") -> Iterator[str]:
    for notice in review.notices:
        finding = notice.finding
        place = {"file": notice.file, "line": notice.line, "col": notice.column}
        properties = ",".join(
            f"{name}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
            for name, value in (place | {"title": f"airflow-skew {finding.cause}"}).items()
            if value is not None
        )
        details = (label + ": " + text for label, text in _details(notice))
        message = "\n".join(text.in_language(language) for text in (finding.summary, *details))
        yield f"::{_GITHUB_LEVELS[finding.severity]} {properties}::{_escape(message)}"


def _notice_lines(notice: Notice) -> Iterator[Line]:
    finding = notice.finding
    summary = headline(finding.severity, finding.summary)
    yield line(f"{notice.place}: ") + summary + note(f"  [{finding.cause}]")
    yield from (labelled(label, text) for label, text in _details(notice))
    yield line()


def _details(notice: Notice) -> Iterator[tuple[Text, Text]]:
    for evidence in notice.finding.evidence:
        yield tr("why"), evidence
    for fix in notice.finding.fixes[:1]:
        title = fix.title + (tr(" (--fix writes it)") if notice.fixable else "")
        yield tr("fix"), title + (tr(" (changes the result)") if fix.changes_result else "")


def _totals(review: Review) -> Text:
    counts = Counter[str](notice.finding.severity for notice in review.notices)
    found = [
        counted_level(counts[level], LEVELS[level]) for level in _GITHUB_LEVELS if counts[level]
    ]
    summary = joined(found, ", ") if found else tr("no findings")
    return tr_n(
        "{count} file: {summary}",
        "{count} files: {summary}",
        review.files,
        count=review.files,
        summary=summary,
    )


def _escape(text: str) -> str:
    """A line break would let a key's value start a workflow command of its own."""
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
