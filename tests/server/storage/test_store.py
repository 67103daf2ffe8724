"""The store's histories, its thinning of checkpoints, and its format."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppo_core.spec.config import Config
from ppo_server.errors import StartError
from ppo_server.runtime.data_directory import DataDirectory
from ppo_server.storage.checkpoint_repository import (
    MAX_CHECKPOINT_BYTES,
    MAX_CHECKPOINTS,
    Checkpoint,
    select_checkpoints_to_drop,
)
from ppo_server.storage.migrations import FORMAT_VERSION
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun
from pposcope.records import Episodes, Histogram, Histograms, Record

FIXTURES = Path(__file__).parents[1] / "fixtures"


def create_record(run, update):
    """Its `rare` scalar is absent from most records, and from some whole blocks."""
    scalars = {"mark": run.number + update / 1000} | ({"rare": 1.0} if update % 200 == 0 else {})
    histograms = Histograms([[update]], Histogram(0, 1, [run.number]), None)
    return Record(update, update * 10, f"{run.number}", scalars, Episodes([1.0], [2]), histograms)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.data())
def test_every_history_stays_intact_through_forks_and_deletions(data):
    with TemporaryDirectory() as directory, closing(Store(Path(directory) / "store")) as store:
        histories = {}
        for _ in range(data.draw(st.integers(1, 6))):
            index = data.draw(st.integers(-1, len(histories) - 1))
            parent = list(histories)[index] if index >= 0 else None
            at = data.draw(st.integers(0, len(histories[parent]))) if parent else 0
            run = store.runs.add(StoredRun(config=Config(), parent_id=parent, forked_at=at))
            new_records = [
                create_record(run, at + n + 1) for n in range(data.draw(st.integers(0, 300)))
            ]
            store.records.append(run.id, new_records)
            histories[run.id] = histories.get(parent, [])[:at] + new_records
            if parent and data.draw(st.booleans()):
                store.runs.delete(parent)
                del histories[parent]
        assert {run.id: run.update for run in store.runs.load_all()} == {
            run: len(history) for run, history in histories.items()
        }
        for run, history in histories.items():
            after, limit = data.draw(st.integers(0, 400)), data.draw(st.integers(0, 600))
            part = history[after : after + limit]
            assert store.records.read(run) == history
            assert store.records.read(run, after, limit) == part
            columns = store.records.read_columns(run, ["update", "mark", "rare"], after, limit)
            assert columns["update"].tolist() == [each.update for each in part]
            for key in ("mark", "rare"):
                expected = [each.scalars.get(key, math.nan) for each in part]
                np.testing.assert_array_equal(columns[key], expected)


def test_deleting_a_run_and_its_forks_gives_its_disk_space_back(tmp_path):
    path = tmp_path / "store"
    with closing(Store(path)) as store:
        parent = store.runs.add(StoredRun(config=Config()))
        store.records.append(parent.id, [create_record(parent, 1)])
        store.checkpoints.add(parent.id, Checkpoint(1, 1.0, bytes(2**21)))
        fork = store.runs.add(StoredRun(config=Config(), parent_id=parent.id, forked_at=1))
        store.runs.delete(parent.id)
        assert store.checkpoints.find_nearest(fork.id, 1).update == 1
        store.runs.delete(fork.id)
        assert store.runs.add(StoredRun(config=Config())).number == 3
    assert path.stat().st_size < 2**18


@pytest.mark.parametrize("size", [10**5, 2**22, 2**28])
def test_thinning_bounds_count_and_size_and_keeps_the_gaps_even(size):
    retained = []
    for second in range(1000):
        retained.append(second)
        dropped = select_checkpoints_to_drop(retained, [size] * len(retained))
        retained = [each for index, each in enumerate(retained) if index not in dropped]
    assert len(retained) == max(3, min(MAX_CHECKPOINTS, MAX_CHECKPOINT_BYTES // size))
    assert (retained[0], *retained[-2:]) == (0, 998, 999)
    assert max(b - a for a, b in pairwise(retained)) <= 2 * 1000 / (len(retained) - 2)


def test_a_newer_format_is_rejected_and_left_untouched(tmp_path):
    path = tmp_path / "store"
    Store(path).close()
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = path.read_bytes()
    with pytest.raises(StartError, match="newer PPO Scope"):
        Store(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_a_file_that_is_no_store_is_rejected_by_name(tmp_path):
    (tmp_path / "store").write_bytes(b"no database" * 100)
    with pytest.raises(StartError, match="Cannot open"):
        Store(tmp_path / "store")


@pytest.mark.parametrize("release", sorted(path.name for path in FIXTURES.glob("release-*")))
def test_the_directory_of_each_release_opens_intact(release, private_server, tmp_path):
    directory = shutil.copytree(FIXTURES / release, tmp_path / "old")
    assert DataDirectory(directory).database_path.exists()
    api = private_server(data_directory=directory, imports=[]).api
    expected = json.loads((directory / "as-served.json").read_text("utf-8"))
    assert [sweep["name"] for sweep in api.request_json("GET", "/api/sweeps")] == expected["sweeps"]
    for run, records in zip(expected["runs"], expected["records"], strict=True):
        actual = api.get_run(run["id"])
        for key, value in run.items():
            assert actual[key] == value or (
                isinstance(value, dict) and value.items() <= actual[key].items()
            )
        assert api.get_records(run["id"]) == records
    # Its last checkpoint loads on any processor, whether or not a replay would match.
    first = expected["runs"][0]
    inspection = api.request_json("GET", f"/api/runs/{first['id']}/inspect")
    assert inspection["update"] == first["update"]
    assert api.send_command(first["id"], "extend", steps=1)["id"] == first["id"]
    assert api.wait_for_run(first["id"], "finished")["update"] == first["update"] + 1
