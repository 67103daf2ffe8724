"""A damaged row or page is its own run's problem."""

import json
import random
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import orjson
import pytest

from ppo_core.spec.config import Config
from ppo_core.spec.journal import JournalEntry
from ppo_server.runtime.data_directory import DataDirectory
from ppo_server.runtime.hosting import read_stored_runs
from ppo_server.schemas.history import History, SparseColumn
from ppo_server.schemas.searches import Choices
from ppo_server.storage.attachment import Attachment
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.storage.database_file import open_connection
from ppo_server.storage.salvage import salvage_rows
from ppo_server.storage.stored_run import StoredRun
from ppo_server.storage.stored_search import StoredCandidate, StoredSearch, StoredTrial
from ppo_server.storage.sweep_repository import StoredSweep
from tests.support.damage import PAGE_SIZE, execute_sql, overwrite_page, overwrite_page_with
from tests.support.server import wait_until
from tests.support.synthetic import add_synthetic_run, open_store

RELEASE_FIXTURE = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"
UPDATE_COUNT = 140


def read_histories(store):
    """Returns each run's records and columns, by id. Reading finds any damage."""
    histories = {}
    for run in store.runs.load_all():
        columns = store.records.read_columns(run.id, ["update", "timesteps", *run.metric_keys])
        records = orjson.loads(orjson.dumps(store.records.read_encoded(run.id, 0, 5000, True)))
        assert [record["update"] for record in records] == columns["update"].tolist()
        assert len(store.records.read(run.id)) == len(records)
        checkpoint = store.checkpoints.find_nearest(run.id, len(records))
        columns = {key: column.tobytes() for key, column in columns.items()}
        histories[run.id] = records, columns, checkpoint, run.journal, run.config, run.name
    return histories


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Two trained runs, a fork of the first at update 100, and an import; and their histories."""
    directory = tmp_path_factory.mktemp("template")
    with open_store(directory) as store:
        store.sweeps.add(StoredSweep("sweep", "A sweep"))
        journal = [JournalEntry(from_update=200, changes={"gamma": 0.5})]
        for name in ("first", "second"):
            fields = {"name": name, "journal": journal, "sweep_id": "sweep"}
            run_id = add_synthetic_run(store, range(UPDATE_COUNT), fields)
            store.checkpoints.add(run_id, Checkpoint(120, 1.0, name.encode() * 2000))
        first = store.runs.load_all()[0]
        store.runs.add(StoredRun(config=first.config, parent_id=first.id, forked_at=100))
        imported = store.runs.add(StoredRun(driver="imported", status="finished"))
        rows = np.arange(300)
        no_episodes = SparseColumn(rows[:0], rows[:0] * 1.0)
        history = History(rows + 1, {"loss": SparseColumn(rows, rows / 2)}, *[no_episodes] * 2)
        store.histories.merge(imported.id, 0, history, is_last=True)
        return directory, read_histories(store)


@pytest.fixture
def path(template, tmp_path):
    (tmp_path / "data").mkdir()
    return shutil.copyfile(template[0] / "runs.sqlite", tmp_path / "data" / "runs.sqlite")


def check_damage_is_marked(directory, expected_histories):
    """Returns the runs, after checking that only marked ones differ and that all can be deleted."""
    with open_store(directory) as store:
        histories = read_histories(store)
        runs = store.runs.load_all()
        assert [run.id for run in runs] == list(expected_histories)
        for run in runs:
            assert run.damage or histories[run.id] == expected_histories[run.id], run.name
        assert len(store.records.read(add_synthetic_run(store, [1] * 130))) == 130
        for run in runs:
            store.runs.delete(run.id)
        assert [run.damage for run in store.runs.load_all()] == [None]
    return runs


@pytest.mark.parametrize(
    ("statement", "damaged_numbers"),
    [
        ("runs SET json = substr(json, 1, 200) WHERE number = 1", [1]),
        ("runs SET json = NULL WHERE number = 4", [4]),
        ("runs SET json = replace(json, 'finished', 'finishe_') WHERE number = 2", [2]),
        ("runs SET json = replace(json, '_settings\":{}', '_settings\":7') WHERE number = 4", [4]),
        ("metric_keys SET key = CAST(key AS BLOB) WHERE key = 'episode_return'", []),
        ("journal_entries SET changes = '{' WHERE source = 1", [1]),
        ("records SET scalars = x'7bff' WHERE source = 1 AND n = 50", [1, 3]),
        ("records SET scalars = '[]', timesteps = 'x' WHERE source = 1 AND n = 140", [1]),
        ("records SET episodes = '{\"ret' WHERE source = 2 AND n = 135", [2]),
        ("records SET scalars = '' WHERE source = 4 AND n = 290", [4]),
        ("records SET n = 1e12 WHERE source = 2 AND n = 130", [2]),
        ("histograms SET data = substr(data, 1, 20) WHERE source = 1 AND n = 101", [1]),
        ("checkpoints SET data = 'text' WHERE source = 2", [2]),
        ("blocks SET data = zeroblob(1028) WHERE source = 1", []),
        ("runs SET id = x'ff00' || id WHERE number = 2", []),
        ("segments SET source = 9 WHERE source = 2", []),
        ("histograms SET n = 999999999 WHERE source = 2 AND n = 5", [2]),
        ("blocks SET data = x'00' WHERE source = 4 AND n = 256 AND key = 'loss'", [4]),
        ("blocks SET data = NULL WHERE source = 4 AND n = 128 AND key = 'update'", [4]),
    ],
)
def test_a_bad_value_marks_only_the_runs_that_have_it(template, path, statement, damaged_numbers):
    execute_sql(path, f"UPDATE {statement}")
    runs = check_damage_is_marked(path.parent, template[1])
    assert [run.number for run in runs if run.damage] == damaged_numbers


def test_what_is_readable_of_a_damaged_run_is_kept(template, path):
    [(document,)] = execute_sql(path, "SELECT json FROM runs WHERE number = 1")
    damaged_document = document.replace(b'"status":', b"\xff" * 9)
    execute_sql(path, "UPDATE runs SET json = ? WHERE number = 1", damaged_document)
    execute_sql(path, "UPDATE records SET scalars = '{' WHERE source = 1 AND n = 7")
    with open_store(path.parent) as store:
        run = store.runs.load_all()[0]
        assert (run.name, run.env, run.driver) == ("first", "CartPole-v1", "damaged")
        assert read_histories(store)[run.id][0] == template[1][run.id][0]
        store.runs.save(run)
        assert "the record of update 7" in store.runs.load_all()[0].damage
    assert (damaged_document,) in execute_sql(path, "SELECT data FROM damage")


def test_a_wrong_type_in_an_attachment_marks_its_run(tmp_path):
    with open_store(tmp_path) as store:
        store.runs.add(StoredRun(driver="attached", attachment=Attachment()))
        assert store.runs.load_all()[0].driver == "attached"
    statement = "UPDATE runs SET json = replace(json, ?, ?)"
    execute_sql(tmp_path / "runs.sqlite", statement, '"values":{}', '"values":77')
    with open_store(tmp_path) as store:
        assert store.runs.load_all()[0].driver == "damaged"


@pytest.mark.parametrize(
    ("original_text", "damaged_text"),
    [
        ('"maximize"', '"maximizf"'),
        ('"complete"', '"completf"'),
        ('"candidates":[[0', '"candidates":[[8'),
        ('[{"gamma"', '[{"gammb"'),
        ("}", ""),
    ],
)
def test_a_damaged_search_becomes_a_labelled_sweep(tmp_path, original_text, damaged_text):
    search = StoredSearch(
        id="search",
        name="gamma",
        config=Config(),
        journal=[],
        init_from=None,
        pace=None,
        project=None,
        space={"gamma": Choices(values=[0.9])},
        trial_count=1,
        confirm_seeds=1,
        metric="episode_return",
        direction="maximize",
        prune=True,
        trials=[StoredTrial({"gamma": 0.9}, status="complete")],
        candidates=[StoredCandidate(0, [])],
    )
    with open_store(tmp_path) as store:
        store.sweeps.add(StoredSweep(search.id, search.name))
        store.sweeps.save_search(search)
        assert store.sweeps.load_searches()[0].trials == search.trials
    statement = "UPDATE sweeps SET search = replace(search, ?, ?), name = CAST(name AS BLOB)"
    execute_sql(tmp_path / "runs.sqlite", statement, original_text, damaged_text)
    with open_store(tmp_path) as store:
        assert store.sweeps.load_searches() == []
        assert store.sweeps.load_all() == [StoredSweep("search", "Damaged search: gamma")]


def test_a_summary_with_a_wrong_type_is_discarded(tmp_path):
    with open_store(tmp_path) as store:
        store.summaries.save("run", 0, 1, {"loss": 0.5})
        assert store.summaries.load("run", 0, 1) == {"loss": 0.5}
    execute_sql(tmp_path / "runs.sqlite", "UPDATE summaries SET json = ?", '{"loss":"x"}')
    with open_store(tmp_path) as store:
        assert store.summaries.load("run", 0, 1) is None


def test_salvage_copies_every_row_of_every_table(path, tmp_path):
    data = path.read_bytes()
    with closing(open_connection(path)) as source:
        lost_keys = salvage_rows(source, lambda at, size: data[at : at + size], tmp_path / "copy")
        with closing(open_connection(tmp_path / "copy")) as copy:
            assert list(copy.iterdump()) == list(source.iterdump())
    assert all(keys == [] for keys in lost_keys.values())


@pytest.mark.parametrize("name", ["records", "segments", "sqlite_autoindex_records_1"])
def test_a_page_that_holds_no_run_data_loses_nothing(template, path, name):
    [(root_page,)] = execute_sql(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", name)
    overwrite_page(path, root_page)
    damaged_bytes = path.read_bytes()
    assert not any(run.damage for run in check_damage_is_marked(path.parent, template[1]))
    [kept_path] = path.parent.glob("runs.sqlite.damaged-*")
    assert kept_path.read_bytes() == damaged_bytes


def test_a_transaction_that_meets_a_damaged_page_is_completed(template, path):
    overwrite_page_with(path, b"second" * 100)
    with open_store(path.parent) as store:
        first, second, *_ = store.runs.load_all()
        with store.transaction():
            first.notes = "Written before the rebuild"
            store.runs.save(first)
            assert store.checkpoints.find_nearest(second.id, 130) is None
            assert store.database.rebuild_notice
    runs = check_damage_is_marked(path.parent, template[1])
    assert runs[0].notes == first.notes
    assert [run.number for run in runs if run.damage] == [2]
    assert "the checkpoint of update 120" in runs[1].damage


@pytest.mark.slow
def test_any_overwritten_page_leaves_each_run_whole_or_marked(template, tmp_path):
    source, rng = template[0] / "runs.sqlite", random.Random(0)
    for number in range(2, source.stat().st_size // PAGE_SIZE + 1):
        (directory := tmp_path / str(number)).mkdir()
        path = shutil.copyfile(source, directory / source.name)
        overwrite_page(path, number, rng.choice([bytes(PAGE_SIZE), rng.randbytes(PAGE_SIZE)]))
        check_damage_is_marked(directory, template[1])
        shutil.rmtree(directory)


@pytest.mark.parametrize(
    "damage",
    [
        "runs SET json = substr(json, 1, 300) WHERE number = 1",
        "records SET scalars = '{' WHERE source = 1 AND n = 5",
        "page",
    ],
)
def test_a_damaged_format_1_store_is_migrated(tmp_path, damage):
    directory = shutil.copytree(RELEASE_FIXTURE, tmp_path / "data")
    served = json.loads((directory / "as-served.json").read_text("utf-8"))["runs"]
    path = directory / "runs.sqlite"
    if damage == "page":
        [(marker,)] = execute_sql(
            path, "SELECT fingerprint FROM records WHERE source = 1 AND n = 1"
        )
        overwrite_page_with(path, marker.encode())
    else:
        execute_sql(path, f"UPDATE {damage}")
    with open_store(directory) as store:
        read_histories(store)
    runs = read_stored_runs(DataDirectory(directory))
    assert [(run.name, run.update) for run in runs] == [(r["name"], r["update"]) for r in served]
    assert runs[0].damage
    assert not all(run.damage for run in runs)


@pytest.mark.slow
def test_training_continues_when_the_page_that_takes_new_records_is_damaged(private_server):
    server = private_server(imports=[])
    healthy = server.api.train_run(130)
    expected = server.api.get_fingerprints(healthy)
    damaged = server.api.train_run(20, seed=1)
    last_fingerprint = server.api.get_fingerprints(damaged)[-1]
    server.stop()
    overwrite_page_with(server.data_directory / "runs.sqlite", last_fingerprint.encode())
    api = server.start().api
    assert "to 20" in wait_until(lambda: api.get_run(damaged)["damage"])
    assert "damaged pages" in api.request_json("GET", "/api/storage")["notice"]
    for run_id, update in ((healthy, 132), (damaged, 22)):
        api.send_command(run_id, "extend", steps=64)
        assert api.wait_for_run(run_id, "finished", update)["timesteps"] == update * 32
    assert (api.get_fingerprints(healthy)[:130], api.get_run(healthy)["damage"]) == (expected, None)
    for format in ("csv", "json", "tensorboard", "recipe", "policy", "summary", "html"):
        assert api.get(f"/api/export?format={format}&run={damaged}").status_code == 200
    for route in ("health/report", "ratio-map", "inspect"):
        assert api.get(f"/api/runs/{damaged}/{route}").status_code == 200
    api.request_json("POST", "/api/compare", {"runs": [healthy, damaged]})
    api.request_json("DELETE", f"/api/runs/{damaged}")
    assert "Traceback" not in server.log.read_text()
