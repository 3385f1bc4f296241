"""One parsed statement, and the way from its tree back to its text."""

from __future__ import annotations

import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product

from sqlglot import Dialect, ParseError, Token, TokenType, exp

from airflow_skew.lint.source import Span
from airflow_skew.lint.sql.expressions import clauses_of, own_nodes
from airflow_skew.lint.sql.templates import PLACEHOLDER
from airflow_skew.model.redact import silenced
from airflow_skew.spark.quoting import QUOTED

SPARK = Dialect.get_or_raise("spark")  # it reads Hive's syntax too

_STATEMENTS = (exp.Query, exp.DDL, exp.DML, exp.Cache, exp.MultitableInserts, exp.Values)
_LONE_PLACEHOLDER = re.compile(rf"^[ \t]*{PLACEHOLDER.pattern}[ \t]*$", re.M)
_GAP = r"(?:\s|--[^\n]*\n|/\*.*?\*/)*+"
# Valid SQL around a query that the parser does not know, and that has no bearing on skew.
_UNKNOWN_WRAPPING = re.compile(
    r"\A(?:alter\s+view|replace\s+table)\b.*?\bas\b|(?<=\))\s*if\s+not\s+exists\b"
    rf"|\binsert\s+overwrite\s+(?:local\s+)?directory{_GAP}(?:{QUOTED})?{_GAP}using\s+[^\s(]+"
    rf"(?:{_GAP}options\s*\((?:{QUOTED}|[^()])*+\))?",
    re.I | re.S,
)
# Curly quotes and zero-width spaces come with pasted text. The parser takes them for letters.
_PASTED = re.compile("[\u2018\u2019\u201c\u201d\u200b]")
_MAX_BLANKED = 8
_SHORT_UNION = 20  # a balanced one is never this deep

MAX_NESTING = 500  # brackets inside brackets
_FRAMES_A_LEVEL = 40  # the parser takes up to 30


class Unparsed(Exception):
    def __init__(self, offset: int, *, too_deep: bool = False) -> None:
        self.offset = offset
        self.too_deep = too_deep


@contextmanager
def parsing() -> Iterator[None]:
    """Lets sqlglot nest deeply, and keeps it from logging the SQL that it does not know."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, MAX_NESTING * _FRAMES_A_LEVEL))  # the usual allows 45 levels
    try:
        with silenced("sqlglot"):
            yield
    finally:
        sys.setrecursionlimit(limit)


@dataclass(frozen=True, eq=False)
class Statement:
    start: int
    text: str  # with its placeholders masked
    tree: exp.Expr
    tokens: list[Token]
    whole: bool  # False when a placeholder had to be left out

    @cached_property
    def end(self) -> int:
        return self.start + len(self.text.rstrip())

    def offset_of(self, node: exp.Expr) -> int:
        """Of its first name or literal, which are all that the parser gives a position."""
        if node.find_ancestor(exp.Hint):
            return self.start + max(self.text.rfind("/*+", 0, self._hint_limit(node)), 0)
        starts = _starts(node)
        if not starts and node.parent:
            return self.offset_of(node.parent)
        return self.start + min(starts, default=0)

    def _hint_limit(self, node: exp.Expr) -> int:
        select = node.parent_select
        parts = [*select.expressions, select.args.get("from_")] if select else []
        return min((start for part in parts if part for start in _starts(part)), default=0)

    def index_at(self, offset: int) -> int:
        return bisect_left(self.tokens, offset - self.start, key=lambda token: token.start)

    def span(self, first: int, last: int) -> Span:
        return Span(self.start + self.tokens[first].start, self.start + self.tokens[last].end + 1)

    def span_of(self, node: exp.Expr, kind: type[exp.Expr] = exp.Condition) -> Span | None:
        """The shortest run of tokens around the node's names that parses to an equal tree."""
        if not (starts := _starts(node)):
            return None
        first, last = (self.index_at(self.start + offset) for offset in (min(starts), max(starts)))
        for before, after in sorted(product(range(min(first + 1, 8)), range(10)), key=sum):
            end = last + after + 1
            tokens = self.tokens[first - before : end]
            # The parser reads OVER as OVER (), and current_date as current_date().
            is_cut = any(_depth_change(t) > 0 for t in self.tokens[end : end + 1])
            balanced = sum(map(_depth_change, tokens)) == 0
            if balanced and not is_cut and self._parses_to(tokens, kind, node):
                return self.span(first - before, first - before + len(tokens) - 1)
        return None

    def span_of_source(self, node: exp.Expr) -> Span | None:
        """A plain table or subquery in FROM, with its alias."""
        if not clauses_of(node) <= {"this", "db", "catalog", "alias"} or node.alias_column_names:
            return None
        starts = _starts(node)
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            return self.span(*(self.index_at(self.start + at) for at in (min(starts), max(starts))))
        if not isinstance(node, exp.Subquery) or not node.alias:
            return None
        last, depth = self.index_at(self.start + max(starts)), 0
        for index in reversed(range(last)):
            depth += _depth_change(self.tokens[index])
            if depth == 0 and self.tokens[index].token_type == TokenType.L_PAREN:
                return self.span(index, last)
        return None

    def _parses_to(self, tokens: list[Token], kind: type[exp.Expr], node: exp.Expr) -> bool:
        try:
            [parsed] = SPARK.parser().parse_into(kind, tokens, self.text)
        except (ParseError, ValueError):
            return False
        return parsed is not None and _balance_unions(parsed) == node

    def select_keyword(self, select: exp.Select) -> Span | None:
        clauses = [*select.expressions, *map(select.args.get, ("from_", "where"))]
        own = (
            part for clause in clauses if isinstance(clause, exp.Expr) for part in own_nodes(clause)
        )
        starts = (part.meta_get("start") for part in own if part.parent_select is select)
        first = next((start for start in starts if start is not None), None)
        closed = 0  # brackets that end before that name, and so hide their own SELECTs
        for index in reversed(range(0 if first is None else self.index_at(self.start + first))):
            closed = max(closed - _depth_change(self.tokens[index]), 0)
            if not closed and self.tokens[index].token_type == TokenType.SELECT:
                return self.span(index, index)
        return None


