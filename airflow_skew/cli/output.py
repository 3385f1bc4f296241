"""What the commands that end in a report share: output options, progress and the exit code."""

from __future__ import annotations

import argparse
import json
import sys
from os import PathLike

from airflow_skew.model import InputError, Report

EXIT_CODES = {"ok": 0, "warning": 0, "critical": 1, "unknown": 2}


def add_text_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--language", choices=("en", "zh"), default="en")


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    add_text_arguments(parser)
    parser.add_argument("--html", metavar="FILE", help="also write the report page")
    parser.add_argument("--mask-values", action="store_true", help="show no key values")


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def finish(report: Report, arguments: argparse.Namespace) -> int:
    """Show the report as asked, and return the exit code."""
    if arguments.json:
        print(json.dumps(report.to_dict(), ensure_ascii=False))
    else:
        from airflow_skew.render.terminal import print_report

        print_report(report, language=arguments.language)
    if arguments.html:
        from airflow_skew.render.html import report_page

        write_file("--html", arguments.html, report_page(report, language=arguments.language))
    return EXIT_CODES[report.status]


def write_file(option: str, path: str | PathLike[str], text: str) -> None:
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{option}: cannot write {path}: {error.strerror}") from None
