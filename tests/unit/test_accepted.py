"""Known skew wakes nobody until it passes its ceiling, its value changes or its date comes."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from airflow_skew.model import InputError
from airflow_skew.model.accepted import accepted_skew
from airflow_skew.model.options import key_check
from airflow_skew.model.report import JobFailure
from airflow_skew.model.stages import Spread, TaskSpan
from airflow_skew.model.text import verbatim
from airflow_skew.pipeline.check import run_check
from airflow_skew.rules.accepted import accept_in_run
from tests.support.daily_reports import key_report, stage_report

GUEST = {"key": "user_id", "value": 0, "up_to": 0.45, "until": "2999-01-01", "reason": "guests"}


@pytest.fixture
def check(tmp_path):
    def run(rows_of, entry=(), **options):
        values = [value for value, rows in rows_of.items() for _ in range(rows)]
        values += range(1000, 11_000 - len(values))
        path = tmp_path / "events.csv"
        path.write_text("user_id,n\n" + "".join(f"{value},1\n" for value in values))
        accept = accepted_skew([{**GUEST, **dict(entry)}])
        return run_check(key_check(str(path), ["user_id"], **options), accept=accept)

    return run


@pytest.mark.parametrize(
    "options", [{}, {"operation": "join"}, {"max_skew_coefficient": 10}, {"head_keys": 3}]
)
def test_an_accepted_value_is_shown_and_passes(check, options):
    report = check({0: 4000}, **options)
    (finding,) = report.findings
    assert (report.status, report.keys[0].top[0].share) == ("ok", 0.4)
    assert finding.summary.en.endswith("holds 40.0% of the rows")
    assert finding.accepted.en == "accepted up to 45.0% until 2999-01-01: guests"


@pytest.mark.parametrize(
    ("rows_of", "entry", "why"),
    [
        ({0: 4600}, {}, "passed the accepted ceiling of 45.0%"),
        ({7: 4000}, {}, "is another one"),
        ({0: 4000}, {"until": datetime.now(UTC).date()}, "acceptance ended"),
        ({0: 4000}, {"key": "item_id"}, "item_id, which is not checked"),
    ],
)
@pytest.mark.parametrize("mask_values", [False, True])
def test_it_alerts_again_and_says_why(check, rows_of, entry, why, mask_values):
    report = check(rows_of, entry, mask_values=mask_values)
    assert report.status == "critical"
    assert why in report.findings[0].evidence[0].en


def test_it_hides_no_other_hot_value(check):
    other, accepted = check({0: 4000, 7: 3500}).findings
    assert (other.severity, str(other.hot_values[0])) == ("critical", "7")
    assert "35.0%" in other.summary.en
    assert accepted.accepted


def test_null_can_be_accepted(check):
    assert check({"": 4000}, {"value": None}).status == "ok"


def test_a_masked_value_is_accepted_and_stays_masked(check):
    report = check({987_654_321: 4000}, {"value": 987_654_321}, mask_values=True)
    assert report.status == "ok"
    assert "987654321" not in json.dumps(report.to_dict())


def hot_run(share=0.4, task=5, named=None, regrouped=False):
    """Of 200 partitions, bigint 0 goes to 5."""
    report = stage_report(600, lost=500)
    (stage,), (finding,) = report.stages, report.findings
    feed = replace(stage.place.inputs[0], heaviest=True, partitions=200, regrouped=regrouped)
    stage = replace(
        stage,
        place=replace(stage.place, inputs=(feed,)),
        shuffle_read_records=Spread(1, share * 1000, 1000),
        hot_tasks=(TaskSpan(task, "1", 0, 600, int(share * 1000), 1),),
    )
    finding, keys = replace(finding, columns=("user_id",)), ()
    if named is not None:
        finding = replace(finding, source="dw.events", key="user_id", hot_values=(named,))
        keys = key_report(share, value=named).keys
    return replace(report, stages=(stage,), findings=(finding,), keys=keys)


@pytest.mark.parametrize(
    ("report", "status"),
    [
        (hot_run(named=0), "ok"),
        (hot_run(named=7), "critical"),
        (hot_run(0.5, named=0), "critical"),
        (hot_run(), "ok"),
        (hot_run(task=6), "critical"),
        (hot_run(task=6, regrouped=True), "ok"),
        (hot_run(0.5), "critical"),
        (replace(hot_run(named=0), job_failure=JobFailure(verbatim("OOM"), 18)), "critical"),
    ],
)
def test_after_a_run(report, status):
    judged = accept_in_run(report, accepted_skew(GUEST))
    assert judged.status == status
    if accepted := judged.findings[0].accepted:
        assert ("not confirmed" in accepted.en) == (not report.keys)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("user_id", "list of mappings"),
        ([{**GUEST, "reason": " "}], "has no reason"),
        ([{k: v for k, v in GUEST.items() if k != "value"}], "has no value"),
        ([{**GUEST, "up_to": 45}], "up_to is a share.*write 0.45"),
        ([{**GUEST, "until": "06/07/2027"}], "until must be a date"),
        ([{**GUEST, "upto": 1}], "did you mean 'up_to'"),
    ],
)
def test_a_wrong_entry_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        accepted_skew(given)


def test_until_may_be_a_date_or_a_datetime():
    entries = [{**GUEST, "until": day} for day in (date(2999, 1, 1), datetime(2999, 1, 1, 8))]
    assert set(accepted_skew(entries)) == set(accepted_skew(GUEST))
