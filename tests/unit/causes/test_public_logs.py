"""Logs from other people's clusters, whose jobs are healthy but for one uneven scan."""

import subprocess
import sys

from airflow_skew.model.stages import StageLimits
from airflow_skew.rules.stages import judge_run
from airflow_skew.stages.logs import read_run


def judge(log, min_seconds_lost):
    return judge_run(read_run(str(log)), StageLimits(min_seconds_lost))


def test_no_false_alarms_even_with_no_floor(public_logs):
    logs = [*public_logs.glob("*/*.zstd"), *public_logs.glob("*/eventlog_v2_*")]
    assert logs
    found = {(log.name, f.cause) for log in logs for f in judge(log, 0).findings}
    assert {cause for _, cause in found} <= {"incomplete_evidence"}, found


def test_a_scan_of_a_few_huge_row_groups_is_noted(public_logs):
    log = public_logs / "spark-rapids-tools/multiple_attempts/attempt_1_eventlog.zstd"
    (finding,) = judge(log, 30).findings
    assert (finding.cause, finding.stage_id, finding.severity) == ("input_skew", 3, "info")
    assert round(finding.seconds_lost) == 13


def test_a_photon_broadcast_is_not_taken_for_a_shuffle(public_logs):
    report = judge(public_logs / "spark-rapids-tools/nds_q88_photon_db_13_3.zstd", 30)
    place = next(stage.place for stage in report.stages if stage.stage_id == 46)
    assert place.operator == "PhotonBroadcastHashJoin"
    assert [i.kind for i in place.inputs] == ["scan", "broadcast", "broadcast", "broadcast"]


def test_a_healthy_run_loads_nothing_that_only_a_finding_needs(public_logs):
    script = (
        "import sys; from airflow_skew.pipeline.diagnose import diagnose;"
        "from airflow_skew.model.text import chinese_catalogue;"
        "from airflow_skew.stages.logs import read_run;"
        "assert not diagnose(read_run(sys.argv[1])).findings;"
        "assert not chinese_catalogue.cache_info().currsize; print(*sys.modules)"
    )
    log = public_logs / "spark-rapids-tools/aqeshuffle_eventlog.zstd"
    loaded = subprocess.check_output([sys.executable, "-c", script, log], text=True).split()
    unneeded = ("fixes", "rules.aqe", "rules.naming", "stages.lineage", "model.masking")
    assert not {f"airflow_skew.{name}" for name in unneeded} & set(loaded)
