"""Lines, tables and bars. They hold both languages until they are printed, and never markup."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text as RichText

from airflow_skew.model.text import Language, Text, verbatim
from airflow_skew.render.phrases import LEVELS

Cell = Text | str
Line = list[tuple[Text, str]]  # its pieces, each with its style

_BAR_WIDTH = 30
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LEVEL_STYLES = {
    "ok": "bold green",
    "info": "bold blue",
    "accepted": "bold blue",
    "warning": "bold yellow",
    "critical": "bold red",
    "unknown": "bold magenta",
}


def line(text: Cell = "", style: str = "") -> Line:
    return [(_printable(text), style)]


def note(*cells: Cell) -> Line:
    return [(_printable(cell), "dim") for cell in cells]


def headline(level: str, text: Cell) -> Line:
    return line(LEVELS[level], _LEVEL_STYLES[level]) + line("  ") + line(text, "bold")


def labelled(label: Cell, text: Cell, style: str = "") -> Line:
    name = _printable(label)
    padded = Text(_pad(name.en, 7), _pad(name.zh, 7))
    return line("  ") + note(padded, " ") + line(text, style)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def bar(value: float, largest: float) -> str:
    eighths = round(8 * _BAR_WIDTH * value / largest) if largest > 0 else 0
    whole, part = divmod(max(eighths, 1), 8)
    return "█" * whole + ("▏▎▍▌▋▊▉"[part - 1] if part else "")


def table(
    rows: Sequence[Sequence[Cell] | Text], alignment: str, *, header: bool = True
) -> list[Line]:
    """`alignment` has one of < or > for each column.

    A header is translated whole, so a row may be one Text with | between its columns.
    """
    split = (
        map(Text, r.en.split("|"), r.zh.split("|")) if isinstance(r, Text) else r for r in rows
    )
    cells = [[_printable(cell) for cell in row] for row in split]
    english = _aligned([[cell.en for cell in row] for row in cells], alignment)
    chinese = _aligned([[cell.zh for cell in row] for row in cells], alignment)
    first, *rest = map(Text, english, chinese)
    return [line(first, "dim" if header else ""), *map(line, rest)]


def print_lines(lines: Iterable[Line], language: Language = "en") -> None:
    styled = (
        RichText.assemble(*((text.in_language(language), style) for text, style in pieces))
        for pieces in lines
    )
    # No hard wrapping, so that a snippet can be pasted as it is.
    Console(soft_wrap=True).print(RichText("\n").join(styled))


def plain_text(lines: Iterable[Line], language: Language = "en") -> str:
    return "\n".join("".join(text.in_language(language) for text, _ in pieces) for pieces in lines)


def _printable(cell: Cell) -> Text:
    """Control characters are spelt out: a name from a log must not drive the terminal."""
    text = verbatim(cell) if isinstance(cell, str) else cell
    return Text(*(_CONTROL.sub(lambda c: ascii(c[0])[1:-1], words) for words in (text.en, text.zh)))


def _aligned(rows: list[list[str]], alignment: str) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(["", *map(_pad, row, widths, alignment)]).rstrip() for row in rows]


def _pad(text: str, width: int, side: str = "<") -> str:
    """To a width in the terminal's cells, of which a Chinese character takes two."""
    gap = " " * (width - cell_len(text))
    return text + gap if side == "<" else gap + text
