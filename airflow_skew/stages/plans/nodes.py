"""What one node of a physical plan says about itself."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from airflow_skew.model.run import PlanNode
from airflow_skew.spark.joins import PLAN_JOIN_TYPES, Side
from airflow_skew.stages.plans.expressions import bracketed, first_bracketed, ids_in, split_list

_SCHEMES: dict[str, Literal["hash", "range", "round_robin"]] = {
    "hashpartitioning": "hash",
    "rangepartitioning": "range",
    "roundrobinpartitioning": "round_robin",
}
_SCHEME = re.compile("|".join(_SCHEMES), re.IGNORECASE)
# A size follows when it is the table being written that asked for the shuffle.
_BY_USER = re.compile(r"(REPARTITION|REBALANCE)\w*+(?!, [0-9]+,)")
_DIRECTION = re.compile(r" (ASC|DESC) NULLS (FIRST|LAST)$")
_JOIN_TYPE = re.compile(rf"\b({'|'.join(PLAN_JOIN_TYPES)})\b")
_WRAPPER = re.compile(
    r"WholeStageCodegen|InputAdapter|QueryStage|ReusedExchange|AQEShuffleRead|CustomShuffleReader"
    r"|PhotonShuffle(MapStage|ExchangeSource)"
)
_KEEPS_ROWS = re.compile(r"Sort|Coalesce|\w*Exchange|\w*ColumnarToRow|RowToColumnar")
_ICEBERG_TRANSFORM = re.compile(
    r"static_?invoke\((?:class )?org\.apache\.iceberg\.spark\.functions\.(\w+)Function\$(\w+)"
    r"[^#]*[ (](\w+#[0-9]+L?)"
)
_TIME_PATTERNS = {
    "Years": "yyyy",
    "Months": "yyyy-MM",
    "Days": "yyyy-MM-dd",
    "Hours": "yyyy-MM-dd-HH",
}
_GROUPED = re.compile(r"Agg|MapGroups|CoGroup|TransformWithState")
_WRITE = re.compile(r"Write|InsertInto|AppendData|Overwrite|AsSelect|SaveInto|ReplaceData")
# Aggregates whose state grows with the rows, so that combining on the map side saves nothing.
_GROWING = re.compile(r"collect_(list|set)|listagg|percentile\(|median\(|mode\(", re.IGNORECASE)


class Partitioning(NamedTuple):
    kind: Literal["hash", "range", "single", "round_robin"]
    keys: tuple[str, ...] = ()  # as Spark prints them
    partitions: int | None = None
    by_user: bool = False


def name_of(node: PlanNode) -> str:
    """Without the note that AQE adds, as in `SortMergeJoin(skew=true)`."""
    return node.name.partition("(")[0].strip()


def arguments_of(node: PlanNode) -> str:
    """What follows a name of one word, such as a Filter's condition."""
    return node.text.partition(" ")[2]


def is_wrapper(node: PlanNode) -> bool:
    """A node that is the engine's bookkeeping, not a step of the query."""
    return bool(node.children) and _WRAPPER.search(node.name) is not None


def keeps_rows(node: PlanNode) -> bool:
    """It puts out the rows that it got, with the same columns."""
    return is_wrapper(node) or _KEEPS_ROWS.fullmatch(node.name) is not None


def is_shuffle(node: PlanNode) -> bool:
    return node.name.endswith(("Exchange", "ShuffleExchangeSink")) and not (
        node.name.startswith("Reused") or is_broadcast(node)
    )


def is_broadcast(node: PlanNode) -> bool:
    return node.name.endswith("BroadcastExchange")


def is_scan(node: PlanNode) -> bool:
    return "Scan" in node.name or node.name == "Range"


def is_cache(node: PlanNode) -> bool:
    return node.name.startswith(("InMemoryTableScan", "Scan In-memory"))


def is_join(node: PlanNode) -> bool:
    return name_of(node).endswith(("Join", "CartesianProduct"))


def is_broadcast_join(node: PlanNode) -> bool:
    return is_join(node) and "Broadcast" in node.name


def is_stream_join(node: PlanNode) -> bool:
    return node.name.startswith("StreamingSymmetricHashJoin")


def is_generate(node: PlanNode) -> bool:
    """An `explode`, or another function that makes several rows of one."""
    return node.name.endswith("Generate")


def is_window(node: PlanNode) -> bool:
    return "Window" in node.name and "GroupLimit" not in node.name


def is_aggregate(node: PlanNode) -> bool:
    return _GROUPED.search(node.name) is not None


def is_write(node: PlanNode) -> bool:
    return _WRITE.search(node.name) is not None


def combines_rows(node: PlanNode) -> bool:
    """Whether it emits one small row a key, however many rows the key has."""
    return "Agg" in node.name and "(key" in node.text and not _GROWING.search(node.text)


def partitioning_of(shuffle: PlanNode) -> Partitioning:
    by_user = _BY_USER.search(shuffle.text) is not None
    scheme = _SCHEME.search(shuffle.text)
    if scheme is None:
        if "SinglePartition" in shuffle.text:
            return Partitioning("single", (), 1, by_user)
        return Partitioning("hash", by_user=by_user)  # a vendor's own scheme
    inside = first_bracketed(shuffle.text[scheme.end() :], "()")
    *keys, count = split_list(inside, ", ") or [""]
    partitions = int(count) if re.fullmatch(r"[0-9]{1,9}", count) else None
    plain_keys = tuple(_without_transform(_DIRECTION.sub("", key)) for key in keys)
    return Partitioning(_SCHEMES[scheme[0].lower()], plain_keys, partitions, by_user)


