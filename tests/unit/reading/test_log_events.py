import time

import fsspec
import pytest

from airflow_skew.model.run import TaskState
from airflow_skew.stages.logs import read_run
from tests.support.event_logs import (
    START_MS,
    application,
    as_bytes,
    beginning,
    ending,
    event,
    stage,
    stage_event,
    task,
    write,
)

SHUT_DOWN = "Job 1 cancelled because SparkContext was shut down"


@pytest.fixture
def read(tmp_path):
    def read(*events, name="app-1", **options):
        return read_run(write(tmp_path / name, [*beginning(), *events]), **options)

    return read


def gaps(run):
    return " ".join(gap.text.en for gap in run.gaps)


def test_every_kind_of_attempt_is_kept_with_its_reason(read):
    lost = {"Reason": "ExecutorLostFailure", "Loss Reason": "Container killed: exit 137\nmore"}
    killed = {"Reason": "TaskKilled", "Kill Reason": "another attempt succeeded"}
    run = read(
        stage_event("Submitted", 0, 2),
        *task(0, 0),
        task(0, 0, reason={"Reason": "Resubmitted"}, records=None)[1],
        *task(0, 1, ms=9000, reason=lost, records=None),
        *task(0, 1, ms=8000, reason=killed, records=70, Task_ID=2),
        *task(0, 1, records=900, Speculative=True, Task_ID=3),
        task(0, 1, at=50_000, Task_ID=4)[0],
        stage_event("Completed", 0, 2),
        *ending(),
    )
    tasks = run.stages[0].tasks
    assert [TaskState(state).name for state in tasks.state] == [
        *("SUCCEEDED", "FAILED", "KILLED", "SUCCEEDED", "KILLED")
    ]
    assert list(tasks.duration_ms) == [1000, 9000, 8000, 1000, 10_000]
    assert list(tasks.shuffle_read_records) == [100, -1, 70, 900, -1]
    assert list(tasks.shuffle_read_bytes) == [37, -1, 37, 37, -1]
    assert list(tasks.speculative) == [0, 0, 0, 1, 0]
    assert tasks.failures == {
        1: "ExecutorLostFailure: Container killed: exit 137",
        2: "TaskKilled: another attempt succeeded",
    }
    assert run.gaps == ()


def test_a_task_that_an_earlier_attempt_of_the_stage_finished_is_not_lost(read):
    run = read(
        stage_event("Submitted", 0, 2),
        stage_event("Completed", 0, 2, Failure_Reason="FetchFailed\nat ..."),
        stage_event("Submitted", 0, 2, attempt=1),
        *task(0, 0),
        *task(0, 1, attempt=1),
        stage_event("Completed", 0, 2, attempt=1),
        *ending(),
    )
    assert [(each.attempt, each.state, each.failure) for each in run.stages] == [
        (0, "failed", "FetchFailed"),
        (1, "succeeded", None),
    ]
    assert run.gaps == ()


@pytest.mark.parametrize(
    ("dropped", "message"),
    [(2, "1 of the tasks of stage 3 are not on record"), (-1, "the end of stage 3")],
    ids=["a task's end", "the stage's end"],
)
def test_a_dropped_event_is_a_gap(read, dropped, message):
    events = stage(3)
    del events[dropped]
    assert message in gaps(read(*events, *ending()))


def test_a_stage_that_left_no_trace_is_a_gap(read):
    assert "4 of the tasks that were started" in gaps(read(*stage(0), *stage(2), *ending()))


def test_a_damaged_line_is_a_gap_and_the_rest_is_read(tmp_path):
    (tmp_path / "log").write_bytes(as_bytes(application()).replace(b'"Index":2', b'"Index":\0', 2))
    run = read_run(str(tmp_path / "log"))
    assert [len(each.tasks) for each in run.stages] == [3, 4]
    assert "2 of the log's lines" in gaps(run)


