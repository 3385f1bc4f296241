"""`airflow-skew keys`: check how a table's rows spread over its keys."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from types import SimpleNamespace
from typing import Any, get_args

from airflow_skew.cli.output import add_output_arguments, finish
from airflow_skew.cli.spark import add_pairs, add_spark_arguments, session_runner
from airflow_skew.model import InputError
from airflow_skew.model.keys import Operation
from airflow_skew.model.options import key_check, survey
from airflow_skew.model.values import Value
from airflow_skew.pipeline.check import run_check

# Passed to the check as they are; it reads numbers from text, and has the defaults.
_PLAIN_OPTIONS = (
    *("where", "format", "head_keys", "ignore_values", "placeholders", "min_rows", "exact"),
    *("seed", "max_skew_coefficient", "operation", "shuffle_partitions", "mask_values"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_source_arguments(parser)
    _add_limit_arguments(parser.add_argument_group("limits"))
    _add_forecast_arguments(parser.add_argument_group("forecast and join"))
    add_spark_arguments(parser)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    given = {name: getattr(arguments, name) for name in _PLAIN_OPTIONS}
    options = {
        "reader_options": dict(arguments.reader_option),
        "max_head_share": _limits(arguments.max_head_share, arguments.key or ["_"]),
        "join": _join(arguments),
        **{name: value for name, value in given.items() if value is not None},
    }
    source, keys = arguments.source, arguments.key
    check = key_check(source, keys, **options) if keys else survey(source, **options)
    with closing(session_runner(arguments)) as runner, _without_pandas():
        return finish(run_check(check, runner=runner), arguments)


@contextmanager
def _without_pandas() -> Iterator[None]:
    """pyarrow imports it if it can, which takes a fifth of a check's time. Spark may have it."""

    def find_spec(name: str, *_: object) -> None:
        if name == "pandas" and "pyspark" not in sys.modules:
            raise ModuleNotFoundError(name)

    finder: Any = SimpleNamespace(find_spec=find_spec)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def _add_source_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a table, a path or a query")
    add(
        "--key",
        action="append",
        metavar="EXPR",
        help="a column or SQL expression; A,B is one composite key; repeat for more keys; "
        "leave out to survey every column",
    )
    add("--where", metavar="SQL", help="check only these rows")
    add("--format", help="such as csv or json (default: by the extension, else parquet)")
    add_pairs(parser, "--reader-option", "an option of Spark's reader, such as 'sep=;'")
    add("--exact", action="store_true", help="count every row, however large the table")
    add("--seed", metavar="N", help="repeat a sample")


def _add_limit_arguments(group: Any) -> None:
    add = group.add_argument
    add(
        "--max-head-share",
        action="append",
        default=[],
        metavar="[KEY=]SHARE",
        help="the gate, for all keys or for one (default: 0.30)",
    )
    add("--head-keys", metavar="N", help="hold the top N values together to it (default: 1)")
    add("--max-skew-coefficient", metavar="X", help="also gate on largest / mean rows per value")
    add("--min-rows", metavar="N", help="let tables with fewer rows pass")
    values = {"action": "append", "type": _value, "metavar": "VALUE"}
    add("--ignore-value", dest="ignore_values", help="never hot; NULL is NULL", **values)
    add("--placeholder", dest="placeholders", help="one more stand-in for no value", **values)


def _add_forecast_arguments(group: Any) -> None:
    add = group.add_argument
    add("--operation", choices=get_args(Operation), help="forecast this operation's shuffle")
    add("--shuffle-partitions", metavar="N", help="of that shuffle (default: Spark's setting)")
    add("--join", metavar="SOURCE", help="check a join of the first key with this right side")
    add("--join-key", metavar="EXPR", help="its key (default: the same)")
    add("--join-how", metavar="TYPE", help="inner (default), left, right, full, semi or anti")
    add("--join-where", metavar="SQL", help="join only these of its rows")
    add("--join-format", metavar="FORMAT", help="its format")
    add_pairs(group, "--join-reader-option", "an option of its reader")


def _value(text: str) -> Value:
    return None if text == "NULL" else text


def _limits(entries: list[str], keys: list[str]) -> dict[str, Any]:
    shares = {key: share for key, _, share in (entry.rpartition("=") for entry in entries)}
    return {**dict.fromkeys(keys, shares.pop("")), **shares} if "" in shares else shares


def _join(arguments: argparse.Namespace) -> dict[str, Any] | None:
    join = {
        "source": arguments.join,
        "keys": arguments.join_key,
        "how": arguments.join_how,
        "where": arguments.join_where,
        "format": arguments.join_format,
        "reader_options": dict(arguments.join_reader_option),
    }
    if any(join.values()) and not arguments.join:
        raise InputError("the --join-* options need --join SOURCE")
    return join if arguments.join else None
