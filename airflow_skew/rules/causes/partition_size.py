"""The partitions are even, but too large or too small. This is not skew, and is always `info`."""

from __future__ import annotations

from airflow_skew.model import Finding, StageProfile
from airflow_skew.model.text import show_bytes, show_count, tr
from airflow_skew.rules.cause import Cause
from airflow_skew.spark.sizes import MB


def partition_size(profile: StageProfile) -> Finding | None:
    read = profile.shuffle_read_bytes
    if read is None or not (read.median > 1024 * MB or (read.max < MB and profile.tasks >= 2000)):
        return None
    summary = tr(
        "stage {stage} has even partitions that are {fault}: {count} of about {size}",
        stage=profile.stage_id,
        fault=tr("too small") if read.max < MB else tr("too large"),
        count=show_count(profile.tasks),
        size=show_bytes(read.median),
    )
    return Finding(CAUSE.name, "info", summary, stage_id=profile.stage_id, attempt=profile.attempt)


CAUSE = Cause(name="partition_size", fixes=("resize_partitions",))
