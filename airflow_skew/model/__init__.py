"""Measurements, limits, findings and the report: frozen dataclasses on the standard library."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_skew.model.errors import InputError, SkewError, UnavailableError
from airflow_skew.model.text import Text

if TYPE_CHECKING:
    from airflow_skew.model.findings import Finding, Fix
    from airflow_skew.model.keys import KeyProfile
    from airflow_skew.model.report import Origin, Report
    from airflow_skew.model.stages import StageProfile

__all__ = [
    "Finding",
    "Fix",
    "InputError",
    "KeyProfile",
    "Origin",
    "Report",
    "SkewError",
    "StageProfile",
    "Text",
    "UnavailableError",
]

# Lazy, because a dataclass takes a millisecond to define, and parsing a DAG needs no report.
_MODULES = {
    "Finding": "findings",
    "Fix": "findings",
    "KeyProfile": "keys",
    "Origin": "report",
    "Report": "report",
    "StageProfile": "stages",
}


def _record(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


if not TYPE_CHECKING:  # so that a misspelt name is still a type error
    __getattr__ = _record
