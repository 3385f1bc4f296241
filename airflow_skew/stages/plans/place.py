"""Describe for the report where in the job a stage is: from its plan, or from its RDDs' names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Literal

from airflow_skew.model.run import PlanNode
from airflow_skew.model.stages import Place, StageInput
from airflow_skew.spark.joins import SIDES, Side
from airflow_skew.spark.quoting import quote_if_needed
from airflow_skew.stages.plans import nodes
from airflow_skew.stages.plans.expressions import ids_in, parse_expression, without_ids
from airflow_skew.stages.plans.stage_plan import Shuffle, StagePlan, Step

_MAX_SOURCES = 5
_MAX_CALL_SITE = 200
_SELECTIVE = 0.2  # a filter that keeps at most this share of the rows
_POOL_THREAD = re.compile(r"\$anonfun\$|CompletableFuture|FutureTask|ThreadPoolExecutor")
_GENERATED_KEY = re.compile(r"(_w[0-9]+|_groupingexpression)#[0-9]+L?")
_STREAM = re.compile(r"MicroBatchScan|^Streaming|StateStore|EventTimeWatermark|WithState")
_TEXT_FIELD = re.compile(r"(?<=[<,])([^,:<>]+):string")
_UNINFORMATIVE = ("ColumnarToRow", "AdaptiveSparkPlan")
COMBINING_METHODS = ("reduceByKey", "aggregateByKey", "foldByKey", "countByKey", "distinct")
_JOINS = ("join", "leftOuterJoin", "rightOuterJoin", "fullOuterJoin", "cogroup", "groupWith")
_OPERATIONS: dict[str, Any] = {
    **dict.fromkeys(_JOINS, "join"),
    **dict.fromkeys(("groupByKey", "groupBy", "combineByKey", *COMBINING_METHODS), "aggregate"),
    **dict.fromkeys(("sortByKey", "sortBy"), "other"),
    **dict.fromkeys(("repartitionAndSortWithinPartitions", "repartition"), "repartition"),
    **dict.fromkeys(("coalesce", "partitionBy"), "repartition"),
}
_KINDS: dict[str, Any] = {
    "sortByKey": "range",
    "sortBy": "range",
    "repartition": "round_robin",
    "coalesce": "round_robin",
}


class _Translator:
    """Plan text to SQL, remembering whether any of it had to stay as Spark printed it."""

    def __init__(self, operator: PlanNode) -> None:
        self.all_sql = True
        self._operator = operator
        schemas = (each.metadata.get("ReadSchema", "") for each in nodes.nodes_below(operator))
        self._text_columns = set(_TEXT_FIELD.findall(" ".join(schemas)))

    def one(self, text: str | None) -> str | None:
        return self.each([text])[0] if text else None

    def each(self, texts: Iterable[str]) -> tuple[str, ...]:
        parsed = [(text, parse_expression(text, self._text_columns)) for text in texts]
        self.all_sql &= all(expression for _, expression in parsed)
        return tuple(e.sql() if e else without_ids(text) for text, e in parsed)

    def computed(self, keys: Sequence[str], shuffle: PlanNode) -> tuple[str, ...]:
        """The keys as the job wrote them, if Spark computed any under a name of its own."""
        if not any(map(_GENERATED_KEY.fullmatch, keys)):
            return ()
        projects = (node for node in nodes.nodes_below(shuffle) if node.name == "Project")
        outputs = (output for node in projects for output in nodes.outputs_of(node, ""))
        defined = {output.rpartition(" AS ")[2]: output for output in outputs if " AS " in output}
        texts = (defined.get(key, key) if _GENERATED_KEY.fullmatch(key) else key for key in keys)
        parsed = [parse_expression(text, self._text_columns) for text in texts]
        return tuple(each.sql() for each in parsed if each) if all(parsed) else ()

    def sided(self, condition: str) -> str | None:
        """A join's condition, with `l.` or `r.` before each column."""
        parsed = parse_expression(condition, self._text_columns)
        sides = [nodes.column_ids(side) for side in nodes.inputs_of(self._operator)]
        left, right = sides if len(sides) == 2 else (set(), set())
        if parsed is None or any((c.id in left) == (c.id in right) for c in parsed.columns):
            return None
        return parsed.sql(lambda c: ("l." if c.id in left else "r.") + quote_if_needed(c.name))


