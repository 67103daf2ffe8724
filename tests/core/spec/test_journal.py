import pickle
import random
from functools import reduce

from ppo_core.spec.journal import Journal, JournalEntry, apply_changes, merge_entries


def create_entry(rng, update):
    changes = rng.choice(
        [{"gamma": rng.random()}, {"seed": update}, {"env_kwargs": {rng.choice("ab"): update}}]
    )
    return JournalEntry(from_update=update, changes=changes)


def test_a_journal_and_its_replica_equal_a_merged_list():
    rng, entries, journal, replica = random.Random(0), [], Journal(), Journal()
    for step in range(1, 900):
        previous, previous_entries = journal, list(journal)
        entries.append(create_entry(rng, step if rng.random() < 0.9 else rng.randint(1, 1000)))
        journal = journal.add(entries[-1])
        kept_count = journal.count_shared(previous)
        assert kept_count == previous.count_through(entries[-1].from_update - 1)
        assert list(previous) == previous_entries
        replica = replica.splice(kept_count, journal[kept_count:])
    expected = merge_entries(entries)
    assert journal == replica == pickle.loads(pickle.dumps(journal)) == expected
    assert (journal[-1], journal[250:300]) == (expected[-1], expected[250:300])
    for update in range(0, 1010, 7):
        changes = [entry.changes for entry in expected if entry.from_update <= update]
        assert journal.count_through(update) == len(changes)
        assert journal.get_changes(update) == reduce(apply_changes, changes, {})
        assert journal.get_changes_at(update) == next(
            (entry.changes for entry in expected if entry.from_update == update), {}
        )
