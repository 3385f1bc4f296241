"""Users' spellings of a check, validated and turned into a KeyCheck."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, Union, get_args

from airflow_skew.model.check import JoinSide, Key, KeyCheck, Source
from airflow_skew.model.errors import InputError
from airflow_skew.model.keys import ENGINES, Operation
from airflow_skew.model.masking import mask_sql
from airflow_skew.model.values import Value
from airflow_skew.spark.joins import JOIN_TYPES, join_type
from airflow_skew.spark.quoting import QUOTED

Keys = Union[str, Sequence[Union[str, Sequence[str]]]]

_MAX_HEAD_KEYS = 1000
_JOIN_FIELDS = ("source", "keys", "how", "where", "format", "reader_options")
_SQL_TOKEN = re.compile(f"{QUOTED}|.", re.DOTALL)


def key_check(
    source: str | None,
    keys: Keys,
    *,
    where: str | None = None,
    format: str | None = None,
    reader_options: Mapping[str, Any] | None = None,
    max_head_share: float | Mapping[Any, float] = Key.max_head_share,
    head_keys: int = 1,
    ignore_values: Sequence[Value] | None = None,
    placeholders: Sequence[Value] | None = None,
    min_rows: int = 0,
    exact: bool = False,
    seed: int | None = None,
    max_skew_coefficient: float | None = None,
    operation: str | None = None,
    shuffle_partitions: int | None = None,
    join: Mapping[str, Any] | None = None,
    mask_values: bool = False,
) -> KeyCheck:
    """`source` is None when the caller brings a DataFrame."""
    masked = _flag("mask_values", mask_values)
    with _quoting_no_values(masked):
        checked = _source(source, where, format, reader_options)
        limited_keys = _limited_keys(_key_columns(keys), max_head_share)
        join_side = None if join is None else _join_side(join, limited_keys[0])
    if shuffle_partitions is not None:
        shuffle_partitions = _whole_number("shuffle_partitions", shuffle_partitions, 1, 1_000_000)
    return KeyCheck(
        source=checked,
        keys=limited_keys,
        head_keys=_whole_number("head_keys", head_keys, 1, _MAX_HEAD_KEYS),
        ignore_values=_values(ignore_values),
        placeholders=_values(placeholders),
        min_rows=_whole_number("min_rows", min_rows, 0),
        exact=_flag("exact", exact),
        seed=None if seed is None else _whole_number("seed", seed, 0),
        max_skew_coefficient=_coefficient(max_skew_coefficient),
        operation=_operation(operation, join is not None, shuffle_partitions is not None),
        shuffle_partitions=shuffle_partitions,
        join=join_side,
        mask_values=masked,
    )


def survey(source: str, **options: Any) -> KeyCheck:
    """A check of every column that could be a key, which fails nothing."""
    for name in ("max_head_share", "max_skew_coefficient", "join"):
        if options.pop(name, None):
            raise InputError(f"{name} needs a key: without --key, the columns are only surveyed")
    return replace(key_check(source, "_", **options), keys=())


def engine_name(given: object) -> str:
    name = str(given).strip().lower()
    if name not in ENGINES:
        raise InputError(f"unknown engine {given!r}: {nearest(name, ENGINES)}")
    return name


def nearest(word: str, known: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    lowered = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), lowered, n=1)
    if close:
        return f"did you mean {lowered[close[0]]!r}?"
    names = [repr(name[:60]) for name in known]
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


@contextmanager
def _quoting_no_values(masked: bool) -> Iterator[None]:
    """These errors quote keys and conditions with repr(), which reads as a SQL string."""
    try:
        yield
    except InputError as error:
        raise (InputError(mask_sql(str(error))) if masked else error) from None


def _source(location: Any, where: Any, format: Any, options: Any) -> Source:
    if location is not None and not (hasattr(location, "__fspath__") or _is_text(location)):
        raise InputError(f"source must be a table, a path or a query, not {location!r}")
    if not isinstance(where, (str, type(None))):
        raise InputError(f"where must be a SQL condition as text, not {where!r}")
    if not isinstance(options or {}, Mapping):
        raise InputError("reader_options must be a mapping, such as {'sep': ';'}")
    return Source(
        location=None if location is None else str(location).strip(),
        format=str(format).strip().lower() if format else None,
        options={
            str(name): str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in (options or {}).items()
        },
        where=(where or "").strip() or None,
    )


def _key_columns(keys: Any) -> list[tuple[str, ...]]:
    entries = [keys] if isinstance(keys, str) else keys
    if not isinstance(entries, (list, tuple)) or not entries:
        raise InputError(f"keys must list at least one column or SQL expression, not {keys!r}")
    return list(dict.fromkeys(map(columns_of_key, entries)))


def columns_of_key(key: Any) -> tuple[str, ...]:
    parts = _split_at_commas(key) if isinstance(key, str) else key
    if not isinstance(parts, (list, tuple)) or not parts or not all(map(_is_text, parts)):
        raise InputError(f"a key is a column, a SQL expression or a list of them, not {key!r}")
    return tuple(part.strip() for part in parts)


def _split_at_commas(text: str) -> list[str]:
    parts, depth = [""], 0
    for token in _SQL_TOKEN.findall(text):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def _limited_keys(keys: list[tuple[str, ...]], limits: Any) -> tuple[Key, ...]:
    if not isinstance(limits, Mapping):
        return tuple(Key(columns, share_of_rows(limits)) for columns in keys)
    shares = {columns_of_key(key): share_of_rows(share) for key, share in limits.items()}
    for columns in shares.keys() - set(keys):
        name, names = ", ".join(columns), [", ".join(key) for key in keys]
        raise InputError(f"max_head_share names {name!r}, which is no key: {nearest(name, names)}")
    return tuple(Key(columns, shares.get(columns, Key.max_head_share)) for columns in keys)


def share_of_rows(given: Any, name: str = "max_head_share") -> float:
    share = _number(given)
    if 0 < share <= 1:
        return share
    percent = _number(str(given).rstrip("% "))
    meant = percent if 0 < percent <= 100 else 30
    raise InputError(
        f"{name} is a share above 0 and at most 1, not {given!r}: "
        f"for {meant:g}% write {meant / 100:.{2 if meant % 1 == 0 else 4}f}"
    )


def _coefficient(given: Any) -> float | None:
    if given is not None and not 1 <= _number(given) < math.inf:
        raise InputError(f"max_skew_coefficient must be a number of at least 1, not {given!r}")
    return None if given is None else _number(given)


def _whole_number(name: str, given: Any, least: int, most: int = 2**63 - 1) -> int:
    number = given if type(given) is int else _number(given)
    if not least <= number <= most or number % 1:
        bounds = f"of at least {least}" if most == 2**63 - 1 else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {bounds}, not {given!r}")
    return int(number)


def _number(given: Any) -> float:
    """Templates render numbers as text, so text is read too. NaN fails every range check."""
    try:
        return math.nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError):
        return math.nan


def _flag(name: str, given: Any) -> bool:
    if str(given).lower() not in ("true", "false"):
        raise InputError(f"{name} must be true or false, not {given!r}")
    return str(given).lower() == "true"


def _values(given: Any) -> tuple[Value, ...]:
    if given is None:
        return ()
    return tuple(map(listed_value, given if isinstance(given, (list, tuple, set)) else [given]))


def listed_value(given: Any) -> Value:
    """The form in which a profile holds the value."""
    if isinstance(given, (list, tuple)):
        return [listed_value(part) for part in given]
    if isinstance(given, (bytes, bytearray)):
        return given.hex().upper()
    if isinstance(given, float) and not math.isfinite(given):
        return {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}[str(given)]
    return given if given is None or isinstance(given, (int, float)) else str(given)


def _operation(given: Any, has_join: bool, has_partitions: bool) -> Operation | None:
    if given is None:
        return "join" if has_join else "repartition" if has_partitions else None
    operation: Any = str(given).strip().lower()
    if operation not in get_args(Operation):
        raise InputError(f"unknown operation {given!r}: {nearest(operation, get_args(Operation))}")
    if has_join and operation != "join":
        raise InputError(f"join is given, so operation must be 'join' or left out, not {given!r}")
    return operation


def _join_side(join: Any, left: Key) -> JoinSide:
    if not isinstance(join, Mapping) or join.get("source") is None:
        raise InputError("join must be a mapping with a source, such as {'source': 'dw.users'}")
    for name in join.keys() - set(_JOIN_FIELDS):
        raise InputError(f"unknown field {name!r} in join: {nearest(str(name), _JOIN_FIELDS)}")
    columns = sum(_key_columns(join["keys"]), ()) if join.get("keys") else left.columns
    if len(columns) != len(left.columns):
        raise InputError(
            f"the join compares {left.columns!r} with {columns!r}: "
            "the first key and the keys of the join need the same number of columns"
        )
    source = _source(
        join["source"], join.get("where"), join.get("format"), join.get("reader_options")
    )
    return JoinSide(source, columns, _join_type(str(join.get("how") or "inner")))


def _join_type(given: str) -> str:
    how = join_type(given)
    if how is None or given.strip().lower() == "cross":  # which has no keys
        raise InputError(f"unknown join type {given!r}: {nearest(given, JOIN_TYPES)}")
    return how


def _is_text(given: Any) -> bool:
    return isinstance(given, str) and bool(given.strip())
