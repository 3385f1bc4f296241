"""What a key check measures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Optional

from airflow_skew.model.values import Value, ValueKind
from airflow_skew.spark.joins import Side

Operation = Literal["join", "aggregate", "window", "repartition", "sum"]
EngineName = Literal["spark", "local", "sql"]
ENGINES = ("auto", "spark", "local")  # what `engine=` may ask for


@dataclass(frozen=True)
class TopValue:
    """One of a key's commonest values."""

    value: Value
    share: float
    share_low: float
    share_high: float
    rows: int  # in the whole source; an estimate when sampled
    kind: ValueKind
    whole: bool = True  # False once cut or masked: the value then cannot be used in a predicate
    spark_hash: Optional[int] = None  # Spark's hash(key); dropped when masked
    ignored: bool = False  # listed in ignore_values, or a NULL that the join drops
    similar_to: Optional[int] = None  # an earlier position in `top` that differs in case or spaces


@dataclass(frozen=True)
class Scan:
    """How much was read, and how."""

    method: Literal["exact", "files", "rows"]
    rows_read: int  # those that were counted: all, or the sample
    files_read: Optional[int] = None
    files_total: Optional[int] = None
    seed: Optional[int] = None
    seconds: float = 0.0


@dataclass(frozen=True)
class Forecast:
    """The shuffle that an operation on the key would cause."""

    operation: Operation
    partitions: int
    largest_partition: int
    largest_rows: int
    largest_bytes: int
    median_rows: int
    median_bytes: int
    ratio: Optional[float]  # largest / median; None when the median partition is empty
    empty_partitions: int


@dataclass(frozen=True)
class KeyProfile:
    """How a source's rows spread over one key."""

    key: str  # the columns as the user wrote them, joined by ", "
    columns: tuple[str, ...]  # as SQL: quoted where needed, and cast as the join would
    types: tuple[str, ...]  # their Spark types, such as "bigint"
    source: str  # the table or path; a short name for a query or a DataFrame
    rows: int
    head_share: Optional[float]  # None when there are no rows
    head_share_low: Optional[float]
    head_share_high: Optional[float]
    null_share: Optional[float]
    skew_coefficient: Optional[float]  # a lower bound when sampled
    distinct_values: int  # a lower bound when sampled
    top: tuple[TopValue, ...]
    scan: Scan
    head_keys: int = 1
    max_head_share: float = 0.30
    row_bytes: Optional[float] = None  # mean size of a row in a shuffle; measured for a forecast
    forecast: Optional[Forecast] = None
    where: Optional[str] = None
    engine: EngineName = "spark"  # the one that counted
    engine_note: Optional[str] = None  # why engine="auto" went to Spark
    fingerprint: Optional[str] = None  # tells apart masked checks whose key and `where` read alike


@dataclass(frozen=True)
class JoinValue:
    value: Value
    left_rows: int
    right_rows: int
    output_rows: int
    whole: bool = True


@dataclass(frozen=True)
class JoinCast:
    """A text key that Spark casts, to compare it with a key of another type."""

    side: Side
    column: str
    to_type: str
    failed_rows: int  # not NULL before the cast, and NULL after it
    raises: bool  # in ANSI mode a failed cast stops the job


@dataclass(frozen=True)
class JoinProfile:
    """Both sides of a join, and the values that make most of its rows."""

    how: str  # inner, left, right, full, semi or anti
    left: KeyProfile
    right: KeyProfile
    values: tuple[JoinValue, ...]  # by output rows, largest first
    left_bytes: Optional[int] = None
    right_bytes: Optional[int] = None
    broadcastable: Optional[Side] = None
    output_rows: Optional[int] = None
    casts: tuple[JoinCast, ...] = ()


@dataclass(frozen=True)
class KeyMeasurement:
    """All that comes back from an engine for one check."""

    keys: tuple[KeyProfile, ...]
    join: Optional[JoinProfile] = None
