"""Turn an expression as Spark prints it in a plan into SQL.

A log is data. Nothing from it reaches the SQL except as a quoted name, a quoted string, a number,
a type or a function's name. An expression that has `refused_functions` must not be run.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

from airflow_skew.spark.quoting import quote_if_needed, sql_string

_BRACKETS = re.compile(r"[(\[]|[)\]]|\bCASE (?=WHEN )|(?<= )END\b")
_HIDDEN = "\0"
_MAX_LENGTH = 10_000
_MAX_DEPTH = 40
_ID = re.compile(r"#\d{1,18}L?")
_PLAIN_COLUMN = re.compile(r"(?<![^\s(\[,-])(\w+)#\d")
_SCALA_OPTION = re.compile(r"None$|Some\(")
_BARE_LITERAL = re.compile(r"null|true|false|-?(0|[1-9]\d*)(\.\d+)?(E-?\d+)?", re.ASCII)
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_TEXT_CALL = re.compile(
    r"(substr\w*|lower|upper|[lr]?trim|concat_ws|regexp_(extract|replace)|date_format"
    r"|get_json_object)\("
)
_NEEDS_NO_COLUMN = re.compile(
    r"(?<![^\s(_])(count|sum|min|max|avg|first|last|randn?|uuid|row_number|\w*rank|ntile|cume_dist"
    r"|increasing_id|partition_id|input_file_name)\("
)
# Only these are run again: they are built in, deterministic, and cheap for any argument.
# That leaves out reflect(), java_method(), UDFs, rand(), repeat() and sequence(). Each must also
# mean, as a plan prints it, what it meant in the job; a test holds every one to that.
_FUNCTIONS = frozenset(
    """
    abs ceil floor round pmod greatest least coalesce if isnan isnotnull isnull
    concat concat_ws contains endswith initcap instr length lower ltrim regexp_extract
    regexp_replace replace reverse rtrim split startswith substr substring substring_index
    translate trim upper get_json_object array crc32 hex md5 sha1 sha2
    date_add date_format date_sub date_trunc datediff dayofmonth dayofweek dayofyear from_unixtime
    convert_timezone day hour minute month quarter trunc weekofyear year
    """.split()  # noqa: SIM905 - a list would take a line a name
)
# Spark wraps floating-point keys in these, and they do not change which rows are equal.
_TRANSPARENT = {"knownfloatingpointnormalized", "normalizenanandzero", "knownnotnull"}
# What Spark prints after the real arguments of some functions, by the functions' names.
_INTERNAL_ARGUMENTS = (
    (r"[lr]?trim", r", None$"),
    (r"hash|xxhash64", r", 42$"),  # the seed
    (r"size", r", (true|false)$"),
    (r"collect_\w+|\w*percentile\w*|approx_\w+|mode", r", 0, 0(, true|, false)?$"),  # buffers
    (r".*", r", Some\([\w/+:-]+\)(, true|, false)?$"),  # the session's time zone
)
_FRAME_BOUNDS = {
    "unboundedpreceding$()": "UNBOUNDED PRECEDING",
    "unboundedfollowing$()": "UNBOUNDED FOLLOWING",
    "currentrow$()": "CURRENT ROW",
}
_RANKS = {"rank", "dense_rank", "percent_rank"}  # Spark prints the ordering as their argument
_FRAMELESS = _RANKS | {"row_number", "lag", "lead", "ntile", "cume_dist"}


class Column(NamedTuple):
    name: str
    id: int  # Spark's #id, which tells columns of one name apart


class Expression(NamedTuple):
    """SQL with a hole for each column, so that a column can be replaced by what defines it."""

    parts: tuple[str | Column, ...]
    functions: frozenset[str] = frozenset()
    alias: Column | None = None  # the name that `... AS name#1` gives it
    is_text: bool = False  # known to be a string

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(part for part in self.parts if isinstance(part, Column))

    @property
    def refused_functions(self) -> list[str]:
        return sorted(self.functions - _FUNCTIONS)

    def sql(self, column: Callable[[Column], str] = lambda c: quote_if_needed(c.name)) -> str:
        return "".join(part if isinstance(part, str) else column(part) for part in self.parts)


class _UnreadableError(Exception):
    pass


def parse_expression(text: str, text_columns: Container[str] = ()) -> Expression | None:
    """None when the text was cut short, is too large, or has a form that SQL cannot express."""
    if len(text) > _MAX_LENGTH or "more fields" in text:
        return None
    try:
        return _parse(text, 0, text_columns)
    except _UnreadableError:
        return None


def column_names(text: str) -> tuple[str, ...]:
    """The columns that plan text reads. Spark's own names for results can quote literals."""
    return tuple(dict.fromkeys(_PLAIN_COLUMN.findall(text[:_MAX_LENGTH])))


