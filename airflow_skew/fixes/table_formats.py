"""Fixes for a MERGE INTO or a write of an Iceberg or Delta table.

The format plans that join and that shuffle itself, so they change only through its own settings.
"""

from __future__ import annotations

from dataclasses import replace

from airflow_skew.fixes import joins
from airflow_skew.fixes.join_step import JoinStep
from airflow_skew.fixes.partitions import round_size
from airflow_skew.fixes.problem import Problem
from airflow_skew.fixes.savings import saving, saving_in_pieces, saving_unshuffled
from airflow_skew.fixes.snippets import conf_fix, is_table, python
from airflow_skew.model import Fix
from airflow_skew.model.text import show_bytes, tr
from airflow_skew.spark import table_formats as formats
from airflow_skew.spark.joins import keeps_unmatched
from airflow_skew.spark.settings import AQE
from airflow_skew.spark.sizes import MB

_FEWEST_PIECES = 4
_LARGEST_PIECE = 128 * MB
_MORE_FILES = tr("A hot partition of the table gets more, smaller files.")
_FILES_EVERYWHERE = tr(
    "Every task writes a file to each partition that it has rows for, so compact the table later."
)


def smaller_iceberg_tasks(problem: Problem) -> Fix | None:
    is_hashed = any(part.kind == "hash" for part in problem.place.inputs)
    if not is_hashed or problem.conf.version < formats.ICEBERG_ADVISORY_SINCE:
        return None
    size = _piece(problem)
    return conf_fix(
        {AQE: "true", formats.ICEBERG_ADVISORY_SIZE: str(size)},
        tr("Lower Iceberg's advisory partition size to {size}", size=show_bytes(size)),
        tr(
            "Its hash distribution mode sends each partition of the table to one task. AQE splits "
            "that task by Iceberg's size, not by Spark's."
        ),
        _MORE_FILES,
        saving_in_pieces(problem, size),
    )


def no_distribution(problem: Problem) -> Fix:
    return conf_fix(
        {formats.ICEBERG_DISTRIBUTION: "none"},
        tr("Set Iceberg's distribution mode to none"),
        tr(
            "Nothing is shuffled for the write. The table's own property is {name}.",
            name=_distribution_property(problem),
        ),
        _FILES_EVERYWHERE,
        saving_unshuffled(problem),
    )


def range_distribution(problem: Problem) -> Fix:
    return Fix(
        "finer_key",
        tr("Order the table's writes by {key} and a finer column", key=problem.key),
        tr(
            "ALTER TABLE … WRITE ORDERED BY, with {name} at range, lets one partition of the table "
            "span many tasks.",
            name=_distribution_property(problem),
        ),
        tr("Every writer of the table then samples its rows first, which computes them twice."),
        seconds_saved=saving(problem, problem.partitions, tasks=problem.partitions, passes=1),
    )


def optimize_write(problem: Problem) -> Fix:
    size = max(_piece(problem), MB)  # Delta counts in whole megabytes
    conf = {formats.DELTA_OPTIMIZE_WRITE: "true", formats.DELTA_BIN_SIZE: f"{size // MB}m"}
    is_merge = problem.place.command == "merge"
    fix = conf_fix(
        conf | ({formats.DELTA_MERGE_REPARTITION: "false"} if is_merge else {}),
        tr("Have Delta's optimized write cut tasks of {size}", size=show_bytes(size)),
        tr(
            "Rows stay grouped by the table's partitions, but a large one is written by many tasks."
        ),
        tr("It needs Delta 3.1. A hot partition of the table gets more, smaller files."),
        saving_in_pieces(problem, size),
    )
    if is_merge or not problem.by_user:
        return fix
    title = tr("{title}, and remove the repartition before the write", title=fix.title)
    return replace(fix, kind="drop_repartition", title=title)


def merge_without_repartition(problem: Problem) -> Fix:
    return conf_fix(
        {formats.DELTA_MERGE_REPARTITION: "false"},
        tr("Stop Delta's MERGE from repartitioning by {key}", key=problem.key),
        tr("The tasks of the join write their own rows."),
        _FILES_EVERYWHERE,
        saving_unshuffled(problem),
    )


def broadcast_source(problem: Problem, join: JoinStep) -> Fix | None:
    fix = joins.broadcast(problem, join) if _is_target_hot(problem, join) else None
    effect = tr(
        "Write the source as USING (SELECT /*+ BROADCAST(s) */ * FROM … s). The target is then not "
        "shuffled by {key}.",
        key=problem.key,
    )
    return fix and replace(fix, effect=effect, pyspark=None, sql=None, hive_conf={})


def merge_on_read(problem: Problem, join: JoinStep) -> Fix | None:
    """To rewrite whole files, the join must keep every row of the target."""
    if not (_is_target_hot(problem, join) and keeps_unmatched(join.how, join.side)):
        return None
    title = tr("Switch the table's MERGE to merge-on-read")
    risk = tr("It needs format version 2, and reads are slower until the table is compacted.")
    name, value = formats.ICEBERG_MERGE_MODE, "merge-on-read"
    if problem.place.table_format == "delta":
        title = tr("Turn on the table's deletion vectors")
        risk = tr("It needs Delta 3.1, and older readers can no longer open the table.")
        name, value = formats.DELTA_DELETION_VECTORS, "true"
    target = problem.place.target or ""
    sql = f"ALTER TABLE {target} SET TBLPROPERTIES ('{name}' = '{value}')"
    return Fix(
        "merge_on_read",
        title,
        tr(
            "With {name} = {value}, the target's rows without a match are neither joined nor "
            "written again.",
            name=name,
            value=value,
        ),
        risk,
        pyspark=f"spark.sql({python(sql)})" if is_table(target) else None,
        sql=f"{sql};" if is_table(target) else None,
    )


def narrow_merge(problem: Problem, join: JoinStep) -> Fix:
    if _is_target_hot(problem, join):
        return Fix(
            "narrow_merge",
            tr("Name the target's partitions in the MERGE's ON"),
            tr("Only their files are read, joined and written again."),
            tr("A row in another partition no longer matches, and may be inserted again."),
            changes_result=True,
        )
    return Fix(
        "narrow_merge",
        tr("Take the hot values of {key} out of the MERGE's source", key=problem.key),
        tr("Insert those rows with a plain INSERT, or keep only the latest for each key."),
        tr("The result is the same only for rows that match nothing, such as those with NULL."),
        changes_result=True,
    )


def _is_target_hot(problem: Problem, join: JoinStep) -> bool:
    return join.side == formats.target_side(problem.place.table_format, join.how)


def _distribution_property(problem: Problem) -> str:
    return formats.ICEBERG_DISTRIBUTION_PROPERTIES[problem.place.command or "write"]


def _piece(problem: Problem) -> int:
    if not problem.largest_bytes:
        return _LARGEST_PIECE
    pieces = max(problem.cores, _FEWEST_PIECES)
    return min(round_size(problem.largest_bytes / pieces), _LARGEST_PIECE)
