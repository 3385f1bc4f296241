"""A file under review: its text, edits to it, and the comments that silence a rule."""

from __future__ import annotations

import difflib
import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from airflow_skew.lint.review import Notice
from airflow_skew.model import Finding, InputError

MAX_FILE_BYTES = 2 * 1024**2

_BOM = "\ufeff"
_LINE_END = re.compile(r"\r\n?|\n")
_INDENT = re.compile(r"[ \t]*")
_SILENCER = re.compile(r"(?:--|#|/\*)\s*skew:\s*ignore\b\s*(?:\[(?P<rules>[^\]]*)\])?", re.I)


class Span(NamedTuple):
    start: int  # offsets in the file
    end: int


class Edit(NamedTuple):
    span: Span
    text: str

    @classmethod
    def insertion(cls, offset: int, text: str) -> Edit:
        return cls(Span(offset, offset), text)


@dataclass(frozen=True)
class SourceFile:
    name: str
    text: str  # as saved: with its byte-order mark and its line ends

    @classmethod
    def read(cls, path: Path) -> SourceFile:
        try:
            with path.open("rb") as stream:
                data = stream.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 1024**2} MB")
        if b"\0" in data:
            raise InputError(f"{path} is binary or UTF-16: save it as UTF-8")
        # A comment in another encoding does no harm, and must be written back as it was.
        return cls(str(path), data.decode("utf-8", "surrogateescape"))

    def to_bytes(self) -> bytes:
        return self.text.encode("utf-8", "surrogateescape")

    def edited(self, edits: Iterable[Edit]) -> SourceFile:
        """The edits must not overlap. Insertions at one offset stay in the order given."""
        parts, position = [], 0
        for span, text in sorted(edits, key=lambda edit: edit.span):
            parts += [self.text[position : span.start], text]
            position = span.end
        return SourceFile(self.name, "".join(parts) + self.text[position:])

    def diff(
        self, after: SourceFile, *, prefixes: tuple[str, str] = ("", ""), context: int = 3
    ) -> str:
        """A unified diff. Like git, it ends lines at \\n alone."""
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", file.text) for file in (self, after))
        lines = difflib.unified_diff(
            old, new, prefixes[0] + self.name, prefixes[1] + self.name, n=context
        )
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines)

    @cached_property
    def plain(self) -> str:
        """The text with the same offsets, no byte-order mark, and each line ended by \\n."""
        readable = re.sub("[\udc80-\udcff]", "\ufffd", self.text.replace(_BOM, " "))
        return readable.replace("\r\n", " \n").replace("\r", "\n")

    @cached_property
    def newline(self) -> str:
        first = _LINE_END.search(self.text)
        return first[0] if first else "\n"

    def line_break(self, offset: int) -> str:
        """The file's own line end, and the indent of the line that holds the offset."""
        indent = _INDENT.match(self.text, self.line_start(self.line_of(offset)))
        return self.newline + (indent[0] if indent else "")

    def notice(self, finding: Finding, offset: int, *, fixable: bool = False) -> Notice:
        line = self.line_of(offset)
        column = max(offset - self.line_start(line), 0) + 1
        return Notice(finding, self.name, line, column, fixable)

    def silences(self, rule: str, offset: int) -> bool:
        """`skew: ignore[rule]` covers its own line, or the next one when it stands alone."""
        rules = self._silenced.get(self.line_of(offset), set())
        return rule in rules or "" in rules

    def line_start(self, line: int) -> int:
        return self._line_starts[line - 1]

    def line_of(self, offset: int) -> int:
        return max(bisect_right(self._line_starts, offset), 1)

    @cached_property
    def _line_starts(self) -> list[int]:
        first = int(self.text.startswith(_BOM))
        return [first, *(end.end() for end in _LINE_END.finditer(self.text))]

    @cached_property
    def _silenced(self) -> dict[int, set[str]]:
        silenced: dict[int, set[str]] = {}
        for comment in _SILENCER.finditer(self.plain):
            line = self.line_of(comment.start())
            alone = not self.plain[self.line_start(line) : comment.start()].strip()
            rules = re.findall(r"\w+", comment["rules"] or "") or [""]
            silenced.setdefault(line + alone, set()).update(rules)
        return silenced
