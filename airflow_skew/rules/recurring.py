"""Which runs are one recurring job: by their task, else their name, else what they read."""

from __future__ import annotations

import re

from airflow_skew.model.identity import digest, undated
from airflow_skew.model.report import Origin, task_name
from airflow_skew.model.run import Run
from airflow_skew.stages.plans.expressions import without_ids
from airflow_skew.stages.plans.nodes import is_join, is_scan, join_keys_of, nodes_below, source_of

_IDS = re.compile(
    r"""(?<![^\W_])(?:
        [0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}  # a UUID
        | (?:scheduled|manual|backfill|asset_triggered|dataset_triggered)(?=__\*)
        | (?:19|20)\d\d[-_/](?:0[1-9]|1[0-2])  # a month
        | (?:run|id|attempt|try|batch)[-_ :=\#]*\d+
        | (?=[a-f]*\d)[0-9a-f]{7,}
        | \d{4,}
        | (?<=\#)\d+
        | (?<=-)(?=[a-z0-9]*\d[a-z]+\d|\d[a-z]|[a-z]{1,3}\d+[a-z])[a-z0-9]{8}$  # Kubernetes' suffix
    )(?![^\W_])""",
    re.VERBOSE | re.IGNORECASE,
)
_LEFT_OVER = re.compile(r"[-_ .:/#@=(\[]*\*(?:[-_ .:/#@=]*\*)*[)\]]?")
# What shells, launchers and servers call an application that was given no name.
_UNTITLED = re.compile(
    r"|pyspark-?shell|spark[- ]?(shell|sql|submit|job|app|application|connect server)?|sparksql::.*"
    r"|databricks shell|arrow-spark|default-name|livy(-batch|-session)?(-\d+)?|zeppelin|kyuubi.*"
    r"|.*thrift.*server2?|(main|app|job|script|run|driver|__main__)(\.py)?|-c",
    re.IGNORECASE,
)
_TABLES_SHOWN = 2


def bare_name(name: str) -> str:
    """Without the dates and ids that differ from run to run."""
    return _LEFT_OVER.sub("", _IDS.sub("*", undated(name[:1000]))).strip("-_ .:")


def named_job(name: str, origin: Origin | None) -> tuple[str, str] | None:
    """The job's id and its name. None if only its queries can tell."""
    bare = bare_name(name)
    is_untitled = _UNTITLED.fullmatch(bare)
    if origin:
        task = task_name(origin.dag_id, origin.task_id)
        return digest(origin.dag_id, origin.task_id), task if is_untitled else bare
    return None if is_untitled else (digest(bare), bare)


def job_of(run: Run, origin: Origin | None) -> tuple[str, str]:
    if named := named_job(run.application.name, origin):
        return named
    # Tables and join keys stay the same whatever AQE makes of the plan.
    nodes = [node for each in run.executions.values() for node in nodes_below(each.plan)]
    tables = sorted({undated(source_of(node)) for node in nodes if is_scan(node)} - {""})
    keys = {without_ids(k) for n in nodes if is_join(n) for side in join_keys_of(n) for k in side}
    code = [] if tables else sorted({_code_of(stage.name) for stage in run.stages})
    shown = [bare_name(table).rstrip("/").rpartition("/")[2] for table in tables] or code
    more = f" +{len(shown) - _TABLES_SHOWN}" if len(shown) > _TABLES_SHOWN else ""
    name = bare_name(run.application.name) or "untitled"
    what = f" ({', '.join(shown[:_TABLES_SHOWN])}{more})" if shown else ""
    return digest(tables, sorted(map(undated, keys)), code), name + what


def _code_of(call_site: str) -> str:
    """The action and its file. Line numbers move when the job is edited."""
    return re.sub(r":\d+$", "", re.sub(r" at .*/", " at ", call_site))
