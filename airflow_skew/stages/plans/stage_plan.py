"""Tie a stage to its part of the query plan: its steps, its shuffles and its main operator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from airflow_skew.model.run import Execution, PlanNode, Run, Stage, TaskState
from airflow_skew.spark.joins import Side
from airflow_skew.stages.plans.nodes import (
    Partitioning,
    arguments_of,
    combines_rows,
    grouping_keys_of,
    inputs_of,
    is_aggregate,
    is_broadcast,
    is_broadcast_join,
    is_cache,
    is_join,
    is_scan,
    is_shuffle,
    is_window,
    is_wrapper,
    is_write,
    nodes_below,
    partitioning_of,
)

# An exchange's other metrics are counted by the stage that writes it.
_READ_METRICS = ("records read", "local blocks read", "remote blocks read", "fetch wait time")
_WRITE_METRICS = ("shuffle records written", "shuffle bytes written", "num bytes written")
_READERS = ("AQEShuffleRead", "CustomShuffleReader")
_SAVED_MERGE_SOURCE = "mergeMaterializedSource"


class Step:
    """A node, with the way from it to the end of its stage."""

    def __init__(self, node: PlanNode, parent: Step | None = None, position: int = 0) -> None:
        self.node, self.parent = node, parent
        self.position = position  # among the parent's children

    def upwards(self) -> Iterator[Step]:
        step: Step | None = self
        while step:
            yield step
            step = step.parent

    def above(self) -> Iterator[Step]:
        """The later steps that do some work on the rows."""
        return (s for s in self.upwards() if s is not self and not is_wrapper(s.node))

    @property
    def is_broadcast(self) -> bool:
        """Photon broadcasts through a shuffle, which only its place below the join gives away."""
        if not is_shuffle(self.node):
            return is_broadcast(self.node)
        side = next((s for s in self.upwards() if s.parent and is_join(s.parent.node)), None)
        if side is None or side.parent is None:
            return False
        join = side.parent.node
        built = "BuildRight" if side.position else "BuildLeft"
        return is_broadcast_join(join) and built in join.text


class Shuffle(NamedTuple):
    step: Step
    writer: Stage | None
    rows_by_task: Sequence[int] | None  # kept only for a stage that reads several shuffles
    driver_metrics: Mapping[int, int]

    @property
    def partitioning(self) -> Partitioning:
        return partitioning_of(self.step.node)

    @property
    def reading(self) -> str:
        """How AQE reads it: any of "coalesced", "skewed" and "local", or nothing."""
        return arguments_of(self._reader) if self._reader else ""

    @property
    def combined(self) -> bool:
        """Whether each map task first reduced a key's rows to one."""
        return not self.partitioning.by_user and combines_rows(self._producer)

    @property
    def aggregated(self) -> bool:
        return is_aggregate(self._producer)

    @property
    def splits(self) -> int:
        """Into how many pieces AQE cut the partitions that it found skewed."""
        return self._counted_by_reader("number of skewed partition splits") or 0

    @property
    def empty_partitions(self) -> int | None:
        """Newer versions of Spark count these when they coalesce."""
        return self._counted_by_reader("number of empty partitions")

    def written(self, metric: str) -> int | None:
        accumulator = self.step.node.metrics.get(metric, -1)
        return self.writer.metrics.get(accumulator) if self.writer else None

    @property
    def _producer(self) -> PlanNode:
        node = self.step.node
        return next((n for n in nodes_below(node) if n is not node and not is_wrapper(n)), node)

    @property
    def _reader(self) -> PlanNode | None:
        above = (step.node for step in self.step.upwards() if step is not self.step)
        return next((n for n in takewhile(is_wrapper, above) if n.name in _READERS), None)

    def _counted_by_reader(self, metric: str) -> int | None:
        reader = self._reader
        return self.driver_metrics.get(reader.metrics.get(metric, -1)) if reader else None


