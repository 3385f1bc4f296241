"""Rebuild SQL plans from the REST API, and tie the stages to them.

The API gives a plan's graph and its metrics as text, but no accumulator ids. So ids are made up
here, and each stage is given those of the operators that it ran, as in an event log.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count

from airflow_skew.model.run import Execution, PlanNode
from airflow_skew.stages.server.answers import ExecutionData, NodeData, StageData

# Many operators have no metrics, and none has any while its query runs.
_RAN = "ran in the stage"
_ON_DRIVER = ("AQEShuffleRead", "CustomShuffleReader", "BroadcastExchange")
_FORMAT = re.compile(r"Scan (parquet|orc|csv|json|text|avro|xml)\b")
_TOTAL = re.compile(r"^(\d[\d,]{0,23}(?:\.\d+)?)(?: ([KMGTPE]?)i?B)?(?: \(|$)", re.MULTILINE)
_STAGE_OF_MAXIMUM = re.compile(r"\(stage (\d{1,9})\.\d+: task")
# The formatted plan.
_TREE_LINE = re.compile(r"[ :+*-]*(\w.*?) \((\d+)\)(?:, Statistics\(.*)?$")
_BLOCK_TITLE = re.compile(r"\((\d+)\) ")
_FIELD = re.compile(r"([A-Za-z ]+?)(?: \[\d+\])? ?: (.*)")
_BUILD_SIDE = re.compile(r"Build(Left|Right)")


class SqlPlans:
    def __init__(
        self,
        execution_ids: Mapping[int, int],
        stages: Sequence[StageData],
        fetch: Callable[[int], ExecutionData],
    ) -> None:
        self.execution_ids = execution_ids  # by stage
        self.executions: dict[int, Execution] = {}
        self.stage_metrics: dict[int, dict[int, int]] = {}
        self._ids = count()
        first_attempts: defaultdict[int, dict[int, StageData]] = defaultdict(dict)
        for stage in stages:
            if stage.stage_id in execution_ids:
                first_attempts[execution_ids[stage.stage_id]].setdefault(stage.stage_id, stage)
        for execution_id, own in first_attempts.items():
            data = fetch(execution_id)
            if (graph := _Graph(data)).order:
                self._add(data, graph, list(own.values()))

    def _add(self, data: ExecutionData, graph: _Graph, stages: Sequence[StageData]) -> None:
        ties = _tie_stages(graph, stages)
        texts = _describe_nodes(data.plan_description, graph.order)
        driver_metrics: dict[int, int] = {}
        built: dict[int, PlanNode] = {}
        for node in graph.children_first():
            writer = ties.get(graph.piece_of[node.node_id])
            reader = ties.get(graph.reader_of(node))
            metrics = {}
            for name, total in _totals(node, writer):
                id_ = metrics[name] = next(self._ids)
                stage = reader if _counted_by_reader(node, name) else writer
                if _counted_by_driver(node, name):
                    driver_metrics[id_] = total
                elif stage:
                    self.stage_metrics.setdefault(stage.stage_id, {})[id_] = total
            children = tuple(built[id_] for id_ in graph.children[node.node_id] if id_ in built)
            text = node.desc or texts.get(node.node_id, node.node_name)
            scan = _FORMAT.match(node.node_name)
            metadata = {"Format": scan[1]} if scan else {}
            built[node.node_id] = PlanNode(node.node_name, text, children, metrics, metadata)
        self.executions[data.id] = Execution(
            data.id,
            data.description or "",
            built[graph.order[0].node_id],
            data.plan_description,
            data.modified_configs or {},
            driver_metrics,
        )


class _Graph:
    """A plan's graph, cut at its exchanges into pieces that run as stages.

    A piece goes by the id of its top node: the root, an exchange, a subquery or a cache.
    """

    def __init__(self, data: ExecutionData) -> None:
        nodes = sorted(data.nodes, key=lambda node: node.node_id)  # numbered from the root down
        # A WholeStageCodegen is a box drawn around operators, and has no edges.
        self.boxes = {n.node_name: n for n in nodes if n.node_name.startswith("WholeStageCodegen")}
        self.order = [n for n in nodes if not n.node_name.startswith("WholeStageCodegen")]
        self.nodes = {node.node_id: node for node in self.order}
        self.adaptive = any(node.node_name == "AdaptiveSparkPlan" for node in nodes)
        self.children: defaultdict[int, list[int]] = defaultdict(list)
        self._parent: dict[int, int] = {}
        self.reused: set[int] = set()  # exchanges with several readers
        for edge in data.edges:
            if edge.from_id in self.nodes and edge.to_id in self.nodes:
                self.children[edge.to_id].append(edge.from_id)
                if edge.from_id in self._parent:
                    self.reused.add(edge.from_id)
                self._parent.setdefault(edge.from_id, edge.to_id)
        self.piece_of: dict[int, int] = {}
        self.pieces: defaultdict[int, list[NodeData]] = defaultdict(list)
        for node in self.order:
            above = self.reader_of(node)
            on_top = above < 0 or _is_exchange(node) or self._runs_apart(node)
            self.piece_of[node.node_id] = node.node_id if on_top else above
            self.pieces[self.piece_of[node.node_id]].append(node)

    def _runs_apart(self, node: NodeData) -> bool:
        """A subquery has a job of its own, and a cached table may have been filled long before."""
        parent = self.nodes[self._parent[node.node_id]]
        return "Subquery" in node.node_name or parent.node_name == "InMemoryTableScan"

    def reader_of(self, node: NodeData) -> int:
        """The piece that takes this node's rows; -1 for the root."""
        return self.piece_of.get(self._parent.get(node.node_id, -1), -1)

    def shuffles_into(self, piece: int) -> list[NodeData]:
        below = (self.nodes[i] for node in self.pieces[piece] for i in self.children[node.node_id])
        return list(filter(_is_shuffle, below))

    def children_first(self) -> Iterator[NodeData]:
        entered: set[int] = set()
        waiting = [(self.order[0].node_id, False)]
        while waiting:
            id_, leaving = waiting.pop()
            if leaving:
                yield self.nodes[id_]
            elif id_ not in entered:
                entered.add(id_)
                waiting.append((id_, True))
                waiting.extend((child, False) for child in reversed(self.children[id_]))


