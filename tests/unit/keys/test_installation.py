import pytest

from airflow_skew.keys.engines.spark.session import require_pyspark
from airflow_skew.model import InputError
from airflow_skew.model.options import key_check
from airflow_skew.pipeline.check import run_check


def install(folder, name, version):
    record = folder / f"{name}-{version}.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


def test_unequal_pyspark_and_pyspark_client_get_the_remedy(tmp_path, monkeypatch):
    install(tmp_path, "pyspark", "3.5.1")
    install(tmp_path, "pyspark_client", "4.0.1")
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(InputError, match=r"pyspark 3\.5\.1 and pyspark-client 4\.0\.1.*pip uninst"):
        run_check(key_check("t", "k"))


def test_in_folders_of_their_own_they_overwrite_nothing(tmp_path, monkeypatch):
    for name, version in (("pyspark", "3.5.1"), ("pyspark_client", "4.0.1")):
        install(tmp_path / name, name, version)
        monkeypatch.syspath_prepend(tmp_path / name)

    assert require_pyspark() is None
