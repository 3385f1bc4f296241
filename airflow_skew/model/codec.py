"""Dataclasses to and from JSON values, driven by their annotations."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")


def encode(value: Any) -> Any:
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        # JSON has no NaN or Infinity, and XCom refuses them.
        return value if math.isfinite(value) else None
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return {name: encode(getattr(value, name)) for name in _field_names(value.__class__)}


def decode(kind: type[T], data: Any) -> T:
    """Unknown fields are skipped and missing ones take their default, so fields can be added."""
    return _decode(kind, data)


def _decode(kind: Any, data: Any) -> Any:
    if data is None:
        return None
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Union:
        return _decode(arguments[0], data)
    if origin is tuple:
        return tuple(_decode(arguments[0], item) for item in data)
    if origin in (dict, Mapping):
        return {key: _decode(arguments[1], item) for key, item in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = _hints(kind)
        return kind(**{k: _decode(hints[k], item) for k, item in data.items() if k in hints})
    return data


@cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)
