"""Judge what a key check measured: each key, and a join whose two sides were both measured.

A rule returns its finding, or None.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from airflow_skew.model import Finding, KeyProfile, Report
from airflow_skew.model.check import Key, KeyCheck
from airflow_skew.model.findings import Severity
from airflow_skew.model.keys import (
    Forecast,
    JoinCast,
    JoinProfile,
    JoinValue,
    KeyMeasurement,
    TopValue,
)
from airflow_skew.model.text import Text, show_bytes, show_count, show_share, tr, tr_in
from airflow_skew.model.values import Value, is_among, show_value
from airflow_skew.spark.joins import Side, keeps_unmatched
from airflow_skew.spark.settings import SKEW_FACTOR, default_of

_SKEWED_RATIO = default_of(SKEW_FACTOR)  # largest / median, as AQE defines a skewed partition
_FEWEST_ROWS = 1_000  # a partition below this is never worth a warning
_SIMILAR_SHARE = 0.01
_EXPLOSION_ROWS = 1_000_000
_EXPLOSION_GROWTH = 10  # a key's output over its input
_NULL_SHARE = 0.001


def judge_keys(measurement: KeyMeasurement, check: KeyCheck) -> Report:
    """The report, without fixes."""
    keys = measurement.keys
    findings: list[Finding | None]
    if check.keys:
        rules = (
            not_measured,
            hot_key,
            skew_coefficient,
            few_keys,
            skewed_partition,
            similar_values,
        )
        findings = [rule(profile, check) for profile in keys for rule in rules]
    else:
        keys = tuple(sorted(keys, key=lambda profile: -(profile.head_share or 0)))
        findings = [not_measured(keys[0], check), *(surveyed(profile, check) for profile in keys)]
    if measurement.join:
        findings += _join_findings(measurement.join, check)
    return Report(
        kind="keys",
        subject=measurement.keys[0].source,
        findings=tuple(filter(None, findings)),
        keys=keys,
        join=measurement.join,
        masked=check.mask_values,
    )


def not_measured(profile: KeyProfile, check: KeyCheck) -> Finding | None:
    """The source has no rows, or none that match `where`."""
    if profile.rows:
        return None
    source, key, where = profile.source, profile.key, profile.where
    summary = tr("{source} has no rows: {key} was not checked", source=source, key=key)
    if where:
        summary = tr(
            "{source} has no rows where {where}: {key} was not checked",
            source=source,
            where=where,
            key=key,
        )
    return key_finding("not_measured", "warning", profile, summary)


def hot_key(profile: KeyProfile, check: KeyCheck) -> Finding | None:
    """The gate: the commonest value, or the `head_keys` commonest, hold more than the limit."""
    if not _is_over_limit(profile):
        return None
    head = _counted(profile)[: profile.head_keys]
    share, limit = _show_apart(profile.head_share or 0, profile.max_head_share)
    if len(head) == 1:
        subject = tr("{name} holds", name=_name_value(profile, head[0]))
    else:
        subject = tr("the top {count} values of {key} hold", count=len(head), key=profile.key)
    summary = tr(
        "{subject} {share} of the rows, over the limit of {limit}",
        subject=subject,
        share=share,
        limit=limit,
    )
    forecast = _describe_forecast(profile.forecast) if profile.forecast else None
    severity, summary = _unless_harmless("critical", summary, profile, check)
    values = [top.value for top in head]
    return key_finding(
        "hot_key", severity, profile, summary, _describe_scan(profile), forecast, values=values
    )


def skew_coefficient(profile: KeyProfile, check: KeyCheck) -> Finding | None:
    """The largest value's rows, over the mean value's, exceed `max_skew_coefficient`."""
    limit, coefficient = check.max_skew_coefficient, profile.skew_coefficient
    if limit is None or coefficient is None or coefficient <= limit:
        return None
    top = _counted(profile)[0]
    summary = tr(
        "{name} has {coefficient:,.1f} times the rows of the mean value, over the limit of "
        "{limit:g}",
        name=_name_value(profile, top),
        coefficient=coefficient,
        limit=limit,
    )
    severity, summary = _unless_harmless("critical", summary, profile, check)
    return key_finding("skew_coefficient", severity, profile, summary, values=[top.value])


def few_keys(profile: KeyProfile, check: KeyCheck) -> Finding | None:
    """So few distinct values that most shuffle partitions would be empty."""
    forecast = profile.forecast
    if not forecast or not _is_uneven(forecast) or not _has_few_values(profile, forecast):
        return None
    summary = tr(
        "{key} has {values} distinct values, so {empty} of {partitions} partitions would be empty",
        key=profile.key,
        values=show_count(profile.distinct_values),
        empty=show_count(forecast.empty_partitions),
        partitions=show_count(forecast.partitions),
    )
    severity, summary = _unless_harmless("warning", summary, profile, check)
    return key_finding("few_keys", severity, profile, summary, _describe_forecast(forecast))


def skewed_partition(profile: KeyProfile, check: KeyCheck) -> Finding | None:
    """The key passes the gate, yet one shuffle partition would be five times the median."""
    forecast = profile.forecast
    if not forecast or not _is_uneven(forecast):
        return None
    if _is_over_limit(profile) or _has_few_values(profile, forecast):
        return None
    summary = tr("by {key}, {words}", key=profile.key, words=_describe_forecast(forecast))
    # With a median partition's other rows, each of these makes a skewed partition by itself.
    least = max((_SKEWED_RATIO - 1) * forecast.median_rows, _FEWEST_ROWS)
    hot = [top for top in _counted(profile) if top.rows >= least]
    severity, summary = _unless_harmless("warning", summary, profile, check)
    evidence = [_describe_share(profile, top) for top in hot[:3]]
    values = [top.value for top in hot]
    return key_finding("skewed_partition", severity, profile, summary, *evidence, values=values)


def similar_values(profile: KeyProfile, check: KeyCheck) -> Finding | None:
    """Common values that look alike, but never match."""
    groups: dict[int, list[TopValue]] = {}
    for top in profile.top:
        if top.similar_to is not None:
            groups.setdefault(top.similar_to, [profile.top[top.similar_to]]).append(top)
    group = max(groups.values(), key=_total_share, default=[])
    if _total_share(group) < _SIMILAR_SHARE:
        return None
    summary = tr(
        "{key} has values that differ only in case, spaces or Unicode form: {shown} (together "
        "{share} of the rows)",
        key=profile.key,
        shown=", ".join(show_value(top.value) for top in group[:5]),
        share=show_share(_total_share(group)),
    )
    would_breach = _total_share(group) > profile.max_head_share
    severity: Severity = "warning" if check.join or would_breach else "info"
    return key_finding(
        "similar_values", severity, profile, summary, values=[t.value for t in group]
    )


def surveyed(profile: KeyProfile, check: KeyCheck) -> Finding | None:
    """A column that would fail the usual gate. Nobody has said that a job shuffles on it."""
    found = hot_key(replace(profile, max_head_share=Key.max_head_share), check)
    return found and replace(found, severity="info")


def _join_findings(join: JoinProfile, check: KeyCheck) -> Iterator[Finding]:
    """The left side's key has been judged as a key already."""
    on_right = [not_measured(join.right, check), similar_values(join.right, check)]
    if join.broadcastable is None:
        on_right += [few_keys(join.right, check), skewed_partition(join.right, check)]
    sided: list[tuple[Side | None, Finding | None]] = [
        *(("right", found) for found in on_right),
        (None, join_explosion(join, check)),
        ("left", null_keys(join, "left", check)),
        ("right", null_keys(join, "right", check)),
        *((cast.side, key_type_mismatch(join, cast)) for cast in join.casts),
        (join.broadcastable, broadcastable(join)),
    ]
    return (replace(found, side=side) for side, found in sided if found)


