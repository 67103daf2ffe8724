"""The `details` table: the samples of one update for each run, as `UpdateDetail.to_bytes`."""

from ppo_server.storage.database import Database
from ppo_server.storage.lineage import Lineage


class DetailRepository:
    def __init__(self, database: Database, lineage: Lineage) -> None:
        self._database = database
        self._lineage = lineage

    def save(self, run_id: str, update: int, detail: bytes) -> None:
        """Replaces the run's stored detail."""
        with self._database.transaction():
            query = "INSERT OR REPLACE INTO details VALUES (?, ?, ?)"
            self._database.execute(query, self._lineage.get_own_source(run_id), update, detail)

    def load(self, run_id: str, update: int) -> bytes | None:
        """Returns None unless the stored detail is that of `update`."""
        rows = self._lineage.select(run_id, "data FROM details", update - 1, update)
        return rows[0][0] if rows and isinstance(rows[0][0], bytes) else None
