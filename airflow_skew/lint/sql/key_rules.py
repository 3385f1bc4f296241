"""The rules on shuffle keys: a hot one, one with few values, and none at all."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from sqlglot import exp

from airflow_skew.lint.sql import rewrites
from airflow_skew.lint.sql.context import Rewrite, StatementContext, Violation
from airflow_skew.lint.sql.expressions import column_names, is_constant, pins_of
from airflow_skew.lint.sql.keys import TracedKey, trace
from airflow_skew.lint.sql.scope import SelectScope
from airflow_skew.lint.sql.shuffles import (
    Distribution,
    SkewedSide,
    distributions_of,
    joins_of,
    shuffled_windows,
)
from airflow_skew.lint.sql.tables import KeyHistory
from airflow_skew.model import Fix
from airflow_skew.model.findings import Severity
from airflow_skew.model.text import Text, joined, show_bytes, show_count, show_share, tr, tr_n
from airflow_skew.model.values import show_value
from airflow_skew.spark.joins import can_split
from airflow_skew.spark.settings import FORCE_SPLIT, force_split
from airflow_skew.spark.sizing import broadcast_limit, salt_factor, usual_partition

_FEW = 0.25  # of the partitions
_CALENDAR: dict[type, int] = {
    exp.Quarter: 4,
    exp.DayOfWeek: 7,
    exp.Month: 12,
    exp.Hour: 24,
    exp.Year: 30,  # in any table of business records
}
_TOTALS = (exp.Sum, exp.Avg, exp.Count, exp.Min, exp.Max)
_MANY_ROWS = 1_000_000
_TOO_MANY_ROWS = 50_000_000
_VALUES_SHOWN = 3

_PARTITION = Fix(
    "partition",
    title=tr("add a PARTITION BY; for a mere row id, use monotonically_increasing_id()"),
    effect=tr("the window runs in many tasks"),
    risk=tr("the result changes"),
    changes_result=True,
)
_REBALANCE = Fix(
    "rebalance",
    title=tr("use a REBALANCE hint on the same columns"),
    effect=tr("AQE splits the large partitions"),
    risk=tr("a value's rows may go to several files"),
)
_SCALAR_SUBQUERY = Fix(
    "scalar_subquery",
    title=tr("compute the total in a scalar subquery"),
    effect=tr("every task works on it, and no row is moved"),
    risk=tr("the table is read twice"),
)
_ISOLATE = Fix(
    "isolate",
    title=tr("route the NULL rows around the join with UNION ALL"),
    effect=tr("the NULL rows are not shuffled"),
    risk=tr("the table is read twice"),
)
_APART = Fix(
    "isolate",
    title=tr("join the hot values' rows apart from the rest, and add them with UNION ALL"),
    effect=tr("the rest spread evenly"),
    risk=tr("the table is read twice"),
)
_NARROW = Fix(
    "filter",
    title=tr("leave the hot values out if they mean nothing, or add a column to the key"),
    effect=tr("no task holds the whole hot value"),
    risk=tr("the result changes"),
    changes_result=True,
)


def hot_key(scope: SelectScope, context: StatementContext) -> Iterator[Violation]:
    """A join, window or `DISTRIBUTE BY` shuffles on a hot key: critical over its check's limit, a
    warning from 5% of the rows and ten times the mean."""
    # Spark copes with sums, distinct counts, broadcast joins and NULLs in an inner join.
    for side, key in _hot_sides(scope, context):
        if not _keeps_placeholders(side, key):
            effect = tr("this join sends those rows to one task")
            yield _join_violation(side, key, effect, context)
    for window, parts in () if scope.groups else shuffled_windows(scope, context):
        effect = tr("this window sorts those rows in one task")
        for key in _hot(context.keys(parts, scope)):
            yield _violation(window, key, effect, _NARROW)
    for shuffle in distributions_of(scope, context):
        effect = tr("{name} sends those rows to one task", name=shuffle.name)
        for key in _hot(context.keys(shuffle.key, scope)):
            rewrite = Rewrite.of(_REBALANCE, rewrites.rebalance(shuffle, scope, context))
            yield _violation(shuffle.clause, key, effect, _REBALANCE, rewrite)


def null_keys(scope: SelectScope, context: StatementContext) -> Iterator[Violation]:
    """An outer or anti join keeps rows whose key is mostly NULL or a placeholder."""
    # IS NOT NULL in ON is no guard, as the rows are shuffled all the same. Nor is coalesce(key, 0).
    for side, key in _hot_sides(scope, context):
        if _keeps_placeholders(side, key):
            how = side.join.right.how
            effect = tr("this {how} join keeps those rows, and sends them to one task", how=how)
            yield _join_violation(side, key, effect, context)


def hot_collect(scope: SelectScope, context: StatementContext) -> Iterator[Violation]:
    """`collect_list`, `array_agg` or `listagg` gathers a hot key's rows into one value."""
    effect = tr("one task gathers those rows into one value")
    for call in scope.collectors[:1]:
        for key in _hot(context.keys(scope.group_key, scope)):
            yield _violation(call, key, effect, _NARROW)