def join_explosion(join: JoinProfile, check: KeyCheck) -> Finding | None:
    """A key repeats on both sides, so one task writes far more than it reads."""
    exploding = [
        value
        for value in join.values
        if value.output_rows >= _EXPLOSION_ROWS
        and value.output_rows >= _EXPLOSION_GROWTH * (value.left_rows + value.right_rows)
        and not is_among(value.value, check.ignore_values, join.left.types)
    ]
    if not exploding:
        return None
    first, *others = (_describe_product(join, value) for value in exploding[:4])
    total = show_count(join.output_rows or 0)
    in_all = tr("the whole join gives {total} rows", total=total)
    values = [value.value for value in exploding]
    return key_finding(
        "join_explosion", "warning", join.left, first, *others, in_all, values=values
    )


def null_keys(join: JoinProfile, side: Side, check: KeyCheck) -> Finding | None:
    """NULL keys match nothing. A side that the join preserves still shuffles them."""
    profile = _profile(join, side)
    if (profile.null_share or 0) < _NULL_SHARE:
        return None
    severity: Severity = "info"
    if not keeps_unmatched(join.how, side):
        effect = tr("harmless, as this {how} join drops them before the shuffle", how=join.how)
    else:
        effect = tr(
            "this {how} join keeps them, and shuffles them though they match nothing", how=join.how
        )
        median = profile.forecast.median_rows if profile.forecast else 0
        # Keys with only one NULL part spread out, so only the commonest such value counts.
        nulls = (top.rows for top in profile.top if top.kind == "null" and not top.ignored)
        together = max(nulls, default=0)
        if together >= max(_FEWEST_ROWS, (_SKEWED_RATIO - 1) * median):
            severity = "warning"
    summary = tr(
        "{key} is NULL in {share} of {source}: {effect}",
        key=profile.key,
        share=show_share(profile.null_share or 0),
        source=profile.source,
        effect=effect,
    )
    if severity != "info":
        severity, summary = _unless_harmless(severity, summary, profile, check)
    values = [top.value for top in profile.top if top.kind == "null"][:1]
    return key_finding("null_keys", severity, profile, summary, values=values)