def job(job_id, start, end, failure=None):
    result = {"Exception": {"Message": failure}} if failure else {"Result": "JobSucceeded"}
    return [
        event("JobStart", Job_ID=job_id, Submission_Time=start),
        event("JobEnd", Job_ID=job_id, Completion_Time=end, Job_Result=result),
    ]


@pytest.mark.parametrize(
    ("events", "state"),
    [
        ([*job(0, 1, 2), *ending()], "succeeded"),
        ([*job(0, 1, 2), *ending(ExitCode=1)], "failed"),
        ([*job(0, 1, 2, "Job aborted"), *ending(ExitCode=0)], "failed"),
        ([*job(0, 1, 2, "Job aborted"), *job(1, 3, 4), *ending()], "succeeded"),
        ([*job(0, 1, 4, "Job aborted"), *job(1, 2, 3), *ending()], "failed"),
        ([*job(0, 1, 4, "Job 0 cancelled: not needed"), *job(1, 2, 3), *ending()], "succeeded"),
        ([*job(0, 1, 2), *job(1, 3, 4, SHUT_DOWN), *ending()], "failed"),
        ([*job(1, 1, 4, SHUT_DOWN), *job(2, 2, 3), *ending()], "succeeded"),
        (job(0, 1, 2), "unknown"),
    ],
)
def test_whether_the_application_failed(read, events, state):
    assert read(*events).application.state == state


def straggling(planned):
    """Task 0 has no end, while ten others took a second each on the second core."""
    others = [each for index in range(1, 11) for each in task(0, index, at=(index - 1) * 1000)]
    return [stage_event("Submitted", 0, planned), task(0, 0)[0], *others, task(0, 11, at=10_000)[0]]


def running_seconds(run):
    tasks = run.stages[0].tasks
    rows = zip(tasks.state, tasks.duration_ms, strict=True)
    return [ms / 1000 for state, ms in rows if state == TaskState.RUNNING]


def test_a_log_left_by_a_dead_driver_is_timed_to_its_last_event(read):
    run = read(*straggling(12), name="app-1.inprogress")
    assert running_seconds(run) == [10, 0]
    assert run.application.state == "running"
    assert "has not finished" in gaps(run)


@pytest.mark.parametrize(("planned", "seconds"), [(12, 598), (212, 498), (2012, 10)])
def test_a_live_straggler_gets_the_time_that_unseen_tasks_cannot_explain(
    read, monkeypatch, planned, seconds
):
    monkeypatch.setattr(time, "time", lambda: START_MS / 1000 + 600)
    run = read(*straggling(planned), name="app-1.inprogress", live=True)
    assert running_seconds(run) == [seconds, 0]
    assert run.gaps == ()


def test_a_log_that_shows_its_events_late_proves_nothing_about_now(tmp_path):
    in_bucket = [*beginning(conf={"spark.eventLog.dir": "s3a://logs"}), *straggling(12)]
    assert running_seconds(read_run(write(tmp_path / "log", in_bucket), live=True)) == [10, 0]
    fsspec.filesystem("memory").pipe("/late", as_bytes([*beginning(), *straggling(12)]))
    assert running_seconds(read_run("memory://late", live=True)) == [10, 0]


@pytest.mark.parametrize("kept", [0, 10, -10])
def test_a_growing_log_may_stop_anywhere(tmp_path, kept):
    (tmp_path / "log.inprogress").write_bytes(as_bytes([*beginning(), *stage(0)])[:kept])
    run = read_run(str(tmp_path / "log.inprogress"), live=True)
    assert (run.application.state, run.gaps) == ("running", ())


def test_a_count_past_four_bytes_is_kept_beside_the_small_ones_before_it(read):
    counts = [*[7] * 3000, 2**40, 9]
    tasks = [each for at, count in enumerate(counts) for each in task(0, at, records=count)]
    run = read(stage_event("Submitted", 0, len(counts)), *tasks)

    assert list(run.stages[0].tasks.shuffle_read_records) == counts