def parse_statement(text: str, start: int) -> Statement | None:
    """None when only placeholders are there. One that stands for a whole clause is left out."""
    text = _UNKNOWN_WRAPPING.sub(lambda found: " " * len(found[0]), text)
    first_error = None
    for blanked in range(_MAX_BLANKED):
        try:
            return _parse(text, start, whole=not blanked)
        except Unparsed as error:
            first_error = first_error or error
            suspect = _suspect(text, error.offset - start)
        if suspect is None:
            break
        text = text[: suspect.start()] + " " * len(suspect[0]) + text[suspect.end() :]
    raise first_error or Unparsed(start)


def _parse(text: str, start: int, *, whole: bool) -> Statement | None:
    try:
        tokens = SPARK.tokenize(text)
        too_deep = max(accumulate(map(_depth_change, tokens)), default=0) > MAX_NESTING
        tree = None if too_deep else SPARK.parser().parse(tokens, text)[0]
    except ParseError as error:
        raise Unparsed(start + _error_offset(text, error)) from None
    except Exception as error:  # a quote left open, or a fault in the parser itself
        raise Unparsed(start, too_deep=isinstance(error, RecursionError)) from None
    if too_deep:
        raise Unparsed(start, too_deep=True)
    for token in tokens if _PASTED.search(text) else ():
        if token.token_type == TokenType.VAR and _PASTED.search(token.text):
            raise Unparsed(start + token.start)
    if tree is None:
        return None
    if not isinstance(tree, _STATEMENTS):
        raise Unparsed(start)
    return Statement(start, text, _balance_unions(tree), tokens, whole)


def _balance_unions(tree: exp.Expr) -> exp.Expr:
    """The parser nests a UNION as deep as it is long, and sqlglot often walks up to the root."""

    def balanced(parts: list[exp.Expr], distinct: bool) -> exp.Expr:
        if len(parts) == 1:
            return parts[0]
        half = len(parts) // 2
        left, right = balanced(parts[:half], distinct), balanced(parts[half:], distinct)
        return exp.Union(this=left, expression=right, distinct=distinct)

    for union in tree.find_all(exp.Union):
        distinct, first, rest = union.args["distinct"], union.this, []
        while isinstance(first, exp.Union) and first.args["distinct"] == distinct:
            if not clauses_of(first) <= {"this", "expression", "distinct"}:
                break
            rest.append(first.expression)
            first = first.this
        if len(rest) > _SHORT_UNION:
            union.set("this", balanced([first, *reversed(rest)], distinct))
    return tree


def _error_offset(text: str, error: ParseError) -> int:
    place = error.errors[0] if error.errors else {}
    lines_above = text.split("\n")[: (place.get("line") or 1) - 1]
    end = sum(len(line) + 1 for line in lines_above) + (place.get("col") or 0)
    return min(max(end - len(place.get("highlight") or ""), 0), len(text))


def _suspect(text: str, error_offset: int) -> re.Match[str] | None:
    """The placeholder at the error or just before it; or else one with a line to itself."""
    for run in reversed(list(PLACEHOLDER.finditer(text))):
        if run.start() <= error_offset and not text[run.end() : error_offset].strip():
            return run
    return _LONE_PLACEHOLDER.search(text)


def _starts(node: exp.Expr) -> list[int]:
    # A hint is parsed apart from the statement, so its positions mean something else.
    parts = node.walk(prune=lambda part: isinstance(part, exp.Hint))
    return [start for part in parts if (start := part.meta_get("start")) is not None]


def _depth_change(token: Token) -> int:
    return (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
