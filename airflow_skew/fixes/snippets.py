"""Pieces of snippets. Users' values and names go through here, and so stay text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from textwrap import indent
from typing import TypedDict

from airflow_skew.model import Fix
from airflow_skew.model.text import Text
from airflow_skew.spark.quoting import PLAIN_NAME, QUOTED

IMPORT_FUNCTIONS = "from pyspark.sql import functions as F"

_TOKEN = re.compile(rf"{QUOTED}|\w+|\s+|.", re.DOTALL)
_TABLE = re.compile(rf"{PLAIN_NAME.pattern}(\.{PLAIN_NAME.pattern}){{0,2}}", re.ASCII)
_FILE = re.compile(r"\.(csv|tsv|txt|jsonl?|parquet|orc|avro|gz|bz2|zst)$", re.IGNORECASE)
_KEYWORDS = re.compile(
    "and|or|not|is|null|true|false|case|when|then|else|end|in|like|rlike|between|as|div|from"
    "|distinct|interval",
    re.IGNORECASE,
)


class Snippet(TypedDict, total=False):
    """The code of a fix, as keyword arguments of `Fix`. Empty where none is known to be right."""

    pyspark: str | None
    sql: str | None


@dataclass(frozen=True)
class InputRows:
    """Rows that go into the operation."""

    keys: tuple[str, ...] = ()  # as SQL; empty when unknown, or not fit to be pasted
    sources: tuple[str, ...] = ()
    bytes: int | None = None
    format: str | None = None
    is_stream: bool = False
    query: str | None = None  # that gives the rows, from the job's tables
    is_derived: bool = False  # the job may have filtered or renamed what it read

    @property
    def source_name(self) -> str | None:
        return _table_name(self.sources[0]) if len(self.sources) == 1 else None

    def table(self, name: str = "input_rows") -> str:
        """What SQL calls the rows: their table if they are just that, and else `name`."""
        return name if self.query or self.is_derived else self.source_name or name

    def origin(self, name: str) -> str:
        """For a comment that says what a snippet's DataFrame or view stands for."""
        sources = f" (from {', '.join(map(in_comment, self.sources))})" if self.sources else ""
        return f"{name}: the job's rows at this step{sources}"

    def in_python(self, name: str) -> str:
        """Define the DataFrame where its query is known, or else say what it stands for."""
        # A check's query names a view of its path, which only SQL needs.
        if not self.query or self.is_stream or not (self.is_derived or is_table(self.sources[0])):
            return f"# {self.origin(name)}"
        is_plain = not re.search(r'["\\{\r]', self.query)
        text = f'"""\n{self.query}\n"""' if is_plain else python(self.query)
        return f"{name} = spark.sql({text})  # or the job's own DataFrame"

    def key_sql(self, alias: str | None = None) -> list[str]:
        return [operand(qualified(key, alias) if alias else key) for key in self.keys]


def sql_head(inputs: Mapping[str, InputRows]) -> str:
    """Define each input with WITH where its query is known, and say what the others stand for."""
    comments = [f"-- {rows.origin(name)}" for name, rows in inputs.items() if not rows.query]
    views = [
        f"{name} AS (\n{indent(rows.query, '  ')})" for name, rows in inputs.items() if rows.query
    ]
    return lines(*comments, "WITH " + ",\n".join(views) if views else None)


def lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part is not None)


def python(value: object) -> str:
    """A literal. Two braces in a row would open a template in an Airflow field."""
    if isinstance(value, str):
        text = repr(value).replace("{", "\\x7b")
        return text if '"' in text or "'" in value else f'"{text[1:-1]}"'
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{python(k)}: {python(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(python, value)) + "]"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(python, value)) + ")"
    return repr(value)


def python_columns(expressions: Iterable[str]) -> str:
    return ", ".join(
        python(e) if PLAIN_NAME.fullmatch(e) else f"F.expr({python(e)})" for e in expressions
    )


def python_call(function: str, *arguments: str) -> str:
    if len(call := f"{function}({', '.join(arguments)})") <= 90:
        return call
    return lines(f"{function}(", *(f"    {argument}," for argument in arguments), ")")


def python_settings(conf: Mapping[str, str]) -> str:
    return lines(*(f"spark.conf.set({python(k)}, {python(v)})" for k, v in conf.items()))


def sql_settings(conf: Mapping[str, str]) -> str:
    return lines(*(f"SET {name} = {value};" for name, value in conf.items()))


def settings_snippet(conf: Mapping[str, str]) -> Snippet:
    return Snippet(pyspark=python_settings(conf), sql=sql_settings(conf))


def at_submission(conf: Mapping[str, str]) -> str | None:
    """The setting that a running session cannot change, if there is one."""
    return next((name for name in conf if not name.startswith("spark.sql.")), None)


