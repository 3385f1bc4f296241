"""The joins of a SELECT, their keys, and whether Spark shuffles them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from sqlglot import exp

from airflow_skew.lint.sql.context import StatementContext
from airflow_skew.lint.sql.expressions import columns_in, conjuncts, replaced
from airflow_skew.lint.sql.keys import TracedKey, not_null, trace
from airflow_skew.lint.sql.scope import Relation, SelectScope, find_column
from airflow_skew.spark.joins import SIDES, Side, can_broadcast, keeps_unmatched
from airflow_skew.spark.settings import BROADCAST

_BROADCAST_HINTS = ("BROADCAST", "BROADCASTJOIN", "MAPJOIN")
_SHUFFLE_HINTS = ("MERGE", "MERGEJOIN", "SHUFFLE_MERGE", "SHUFFLE_HASH")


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
