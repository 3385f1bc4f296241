"""Where the values in a job's Python files come from and go to. The code is never run.

Names are followed through assignments, loops, and the arguments and results of the job's own
functions. Where that is ambiguous, every possibility is kept.
"""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath
from typing import TypeVar

from asttokens import ASTText

from airflow_skew.lint.source import SourceFile, Span

_Node = TypeVar("_Node", bound=ast.AST)
_Definition = ast.FunctionDef | ast.ClassDef
_Binding = tuple[ast.AST, ast.expr]  # a statement, and the value that it gives a name
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.Lambda)


class Dataflow:
    def __init__(self, files: Iterable[SourceFile]) -> None:
        self._files = {module: file for file in files if (module := parse(file))}
        self._texts: dict[ast.AST, ASTText] = {}
        self._modules = {node: module for module in self._files for node in ast.walk(module)}
        self.nodes = list(self._modules)
        self._parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self._imports = {module: dict(_imports(module)) for module in self._files}
        self._jobs: dict[ast.AST, set[ast.AST]] = {}
        self._by_name: dict[str, list[ast.AST]] = defaultdict(list)
        for module, file in self._files.items():
            path = PurePath(file.name)
            self._by_name[path.parent.name if path.stem == "__init__" else path.stem].append(module)
        self.calls_by_name: dict[str, list[ast.Call]] = defaultdict(list)
        self._definitions: dict[str, list[_Definition]] = defaultdict(list)
        self._users: dict[ast.AST, list[ast.AST]] = defaultdict(list)
        self._searched: set[ast.AST] = set()
        self._values: dict[ast.AST, list[ast.expr]] = {}
        # By function and name; `self.x` is the whole file's.
        self._bindings: dict[tuple[ast.AST, str], list[_Binding]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.Call):
                self.calls_by_name[self.called(node)].append(node)
            elif isinstance(node, _Definition):
                self._definitions[node.name].append(node)
            for target, value in _assignments(node):
                is_name = isinstance(target, ast.Name)
                scope = self.scope_of(node) if is_name else self.module_of(node)
                self._bindings[scope, ast.unparse(target)].append((node, value))

    def calls(self, *names: str) -> list[ast.Call]:
        """The calls of functions with these last names."""
        return [call for name in names for call in self.calls_by_name.get(name, ())]

    def called(self, node: ast.AST) -> str:
        """The last name of a call's function: `join`, from `a.b.join(c)`; `sum` for its alias."""
        return self.name_of(node.func) if isinstance(node, ast.Call) else ""

    def name_of(self, node: ast.AST | None) -> str:
        if isinstance(node, ast.Name):
            return (self.import_of(node) or node.id).rpartition(".")[2]
        return node.attr if isinstance(node, ast.Attribute) else ""

    def import_of(self, name: ast.Name) -> str | None:
        return self._imports[self.module_of(name)].get(name.id)

    def in_same_job(self, node: ast.AST, others: Iterable[_Node]) -> list[_Node]:
        return [other for other in others if self.module_of(other) in self._job_of(node)]

    def _job_of(self, node: ast.AST) -> set[ast.AST]:
        """The files that can run together with the node's: a folder may hold many jobs."""
        module = self.module_of(node)
        if module not in self._jobs:
            self._jobs[module] = set().union(*(c for c in self._import_closures if module in c))
        return self._jobs[module]

    @cached_property
    def _import_closures(self) -> list[set[ast.AST]]:
        """For each file, itself and the files that it imports, going by their last names."""
        imported: dict[ast.AST, set[ast.AST]] = {
            module: {each for path in imports.values() for each in self._named_in(path)}
            for module, imports in self._imports.items()
        }
        return [reachable([module], imported.__getitem__) for module in self._files]

    def _named_in(self, path: str) -> list[ast.AST]:
        names = () if is_library(path) else path.split(".")
        return [module for name in names for module in self._by_name.get(name, ())]

    def definitions(self, function: ast.AST) -> list[_Definition]:
        """The job's own functions and classes that a name or an attribute may mean."""
        found = self._definitions.get(self.name_of(function), [])
        owner = function.value if isinstance(function, ast.Attribute) else function
        if found and isinstance(owner, ast.Name) and (path := self.import_of(owner)):
            named = [each for each in found if self.module_of(each) in self._named_in(path)]
            return [] if is_library(path) else named or self.in_same_job(function, found)
        is_method = isinstance(function, ast.Attribute)
        found = [each for each in found if isinstance(self.parent(each), ast.ClassDef) == is_method]
        nearby = [each for each in found if self.module_of(each) is self.module_of(function)]
        return nearby or self.in_same_job(function, found)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def scope_of(self, node: ast.AST) -> ast.AST:
        return next(a for a in self.ancestors(node) if isinstance(a, (ast.FunctionDef, ast.Module)))

    def module_of(self, node: ast.AST) -> ast.Module:
        return self._modules[node]

    def file_of(self, node: ast.AST) -> SourceFile:
        return self._files[self.module_of(node)]

    def span(self, node: ast.AST) -> Span:
        file, module = self.file_of(node), self.module_of(node)
        if module not in self._texts:
            self._texts[module] = ASTText(_parsable(file), module)
        ends = self._texts[module].get_text_positions(node, padded=False)
        return Span(*(file.line_start(line) + column for line, column in ends))

    def runs_once(self, node: ast.AST, depth: int = 0) -> bool:
        """False in a loop, and in a function that is called from several places."""
        if depth > 10 or any(isinstance(above, _LOOPS) for above in self.ancestors(node)):
            return False
        scope = self.scope_of(node)
        callers = list(self._callers(scope)) if isinstance(scope, ast.FunctionDef) else []
        return len(callers) <= 1 and all(self.runs_once(call, depth + 1) for call, _ in callers)

    def values(self, node: ast.AST) -> list[ast.expr]:
        """What a name, or a call of one of the job's own functions, may stand for."""
        if node not in self._values:
            self._values[node] = self._find_values(node)
        return self._values[node]

    def _find_values(self, node: ast.AST) -> list[ast.expr]:
        if isinstance(node, ast.Call):
            return self._results(node.func)
        if isinstance(node, ast.Attribute):  # self.orders, or a constant of another module
            if not isinstance(node.value, ast.Name):
                return []
            if path := self.import_of(node.value):
                return self._constant(node, path)
            return self._assigned(self.module_of(node), ast.unparse(node))
        if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Load):
            return []
        scope: ast.AST = node
        while not isinstance(scope, ast.Module):
            scope = self.scope_of(scope)
            if found := self._local_values(node, scope):
                return found
        return self._constant(node, self.import_of(node) or "") or self._results(node)

    def resolved(self, node: ast.expr) -> ast.expr:
        """The one expression that a name stands for, or else the name."""
        for _ in range(10):
            found = self.values(node) if isinstance(node, (ast.Name, ast.Attribute)) else []
            if len(found) != 1:
                break
            node = found[0]
        return node

    def inputs(self, node: ast.AST) -> list[ast.AST]:
        return [*ast.iter_child_nodes(node), *self.values(node)]

    def users(self, node: ast.AST) -> list[ast.AST]:
        """The expressions that take it as an input."""
        for module in self._job_of(node) - self._searched:
            self._searched.add(module)
            for user in ast.walk(module):
                if isinstance(user, (ast.expr, ast.keyword)):
                    for source in self.inputs(user):
                        self._users[source].append(user)
        return self._users[node]

    def _assigned(self, scope: ast.AST, name: str) -> list[ast.expr]:
        return [value for _, value in self._bindings.get((scope, name), ())]

    def _constant(self, node: ast.Name | ast.Attribute, path: str) -> list[ast.expr]:
        return [v for m in self._named_in(path) for v in self._assigned(m, self.name_of(node))]

    def _local_values(self, name: ast.Name, scope: ast.AST) -> list[ast.expr]:
        bindings = self._bindings.get((scope, name.id), [])
        above = set(self.ancestors(name))
        if scope is not self.scope_of(name) or any(isinstance(node, _LOOPS) for node in above):
            return [value for _, value in bindings] + self._arguments(name.id, scope)
        found = []
        for statement, value in sorted(bindings, key=lambda b: _end(b[1]), reverse=True):
            if _end(value) <= (name.lineno, name.col_offset):
                found.append(value)
                if isinstance(statement, ast.Assign) and self.parent(statement) is scope:
                    return found  # it always runs, so it hides the earlier ones
        return found + self._arguments(name.id, scope)

    def _arguments(self, name: str, function: ast.AST) -> list[ast.expr]:
        if not isinstance(function, ast.FunctionDef):
            return []
        names = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
        defaults = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
        if name not in (*names, *(each.arg for each in function.args.kwonlyargs)):
            return []
        given = (
            defaults | dict(zip(names, positional, strict=False)) | keywords(call)
            for call, positional in self._callers(function)
        )
        return [arguments[name] for arguments in given if name in arguments]

    def _callers(self, function: ast.FunctionDef) -> Iterator[tuple[ast.Call, list[ast.expr]]]:
        owner = self.parent(function)
        meant = (
            owner if function.name == "__init__" and isinstance(owner, ast.ClassDef) else function
        )
        for call in self.calls(meant.name):
            if meant in self.definitions(call.func):
                yield call, call.args
        for call in self.calls("transform"):
            if call.args and (rows := receiver(call)) and meant in self.definitions(call.args[0]):
                yield call, [rows, *call.args[1:]]

    def _results(self, function: ast.AST) -> list[ast.expr]:
        functions = (
            each for each in self.definitions(function) if isinstance(each, ast.FunctionDef)
        )
        nodes = (node for each in functions for node in ast.walk(each))
        return [node.value for node in nodes if isinstance(node, ast.Return) and node.value]