class StagePlan(NamedTuple):
    """A stage in its plan. An RDD stage has no steps."""

    stage: Stage
    first_attempt: Stage  # a later attempt runs only the tasks that are still missing
    execution: Execution | None = None
    parents: tuple[Stage, ...] = ()
    steps: Sequence[Step] = ()
    inputs: Sequence[Step] = ()
    shuffles: tuple[Shuffle, ...] = ()
    heaviest: Shuffle | None = None
    operator: Step | None = None
    bucketed: Step | None = None  # a scan that feeds the operator rows already grouped by key
    root: Execution | None = None  # the command that ran this query, such as Delta's MERGE

    @property
    def is_broadcast_join(self) -> bool:
        return self.operator is not None and is_broadcast_join(self.operator.node)

    @property
    def text(self) -> str:
        """The formatted plans, whose lists are whole where a node's own are cut."""
        texts = (each.plan_text for each in (self.execution, self.root) if each)
        return "\n".join(dict.fromkeys(texts))  # most queries are their own root

    @property
    def is_union(self) -> bool:
        in_plan = any(step.node.name.endswith("Union") for step in self.steps)
        return in_plan or "UnionRDD" in self.stage.rdd_names

    def at(self, operator: Step | None) -> StagePlan:
        return self._replace(operator=operator)

    def side_of(self, step: Step) -> Side | None:
        """Which side of the operator, when that is a join, a step feeds."""
        if self.operator and is_join(self.operator.node):
            for above in step.upwards():
                if above.parent is self.operator:
                    return "right" if above.position else "left"
        return None

    def largest_scan(self) -> Step | None:
        scans = (step for step in self.inputs if is_scan(step.node))
        return max(scans, key=lambda step: self.output_rows(step.node) or 0, default=None)

    def output_rows(self, node: PlanNode) -> int | None:
        return self.stage.metrics.get(node.metrics.get("number of output rows", -1))

    def rows_by_task(self, step: Step) -> Sequence[int] | None:
        """What a join or an explode put out, or a scan beside one, by position in the tasks."""
        return self.stage.operator_rows.get(step.node.metrics.get("number of output rows", -1))

    def side_keys(self, side: Side | None) -> tuple[PlanNode, list[str]] | None:
        """What feeds the operator, on that side of a join, and the keys that it is grouped by."""
        if self.operator and (inputs := inputs_of(self.operator.node)[side == "right" :]):
            return inputs[0], grouping_keys_of(self.operator.node, side)
        return None

    def hot_keys(self) -> tuple[PlanNode, list[str]] | None:
        """The same for the most uneven shuffle, or the bucketed scan."""
        if self.heaviest:
            return self.heaviest.step.node, list(self.heaviest.partitioning.keys)
        return self.side_keys(self.side_of(self.bucketed)) if self.bucketed else None

    def bucketed_scans(self) -> Iterator[StagePlan]:
        """The plan at each step that gets its rows grouped by key with no shuffle.

        They come so from a bucketed table, or from a cache or a checkpoint of shuffled rows.
        """
        for scan in self.steps:
            if is_scan(scan.node) and not any(is_cache(step.node) for step in scan.above()):
                consumer = next(filter(_is_keyed, scan.above()), None)
                if consumer:
                    yield self._replace(operator=consumer, bucketed=scan, heaviest=None)

    def is_adaptive(self) -> bool:
        """Read from the plan, as the default depends on Spark's version and its vendor."""
        below = nodes_below(self.execution.plan) if self.execution else ()
        return any(node.name == "AdaptiveSparkPlan" for node in below)

    def reuses_partitioning(self) -> bool:
        """Whether a later step of the stage counts on the operator's rows being grouped by key."""
        return self.operator is not None and any(map(_needs_grouped_rows, self.operator.above()))

    def is_bare(self, shuffle: Shuffle) -> bool:
        """Whether nothing but a sort lies between the shuffle and the operator."""
        working = (step for step in shuffle.step.above() if step.node.name != "Sort")
        return next(working, None) is self.operator


