"""A data directory that is deleted, replaced or overwritten under its server."""

import shutil
import signal
from contextlib import ExitStack, closing

import pytest

from ppo_server.errors import StartError
from ppo_server.runs.service import describe_stored_runs
from ppo_server.runtime.data_directory import DataDirectory
from ppo_server.runtime.directory_monitor import DirectoryMonitor
from ppo_server.runtime.hosting import read_stored_runs
from ppo_server.storage.store import Store
from tests.support.server import wait_until
from tests.support.synthetic import add_synthetic_run, open_store


@pytest.fixture
def directory(tmp_path):
    return DataDirectory(tmp_path / "data")


@pytest.fixture
def replacement(tmp_path):
    with open_store(tmp_path / "replacement") as store:
        add_synthetic_run(store, [1] * 7)
    return DataDirectory(tmp_path / "replacement")


@pytest.fixture
def monitored(directory, monkeypatch):
    """An open store with one run of three updates, its monitor, and a function that ends both."""
    monkeypatch.delenv("PPOSCOPE_TOKEN", raising=False)
    with ExitStack() as stack:
        stack.enter_context(directory.lock())
        store = Store(directory.database_path)
        address = directory.publish_address("http://127.0.0.1:1", (), ())
        monitor = DirectoryMonitor(store.database, directory, address)
        stack.callback(monitor.close)
        add_synthetic_run(store, [1] * 3)
        yield store, monitor, stack.close


def list_update_counts(path):
    return [run.update for run in read_stored_runs(DataDirectory(path))]


def poll_notice(monitor):
    return monitor.check_directory() or monitor.check_directory()


def test_an_untouched_directory_gets_no_notice(monitored):
    store, monitor, _ = monitored
    store.runs.delete(add_synthetic_run(store, [1] * 2000))
    store.database.vacuum()
    assert poll_notice(monitor) is None


@pytest.mark.parametrize("is_polled", [True, False])
@pytest.mark.parametrize(
    "delete",
    [
        lambda directory: shutil.rmtree(directory.path),
        lambda directory: directory.database_path.unlink(),
        lambda directory: directory.path.rename(directory.path.with_name("moved")),
    ],
    ids=["directory", "file", "moved"],
)
def test_a_deleted_store_is_restored(directory, monitored, delete, is_polled):
    store, monitor, close = monitored
    address = DataDirectory(directory.path).find_server()
    delete(directory)
    if is_polled:
        assert "restored" in poll_notice(monitor)
        assert DataDirectory(directory.path).find_server() == address
        assert poll_notice(monitor) is None
    add_synthetic_run(store, [1] * 5)
    close()
    assert list_update_counts(directory.path) == [3, 5]


@pytest.mark.parametrize("is_polled", [True, False])
@pytest.mark.parametrize("replaced", ["directory", "file"])
def test_a_replacement_is_left_unchanged(directory, replacement, monitored, replaced, is_polled):
    store, monitor, close = monitored
    expected = replacement.database_path.read_bytes()
    if replaced == "directory":
        shutil.rmtree(directory.path)
        replacement.path.rename(directory.path)
    else:
        replacement.database_path.replace(directory.database_path)
    notice = poll_notice(monitor) if is_polled else None
    add_synthetic_run(store, [1] * 5)
    close()
    [recovered] = directory.path.parent.glob("data-recovered-*")
    assert not is_polled or str(recovered) in notice
    assert directory.database_path.read_bytes() == expected
    assert list_update_counts(directory.path) == [7]
    assert list_update_counts(recovered) == [3, 5]


def test_a_replacement_keeps_the_address_of_its_own_server(directory, monitored):
    _, _, close = monitored
    shutil.rmtree(directory.path)
    other = DataDirectory(directory.path)
    with other.lock(), closing(Store(other.database_path)):
        address = other.publish_address("http://127.0.0.1:2", (), ())
        close()
        assert DataDirectory(directory.path).find_server() == address


def test_a_file_copied_over_the_store_is_left_unchanged(directory, replacement, monitored):
    store, monitor, close = monitored
    add_synthetic_run(store, [1] * 3000)
    store.database.vacuum()
    store.database.execute("PRAGMA shrink_memory")
    add_synthetic_run(store, [1] * 5, gamma=0.125)
    runs = describe_stored_runs(store)
    monitor.list_runs = lambda: runs
    shutil.copyfile(replacement.database_path, directory.database_path)
    with pytest.raises(StartError, match="overwritten"):
        poll_notice(monitor)
    with pytest.raises(StartError, match="overwritten"):
        close()
    assert directory.database_path.read_bytes() == replacement.database_path.read_bytes()
    assert list_update_counts(directory.path) == [7]
    [recovered] = directory.path.parent.glob("data-recovered-*")
    recipes = [path.read_text() for path in recovered.glob("*.yaml")]
    assert sorted("gamma: 0.125" in recipe for recipe in recipes) == [False, False, True]


def test_a_copy_during_a_transaction_is_detected(directory, replacement, monitored):
    store, _, _ = monitored
    with store.transaction():
        shutil.copyfile(replacement.database_path, directory.database_path)
    assert not store.database.is_at_path()


def test_an_earlier_copy_of_the_same_size_is_detected(directory, monitored):
    store, _, _ = monitored
    store.database.vacuum()
    earlier_copy = directory.database_path.read_bytes()
    [run] = store.runs.load_all()
    run.notes = "Changed"
    store.runs.save(run)
    store.database.vacuum()
    assert directory.database_path.stat().st_size == len(earlier_copy)
    directory.database_path.write_bytes(earlier_copy)
    assert not store.database.is_at_path()


@pytest.mark.slow
def test_training_continues_through_a_deletion_and_survives_a_kill(private_server):
    server = private_server(imports=[])
    run = server.api.start_run(pace=20)
    server.api.wait_for_run(run, update=3)
    shutil.rmtree(server.data_directory)
    wait_until(lambda: server.api.request_json("GET", "/api/storage")["notice"])
    server.api.wait_for_run(run, update=server.api.get_run(run)["update"] + 3)
    expected = server.api.get_fingerprints(run)
    server.stop(signal.SIGKILL)
    assert "was deleted" in server.log.read_text()
    assert server.start().api.get_fingerprints(run)[: len(expected)] == expected