def key_type_mismatch(join: JoinProfile, cast: JoinCast) -> Finding:
    """One side's key is text and the other's is not, so Spark casts the text."""
    profile, rows = _profile(join, cast.side), show_count(cast.failed_rows)
    if not cast.failed_rows:
        effect = tr("every value can be cast today")
    elif cast.raises:
        effect = tr(
            "{rows} rows cannot be cast, which fails the job in ANSI mode and else makes NULLs",
            rows=rows,
        )
    else:
        effect = tr("{rows} rows become NULL and match nothing", rows=rows)
    summary = tr(
        "{column} of {source} is text, and the join casts it to {to_type}: {effect}",
        column=cast.column,
        source=profile.source,
        to_type=cast.to_type,
        effect=effect,
    )
    if not cast.failed_rows:
        return key_finding("key_type_mismatch", "info", profile, summary)
    return key_finding("key_type_mismatch", "warning", profile, summary, values=[None])


def broadcastable(join: JoinProfile) -> Finding | None:
    """One side is small and the join type lets it be broadcast, which removes the shuffle."""
    if join.broadcastable is None or not (join.left.rows and join.right.rows):
        return None
    profile = _profile(join, join.broadcastable)
    size = show_bytes((join.left_bytes if join.broadcastable == "left" else join.right_bytes) or 0)
    summary = tr(
        "{source} is about {size} in memory: small enough to broadcast",
        source=profile.source,
        size=size,
    )
    return key_finding("broadcastable", "info", profile, summary)


def _profile(join: JoinProfile, side: Side) -> KeyProfile:
    return join.left if side == "left" else join.right


