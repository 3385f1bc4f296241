import json
import os
from datetime import UTC, datetime

import fsspec
import pytest
import zstandard
from fsspec.implementations.memory import MemoryFileSystem

from airflow_skew.model import InputError
from airflow_skew.model.codec import decode, encode
from airflow_skew.stages.locate import ApplicationFilter, application_at, find_application
from tests.support.event_logs import START_MS, application, as_bytes, beginning, stage, write

DAY_MS = 86_400_000


def tags(**values):
    values = {"dag_id": "orders", "task_id": "job", "run_id": "today", **values}
    return {f"spark.airflow.{key}": str(value) for key, value in values.items()}


@pytest.fixture
def add(tmp_path):
    def add(app_id, suffix="", **options):
        return write(tmp_path / f"{app_id}{suffix}", application(app_id, **options))

    return add


@pytest.fixture
def find(tmp_path):
    return lambda **criteria: find_application(ApplicationFilter(**criteria), str(tmp_path))


def test_by_id_gives_the_latest_attempt_and_not_a_longer_id(add, find):
    add("application_1_0001", "_1", attempt="1")
    add("application_1_0001", "_2", attempt="2", at=START_MS + 1)
    add("application_1_00011", at=START_MS + 2)
    found = find(app_id="application_1_0001")
    assert (found.app_id, found.finished) == ("application_1_0001", True)
    assert found.application.attempt == "2"
    assert found.read().application.attempt == "2"
    assert find(app_id="application_1_0002") is None


def test_by_id_finds_a_renamed_log(tmp_path, find):
    write(tmp_path / "slow-night.gz", application("application_1_0001"), "gzip")
    assert find(app_id="application_1_0001").app_id == "application_1_0001"


def test_yesterdays_run_of_the_same_name_never_matches(add, find):
    add("old", at=START_MS - DAY_MS)
    assert find(app_name="orders", started_after_ms=START_MS) is None
    add("new")
    add("other", name="orders-eu")
    assert find(app_name="orders", started_after_ms=START_MS).app_id == "new"


def test_an_ambiguous_name_lists_the_candidates(add, find):
    add("first")
    add("second", at=START_MS + 60_000)
    with pytest.raises(InputError, match=r"first \(orders, started 2023-11-14 22:13:20.*second"):
        find(app_name="orders")


def test_the_latest_try_wins_unless_one_is_asked_for(add, find):
    for number in (9, 10):
        add(f"try-{number}", conf=tags(try_number=number))
    add("other-run", conf=tags(run_id="backfill", try_number=11))
    add("untagged")
    assert find(tags=tags()).app_id == "try-10"
    assert find(tags=tags(try_number=9)).app_id == "try-9"
    assert find(tags=tags(try_number=11)) is None


def test_one_mapped_task_s_retry_does_not_hide_another(add, find):
    add("zero", conf=tags(map_index=0, try_number=2))
    add("one", conf=tags(map_index=1, try_number=1))
    assert find(tags=tags(map_index=1)).app_id == "one"
    with pytest.raises(InputError, match=r"2 applications.*map index 1"):
        find(tags=tags())


def test_strangers_files_do_not_break_the_search(tmp_path, add, find):
    add("ours", conf=tags())
    (tmp_path / "empty.inprogress").touch()
    (tmp_path / "damaged.lz4").write_bytes(b"LZ4Block" + b"\xff" * 99)
    (tmp_path / "table.csv").write_text("a,b\n" * 5000)
    (tmp_path / "eventlog_v2_hollow").mkdir()
    (tmp_path / "dangling").symlink_to(tmp_path / "gone")
    write(tmp_path / "events_2_stray", stage(0))
    os.mkfifo(tmp_path / "pipe")
    assert find(tags=tags()).app_id == "ours"


@pytest.mark.parametrize(
    "stray", ["README.txt", "eventlog", "eventlog/notes", "local-1700000000000"]
)
def test_a_stray_file_does_not_hide_the_folders_beside_it(tmp_path, find, stray):
    write(tmp_path / "cluster" / "eventlog" / "1" / "2" / "eventlog", application(conf=tags()))
    write(tmp_path / stray, [{"some": "thing"}])
    assert find(tags=tags()).read().application.app_id == "app-1"
    assert application_at(str(tmp_path)).app_id == "app-1"


