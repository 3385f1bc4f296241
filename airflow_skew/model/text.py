"""Sentences in both languages, and the numbers inside them.

English stands in the code, as the argument of `tr`. Chinese stands in the gettext catalogue under
`locale/`; `make translations` brings it up to date.
"""

from __future__ import annotations

import gettext
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

Language = Literal["en", "zh"]


@dataclass(frozen=True)
class Text:
    """Plain text, never markup: whatever shows it must escape it."""

    en: str
    zh: str

    def in_language(self, language: Language) -> str:
        return self.zh if language == "zh" else self.en

    def __add__(self, other: Text | str) -> Text:
        other = verbatim(other) if isinstance(other, str) else other
        return Text(self.en + other.en, self.zh + other.zh)


def tr(message: str, /, **values: object) -> Text:
    """Translate a `str.format` template and fill it. A value that is a Text keeps its languages."""
    return _filled(message, chinese_catalogue().gettext(message), values)


def tr_n(singular: str, plural: str, count: int, /, **values: object) -> Text:
    """The same, for a sentence whose English depends on a count."""
    english = singular if count == 1 else plural
    return _filled(english, chinese_catalogue().ngettext(singular, plural, count), values)


def tr_in(context: str, message: str, /, **values: object) -> Text:
    """The same, for English that has another translation elsewhere."""
    return _filled(message, chinese_catalogue().pgettext(context, message), values)


def verbatim(words: str) -> Text:
    """Names, values and code, which read the same in every language."""
    return Text(words, words)


def joined(parts: Iterable[Text], separator: Literal[" ", ", ", "; "] = " ") -> Text:
    """Sentences, items or clauses in a row, each language with its own punctuation."""
    texts = list(parts)
    full_width = {" ": "", ", ": "，", "; ": "；"}[separator]
    return Text(separator.join(t.en for t in texts), full_width.join(t.zh for t in texts))


def _filled(english: str, chinese: str, values: Mapping[str, object]) -> Text:
    def fill(template: str, language: Language) -> str:
        return template.format_map(
            {k: v.in_language(language) if isinstance(v, Text) else v for k, v in values.items()}
        )

    return Text(fill(english, "en"), fill(chinese, "zh"))


@cache
def chinese_catalogue() -> gettext.NullTranslations:
    # The zip that goes to a cluster has no catalogue, and writes no sentence for a reader.
    folder = os.path.join(os.path.dirname(__file__), os.pardir, "locale")
    return gettext.translation("messages", folder, languages=["zh_CN"], fallback=True)


def show_share(share: float) -> str:
    if share == 0 or share >= 0.001:
        return f"{share:.1%}"
    return f"{share:.3%}" if share >= 0.00001 else "<0.001%"


def show_count(count: float) -> str:
    return f"{round(count):,}"


def show_bytes(size: float) -> str:
    """In powers of 1,024, as Spark's size settings are."""
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1024:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 10 else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:,.1f} TB"


def show_seconds(seconds: float) -> str:
    if 0 < seconds < 0.1:
        return f"{max(seconds, 0.001) * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes == 0:
        return f"{rest} s"
    if minutes < 60:
        return f"{minutes} min {rest} s"
    return f"{minutes // 60} h {minutes % 60} min"
