"""The causes of a slow stage. Every module here is one, and is found by its CAUSE."""

from __future__ import annotations

from importlib import import_module
from pkgutil import iter_modules

from airflow_skew.rules.cause import Cause, StageCause

CAUSES: dict[str, Cause | StageCause] = {
    cause.name: cause
    for cause in (import_module(f"{__name__}.{m.name}").CAUSE for m in iter_modules(__path__))
}
STAGE_CAUSES = {
    cause.name: cause
    for cause in sorted(
        (c for c in CAUSES.values() if isinstance(c, StageCause)), key=lambda c: c.order
    )
}
