"""The daily DAG's YAML list, as people type it."""

import pytest

from airflow_skew.model import InputError
from airflow_skew.provider.table_list import read_tables


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "tables.yaml").write_text(text)
        return read_tables(tmp_path / "tables.yaml")

    return read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tables:\n  - source: a\n    keys: [k]\n    source: b\n", "dash missing.*line 4"),
        ("tables:\n\t- source: a\n", "line 2"),
        ("- source: a\n", "only `tables:`"),
        ("", "only `tables:`"),
    ],
)
def test_a_mistyped_list_is_refused(text, message, read):
    with pytest.raises(InputError, match=message):
        read(text)


def test_names_and_values_stay_as_typed(read):
    (table,) = read("""
        tables:
          - source: 2024
            keys: [no, [on, id]]
            ignore_values: [NO, 007, 1.10, 10:30, 2025-03-01, 0, -1, 1.5, true, null, [01, 2]]
            max_head_share: 0.30
            exact: yes
    """)
    assert table == {
        "source": "2024",
        "keys": ["no", ["on", "id"]],
        "ignore_values": [
            *("NO", "007", "1.10", "10:30", "2025-03-01"),
            *(0, -1, 1.5, True, None, ["01", 2]),
        ],
        "max_head_share": 0.3,
        "exact": True,
    }


@pytest.mark.parametrize("value", ["0000-00-00", "2027-02-30", "0x_", "=", "<<"])
def test_a_value_that_yaml_cannot_build_stays_text(value, read):
    (table,) = read(f"tables:\n  - placeholders:\n    - {value}\n")
    assert table == {"placeholders": [value]}


@pytest.mark.parametrize("value", ["0000-00-00", "2025-03-01T10:00:00"])
def test_a_date_in_a_reader_option_stays_text(value, read):
    (table,) = read(f"tables:\n  - reader_options:\n      option: {value}\n")
    assert table == {"reader_options": {"option": value}}