def ids_in(text: str) -> set[int]:
    return set(map(int, re.findall(r"#([0-9]{1,18})", text)))


def without_ids(text: str) -> str:
    return _ID.sub("", text[:_MAX_LENGTH])


def _outline(text: str) -> str:
    """The text with the inside of brackets and of CASE ... END blanked, position for position."""
    pieces, depth, start = [], 0, 0
    for bracket in _BRACKETS.finditer(text):
        if bracket[0] in ("(", "[", "CASE "):
            if depth == 0:
                pieces.append(text[start : bracket.end()])
                start = bracket.end()
            depth += 1
        elif depth > 0:
            depth -= 1
            if depth == 0:
                pieces.append(_HIDDEN * (bracket.start() - start))
                start = bracket.start()
    pieces.append(_HIDDEN * (len(text) - start) if depth else text[start:])
    return "".join(pieces)


def split_list(text: str, separator: str = r", ?") -> list[str]:
    """The items of a list, which are not split inside brackets."""
    items, start = [], 0
    for found in re.finditer(separator, _outline(text)):
        items.append(text[start : found.start()])
        start = found.end()
    return [*items, text[start:]] if text else []


def bracketed(text: str, brackets: str = "[]") -> list[str]:
    """What each outermost pair of brackets holds."""
    pair = re.escape(brackets[0]) + f"({_HIDDEN}*)" + re.escape(brackets[1])
    return [text[found.start(1) : found.end(1)] for found in re.finditer(pair, _outline(text))]


def first_bracketed(text: str, brackets: str = "[]") -> str:
    return next(iter(bracketed(text, brackets)), "")


def conjuncts(condition: str) -> Iterator[str]:
    """The tests that AND joins, in order."""
    waiting = [condition]
    while waiting:
        text = waiting.pop()
        is_wrapped = bracketed(text, "()") == [text[1:-1]]
        if is_wrapped and len(halves := split_list(text[1:-1], " AND ")) == 2:
            waiting += reversed(halves)
        else:
            yield text


def _parse(text: str, depth: int, text_columns: Container[str]) -> Expression:
    if depth > _MAX_DEPTH:
        raise _UnreadableError
    outlined = _outline(text)
    for pattern, build in _FORMS + (_PARTS_OF_COLUMNS if _ID.search(text) else ()):
        if found := pattern.fullmatch(outlined):
            groups = (text[slice(*found.span(group))] for group in range(1, pattern.groups + 1))
            built = build(lambda inner: _parse(inner, depth + 1, text_columns), *groups)
            return built._replace(is_text=built.is_text or _is_text(built, text_columns))
    return _literal(text)


def _is_text(expression: Expression, text_columns: Container[str]) -> bool:
    first, last = expression.parts[0], expression.parts[-1]
    if isinstance(first, Column):
        return len(expression.parts) == 1 and first.name in text_columns
    return last == " as string)" or bool(_TEXT_CALL.fullmatch(first))


