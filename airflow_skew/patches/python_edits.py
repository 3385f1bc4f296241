"""The smallest edits to PySpark code: a hint, one call of a remedy, or settings."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence, Sized
from itertools import pairwise, takewhile
from typing import Any

from airflow_skew.fixes.join_step import JoinStep
from airflow_skew.fixes.problem import HotKey, Problem, python_values
from airflow_skew.fixes.snippets import at_submission, python, python_settings
from airflow_skew.fixes.windows import RUNNING_FUNCTIONS
from airflow_skew.lint.source import Edit, Span
from airflow_skew.model import Fix
from airflow_skew.patches.dataflow import Dataflow, keywords, receiver, text_of
from airflow_skew.patches.matching import Change, SkewedOperator
from airflow_skew.patches.python_safety import (
    downstream,
    library_call,
    may_change,
    tables_read,
    upstream,
)
from airflow_skew.spark.joins import can_broadcast, can_split, join_type
from airflow_skew.spark.quoting import PLAIN_NAME
from airflow_skew.spark.versions import HINT_COLUMNS_SINCE

_SHIPPING = "# Ship it with the job: zip the airflow_skew folder and pass it to --py-files."
_STRATEGIES = {"salt": "salt", "broadcast_hot": "broadcast_hot", "route_around": "auto"}
_TOTALS = ("count", "sum", "min", "max", "avg", "mean")
_UP_TO_THE_ROW = (["unboundedPreceding", "currentRow"], ["unboundedPreceding", "0"])


def rewrite_call(flow: Dataflow, call: ast.Call, operator: SkewedOperator, fix: Fix) -> Change:
    name, edits = flow.called(call), []
    is_plain = not any(isinstance(a, ast.Starred) for a in call.args) and "**" not in keywords(call)
    if not is_plain or not flow.runs_once(call):  # a helper's other callers have other data
        return []
    if name == "over":
        edits = _window(flow, call, operator) if fix.kind == "two_phase" else []
    elif may_change(flow, call, with_inputs=fix.kind in _STRATEGIES):
        edit = {"join": _join, "repartition": _repartition}.get(name)
        edits = edit(flow, call, operator, fix) if edit else []
    return [(flow.file_of(call), edit) for edit in edits]


def join_arguments(flow: Dataflow, call: ast.Call) -> tuple[ast.expr | None, str | None]:
    """Its `on`, and its type where the code spells it."""
    given = dict(zip(("other", "on", "how"), call.args, strict=False)) | keywords(call)
    how = text_of(flow.resolved(given["how"])) if "how" in given else "inner"
    return given.get("on"), join_type(how)


def _join(flow: Dataflow, call: ast.Call, operator: SkewedOperator, fix: Fix) -> list[Edit]:
    join, left = operator.problem.join, receiver(call)
    if join is None or left is None or not call.args:
        return []
    skewed, other = (left, call.args[0]) if join.side == "left" else (call.args[0], left)
    edits = []
    # The job's own shuffle would stay as skewed as it is.
    if operator.problem.by_user and not (edits := _without_repartition(flow, skewed, call)):
        return []
    if fix.kind == "drop_repartition":
        return edits
    cure = []
    if fix.kind in _STRATEGIES:
        cure = _skew_join(flow, call, operator.problem, join, _STRATEGIES[fix.kind])
    elif fix.kind == "broadcast" and can_broadcast(join.how, join.other_side):
        is_other = operator.may_be(join.other_side, tables_read(flow, other))
        cure = _broadcast(flow, call, other) if is_other else []
    return edits + cure if cure else []


def _broadcast(flow: Dataflow, call: ast.Call, small: ast.expr) -> list[Edit]:
    if small is receiver(call):
        return [Edit.insertion(_name_span(flow, call).start, 'hint("broadcast").')]
    is_primary = isinstance(small, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
    return [Edit.insertion(flow.span(small).end, '.hint("broadcast")')] if is_primary else []


def _skew_join(
    flow: Dataflow, call: ast.Call, problem: Problem, join: JoinStep, strategy: str
) -> list[Edit]:
    on, how = join_arguments(flow, call)
    on = on and flow.resolved(on)
    names = [text_of(flow.resolved(part)) for part in getattr(on, "elts", [on])] if on else [None]
    if not all(names) or _names_a_frame(flow, call):
        return []
    # The join as written decides what can be salted: Spark may have planned a narrower one.
    if strategy == "salt" and not can_split(how, join.side):
        strategy = "isolate"
    options: dict[str, object] = {"strategy": strategy, "side": join.side}
    if values := _hot_keys(problem, names):
        options["hot_keys"] = {hot.value: hot.factor for hot in values if hot.kind != "null"}
    last = max(flow.span(argument).end for argument in (*call.args, *call.keywords))
    text, name = flow.file_of(call).text, _name_span(flow, call)
    if text[name.end] != "(" or text[last : flow.span(call).end].count(")") > 1:
        return []  # an argument in brackets of its own
    space = "" if text[name.end + 1].isspace() else " "
    return [
        *_import(flow, call, "skew_join"),
        Edit(Span(name.start, name.end + 1), f"transform(skew_join,{space}"),
        Edit.insertion(last, _keywords(options)),
    ]


def _hot_keys(problem: Problem, key: Sized) -> Sequence[HotKey]:
    """The hot values, if they can be written for the code's key. Else a remedy finds them."""
    listed = python_values(problem.values)
    is_plain = listed and all(type(value) in (int, str, type(None)) for value in listed)
    return problem.values if is_plain and len(key) == 1 else ()


