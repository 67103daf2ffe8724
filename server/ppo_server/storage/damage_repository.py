"""The `damage` table: what was found unreadable in each run, with the bytes that were there."""

import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import Literal, TypeVar

from ppo_server.storage.database import Database
from ppo_server.storage.lineage import Lineage

Part = Literal["settings", "record", "histogram", "checkpoint"]
DECODE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, zlib.error)
"""What decoding a damaged value can raise."""
MAX_GAP_UPDATES = 10**6
"""A row this far past the previous one has a damaged update number."""

ResultT = TypeVar("ResultT")


class DamageRepository:
    def __init__(self, database: Database, lineage: Lineage) -> None:
        self._database = database
        self._lineage = lineage

    def add(self, source: int, update: int, part: Part, data: object = None) -> None:
        """Marks every run whose history includes `update` of `source`, and keeps `data`."""
        with self._database.repair_transaction():
            query = "INSERT OR IGNORE INTO damage VALUES (?, ?, ?, ?)"
            self._database.execute(query, source, update, part, data)

    def has_histograms(self, run_id: str) -> bool:
        """Whether each update should have them. An import has none."""
        query = "SELECT 1 FROM histograms JOIN segments USING (source) WHERE run = ? LIMIT 1"
        return bool(self._database.execute(query, run_id))

    def count_lost_histograms(self, run_id: str, after: int, through: int) -> int:
        selection = "n FROM damage", after, through, "AND part = 'histogram'"
        return len(self._lineage.select(run_id, *selection))

    def describe_all(self) -> dict[str, str]:
        """Returns a message for each run with a damaged history, by run id."""
        query = (
            "SELECT run, part, count(*), min(n), max(n) FROM damage JOIN segments USING (source)"
            " WHERE n <= last AND part != 'settings' GROUP BY run, part ORDER BY part DESC"
        )
        losses = defaultdict(list)
        for run_id, part, count, first, last in self._database.execute(query):
            losses[run_id].append(
                f"the {part} of update {first}"
                if first == last
                else f"{count} {part}s from update {first} to {last}"
            )
        return {
            run_id: f"Unreadable in runs.sqlite: {'; '.join(parts)}. The rest is shown."
            for run_id, parts in losses.items()
        }

    def read_with_repair(self, run_id: str, read: Callable[[], ResultT]) -> ResultT:
        """Calls `read`; if it meets a damaged row, repairs the run's history and calls it again."""
        with self._database.transaction():
            try:
                return read()
            except DECODE_ERRORS:
                if not self._database.is_intact():  # A bad index can hide rows that are readable.
                    self._database.rebuild()
                self.repair_history(run_id)
        return read()

    def repair_history(self, run_id: str, last_update: int = 0) -> None:
        """See `HistoryRepair`. The run is known to have reached at least `last_update`."""
        # Imported here so that listing runs does not load numpy.
        from ppo_server.storage.history_repair import HistoryRepair

        with self._database.repair_transaction():
            HistoryRepair(self._database, self._lineage, self, run_id).repair(last_update)
