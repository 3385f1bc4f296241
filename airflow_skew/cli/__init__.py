"""The `airflow-skew` command."""

from __future__ import annotations

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from airflow_skew.model import SkewError
from airflow_skew.version import __version__

__all__ = ["main"]

# Each has a module with `add_arguments(parser)` and `run(arguments) -> exit code`.
_COMMANDS = {
    "scan": "rank all the jobs in a log folder or on a History Server by time lost to skew",
    "keys": "check how a table's rows spread over its keys",
    "stages": "diagnose a Spark run from its event log or a History Server",
    "compare": "show what changed between two runs of a job",
    "history": "show trends from the stored checks and diagnoses",
    "lint": "review Spark and Hive SQL for skew",
    "check-conf": "review Spark settings that bear on skew",
    "demo": "run a skewed job through Airflow, diagnose it and fix it",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0: nothing critical. 1: a critical finding. 2: could not measure, or wrong use."""
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = _parser(words[0] if words else None).parse_args(words)
    try:
        return int(arguments.run(arguments))
    except SkewError as error:
        print(f"airflow-skew: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception:
        # Python's own exit code for a crash is 1, which here would mean "skewed".
        sys.excepthook(*sys.exc_info())
        return 2


def _script() -> int:
    """The installed command. Its process is short, and collecting cycles would slow it."""
    gc.set_threshold(200_000)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    code = main()
    gc.freeze()  # spares the full collection at exit
    return code


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="airflow-skew",
        description="Find Spark data skew, name the hot key and prescribe the fix.",
        epilog=main.__doc__,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if name == chosen:  # only this command's imports are paid for
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
