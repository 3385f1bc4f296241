"""The places in PySpark code that could have made an operator: calls, and SQL in strings."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePath

from airflow_skew.lint.source import Edit, SourceFile
from airflow_skew.lint.sql.context import StatementContext
from airflow_skew.lint.sql.templates import mask_templates
from airflow_skew.patches.dataflow import Dataflow, keywords, reachable, receiver, text_of
from airflow_skew.patches.matching import Change, CodeSite, SkewedOperator, column_names, short_name
from airflow_skew.patches.python_edits import join_arguments, rewrite_call, set_conf, window_steps
from airflow_skew.patches.python_safety import (
    VIEW_MAKERS,
    library_call,
    may_change,
    tables_read,
    upstream,
)
from airflow_skew.patches.sql import SqlFile, sql_sites, statements_of
from airflow_skew.spark.versions import Version

_METHODS = {
    "join": ("join", "crossJoin"),
    "window": ("over",),
    "aggregate": ("groupBy", "groupby"),
    "repartition": ("repartition", "repartitionByRange", "coalesce"),
    "explode": ("explode", "explode_outer", "posexplode", "posexplode_outer"),
}
_IN_EXPRESSION = {
    "window": re.compile(r"\bover\s*\(\s*(partition\s+by(?P<by>.+?)(order\s+by|\)))?", re.I | re.S),
    "explode": re.compile(r"\b((pos)?explode|inline)(_outer)?\s*\(", re.I),
}
_CALL_SITE = re.compile(r"(\w+) at (.+):(\d+)")
# A comment, or one piece of a string that may be written as several in a row.
_PIECE = re.compile(
    r"""#[^\n]*|(?P<prefix>[a-zA-Z]{0,2})(?P<quote>\"\"\"|'''|"|')(?P<body>(?:\\.|.)*?)(?P=quote)""",
    re.S,
)
# The same length, so that every offset stays.
_UNESCAPED = {"\\n": " \n", "\\t": "  ", "\\\n": "  ", "\\'": " '", '\\"': ' "'}


