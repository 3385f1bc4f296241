"""Where a SELECT shuffles, and on which keys: its joins, DISTRIBUTE BY and windows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from sqlglot import exp

from airflow_skew.lint.sql.context import StatementContext
from airflow_skew.lint.sql.expressions import (
    columns_in,
    conjuncts,
    is_constant,
    is_placeholder,
    replaced,
)
from airflow_skew.lint.sql.keys import TracedKey, not_null, trace
from airflow_skew.lint.sql.scope import Relation, SelectScope, find_column
from airflow_skew.spark.joins import SIDES, Side, can_broadcast, keeps_unmatched
from airflow_skew.spark.settings import BROADCAST, WINDOW_GROUP_LIMIT, default_of
from airflow_skew.spark.versions import WINDOW_GROUP_LIMIT_SINCE

_BROADCAST_HINTS = ("BROADCAST", "BROADCASTJOIN", "MAPJOIN")
_SHUFFLE_HINTS = ("MERGE", "MERGEJOIN", "SHUFFLE_MERGE", "SHUFFLE_HASH")
_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)


class KeyPair(NamedTuple):
    left: exp.Expr
    right: exp.Expr
    written: exp.Expr  # the equality, or a name in USING

    def seen_from(self, side: Side) -> tuple[exp.Expr, exp.Expr]:
        """That side's key, then the other's."""
        return (self.left, self.right) if side == "left" else (self.right, self.left)


class SkewedSide(NamedTuple):
    """One side of a join, and the pair of keys in which its hot values lie."""

    join: SqlJoin
    side: Side
    pair: KeyPair

    @property
    def other(self) -> Relation | None:
        return self.join.right if self.side == "left" else self.join.left

    @property
    def own_key(self) -> exp.Expr:
        return self.pair.seen_from(self.side)[0]

    @property
    def other_key(self) -> exp.Expr:
        return self.pair.seen_from(self.side)[1]


@dataclass(frozen=True)
class SqlJoin:
    scope: SelectScope
    right: Relation
    clause: exp.Join

    @property
    def earlier(self) -> tuple[Relation, ...]:
        return self.scope.sources[: self.scope.sources.index(self.right)]

    @property
    def left(self) -> Relation | None:
        """None when the left side is itself a join."""
        return self.earlier[0] if len(self.earlier) == 1 else None

    @property
    def on(self) -> list[exp.Expr]:
        return conjuncts(self.clause.args.get("on"))

    @cached_property
    def pairs(self) -> list[KeyPair]:
        conditions = self.on + (self.scope.where if self.right.how == "inner" else [])
        equalities = list(filter(equates_columns, conditions))
        for equality in filter(equates_columns, self.on or conditions):
            if not any(map(self.scope.owner, columns_in(equality))):
                return []  # it may be part of the key, and half a key looks hotter than it is
        using = map(self._using, self.clause.args.get("using") or ())
        return list(filter(None, (*map(self._pair, equalities), *using)))

    def _pair(self, equality: exp.Expr) -> KeyPair | None:
        for left, right in permutations((equality.this, equality.expression)):
            owners = self.scope.owner(left), self.scope.owner(right)
            # A column that cannot be placed is taken to be from the other side.
            if (owners[1] is self.right and owners[0] in (None, *self.earlier)) or (
                owners[1] is None and owners[0] in self.earlier and self._is_only_place(equality)
            ):
                return KeyPair(left, right, equality)
        return None

    def _is_only_place(self, equality: exp.Expr) -> bool:
        return len(self.scope.sources) == 2 or equality.find_ancestor(exp.Join) is self.clause

    def _using(self, name: exp.Expr) -> KeyPair:
        owner = find_column(name.name.lower(), self.earlier) or self.earlier[0]
        left, right = (exp.column(name.name, table=s.alias or None) for s in (owner, self.right))
        return KeyPair(left, right, name)

    def can_broadcast(self, source: Relation) -> bool:
        return can_broadcast(self.right.how, "right" if source is self.right else "left")

    def is_broadcast(self, context: StatementContext) -> bool:
        limit = context.settings.value(BROADCAST) or 0
        aliases = {source.alias for source in (*self.earlier, self.right)}
        is_forced = aliases & _hinted(self.scope, _SHUFFLE_HINTS)
        for source in filter(self.can_broadcast, filter(None, (self.left, self.right))):
            size = None if is_forced else _size_of(source)
            if _is_hinted_small(source, self.scope) or (size is not None and size <= limit):
                return True
        return False

    def sides(self, context: StatementContext) -> list[tuple[SkewedSide, TracedKey]]:
        """The rows that each side sends into the shuffle. Nothing if it is no shuffle on a key."""
        if self.right not in context.sides:
            context.sides[self.right] = list(self._find_sides(context))
        return context.sides[self.right]

    def _find_sides(self, context: StatementContext) -> Iterator[tuple[SkewedSide, TracedKey]]:
        for side in SIDES if self.pairs and not self.is_broadcast(context) else ():
            parts = [pair.seen_from(side)[0] for pair in self.pairs]
            filters = [] if self.keeps_unmatched(side) else list(self._inferred(side))
            for key in context.keys(parts, self.scope, filters=filters):
                yield SkewedSide(self, side, self.pairs[key.written.index(key.parts[0])]), key

    def keeps_unmatched(self, side: Side) -> bool:
        others = (self.right,) if side == "left" else self.earlier
        return keeps_unmatched(self.right.how, side) and not any(map(self.scope.requires, others))

    def _inferred(self, side: Side) -> Iterator[exp.Expr]:
        """A row that must match is not NULL, and passes the filters on the other side's key."""
        for pair in self.pairs:
            own, other = pair.seen_from(side)
            if isinstance(pair.written, exp.NullSafeEQ):
                continue
            yield not_null(own)
            source = self.scope.owner(other)
            for condition in self.scope.filters_on(source) if source else ():
                if set(columns_in(condition)) == {other}:
                    yield replaced(condition, {other: own})


