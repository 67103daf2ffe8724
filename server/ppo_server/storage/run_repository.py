"""The `runs` table."""

from collections.abc import Iterable

from ppo_server.errors import DiskFullError
from ppo_server.storage import serialization
from ppo_server.storage.damage_repository import DECODE_ERRORS, DamageRepository
from ppo_server.storage.damaged_document import decode_damaged_run
from ppo_server.storage.database import Database
from ppo_server.storage.journal_repository import JournalRepository
from ppo_server.storage.lineage import BULK_TABLES, OPEN_END, Lineage
from ppo_server.storage.record_repository import RecordRepository
from ppo_server.storage.stored_run import StoredRun

_UNREADABLE_SETTINGS = (
    "Its settings or journal in runs.sqlite are unreadable, so it cannot be trained or replayed."
    " Its records are shown, and can be exported."
)


class RunRepository:
    def __init__(
        self,
        database: Database,
        lineage: Lineage,
        records: RecordRepository,
        damage: DamageRepository,
    ) -> None:
        self._database = database
        self._lineage = lineage
        self._records = records
        self._damage = damage
        self._journals = JournalRepository(database, lineage)

    def load_all(self) -> list[StoredRun]:
        """Returns every run, oldest first. One with an unreadable row has the `damaged` driver."""
        rebuild_notice = self._database.rebuild_notice
        rows = self._database.execute("SELECT id, number, json FROM runs ORDER BY number")
        own_segments = self._database.execute(
            "SELECT run, source FROM segments WHERE last = ?", OPEN_END
        )
        if {row[:2] for row in rows} != set(own_segments):
            if rebuild_notice == self._database.rebuild_notice:
                self._database.rebuild()
            return self.load_all()
        runs, journal_lengths = [], []
        for row in rows:
            try:
                run, journal_length = serialization.decode_run(*row)
            except DECODE_ERRORS:
                run, journal_length = decode_damaged_run(*row), 0
            runs.append(run)
            journal_lengths.append(journal_length)
        self._journals.load_into(runs)
        for index, run in enumerate(runs):
            if len(run.journal) < journal_lengths[index]:
                runs[index] = decode_damaged_run(*rows[index])
                runs[index].journal = run.journal
            self._load_derived_fields(runs[index])
        self.load_damage(runs)
        # A rebuild may have restored rows that were read before it.
        return runs if self._database.rebuild_notice == rebuild_notice else self.load_all()

    def load_damage(self, runs: Iterable[StoredRun]) -> list[StoredRun]:
        """Sets each run's `damage`, and returns the runs for which it has changed."""
        messages, changed_runs = self._damage.describe_all(), []
        for run in runs:
            parts = _UNREADABLE_SETTINGS if run.driver == "damaged" else None, messages.get(run.id)
            if (message := " ".join(filter(None, parts)) or None) != run.damage:
                run.damage = message
                changed_runs.append(run)
        return changed_runs

    def restore(self, runs: Iterable[StoredRun]) -> None:
        """After a rebuild of the file, writes again what is still known of the runs in memory."""
        with self._database.repair_transaction():
            for run in runs:
                self.save(run)
                if run.journal:
                    self._journals.restore(run)
                if self._records.get_position(run.id)[0] < run.update:
                    self._damage.repair_history(run.id, run.update)

    def add(self, run: StoredRun) -> StoredRun:
        """Inserts a run, and sets its `number`, its derived fields and, if empty, its `name`.

        Args:
            run: With `parent_id` and `forked_at`, it shares the parent's history to that update.
        """
        with self._database.transaction():
            query = "INSERT INTO runs (id) VALUES (?) RETURNING number"
            run.number = self._database.execute(query, run.id)[0][0]
            run.name = run.name or f"{run.env or 'Run'} #{run.number}"
            fork_parent_id = None if run.forked_at is None else run.parent_id
            self._lineage.add(run.id, run.number, fork_parent_id, run.forked_at or 0)
            self.save(self._load_derived_fields(run))
        return run

    def save(self, run: StoredRun) -> None:
        with self._database.transaction():
            if run.driver == "damaged":  # The original document may still be repaired by hand.
                self._database.execute(
                    "INSERT OR IGNORE INTO damage SELECT number, ?, 'settings', json"
                    " FROM runs WHERE id = ?",
                    *(OPEN_END, run.id),
                )
            query = "UPDATE runs SET json = ?, pinned_update = ? WHERE id = ?"
            self._database.execute(query, serialization.encode_run(run), run.best_update, run.id)
            self._journals.save(run)

    def delete(self, run_id: str) -> None:
        """Deletes a run, except for the history that its forks share. It works on a full disk."""
        with self._database.deleting():
            try:
                self._delete_atomically(run_id)
            except DiskFullError:
                for source, last_shared_update in self._lineage.find_unshared(run_id):
                    self._truncate_in_steps(source, last_shared_update)
                self._delete_atomically(run_id)
        self._journals.discard(run_id)

    def _delete_atomically(self, run_id: str) -> None:
        with self._database.transaction():
            source = self._lineage.get_own_source(run_id)
            self._database.execute("DELETE FROM details WHERE source = ?", source)
            self._database.execute("DELETE FROM runs WHERE id = ?", run_id)
            self._lineage.remove(run_id)

    def _truncate_in_steps(self, source: int, kept_update: int) -> None:
        """Deletes from the end, in transactions whose log fits. A kill leaves a shorter run."""
        query = "SELECT coalesce(max(n), 0) FROM records WHERE source = ?"
        [(last_update,)] = self._database.execute(query, source)
        step = last_update - kept_update
        while last_update > kept_update:
            self._database.vacuum()
            try:
                with self._database.transaction():
                    after = max(last_update - step, kept_update)
                    self._lineage.delete_rows(source, after, BULK_TABLES)
                last_update = after
            except DiskFullError:
                if not (step := step // 2):
                    raise

    def _load_derived_fields(self, run: StoredRun) -> StoredRun:
        run.update, run.timesteps = self._records.get_position(run.id)
        run.metric_keys = self._records.read_metric_keys(run.id)
        return run
