"""The list of what PySpark code may do with a DataFrame if it is to be patched.

As for SQL, everything listed gives the same rows in whatever order and partitions they come.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable

from airflow_skew.lint.sql.safety import ORDERLESS_FUNCTIONS, SQL_KEYWORDS, words
from airflow_skew.patches.dataflow import Dataflow, reachable, receiver, text_of
from airflow_skew.patches.matching import short_name
from airflow_skew.spark.quoting import QUOTED

_READERS = words("table parquet orc csv json text load jdbc")
VIEW_MAKERS = words("createOrReplaceTempView createTempView createOrReplaceGlobalTempView")
_SOURCES = _READERS | words("range createDataFrame lit getOrCreate getActiveSession")
_ACTIONS = words("count collect show toPandas printSchema explain isEmpty")
_TAKE_SQL = words("sql expr selectExpr where filter")
_METHODS = words(
    """agg alias asc asc_nulls_first asc_nulls_last astype between broadcast cache checkpoint col
    column contains count_distinct countDistinct create_map crossJoin cube desc desc_nulls_first
    desc_nulls_last distinct drop dropna eqNullSafe exceptAll fill fillna getField getItem groupBy
    groupby hint ilike intersect isin isNotNull isNull join like localCheckpoint orderBy otherwise
    over partitionBy persist pivot rangeBetween repartition rlike rollup select sort
    sortWithinPartitions subtract toDF transform union unionAll unionByName unpersist when
    withColumn withColumnRenamed withColumns withColumnsRenamed writeTo"""
)
# Python's own, with which a job works out its arguments.
_PYTHON = words(
    """append dedent dict enumerate format get isoformat items keys len list print reduce sorted str
    strftime strip tuple values zip"""
)
_PYTHON_MODULES = words("argparse configparser datetime json logging os pathlib sys")
_LISTED = _METHODS | _SOURCES | _ACTIONS | VIEW_MAKERS | _TAKE_SQL | _PYTHON | ORDERLESS_FUNCTIONS
_CUTS_ROWS = re.compile(r"\b(limit|offset|tablesample|rows|transform)\b|\|>", re.I)


def upstream(flow: Dataflow, *nodes: ast.AST) -> set[ast.AST]:
    """All that the nodes' rows are made from, back to where they are read."""

    def step(node: ast.AST) -> Iterable[ast.AST]:
        name = library_call(flow, node)
        if name in _SOURCES or isinstance(node, ast.FormattedValue) or _is_python(flow, node):
            return ()
        if isinstance(node, ast.Call) and name == "sql":
            return [*node.args, *node.keywords]
        if name == "format" and (template := receiver(node)):
            return [template]
        return flow.inputs(node)

    return reachable(nodes, step)


def tables_read(flow: Dataflow, *nodes: ast.AST) -> frozenset[str]:
    calls = (node for node in upstream(flow, *nodes) if isinstance(node, ast.Call))
    names = [
        name for call in calls if library_call(flow, call) in _READERS for name in call.args[:1]
    ]
    return frozenset(short_name(text_of(n) or "") for n in reachable(names, flow.inputs)) - {""}


def downstream(flow: Dataflow, node: ast.AST) -> set[ast.AST]:
    """All that is made from the node's rows, up to where they are written or fetched."""

    def step(each: ast.AST) -> Iterable[ast.AST]:
        name, source = library_call(flow, each), receiver(each)
        is_grouped = source is not None and flow.called(source).lower() == "groupby"
        is_writer = isinstance(each, ast.Attribute) and each.attr in ("write", "columns", "schema")
        if is_writer or name == "writeTo" or (name in _ACTIONS and source and not is_grouped):
            return flow.users(each) if _is_function(flow, each) else ()
        if name in VIEW_MAKERS or _makes_view(flow, each):
            return flow.in_same_job(each, flow.calls("sql", "table"))
        return flow.users(each)

    return reachable([node], step)


