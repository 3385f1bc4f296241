"""A shuffle key, followed through aliases, subqueries, CTEs and views down to its table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from airflow_skew.lint.sql.expressions import (
    column_name,
    column_names,
    columns_in,
    is_constant,
    is_volatile,
    passes,
    pinned_by,
    pins_of,
    replaced,
)
from airflow_skew.lint.sql.scope import Relation, SelectScope, find_column
from airflow_skew.lint.sql.statement import SPARK
from airflow_skew.lint.sql.tables import KeyHistory, ProfiledTable, plain
from airflow_skew.model.keys import TopValue

# CTEs that each use the one before twice would otherwise take for ever.
_MAX_STEPS = 200
_MAX_NODES = 200

# Under the key's own limit, a value is still hot with this share and this multiple of the mean.
_HOT_SHARE = 0.05
_HOT_MULTIPLE = 10

_GUARDS = (exp.Case, exp.If, exp.Nullif, exp.Nvl2)


@dataclass(frozen=True)
class TracedKey:
    table: ProfiledTable
    written: tuple[exp.Expr, ...]  # in the table's own columns, in the order asked for
    filters: tuple[exp.Expr, ...]  # the conditions on those columns that rows pass on the way

    @cached_property
    def pins(self) -> dict[exp.Expr, int]:
        return pins_of(self.filters)

    @cached_property
    def parts(self) -> tuple[exp.Expr, ...]:
        """Without those that hold one value, such as the day: they spread nothing."""
        whole = tuple(dict.fromkeys(self.written))
        return tuple(p for p in whole if self.pins.get(p) != 1 and not is_constant(p)) or whole

    @property
    def is_fixed(self) -> bool:
        return all(self.pins.get(part) == 1 for part in self.parts)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(part.sql(SPARK) for part in self.parts)

    @property
    def guarded(self) -> bool:
        return any(part.find(*_GUARDS) for part in self.parts)

    @cached_property
    def measured(self) -> KeyHistory | None:
        """The key's own profile, or else its columns': a function keeps equal values equal."""
        wanted = [self.parts, self.written]
        if not self.guarded:
            wanted.append(tuple(columns_in(*self.parts)))
        return next(filter(None, (self.table.keys.get(frozenset(key)) for key in wanted)), None)

    @property
    def is_one_measured_part(self) -> bool:
        """Then the hot values are the key's own, and not those of a column behind a function."""
        return (
            self.measured is not None and len(self.parts) == 1 and self.measured.key == self.parts
        )

    @cached_property
    def _reaching(self) -> list[TopValue]:
        """The profile's top values that get as far as the shuffle."""
        if self.measured is None:
            return []
        profile, _, key = self.measured
        names = column_names(*key)
        filters = [f for f in self.filters if names & column_names(f)]
        return [t for t in profile.top if not t.ignored and passes(filters, _row(key, t))]

    @property
    def over_limit(self) -> bool:
        if self.measured is None:
            return False
        profile = self.measured.profile
        head = sum(top.share for top in self._reaching[: profile.head_keys])
        return round(head, 9) > profile.max_head_share

    @cached_property
    def hot(self) -> list[TopValue]:
        if self.measured is None or not self._reaching:
            return []
        profile = self.measured.profile
        mean_share = profile.top[0].share / (profile.skew_coefficient or 1)
        head = profile.head_keys if self.over_limit else 0
        return [
            top
            for rank, top in enumerate(self._reaching)
            if rank < head or (top.share >= _HOT_SHARE and top.share > _HOT_MULTIPLE * mean_share)
        ]


def trace(
    key: Sequence[exp.Expr], scope: SelectScope, *, filters: Sequence[exp.Expr] = ()
) -> Iterator[TracedKey]:
    """One for each table that feeds the key. None if rows are grouped, deduplicated or salted."""
    pending = [(tuple(key), tuple(filters), scope)]
    for _ in range(_MAX_STEPS):
        if not pending:
            return
        parts, conditions, scope = pending.pop()
        source = scope.owner(*parts)
        if source is None or not all(map(_is_row_wise, parts)):
            continue
        conditions += tuple(_filters_on_key(parts, source, scope))
        if source.table:
            yield TracedKey(source.table, tuple(map(plain, parts)), tuple(map(plain, conditions)))
        elif not _is_deduplicated(source, scope):
            for branch in reversed(source.branches):
                inner = [_inside(node, source, branch) for node in (*parts, *conditions)]
                if not branch.reshapes and None not in inner:
                    known = tuple(filter(None, inner))
                    pending.append((known[: len(parts)], known[len(parts) :], branch))


def not_null(node: exp.Expr) -> exp.Expr:
    return exp.Not(this=exp.Is(this=node.copy(), expression=exp.Null()))


def _is_row_wise(node: exp.Expr) -> bool:
    many_rows = node.find(exp.Window, exp.Explode, exp.Query, exp.Lambda)
    return not many_rows and not is_volatile(node) and len(list(node.walk())) < _MAX_NODES


def _filters_on_key(
    key: Sequence[exp.Expr], source: Relation, scope: SelectScope
) -> Iterator[exp.Expr]:
    names = column_names(*key)

    def on_key(node: exp.Expr) -> bool:
        return column_names(node) <= names and scope.owner(node) is source

    for condition in scope.filters_on(source):
        if on_key(condition):
            yield condition
        elif isinstance(condition, exp.EQ):  # Spark infers that neither side is NULL
            yield from (not_null(side) for side in condition.iter_expressions() if on_key(side))


def _is_deduplicated(source: Relation, scope: SelectScope) -> bool:
    """As by `WHERE rn = 1` over a subquery that numbers its rows."""
    for condition in scope.filters_on(source) if source.branches else ():
        for column in columns_in(condition):
            made_by = source.branches[0].projections.get(column_name(column))
            limits = pinned_by(condition) or isinstance(condition, (exp.LT, exp.LTE, exp.Between))
            if limits and made_by and made_by.find(exp.Window):
                return True
    return False


def _inside(node: exp.Expr, source: Relation, branch: SelectScope) -> exp.Expr | None:
    """The same expression, written in the terms of one branch of the source's query."""
    columns = set(columns_in(node))
    meanings: dict[exp.Expr, exp.Expr] = {
        c: meant for c in columns if (meant := _output(column_name(c), source, branch))
    }
    return replaced(node, meanings) if len(meanings) == len(columns) else None


def _output(name: str, source: Relation, branch: SelectScope) -> exp.Expr | None:
    first, items = source.branches[0], branch.select.expressions
    if source.names or (branch is not first and not first.starred):  # matched by position
        names = source.names or tuple(i.alias_or_name.lower() for i in first.select.expressions)
        matched = name in names and len(names) == len(items) and not branch.starred
        return items[names.index(name)].unalias() if matched else None
    if name in branch.projections:
        return branch.projections[name]
    owner = find_column(name, branch.starred)
    return exp.column(name, table=owner.alias or None) if owner else None


def _row(key: tuple[exp.Expr, ...], top: TopValue) -> dict[exp.Expr, object]:
    if isinstance(top.value, (list, tuple)) and len(key) > 1:
        return dict(zip(key, top.value, strict=False))
    # A masked NULL is still marked as one.
    return dict.fromkeys(key, None if top.kind == "null" else top.value)
