"""`airflow-skew demo`: a skewed job through Airflow: the alert, the patch, before and after."""

from __future__ import annotations

import argparse
import os
import shutil
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.markdown import Markdown

from airflow_skew.demo.sandbox import SLOTS, Sandbox, chat_robot
from airflow_skew.model import InputError, Report, SkewError
from airflow_skew.model.text import show_seconds
from airflow_skew.render.terminal import print_report
from airflow_skew.render.terminal.parts import line, print_lines, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="DIR",
        help="leave the data, logs and history in this new folder",
    )


def run(arguments: argparse.Namespace) -> int:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError(
            "Spark needs Java 17: install openjdk-17-jre-headless (apt) or openjdk@17 (brew)"
        )
    if arguments.keep and arguments.keep.exists():
        raise InputError(f"--keep: {arguments.keep} exists; name a new folder")
    alerts: list[str] = []
    place = nullcontext(arguments.keep) if arguments.keep else TemporaryDirectory()
    with place as folder, chat_robot(alerts) as robot_url:
        _run_twice(Sandbox(Path(folder).resolve(), robot_url), alerts)
    return 0


def _run_twice(sandbox: Sandbox, alerts: list[str]) -> None:
    _step("Setting up a throwaway Airflow, and orders of which guests placed most")
    sandbox.prepare()
    _step("Running the DAG: check the keys, run Spark, read the stages")
    check, before = sandbox.run_dag()
    print_report(check)
    alert, result = alerts[-1], sandbox.job_result()
    finding = before.findings[0]
    patch = next((fix.patch for fix in finding.fixes if fix.patch), None)
    if patch is None:
        raise SkewError(f"no fix came with a patch: {finding.summary.en}")
    _step("Applying the patch from the diagnosis, and running the DAG again")
    sandbox.apply(patch)
    _, after = sandbox.run_dag()
    if sandbox.job_result() != result:
        raise SkewError(f"the job's result changed from {result} to {sandbox.job_result()}")

    _step("The alert")
    Console().print(Markdown(alert.replace(f"{sandbox.data}/", "").replace("file:", "")))
    _step("The patch")
    styles = {"-": "red", "+": "green"}
    changed = (row for row in patch.splitlines()[2:] if row[:1] in styles)
    print_lines(line(row, styles[row[0]]) for row in changed)
    _step(f"Before and after, on a simulated cluster: {SLOTS} slots, and rows that wait")
    rows = zip(
        ("", "verdict", "time in stages", "lost to skew"), *_columns(before, after), strict=True
    )
    print_lines([*table(list(rows), "<>>"), line("  The job's result is the same.")])


def _columns(before: Report, after: Report) -> Iterator[tuple[str, ...]]:
    """The stages' time, because starting Spark is most of so small a job."""
    for name, report in (("before", before), ("after", after)):
        seconds = sum(stage.seconds for stage in report.stages)
        yield name, report.status.upper(), show_seconds(seconds), show_seconds(report.seconds_lost)


def _step(title: str) -> None:
    print_lines([line(), line(f"── {title}", "bold magenta")])