def _names_a_frame(flow: Dataflow, join: ast.Call) -> bool:
    """`users.name` and "u.name" lead back through a plain join, but not through a remedy."""
    before = upstream(flow, join)
    aliases = [text_of(a.args[0]) for a in flow.calls("alias") if a in before and a.args]
    for node in upstream(flow, *downstream(flow, join)):
        if any(f"{alias}." in (text_of(node) or "") for alias in aliases):
            return True
        parent = flow.parent(node)
        is_column = isinstance(node, ast.Subscript) or (
            isinstance(node, ast.Attribute)
            and node.attr not in ("write", "na")
            and getattr(parent, "func", None) is not node
        )
        if is_column and node not in before and before.intersection(flow.values(node.value)):  # type: ignore[attr-defined]
            return True
    return False


def _without_repartition(flow: Dataflow, rows: ast.expr, join: ast.Call) -> list[Edit]:
    before = upstream(flow, rows)
    calls = [call for call in flow.calls("repartition") if call in before]
    if len(calls) != 1 or flow.file_of(calls[0]) is not flow.file_of(join):
        return []
    [call], source = calls, receiver(calls[0])
    if source is None or not may_change(flow, call, with_inputs=False):
        return []
    span = Span(flow.span(source).end, flow.span(call).end)
    gap = flow.file_of(call).text[span.start : _name_span(flow, call).start]
    return [Edit(span, "")] if flow.runs_once(call) and not set(gap) & set("#)") else []


def _repartition(flow: Dataflow, call: ast.Call, operator: SkewedOperator, fix: Fix) -> list[Edit]:
    whole, problem = Span(_name_span(flow, call).start, flow.span(call).end), operator.problem
    first = flow.resolved(call.args[0]) if call.args else None
    has_count = isinstance(first, ast.Constant) and isinstance(first.value, int)
    names = _plain_names(flow, call.args[has_count:])
    if call.keywords or not names or "#" in flow.file_of(call).text[whole.start : whole.end]:
        return []
    if fix.kind == "repartition":
        count = ast.unparse(call.args[0]) if has_count else problem.partitions
        return [Edit(whole, f"repartition({count})")]
    if fix.kind == "rebalance" and problem.conf.version >= HINT_COLUMNS_SINCE:
        return [Edit(whole, f"hint({', '.join(map(python, ['rebalance', *names]))})")]
    return []


def window_steps(flow: Dataflow, over: ast.Call) -> list[ast.Call]:
    """The calls that make up the window, last first. Empty unless they lead back to `Window`."""
    steps, node = [], flow.resolved(over.args[0]) if over.args else None
    while isinstance(node, ast.Call) and (source := receiver(node)):
        steps.append(node)
        node = flow.resolved(source)
    if isinstance(node, ast.Call):  # Window().partitionBy(...)
        node = node.func
    return steps if flow.name_of(node) == "Window" else []


