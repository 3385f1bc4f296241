import pytest

from airflow_skew.model.run import TaskState
from airflow_skew.model.stages import StageLimits
from airflow_skew.rules.stages import judge_run
from airflow_skew.stages.plans.place import describe
from airflow_skew.stages.plans.stage_plan import StagePlans


def running_task(run):
    tasks = run.stages[-1].tasks
    running = [at for at, state in enumerate(tasks.state) if state == TaskState.RUNNING]
    return tasks, max(running, key=tasks.duration_ms.__getitem__)


@pytest.mark.parametrize("codec", ["lz4", "snappy", "lzf"])
def test_the_codecs_as_spark_writes_them(job, real, codec):
    run = real(codec)
    assert (job.logs / f"{run.application.app_id}.{codec}").is_file()
    assert [sum(stage.tasks.input_records) for stage in run.stages] == [1000, 1000]
    assert (run.application.state, run.gaps) == ("succeeded", ())


def test_a_join_s_rows_task_by_task(real):
    join = next(stage for stage in real("skewed").stages if stage.planned_tasks == 60)
    (rows,) = join.operator_rows.values()
    assert (sum(rows), max(rows) // 1000) == (22_000, 20)
    assert sorted(max(side) // 1000 for side in join.exchange_read_rows.values()) == [0, 20]


def test_the_hot_task_that_ran_out_of_memory(real):
    run = real("skewed")
    assert (run.application.state, run.stages[-1].state, run.gaps) == ("failed", "failed", ())
    reasons = " ".join(run.stages[-1].tasks.failures.values())
    assert "OutOfMemoryError" in reasons or "ExecutorLostFailure" in reasons


def test_the_driver_shows_what_the_hot_task_has_read_so_far(job):
    run = job.from_driver
    tasks, hot = running_task(run)
    assert tasks.shuffle_read_records[hot] > 20_000
    assert (run.application.state, run.application.url, run.gaps) == ("running", job.driver.url, ())
    place = describe(StagePlans(run).of(run.stages[-1]))
    assert (place.operator, place.inputs[0].keys) == ("SortMergeJoin", ("user_id",))


def test_the_growing_log_shows_the_same_straggler_and_never_overstates_it(job, real):
    tasks, hot = running_task(job.from_log)
    ended = next(stage for stage in real("skewed").stages if stage.planned_tasks == 60).tasks
    slowest = ended.duration_ms.index(max(ended.duration_ms))
    assert tasks.index[hot] == ended.index[slowest]
    assert 0 < tasks.duration_ms[hot] <= ended.duration_ms[slowest]
    assert (job.from_log.application.state, job.from_log.gaps) == ("running", ())


def test_the_hot_key_is_found_while_its_task_runs(job):
    report = judge_run(job.from_driver, StageLimits(min_seconds_lost=0))
    assert ("hot_key", ("user_id",)) in [(each.cause, each.columns) for each in report.findings]
