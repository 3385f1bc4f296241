"""`airflow-skew history`: how each key and each job has moved over the last days."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow_skew.cli.output import add_text_arguments
from airflow_skew.history import HistoryStore, configured_location
from airflow_skew.history.series import Series, all_series
from airflow_skew.model import InputError
from airflow_skew.model.identity import undated
from airflow_skew.model.report import FORMAT_VERSION
from airflow_skew.model.stages import StageLimits
from airflow_skew.model.text import Language, show_seconds, show_share, tr
from airflow_skew.model.values import MASKED, show_value
from airflow_skew.render.phrases import LEVELS, source_phrase
from airflow_skew.render.terminal.parts import Cell, line, print_lines, table

_MOST_DAYS = 36_500
_SPARKS, _SPARK_WIDTH = "▁▂▃▄▅▆▇█", 28
_TABLES = {
    "head_share": (
        tr("Head share"),
        tr("status|source|key|trend|first|last|limit|top value|findings|task"),
        "<<<<>>><<<",
    ),
    "seconds_lost": (tr("Time lost"), tr("status|job|trend|first|last|findings|task"), "<<<>><<"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--history-location",
        metavar="FOLDER_OR_URL",
        help="by default Airflow's: [skew] history_location, or skew-history in its home",
    )
    parser.add_argument("--days", type=int, default=7, help="how far back to look (default: 7)")
    parser.add_argument("--dag-id", help="only this DAG")
    parser.add_argument("--source", help="only tables, paths and jobs whose name holds this")
    add_text_arguments(parser)
    parser.add_argument("--mask-values", action="store_true", help="show no key values")


def run(arguments: argparse.Namespace) -> int:
    if not 1 <= arguments.days <= _MOST_DAYS:
        raise InputError(f"--days must be from 1 to {_MOST_DAYS}, not {arguments.days}")
    store = HistoryStore(arguments.history_location or configured_location())
    since = datetime.now(UTC).date() - timedelta(arguments.days - 1)
    dag_ids = None if arguments.dag_id is None else [arguments.dag_id]
    found = all_series(store.summaries(since=since, dag_ids=dag_ids))
    series = [_as_json(each, arguments.mask_values) for each in found]
    series = [each for each in series if (arguments.source or "") in each["subject"]]
    if not series:
        which = "matching reports" if arguments.dag_id or arguments.source else "reports"
        raise InputError(
            f"no {which} since {since} in {store.location}: see --days and --history-location"
        )
    if arguments.json:
        document = {"format_version": FORMAT_VERSION, "series": series}
        print(json.dumps(document, ensure_ascii=False))
    else:
        _print(series, arguments.language)
    statuses = {each["status"] for each in series}
    return 1 if "critical" in statuses else 2 if "unknown" in statuses else 0


def _as_json(series: Series, mask_values: bool) -> dict[str, Any]:
    key, subject = series.key, series.last.subject
    if key:
        subject = source_phrase(undated(key.source), None if mask_values else undated(key.where))
    return {
        "task": series.task,
        "subject": subject,
        "key": key and key.key,
        "metric": series.metric,
        "points": list(map(asdict, series.points)),
        "status": series.status,
        "causes": list(dict.fromkeys(f.cause for f in series.findings if f.severity != "info")),
        "limit": key and key.max_head_share,
        "head_value": key and (MASKED if mask_values else key.head_value),
        "head_keys": key and key.head_keys,
    }


def _print(series: Sequence[dict[str, Any]], language: Language) -> None:
    lines = []
    for metric, (title, header, alignment) in _TABLES.items():
        if rows := [_row(each) for each in series if each["metric"] == metric]:
            lines += [line(), line(title, "bold"), *table([header, *rows], alignment)]
    print_lines(lines[1:], language)


def _row(series: dict[str, Any]) -> list[Cell]:
    values, limit = [point["value"] for point in series["points"]], series["limit"]
    show = show_share if series["metric"] == "head_share" else show_seconds
    cells: list[Cell] = ["", "-", "-"]
    if values:
        cells = [_sparkline(values, limit), show(values[0]), show(values[-1])]
    if series["key"]:
        value: Cell = show_value(series["head_value"])[:30]
        if (count := series["head_keys"]) > 1:
            value = tr("the top {count} together", count=count)
        cells = [series["key"], *cells, show_share(limit), value]
    elif series["metric"] == "head_share":
        cells = ["-", *cells, "-", "-"]
    status = LEVELS[series["status"]]
    return [status, series["subject"], *cells, ", ".join(series["causes"]), series["task"]]


def _sparkline(values: Sequence[float], limit: float | None) -> str:
    """From zero to at least the limit, so that noise looks flat. Crowded runs show their worst."""
    step = -(-len(values) // _SPARK_WIDTH)
    peaks = [max(values[start : start + step]) for start in range(0, len(values), step)]
    top = max(*peaks, limit or StageLimits().min_seconds_lost)
    return "".join(_SPARKS[round(max(peak, 0) / top * (len(_SPARKS) - 1))] for peak in peaks)
