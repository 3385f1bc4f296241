"""Both sides of a join, counted key by key without running it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_skew.keys.engines.spark.columns import any_null, as_texts
from airflow_skew.keys.tally import INTEGERS, BoundKey, KeyValue
from airflow_skew.model import InputError
from airflow_skew.model.keys import JoinCast, JoinProfile, JoinValue, KeyProfile
from airflow_skew.spark.joins import SIDES, Side, can_broadcast, keeps_unmatched
from airflow_skew.spark.sizing import broadcast_limit

_REPORTED_VALUES = 20
# A key's output rows, from its rows on the left (l) and right (r) and whether they match (m).
_OUTPUT_ROWS = {
    "inner": "IF(m, l * r, 0)",
    "left": "IF(m, l * r, l)",
    "right": "IF(m, l * r, r)",
    "full": "IF(m, l * r, l + r)",
    "semi": "IF(m, l, 0)",
    "anti": "IF(m, 0, l)",
}


class JoinedSides:
    def __init__(
        self, left: DataFrame, left_key: BoundKey, right: DataFrame, right_key: BoundKey, how: str
    ) -> None:
        self._how = how
        self._frames = {"left": left, "right": right}
        self._written = {"left": left_key, "right": right_key}
        self._ansi = str(left.sparkSession.conf.get("spark.sql.ansi.enabled")).lower() == "true"
        self._types = tuple(map(self._compared_type, left_key.types, right_key.types))
        self.keys = {side: self._as_compared(side) for side in SIDES}
        # The side and position of each text part that is compared as another type.
        self._text_casts = [
            (side, position)
            for side in SIDES
            for position, kind in enumerate(self._written[side].types)
            if kind == "string" and not self._types[position].startswith("string")
        ]

    def profile(self, left: KeyProfile, right: KeyProfile) -> JoinProfile:
        rows = self._count_pairs()
        sizes = {
            side: round(profile.rows * (profile.row_bytes or 0))
            for side, profile in zip(SIDES, (left, right))
        }
        return JoinProfile(
            how=self._how,
            left=left,
            right=right,
            values=tuple(self._value(row) for row in rows if row["output"]),
            left_bytes=sizes["left"],
            right_bytes=sizes["right"],
            broadcastable=self._broadcastable(sizes),
            output_rows=int(rows[0]["total"]) if rows else 0,
            casts=tuple(
                JoinCast(
                    side,
                    self._written[side].columns[position],
                    self._types[position],
                    failed_rows=rows[0][f"failed_{side}_{position}"] if rows else 0,
                    raises=self._ansi,
                )
                for side, position in self._text_casts
            ),
        )

    def _compared_type(self, left: str, right: str) -> str:
        """The type to which Spark casts both keys, and so the one that it hashes."""
        if left == right:
            return left
        other = right if left == "string" else left if right == "string" else None
        if other and self._ansi and other in INTEGERS:
            return "bigint"
        if other and (other.startswith("decimal") or (self._ansi and other == "float")):
            return "double"
        wider = f"coalesce(CAST(NULL AS {left}), CAST(NULL AS {right}))"
        try:
            return other or self._frames["left"].selectExpr(wider).dtypes[0][1]
        except AnalysisException:
            raise InputError(f"the join's keys cannot be compared: {left} and {right}") from None

    def _as_compared(self, side: Side) -> BoundKey:
        key = self._written[side]
        cast = "try_cast" if self._ansi else "cast"
        columns = tuple(
            column if kind == wanted else f"{cast}({column} AS {wanted})"
            for column, kind, wanted in zip(key.columns, key.types, self._types)
        )
        drops_nulls = not keeps_unmatched(self._how, side)
        return replace(key, columns=columns, types=self._types, drops_nulls=drops_nulls)

    def _count_pairs(self) -> list[Any]:
        """The keys with the most output, each with the totals over all keys."""
        names = [f"part_{position}" for position in range(len(self._types))]
        failed = [f"failed_{side}_{position}" for side, position in self._text_casts]
        keys = (
            self._flagged_rows("left")
            .union(self._flagged_rows("right"))
            .groupBy(*names)
            .agg(*(F.sum(name).alias(name) for name in ("l", "r", *failed)))
            .withColumn("m", F.expr(f"l > 0 AND r > 0 AND NOT ({any_null(names)})"))
            # As decimals, the products cannot overflow.
            .withColumn("l", F.col("l").cast("decimal(18, 0)"))
            .withColumn("output", F.expr(_OUTPUT_ROWS[self._how]))
        )
        totals = keys.agg(F.sum("output").alias("total"), *(F.sum(n).alias(n) for n in failed))
        top = keys.orderBy(F.desc("output"), *names).limit(_REPORTED_VALUES)
        top = top.selectExpr(f"{as_texts(names, self._types)} AS texts", "l", "r", "output")
        rows = top.crossJoin(totals).collect()
        return sorted(rows, key=lambda row: (-row["output"], str(row["texts"])))

    def _flagged_rows(self, side: Side) -> DataFrame:
        written, compared = self._written[side].columns, self.keys[side].columns
        failed = [
            (
                F.expr(written[position]).isNotNull() & F.expr(compared[position]).isNull()
                if cast_side == side
                else F.lit(False)
            )
            .cast("int")
            .alias(f"failed_{cast_side}_{position}")
            for cast_side, position in self._text_casts
        ]
        return self._frames[side].select(
            *(F.expr(column).alias(f"part_{position}") for position, column in enumerate(compared)),
            F.lit(int(side == "left")).alias("l"),
            F.lit(int(side == "right")).alias("r"),
            *failed,
        )

    def _value(self, row: Any) -> JoinValue:
        key = KeyValue.from_texts(row["texts"], self._types, None)
        return JoinValue(key.value, int(row["l"]), row["r"], int(row["output"]), key.whole)

    def _broadcastable(self, sizes: dict[Side, int]) -> Side | None:
        small = [s for s in SIDES if can_broadcast(self._how, s) and sizes[s] <= broadcast_limit()]
        return min(reversed(small), key=sizes.__getitem__, default=None)
