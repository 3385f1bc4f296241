"""The spark-submit command lines in a shell script. Nothing is run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from airflow_skew.lint.conf.settings import Setting, Settings
from airflow_skew.lint.source import SourceFile
from airflow_skew.spark.settings import DRIVER_MEMORY
from airflow_skew.spark.versions import Version

_LAUNCHER = re.compile(r"(?:.*/)?(?:spark\d?-(?:submit|sql|shell)|pyspark\d?)|\$\{?SPARK_SUBMIT\}?")
_MENTIONS = frozenset({"echo", "printf", "which", "type", "pip", "pip3", "grep", "install"})
_FLAGS = frozenset({"-v", "--verbose", "--supervise", "--load-spark-defaults", "-S", "--silent"})
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*+\""""
_TOKEN = re.compile(
    rf"""\\\ ?\n | \#[^\n]* | `\#[^`]*`
    | (?P<array>\w+\+?=\() | (?P<end>[\n;&|()])
    | (?P<word>(?:{_QUOTED} | \$\([^()]*\) | \$\{{[^}}]*\}} | \{{\{{.*?\}}\}}
               | \\(?!\ ?\n). | [^\s;&|()\\])++)""",
    re.X | re.S,
)
_HEREDOC = re.compile(r"""(<<-?[ \t]*['"]?(\w+)['"]?[^\n]*\n)(.*?^\s*\2\s*$)""", re.S | re.M)
_VARIABLE = re.compile(r"\$\{(\w+)(?:\[[@*]\])?\}|\$(\w+)")
_MAX_WORDS = 2000  # variables that hold each other could otherwise grow without end


def read_commands(
    file: SourceFile, version: Version, defaults: Mapping[str, Setting] | None
) -> Iterator[Settings]:
    variables: dict[str, list[Setting]] = {}
    for words in _simple_commands(file.plain):
        if words[0].text in ("export", "local", "readonly", "declare") and words[1:]:
            words = words[1:]
        if _assign(words, variables) or _MENTIONS & {word.text for word in words[:2]}:
            continue
        start = words[0].offset
        words = [part for word in words for part in _expand(word, variables)]
        for index, word in enumerate(words[:-1]):
            if _LAUNCHER.fullmatch(word.text):
                options = list(_options(words[index + 1 :]))
                # A properties file takes the place of spark-defaults.conf, and is not in view.
                properties = dict(options).get("--properties-file")
                inherited = None if properties and properties.text else defaults
                yield Settings(_settings_in(options), inherited, version, start)
                break


def _simple_commands(text: str) -> Iterator[list[Setting]]:
    """Words lose their quotes. An array's assignment is one command, over however many lines."""
    text = _HEREDOC.sub(lambda heredoc: heredoc[1] + " " * len(heredoc[3]), text)
    words: list[Setting] = []
    for token in _TOKEN.finditer(text + "\n"):
        in_array = any(word.text.endswith("=(") for word in words[:3])
        if token["array"] or token["word"]:
            words.append(Setting(_unquote(token[0]), token.start()))
        elif token["end"] and words and (not in_array or token[0] == ")"):
            yield words
            words = []


def _unquote(word: str) -> str:
    def inside(quoted: re.Match[str]) -> str:
        return quoted[0][1:-1].replace("\\ \n", "   ").replace("\\\n", "  ")

    return re.sub(_QUOTED, inside, word, flags=re.S)


def _assign(words: list[Setting], variables: dict[str, list[Setting]]) -> bool:
    assignment = re.fullmatch(r"(\w+)(\+?)=(.*)", words[0].text, re.S)
    if not assignment or (words[1:] and assignment[3] != "("):
        return False
    name, start = assignment[1], words[0].offset + assignment.start(3)
    parts = [Setting(p[0], start + p.start()) for p in re.finditer(r"\S+", assignment[3])]
    parts = words[1:] if assignment[3] == "(" else parts
    extends = assignment[2] or re.search(rf"\$\{{?{name}\b", assignment[3])
    value = [expanded for part in parts for expanded in _expand(part, variables)]
    if name in variables and not extends:
        # Set in two branches, perhaps: which one holds is not known before the script runs.
        value = [Setting(f"${name}", start)]
    earlier = variables.get(name, []) if assignment[2] else []
    variables[name] = (earlier + value)[:_MAX_WORDS]
    return True


def _expand(word: Setting, variables: dict[str, list[Setting]]) -> list[Setting]:
    if whole := _VARIABLE.fullmatch(word.text):
        return variables.get(whole[1] or whole[2], [word])

    def one_word(variable: re.Match[str]) -> str:
        value = variables.get(variable[1] or variable[2], [])
        return value[0].text if len(value) == 1 and len(value[0].text) < 200 else variable[0]

    return [Setting(_VARIABLE.sub(one_word, word.text), word.offset)]


def _settings_in(options: list[tuple[str, Setting]]) -> dict[str, Setting]:
    settings = {}
    for option, value in options:
        if option in ("--conf", "-c", "--hiveconf"):
            key, _, text = value.text.partition("=")
            settings[key] = Setting(text, value.offset)
    if memory := dict(options).get("--driver-memory"):  # it wins over --conf, wherever it stands
        settings[DRIVER_MEMORY] = memory
    return settings


def _options(words: list[Setting]) -> Iterator[tuple[str, Setting]]:
    """Up to the application's file: what follows that is the application's, not Spark's."""
    rest = iter(words)
    for word in rest:
        option, equals, attached = word.text.partition("=")
        if word.text in _FLAGS or _VARIABLE.fullmatch(word.text):
            continue
        if not option.startswith("-"):
            return
        yield option, Setting(attached, word.offset) if equals else next(rest, Setting(""))
