"""A full, read-only or failing disk."""

import shutil
import sys
from pathlib import Path

import pytest

from ppo_server.errors import DiskFullError, ReadOnlyStoreError, StorageError
from ppo_server.runtime.data_directory import DataDirectory
from ppo_server.runtime.hosting import read_stored_runs
from ppo_server.storage.checkpoint_repository import Checkpoint
from tests.support.damage import execute_sql, fill_disk, mount
from tests.support.synthetic import add_synthetic_run, open_store

RELEASE_FIXTURE = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"
MEBIBYTE = 2**20


@pytest.fixture
def small_disk(tmp_path):
    with mount(tmp_path / "disk", "-t", "tmpfs", "-o", "size=64m", "tmpfs") as path:
        yield path


@pytest.mark.parametrize("filled_by", ["another program", "the store"])
def test_deleting_on_a_full_disk_returns_the_space_at_once(small_disk, filled_by):
    with open_store(small_disk / "data") as store:
        large, kept = (add_synthetic_run(store, range(500)) for _ in range(2))
        for update in range(1, 11):
            store.checkpoints.add(large, Checkpoint(update, update, bytes(2 * MEBIBYTE)))
        if filled_by == "another program":
            fill_disk(small_disk)
        with pytest.raises(DiskFullError):
            for update in range(1, 100):
                store.checkpoints.add(kept, Checkpoint(update, update, bytes(3 * MEBIBYTE)))
        store.runs.delete(large)
        assert shutil.disk_usage(small_disk).free > 19 * MEBIBYTE
        assert len(store.records.read(kept)) == 500
        add_synthetic_run(store, range(500))


def test_a_deletion_whose_log_exceeds_the_reserve_is_done_in_steps(small_disk):
    with open_store(small_disk / "data") as store:
        run_ids = [add_synthetic_run(store, [], total_timesteps=1) for _ in range(2)]
        with store.transaction():  # Interleaved, so that each page holds rows of both runs.
            store.database.execute_many(
                "INSERT INTO records VALUES (?, ?, 1, '', '{}', zeroblob(900))",
                [(source, update) for update in range(1, 8001) for source in (1, 2)],
            )
    fill_disk(small_disk)
    with open_store(small_disk / "data") as store:
        size = (small_disk / "data" / "runs.sqlite").stat().st_size
        store.runs.delete(run_ids[0])
        assert [run.update for run in store.runs.load_all()] == [8000]
        assert (small_disk / "data" / "runs.sqlite").stat().st_size < size


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the size of files")
def test_another_write_error_is_not_called_a_full_disk(tmp_path):
    import resource

    with open_store(tmp_path) as store:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(StorageError, match="File too large") as raised:
                add_synthetic_run(store, [1])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert raised.value.code == "storage_failed"
        add_synthetic_run(store, [1])


@pytest.mark.parametrize("state", ["closed", "with a log", "damaged", "format 1"])
def test_a_read_only_directory_is_read_and_not_changed(tmp_path, state):
    source = tmp_path / "source"
    if state == "format 1":
        shutil.copytree(RELEASE_FIXTURE, source)
    else:
        with open_store(tmp_path / "open" if state == "with a log" else source) as store:
            add_synthetic_run(store, range(5))
            if state == "with a log":
                shutil.copytree(tmp_path / "open", source)
    if state == "damaged":
        execute_sql(source / "runs.sqlite", "UPDATE records SET scalars = '{' WHERE n = 2")
    with mount(tmp_path / "data", "-o", "bind,ro", source) as directory:
        run_id = read_stored_runs(DataDirectory(directory))[0].id
        with open_store(directory) as store:
            assert len(store.records.read(run_id)) == 5
            assert bool(store.runs.load_all()[0].damage) == (state == "damaged")
            with pytest.raises(ReadOnlyStoreError):
                store.runs.delete(run_id)
            with pytest.raises(ReadOnlyStoreError):
                add_synthetic_run(store, [1])


@pytest.mark.slow
def test_a_server_starts_on_a_full_disk_and_then_on_a_read_only_one(
    private_server, small_disk, tmp_path
):
    def export_all_formats(run_id):
        for format in ("csv", "json", "tensorboard", "recipe", "policy"):
            assert server.api.get(f"/api/export?format={format}&run={run_id}").status_code == 200

    server = private_server(data_directory=tmp_path / "link", imports=[])
    deleted, kept = server.api.train_run(3, net_arch=[1024, 512]), server.api.train_run(3)
    server.stop()
    server.data_directory = shutil.copytree(server.data_directory, small_disk / "data")
    fill_disk(small_disk)
    api = server.start().api
    assert api.patch(f"/api/runs/{kept}", json={"name": "x"}).json()["code"] == "disk_full"
    export_all_formats(deleted)
    api.request_json("DELETE", f"/api/runs/{deleted}")
    api.send_command(kept, "extend", steps=32)
    api.wait_for_run(kept, "finished", update=4)
    server.stop()

    with mount(tmp_path / "read-only", "-o", "bind,ro", server.data_directory) as directory:
        server.data_directory = directory
        api = server.start().api
        assert "read-only" in api.request_json("GET", "/api/storage")["notice"]
        assert "extend" not in api.get_run(kept)["allowed_commands"]
        export_all_formats(kept)
        assert api.get(f"/api/runs/{kept}/inspect?update=2").status_code == 200
        for reply in (api.post("/api/runs", json={}), api.delete(f"/api/runs/{kept}")):
            assert (reply.status_code, reply.json()["code"]) == (409, "read_only_directory")
        server.stop()
    assert "Traceback" not in server.log.read_text()
