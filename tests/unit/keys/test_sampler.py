from random import Random

import pytest

from airflow_skew.keys import sampler
from airflow_skew.keys.sampler import Population, in_order, row_interval
from tests.support.simulation import FILE_ROWS, LAYOUTS, UNIQUE, simulate


@pytest.mark.parametrize("layout", LAYOUTS)
def test_at_most_one_trial_in_a_thousand_goes_wrong(layout):
    outcome = simulate(LAYOUTS[layout], trials=1000)

    assert outcome.wrong_verdicts <= outcome.missed_intervals <= 1


@pytest.mark.parametrize(("share", "most_files"), [(0.05, 32), (0.35, 64), (0.6, 32)])
@pytest.mark.parametrize("files", [200, 20_000])
def test_the_files_read_do_not_grow_with_the_table(files, share, most_files):
    file = {"hot": int(FILE_ROWS * share), UNIQUE: int(FILE_ROWS * (1 - share))}

    outcome = simulate([file] * files, trials=5)

    assert outcome.methods == {"files": 5}
    assert outcome.mean_files_drawn <= most_files


def test_several_head_keys_are_bounded_together():
    file = {**dict.fromkeys(range(12), 16_000), UNIQUE: 308_000}

    outcome = simulate([file] * 200, trials=50, head_keys=10)

    assert (outcome.wrong_verdicts, outcome.missed_intervals) == (0, 0)


def test_a_hidden_key_below_the_limit_is_still_found():
    files = [{"hot": 6_000_000}] + [{UNIQUE: FILE_ROWS}] * 199

    assert simulate(files, trials=20).methods == {"rows": 20}


def test_looking_after_every_file_does_not_raise_the_risk(monkeypatch):
    """At a risk that is large enough to measure, on the layout that is hardest for the bet."""
    monkeypatch.setattr(sampler, "_FILE_RISK", 0.2)
    population, random = Population(files=100, rows=100 * 10**6, rate=1.0), Random(0)
    files = [10**6] * 70 + [0] * 30

    def is_ever_fooled():
        draws = in_order(random.sample(files, 30))
        return any(population.exceeds(draws[:looked], 0.7) for looked in range(1, 31))

    assert 0.05 < sum(is_ever_fooled() for _ in range(500)) / 500 <= 0.2


def test_the_commonest_value_of_a_flat_sample_proves_nothing():
    flat = row_interval(hits=5, rows=10_000, picked=1)
    hot = row_interval(hits=140_000, rows=400_000, picked=1)

    assert flat.low < 1e-5
    assert 0.344 < hot.low < 0.35 < hot.high < 0.354