def parse(file: SourceFile) -> ast.Module | None:
    """None for Python 2, a notebook's magics or a template."""
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(_parsable(file))
    return None


def is_library(path: str) -> bool:
    package = path.partition(".")[0]
    return package == "pyspark" or package in sys.stdlib_module_names


def reachable(
    starts: Iterable[ast.AST], step: Callable[[ast.AST], Iterable[ast.AST]]
) -> set[ast.AST]:
    seen = set(starts)
    pending = list(seen)
    while pending:
        new = set(step(pending.pop())) - seen
        seen |= new
        pending += new
    return seen


def receiver(node: ast.AST) -> ast.expr | None:
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    return node.func.value if is_method else None  # type: ignore[attr-defined]


def keywords(call: ast.Call) -> dict[str, ast.expr]:
    return {keyword.arg or "**": keyword.value for keyword in call.keywords}


def text_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _imports(module: ast.Module) -> Iterator[tuple[str, str]]:
    """Each imported name, and its full path."""
    for node in ast.walk(module):
        prefix = f"{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
            name = prefix + "*" if alias.name == "*" else alias.name.partition(".")[0]
            is_package = not (prefix or alias.asname) and is_library(name)  # import os.path
            yield alias.asname or name, name if is_package else prefix + alias.name


def _parsable(file: SourceFile) -> str:
    """With the file's own lines and columns, whatever its line ends."""
    return re.sub(
        r"\r\n?", "\n", re.sub("[\udc80-\udcff]", "\ufffd", file.text.removeprefix("\ufeff"))
    )


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    if isinstance(node, ast.Assign):
        pairs = [(target, node.value) for target in node.targets]
    elif isinstance(node, (ast.AnnAssign, ast.AugAssign, ast.NamedExpr)) and node.value:
        pairs = [(node.target, node.value)]
    elif isinstance(node, (ast.For, ast.comprehension)):
        pairs = [(node.target, node.iter)]
    else:
        return
    for target, value in pairs:
        if isinstance(target, ast.Tuple):
            parts = getattr(value, "elts", []) if isinstance(node, ast.Assign) else []
            if len(parts) != len(target.elts):  # so any name may get any part of the value
                parts = [value] * len(target.elts)
            pairs += zip(target.elts, parts, strict=True)
        elif isinstance(target, ast.Subscript):  # frames["orders"] = ...
            pairs.append((target.value, value))
        else:
            yield target, value