def describe(plan: StagePlan) -> Place:
    streaming = plan.stage.streaming_query is not None
    if plan.operator is None:
        return replace(_rdd_place(plan), execution_id=plan.stage.execution_id, streaming=streaming)
    node, sql = plan.operator.node, _Translator(plan.operator.node)
    joined = nodes.is_join(node)
    condition = nodes.join_condition_of(node) if joined else None
    inputs = dict.fromkeys((*plan.inputs, *filter(None, [plan.bucketed])))
    path = _path(plan, plan.operator)
    late_filter = _late_filter(plan, plan.operator) if joined else None
    return Place(
        operation=_operation(node),
        operator=nodes.name_of(node),
        join_type=nodes.join_type_of(node) if joined else None,
        join_condition=sql.one(condition),
        functions=sql.each(nodes.functions_of(node)),
        inputs=tuple(_input(plan, step, sql) for step in inputs),
        call_site=_call_site(plan),
        execution_id=plan.stage.execution_id,
        plan_path=tuple(nodes.name_of(step.node) for step in path),
        plan_position=path.index(plan.operator),
        late_filter=sql.one(late_filter),
        late_filter_side=_side_filtered(node, late_filter) if late_filter else None,
        is_sql=sql.all_sql,
        condition_kind=_condition_kind(condition) if condition else None,
        sided_condition=sql.sided(condition) if condition else None,
        streaming=streaming,
    )


def _condition_kind(condition: str) -> Literal["or", "range", "other"]:
    if " OR " in condition:
        return "or"
    return "range" if re.search(" [<>]=? ", condition) else "other"


def _operation(node: PlanNode) -> Any:
    tests = {
        "join": nodes.is_join,
        "window": nodes.is_window,
        "aggregate": nodes.is_aggregate,
        "explode": nodes.is_generate,
        "write": nodes.is_write,
        "scan": nodes.is_scan,
        "repartition": lambda n: nodes.is_shuffle(n) and nodes.partitioning_of(n).by_user,
    }
    return next((operation for operation, test in tests.items() if test(node)), "other")


def _input(plan: StagePlan, step: Step, sql: _Translator) -> StageInput:
    if shuffle := next((s for s in plan.shuffles if s.step is step), None):
        return _shuffled_input(plan, shuffle, sql)
    node, broadcast, operator = step.node, step.is_broadcast, plan.operator
    side = None if broadcast and _join_above(step) is not operator else plan.side_of(step)
    bucketed = step is plan.bucketed
    keys = nodes.grouping_keys_of(operator.node, side) if operator and (side or bucketed) else []
    counted = plan.execution.driver_metrics if plan.execution else {}
    rows = counted.get(node.metrics.get("number of output rows", -1))
    size = counted.get(node.metrics.get("data size" if broadcast else "size of files read", -1))
    return StageInput(
        kind="broadcast" if broadcast else "scan",
        side=side,
        keys=sql.each(keys),
        sources=_sources(node),
        format=None if broadcast else nodes.format_of(node),
        rows=rows if broadcast else plan.output_rows(node),
        bytes=size,
        partitions=plan.first_attempt.planned_tasks if bucketed else None,
        heaviest=bucketed,
        bucketed=bucketed,
        streaming=_is_stream(plan, step),
    )


def _shuffled_input(plan: StagePlan, shuffle: Shuffle, sql: _Translator) -> StageInput:
    partitioning = shuffle.partitioning
    return StageInput(
        kind=partitioning.kind,
        side=plan.side_of(shuffle.step),
        keys=sql.each(partitioning.keys),
        computed_keys=sql.computed(partitioning.keys, shuffle.step.node),
        partitions=partitioning.partitions,
        by_user=partitioning.by_user,
        regrouped=bool(shuffle.reading),
        heaviest=shuffle is plan.heaviest,
        sources=_sources(shuffle.step.node),
        rows=shuffle.written("shuffle records written"),
        bytes=shuffle.written("data size"),
        stage_id=shuffle.writer.stage_id if shuffle.writer else None,
        streaming=_is_stream(plan, shuffle.step),
    )


