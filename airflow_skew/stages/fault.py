"""The place of a finding: that of its stage, with what is too slow to work out for every stage."""

from __future__ import annotations

import re
from dataclasses import replace

from airflow_skew.model.redact import redact
from airflow_skew.model.run import Execution, PlanNode
from airflow_skew.model.stages import Place
from airflow_skew.spark.joins import SIDES, Side
from airflow_skew.spark.quoting import QUOTED
from airflow_skew.stages.lineage import tables_of_key
from airflow_skew.stages.plans import nodes
from airflow_skew.stages.plans.place import describe
from airflow_skew.stages.plans.scans import merged_delta_folder
from airflow_skew.stages.plans.stage_plan import StagePlan

_MAX_TABLES = 3
_MAX_STATEMENT = 20_000
_COMMENTS = re.compile(r"(?:\s+|\(|--.*|/\*(?s:.*?)\*/)*+")
_STATEMENT = re.compile(
    r"(select\b.*\bfrom|with\b.*\bselect|from\b.*\bselect|insert\s+(into|overwrite)|merge\s+into"
    r"|(create|replace|cache)\b.*\bselect|update\b.*\bset|delete\s+from)\b",
    re.IGNORECASE | re.DOTALL,
)
_SECRET_OPTION = re.compile(
    rf"""((?:password|secret|token|key)['"`]?\s+(?:=\s*)?)(?:{QUOTED})""", re.I
)
_ICEBERG_WRITE = re.compile(r"Iceberg\w*Write\(table=([^,]+),|SparkPositionDeltaWrite")
_DELTA_WRITE = re.compile(
    r"DeltaTableV2\([^,]+,(?P<path>[^,]+),(?:Some\(CatalogTable\(\s+(?:Catalog: \S+\s+)?"
    r"Database: (?P<schema>\S+)\s+Table: (?P<table>\S+))?"
    r"|DeltaCatalog@\w+, (?P<name>[^,]+),"
    r"|DeltaDataSource@\w+, (?:.*?path(?:=| -> )(?P<saved>[^,)\]]+))?"
)
# How Delta describes the write of a MERGE that matched nothing, and so reads no target.
_DELTA_INSERTS = "writing new files for only inserts"
_BEFORE_WRITE = re.compile(r"Project|Sort|WriteFiles|AdaptiveSparkPlan|DeltaInvariant\w+")


def describe_fault(plan: StagePlan) -> Place:
    place, execution = describe(plan), plan.execution
    if execution is None:
        return place
    sides = [_side_name(plan, side) for side in SIDES if place.operation == "join"]
    return replace(
        _with_written_table(place, plan),
        sides=tuple(side or "?" for side in sides) if any(sides) else (),
        statement=_statement(execution) or _statement(plan.root or execution),
    )


def _side_name(plan: StagePlan, side: Side) -> str:
    """Of the many tables below a side, the one that has its key."""
    if (fed := plan.side_keys(side)) is None:
        return ""
    tables = tables_of_key(*fed, plan.text) or list(dict.fromkeys(nodes.sources_below(fed[0])))
    return " + ".join(tables[:_MAX_TABLES] + ["…"] * (len(tables) > _MAX_TABLES))


def _statement(execution: Execution) -> str | None:
    """spark-sql and the Thrift server describe a query by its SQL; other jobs by anything."""
    text = execution.description.strip()[:_MAX_STATEMENT]
    skipped = _COMMENTS.match(text)
    if not _STATEMENT.match(text, skipped.end() if skipped else 0):
        return None
    options = re.search(r"\b(OPTIONS|TBLPROPERTIES)\b", text, re.IGNORECASE)
    return redact(_SECRET_OPTION.sub(r"\1'***'", text) if options else text)


def _with_written_table(place: Place, plan: StagePlan) -> Place:
    """Mark a join or a shuffle that Iceberg or Delta planned, to merge or write, not the job."""
    if plan.operator is None or plan.execution is None:
        return place
    operator, command = plan.operator.node, (plan.root or plan.execution).plan
    is_last = place.operation == "write" or (
        place.operation == "repartition"
        and all(_BEFORE_WRITE.fullmatch(step.node.name) for step in plan.operator.above())
    )
    if not (is_last or place.operation == "join"):
        return place
    query = list(nodes.nodes_below(plan.execution.plan))
    iceberg = next(filter(None, (_ICEBERG_WRITE.search(node.text) for node in query)), None)
    merges_rows = any(node.name.startswith("MergeRows") for node in query)
    is_merge = merges_rows or "MergeIntoCommand" in command.name
    target = next(filter(_is_merge_target, nodes.nodes_below(operator)), None)
    if is_merge and target and (iceberg or merged_delta_folder(target)):
        merge = replace(place, command="merge", target=nodes.source_of(target))
        return replace(merge, table_format="iceberg" if iceberg else "delta")
    if is_last and is_merge and _DELTA_INSERTS in plan.execution.description:
        return replace(place, table_format="delta", command="merge")
    if is_last and iceberg:
        return replace(place, table_format="iceberg", command="write", target=iceberg[1])
    if is_last and (delta := _DELTA_WRITE.search(command.text)):
        table = delta["table"] and f"{delta['schema']}.{delta['table']}"
        name = table or delta["path"] or delta["name"] or delta["saved"]
        return replace(place, table_format="delta", command="write", target=name)
    return place


def _is_merge_target(node: PlanNode) -> bool:
    """Iceberg reads it with each row's file, which no other table of the statement needs."""
    return nodes.is_scan(node) and bool(
        merged_delta_folder(node) or re.search(r"\b_file#", node.text)
    )
