"""Fill a template. Everything is escaped, and the page may load nothing and run only its script."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_skew.model.stages import USUAL_LIMITS
from airflow_skew.model.text import (
    Language,
    Text,
    show_bytes,
    show_count,
    show_seconds,
    show_share,
    tr,
    tr_in,
)
from airflow_skew.model.values import show_value
from airflow_skew.render import phrases
from airflow_skew.render.html import charts


def fill(template: str, language: Language, **content: Any) -> str:
    page = _environment(language).get_template(template).render(content)
    # A name cut through a surrogate pair, as Java cuts them, could not be saved as UTF-8.
    return page.encode(errors="backslashreplace").decode()


@cache
def _environment(language: Language) -> Environment:
    def localise(value: object) -> object:
        return value.in_language(language) if isinstance(value, Text) else value

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=localise,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = _asset("page.js")
    environment.globals.update(
        language=language,
        style=_asset("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        tr=tr,
        tr_in=tr_in,
        charts=charts,
        phrases=phrases,
        usual_limits=USUAL_LIMITS,
    )
    environment.filters.update(
        value=show_value,
        bytes=_or_dash(show_bytes),
        number=_or_dash(show_count),
        seconds=_or_dash(show_seconds),
        share=_or_dash(show_share),
        ratio=_or_dash(lambda ratio: f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.1f}×"),
        moment=lambda iso: f"{iso[:10]} {iso[11:16]} UTC",
    )
    environment.tests["web_address"] = lambda url: str(url).startswith(("http://", "https://"))
    return environment


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


def _or_dash(show: Callable[[float], str]) -> Callable[[float | None], str]:
    return lambda number: "–" if number is None else show(number)
