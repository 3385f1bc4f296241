"""`airflow-skew stages`: diagnose a Spark run."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import closing, nullcontext
from dataclasses import fields

from airflow_skew.cli.output import EXIT_CODES, add_output_arguments, finish, progress
from airflow_skew.cli.runs import add_run_arguments, read_given_run
from airflow_skew.cli.spark import add_pairs, add_spark_arguments, session_runner
from airflow_skew.model import InputError, Report
from airflow_skew.model.stages import Signals, StageLimits
from airflow_skew.model.text import Language
from airflow_skew.pipeline.diagnose import diagnose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG_OR_APP_ID", help="an event log's path or URL, or an application's id")
    add_run_arguments(parser)
    add("--attempt", metavar="N", help="of the application (default: the latest)")
    add_pairs(
        parser,
        "--tag",
        "only the queries with this session setting or job property, such as task_id=load",
    )
    add(
        "--gate",
        action="append",
        type=_gate,
        default=[],
        metavar="SIGNAL=LIMIT",
        help="also fail on a rule of thumb: " + ", ".join(f.name for f in fields(Signals)),
    )
    add("--name-keys", action="store_true", help="read the job's data to name its hot keys")
    add("--code", type=_code, metavar="PATH", help="the job's source, a file or a folder")
    add("--diff", action="store_true", help="print only the patch, for `git apply`")
    add_spark_arguments(parser)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.diff and (arguments.json or arguments.html or arguments.mask_values):
        raise InputError(
            "--diff prints a patch, so it cannot go with --json, --html or --mask-values"
        )
    limits = StageLimits(arguments.min_seconds_lost, dict(arguments.gate))
    tags = {name.strip(): value.strip() for name, value in arguments.tag}
    measured = read_given_run(arguments.log, arguments, arguments.attempt, tags)
    with closing(session_runner(arguments)) if arguments.name_keys else nullcontext() as runner:
        report = diagnose(
            measured,
            limits=limits,
            runner=runner,
            mask_values=arguments.mask_values,
            code=arguments.code,
        )
    if not arguments.diff:
        return finish(report, arguments)
    _print_patch(report, arguments.language)
    return EXIT_CODES[report.status]


def _print_patch(report: Report, language: Language) -> None:
    from airflow_skew.patches import best_patches

    chosen = best_patches(report)
    for finding, fix in chosen:
        progress(f"stage {finding.stage_id}: {fix.title.in_language(language)}")
        if (fix.seconds_saved or 0) < 0:
            progress(
                f"  on this run's cores it is predicted to lose {-(fix.seconds_saved or 0):.1f} s"
            )
        if unset := [f"{k}={v}" for k, v in fix.conf.items() if k not in (fix.patch or "")]:
            progress(f"  it needs these settings, which the patch leaves alone: {' '.join(unset)}")
        sys.stdout.buffer.write((fix.patch or "").encode())
    if not chosen:
        progress("no patch is known to be safe: run without --diff for the findings and advice")


def _code(text: str) -> str:
    """Checked before the log is read, and also when the run turns out healthy."""
    if not os.path.exists(path := os.path.expanduser(text)):
        raise argparse.ArgumentTypeError(f"there is no file or folder {text!r}")
    return path


def _gate(text: str) -> tuple[str, float]:
    signal, _, limit = text.partition("=")
    try:
        return signal, float(limit)
    except ValueError:
        raise argparse.ArgumentTypeError("write it as SIGNAL=LIMIT, such as time_ratio=3") from None