PlansByStage = dict[tuple[int, int], StagePlan]  # by the stage's id and attempt


class StagePlans:
    """Finds the plan of each stage of a run. A query's plan is cut once, when first needed."""

    def __init__(self, run: Run) -> None:
        self._executions: dict[int | None, Execution] = dict(run.executions.items())
        self._fragments: dict[int, list[_Fragment]] = {}
        self._stages: dict[int | None, list[Stage]] = {}
        for stage in run.stages:
            self._stages.setdefault(stage.execution_id, []).append(stage)
        self._first_attempts = {s.stage_id: s for s in run.stages if s.attempt == 0}

    def of(self, stage: Stage) -> StagePlan:
        execution = self._executions.get(stage.execution_id)
        attempts = self._first_attempts
        first = attempts.get(stage.stage_id, stage)
        parents = tuple(attempts[id_] for id_ in stage.parent_ids if id_ in attempts)
        fragment = self._fragment_of(stage, execution) if execution else None
        if execution is None or fragment is None:
            return StagePlan(stage, first, execution, parents)
        inputs = fragment.inputs_of(stage)
        shuffled = (step for step in inputs if is_shuffle(step.node) and not step.is_broadcast)
        shuffles = tuple(self._shuffle(step, stage, execution) for step in shuffled)
        root = self._executions.get(execution.root_id)
        plan = StagePlan(
            stage, first, execution, parents, fragment.steps, inputs, shuffles, root=root
        )
        if heaviest := _heaviest(plan):
            return plan._replace(heaviest=heaviest, operator=_consumer(heaviest.step))
        joins = (step for step in plan.steps if is_join(step.node))
        return plan.at(next(joins, None) or plan.largest_scan())

    def _shuffle(self, step: Step, reader: Stage, execution: Execution) -> Shuffle:
        """Of the attempts that wrote the shuffle the largest counts, as later ones fill gaps."""
        ids = list(_ids(step.node, _WRITE_METRICS))
        stages = self._stages.get(reader.execution_id, ())
        writers = (stage for stage in stages if any(id_ in stage.metrics for id_ in ids))
        writer = max(writers, key=lambda stage: stage.planned_tasks, default=None)
        rows_by_task = reader.exchange_read_rows.get(step.node.metrics.get("records read", -1))
        return Shuffle(step, writer, rows_by_task, execution.driver_metrics)

    def _fragment_of(self, stage: Stage, execution: Execution) -> _Fragment | None:
        """A stage's accumulators are those of the nodes that it ran."""
        if execution.execution_id not in self._fragments:
            self._fragments[execution.execution_id] = _cut(self._with_merge_source(execution))
        fragments, ids = self._fragments[execution.execution_id], set(stage.metrics)
        best = max(fragments, key=lambda f: len(f.accumulators & ids))
        if best.accumulators & ids:
            return best
        # Where no task succeeded there are no accumulators, but generated code is numbered.
        numbered = {scope for scope in stage.rdd_scopes if scope.startswith("WholeStageCodegen (")}
        return next((f for f in fragments if any(s.node.name in numbered for s in f.steps)), None)

    def _with_merge_source(self, execution: Execution) -> PlanNode:
        """Delta first saves a MERGE's source in a query of its own. Put that back, as a cache."""
        if execution.root_id is None or _SAVED_MERGE_SOURCE not in execution.plan_text:
            return execution.plan
        siblings = (e for e in self._executions.values() if e.root_id == execution.root_id)
        source = next((each for each in siblings if "materialize source" in each.description), None)
        if source is None:
            return execution.plan

        def grafted(node: PlanNode) -> PlanNode:
            if node.name.endswith(_SAVED_MERGE_SOURCE):
                return replace(node, name="InMemoryTableScan", children=(source.plan,))
            return replace(node, children=tuple(map(grafted, node.children)))

        return grafted(execution.plan)


