"""The sources of a run's history: its ancestors' rows up to each fork point, then its own."""

from collections.abc import Sequence
from typing import Any

from ppo_server.errors import RunNotFoundError
from ppo_server.storage.database import Database

OPEN_END = 2**62
BULK_TABLES = ("records", "histograms", "blocks", "checkpoints")
_HISTORY_TABLES = (*BULK_TABLES, "metric_keys", "journal_entries", "damage")


class Lineage:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_segments(self, run_id: str) -> list[tuple[int, int]]:
        """Each source with the last update taken from it, oldest first."""
        query = "SELECT source, last FROM segments WHERE run = ? ORDER BY last"
        if segments := self._database.execute(query, run_id):
            return segments
        raise RunNotFoundError(run_id)

    def get_own_source(self, run_id: str) -> int:
        return self.get_segments(run_id)[-1][0]

    def select(
        self, run_id: str, selection: str, after: int, through: int, where: str = "", *values: Any
    ) -> list[Any]:
        """Queries a history table over updates `after + 1` to `through`, in order.

        Args:
            run_id: The run whose own and inherited rows are read.
            selection: SQL of the form `COLUMNS FROM TABLE`.
            after: The last update to skip.
            through: The last update to include.
            where: Further conditions, starting with `AND`.
            *values: The parameters of `where`.
        """
        query = f"SELECT {selection} WHERE source = ? AND n > ? AND n <= ? {where} ORDER BY n"
        rows = []
        for source, last in self.get_segments(run_id):
            if last > after:
                rows += self._database.execute(query, source, after, min(last, through), *values)
        return rows

    def add(self, run_id: str, number: int, parent_id: str | None, forked_at: int) -> None:
        segments = []
        for source, last in self.get_segments(parent_id) if parent_id else []:
            segments.append((run_id, source, min(last, forked_at)))
            if last >= forked_at:
                break
        segments.append((run_id, number, OPEN_END))
        self._database.execute_many("INSERT INTO segments VALUES (?, ?, ?)", segments)

    def find_unshared(self, run_id: str) -> list[tuple[int, int]]:
        """Returns each of a run's sources, newest first, with the last update that others use."""
        query = "SELECT coalesce(max(last), -1) FROM segments WHERE source = ? AND run != ?"
        return [
            (source, self._database.execute(query, source, run_id)[0][0])
            for source, _ in reversed(self.get_segments(run_id))
        ]

    def remove(self, run_id: str) -> None:
        """Deletes a run's history, except for the rows that another run still shares."""
        for source, last_shared_update in self.find_unshared(run_id):
            self.delete_rows(source, last_shared_update)
        self._database.execute("DELETE FROM segments WHERE run = ?", run_id)

    def delete_rows(self, source: int, after: int, tables: Sequence[str] = _HISTORY_TABLES) -> None:
        """Deletes what `source` has stored for the updates past `after`."""
        for table in tables:
            self._database.execute(f"DELETE FROM {table} WHERE source = ? AND n > ?", source, after)