def _hot(keys: list[TracedKey]) -> list[TracedKey]:
    return [key for key in keys if key.hot]


def _hot_sides(scope: SelectScope, context: StatementContext) -> list[tuple[SkewedSide, TracedKey]]:
    return [(side, key) for join in joins_of(scope) for side, key in join.sides(context) if key.hot]


def _keeps_placeholders(side: SkewedSide, key: TracedKey) -> bool:
    return side.join.keeps_unmatched(side.side) and key.hot[0].kind != "business"


def _join_violation(
    side: SkewedSide, key: TracedKey, effect: Text, context: StatementContext
) -> Violation:
    advice = _APART
    conf = force_split(context.settings.version, aggregates_later=side.join.scope.groups)
    if conf and can_split(side.join.right.how, side.side):
        advice = Fix(
            "conf",
            title=tr("let AQE split it: SET {force}=true", force=FORCE_SPLIT),
            effect=tr("several tasks share the hot partition"),
            risk=tr("it may add a shuffle"),
            conf=conf,
        )
    rewrite = _broadcast(side, context) or _spread(side, key, context)
    node = side.own_key if side.own_key.parent else side.pair.written  # USING names it once
    return _violation(node, key, effect, advice, rewrite)


def _broadcast(side: SkewedSide, context: StatementContext) -> Rewrite | None:
    other = side.other
    if other is None or other.table is None or not (other.alias and side.join.can_broadcast(other)):
        return None
    size, alias, hint = other.table.size, other.alias, rewrites.broadcast_hint(other)
    if size is None or size > broadcast_limit():
        return None
    fix = Fix(
        "broadcast",
        title=tr("broadcast {alias}, which is about {size}", alias=alias, size=show_bytes(size)),
        effect=tr("the join needs no shuffle"),
        risk=tr("the driver must hold it as it grows"),
        sql=f"/*+ {hint} */",
    )
    return Rewrite.of(fix, rewrites.add_hint(hint, side.join.scope, context))


def _spread(side: SkewedSide, key: TracedKey, context: StatementContext) -> Rewrite | None:
    if key.measured is None or not key.is_one_measured_part:
        return None
    if not all(top.whole or top.kind == "null" for top in key.hot):
        return None  # masked, or cut short
    values = [None if top.kind == "null" else top.value for top in key.hot]
    if values == [None] and (edits := rewrites.isolate_nulls(side, context)):
        return Rewrite(_ISOLATE, edits)
    rows = key.measured.profile.rows
    usual = usual_partition(rows * (1 - sum(top.share for top in key.hot)), context.partitions)
    factor = max(salt_factor(rows * key.hot[0].share, usual, context.partitions), 2)
    spread = context.show(*rewrites.salt_columns(side))
    fix = Fix(
        "salt",
        title=tr("spread the hot rows over {factor} tasks with a second join key", factor=factor),
        effect=tr("up to {factor} times fewer rows in the largest task", factor=factor),
        risk=tr("it helps only as far as {spread} vary", spread=spread),
    )
    spark_type = key.measured.profile.types[0]
    return Rewrite.of(fix, rewrites.salt(side, values, spark_type, factor, context))


def _violation(
    node: exp.Expr, key: TracedKey, effect: Text, advice: Fix, rewrite: Rewrite | None = None
) -> Violation:
    severity: Severity = "critical" if key.over_limit else "warning"
    return Violation(node, severity, _hot_summary(key), advice, rewrite, key, (effect,))


def _hot_summary(key: TracedKey) -> Text:
    assert key.measured
    profile, day = key.measured.profile, _age(key.measured)
    shares = (
        tr("{value} holds {share}", value=show_value(top.value), share=show_share(top.share))
        for top in key.hot[:_VALUES_SHOWN]
    )
    number = f"{profile.skew_coefficient or 1:,.1f}"
    coefficient = tr("a skew coefficient of at least {number}", number=number)
    if profile.scan.method == "exact":
        coefficient = tr("a skew coefficient of {number}", number=number)
    return tr(
        "`{key}` of `{table}` had {coefficient} {day}; {shares}",
        key=profile.key,
        table=profile.source,
        coefficient=coefficient,
        day=day,
        shares=joined(shares, ", "),
    )


def _age(measured: KeyHistory) -> Text:
    days = (datetime.now(UTC).date() - measured.at.date()).days
    if days <= 0:
        return tr("today")
    return tr("yesterday") if days == 1 else tr("{days} days ago", days=days)


