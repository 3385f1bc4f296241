"""The whole report: the verdict, the findings, then the measurements behind them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from airflow_skew.model import Finding, Fix, KeyProfile, Report, StageProfile
from airflow_skew.model.keys import JoinProfile
from airflow_skew.model.text import (
    Language,
    Text,
    show_bytes,
    show_count,
    show_seconds,
    show_share,
    tr,
    verbatim,
)
from airflow_skew.model.values import show_value
from airflow_skew.render import phrases
from airflow_skew.render.terminal.parts import (
    Cell,
    Line,
    bar,
    headline,
    labelled,
    line,
    note,
    plain_text,
    print_lines,
    shorten,
    table,
)

_FULL_FINDINGS = 5
_LISTED_FINDINGS = 20
_LISTED_STAGES = 15
_VALUE_WIDTH, _SURVEY_VALUE_WIDTH = 48, 32
_FEWEST_VALUES, _MOST_VALUES, _NOTABLE_SHARE = 3, 12, 0.005
_STATES = {"failed": tr(", failed"), "running": tr(", still running")}


def print_report(report: Report, *, language: Language = "en") -> None:
    print_lines(_lines(report), language)


def report_text(report: Report, *, language: Language = "en") -> str:
    return plain_text(_lines(report), language)


def _lines(report: Report) -> Iterator[Line]:
    yield headline(report.status, _title(report))
    if failure := phrases.failure_phrase(report, next(iter(report.findings), None)):
        yield line(failure, "red")
    for section in _sections(report):
        yield line()
        yield from section


def _title(report: Report) -> Cell:
    application = report.application
    if application is None:
        return phrases.subject_phrase(report)
    state = _STATES.get(application.state, "")
    return verbatim(f"{report.subject} ({application.app_id}") + state + ")"


def _sections(report: Report) -> Iterator[Iterable[Line]]:
    if phrases.is_survey(report):
        yield _survey_lines(report)
        return
    serious = [finding for finding in report.findings if finding.severity != "info"]
    in_full = [*(serious or report.findings)[:_FULL_FINDINGS]]
    in_full += [f for f in report.findings if f.accepted and f not in in_full]
    for finding in in_full:
        yield _finding_lines(finding, report)
    if others := [finding for finding in report.findings if finding not in in_full]:
        yield _headlines(others)
    for profile in phrases.profiles_in(report).values():
        yield _key_lines(profile)
    if report.join and report.join.values:
        yield _join_lines(report.join)
    blamed = filter(None, map(report.stage_of, in_full))
    candidates = (*blamed, phrases.telling_stage(report))
    if charted := next((s for s in candidates if s and s.sorted_task_seconds), None):
        yield _task_chart(charted)
    if report.stages:
        yield _stage_table(report)


def _headlines(findings: Sequence[Finding]) -> Iterator[Line]:
    for finding in findings[:_LISTED_FINDINGS]:
        yield headline(finding.severity, finding.summary)
    if rest := len(findings[_LISTED_FINDINGS:]):
        yield note(tr("and {rest} more", rest=rest))


# A row is a label and a sentence, or a label and code. A row with neither is left out.
_Row = tuple[Cell, Cell | None]


def _finding_lines(finding: Finding, report: Report) -> Iterator[Line]:
    yield headline(phrases.level_of(finding), finding.summary)
    for label, text in (*_facts(finding, report), *_advice(finding.fixes)):
        if isinstance(text, Text):
            yield labelled(label, text)
        elif text:
            for number, code in enumerate(text.split("\n")):
                yield labelled("" if number else label, code, "cyan")


def _facts(finding: Finding, report: Report) -> Iterator[_Row]:
    stage = report.stage_of(finding)
    place = stage.place if stage else None
    yield "", finding.accepted
    yield tr("where"), phrases.place_phrase(place) if place else None
    yield tr("code"), phrases.code_phrase(finding) or (phrases.call_site(place) if place else None)
    yield tr("key"), finding.key_note
    yield tr("query"), finding.key_query
    yield "AQE", finding.aqe_note
    for number, evidence in enumerate(finding.evidence):
        yield "" if number else tr("seen"), evidence
    if stage and report.application:
        yield tr("link"), report.application.stage_url(stage.stage_id, stage.attempt)


def _advice(fixes: tuple[Fix, ...]) -> Iterator[_Row]:
    """The best fix in full, the others by name, and one patch. The page has every snippet."""
    for fix in fixes[:1]:
        yield tr("fix"), _fix_title(fix)
        yield "conf", "\n".join(f"{name}={value}" for name, value in fix.conf.items())
        yield tr("patch"), fix.patch and fix.patch.rstrip("\n")
        if not fix.patch and fix.kind != "conf":
            yield "PySpark", fix.pyspark
            yield "SQL", fix.sql
        yield tr("effect"), fix.effect
        yield tr("risk"), fix.risk
    patched = next((fix for fix in fixes if fix.patch), None)
    for fix in fixes[1:]:
        yield tr("or"), _fix_title(fix)
        if fix is patched:
            yield tr("patch"), fix.patch and fix.patch.rstrip("\n")


def _fix_title(fix: Fix) -> Text:
    title = fix.title + tr(" (changes the result)") if fix.changes_result else fix.title
    saving = phrases.saving_phrase(fix)
    return tr("{title} ({saving})", title=title, saving=saving) if saving else title


def _key_lines(profile: KeyProfile) -> Iterator[Line]:
    rows, scan = show_count(profile.rows), phrases.scan_phrase(profile.scan)
    title = tr(
        "{key} of {source}: {rows} rows, {scan}",
        key=profile.key,
        source=profile.source,
        rows=rows,
        scan=scan,
    )
    yield line(title, "bold")
    if profile.head_share is None:
        return
    yield line("  ") + line(_figures(profile))
    engine = tr("engine: {engine}", engine=phrases.ENGINES[profile.engine])
    yield note("  ", engine, f" ({profile.engine_note})" if profile.engine_note else "")
    if profile.forecast:
        yield line("  ") + line(phrases.forecast_phrase(profile.forecast))
    # A full bar is at least the usual limit, so that an even key does not look alarming.
    largest = max([*(top.share for top in profile.top), min(profile.max_head_share, 0.3)])
    body = [
        (
            shorten(show_value(top.value), _VALUE_WIDTH),
            show_share(top.share),
            show_count(top.rows),
            tr("ignored") if top.ignored else phrases.VALUE_KINDS[top.kind],
            bar(top.share, largest),
        )
        for rank, top in enumerate(profile.top[: max(_MOST_VALUES, profile.head_keys)])
        if rank < _FEWEST_VALUES or top.share >= _NOTABLE_SHARE
    ]
    yield from table([tr("value|share|rows|kind|"), *body], "<>><<")


def _join_lines(join: JoinProfile) -> Iterator[Line]:
    yield line(f"{join.left.source} ⋈ {join.right.source} ({join.how})", "bold")
    body = [
        (
            shorten(show_value(v.value), _VALUE_WIDTH),
            *map(show_count, (v.left_rows, v.right_rows, v.output_rows)),
        )
        for rank, v in enumerate(join.values[:_MOST_VALUES])
        if rank < _FEWEST_VALUES or v.output_rows >= _NOTABLE_SHARE * join.values[0].output_rows
    ]
    yield from table([tr("value|left rows|right rows|output rows"), *body], "<>>>")


def _figures(profile: KeyProfile) -> Text:
    head = show_share(profile.head_share or 0)
    if profile.scan.method != "exact":
        low, high = profile.head_share_low or 0, profile.head_share_high or 0
        head += f" [{show_share(low)}, {show_share(high)}]"
    nulls, limit = show_share(profile.null_share or 0), verbatim("")
    if profile.max_head_share < 1:
        limit = tr(", limit {share}", share=show_share(profile.max_head_share))
    coefficient = f"{phrases.at_least(profile.scan)}{profile.skew_coefficient or 0:,.1f}"
    count = profile.head_keys
    name = tr("head") if count == 1 else tr("top {count}", count=count)
    return tr(
        "{name} {head}{limit}; NULL {nulls}; skew coefficient {coefficient}",
        name=name,
        head=head,
        limit=limit,
        nulls=nulls,
        coefficient=coefficient,
    )


def _stage_table(report: Report) -> Iterator[Line]:
    listed = phrases.stages_by_loss(report)[:_LISTED_STAGES]
    header = tr("stage|operator|tasks|took|lost|time|shuffle|1st/2nd|input|σ/mean|GC|spill")
    legend = tr("time, shuffle and input are max / median; GC and spill are the slowest task's")
    yield from table([header, *map(_stage_row, listed)], "><>>>>>>>>>>")
    yield note("  ", legend)
    if rest := len(report.stages) - len(listed):
        yield note("  ", tr("{rest} more stages lost less time", rest=rest))


def _task_chart(stage: StageProfile) -> Iterator[Line]:
    seconds = stage.sorted_task_seconds
    yield line(tr("task times of stage {label}", label=phrases.stage_label(stage)), "bold")
    p25, p75, p95 = (seconds[int(q * (len(seconds) - 1))] for q in (0.25, 0.75, 0.95))
    picked: list[tuple[Cell, float]] = [
        (tr("slowest"), seconds[-1]),
        ("95%", p95),
        ("75%", p75),
        (tr("median"), phrases.median_seconds(stage)),
        ("25%", p25),
        (tr("fastest"), seconds[0]),
    ]
    rows = [(name, show_seconds(time), bar(time, seconds[-1])) for name, time in picked]
    yield from table(rows, "<><", header=False)


def _stage_row(stage: StageProfile) -> tuple[str, ...]:
    signals = stage.signals
    ratios = (
        signals.time_ratio,
        signals.shuffle_ratio,
        signals.shuffle_top_two_ratio,
        signals.input_ratio,
        signals.time_deviation,
    )
    return (
        phrases.stage_label(stage),
        phrases.operator_name(stage)[:28],
        str(stage.tasks),
        show_seconds(stage.seconds),
        show_seconds(stage.seconds_lost),
        *("-" if ratio is None else f"{ratio:,.1f}" for ratio in ratios),
        "-" if signals.gc_share is None else f"{signals.gc_share:.0%}",
        show_bytes(signals.spilled_bytes) if signals.spilled_bytes else "-",
    )


def _survey_lines(report: Report) -> Iterator[Line]:
    """A table's columns: one line each, worst first."""
    first = report.keys[0]
    title = tr(
        "{columns} columns of {rows} rows could be keys (engine: {engine}). To check one, name it "
        "with --key.",
        columns=len(report.keys),
        rows=show_count(first.rows),
        engine=phrases.ENGINES[first.engine],
    )
    yield line(title, "bold")
    header = tr("column|type|commonest value|kind|NULL|share|")
    yield from table([header, *map(_survey_row, report.keys)], "<<<<>><")


def _survey_row(key: KeyProfile) -> list[Cell]:
    top = phrases.head_value(key)
    return [
        key.key,
        ", ".join(key.types),
        show_value(top.value)[:_SURVEY_VALUE_WIDTH] if top else "",
        phrases.VALUE_KINDS[top.kind] if top else "",
        show_share(key.null_share or 0),
        show_share(key.head_share or 0),
        bar(key.head_share or 0, 1),
    ]