def _of_one_type(*operands: Expression) -> list[Expression]:
    """A plan prints the string '1.10' bare, so only what it is compared with tells."""
    has_text = any(operand.is_text for operand in operands)
    return [
        _sql(f"'{each.sql()}'") if has_text and NUMBER.fullmatch(each.sql()) else each
        for each in operands
    ]


_Parse = Callable[[str], Expression]


def _sql(*pieces: str | Expression, function: str | None = None) -> Expression:
    parts: list[str | Column] = []
    functions = {function} if function else set()
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(piece)
        else:
            parts.extend(piece.parts)
            functions |= piece.functions
    return Expression(tuple(parts), frozenset(functions))


def _listed(items: Iterable[Expression], separator: str = ", ") -> Expression:
    return _sql(*[piece for item in items for piece in (separator, item)][1:])


def _literal(text: str) -> Expression:
    if _ID.search(text):
        raise _UnreadableError
    if _BARE_LITERAL.fullmatch(text):
        return _sql(text.upper())
    return _sql(sql_string(text))


def _column(_: _Parse, name: str, number: str) -> Expression:
    # Spark and Airflow substitute the first two even in quoted names. 'Store #12' is a string.
    if "${" in name or "{{" in name or name.endswith(" "):
        raise _UnreadableError
    return Expression((Column(name, int(number)),))


def _alias(parse: _Parse, child: str, name: str, number: str) -> Expression:
    parsed = parse(child)
    return Expression(parsed.parts, parsed.functions, Column(name, int(number)))


def _cast(parse: _Parse, function: str, inside: str) -> Expression:
    child, _, data_type = inside.rpartition(" as ")
    if not re.fullmatch(r"[a-z_]+(\(\d+(,\d+)?\))?", data_type, re.ASCII):
        raise _UnreadableError
    return _sql(f"{function.removeprefix('ansi_')}(", parse(child), f" as {data_type})")


def _call(parse: _Parse, name: str, inside: str) -> Expression:
    if not _ID.search(inside) and not _NEEDS_NO_COLUMN.search(f"{name}({inside}"):
        return _literal(f"{name}({inside})")  # Spark would have folded such a call: 'Acme(US)'
    if name in _TRANSPARENT:
        return parse(inside)
    if name in _RANKS:
        inside = ""
    distinct = "DISTINCT " if inside.startswith("distinct ") else ""
    internal = next(tail for names, tail in _INTERNAL_ARGUMENTS if re.fullmatch(names, name))
    arguments = split_list(re.sub(internal, "", inside[len(distinct) :]), ", ")
    # Two empty strings in a row are more likely one string that holds a comma.
    if ", , , " in f", {_outline(inside)}, " or any(map(_SCALA_OPTION.match, arguments)):
        raise _UnreadableError
    if name in ("lag", "lead") and len(arguments) > 1:
        arguments[1] = arguments[1].lstrip("-")  # Spark keeps lag's offset negated
    if name == "coalesce":
        values = _of_one_type(*map(parse, arguments))
        call = _sql("coalesce(", _listed(values), ")", function=name)
        return call._replace(is_text=any(value.is_text for value in values))
    return _sql(f"{name}({distinct}", _listed(map(parse, arguments)), ")", function=name.lower())


def _operator(parse: _Parse, inside: str) -> Expression:
    found = re.search(r" (AND|OR|div|<=>|<=|>=|[-+*/%=<>&|^]) ", _outline(inside))
    if found is None:
        raise _UnreadableError
    left, right = _of_one_type(parse(inside[: found.start()]), parse(inside[found.end() :]))
    return _sql("(", left, found[0], right, ")")


def _among(parse: _Parse, child: str, items: str) -> Expression:
    value, *listed = _of_one_type(parse(child), *map(parse, split_list(items)))
    return _sql("(", value, " IN (", _listed(listed), "))")


