"""A join as its fixes see it, and how it is written out again in PySpark and SQL."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from airflow_skew.fixes.snippets import (
    IMPORT_FUNCTIONS,
    InputRows,
    Snippet,
    can_qualify,
    lines,
    python,
    sql_head,
)
from airflow_skew.model.keys import JoinCast
from airflow_skew.spark.joins import SIDES, SQL_JOINS, Side, can_split, other_side
from airflow_skew.spark.quoting import PLAIN_NAME

ALIASES = 'left, right = left.alias("l"), right.alias("r")'

_ASSUMED = "A left join on equal names is assumed: pass `join` to the check."


@dataclass(frozen=True)
class JoinStep:
    """In a snippet its sides are the DataFrames `left` and `right`, with the aliases l and r."""

    how: str | None  # None for a type that only Spark's planner makes
    left: InputRows
    right: InputRows
    side: Side  # the skewed one
    condition: str | None = None
    small_side: Side | None = None  # one that can be broadcast
    casts: tuple[JoinCast, ...] = ()  # of the skewed side
    most_matches: int = 0  # the other side's rows for one value, where they were counted
    built_side: Side | None = None  # one that is broadcast already
    is_sided: bool = False  # the condition has `l.` or `r.` before each column
    is_keyless: bool = False  # a nested loop, whose condition can be pasted
    assumed: bool = False  # nothing is known of the join but the skewed side's key

    @property
    def other_side(self) -> Side:
        return other_side(self.side)

    def input(self, side: Side) -> InputRows:
        return self.left if side == "left" else self.right

    @property
    def can_split(self) -> bool:
        return can_split(self.how, self.side)

    @property
    def can_write(self) -> bool:
        sides = (self.left, self.right)
        are_plain = all(
            can_qualify(key, side.source_name or "input_rows")
            for side in sides
            for key in side.keys
        )
        return self.how is not None and bool(self.left.keys or self.is_keyless) and are_plain

    @property
    def shared_names(self) -> list[str] | None:
        """The keys, if the join is just on columns that have the same names on both sides."""
        keys = self.left.keys
        plain = keys == self.right.keys and all(map(PLAIN_NAME.fullmatch, keys))
        return list(keys) if plain and keys and not self.condition else None

    @property
    def on(self) -> str:
        pairs = zip(self.left.key_sql("l"), self.right.key_sql("r"), strict=True)
        tests = [f"{left} = {right}" for left, right in pairs]
        return " AND ".join([*tests, f"({self.condition})"] if self.condition else tests)

    @property
    def tables(self) -> dict[Side, str]:
        left, right = self.left.table("left_rows"), self.right.table("right_rows")
        if left == right:  # one table read twice, each time with its own filters
            left, right = "left_rows", "right_rows"
        return {"left": left, "right": right}

    def pyspark(self, *body: str | None, imports: str = IMPORT_FUNCTIONS) -> str:
        origins = (self.input(side).in_python(side) for side in SIDES)
        return lines(imports, "", *origins, f"# {_ASSUMED}" if self.assumed else None, *body)

    def python_on(self) -> str:
        """The lines that define `on`."""
        if names := self.shared_names:
            return f"on = {python(names)}  # or the job's own condition, if it has one"
        return lines(ALIASES, f"on = F.expr({python(self.on)})")

    def python_join(self, frames: Mapping[Side, str] | None = None) -> str:
        """`frames` stand in for `left` or `right`."""
        left, right = ((frames or {}).get(side, side) for side in SIDES)
        return f"{left}.join({right}, on, {python(self.how)})"

    def sql(self, *body: str) -> str:
        inputs = {name: self.input(side) for side, name in self.tables.items()}
        return lines(sql_head(inputs), f"-- {_ASSUMED}" if self.assumed else None, *body)

    def select(self, tables: Mapping[Side, str], hint: str = "") -> str:
        return lines(
            f"SELECT {f'/*+ {hint} */ ' if hint else ''}{self._selected}",
            f"FROM {tables['left']} l",
            f"{SQL_JOINS[self.how or '']} {tables['right']} r ON {self.on}",
        )

    def select_with_columns(self, columns: Mapping[Side, str], on: str) -> str:
        """A side gains its column by a lateral join, so that the result can leave it out."""
        tables = {side: f"{table} {side[0]}" for side, table in self.tables.items()}
        for side, column in columns.items():
            tables[side] = f"({tables[side]} CROSS JOIN LATERAL (\n  SELECT {column}))"
        return lines(
            f"SELECT {self._selected}",
            f"FROM {tables['left']}",
            f"{SQL_JOINS[self.how or '']} {tables['right']}",
            f"  ON {on}",
        )

    @property
    def _selected(self) -> str:
        return "l.*" if self.how in ("semi", "anti") else "l.*, r.*"

    def rewritten(
        self, side: Side, *, frame: str = "{}", rows: str = "{}", hint: str = ""
    ) -> Snippet:
        """The same join, with one side's DataFrame and table put into `frame` and `rows`."""
        if not self.can_write:
            return Snippet()
        frames, tables = {side: frame.replace("{}", side, 1)}, self.tables
        if built := self.built_side:
            frames[built] = f"F.broadcast({frames.get(built, built)})"
            hint = f"BROADCAST({built[0]})"
        tables[side] = rows.replace("{}", tables[side], 1)
        return Snippet(
            pyspark=self.pyspark(self.python_on(), f"result = {self.python_join(frames)}"),
            sql=self.sql(self.select(tables, hint)),
        )

    def repartitioned(self, count: int) -> Snippet:
        rows = f"(SELECT /*+ REPARTITION({count}) */ * FROM {{}})"
        return self.rewritten(self.side, frame=f"{{}}.repartition({count})", rows=rows)