def test_later_pokes_of_a_busy_disk_do_not_look_at_old_logs_again(tmp_path, add, find, monkeypatch):
    for number in range(300):
        os.utime(add(f"application_1_{number:04}", at=0), (1, 1))
    assert find(tags=tags(), started_after_ms=START_MS) is None
    add("application_1_0300", conf=tags())
    looked_at, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **k: looked_at.append(path) or stat(path, **k))
    assert len(find(tags=tags(), started_after_ms=START_MS).read().stages) == 2
    assert find(app_id="application_1_0007").app_id == "application_1_0007"
    assert len(looked_at) < 10


def test_a_log_that_is_renamed_after_it_was_found_is_still_read(tmp_path, add, find):
    growing = write(tmp_path / "app-1.inprogress", [*beginning(), *stage(0)])
    by_search, by_path = find(app_id="app-1"), application_at(str(tmp_path / "app-1"))
    assert (by_search.finished, by_path.finished) == (False, False)
    os.remove(growing)
    add("app-1")
    assert by_search.read().application.state == "succeeded"
    assert by_path.read().application.state == "succeeded"
    assert application_at(growing).finished


def test_a_log_that_is_not_begun_is_not_there(tmp_path):
    assert application_at(str(tmp_path / "app-1")) is None
    assert application_at(str(tmp_path)) is None
    (tmp_path / "app-1.inprogress").touch()
    assert application_at(str(tmp_path / "app-1")) is None


def test_a_pattern_searches_several_clusters_folders(tmp_path):
    for cluster in ("a", "b"):
        write(tmp_path / cluster / "spark-job-history" / cluster, application(cluster))
    found = find_application(ApplicationFilter(app_id="b"), f"{tmp_path}/*/spark-job-history")
    assert found.read().application.app_id == "b"
    assert application_at(f"{tmp_path}/b/*/b").read().application.app_id == "b"


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no file or folder"):
        find_application(ApplicationFilter(app_id="app-1"), str(tmp_path / "nothing"))


class Bucket(MemoryFileSystem):
    """Like an object store: folders have no time, and one request lists everything."""

    protocol = "bucket"
    store, pseudo_dirs, requests = {}, [""], []

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("bucket://"))

    def _described(self, path):
        written = datetime.fromtimestamp(START_MS / 1000 - 86_400 * ("old" in path), UTC)
        return {"name": path, "type": "file", "size": 1000, "LastModified": written}

    def find(self, path, **options):
        self.requests.append(path)
        return {name: self._described(name) for name in self.store}

    def ls(self, path, **options):
        self.requests.append(path)
        return super().ls(path, **options)

    def _open(self, path, *arguments, **options):
        self.requests.append(path)
        return super()._open(path, *arguments, **options)


def test_thousands_of_old_logs_in_a_bucket_are_never_opened():
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    ours = as_bytes(application("ours", conf=tags()))
    Bucket().pipe({f"/logs/eventlog_v2_old-{n}/events_1_old-{n}": b"" for n in range(2000)})
    Bucket().pipe("/logs/eventlog_v2_ours/events_1_ours", ours)
    Bucket.requests.clear()
    found = find_application(
        ApplicationFilter(tags=tags(), started_after_ms=START_MS), "bucket://logs"
    )
    assert found.app_id == "ours"
    assert len(Bucket.requests) == 3


def test_later_pokes_by_id_list_no_busy_folder_in_any_store(tmp_path, monkeypatch):
    store, folder, app_id = (
        fsspec.filesystem("memory"),
        f"memory://{tmp_path.name}",
        "application_1_0300",
    )
    store.pipe({f"{folder}/application_1_{number:04}_1": b"" for number in range(300)})
    criteria = ApplicationFilter(app_id=app_id)
    assert find_application(criteria, folder) is None
    monkeypatch.delattr(MemoryFileSystem, "ls")
    assert find_application(criteria, folder) is None
    for attempt in (2, 3):
        events = application(app_id, attempt=str(attempt), at=START_MS + attempt)
        store.pipe(f"{folder}/{app_id}_{attempt}.zstd", zstandard.compress(as_bytes(events)))
    assert find_application(criteria, folder).read().application.attempt == "3"


def test_what_is_wanted_survives_a_trigger_s_serialisation():
    criteria = ApplicationFilter(tags=tags(), started_after_ms=START_MS)
    assert decode(ApplicationFilter, json.loads(json.dumps(encode(criteria)))) == criteria
    with pytest.raises(InputError, match="give its id"):
        ApplicationFilter(started_after_ms=START_MS)
