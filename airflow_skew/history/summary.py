"""The figures of a stored report, decoded without building the rest of it."""

from __future__ import annotations

from datetime import datetime

import msgspec
from msgspec.structs import replace

from airflow_skew.model import InputError, Text
from airflow_skew.model.findings import Severity
from airflow_skew.model.identity import data_time
from airflow_skew.model.report import FORMAT_VERSION, Kind, Origin, Status, total_seconds_lost
from airflow_skew.model.text import tr
from airflow_skew.model.values import Value


class _TopValue(msgspec.Struct, frozen=True):
    value: Value
    ignored: bool = False


class _Scan(msgspec.Struct, frozen=True):
    method: str


class KeySummary(msgspec.Struct, frozen=True):
    source: str
    key: str
    head_share: float | None
    skew_coefficient: float | None
    top: tuple[_TopValue, ...]
    scan: _Scan
    head_keys: int = 1
    max_head_share: float = 0.30
    where: str | None = None
    fingerprint: str | None = None

    @property
    def head_value(self) -> Value:
        return next((top.value for top in self.top if not top.ignored), None)


class _Fix(msgspec.Struct, frozen=True):
    title: Text
    seconds_saved: float | None = None


class FindingSummary(msgspec.Struct, frozen=True):
    cause: str
    severity: Severity
    summary: Text
    source: str | None = None
    key: str | None = None
    stage_id: int | None = None
    attempt: int | None = None
    seconds_lost: float | None = None
    accepted: Text | None = None
    fixes: tuple[_Fix, ...] = ()


class _Signals(msgspec.Struct, frozen=True):
    shuffle_ratio: float | None = None


class _Stage(msgspec.Struct, frozen=True):
    seconds_lost: float = 0.0
    signals: _Signals = _Signals()


class _Application(msgspec.Struct, frozen=True):
    app_id: str
    ended_ms: int | None = None


class _Version(msgspec.Struct, frozen=True):
    format_version: int


class Summary(_Version, frozen=True):
    kind: Kind
    subject: str
    status: Status
    created_at: str
    findings: tuple[FindingSummary, ...]
    keys: tuple[KeySummary, ...] = ()
    stages: tuple[_Stage, ...] = ()
    origin: Origin | None = None
    application: _Application | None = None
    from_scan: bool = False
    path: str = ""  # of its document

    def __post_init__(self) -> None:
        for origin in (self.origin, None):  # a damaged date fails here, not in a caller
            data_time(origin, self.created_at)

    @property
    def at(self) -> datetime:
        """The run's logical date, or else when it was measured."""
        return data_time(self.origin, self.created_at)

    @property
    def seconds_lost(self) -> float:
        return total_seconds_lost(self.findings)

    @property
    def shuffle_ratio(self) -> float | None:
        """Largest over median shuffle read, of the shuffle stage that lost most time."""
        return max(self.stages, key=_shuffle_rank).signals.shuffle_ratio if self.stages else None


def summarize(content: bytes, path: str) -> Summary:
    """Of long lists it keeps what a series shows, because a server holds many summaries."""
    try:
        version = msgspec.json.decode(content, type=_Version).format_version
        if version != FORMAT_VERSION:
            raise InputError(
                tr("it has format version {version}: upgrade airflow-skew", version=version)
            )
        whole = msgspec.json.decode(content, type=Summary)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(tr("it is damaged: {detail}", detail=error)) from None
    return replace(
        whole,
        path=path,
        keys=tuple(replace(key, top=(_TopValue(key.head_value),)) for key in whole.keys),
        stages=(max(whole.stages, key=_shuffle_rank),) if whole.stages else (),
    )


def _shuffle_rank(stage: _Stage) -> tuple[bool, float, float]:
    ratio = stage.signals.shuffle_ratio
    return ratio is not None, stage.seconds_lost, ratio or 0