def joins_of(scope: SelectScope) -> list[SqlJoin]:
    return [SqlJoin(scope, source, source.join) for source in scope.sources if source.join]


def equates_columns(condition: exp.Expr) -> bool:
    is_equality = isinstance(condition, (exp.EQ, exp.NullSafeEQ))
    return is_equality and all(map(columns_in, condition.iter_expressions()))


def _size_of(source: Relation) -> float | None:
    """An upper bound in bytes, where there is one."""
    if source.table:
        return source.table.size
    if isinstance(source.node, exp.Values):
        return 0
    if len(source.branches) > 1:
        return 0 if not any(branch.sources for branch in source.branches) else None
    return _output_size(source.branches[0]) if source.branches else None


def _output_size(scope: SelectScope) -> float | None:
    limit = scope.select.args.get("limit")
    count = limit and (limit.expression or limit.args.get("count"))  # the second, of FETCH FIRST
    few_rows = count and count.is_int and count.to_py() <= 10_000
    if few_rows or not scope.sources or (scope.groups and not scope.select.args.get("group")):
        return 0
    groups = [key.measured for key in trace(scope.group_key, scope)]
    if len(groups) == 1 and groups[0]:
        profile = groups[0].profile
        # A sample's count of values is to be trusted only when it met each of them many times.
        if profile.row_bytes and profile.distinct_values * 100 <= profile.scan.rows_read:
            return profile.distinct_values * profile.row_bytes
    return _size_of(scope.sources[0]) if len(scope.sources) == 1 else None


def _is_hinted_small(source: Relation, scope: SelectScope) -> bool:
    """A hint inside a subquery that joins nothing is carried up to the join above it."""
    while source.alias not in _hinted(scope, _BROADCAST_HINTS):
        inner = next((branch for branch in source.branches if len(branch.sources) == 1), None)
        if inner is None:
            return False
        source, scope = inner.sources[0], inner
    return True