def may_change(
    flow: Dataflow, node: ast.AST, *, with_inputs: bool, checked: Collection[ast.AST] = ()
) -> bool:
    """Whether all the code that a change at the node can reach is listed.

    :param with_inputs: False for a change that leaves its inputs as they were, as a hint does.
    :param checked: calls that are known to be safe otherwise.
    """
    later = downstream(flow, node)
    reached = upstream(flow, *later)
    if not with_inputs:
        reached = reached - upstream(flow, node) | later
    elif any(flow.called(each) in ("sql", "table") for each in reached):  # it may read a view
        makers = flow.calls(*VIEW_MAKERS) + [c for c in flow.calls("sql") if _makes_view(flow, c)]
        reached |= upstream(flow, *flow.in_same_job(node, makers))
    calls = (each for each in reached if isinstance(each, ast.Call) and each not in checked)
    uses_rdd = any(isinstance(each, ast.Attribute) and each.attr == "rdd" for each in reached)
    return not uses_rdd and all(_is_listed_call(flow, call) for call in calls)


def library_call(flow: Dataflow, node: ast.AST) -> str:
    """The function's name, unless it is the job's own, which may also be called `load`."""
    is_library = isinstance(node, ast.Call) and not flow.definitions(node.func)
    return flow.called(node) if is_library else ""


def _is_listed_call(flow: Dataflow, call: ast.Call) -> bool:
    if own := flow.definitions(call.func):  # whose insides are among the nodes, unless it is a UDF
        return not any("udf" in ast.unparse(d) for each in own for d in each.decorator_list)
    name = flow.called(call)
    if name == "transform":  # of a function that can be read
        return bool(
            call.args and (isinstance(call.args[0], ast.Lambda) or flow.values(call.args[0]))
        )
    if name in _TAKE_SQL:
        return all(map(_is_listed_sql, _texts(flow, call)))
    is_distinct = name in ("dropDuplicates", "drop_duplicates") and not (call.args or call.keywords)
    return name in _LISTED or is_distinct or _is_python(flow, call)


def _root(flow: Dataflow, node: ast.AST) -> str:
    """What a chain of calls starts from: `argparse`, for `parser.parse_args().day`."""
    for _ in range(50):
        if isinstance(node, ast.Name) and (imported := flow.import_of(node)):
            return imported
        if isinstance(node, ast.Name) and len(values := flow.values(node)) == 1:
            node = values[0]
        elif isinstance(node, (ast.Call, ast.Attribute, ast.Subscript)):
            node = node.func if isinstance(node, ast.Call) else node.value
        else:
            break
    return ""


def _is_python(flow: Dataflow, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _root(flow, node).partition(".")[0] in _PYTHON_MODULES


def _is_function(flow: Dataflow, node: ast.AST) -> bool:
    """`F.count(...)` makes a column, where `df.count()` is an action."""
    return _root(flow, node).startswith("pyspark.sql.functions")


def _texts(flow: Dataflow, call: ast.Call) -> list[str]:
    def step(node: ast.AST) -> Iterable[ast.AST]:
        is_text = library_call(flow, node) in ("", "format", "dedent", "strip", "split")
        return flow.inputs(node) if is_text and not isinstance(node, ast.FormattedValue) else ()

    return list(filter(None, map(text_of, reachable(call.args, step))))


def _makes_view(flow: Dataflow, node: ast.AST) -> bool:
    texts = _texts(flow, node) if isinstance(node, ast.Call) and flow.called(node) == "sql" else []
    return any(re.search(r"\b(create\b.*\bview|cache)\b", text, re.I | re.S) for text in texts)


def _is_listed_sql(text: str) -> bool:
    bare = re.sub(rf"--[^\n]*|/\*(?s:.*?)\*/|{QUOTED}", " ", text)
    is_ddl = re.match(r"\s*(create|drop|alter)\b", bare, re.I)
    if is_ddl and not re.search(r"\bselect\b", bare, re.I):
        return True
    names = set(re.findall(r"(\w+)\s*\(", bare.lower()))
    return names <= ORDERLESS_FUNCTIONS | SQL_KEYWORDS and not _CUTS_ROWS.search(bare)