class _Fragment:
    """The part of a plan between exchanges, which runs as one stage."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.inputs: list[Step] = []  # shuffles, broadcasts and scans
        self.accumulators: set[int] = set()

    def inputs_of(self, stage: Stage) -> list[Step]:
        """Leaves out what is below a cached table that the stage found already cached."""
        return [
            step
            for step in self.inputs
            if not any(is_cache(above.node) for above in step.upwards())
            or not stage.metrics.keys().isdisjoint(step.node.metrics.values())
        ]


def _ids(node: PlanNode, names: tuple[str, ...]) -> Iterator[int]:
    return (node.metrics[name] for name in names if name in node.metrics)


def _cut(plan: PlanNode) -> list[_Fragment]:
    fragments = [_Fragment()]
    waiting = [(Step(plan), fragments[0])]
    while waiting:
        step, fragment = waiting.pop()
        node = step.node
        exchange = is_shuffle(node) or is_broadcast(node)
        if exchange or "Subquery" in node.name:
            if exchange:
                fragment.inputs.append(step)
                fragment.accumulators.update(_ids(node, _READ_METRICS))
            step, fragment = Step(node), _Fragment()
            fragments.append(fragment)
            fragment.accumulators.update(_ids(node, _WRITE_METRICS))
        else:
            fragment.accumulators.update(node.metrics.values())
            if is_scan(node) and not is_cache(node):
                fragment.inputs.append(step)
        fragment.steps.append(step)
        children = [(Step(child, step, i), fragment) for i, child in enumerate(node.children)]
        waiting.extend(reversed(children))
    return fragments


def _heaviest(plan: StagePlan) -> Shuffle | None:
    stage, shuffles = plan.stage, plan.shuffles
    if len(shuffles) < 2:
        return next(iter(shuffles), None)
    finished = stage.tasks.state.count(TaskState.SUCCEEDED)

    def excess(shuffle: Shuffle) -> float:
        """The rows above an even share: in one task, or left for the tasks that did not finish."""
        written = shuffle.written("shuffle records written") or 0
        if not shuffle.rows_by_task or not finished:
            return written / max(stage.planned_tasks, 1)
        read = [rows for rows in shuffle.rows_by_task if rows > 0]
        if plan.is_union and read:  # the other branches' tasks are not this shuffle's
            return max(read) - written / max(len(read), 2)
        mean = sum(read) / finished
        unread = written - mean * stage.planned_tasks if stage.state != "succeeded" else 0
        return max(max(shuffle.rows_by_task) - mean, unread)

    return max(shuffles, key=excess)


def _consumer(shuffle: Step) -> Step:
    """The step that needed the shuffle, or the shuffle itself when the job asked for it."""
    first = next((step for step in shuffle.above() if step.node.name != "Sort"), None)
    if first and is_broadcast_join(first.node) and not partitioning_of(shuffle.node).by_user:
        return first  # planned as a shuffled join, and made a broadcast by AQE afterwards
    return next((step for step in shuffle.above() if _consumes(step)), shuffle)


def _is_keyed(step: Step) -> bool:
    is_partial = "partial_" in step.node.text
    return _needs_grouped_rows(step) and not is_partial and bool(grouping_keys_of(step.node, None))


def _consumes(step: Step) -> bool:
    is_global_sort = step.node.name == "Sort" and ", true," in step.node.text
    return _needs_grouped_rows(step) or is_write(step.node) or is_global_sort


def _needs_grouped_rows(step: Step) -> bool:
    node = step.node
    if is_aggregate(node):
        return not _feeds_shuffle(step)
    return is_window(node) or (is_join(node) and not is_broadcast_join(node))


def _feeds_shuffle(aggregate: Step) -> bool:
    """True of the map-side half of an aggregate, which takes its rows in any grouping."""
    following = next(aggregate.above(), None)
    if following is None or not is_shuffle(following.node):
        return False
    return "functions=[partial_" in aggregate.node.text or "functions=[]" in aggregate.node.text
