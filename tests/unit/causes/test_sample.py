"""What keeps a stage of a million tasks small must give what the plain way gives."""

from array import array

from hypothesis import given
from hypothesis import strategies as st

from airflow_skew.model.run import Tasks
from airflow_skew.rules.failures import one_attempt_each
from airflow_skew.rules.sample import Sorted


def test_values_of_several_batches_have_the_ranks_of_one_sorted_list():
    values = [(n * 7919) % 50_021 - 100 for n in range(150_000)] + [2**63 - 1]
    ordered, expected = Sorted(values), sorted(max(value, 0) for value in values)
    ranks = [0, ordered.zeros - 1, ordered.zeros, *range(1, len(values), 9973), -2, -1]
    assert [ordered[rank % len(values)] for rank in ranks] == [expected[rank] for rank in ranks]
    assert (ordered.zeros, ordered.total) == (expected.count(0), sum(expected))


@given(st.lists(st.integers(-1, 40)))
def test_each_task_keeps_its_preferred_attempt(indexes):
    tasks = Tasks(state=array("i", [0] * len(indexes)), index=array("i", indexes))
    earliest = one_attempt_each(tasks, lambda position: -position)
    assert list(earliest) == sorted(map(indexes.index, set(indexes)))