def _window(flow: Dataflow, over: ast.Call, operator: SkewedOperator) -> list[Edit]:
    """For a chain of `withColumn("name", function(column).over(window))` on one window.

    Rows that tie stay in one piece and meet in the order that they had, so row_number may be used.
    """
    steps = window_steps(flow, over)
    uses = [each for each in flow.calls("over") if set(window_steps(flow, each)) & set(steps)]
    spec, chain = _window_spec(flow, steps), _chain(flow, uses)
    if spec is None or not chain or operator.problem.by_user:
        return []
    if any(window_steps(flow, each) != steps for each in uses):
        return []  # another window on the same key would keep the skew
    functions = [receiver(adding.args[1]) or adding for adding in chain]
    known = RUNNING_FUNCTIONS if "order_by" in spec else _TOTALS
    texts = [_function_sql(flow, function, known) for function in functions]
    calls = dict(zip((text_of(adding.args[0]) or "" for adding in chain), texts, strict=True))
    # The remedy adds columns: it neither replaces one nor reads one of its own.
    named = [(text_of(node) or "").lower() for node in upstream(flow, chain[-1])]
    whole = Span(_name_span(flow, chain[0]).start, flow.span(chain[-1]).end)
    if not all(name and sql and named.count(name.lower()) == 1 for name, sql in calls.items()):
        return []
    if "#" in flow.file_of(over).text[whole.start : whole.end] or _names_a_frame(flow, chain[-1]):
        return []
    if not may_change(flow, chain[0], with_inputs=True, checked=[*functions, *steps]):
        return []
    if values := _hot_keys(operator.problem, spec["by"]):
        spec["hot_keys"] = [hot.value for hot in values]
    text = (
        f"transform(two_phase_window, {python(spec.pop('by'))}, {python(calls)}{_keywords(spec)})"
    )
    return [*_import(flow, over, "two_phase_window"), Edit(whole, text)]


def _chain(flow: Dataflow, uses: Sequence[ast.Call]) -> list[ast.Call]:
    """The withColumn calls around them, if each is made straight on the one before."""
    parents = (flow.parent(each) for each in sorted(uses, key=flow.span))
    chain = [p for p in parents if isinstance(p, ast.Call) and flow.called(p) == "withColumn"]
    is_unbroken = all(receiver(later) is earlier for earlier, later in pairwise(chain))
    is_whole = len(chain) == len(uses) and all(len(each.args) == 2 for each in chain)
    return chain if is_unbroken and is_whole else []


def _window_spec(flow: Dataflow, steps: Sequence[ast.Call]) -> dict[str, Any] | None:
    """As two_phase_window takes it."""
    arguments = {flow.called(step): step.args for step in steps}
    if not steps or len(arguments) < len(steps) or any(step.keywords for step in steps):
        return None
    by = _plain_names(flow, arguments.pop("partitionBy", []))
    order = _plain_names(flow, arguments.pop("orderBy", []), ordered=True)
    spec: dict[str, Any] = {"by": by, "order_by": order} if order else {"by": by}
    for frame in ("rows", "range"):
        ends = [
            flow.name_of(end) or ast.unparse(end) for end in arguments.get(f"{frame}Between", ())
        ]
        if order and ends in _UP_TO_THE_ROW and "frame" not in spec:
            spec["frame"] = frame
            del arguments[f"{frame}Between"]
    return None if arguments or by is None or order is None else spec


def _function_sql(flow: Dataflow, function: ast.expr, known: Sequence[str]) -> str | None:
    if not isinstance(function, ast.Call) or library_call(flow, function) not in known:
        return None
    written = [ast.unparse(argument).rpartition(".")[2] for argument in function.args]
    is_every_row = flow.called(function) == "count" and written in (["'*'"], ["lit(1)"])
    columns = ["*"] if is_every_row else _plain_names(flow, function.args)
    if columns is None or function.keywords:
        return None
    return f"{flow.called(function)}({', '.join(columns)})"


def _plain_names(
    flow: Dataflow, nodes: Sequence[ast.expr], *, ordered: bool = False
) -> list[str] | None:
    """From "a", col("a"), a list of them, and in a sort order desc("a") or col("a").desc()."""
    names = []
    for node in map(flow.resolved, nodes):
        inner, suffix = None, ""
        if isinstance(node, (ast.List, ast.Tuple)):
            inner = node.elts
        elif isinstance(node, ast.Starred):
            inner = [node.value]
        elif isinstance(node, ast.Call) and flow.called(node) == "col":
            inner = node.args
        elif isinstance(node, ast.Call) and ordered and flow.called(node) in ("asc", "desc"):
            inner, suffix = node.args or [receiver(node) or node], " " + flow.called(node).upper()
        found = (
            [text_of(node) or ""]
            if inner is None
            else _plain_names(flow, inner, ordered=ordered and not suffix)
        )
        if found is None or (inner is None and not PLAIN_NAME.fullmatch(found[0])):
            return None
        names += [name + suffix for name in found]
    return names


