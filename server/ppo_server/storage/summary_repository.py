"""The final value of each metric of a run: a cache of its records, for the runs table."""

import orjson

from ppo_server.storage.database import Database
from ppo_server.storage.validation import validate_as


class SummaryRepository:
    """A summary is valid for one `revision` and `update` of its run, and is deleted with it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self, run_id: str, revision: int, update: int) -> dict[str, float] | None:
        query = "SELECT json FROM summaries WHERE run = ? AND revision = ? AND n = ?"
        rows = self._database.execute(query, run_id, revision, update)
        try:
            return validate_as(dict[str, float], orjson.loads(rows[0][0])) if rows else None
        except (ValueError, TypeError):  # A damaged summary is computed again.
            return None

    def save(self, run_id: str, revision: int, update: int, values: dict[str, float]) -> None:
        with self._database.transaction():
            query = "INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?)"
            self._database.execute(query, run_id, revision, update, orjson.dumps(values))
