"""Arrow's columns as Spark has them: their types, their values as text, and their hash."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_skew.keys.engines import NeedsSparkError
from airflow_skew.keys.tally import as_text
from airflow_skew.model.values import MAX_VALUE_LENGTH
from airflow_skew.spark.hashing import spark_hash

TIMESTAMP = pa.timestamp("us", "UTC")
TIMESTAMP_NTZ = pa.timestamp("us")

_SPARK_NAMES = {
    pa.bool_(): "boolean",
    pa.int8(): "tinyint",
    pa.int16(): "smallint",
    pa.int32(): "int",
    pa.int64(): "bigint",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "binary",
    pa.date32(): "date",
    TIMESTAMP: "timestamp",
    TIMESTAMP_NTZ: "timestamp_ntz",
}
_READ_AS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.timestamp("ms"): TIMESTAMP_NTZ,
}
_LONG_DIGITS = 18  # a decimal up to this precision is hashed as a bigint
_EPOCH = datetime(1970, 1, 1)


def read_as(stored: pa.DataType) -> pa.DataType | None:
    """The type that Spark gives a column stored so. None: one that is left to Spark."""
    if pa.types.is_dictionary(stored):
        return read_as(stored.value_type)
    if pa.types.is_timestamp(stored) and stored.tz and stored.unit != "ns":
        return TIMESTAMP
    if pa.types.is_fixed_size_binary(stored) and not pa.types.is_decimal(stored):
        return pa.binary()
    is_same = stored in _SPARK_NAMES or pa.types.is_decimal128(stored)
    return stored if is_same else _READ_AS.get(stored)


def arrow_type(name: str) -> pa.DataType | None:
    """From a type's name in a schema that Spark wrote as JSON."""
    if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        return pa.decimal128(int(decimal[1]), int(decimal[2]))
    name = {"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint"}.get(
        name, name
    )
    return next((kind for kind, known in _SPARK_NAMES.items() if known == name), None)


def spark_name(kind: pa.DataType) -> str:
    return _SPARK_NAMES.get(kind) or f"decimal({kind.precision},{kind.scale})"


def conformed(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """In Spark there is one zero and one NaN, whatever their bits."""
    column = column.cast(kind)
    if not pa.types.is_floating(kind):
        return column
    zero, nan = pa.scalar(0.0, kind), pa.scalar(float("nan"), kind)
    return pc.if_else(pc.is_nan(column), nan, pc.add(column, zero))


def as_texts(values: pa.Array, zone: tzinfo | None) -> list[str | None]:
    """As Spark casts them to strings, and binary as hex."""
    kind = values.type
    if pa.types.is_integer(kind):
        return values.cast(pa.string()).to_pylist()
    stored = {"string": pa.binary(), "date": pa.int32()}.get(spark_name(kind), kind)
    plain = values.view(pa.int64() if pa.types.is_timestamp(kind) else stored).to_pylist()
    try:
        return [None if value is None else as_text(_decoded(value, kind, zone)) for value in plain]
    except OverflowError:
        raise NeedsSparkError("a key has a date outside the years 1 to 9999") from None


def _decoded(value: Any, kind: pa.DataType, zone: tzinfo | None) -> object:
    """pyarrow's own conversion fails on broken UTF-8, and gives times in their stored zone."""
    if isinstance(value, bytes):
        decoded = value.decode(errors="replace") if kind == pa.string() else value
        return decoded[: MAX_VALUE_LENGTH + 1]
    if kind == pa.float32():
        return float(str(np.float32(value)))  # 0.1, not 0.10000000149
    if pa.types.is_date(kind):
        return date(1970, 1, 1) + timedelta(days=value)
    if not pa.types.is_timestamp(kind):
        return value
    moment = _EPOCH + timedelta(microseconds=value)
    if kind.tz and zone:
        return moment.replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=None)
    return moment + timedelta(seconds=time.localtime(value // 10**6).tm_gmtoff if kind.tz else 0)


def spark_hashes(parts: Sequence[pa.Array]) -> np.ndarray:
    """`spark.hashing` for whole columns: each part's hash seeds the next, and NULL is skipped."""
    state = np.full(len(parts[0]), spark_hash(None, "int"), np.uint32)
    for part in parts:
        known = part.is_valid().to_numpy(zero_copy_only=False)
        if known.any():
            state[known] = _murmur3(*_as_bytes(part.drop_null()), state[known])
    return state.view(np.int32)


def _as_bytes(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes that Spark hashes, and where each value's begin and end."""
    kind, count = values.type, len(values)
    if pa.types.is_decimal(kind) and kind.precision > _LONG_DIGITS:
        unscaled = values.view(pa.decimal128(kind.precision, 0)).to_pylist()
        values = pa.array([_java_bytes(int(number)) for number in unscaled], pa.binary())
    elif pa.types.is_decimal(kind):
        values = values.view(pa.decimal128(kind.precision, 0)).cast(pa.int64())
    if values.type in (pa.string(), pa.binary()):
        _, offsets, data = values.buffers()
        ends = np.frombuffer(offsets, np.int32)[values.offset : values.offset + count + 1]
        return np.frombuffer(data or b"", np.int8), ends
    if values.type.bit_width < 32:
        values = values.cast(pa.int32())
    numbers = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).to_numpy()
    return numbers.view(np.int8), np.arange(count + 1) * numbers.itemsize


def _java_bytes(number: int) -> bytes:
    return number.to_bytes(max(number, ~number).bit_length() // 8 + 1, "big", signed=True)


def _murmur3(data: np.ndarray, offsets: np.ndarray, state: np.ndarray) -> np.ndarray:
    starts, lengths = offsets[:-1], np.diff(offsets)
    # The word that starts at each byte.
    words = np.ndarray((max(len(data) - 3, 0),), "<u4", data, strides=(1,))
    rows, done = np.flatnonzero(lengths >= 4), 0
    while len(rows):
        state[rows] = _mixed(state[rows], words[starts[rows] + done])
        done += 4
        rows = rows[lengths[rows] >= done + 4]
    for position in range(3):
        rows = np.flatnonzero(lengths & 3 > position)
        if not len(rows):
            break
        tail = data[starts[rows] + lengths[rows] // 4 * 4 + position]
        state[rows] = _mixed(state[rows], tail.astype(np.uint32))
    state ^= lengths.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * np.uint32(factor)
    return state


def _mixed(state: np.ndarray, word: np.ndarray) -> np.ndarray:
    word = word * np.uint32(0xCC9E2D51)
    state = state ^ (word << 15 | word >> 17) * np.uint32(0x1B873593)
    return (state << 13 | state >> 19) * np.uint32(5) + np.uint32(0xE6546B64)