def _is_exchange(node: NodeData) -> bool:
    return node.node_name.endswith("Exchange")


def _metric_total(value: str) -> int | None:
    """A count or a size, from text such as "1,000" or "total (min, med, max)\\n4.6 MiB (…)"."""
    found = _TOTAL.search(value)
    if found is None:
        return None
    return round(float(found[1].replace(",", "")) * 1024 ** " KMGTPE".index(found[2] or " "))


def _is_shuffle(node: NodeData) -> bool:
    return _is_exchange(node) and "Broadcast" not in node.node_name


def _counted_by_reader(node: NodeData, metric: str) -> bool:
    """An exchange's other metrics are counted by the stage that writes it."""
    return _is_exchange(node) and re.search("read|fetch|remote|local|merged", metric) is not None


def _counted_by_driver(node: NodeData, metric: str) -> bool:
    return metric != _RAN and (node.node_name in _ON_DRIVER or metric.endswith("files read"))


def _totals(node: NodeData, stage: StageData | None) -> Iterator[tuple[str, int]]:
    totals = {metric.name: _metric_total(metric.value) for metric in node.metrics}
    if not _is_exchange(node):
        totals[_RAN] = 1
    elif stage and stage.shuffle_write_records:
        totals["shuffle records written"] = stage.shuffle_write_records
        totals["shuffle bytes written"] = stage.shuffle_write_bytes
    return ((name, total) for name, total in totals.items() if total is not None)


def _tie_stages(graph: _Graph, stages: Sequence[StageData]) -> dict[int, StageData]:
    """The stage that ran each piece. A stage that could be either of two stays untied."""
    by_id = {stage.stage_id: stage for stage in stages}
    ties: dict[int, StageData] = {}
    for (piece, stage_id), _ in Counter(_mentions(graph)).most_common():
        if stage_id in by_id:
            ties.setdefault(piece, by_id[stage_id])
    # Nothing mentions a stage of one task, or any stage of a query that is still running.
    fitting = {
        stage.stage_id: [p for p in graph.pieces if p not in ties and _fits(graph, p, stage)]
        for stage in stages
        if stage not in ties.values()
    }
    certain = {id_: pieces[0] for id_, pieces in fitting.items() if len(pieces) == 1}
    claims = Counter(certain.values())
    return ties | {piece: by_id[id_] for id_, piece in certain.items() if claims[piece] == 1}


