"""A run that is retuned on every update."""

import pytest

from ppo_core.spec.config import Config
from ppo_core.spec.journal import Journal, JournalEntry
from ppo_server.client import Client
from ppo_server.limits import MAX_JOURNAL_ENTRIES
from ppo_server.schemas.journal import MAX_EXCERPT_ENTRIES, MAX_SAMPLED_ENTRIES
from ppo_server.storage.stored_run import StoredRun
from tests.support.reference import compute_reference_fingerprints
from tests.support.synthetic import open_store


def create_entries(updates):
    return [{"from_update": n, "changes": {"clip_range": 0.1 + n % 7 / 100}} for n in updates]


@pytest.mark.slow
def test_a_full_journal_is_paged_and_can_be_extended(server, api):
    entries = create_entries(range(1, MAX_JOURNAL_ENTRIES + 1))
    entries[0]["changes"]["gamma"] = 0.5
    run_id = api.train_run(320, journal=entries)
    assert len(api.post(f"/api/runs/{run_id}/extend", json={"steps": 64}).content) < 20_000
    run = api.wait_for_run(run_id, "finished", update=322)
    assert (run["journal_length"], len(run["journal"])) == (len(entries), MAX_EXCERPT_ENTRIES)
    assert run["journal"][0]["from_update"] < 322 < run["journal"][-1]["from_update"]
    assert "gamma" in run["journal_outline"]["retuned_settings"]

    entries[320]["changes"]["total_timesteps"] = 322 * 32
    with Client(url=server.url, token=server.token) as scope:
        assert [entry.model_dump() for entry in scope.run(run_id).read_journal()] == entries
    [exported] = api.request_json("GET", f"/api/export?format=json&run={run_id}")
    assert exported["run"]["journal"] == entries
    expected = compute_reference_fingerprints(exported["run"])
    assert api.get_fingerprints(run_id) == expected

    series = api.request_json("POST", "/api/series", {"runs": [run_id], "keys": ["approx_kl"]})
    marks = series["runs"][0]["marks"]
    assert MAX_SAMPLED_ENTRIES / 2 <= len(marks) <= MAX_SAMPLED_ENTRIES
    api.request_json("DELETE", f"/api/runs/{run_id}")


def test_a_retune_writes_one_entry_and_forks_share_the_earlier_ones(tmp_path):
    entries = [JournalEntry(**entry) for entry in create_entries(range(1, 20_001))]
    with open_store(tmp_path) as store:

        def count_written_rows(write):
            before = store.database.execute("SELECT total_changes()")[0][0]
            write()
            return store.database.execute("SELECT total_changes()")[0][0] - before

        parent = store.runs.add(StoredRun(config=Config(), journal=Journal(entries[:-1])))
        parent.journal = parent.journal.add(entries[-1])
        assert count_written_rows(lambda: store.runs.save(parent)) == 2
        own_entry = JournalEntry(from_update=15_001, changes={"gamma": 0.5})
        fork = StoredRun(config=Config(), parent_id=parent.id, forked_at=15_000)
        fork.journal = parent.journal.splice(15_000, [own_entry])
        assert count_written_rows(lambda: store.runs.add(fork)) < 10
        assert [run.journal for run in store.runs.load_all()] == [entries, fork.journal]
        store.runs.delete(parent.id)
        assert store.runs.load_all()[0].journal == [*entries[:15_000], own_entry]