def has_transform(shuffle: PlanNode) -> bool:
    """Then its keys, as `partitioning_of` gives them, are not what was hashed."""
    return _ICEBERG_TRANSFORM.search(shuffle.text) is not None


def _without_transform(key: str) -> str:
    """Iceberg's days(at) as its folders are named, and its bucket(16, id) as the column."""
    found = _ICEBERG_TRANSFORM.match(key)
    if found is None:
        return key
    unit, method, column = found.groups()
    if unit not in _TIME_PATTERNS:
        return column
    utc = f"convert_timezone(UTC, {column})" if method.startswith("TimestampTo") else column
    return f"date_format({utc}, {_TIME_PATTERNS[unit]})"


def join_type_of(join: PlanNode) -> str | None:
    found = _JOIN_TYPE.search(join.text)
    return found[1] if found else None


def join_keys_of(join: PlanNode) -> list[list[str]]:
    """The left keys and the right keys; empty for a join without keys."""
    lists = bracketed(join.text)
    return [split_list(keys, ", ") for keys in lists[:2]] if len(lists) >= 2 else [[], []]


def join_condition_of(join: PlanNode) -> str | None:
    """Of what follows the keys, only the condition mentions a column."""
    if is_stream_join(join):
        parts = bracketed(join.text.partition("condition = ")[2])
        whole = parts[0].rpartition("full = ")[2].strip() if parts else ""
        return whole if "#" in whole else None
    items = split_list(join.text, ", ")[2 if any(join_keys_of(join)) else 1 :]
    return next((i for i in items if "#" in i and not i.startswith("ExistenceJoin")), None)


def grouping_keys_of(node: PlanNode, side: Side | None) -> list[str]:
    """The keys by which a join's side, a window or an aggregate needs its rows grouped."""
    if is_join(node):
        return join_keys_of(node)[side == "right"]
    lists = (
        bracketed(node.text)[1:] if is_window(node) else bracketed(node.text.partition("(key")[2])
    )
    keys = split_list(next(iter(lists), ""), ", ")
    return [] if any(map(_DIRECTION.search, keys)) else keys  # a window with only ORDER BY


def functions_of(node: PlanNode) -> list[str]:
    """The expressions that an aggregate, a window or an explode computes."""
    if is_generate(node):
        return split_list(arguments_of(node), ", ")[:1]
    _, found, after = node.text.partition("functions=")
    if not found and not is_window(node):
        return []
    return split_list(first_bracketed(after or node.text), ", ")


def outputs_of(node: PlanNode, plan_text: str) -> list[str]:
    """Spark cuts a node's list at 25 fields, and wide tables are the rule."""
    items = split_list(first_bracketed(node.text))
    if not items or "more fields" not in items[-1]:
        return items
    count = len(items) - 1 + int("".join(re.findall("[0-9]", items[-1]))[:9] or 0)
    start = f"Output [{count}]: [{', '.join(items[:-1])}, "
    whole = {row for row in plan_text.splitlines() if row.startswith(start)}
    # A scan and the Project above it can begin alike; only the Project has aliases.
    rows = sorted(whole, key=lambda row: (" AS " in row) == node.name.endswith("Project"))
    return split_list(rows[-1].partition(": [")[2][:-1]) if rows else items


def location_of(scan: PlanNode) -> str:
    return scan.metadata.get("Location") or scan.text.partition("Location: ")[2]


def source_of(scan: PlanNode) -> str | None:
    """The table that a scan reads, or else its first path."""
    if relation := re.match(r"Scan JDBCRelation\((.+)\) \[", scan.name):
        return relation[1]
    words = scan.name.split()
    if len(words) == 3 and words[0].endswith("Scan"):  # Scan parquet spark_catalog.dw.events
        return words[2].removeprefix("spark_catalog.")
    if paths := re.search(r"\[([^\],]+)", location_of(scan)):
        return paths[1]
    return words[1] if len(words) == 2 and words[0] == "BatchScan" else None


def format_of(scan: PlanNode) -> str | None:
    if "JDBC" in scan.text:
        return "jdbc"
    words = scan.name.split()
    named = words[1] if len(words) == 3 else ""
    return scan.metadata.get("Format", named).lower() or None


def sources_below(root: PlanNode) -> Iterator[str]:
    return filter(None, map(source_of, filter(is_scan, nodes_below(root))))


def nodes_below(root: PlanNode) -> Iterator[PlanNode]:
    """The node and all that feeds it, left to right, without subqueries."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting.extend(reversed(inputs_of(node)))


def inputs_of(node: PlanNode) -> list[PlanNode]:
    return [child for child in node.children if "Subquery" not in child.name]


def renumbers(node: PlanNode) -> bool:
    """Below a cache or a reused shuffle a column keeps its name, but not its #id."""
    return is_cache(node) or node.name.startswith("ReusedExchange")


def column_ids(root: PlanNode) -> set[int]:
    """The #ids of the columns that the node, or anything below it, provides."""
    ids: set[int] = set()
    waiting = [root]
    while waiting:
        node = waiting.pop()
        ids |= ids_in(first_bracketed(node.text) if renumbers(node) else node.text)
        waiting += [] if renumbers(node) else inputs_of(node)
    return ids