def _case(parse: _Parse, inside: str) -> Expression:
    pieces: list[str | Expression] = []
    for clause in split_list(inside.removesuffix(" "), r" (?=(?:WHEN|THEN|ELSE) )"):
        keyword, _, operand = clause.partition(" ")
        if keyword not in ("WHEN", "THEN", "ELSE"):
            raise _UnreadableError
        pieces += [f"{keyword} ", parse(operand), " "]
    return _sql("CASE ", *pieces, "END")


def _window(parse: _Parse, function: str, inside: str) -> Expression:
    *items, frame = split_list(inside, ", ") or [""]
    ordering = [item for item in items if _ORDERED.fullmatch(_outline(item))]
    lists = (("PARTITION BY ", items[: len(items) - len(ordering)]), ("ORDER BY ", ordering))
    clauses = [_sql(keyword, _listed(map(parse, texts))) for keyword, texts in lists if texts]
    call = parse(function)
    if not call.functions & _FRAMELESS:
        clauses.append(_sql(_frame(frame)))
    return _sql(call, " OVER (", _listed(clauses, " "), ")")


def _frame(text: str) -> str:
    found = re.fullmatch(r"specifiedwindowframe\((Row|Range)Frame, (\S+), (\S+)\)", text)
    if found is None:
        raise _UnreadableError
    unit = "ROWS" if found[1] == "Row" else "RANGE"
    return f"{unit} BETWEEN {_frame_bound(found[2])} AND {_frame_bound(found[3])}"


def _frame_bound(text: str) -> str:
    if re.fullmatch(r"-?[0-9]+", text):
        return f"{text[1:]} PRECEDING" if text[0] == "-" else f"{text} FOLLOWING"
    if text not in _FRAME_BOUNDS:
        raise _UnreadableError
    return _FRAME_BOUNDS[text]


def _ordered(parse: _Parse, child: str, direction: str) -> Expression:
    usual = {" ASC NULLS FIRST": "", " DESC NULLS LAST": " DESC"}
    return _sql(parse(child), usual.get(direction, direction))


def _form(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("…", r"(\0*)"), re.ASCII | re.DOTALL)


_ORDERED = _form(r"(.+)( (?:ASC|DESC) NULLS (?:FIRST|LAST))")
# Patterns over the outline, where … is what a pair of brackets holds. The first match wins.
_FORMS: tuple[tuple[re.Pattern[str], Callable[..., Expression]], ...] = (
    (_form(r"(?>(.+?) AS )([^#]+)#(\d{1,18})L?"), _alias),
    (_ORDERED, _ordered),
    (_form(r"(\w+\(\0*\)) windowspecdefinition\(…\)"), _window),
    (
        _form(r"if \(…\) (?>(.*?) else )(.*)"),
        lambda p, test, yes, no: _sql("if(", _listed(map(p, (test, yes, no))), ")", function="if"),
    ),
    (_form(r"NOT (.+)"), lambda p, child: _sql("(NOT ", p(child), ")")),
    (_form(r"-(.+#\d+L?)"), lambda p, child: _sql("(-", p(child), ")")),
    (_form(r"([^#]+)#(\d{1,18})L?"), _column),
    (_form(r"((?:try_|ansi_)?cast)\(…\)"), _cast),
    (_form(r"([A-Za-z_]\w*)\(…\)"), _call),
    (_form(r"\(…\)"), _operator),
    (_form(r"CASE …END"), _case),
    (_form(r"(.+) IN \(…\)"), _among),
    (_form(r"(?>(.+?) LIKE )(.*)"), lambda p, x, like: _sql("(", p(x), " LIKE ", p(like), ")")),
)
# Without a column in it, such text is a string.
_PARTS_OF_COLUMNS: tuple[tuple[re.Pattern[str], Callable[..., Expression]], ...] = (
    (_form(r"(.+)\[…\]"), lambda p, x, key: _sql(p(x), "[", p(key), "]")),
    (_form(r"(.+)\.([^.#\0]+)"), lambda p, x, name: _sql(p(x), f".{quote_if_needed(name)}")),
)
