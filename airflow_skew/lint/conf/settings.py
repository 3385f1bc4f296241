"""The settings of one job, laid over the cluster's and over Spark's own defaults."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from airflow_skew.model import InputError
from airflow_skew.spark.settings import Conf, default_of, parse_value
from airflow_skew.spark.versions import NEWEST, Version, version_of

# A shell variable, Spark's own ${...} references, or Jinja.
_UNRESOLVED = re.compile(r"[$`]|\{[{%]")


class Setting(NamedTuple):
    text: str
    offset: int = 0

    @property
    def resolved(self) -> bool:
        return not _UNRESOLVED.search(self.text)


@dataclass(frozen=True)
class Settings:
    own: Mapping[str, Setting]
    # What lies under the job's own settings. None: a spark-defaults.conf that we cannot see.
    inherited: Mapping[str, Setting] | None = field(default_factory=dict)
    version: Version = NEWEST
    offset: int = 0

    @cached_property
    def conf(self) -> Conf:
        layers = {**(self.inherited or {}), **self.own}
        return Conf({key: setting.text for key, setting in layers.items()}, self.version)

    def given(self, key: str) -> bool:
        return key in self.conf.given

    def assumes(self, key: str) -> bool:
        """Whether the value is Spark's default only as far as we can see."""
        return self.inherited is None and key not in self.own

    def value(self, key: str) -> Any:
        """None when it cannot be told: a placeholder, an invalid value, or unset by default."""
        return _read(key, self.conf.text(key), self.version)


def parse_version(text: str | None) -> Version:
    """A version as a user gives it. The newest, if none is given."""
    if (version := version_of(text) if text else NEWEST) is None:
        raise InputError(f"{text!r} is not a Spark version: write it like 3.5")
    return version


@lru_cache(maxsize=256)  # the cluster policy reads the same values for task after task
def _read(key: str, text: str | None, version: Version) -> Any:
    try:
        return default_of(key, version) if text is None else parse_value(key, text, version)
    except ValueError:
        return None
