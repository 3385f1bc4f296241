"""Accepted skew is only `info`, until its ceiling or its date comes or its value changes."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from airflow_skew.model import Finding, KeyProfile, Report, StageProfile
from airflow_skew.model.accepted import AcceptedSkew
from airflow_skew.model.keys import KeyMeasurement, TopValue
from airflow_skew.model.text import Text, show_share, tr
from airflow_skew.model.values import MASKED, Value, is_among, show_value
from airflow_skew.rules.causes import STAGE_CAUSES
from airflow_skew.rules.keys import key_finding
from airflow_skew.spark.hashing import spark_hash

_Accepted = Sequence[AcceptedSkew]


def accept_in_check(
    measurement: KeyMeasurement, judge: Callable[[KeyMeasurement], Report], accepted: _Accepted
) -> Report:
    """Judge the keys without their accepted values, so that those hide no other hot value.

    `judge` may mask values, which is why they are matched here in the measurement.
    """
    whole = judge(measurement)
    if not accepted:
        return whole
    findings = list(judge(_set_aside(measurement, accepted)).findings)
    for profile, shown in zip(measurement.keys, whole.keys, strict=True):
        notes = _why_not_accepted(profile, measurement.keys, accepted)
        findings = [
            replace(f, evidence=(*notes, *f.evidence)) if f.key == shown.key and f.hot_values else f
            for f in findings
        ]
        for top, shown_top in zip(profile.top, shown.top, strict=True):
            if entry := _in_force(profile, top, accepted):
                name, share = f"{shown.key} = {show_value(shown_top.value)}", show_share(top.share)
                summary = tr("{name} holds {share} of the rows", name=name, share=share)
                found = key_finding("hot_key", "info", shown, summary, values=[shown_top.value])
                findings.append(replace(found, accepted=_terms(entry)))
    return replace(whole, findings=tuple(findings))


def accept_in_run(report: Report, accepted: _Accepted) -> Report:
    """A failed job alerts whatever was accepted."""
    if not accepted or report.job_failure:
        return report
    findings = [_accept_in_stage(finding, report, accepted) for finding in report.findings]
    return replace(report, findings=tuple(findings))


def _set_aside(measurement: KeyMeasurement, accepted: _Accepted) -> KeyMeasurement:
    keys = tuple(_without_accepted(profile, accepted) for profile in measurement.keys)
    if join := measurement.join:
        left, right = (_without_accepted(side, accepted) for side in (join.left, join.right))
        gone = [top.value for top in join.left.top if _in_force(join.left, top, accepted)]
        values = tuple(entry for entry in join.values if entry.value not in gone)
        join = replace(join, left=left, right=right, values=values)
    return KeyMeasurement(keys, join)


def _without_accepted(profile: KeyProfile, accepted: _Accepted) -> KeyProfile:
    gone = [top for top in profile.top if _in_force(profile, top, accepted)]
    if not gone:
        return profile
    counted = [top for top in profile.top if not top.ignored]
    head = [top for top in counted if top not in gone][: profile.head_keys]
    coefficient = profile.skew_coefficient
    return replace(
        profile,
        top=tuple(replace(top, ignored=True) if top in gone else top for top in profile.top),
        head_share=sum(top.share for top in head),
        head_share_low=sum(top.share_low for top in head),
        head_share_high=sum(top.share_high for top in head),
        null_share=0.0 if any(top.kind == "null" for top in gone) else profile.null_share,
        skew_coefficient=coefficient * head[0].share / counted[0].share
        if coefficient and head
        else None,
        forecast=None,  # its largest partition is the accepted value's
    )


def _in_force(profile: KeyProfile, top: TopValue, accepted: _Accepted) -> AcceptedSkew | None:
    entries = _of_value(top.value, profile.types, _of_key(accepted, profile.key))
    return None if top.ignored else _first_in_force(entries, top.share)


def _first_in_force(entries: _Accepted, share: float) -> AcceptedSkew | None:
    return next((entry for entry in entries if not _lapse(entry, share)), None)


def _refusal(entries: _Accepted, share: float) -> Text:
    """Why none of a value's entries is in force."""
    lapse = _lapse(entries[-1], share) if entries else None
    return lapse or tr("The value that was accepted for this key is another one.")


