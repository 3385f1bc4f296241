"""Which application is looked for, and which of several matches is meant."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Optional

from airflow_skew.model.errors import InputError
from airflow_skew.model.run import Run
from airflow_skew.model.stages import Application
from airflow_skew.model.tags import MAP_INDEX_TAG, TAG_PREFIX, TRY_NUMBER_TAG
from airflow_skew.model.text import Text, tr
from airflow_skew.stages.tags import tag_number

_CANDIDATES_SHOWN = 10


@dataclass(frozen=True)
class ApplicationFilter:
    """An id is enough alone. Otherwise the application must fit all that is given.

    With `shared`, the tags are those of one task's queries, inside an application that may be far
    older. `started_after_ms` and `ended_ms` are then the task's own start and end.
    """

    app_id: Optional[str] = None  # noqa: UP045 - the model's codec reads no `X | None`
    app_name: Optional[str] = None  # noqa: UP045
    tags: Mapping[str, str] = field(default_factory=dict)  # such as spark.airflow.dag_id
    started_after_ms: Optional[int] = None  # noqa: UP045
    shared: bool = False
    ended_ms: Optional[int] = None  # noqa: UP045

    def __post_init__(self) -> None:
        if not (self.app_id or self.app_name or self.tags):
            raise InputError("to find an application, give its id, its name or its tags")
        if self.shared and not self.tags:
            raise InputError("to find a task's queries in a shared application, give their tags")
        strays = [key for key in self.tags if not key.startswith(TAG_PREFIX)]
        if strays and not self.shared:
            raise InputError(f"tags are the settings that start with {TAG_PREFIX}, not {strays[0]}")

    @property
    def key(self) -> Hashable:
        return self.app_id, self.app_name, frozenset(self.tags.items()), self.started_after_ms

    def may_be(self, application: Application) -> bool:
        """Judged without its tags, which cost more to learn."""
        if self.app_id:
            return application.app_id == self.app_id
        recent = self.shared or (application.started_ms or 0) >= (self.started_after_ms or 0)
        return recent and self.app_name in (None, "", application.name)

    def fits_tags(self, tags: Mapping[str, str]) -> bool:
        return bool(self.app_id) or all(tags.get(k) == str(v) for k, v in self.tags.items())


@dataclass(frozen=True)
class ApplicationMatch:
    application: Application
    finished: bool
    read: Callable[..., Run]  # takes `live`, as `read_run` does
    tags: Mapping[str, str] = field(default_factory=dict)
    copied_ms: int | None = None  # as in `EventLog`

    @property
    def app_id(self) -> str:
        return self.application.app_id


def choose_match(
    matches: Iterable[ApplicationMatch], criteria: ApplicationFilter, place: str
) -> ApplicationMatch | None:
    """The latest attempt of an application wins, and so does the latest try of a tagged task."""
    by_start = sorted(matches, key=lambda found: found.application.started_ms or 0)
    candidates = list({found.app_id: found for found in by_start}.values())
    if criteria.tags:
        by_try = sorted(candidates, key=_try_number)
        latest = {found.tags.get(MAP_INDEX_TAG): _try_number(found) for found in by_try}
        candidates = [f for f in candidates if _try_number(f) == latest[f.tags.get(MAP_INDEX_TAG)]]
    if len(candidates) > 1:
        listed = "; ".join(map(_described, candidates[-_CANDIDATES_SHOWN:]))
        raise InputError(
            tr(
                "{count} applications at {place} match: {listed}. {remedy}",
                count=len(candidates),
                place=place,
                listed="…; " * (len(candidates) > _CANDIDATES_SHOWN) + listed,
                remedy=_remedy(criteria),
            )
        )
    return candidates[0] if candidates else None


def _try_number(found: ApplicationMatch) -> int:
    return tag_number(found.tags.get(TRY_NUMBER_TAG), 0)


def _described(found: ApplicationMatch) -> str:
    started = datetime.fromtimestamp((found.application.started_ms or 0) // 1000, UTC)
    index = found.tags.get(MAP_INDEX_TAG, "-1")
    mapped = "" if index == "-1" else f", map index {index}"
    return f"{found.app_id} ({found.application.name}, started {started:%F %T} UTC{mapped})"


def _remedy(criteria: ApplicationFilter) -> Text:
    if criteria.tags:
        return tr("Give app_id, or map the sensor as the job is mapped")
    return tr("Give app_id, or tag the job with spark_tags() and give spark_task_id")