def _hinted(scope: SelectScope, names: tuple[str, ...]) -> set[str]:
    calls = (call for call in scope.hints if call.name.upper() in names)
    return {table.name.lower() for call in calls for table in call.expressions}


class Distribution(NamedTuple):
    clause: exp.Expr
    name: str
    key: list[exp.Expr]
    partitions: int


def distributions_of(scope: SelectScope, context: StatementContext) -> Iterator[Distribution]:
    """Grouped or limited rows are left out: there are few of them, or they are spread anew."""
    if scope.groups or scope.select.args.get("limit"):
        return
    for kind in ("distribute", "cluster"):
        if clause := scope.select.args.get(kind):
            parts = [p.this if isinstance(p, exp.Ordered) else p for p in clause.expressions]
            key = list(map(scope.selected, parts))
            yield Distribution(clause, f"{kind.upper()} BY", key, context.partitions)
    for call in scope.hints:
        if isinstance(call, exp.Anonymous) and call.name.upper() == "REPARTITION":
            key = [scope.selected(part) for part in call.expressions if not part.is_int]
            counts = [part.to_py() for part in call.expressions if part.is_int]
            if key:
                yield Distribution(call, "REPARTITION", key, (*counts, context.partitions)[0])


def shuffled_windows(
    scope: SelectScope, context: StatementContext
) -> Iterator[tuple[exp.Window, list[exp.Expr]]]:
    """The first window on each key, with the key."""
    for key, windows in windows_by_key(scope).items():
        if not _is_cut_before_shuffle(windows, scope, context):
            yield windows[0], list(key)


def windows_by_key(scope: SelectScope) -> dict[tuple[exp.Expr, ...], list[exp.Window]]:
    by_key: dict[tuple[exp.Expr, ...], list[exp.Window]] = {}
    for window in scope.windows:
        parts = (p for p in _partition_by(window, scope) if not is_constant(p) or _is_templated(p))
        by_key.setdefault(tuple(parts), []).append(window)
    return by_key


def _is_templated(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and is_placeholder(node)


def _partition_by(window: exp.Window, scope: SelectScope) -> list[exp.Expr]:
    named = {w.name.lower(): w for w in scope.select.args.get("windows") or ()}
    while not window.args.get("partition_by") and window.alias.lower() in named:
        window = named.pop(window.alias.lower())
    return window.args.get("partition_by") or []


def _is_cut_before_shuffle(
    windows: list[exp.Window], scope: SelectScope, context: StatementContext
) -> bool:
    """From 3.5, Spark drops the rows that cannot be in a top N before it shuffles them."""
    only_ranks = all(isinstance(window.this, _RANKS) for window in windows)
    if not only_ranks or context.settings.version < WINDOW_GROUP_LIMIT_SINCE:
        return False
    names = {name for name, item in scope.projections.items() if any(item is w for w in windows)}
    readers = [reader.filters_on(source) for reader, source in context.readers.get(scope, ())]
    if qualify := scope.select.args.get("qualify"):
        readers = [conjuncts(qualify)]
    return bool(readers) and all(
        any(_is_top_n(condition, names) for condition in conditions) for conditions in readers
    )


def _is_top_n(condition: exp.Expr, names: set[str]) -> bool:
    if isinstance(condition, exp.Between):
        options = [(condition.this, condition.args["high"])]
    else:
        forwards = [(condition.this, condition.expression)]
        backwards = [(condition.expression, condition.this)]
        options = forwards * isinstance(condition, (exp.EQ, exp.LT, exp.LTE))
        options += backwards * isinstance(condition, (exp.EQ, exp.GT, exp.GTE))
    most = default_of(WINDOW_GROUP_LIMIT)
    return any(
        (isinstance(rank, exp.Window) or rank.name.lower() in names)
        and (is_placeholder(limit) or (limit.is_int and limit.to_py() <= most))
        for rank, limit in options
    )
