"""Two runs side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from airflow_skew.model import StageProfile
from airflow_skew.model.text import Language, Text, show_count, show_seconds, tr, verbatim
from airflow_skew.render.phrases import LEVELS, place_phrase, stage_label
from airflow_skew.render.terminal.parts import Cell, Line, line, note, print_lines, table
from airflow_skew.rules.compare import Comparison, RunTotals, StagePair

_LISTED_PAIRS = 6
_NOTABLE_SHARE = 0.2  # of the longest stage


def _most_rows(stage: StageProfile) -> float | None:
    spreads = (stage.shuffle_read_records, stage.input_records)
    return max((spread.max for spread in spreads if spread), default=None)


_Figure = tuple[Text, Callable[[StageProfile], float | None], Callable[[float], str]]
_FIGURES: list[_Figure] = [
    (tr("tasks"), lambda s: s.tasks, show_count),
    (tr("took"), lambda s: s.seconds, show_seconds),
    (tr("time lost"), lambda s: s.seconds_lost, show_seconds),
    (tr("longest task"), lambda s: s.task_seconds.max if s.task_seconds else None, show_seconds),
    (tr("largest task's rows"), _most_rows, show_count),
    (tr("time, max / median"), lambda s: s.signals.time_ratio, "{:,.1f}".format),
    (tr("shuffle, max / median"), lambda s: s.signals.shuffle_ratio, "{:,.1f}".format),
]


def print_comparison(comparison: Comparison, *, language: Language = "en") -> None:
    print_lines(_lines(comparison), language)


def _lines(comparison: Comparison) -> Iterator[Line]:
    yield line(comparison.after.subject, "bold")
    labels = (tr("verdict"), tr("application took"), tr("lost to skew"))
    rows = zip(labels, _totals(comparison.before), _totals(comparison.after), strict=True)
    yield from table([tr("|before|after"), *rows], "<>>")
    notable = _NOTABLE_SHARE * max(map(_seconds, comparison.stages), default=0)
    listed = [p for n, p in enumerate(comparison.stages) if n == 0 or _seconds(p) >= notable]
    for pair in listed[:_LISTED_PAIRS]:
        yield line()
        yield from _pair_lines(pair)
    if rest := len(comparison.stages) - len(listed[:_LISTED_PAIRS]):
        yield note(tr("{rest} more stages are in --json", rest=rest))


def _seconds(pair: StagePair) -> float:
    return max(stage.seconds for stage in (pair.before, pair.after) if stage)


def _totals(totals: RunTotals) -> list[Cell]:
    took = "-" if totals.seconds is None else show_seconds(totals.seconds)
    return [LEVELS[totals.status], took, show_seconds(totals.seconds_lost)]


def _pair_lines(pair: StagePair) -> Iterator[Line]:
    stages = (pair.before, pair.after)
    names = [place_phrase(s.place) if s.place else verbatim(s.name) for s in stages if s]
    yield line(names[0] if names[0] == names[-1] else names[0] + " → " + names[-1], "bold")
    numbers = (stage_label(s) if s else tr("no such stage") for s in stages)
    rows: list[tuple[Cell, ...]] = [(tr("stage"), *numbers)]
    for label, measure, show in _FIGURES:
        values = [measure(stage) if stage else None for stage in stages]
        if values != [None, None]:
            rows.append((label, *("-" if v is None else show(v) for v in values)))
    yield from table(rows, "<>>")
