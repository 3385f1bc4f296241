"""The input is uneven before any shuffle: a file that cannot be split, or lopsided JDBC ranges.

Columnar files are often a little lumpy, so they must be further apart than text or JDBC reads.
"""

from __future__ import annotations

from airflow_skew.model.stages import StageInput
from airflow_skew.model.text import Text, show_bytes, show_count, tr, verbatim
from airflow_skew.rules.cause import Diagnosis, StageCause
from airflow_skew.rules.sample import Sample
from airflow_skew.rules.stage_stats import StageStats
from airflow_skew.spark.settings import FILE_OPEN_COST
from airflow_skew.spark.sizes import MB
from airflow_skew.stages.plans.place import describe

_LARGE_RECORDS, _LARGE_BYTES = 50_000, 32 * MB
_COSTLY_RECORDS = 30
_TEXT_FORMATS = ("csv", "json", "text", "xml")
_UNSPLITTABLE = (".gz", ".zst", ".zstd", ".lz4", ".snappy", ".deflate")


def _diagnose(stats: StageStats) -> Diagnosis | None:
    records, sizes = (
        stats.compared(stats.tasks.input_records),
        stats.compared(stats.tasks.input_bytes),
    )
    # Few rows count too when the stage waited for a task that had far more than the others.
    waited = records.count > 1 and stats.straggler == records.largest and records.typical_busy > 0
    least = _COSTLY_RECORDS if waited else _LARGE_RECORDS
    if (records.max < least and sizes.max < _LARGE_BYTES) or records.max < stats.records.max:
        return None
    plan = stats.plan.at(stats.plan.largest_scan())
    scans = [i for i in describe(plan).inputs if i.kind == "scan"]
    scan = max(scans, key=lambda i: i.rows or 0, default=StageInput("scan"))
    for sample, floor in ((records, least), (sizes, _LARGE_BYTES)):
        if sample.max >= floor and (blamed := _uneven_readers(stats, sample, floor, scan)):
            evidence = (_input_load(stats, sample, blamed[0], in_bytes=sample is sizes),)
            return Diagnosis(blamed, evidence, plan if plan.operator else None)
    return None


def _uneven_readers(stats: StageStats, read: Sample, floor: int, scan: StageInput) -> list[int]:
    costly = stats.is_costly
    if not read.typical_busy:
        could_share = stats.cores > 1 and not stats.is_limited and stats.stage.attempt == 0
        alone = could_share and (costly or _cannot_be_split(stats, read.largest, scan))
        return [read.largest] if alone else []
    if costly and 2 * read.zeros >= read.count:  # such as a few huge row groups, cut in vain
        return read.at_least(max(read.max / 2, 4 * read.total / read.count))
    row_by_row = scan.format in (*_TEXT_FORMATS, "jdbc") or not stats.plan.steps
    heavy = read.at_least(max((4 if row_by_row or costly else 10) * read.typical_busy, floor))
    # A union's tables differ in size, and enough heavy tasks for every core are the real work.
    return heavy if costly or not (stats.plan.is_union or len(heavy) >= max(stats.cores, 2)) else []


def _cannot_be_split(stats: StageStats, position: int, scan: StageInput) -> bool:
    if scan.format == "jdbc":
        return True
    named = " ".join((*scan.sources, *stats.stage.rdd_names)).split()
    if any(name.endswith(_UNSPLITTABLE) for name in named):
        return True
    # Spark cuts any larger text file that it can, and plain text has more bytes a record than this.
    size, records = stats.tasks.input_bytes[position], stats.tasks.input_records[position]
    largest_uncut = 1.1 * stats.conf.value(FILE_OPEN_COST)
    return scan.format in _TEXT_FORMATS and (size > largest_uncut or size < 6 * records)


def _input_load(stats: StageStats, read: Sample, position: int, *, in_bytes: bool) -> Text:
    def amount(value: int) -> Text:
        if in_bytes:
            return verbatim(show_bytes(value))
        return tr("{count} records", count=show_count(value))

    own, usual = amount(read.column[position]), amount(read.usual)
    idle, count = show_count(read.zeros), show_count(read.count)
    if not read.typical_busy:
        others = tr("the whole input")
    elif 2 * read.zeros >= read.count:
        others = tr("while {idle} of {count} tasks read nothing", idle=idle, count=count)
    else:
        others = tr("against a typical {usual}", usual=usual)
    index = stats.tasks.index[position]
    return tr(
        "Task {index} read {own} from the source, {others}.", index=index, own=own, others=others
    )


CAUSE = StageCause(
    name="input_skew",
    test=_diagnose,
    sentence=lambda: tr("uneven input"),
    fixes=("split_input",),
    order=50,
)
