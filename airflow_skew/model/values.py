"""Key values, which are users' data: how they are stored and shown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

# None, bool, int, a finite float or str; a list of those for a composite key. What JSON cannot
# hold (dates, decimals, binary as hex, NaN) is text: the key's Spark type says how to read it.
Value = Any
ValueKind = Literal["null", "placeholder", "business"]

MASKED = "[masked]"
MAX_VALUE_LENGTH = 200

_PLACEHOLDER = re.compile(
    r"""(0+|-1|-9{2,}|-2147483648|-9223372036854775808)(\.0+)?
    | [-_?*.]* | 0{8}(-0{4}){3}-0{12} | 0\.0\.0\.0
    | (1970-01-01|1900-01-01|0001-01-01|0000-00-00|9999-12-31)([ t][0-9:.]+z?)?
    | null|\(null\)|<null>|\\n|none|nil|nan|n/a|\#n/a|undefined|unknown|unspecified
    | not[ _]set|\(not[ ]set\)|default|missing|empty|anonymous|guest|__hive_default_partition__
    | 未知|无|空|暂无|不详|默认|匿名""",
    re.VERBOSE,
)
_IGNORES_CASE = re.compile(r"collate \w*(_LCASE|_CI)", re.I)
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")


def show_value(value: Value) -> str:
    """One printable line, in which NULL, 'NULL', 0, '0' and '0 ' all differ."""
    if value is None:
        return "NULL"
    if isinstance(value, (list, tuple)):
        return "(" + ", ".join(show_value(part) for part in value) + ")"
    if isinstance(value, bool):
        return str(value).lower()
    return value if value == MASKED else repr(value)


def is_among(value: Value, listed: Iterable[Value], types: Sequence[str] = ()) -> bool:
    """Whether a user's list names the value. 0 names '0' too, and NULL names (NULL, NULL).

    `types` are the key's: 1.10 names the decimal 1.1, but not the text '1.1'.
    """
    parts = value if isinstance(value, (list, tuple)) else [value]
    kinds = types if len(types) == len(parts) else [""] * len(parts)
    for entry in listed:
        named = entry if isinstance(entry, (list, tuple)) else [entry] * len(parts)
        if len(named) == len(parts) and all(map(_is_named, parts, named, kinds)):
            return True
    return False


def kind_of(
    value: Value, placeholders: Iterable[Value] = (), types: Sequence[str] = ()
) -> ValueKind:
    """A composite value is a placeholder, which stands for "no value", only if every part is."""
    parts = value if isinstance(value, (list, tuple)) else [value]
    if None in parts:
        return "null"
    own = tuple(placeholders)
    usual = (is_among(p, own) or _PLACEHOLDER.fullmatch(str(p).strip().lower()) for p in parts)
    return "placeholder" if is_among(value, own, types) or all(usual) else "business"


def _is_named(value: Value, entry: Value, kind: str) -> bool:
    if value is None or entry is None:
        return value is entry
    if isinstance(value, bool) or _IGNORES_CASE.search(kind):
        return str(value).lower() == str(entry).lower()
    # A decimal is held as text. Where the type is not known, a number in the list shows it.
    is_decimal = kind.startswith("decimal") or (
        not kind and not isinstance(entry, str) and _FRACTION.fullmatch(str(value))
    )
    if is_decimal or isinstance(value, (int, float)):
        with suppress(InvalidOperation):
            return Decimal(str(value)) == Decimal(str(entry))
    return str(value) == str(entry)
