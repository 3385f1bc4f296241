"""Diagnose many logs, in as many processes as there are cores."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import zlib
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from airflow_skew.model import InputError, Report, SkewError
from airflow_skew.model.accepted import AcceptedSkew
from airflow_skew.model.fleet import ScannedRun
from airflow_skew.model.run import Run
from airflow_skew.model.stages import StageLimits
from airflow_skew.model.text import Text, tr
from airflow_skew.pipeline.diagnose import diagnose
from airflow_skew.pipeline.learn_checks import key_uses
from airflow_skew.pipeline.scan_cache import PackedLog
from airflow_skew.rules.recurring import job_of, named_job
from airflow_skew.stages.inventory import LogSource, ServedLog
from airflow_skew.stages.tags import origin_of, split_by_task

_WORTH_PROCESSES = 2 * 1024**2  # stored bytes; starting them takes a third of a second
_NOT_WHOLE = ("unfinished", "cut_short", "no_beginning")


@dataclass(frozen=True)
class ScanOptions:
    limits: StageLimits = field(default_factory=StageLimits)
    mask_values: bool = False
    accept: tuple[AcceptedSkew, ...] = ()
    since_ms: int = 0  # a run counts if it ended in this period
    until_ms: int | None = None
    shard: int = 0
    shards: int = 1


Diagnosed = tuple[LogSource, PackedLog | None]  # None: it belongs to another shard or period


def diagnose_logs(
    logs: Sequence[LogSource], options: ScanOptions, processes: int
) -> Iterator[Diagnosed]:
    """In any order."""
    processes = min(processes, len(logs))
    if processes < 2 or sum(log.size for log in logs) < _WORTH_PROCESSES:
        yield from ((log, _diagnose_log(log, options)) for log in logs)
        return
    # The largest first, so that no process is left alone with one at the end.
    waiting = deque(sorted(logs, key=lambda log: -log.size))
    while waiting:
        suspects = yield from _until_a_process_dies(waiting, options, processes)
        for log in suspects:
            if (yield from _until_a_process_dies(deque([log]), options, 1)):
                reason = tr("the process that read it was killed, perhaps for lack of memory")
                yield log, PackedLog.unreadable(reason, may_recover=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _until_a_process_dies(
    waiting: deque[LogSource], options: ScanOptions, processes: int
) -> Generator[Diagnosed, None, list[LogSource]]:
    """Returns the logs that were in hand when one died."""
    running: dict[Future[PackedLog | None], LogSource] = {}
    # Not forked, as an object store's client has threads.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker)
    try:
        while waiting or running:
            while waiting and len(running) < 4 * processes:
                future = pool.submit(_diagnose_log, waiting[0], options)
                running[future] = waiting.popleft()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running[future], future.result()
                del running[future]
    except BrokenExecutor:
        return list(running.values())
    finally:
        pool.shutdown(cancel_futures=True)
    return []


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback
    gc.set_threshold(200_000)


def _diagnose_log(log: LogSource, options: ScanOptions) -> PackedLog | None:
    try:
        if not _is_ours(log, options):
            return None
        parts = _served_so_far(log) if log.in_progress else split_by_task(log.read())
        if not parts:
            reason = tr("the application has not finished, or its driver died")
            return PackedLog.unreadable(reason)._replace(is_final=False)
        if gap := next((gap for gap in parts[0].gaps if gap.kind in _NOT_WHOLE), None):
            return PackedLog.unreadable(gap.text)
        runs, reports = zip(*(_scanned(run, options) for run in parts), strict=True)
        return PackedLog.of(runs, reports)._replace(is_final=not log.in_progress)
    except SkewError as error:
        # A permission may be granted, and a server may come back.
        is_denied = isinstance(log, ServedLog) or isinstance(error.__context__, OSError)
        may_recover = is_denied or not isinstance(error, InputError)
        return PackedLog.unreadable(_reason(error, log.name), may_recover=may_recover)
    except Exception as error:  # one odd log among thousands must not cost the rest
        reason = tr("it could not be diagnosed: {error}", error=type(error).__name__)
        return PackedLog.unreadable(reason)._replace(is_final=False)


def _served_so_far(log: LogSource) -> list[Run]:
    """A Connect or Thrift server never ends, but the tasks that it serves do."""
    header = log.header()
    if header is None or named_job(header.application.name, origin_of(header)):
        return []
    parts = split_by_task(log.read())
    return [run for run in parts if run.application.state != "running" and origin_of(run)]


def _reason(error: SkewError, name: str) -> Text:
    """It is shown after the log's name, which it need not repeat."""
    text = error.text
    return Text(text.en.replace(f"{name} is ", "it is ", 1), text.zh.removeprefix(f"{name} "))


def _is_ours(log: LogSource, options: ScanOptions) -> bool:
    """A job's runs all go to one shard, which can then compare each with those before it."""
    if options.shards == 1 and options.until_ms is None:
        return True
    try:
        header = log.header()
    except InputError:
        header = None
    key = log.name
    if header:
        application = header.application
        if options.until_ms is not None and (application.started_ms or 0) >= options.until_ms:
            return False
        job = named_job(application.name, origin_of(header))
        key = job[0] if job else application.app_id
    return zlib.crc32(key.encode()) % options.shards == options.shard


def _scanned(run: Run, options: ScanOptions) -> tuple[ScannedRun, Report]:
    report = diagnose(
        run, limits=options.limits, mask_values=options.mask_values, accept=options.accept
    )
    origin, application = report.origin, run.application
    job_id, job_name = job_of(run, origin)
    # A Databricks log has no end.
    last_ms = max((stage.completed_ms or 0 for stage in run.stages), default=0)
    ended_ms = application.ended_ms or last_ms or application.started_ms or 0
    report = replace(
        report,
        subject=application.name if origin else job_name,
        application=replace(application, ended_ms=ended_ms),
        created_at=datetime.fromtimestamp(ended_ms // 1000, UTC).isoformat(),
        from_scan=True,
    )
    figures = (report.status, ended_ms, report.seconds_lost, _idle_core_hours(report))
    uses = key_uses(run, report)
    return ScannedRun(job_id, job_name, application, origin, *figures, uses), report


def _idle_core_hours(report: Report) -> float:
    """Time lost is measured against an even spread, so that long on every core went unused."""
    cores = {(stage.stage_id, stage.attempt): stage.cores for stage in report.stages}
    lost = {(f.stage_id, f.attempt): f.seconds_lost for f in report.findings if f.seconds_lost}
    return sum(seconds * cores.get(stage, 0) for stage, seconds in lost.items()) / 3600  # type: ignore[arg-type]