def _mentions(graph: _Graph) -> Iterator[tuple[int, int]]:
    """A metric of several tasks names the stage of the task that had its maximum."""
    for node in graph.order:
        box = graph.boxes.get(f"WholeStageCodegen ({node.whole_stage_codegen_id})")
        for metric in (*node.metrics, *(box.metrics if box else ())):
            if mention := _STAGE_OF_MAXIMUM.search(metric.value):
                read = _counted_by_reader(node, metric.name)
                piece = graph.reader_of(node) if read else graph.piece_of[node.node_id]
                if piece >= 0 and not (read and node.node_id in graph.reused):
                    yield piece, int(mention[1])


def _fits(graph: _Graph, piece: int, stage: StageData) -> bool:
    top = graph.nodes[piece]
    reads, writes = bool(graph.shuffles_into(piece)), _is_shuffle(top)
    if stage.status == "COMPLETE":
        return (
            reads == bool(stage.shuffle_read_records)
            and writes == bool(stage.shuffle_write_records)
            and _rows_read(graph, piece) in (None, stage.shuffle_read_records)
            and _total(top, "shuffle records written") in (None, stage.shuffle_write_records)
        )
    # An unfinished stage may not have read or written anything yet.
    return (
        (reads or not stage.shuffle_read_records)
        and (writes or not stage.shuffle_write_records)
        and _may_be_running(graph, piece)
    )


def _may_be_running(graph: _Graph, piece: int) -> bool:
    """AQE compiles a piece when it starts it, which is after the pieces below it have ended."""
    if not graph.adaptive:
        return True
    above = graph.reader_of(graph.nodes[piece])
    return _compiled(graph, piece) and not (above >= 0 and _compiled(graph, above))


def _compiled(graph: _Graph, piece: int) -> bool:
    return any(node.whole_stage_codegen_id is not None for node in graph.pieces[piece])


def _rows_read(graph: _Graph, piece: int) -> int | None:
    shuffles = graph.shuffles_into(piece)
    counts = [_total(n, "records read") for n in shuffles if n.node_id not in graph.reused]
    known = [count for count in counts if count is not None]
    return sum(known) if len(known) == len(shuffles) else None


def _total(node: NodeData, name: str) -> int | None:
    return next((_metric_total(m.value) for m in node.metrics if m.name == name), None)


def _describe_nodes(plan_text: str, nodes: Sequence[NodeData]) -> dict[int, str]:
    """Each operator's one-line description by node id, as older servers give only its name.

    The formatted plan has a numbered tree, and below it a block of fields for each number. The
    graph and the tree list the operators in the same order, top down.
    """
    tree, _, details = plan_text.partition("\n\n")
    lines = list(_tree_lines(tree))
    blocks = dict(_blocks(details))
    texts, at = {}, 0
    for node in nodes:
        name = node.node_name.strip()
        if "Subquery" in name:  # printed apart, so the two orders part here
            break
        while at < len(lines) and _is_left_out(lines[at][0]):
            at += 1
        if at == len(lines) or not lines[at][0].startswith(name):
            break
        title, number = lines[at]
        texts[node.node_id] = _one_line(name, title, blocks.get(number, {}))
        at += 1
    return texts


def _is_left_out(title: str) -> bool:
    return "QueryStage" in title or title.startswith("ReusedExchange")


def _tree_lines(tree: str) -> Iterator[tuple[str, str]]:
    for line in tree.partition("== Initial Plan ==")[0].splitlines():
        if found := _TREE_LINE.match(line):
            yield found[1], found[2]


def _blocks(details: str) -> Iterator[tuple[str, dict[str, str]]]:
    for block in details.split("\n\n"):
        title, *lines = block.strip().splitlines() or [""]
        if number := _BLOCK_TITLE.match(title):
            yield number[1], {found[1]: found[2] for found in map(_FIELD.match, lines) if found}


def _one_line(name: str, title: str, fields: Mapping[str, str]) -> str:
    if "Left keys" in fields:
        side = _BUILD_SIDE.search(title)
        join_type = fields.get("Join type") or title.removeprefix(name).strip().partition(" ")[0]
        parts = [fields["Left keys"], fields.get("Right keys", "[]"), join_type]
        return f"{name} {', '.join([*parts, side[0]] if side else parts)}"
    if "Functions" in fields:
        return f"{name}(keys={fields.get('Keys', '[]')}, functions={fields['Functions']})"
    if "Location" in fields:
        rest = ", ".join(f"{key}: {value}" for key, value in fields.items() if key != "Output")
        return f"File{name} {fields.get('Output', '[]')} {rest}"
    described = fields.get("Arguments") or fields.get("Condition") or fields.get("Output")
    return f"{name} {described}" if described else title