def _is_stream(plan: StagePlan, step: Step) -> bool:
    """A stream of files is planned as a plain scan, so only what is done with it can tell."""
    if plan.stage.streaming_query is None:
        return False
    joined = (join := _join_above(step)) is not None and nodes.is_stream_join(join.node)
    return joined or any(_STREAM.search(node.name) for node in nodes.nodes_below(step.node))


def _join_above(step: Step) -> Step | None:
    return next((above for above in step.upwards() if nodes.is_join(above.node)), None)


def _sources(node: PlanNode) -> tuple[str, ...]:
    return tuple(dict.fromkeys(islice(nodes.sources_below(node), _MAX_SOURCES)))


def _path(plan: StagePlan, operator: Step) -> list[Step]:
    """From a source, through the operator, to the stage's end."""
    fed = (plan.heaviest.step if plan.heaviest else plan.bucketed, plan.largest_scan())
    first = next((step for step in fed if step and operator in step.upwards()), operator)
    while first.node.children:
        first = Step(first.node.children[0], first)
    return [
        step
        for step in first.upwards()
        if step is operator or not (nodes.is_wrapper(step.node) or step.node.name in _UNINFORMATIVE)
    ]


def _late_filter(plan: StagePlan, join: Step) -> str | None:
    following = next((step.node for step in join.above() if step.node.name != "Project"), None)
    if following is None or following.name != "Filter":
        return None
    joined, kept = plan.output_rows(join.node), plan.output_rows(following) or 0
    is_selective = joined and kept <= joined * _SELECTIVE
    return following.text.removeprefix("Filter ") if is_selective else None


def _side_filtered(join: PlanNode, condition: str) -> Side | None:
    wanted = ids_in(condition)
    for side, child in zip(SIDES, join.children, strict=False):
        if wanted and wanted <= nodes.column_ids(child):
            return side
    return None


def _call_site(plan: StagePlan) -> str:
    """AQE submits stages from a thread pool, whose call site says nothing of the job."""
    name = plan.stage.name
    if plan.execution and _POOL_THREAD.search(name):
        name = plan.execution.description
    return " ".join(name[:_MAX_CALL_SITE].split())


def _rdd_place(plan: StagePlan) -> Place:
    stage = plan.stage
    if not stage.parent_ids and max(stage.tasks.shuffle_read_records, default=0) <= 0:
        operation: Any = "scan" if max(stage.tasks.input_records, default=0) > 0 else "other"
        reads_jdbc = "jdbcrdd" in map(str.lower, stage.rdd_names)
        inputs = (StageInput("scan", format="jdbc"),) if reads_jdbc else ()
        return Place(operation, _method(stage.name), inputs=inputs, call_site=stage.name)
    # Scala names the shuffled RDD after the method. PySpark names the stage that writes it so.
    call_sites = [*stage.rdd_call_sites, *(parent.name for parent in plan.parents)]
    known = (c for c in call_sites if _method(c) in _OPERATIONS and not _is_bridge(c))
    call_site = next(known, stage.name)
    method = _method(call_site)
    shuffle = StageInput(
        _KINDS.get(method, "hash"), partitions=plan.first_attempt.planned_tasks, heaviest=True
    )
    return Place(_OPERATIONS.get(method, "other"), method, inputs=(shuffle,), call_site=call_site)


def _method(call_site: str) -> str:
    return call_site.partition(" at ")[0]


def _is_bridge(call_site: str) -> bool:
    """A call that PySpark made into the JVM, not one in the job's code."""
    return any(name in call_site for name in ("MethodAccessor", "MethodHandle", "<unknown>"))
