"""Restores what readers assume of a history: a decodable row for each update, and whole blocks."""

from collections.abc import Callable
from contextlib import suppress
from math import isfinite
from typing import Any

import orjson

from ppo_server.storage import serialization
from ppo_server.storage.columns import BLOCK_SIZE, NO_EPISODES, decode_blocks, write_block
from ppo_server.storage.damage_repository import DECODE_ERRORS, MAX_GAP_UPDATES, DamageRepository
from ppo_server.storage.database import Database
from ppo_server.storage.lineage import OPEN_END, Lineage

_AXES = {"update", "timesteps"}


class HistoryRepair:
    """Replaces each unreadable value of one run with its copy in a block, or with an empty one.

    Each loss is added to `damage`. Only `timesteps` is estimated, since every update needs it.
    """

    def __init__(
        self, database: Database, lineage: Lineage, damage: DamageRepository, run_id: str
    ) -> None:
        self._database = database
        self._lineage = lineage
        self._damage = damage
        self._run_id = run_id
        self._update = self._timesteps = 0
        self._is_sparse = False
        """An import stores most updates only in their block."""
        self._indexed_keys = set(_AXES)

    def repair(self, min_last_update: int) -> None:
        segments = self._lineage.get_segments(self._run_id)
        self._is_sparse = not self._damage.has_histograms(self._run_id)
        for source, last in segments:
            if last == OPEN_END:
                last = self._find_last_update(source, min_last_update)
            while self._update < last:
                block_end = self._update - self._update % BLOCK_SIZE + BLOCK_SIZE
                self._repair_block(source, min(last, block_end), block_end)

    def _find_last_update(self, source: int, min_last_update: int) -> int:
        tables = ("records", "histograms", "blocks", "checkpoints", "damage")
        query = " UNION ".join(f"SELECT n FROM {table} WHERE source = ?1" for table in tables)
        last = max(self._update, min_last_update)
        for (update,) in self._database.execute(f"{query} ORDER BY n", source):
            if isinstance(update, int) and last < update < last + MAX_GAP_UPDATES:
                last = update
        self._database.execute("DELETE FROM records WHERE source = ? AND n > ?", source, last)
        return last

    def _repair_block(self, source: int, through: int, block_end: int) -> None:
        def select(selection: str, after: int = self._update, last: int = through) -> list[Any]:
            return self._lineage.select(self._run_id, selection, after, last)

        stored_blocks = dict(select("key, data FROM blocks", block_end - 1, block_end))
        blocks = {key: _try_decode(decode_blocks, data) for key, data in stored_blocks.items()}
        columns = {key: block[0].tolist() for key, block in blocks.items() if block is not None}
        rows = {
            update: row
            for update, *row in select("n, timesteps, fingerprint, scalars, episodes FROM records")
        }
        is_only_in_block = self._is_sparse and through == block_end and columns.keys() >= _AXES
        keys = set(columns)
        histograms = dict(select("n, data FROM histograms"))
        for update in () if self._is_sparse else range(self._update + 1, through + 1):
            data = histograms.get(update)
            if _try_decode(serialization.decode_histograms, data) is None:
                self._damage.add(source, update, "histogram", data)
                query = "DELETE FROM histograms WHERE source = ? AND n = ?"
                self._database.execute(query, source, update)
        for update in range(self._update + 1, through + 1):
            copy = {key: column[(update - 1) % BLOCK_SIZE] for key, column in columns.items()}
            copy = {key: value for key, value in copy.items() if isfinite(value)}
            if is_only_in_block and update not in rows and update < block_end:
                scalars, self._timesteps = copy, int(copy.get("timesteps", self._timesteps))
                if len(columns) < len(blocks):
                    self._damage.add(source, update, "record")
            else:
                scalars = self._repair_record(source, update, rows, copy)
            self._update = update
            keys |= scalars.keys()
            self._index_keys(source, update, scalars)
        if through == block_end and not keys | blocks.keys() | _AXES <= columns.keys():
            query = "DELETE FROM blocks WHERE source = ? AND n = ? AND key = ?"
            self._database.execute_many(
                query, [(source, block_end, key) for key in blocks.keys() - columns.keys()]
            )
            write_block(self._database, self._lineage, self._run_id, block_end, source)

    def _repair_record(
        self, source: int, update: int, rows: dict[int, list[Any]], copy: dict[str, float]
    ) -> dict[str, float]:
        """Returns the update's scalars. `copy` holds its values in the blocks."""
        timesteps, fingerprint, scalars_data, episodes_data = rows.get(update, [None] * 4)
        scalars: dict[str, float] | None = _try_decode(serialization.decode_scalars, scalars_data)
        has_episodes = _try_decode(serialization.decode_episodes, episodes_data) is not None
        has_labels = serialization.has_readable_labels(timesteps, fingerprint)
        if scalars is None or not (has_episodes and has_labels):
            self._damage.add(
                source, update, "record", scalars_data if scalars is None else episodes_data
            )
            if not isinstance(timesteps, int):
                timesteps = int(copy.get("timesteps") or self._estimate_timesteps(update, rows))
            if scalars is None:
                scalars = {k: v for k, v in copy.items() if k not in _AXES}
            self._database.execute(
                "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?)",
                *(source, update, timesteps, fingerprint if isinstance(fingerprint, str) else ""),
                *(orjson.dumps(scalars), episodes_data if has_episodes else NO_EPISODES),
            )
        self._timesteps = timesteps
        return scalars

    def _estimate_timesteps(self, update: int, rows: dict[int, list[Any]]) -> int:
        """Interpolates to the next readable row, or else continues at the mean rollout size."""
        for later_update, (timesteps, *_) in rows.items():
            if later_update > update and isinstance(timesteps, int):
                step = (timesteps - self._timesteps) // (later_update - update + 1)
                return self._timesteps + step
        return self._timesteps + self._timesteps // max(update - 1, 1)

    def _index_keys(self, source: int, update: int, scalars: dict[str, float]) -> None:
        if new_keys := scalars.keys() - self._indexed_keys:
            self._indexed_keys |= new_keys
            query = "INSERT OR IGNORE INTO metric_keys VALUES (?, ?, ?)"
            self._database.execute_many(query, [(source, key, update) for key in new_keys])


def _try_decode(decode: Callable[[bytes], Any], data: Any) -> Any:
    with suppress(*DECODE_ERRORS):
        return decode(data)
    return None