def set_conf(flow: Dataflow, call: ast.Call, conf: Mapping[str, str]) -> Change:
    """Where the job already sets them, or else where its session is made."""
    missing, change = dict(conf), []
    for key in flow.in_same_job(call, (node for node in flow.nodes if text_of(node) in conf)):
        name, holder = text_of(key) or "", flow.parent(key)
        if holder and flow.called(holder) == "get":
            continue
        if (value := _value_beside(flow, holder, key)) is None:
            return []
        missing.pop(name, None)
        change.append((flow.file_of(value), Edit(flow.span(value), python(conf[name]))))
    if not missing:
        return change
    built = flow.in_same_job(call, filter(_builds_session, flow.calls("getOrCreate")))
    nearby = [each for each in built if flow.file_of(each) is flow.file_of(call)] or built
    if len(nearby) == 1:
        file = flow.file_of(nearby[0])
        return [*change, *((file, edit) for edit in _configured(flow, nearby[0], missing))]
    edit = _set_before(flow, call, missing)
    return [*change, (flow.file_of(call), edit)] if edit else []


def _value_beside(flow: Dataflow, holder: ast.AST | None, key: ast.AST) -> ast.expr | None:
    if isinstance(holder, ast.Dict):
        return next((v for k, v in zip(holder.keys, holder.values, strict=True) if k is key), None)
    if isinstance(holder, ast.Call) and flow.called(holder) in ("config", "set"):
        return holder.args[1] if holder.args[:-1] == [key] else None
    return holder.elts[1] if isinstance(holder, ast.Tuple) and holder.elts[:-1] == [key] else None


def _builds_session(call: ast.Call) -> bool:
    names = (getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(call))
    return "builder" in names


def _configured(flow: Dataflow, session: ast.Call, conf: Mapping[str, str]) -> list[Edit]:
    """Several settings take a line each: laid out as getOrCreate()'s is, or else in brackets."""
    file, span = flow.file_of(session), flow.span(session)
    dot = file.text.rindex(".", 0, flow.span(session.func).end)
    gap = file.text[flow.span(receiver(session) or session).end : dot]
    if gap.strip() not in ("", "\\"):  # a comment or a bracket
        gap = file.line_break(dot) if ")" not in gap else ""
    calls = [f".config({python(key)}, {python(value)})" for key, value in conf.items()]
    if len(calls) == 1 or session.lineno != session.end_lineno:
        return [Edit.insertion(dot, "".join(call + gap for call in calls))]
    outer = file.line_break(span.start)
    inner = outer + ("\t" if outer.endswith("\t") else "    ")
    return [
        Edit.insertion(span.start, "(" + inner),
        Edit.insertion(dot, inner + "".join(call + inner for call in calls)),
        Edit.insertion(span.end, outer + ")"),
    ]


def _set_before(flow: Dataflow, call: ast.Call, conf: Mapping[str, str]) -> Edit | None:
    """In a notebook, or in a function that is handed its session."""
    statement = next(node for node in flow.ancestors(call) if isinstance(node, ast.stmt))
    scope, file, start = flow.scope_of(call), flow.file_of(call), flow.span(statement).start
    has_session = any(
        getattr(node, "id", getattr(node, "arg", "")) == "spark"
        and isinstance(node, (ast.Name, ast.arg))
        and node.lineno <= call.lineno
        and flow.scope_of(node) is scope
        for node in ast.walk(scope)
    )
    is_alone = not file.plain[file.line_start(statement.lineno) : start].strip()
    is_simple = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return))
    if not (has_session and is_alone and is_simple) or at_submission(conf):
        return None
    lines = python_settings(conf).splitlines()
    return Edit.insertion(start, "".join(line + file.line_break(start) for line in lines))


def _import(flow: Dataflow, call: ast.Call, name: str) -> list[Edit]:
    """After the imports that open the file, or else before its first statement."""
    file, body = flow.file_of(call), flow.module_of(call).body
    above = (statement for statement in body if (statement.end_lineno or 0) < call.lineno)
    if opening := list(takewhile(_is_import_or_text, above)):
        line = (opening[-1].end_lineno or 0) + 1
    else:
        line = min(node.lineno for node in (body[0], *getattr(body[0], "decorator_list", ())))
    lines = (_SHIPPING, f"from airflow_skew.remedies import {name}")
    return [Edit.insertion(file.line_start(line), "".join(each + file.newline for each in lines))]


def _is_import_or_text(statement: ast.stmt) -> bool:
    is_text = text_of(getattr(statement, "value", None)) is not None
    return is_text or isinstance(statement, (ast.Import, ast.ImportFrom))


def _name_span(flow: Dataflow, call: ast.Call) -> Span:
    end = flow.span(call.func).end
    return Span(end - len(flow.called(call)), end)


def _keywords(options: dict[str, object]) -> str:
    return "".join(f", {name}={python(value)}" for name, value in options.items())