class PythonCode:
    def __init__(self, files: Iterable[SourceFile], version: Version) -> None:
        self._flow = Dataflow(files)
        self._version = version

    def sites(self, operator: SkewedOperator) -> Iterator[CodeSite]:
        flow, actions = self._flow, self._calls_at(operator.place.call_site or "")
        if operator.problem.is_rdd:  # Spark logs the line of an RDD's own call
            yield from (replace(self._site(call, None), ran=True) for call in actions)
            return
        ran = upstream(flow, *actions)
        for call in flow.calls(*_METHODS.get(operator.operation, ())):
            if library_call(flow, call) and (site := self._call_site(call)):
                rewrite = partial(rewrite_call, flow, call, operator)
                configure = partial(self._configure, call)
                yield replace(site, ran=call in ran, rewrite=rewrite, configure=configure)
        yield from self._expression_sites(operator.operation)
        yield from sql_sites([replace(q, ran=q.call in ran) for q in self._queries], operator)

    def _expression_sites(self, operation: str) -> Iterator[CodeSite]:
        """A window or an explode that is written as SQL, in selectExpr or expr."""
        flow, pattern = self._flow, _IN_EXPRESSION.get(operation)
        calls = flow.calls("selectExpr", "expr")
        for call, text in ((each, part) for each in calls for part in each.args):
            if pattern and (found := pattern.search(text_of(text) or "")):
                keys = column_names(found["by"] or "") if operation == "window" else None
                around = [above for above in flow.ancestors(text) if isinstance(above, ast.Call)]
                tables = tables_read(flow, *around[:2])
                yield CodeSite(flow.file_of(call), flow.span(text).start, keys, tables)

    def _configure(self, call: ast.Call, conf: Mapping[str, str]) -> Change:
        function = receiver(call) if self._flow.called(call) == "over" else None
        checked = [function] if function else []
        is_safe = may_change(self._flow, call, with_inputs=True, checked=checked)
        return set_conf(self._flow, call, conf) if is_safe else []

    def _calls_at(self, call_site: str) -> list[ast.Call]:
        if not (found := _CALL_SITE.fullmatch(call_site)):
            return []
        return [
            call
            for call in self._flow.calls(found[1])
            if call.lineno <= int(found[3]) <= (call.end_lineno or 0)
            if PurePath(self._flow.file_of(call).name).name == PurePath(found[2]).name
        ]

    def _call_site(self, call: ast.Call) -> CodeSite | None:
        flow, name, source = self._flow, self._flow.called(call), receiver(call)
        if any(isinstance(above, ast.JoinedStr) for above in flow.ancestors(call)):
            return None
        if name == "over":
            return self._window_site(call)
        if name in _METHODS["explode"] or name == "crossJoin":
            return self._site(call, None)
        if source is None or text_of(source) is not None:
            return None  # ", ".join
        if flow.name_of(source) in ("path", "functions"):
            return None  # os.path.join and F.coalesce
        if name != "join":
            return self._site(call, self._columns(call.args))
        on, how = join_arguments(flow, call)
        return replace(self._site(call, self._columns([on]) if on else None), how=how)

    def _window_site(self, over: ast.Call) -> CodeSite:
        """It is shown where the key is written, which may be far from where the window is used."""
        flow, steps = self._flow, window_steps(self._flow, over)
        partition = next((step for step in steps if flow.called(step) == "partitionBy"), None)
        keys = frozenset[str]() if steps else None
        if partition and not all(flow.called(part) == "lit" for part in partition.args):
            keys = self._columns(partition.args)

        def until_added(node: ast.AST) -> Iterable[ast.AST]:
            is_added = flow.called(node) in ("withColumn", "withColumns", "select")
            return () if is_added else flow.users(node)

        site = self._site(partition or (steps[-1] if steps else over), keys)
        tables = tables_read(flow, *reachable([over], until_added))
        function = flow.called(receiver(over) or over).lower()
        return replace(site, tables=tables, functions=frozenset([function]))

    def _site(self, call: ast.Call, keys: frozenset[str] | None) -> CodeSite:
        # A chain's every call starts on its first line, so take the end of the method's name.
        flow, rows = self._flow, [call]
        if flow.called(call) in _METHODS["explode"]:
            rows = [node for node in flow.ancestors(call) if isinstance(node, ast.Call)][:2]
        offset = flow.span(call.func).end - 1
        return CodeSite(flow.file_of(call), offset, keys, tables_read(flow, *rows))

    def _columns(self, nodes: Sequence[ast.expr]) -> frozenset[str] | None:
        flow, names = self._flow, set[str]()

        def step(node: ast.AST) -> Iterable[ast.AST]:
            if isinstance(node, ast.Call):
                arguments = () if flow.called(node) in ("cast", "lit", "alias") else node.args
                return filter(None, [receiver(node), *arguments])
            if isinstance(node, ast.Attribute) and not flow.values(node):
                names.add(node.attr.lower())  # orders.user_id
                return ()
            if isinstance(node, ast.Subscript):
                return [node.slice]
            if text := text_of(node):
                is_spaced_name = re.fullmatch(r"\w+( \w+)+", text)
                names.update([text.lower()] if is_spaced_name else column_names(text))
            return flow.inputs(node)

        reachable(nodes, step)
        return frozenset(names) or None

    @cached_property
    def _queries(self) -> list[_SqlString]:
        """Each string that reaches spark.sql(), or an operator's `sql`."""
        flow = self._flow

        def step(node: ast.AST) -> Iterable[ast.AST]:
            name = library_call(flow, node)
            if isinstance(node, ast.Call) and name in ("format", "strip", "split", "dedent"):
                return node.args if name == "dedent" else [receiver(node) or node]
            if isinstance(node, ast.BinOp):
                return [node.left, node.right]
            return node.elts if isinstance(node, (ast.List, ast.Tuple)) else flow.values(node)

        found = {}
        for call in flow.calls(*flow.calls_by_name):
            given = call.args[:1] if flow.called(call) == "sql" else [keywords(call).get("sql")]
            nodes = reachable(filter(None, given), step)
            # Where text is added to it, what is read here is not the whole statement.
            is_whole = not any(
                isinstance(flow.parent(n), (ast.BinOp, ast.AugAssign)) for n in nodes
            )
            for node in nodes:
                if isinstance(node, ast.JoinedStr) or text_of(node):
                    found[node] = self._read_string(call, node, is_whole and node not in found)
        return sorted(found.values(), key=lambda query: query.pieces[0].start())

    def _read_string(self, call: ast.Call, node: ast.AST, is_whole: bool) -> _SqlString:
        """In place: the rest of its file is blanked."""
        file, (start, end) = self._flow.file_of(node), self._flow.span(node)
        pieces = [piece for piece in _PIECE.finditer(file.plain, start, end) if piece["quote"]]
        text = ""
        for piece in pieces:
            body = piece["body"]
            if "r" not in piece["prefix"].lower():
                body = re.sub(r"\\.", lambda e: _UNESCAPED.get(e[0], e[0]), body, flags=re.S)
            text = text.ljust(piece.start("body")) + body
        statements = statements_of(file, mask_templates(text, in_python=True), self._version)
        return _SqlString(statements, flow=self._flow, call=call, pieces=pieces, is_whole=is_whole)


@dataclass(frozen=True, eq=False, kw_only=True)
class _SqlString(SqlFile):
    flow: Dataflow
    call: ast.Call
    pieces: Sequence[re.Match[str]]
    is_whole: bool

    def tables_in(self, name: str) -> frozenset[str]:
        """For a temporary view, the tables of its DataFrame."""
        flow = self.flow
        makers = flow.in_same_job(self.call, flow.calls(*VIEW_MAKERS))
        named = [call for call in makers if name in [(text_of(a) or "").lower() for a in call.args]]
        return tables_read(flow, *named) or frozenset([short_name(name)])

    def configure(
        self, context: StatementContext, is_logged: bool, conf: Mapping[str, str]
    ) -> Change:
        if self.flow.called(self.call) == "sql":
            return set_conf(self.flow, self.call, conf) if self._is_safe() else []
        edits = [edit for _, edit in super().configure(context, is_logged, conf)]
        return self.rewrite(context, edits)

    def rewrite(self, context: StatementContext, edits: Sequence[Edit]) -> Change:
        # A query with placeholders that runs several times may read other tables each time.
        varies = context.script.masked.placeholders and not self.flow.runs_once(self.call)
        if varies or not self._is_safe():
            return []
        change: Change = []
        for span, text in edits:
            inside = [p for p in self.pieces if p.start("body") <= span.start <= p.end("body")]
            if not inside or span.end > inside[0].end("body") or re.search(r"[\\{}]", text):
                return []
            if len(inside[0]["quote"]) == 1:
                if "--" in text:  # on one line, it would hide the rest
                    return []
                text = re.sub(r"\s*[\r\n]\s*", " ", text)
            if any(piece["quote"] in text for piece in self.pieces):
                return []
            change.append((context.file, Edit(span, text)))
        return change

    def _is_safe(self) -> bool:
        if not self.is_whole or self.flow.called(self.call) != "sql":
            return self.is_whole
        return may_change(self.flow, self.call, with_inputs=True, checked=[self.call])
