"""The `journal_entries` table. Like records, the entries through a fork point are shared."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from ppo_core.spec.journal import Journal, JournalEntry
from ppo_server.storage import serialization
from ppo_server.storage.damage_repository import DECODE_ERRORS
from ppo_server.storage.database import Database
from ppo_server.storage.lineage import Lineage
from ppo_server.storage.stored_run import StoredRun


class JournalRepository:
    def __init__(self, database: Database, lineage: Lineage) -> None:
        self._database = database
        self._lineage = lineage
        self._stored_journals: dict[str, Journal] = {}

    def load_into(self, runs: Iterable[StoredRun]) -> None:
        """Sets each run's `journal` to its readable entries. Forks share theirs in memory too."""
        inherited_journals: dict[tuple[int, int], Journal] = {}
        for run in runs:
            journal, after = Journal(), 0
            for source, last in self._lineage.get_segments(run.id):
                if (source, last) not in inherited_journals:
                    entries = self._read_entries(source, after, last)
                    inherited_journals[source, last] = journal.splice(len(journal), entries)
                journal, after = inherited_journals[source, last], last
            run.journal = self._stored_journals[run.id] = journal

    def save(self, run: StoredRun) -> None:
        """Writes the entries that differ from the stored ones. Call it in a transaction."""
        journal, stored = run.journal, self._stored_journals.get(run.id, Journal())
        if journal is stored:
            return
        *inherited_segments, (source, _) = self._lineage.get_segments(run.id)
        inherited_update = inherited_segments[-1][1] if inherited_segments else 0
        kept_count = max(journal.count_shared(stored), journal.count_through(inherited_update))
        after = journal[kept_count - 1].from_update if kept_count else 0
        self._database.execute(
            "DELETE FROM journal_entries WHERE source = ? AND n > ?", source, after
        )
        self._insert_entries(source, journal[kept_count:])
        self._database.after_commit(partial(self._stored_journals.update, {run.id: journal}))

    def restore(self, run: StoredRun) -> None:
        """Writes the entries that the store has lost since they were saved."""
        after = 0
        for source, last in self._lineage.get_segments(run.id):
            entries = self._stored_journals[run.id].select_entries(after + 1, last)
            self._insert_entries(source, entries)
            after = last

    def discard(self, run_id: str) -> None:
        """Frees the memory of a deleted run."""
        self._stored_journals.pop(run_id, None)

    def _insert_entries(self, source: int, entries: Iterable[JournalEntry]) -> None:
        self._database.execute_many(
            "INSERT OR IGNORE INTO journal_entries VALUES (?, ?, ?)",
            ((source, entry.from_update, serialization.encode_changes(entry)) for entry in entries),
        )

    def _read_entries(self, source: int, after: int, through: int) -> list[JournalEntry]:
        query = "SELECT n, changes FROM journal_entries WHERE source = ? AND n > ? AND n <= ?"
        rows = self._database.execute(f"{query} ORDER BY n", source, after, through)
        entries = []
        for row in rows:
            with suppress(*DECODE_ERRORS):
                entries.append(serialization.decode_journal_entry(*row))
        return entries
