"""Take key values out of a measurement, before anything is written about them."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from airflow_skew.model.identity import undated
from airflow_skew.model.keys import KeyMeasurement, KeyProfile
from airflow_skew.model.values import MASKED, Value
from airflow_skew.spark.quoting import QUOTED

if TYPE_CHECKING:
    from airflow_skew.model.report import Report

# A comment may hold a value, or a stray quote. After a block comment, which can nest, a raw
# string or an open quote, it is not certain what is a literal, so all the rest is masked.
_LITERAL = re.compile(
    rf"""--(?:\\\n|[^\r\n])*|(?:/\*|\br['"]).*|{QUOTED}|['"`].*|\b\d[\w.]*""", re.I | re.S
)
_FINGERPRINT_ROUNDS = 100_000


def mask_sql(sql: str) -> str:
    """Valid SQL without its literals and comments. In other SQL a value can be anywhere."""
    return _LITERAL.sub(lambda found: found[0] if _is_name(found[0]) else MASKED, sql)


def mask_measurement(measurement: KeyMeasurement) -> KeyMeasurement:
    keys: list[KeyProfile] = []
    for profile in map(mask_profile, measurement.keys):
        # Findings name their key by its text, which masking can make the same for two.
        is_taken = any(key.key == profile.key for key in keys)
        keys.append(
            replace(profile, key=f"{profile.key} #{len(keys) + 1}") if is_taken else profile
        )
    join = measurement.join
    if join:
        values = tuple(
            replace(entry, value=_masked(entry.value), whole=entry.value is None)
            for entry in join.values
        )
        casts = tuple(replace(cast, column=mask_sql(cast.column)) for cast in join.casts)
        left, right = mask_profile(join.left), mask_profile(join.right)
        join = replace(join, left=left, right=right, values=values, casts=casts)
    return KeyMeasurement(tuple(keys), join)


def mask_profile(profile: KeyProfile) -> KeyProfile:
    # The hash of a short value is easily reversed.
    top = tuple(
        replace(entry, value=_masked(entry.value), whole=entry.value is None, spark_hash=None)
        for entry in profile.top
    )
    columns = tuple(map(mask_sql, profile.columns))
    # A column's own name, such as `2024 sales`, is quoted in `columns` and is nobody's value.
    key = profile.key if columns == profile.columns else mask_sql(profile.key)
    where = profile.where and mask_sql(profile.where)
    is_changed = (key, where) != (profile.key, profile.where)
    fingerprint = profile.fingerprint or (_fingerprint(profile) if is_changed else None)
    return replace(profile, top=top, key=key, columns=columns, where=where, fingerprint=fingerprint)


def with_fingerprints(earlier: Report, report: Report) -> Report:
    """An earlier run of the report's task, with its keys under the identity that they have now.

    Masked checks were once stored with no fingerprint, and with the literals of their keys. Such
    a key is taken for the one that reads alike in the same place of a mapped task.
    """
    places = {run.origin and run.origin.map_index for run in (earlier, report)}
    if not earlier.masked or len(places) > 1 or any(key.fingerprint for key in earlier.keys):
        return earlier
    unclaimed = [key for key in report.keys if key.fingerprint]
    keys, names = [], {}
    for key in earlier.keys:
        now = next((each for each in unclaimed if _as_masked(each) == _as_masked(key)), None)
        if now:
            unclaimed.remove(now)
            names[key.key] = now.key
            key = replace(key, key=now.key, where=now.where, fingerprint=now.fingerprint)
        keys.append(key)
    findings = (replace(f, key=names.get(f.key or "", f.key)) for f in earlier.findings)
    return replace(earlier, keys=tuple(keys), findings=tuple(findings))


def _as_masked(profile: KeyProfile) -> list[str]:
    return [undated(profile.source), *map(mask_sql, (profile.where or "", *profile.columns))]


def _fingerprint(profile: KeyProfile) -> str:
    """Slow to work out and short, so that guessing the literals from it is costly."""
    text = json.dumps([undated(profile.key), undated(profile.where)]).encode()
    salt = undated(profile.source).encode()
    return hashlib.pbkdf2_hmac("sha256", text, salt, _FINGERPRINT_ROUNDS, 3).hex()


def _is_name(token: str) -> bool:
    return token[0] == "`" and re.fullmatch(QUOTED, token) is not None


def _masked(value: Value) -> Value:
    """NULL is nobody's data, and the fix depends on knowing it."""
    return None if value is None else MASKED
