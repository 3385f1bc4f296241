"""Sample a table's keys, and describe each: its head, its top values and its shuffle."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from unicodedata import normalize

from airflow_skew.keys.sampler import Estimate, KeyTable, Sampler
from airflow_skew.keys.tally import BoundKey, KeyValue
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.keys import EngineName, Forecast, KeyProfile, Scan, TopValue
from airflow_skew.model.values import Value, kind_of
from airflow_skew.spark.settings import SHUFFLE_PARTITIONS, Conf

ROWS_WEIGHED = 1000  # for a row's mean size
_REPORTED_VALUES = 20


def fixed_row_bytes(columns: int) -> int:
    """In Spark's row format: a null flag and 8 bytes for each column."""
    return 8 * (math.ceil(columns / 64) + columns)


def with_defaults(check: KeyCheck, partitions_setting: str | None) -> KeyCheck:
    """Afterwards there is a seed, and shuffle_partitions is set only if there is a forecast."""
    seed = random.getrandbits(31) if check.seed is None else check.seed
    if check.operation in (None, "sum"):
        return replace(check, seed=seed, shuffle_partitions=None)
    conf = Conf({SHUFFLE_PARTITIONS: partitions_setting or ""})
    partitions = check.shuffle_partitions or conf.value(SHUFFLE_PARTITIONS)
    return replace(check, seed=seed, shuffle_partitions=partitions)


def profile_table(table: KeyTable, check: KeyCheck, engine: EngineName) -> list[KeyProfile]:
    began = time.monotonic()
    estimates = Sampler(table, check).read()
    row_bytes = table.row_bytes() if check.shuffle_partitions else None
    seconds = time.monotonic() - began
    return [
        profile_of(key, estimate, check, engine, seconds, row_bytes)
        for key, estimate in zip(table.keys, estimates)
    ]


def profile_of(
    key: BoundKey,
    estimate: Estimate,
    check: KeyCheck,
    engine: EngineName,
    seconds: float,
    row_bytes: float | None = None,
) -> KeyProfile:
    """There is a forecast only if the tally has partitions."""
    tally, head = estimate.tally, estimate.head
    top = _top_values(estimate, check, key.types) if tally.rows else ()

    def if_measured(figure: float) -> float | None:
        return figure if tally.rows else None

    rows = max(tally.rows, 1)
    largest_share = next((value.share_low for value in top if not value.ignored), 0.0)
    seconds = round(seconds, 3)
    seed = None if estimate.method == "exact" else check.seed
    return KeyProfile(
        key=", ".join(key.written.columns),
        columns=key.columns,
        types=key.types,
        source=check.source.name,
        rows=estimate.rows,
        head_share=if_measured(head.clamp(tally.head_rows(check.head_keys) / rows)),
        head_share_low=if_measured(head.low),
        head_share_high=if_measured(head.high),
        null_share=if_measured(tally.nulls / rows),
        # The largest count is never below the mean one.
        skew_coefficient=if_measured(max(1.0, round(largest_share * tally.distinct, 9))),
        distinct_values=tally.distinct,
        top=top,
        scan=Scan(
            estimate.method, tally.rows, estimate.files_read, estimate.files_total, seed, seconds
        ),
        head_keys=check.head_keys,
        max_head_share=key.written.max_head_share,
        row_bytes=row_bytes,
        forecast=_forecast(estimate, check, row_bytes or 0.0),
        where=check.source.where,
        engine=engine,
    )


def _top_values(estimate: Estimate, check: KeyCheck, types: Sequence[str]) -> tuple[TopValue, ...]:
    tally = estimate.tally
    counted = list(tally.top)[: max(_REPORTED_VALUES, check.head_keys)]
    ranked = sorted([*counted, *tally.ignored], key=lambda s: (-tally.at_least(s), str(s.parts)))
    values = []
    for entry, similar_to in zip(ranked, _similar_positions(ranked)):
        interval = estimate.interval_of(entry)
        share = interval.clamp(tally.at_least(entry) / tally.rows)
        values.append(
            TopValue(
                value=entry.value,
                share=share,
                share_low=interval.low,
                share_high=interval.high,
                rows=round(share * estimate.rows),
                kind=kind_of(entry.value, check.placeholders, types),
                whole=entry.whole,
                spark_hash=entry.spark_hash,
                ignored=entry in tally.ignored,
                similar_to=similar_to,
            )
        )
    return tuple(values)


def _similar_positions(values: Sequence[KeyValue]) -> list[int | None]:
    plain = [list(map(_plain, entry.parts)) if entry.whole else [entry] for entry in values]
    firsts = map(plain.index, plain)
    return [first if first < position else None for position, first in enumerate(firsts)]


def _plain(part: Value) -> Value:
    return normalize("NFKC", part).strip().casefold() if isinstance(part, str) else part


def _forecast(estimate: Estimate, check: KeyCheck, row_bytes: float) -> Forecast | None:
    tally, partitions = estimate.tally, check.shuffle_partitions
    if not (check.operation and partitions and tally.partitions):
        return None
    scale = estimate.rows / tally.rows
    sizes = [tally.partitions.get(number, 0) * scale for number in range(partitions)]
    largest, middle = max(sizes), median(sizes)
    return Forecast(
        operation=check.operation,
        partitions=partitions,
        largest_partition=sizes.index(largest),
        largest_rows=round(largest),
        largest_bytes=round(largest * row_bytes),
        median_rows=round(middle),
        median_bytes=round(middle * row_bytes),
        ratio=largest / middle if middle else None,
        empty_partitions=sizes.count(0),
    )
