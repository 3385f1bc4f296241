"""How many partitions some data needs, how to get them, and an even partitioner for RDDs."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal
from uuid import uuid4

from pyspark.sql import DataFrame

from airflow_skew.model import InputError, KeyProfile
from airflow_skew.remedies.arguments import Names, check_positive, names_in
from airflow_skew.spark.quoting import quote_name
from airflow_skew.spark.settings import ADVISORY_SIZE, AQE
from airflow_skew.spark.sizing import TARGET_FILE_BYTES, partition_count
from airflow_skew.spark.versions import HINT_COLUMNS_SINCE, NEWEST, version_of

_BUCKETS_A_PARTITION = 16
_TIME = "%Y-%m-%d %H:%M:%S"
# From a profile's text to the value in an RDD. If the session's time zone is not Python's, a hot
# timestamp is not recognised, and is hashed like any other key.
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "binary": bytes.fromhex,
    "date": date.fromisoformat,
    "decimal": Decimal,
    "float": float,
    "double": float,
    "timestamp": lambda text: datetime.strptime(text, _TIME + (".%f" if "." in text else "")),
}


@dataclass(frozen=True)
class PartitionPlan:
    method: Literal["keep", "coalesce", "repartition", "rebalance"]
    partitions: int  # an estimate for "rebalance", where Spark decides as it runs
    target_file_bytes: int
    partition_by: tuple[str, ...] = ()

    def apply(self, df: DataFrame) -> DataFrame:
        """The same rows, partitioned as planned.

        A rebalance takes its size from the session, so this turns on adaptive execution and sets
        spark.sql.adaptive.advisoryPartitionSizeInBytes, for later queries too.
        """
        if self.method == "keep":
            return df
        if self.method == "coalesce":
            return df.coalesce(self.partitions)
        if self.method == "repartition":
            return df.repartition(self.partitions)
        conf = df.sparkSession.conf
        conf.set(AQE, "true")
        conf.set(ADVISORY_SIZE, str(self.target_file_bytes))
        return _rebalanced(df, [quote_name(name) for name in self.partition_by])


def _rebalanced(df: DataFrame, columns: list[str]) -> DataFrame:
    if not columns or (version_of(df.sparkSession.version) or NEWEST) >= HINT_COLUMNS_SINCE:
        return df.hint("rebalance", *columns)
    # Spark 3 takes a hint's columns only in SQL. The view stays: to drop it would uncache `df`.
    view = f"skew_rebalance_{uuid4().hex}"
    df.createTempView(view)
    return df.sparkSession.sql(f"SELECT /*+ REBALANCE({', '.join(columns)}) */ * FROM {view}")


def plan_partitions(
    total_bytes: int,
    *,
    cores: int,
    target_file_bytes: int = TARGET_FILE_BYTES,
    current_partitions: int | None = None,
    even: bool = True,
    partition_by: Names = (),
) -> PartitionPlan:
    """Plan partitions of about `target_file_bytes`, in whole waves of `cores` tasks.

    :param total_bytes: the size of the data as it will be written.
    :param current_partitions: without it, `coalesce` is never chosen.
    :param even: whether the current partitions are of about one size.
    :param partition_by: the columns of the `partitionBy` that follows. Each task then writes to
        few folders, and a large folder is shared among tasks.
    """
    if not isinstance(total_bytes, (int, float)) or not 0 <= total_bytes < float("inf"):
        raise InputError(f"total_bytes must be a number of bytes, not {total_bytes!r}")
    check_positive("cores", cores)
    check_positive("target_file_bytes", target_file_bytes)
    if current_partitions is not None:
        check_positive("current_partitions", current_partitions)
    count = partition_count(total_bytes, cores, target_file_bytes)
    if columns := names_in("partition_by", partition_by):
        return PartitionPlan("rebalance", count, target_file_bytes, tuple(columns))
    if even and current_partitions == count:
        return PartitionPlan("keep", count, target_file_bytes)
    # coalesce saves a shuffle, but the work before it runs in that few tasks too.
    if even and (current_partitions or 0) > count >= cores:
        return PartitionPlan("coalesce", count, target_file_bytes)
    return PartitionPlan("repartition", count, target_file_bytes)


def balanced_partitioner(profile: KeyProfile, partitions: int) -> Callable[[Hashable], int]:
    """A `partitionFunc` for `partitionBy`, `groupByKey` or `reduceByKey`.

    The profile's top values are placed one by one, and all other keys fill the room that is left.
    A key is never split, so no partition can be smaller than the hottest key.
    """
    # Not at the top: pyspark-client, which serves the other helpers, has no RDDs.
    from pyspark.rdd import portable_hash  # type: ignore[import-not-found]

    check_positive("partitions", partitions)
    if not isinstance(profile, KeyProfile):
        raise InputError("profile must be one KeyProfile, such as profile_keys(df, ['id'])[0]")
    known = [top for top in profile.top if top.whole]
    buckets = partitions * _BUCKETS_A_PARTITION
    rest = max(1 - sum(top.share for top in known), 1e-9)
    places = _pack([top.share for top in known] + [rest / buckets] * buckets, partitions)
    of_key = {_python_key(top.value, profile.types): place for top, place in zip(known, places)}
    of_bucket = places[len(known) :]

    # A closure is pickled whole, so executors need not have this package.
    def partition_of(key: Hashable) -> int:
        return of_key[key] if key in of_key else of_bucket[portable_hash(key) % buckets]

    return partition_of


def _pack(shares: Sequence[float], partitions: int) -> list[int]:
    """Each share in turn goes to the emptiest partition."""
    loads = [(0.0, partition) for partition in range(partitions)]
    places = []
    for share in shares:
        load, partition = loads[0]
        heapq.heapreplace(loads, (load + share, partition))
        places.append(partition)
    return places


def _python_key(value: Any, types: Sequence[str]) -> Hashable:
    if len(types) > 1:
        return tuple(_python_key(part, [kind]) for part, kind in zip(value, types))
    read = _FROM_TEXT.get(types[0].partition("(")[0].removesuffix("_ntz"))
    if read and isinstance(value, str):
        with suppress(ValueError):  # a year that Python cannot hold
            return read(value)
    return value