def few_keys(scope: SelectScope, context: StatementContext) -> Iterator[Violation]:
    """`DISTRIBUTE BY`, `CLUSTER BY` or `REPARTITION` fills at most a quarter of the partitions."""
    # A bucket that the user chose, such as pmod(id, 10), is left alone.
    for shuffle in distributions_of(scope, context):
        if any(isinstance(part, exp.Column) and is_constant(part) for part in shuffle.key):
            continue  # a placeholder, which may name any columns
        keys = context.keys(shuffle.key, scope)
        counts = [_written_count(shuffle.key, pins_of(scope.where))]
        counts += [sum(_written_count(key.written, key.pins) for key in keys)] if keys else []
        if min(counts) <= _FEW * shuffle.partitions:
            summary, key = _written_summary(context.show(*shuffle.key), int(min(counts))), None
        elif keys and all(_has_few_values(key, shuffle) for key in keys):
            summary, key = _measured_summary(keys[0]), keys[0]
        else:
            continue
        effect = tr(
            "{name} leaves most of the {partitions} partitions empty",
            name=shuffle.name,
            partitions=shuffle.partitions,
        )
        rewrite = Rewrite.of(_REBALANCE, rewrites.rebalance(shuffle, scope, context))
        yield Violation(shuffle.clause, "warning", summary, _REBALANCE, rewrite, key, (effect,))


def _has_few_values(key: TracedKey, shuffle: Distribution) -> bool:
    if key.measured is None or key.hot:  # the hot_key rule says more
        return False
    profile = key.measured.profile
    # A check of one day's rows finds one day, however many the query reads.
    filtered = set(re.findall(r"\w+", (profile.where or "").lower()))
    is_cut = filtered & column_names(*key.measured.key)
    return not is_cut and profile.distinct_values <= _FEW * shuffle.partitions


def _written_count(key: Sequence[exp.Expr], pins: dict[exp.Expr, int]) -> float:
    """The most values that the key can have, from its text alone."""
    return math.prod(pins.get(part) or _values_of(part.unnest()) for part in key)


def _values_of(node: exp.Expr) -> float:
    if is_constant(node):
        return 1
    if isinstance(node, (exp.Predicate, exp.Connector, exp.Not)):
        return 2
    if isinstance(node, (exp.Case, exp.If)):
        results = [branch.args["true"] for branch in node.args.get("ifs") or [node]]
        otherwise = node.args.get("default") or node.args.get("false") or exp.Null()
        return sum(map(_values_of, (*results, otherwise)))
    return _CALENDAR.get(type(node), math.inf)


def _written_summary(shown: str, count: int) -> Text:
    if count == 1:
        return tr("`{shown}` has one value here, so one task gets every row", shown=shown)
    return tr("`{shown}` has only a few values", shown=shown)


def _measured_summary(key: TracedKey) -> Text:
    assert key.measured
    profile, day = key.measured.profile, _age(key.measured)
    count = profile.distinct_values
    return tr_n(
        "`{key}` of `{table}` had {values} value {day}",
        "`{key}` of `{table}` had {values} values {day}",
        count,
        key=profile.key,
        table=profile.source,
        values=count,
        day=day,
    )


def single_partition(scope: SelectScope, context: StatementContext) -> Iterator[Violation]:
    """A window has no `PARTITION BY`: critical from 50 million rows, quiet under a million."""
    for window, key in shuffled_windows(scope, context):
        feeds = [] if key else list(_feeds(scope))
        if not feeds:
            continue
        name, rows = max(feeds, key=lambda feed: feed[1] or 0)
        summary = tr(
            "this window has no partition, so one task gets every row of `{name}`", name=name
        )
        count = show_count(rows or 0)
        evidence = (tr("{count} rows when last checked", count=count),) if rows else ()
        is_total = isinstance(window.this, _TOTALS) and not window.args.get("order")
        yield Violation(
            window,
            "critical" if rows and rows >= _TOO_MANY_ROWS else "warning",
            summary,
            _SCALAR_SUBQUERY if is_total else _PARTITION,
            Rewrite.of(_SCALAR_SUBQUERY, rewrites.total_as_subquery(scope, context)),
            evidence=evidence,
        )


def _feeds(scope: SelectScope) -> Iterator[tuple[str, int | None]]:
    """The tables whose rows reach the scope's windows and may be many, with their counts."""
    reached, seen = [scope], {scope}
    for each in reached:
        for key in trace(each.group_key, each) if each.groups else ():
            if key.measured and key.measured.profile.distinct_values >= _MANY_ROWS:
                yield key.table.name, key.measured.profile.distinct_values
        for source in () if each.groups else each.sources:
            if source.only_filters:
                continue
            latest = source.table.latest if source.table else None
            if source.table and (latest is None or latest.where or latest.rows >= _MANY_ROWS):
                yield source.table.name, latest.rows if latest else None
            below = [b for b in source.branches if b not in seen]
            seen.update(below)
            reached += [b for b in below if not any(map(b.select.args.get, ("limit", "distinct")))]