def _describe_product(join: JoinProfile, value: JoinValue) -> Text:
    return tr(
        "{name} joins {product} rows into {output}, all in one task",
        name=f"{join.left.key} = {show_value(value.value)}",
        product=f"{show_count(value.left_rows)} × {show_count(value.right_rows)}",
        output=show_count(value.output_rows),
    )


def _unless_harmless(
    severity: Severity, summary: Text, profile: KeyProfile, check: KeyCheck
) -> tuple[Severity, Text]:
    if check.operation == "sum":
        reason = tr("harmless in a sum, which Spark adds up before the shuffle")
    elif profile.rows < check.min_rows:
        rows, least = show_count(profile.rows), show_count(check.min_rows)
        reason = tr(
            "not enforced, as {rows} rows are fewer than min_rows ({least})", rows=rows, least=least
        )
    else:
        return severity, summary
    return "info", tr("{summary}; {reason}", summary=summary, reason=reason)


def _is_over_limit(profile: KeyProfile) -> bool:
    return (profile.head_share or 0) > profile.max_head_share


def _is_uneven(forecast: Forecast) -> bool:
    return forecast.largest_rows >= max(_FEWEST_ROWS, _SKEWED_RATIO * forecast.median_rows)


def _has_few_values(profile: KeyProfile, forecast: Forecast) -> bool:
    return 2 * forecast.empty_partitions > forecast.partitions > profile.distinct_values


def _counted(profile: KeyProfile) -> list[TopValue]:
    return [top for top in profile.top if not top.ignored]


def _total_share(values: list[TopValue]) -> float:
    return sum(top.share for top in values)


def _describe_share(profile: KeyProfile, top: TopValue) -> Text:
    name, share = _name_value(profile, top), show_share(top.share)
    return tr("{name} holds {share} of the rows", name=name, share=share)


def _show_apart(share: float, limit: float) -> tuple[str, str]:
    """Never "30.0%, over the limit of 30.0%"."""
    digits = next((d for d in range(1, 9) if f"{share:.{d}%}" != f"{limit:.{d}%}"), 9)
    return f"{share:.{digits}%}", f"{100 * limit:g}%"


def key_finding(
    cause: str,
    severity: Severity,
    profile: KeyProfile,
    summary: Text,
    *evidence: Text | None,
    values: Sequence[Value] = (),
) -> Finding:
    return Finding(
        cause,
        severity,
        summary,
        evidence=tuple(filter(None, evidence)),
        source=profile.source,
        key=profile.key,
        columns=profile.columns,
        hot_values=tuple(values),
    )


def _name_value(profile: KeyProfile, top: TopValue) -> Text:
    named = f"{profile.key} = {show_value(top.value)}"
    if top.kind == "placeholder":
        return tr("{named}, a placeholder,", named=named)
    return tr_in("subject of a sentence", "{named}", named=named)


def _describe_scan(profile: KeyProfile) -> Text:
    scan, rows = profile.scan, show_count(profile.rows)
    if scan.method == "exact":
        return tr("all {rows} rows were counted", rows=rows)
    low, high = show_share(profile.head_share_low or 0), show_share(profile.head_share_high or 0)
    if scan.method == "files":
        files, total = scan.files_read, show_count(scan.files_total or 0)
        read = tr("{files} of {total} files", files=files, total=total)
    else:
        sample = show_count(scan.rows_read)
        read = tr("{sample} of about {rows} rows", sample=sample, rows=rows)
    return tr(
        "between {low} and {high} at 99.9% confidence, from {read}", low=low, high=high, read=read
    )


def _describe_forecast(forecast: Forecast) -> Text:
    if forecast.ratio is None:
        rest = tr("while most stay empty")
    else:
        rest = tr("{ratio} times the median", ratio=f"{forecast.ratio:,.1f}")
    return tr(
        "partition {number} of {partitions} would get {rows} rows ({size}), {rest}",
        number=forecast.largest_partition,
        partitions=show_count(forecast.partitions),
        rows=show_count(forecast.largest_rows),
        size=show_bytes(forecast.largest_bytes),
        rest=rest,
    )
