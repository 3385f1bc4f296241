"""The options that say where a command counts keys."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from airflow_skew.cli.output import progress
from airflow_skew.model.keys import ENGINES

if TYPE_CHECKING:
    from airflow_skew.keys.engines import Engine


def add_spark_arguments(parser: argparse.ArgumentParser) -> None:
    spark = parser.add_argument_group("where keys are counted")
    spark.add_argument(
        "--engine",
        choices=ENGINES,
        default="auto",
        help="auto (default) counts files without Spark where the answer is the same",
    )
    spark.add_argument("--remote", metavar="URL", help="a Spark Connect server: sc://host:15002")
    add_pairs(spark, "--conf", "a Spark setting")


def session_runner(arguments: argparse.Namespace) -> Engine:
    from airflow_skew.keys.engines.choice import WorkerEngine
    from airflow_skew.keys.engines.spark.engine import SparkEngine

    if arguments.remote and arguments.engine != "local":
        return SparkEngine(remote=arguments.remote, conf=dict(arguments.conf), progress=progress)
    return WorkerEngine(arguments.engine, conf=dict(arguments.conf), progress=progress)


def add_pairs(group: Any, flag: str, help: str) -> None:
    group.add_argument(
        flag, action="append", type=_pair, default=[], metavar="NAME=VALUE", help=help
    )


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise argparse.ArgumentTypeError("write it as NAME=VALUE")
    return name, value