def conf_fix(
    conf: dict[str, str], title: Text, effect: Text, risk: Text, saved: float | None
) -> Fix:
    return Fix("conf", title, effect, risk, conf, seconds_saved=saved, **settings_snippet(conf))


def with_conf(fix: Fix, conf: dict[str, str]) -> Fix:
    """The fix with more settings, which its snippets make first. Its own outrank them."""
    conf = {name: value for name, value in conf.items() if name not in fix.conf}
    if not conf:
        return fix
    gap = None if fix.conf else ""
    return replace(
        fix,
        conf=conf | fix.conf,
        pyspark=fix.pyspark and lines(python_settings(conf), gap, fix.pyspark),
        sql=fix.sql and lines(sql_settings(conf), fix.sql),
    )


def group_by(keys: Sequence[str]) -> str:
    return f" GROUP BY {', '.join(keys)}" if keys else ""


def in_comment(text: str) -> str:
    """Without anything that could end a comment, continue it, or be substituted in it."""
    return re.sub(r"[^\w./:=, -]", "?", text)[-120:]


def is_table(source: str) -> bool:
    return bool(_TABLE.fullmatch(source)) and not _FILE.search(source) and source != "DataFrame"


def _table_name(source: str) -> str | None:
    """The table, or a name for a view of the path."""
    if is_table(source):
        return source
    folders = (part.partition(".")[0] for part in source.split("/")[::-1] if "=" not in part)
    name = next(filter(None, folders), "")
    return name if PLAIN_NAME.fullmatch(name) and name != source else None


def columns_in(sql: str) -> list[str]:
    return [token for token, is_column in _tokens(sql) if is_column]


def can_qualify(sql: str, table: str) -> bool:
    """Not where a bare word is a unit, a lambda's variable or the table's own name."""
    own_name = re.escape(table.rpartition(".")[2])
    unquoted = re.sub(QUOTED, "", sql)
    return not re.search(rf"->|\b(interval|from)\s|\b{own_name}\.", unquoted, re.IGNORECASE)


def qualified(sql: str, alias: str) -> str:
    """`cast(l.id as int)` from `cast(id as int)`."""
    if PLAIN_NAME.fullmatch(sql):  # even if it is spelt like a keyword
        return f"{alias}.{sql}"
    return "".join(f"{alias}.{token}" if is_column else token for token, is_column in _tokens(sql))


def operand(sql: str) -> str:
    """Bracketed, unless it is a name, a call or bracketed already."""
    return sql if re.fullmatch(r"[\w.\0]*(\(\0*\))?", _outline(sql)) else f"({sql})"


def split_outside_brackets(sql: str, separator: str) -> list[str]:
    cuts = [found.span() for found in re.finditer(separator, _outline(sql))]
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(sql)]
    return [sql[start:end].strip() for start, end in zip(starts, ends, strict=True)]


def operands(sql: str, word: str) -> list[str]:
    """The terms of a chain of AND or OR, as a plan brackets it: ((a OR b) OR c)."""
    found, waiting = [], [sql]
    while waiting:
        term = waiting.pop()
        is_wrapped = re.fullmatch(r"\(\0*\)", _outline(term))
        parts = split_outside_brackets(term[1:-1], f" {word} ") if is_wrapped else []
        if len(parts) > 1:
            waiting += reversed(parts)
        else:
            found.append(term)
    return found


def named_calls(calls: Sequence[str]) -> dict[str, str]:
    """A column name for each call, as a plan does not keep the job's own."""
    return {f"{function_of(call)}_{number}": call for number, call in enumerate(calls, 1)}


def function_of(call: str) -> str:
    name = PLAIN_NAME.match(call)
    return name[0].lower() if name else "value"


def arguments_of(call: str) -> str:
    return call.partition("(")[2].removesuffix(")")


def _outline(sql: str) -> str:
    """The same length, with whatever is in quotes or brackets blanked."""
    pieces, depth = [], 0
    for token in _TOKEN.findall(sql):
        depth -= token in (")", "]")
        pieces.append("\0" * len(token) if depth > 0 or token[0] in "'\"`" else token)
        depth += token in ("(", "[")
    return "".join(pieces)


def _tokens(sql: str) -> list[tuple[str, bool]]:
    """Each token, and whether it names a column rather than a function, a field or a type."""
    tokens = _TOKEN.findall(sql)
    words = [index for index, token in enumerate(tokens) if not token.isspace()]
    around = ["", *(tokens[index].lower() for index in words), ""]
    columns = {
        index
        for index, before, word, after in zip(words, around, around[1:], around[2:], strict=False)
        if (word[0] == "`" or (PLAIN_NAME.fullmatch(word) and not _KEYWORDS.fullmatch(word)))
        and before not in (".", "as")
        and after[:1] not in ("(", "'")
    }
    return [(token, index in columns) for index, token in enumerate(tokens)]