def _why_not_accepted(
    profile: KeyProfile, checked: Sequence[KeyProfile], accepted: _Accepted
) -> list[Text]:
    entries = _of_key(accepted, profile.key)
    if not entries:
        stray = [e for e in accepted if not any(_of_key([e], each.key) for each in checked)]
        names = "; ".join(", ".join(entry.key) for entry in stray)
        return (
            [tr("accept names {names}, which is not checked here.", names=names)] if stray else []
        )
    alerting = (t for t in profile.top if not t.ignored and not _in_force(profile, t, accepted))
    top = next(alerting, None)
    return [_refusal(_of_value(top.value, profile.types, entries), top.share)] if top else []


def _accept_in_stage(finding: Finding, report: Report, accepted: _Accepted) -> Finding:
    stage, cause = report.stage_of(finding), STAGE_CAUSES.get(finding.cause)
    entries = _of_key(accepted, ", ".join(finding.columns), finding.key or "")
    if not (entries and stage and cause and cause.has_hot_values) or stage.state == "failed":
        return finding
    profile = report.profile_of(finding)
    is_named = profile and finding.hot_values and MASKED not in finding.hot_values
    hot: Sequence[tuple[Sequence[AcceptedSkew], float]]
    if profile and is_named:
        tops = [top for top in profile.top if top.value in finding.hot_values]
        hot = [(_of_value(top.value, profile.types, entries), top.share) for top in tops]
    else:
        hot = _hot_tasks(stage, entries)
    terms = []
    for own, share in hot:
        if (entry := _first_in_force(own, share)) is None:
            return replace(finding, evidence=(_refusal(own, share), *finding.evidence))
        terms.append(_terms(entry))
    if not terms:
        return finding
    said = terms[0] if is_named else tr("{terms} (the value is not confirmed)", terms=terms[0])
    return replace(finding, severity="info", accepted=said)


def _hot_tasks(stage: StageProfile, entries: _Accepted) -> list[tuple[_Accepted, float]]:
    """With no value named: the entries that may be in each hot task, and the task's share.

    A task's index is its partition, and so tells values apart, unless AQE has regrouped them.
    """
    read = stage.shuffle_read_records or stage.input_records
    if not (read and read.total):
        return []
    inputs = stage.place.inputs if stage.place else ()
    feed = next((i for i in inputs if i.heaviest and i.kind == "hash" and not i.regrouped), None)
    partitions = feed.partitions if feed and feed.partitions == stage.tasks else None
    hot: list[tuple[_Accepted, float]] = []
    for task in stage.hot_tasks:
        own = [e for e in entries if not partitions or _may_land(e.value, task.index, partitions)]
        # One value fills one task, so a further hot task is another value.
        hot.append((own if len(hot) < len(entries) else [], task.records / read.total))
    return hot


def _may_land(value: Value, partition: int, partitions: int) -> bool:
    """The log does not give the key's type, so each type that could hold the value is tried."""
    if isinstance(value, (list, float)):
        return True
    hashes = [spark_hash(value, "string")]
    for spark_type in ("date", "bigint", "int"):
        with suppress(ValueError, TypeError, struct.error):
            hashes.append(spark_hash(value if spark_type == "date" else int(value), spark_type))
    return any(each % partitions == partition for each in hashes)


def _of_key(accepted: Iterable[AcceptedSkew], *spellings: str) -> list[AcceptedSkew]:
    def plain(key: str) -> str:
        return key.replace("`", "").replace(" ", "").lower()

    return [entry for entry in accepted if plain(",".join(entry.key)) in map(plain, spellings)]


def _of_value(value: Value, types: Sequence[str], entries: _Accepted) -> list[AcceptedSkew]:
    return [entry for entry in entries if is_among(value, [entry.value], types)]


def _lapse(entry: AcceptedSkew, share: float) -> Text | None:
    if datetime.now(UTC).date() >= entry.until:
        return tr("Its acceptance ended on {until}.", until=entry.until)
    if share > entry.up_to:
        ceiling = show_share(entry.up_to)
        return tr("It has passed the accepted ceiling of {ceiling}.", ceiling=ceiling)
    return None


def _terms(entry: AcceptedSkew) -> Text:
    return tr(
        "accepted up to {ceiling} until {until}: {reason}",
        ceiling=show_share(entry.up_to),
        until=entry.until,
        reason=entry.reason,
    )
