"""The `sweeps` table. A sweep's runs point to it, and its progress is computed from them."""

from dataclasses import dataclass

from ppo_server.storage.damage_repository import DECODE_ERRORS
from ppo_server.storage.database import Database
from ppo_server.storage.stored_search import StoredSearch, decode_search, encode_search

_ID_AND_NAME = "CAST(id AS TEXT), CAST(name AS TEXT)"
"""Damage can change a value's type."""


@dataclass(frozen=True)
class StoredSweep:
    id: str
    name: str


class SweepRepository:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._damaged_search_ids: set[str] = set()

    def load_all(self) -> list[StoredSweep]:
        """Returns every sweep, oldest first."""
        rows = self._database.execute(f"SELECT {_ID_AND_NAME} FROM sweeps ORDER BY rowid")
        return [
            StoredSweep(id, f"Damaged search: {name}" if id in self._damaged_search_ids else name)
            for id, name in rows
        ]

    def add(self, sweep: StoredSweep) -> None:
        with self._database.transaction():
            self._database.execute(
                "INSERT INTO sweeps (id, name) VALUES (?, ?)", sweep.id, sweep.name
            )

    def load_searches(self) -> list[StoredSearch]:
        """Returns the sweeps that are searches. One with a damaged document is a plain sweep."""
        searches = []
        for row in self._database.execute(
            f"SELECT {_ID_AND_NAME}, search FROM sweeps WHERE search NOTNULL"
        ):
            try:
                searches.append(decode_search(*row))
            except DECODE_ERRORS:
                self._damaged_search_ids.add(row[0])
        return searches

    def save_search(self, search: StoredSearch) -> None:
        with self._database.transaction():
            query = "UPDATE sweeps SET search = ? WHERE id = ?"
            self._database.execute(query, encode_search(search), search.id)

    def delete(self, sweep_id: str) -> None:
        with self._database.transaction():
            self._database.execute("DELETE FROM sweeps WHERE id = ?", sweep_id)
