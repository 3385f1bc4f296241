"""The YAML list of tables that the daily DAG checks."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from airflow_skew.model import InputError

# Under these options stand names and key values, which YAML would change: NO to false, 007 to 7.
_NAMES = ("source", "keys", "owners", "key", "reason")
_VALUES = ("ignore_values", "placeholders", "value", "until")
_TEXT, _NULL = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = []
        for name, value in node.value:
            if name.value in seen:  # without its dash, a table would replace the one above it
                problem = f"{name.value} appears twice; is a dash missing?"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=name.start_mark)
            seen.append(name.value)
            for scalar in _scalars(value) if name.value in (*_NAMES, *_VALUES) else ():
                if scalar.tag != _NULL and (name.value in _NAMES or not self._is_exact(scalar)):
                    scalar.tag = _TEXT
        return super().construct_mapping(node, deep)

    def _is_exact(self, scalar: yaml.ScalarNode) -> bool:
        """Whether it is a number or a boolean that reads back as it was typed."""
        try:
            value = self.yaml_constructors[scalar.tag](self, scalar)
        except (KeyError, ValueError):  # YAML has no type for `=`, and no number for `0x_`
            return False
        return isinstance(value, (int, float)) and str(value).lower() == scalar.value.lower()


# No option takes a date object. Building one would respell a time, and fail on 0000-00-00.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _scalars(node: yaml.Node) -> Iterator[yaml.ScalarNode]:
    if isinstance(node, yaml.ScalarNode):
        yield node
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _scalars(item)


def read_tables(path: Path) -> list[Any]:
    """The entries as typed. Each is validated by itself, so that a bad one hides no other."""
    try:
        with path.open("rb") as file:
            document = yaml.load(file, _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from None
    is_whole = isinstance(document, dict) and document.keys() == {"tables"}
    if not (is_whole and isinstance(document["tables"], list) and document["tables"]):
        raise InputError(f"{path} must hold only `tables:`, with a list of tables below")
    return list(document["tables"])


def table_options(entry: Any, known: Collection[str]) -> dict[str, Any]:
    """One entry as the operator's arguments. An option left empty takes its default."""
    if not isinstance(entry, dict):
        raise InputError("a table needs `source:` and `keys:`")
    for name in entry.keys() - set(known):
        nearest = get_close_matches(str(name).lower(), known, n=1, cutoff=0)[0]
        raise InputError(f"unknown option {name!r}; did you mean {nearest!r}?")
    for name in ("source", "keys"):
        if not entry.get(name):
            raise InputError(f"`{name}:` is missing")
    return {name: value for name, value in entry.items() if value is not None}
