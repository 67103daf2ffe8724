"""Writes imported histories in bulk. Unlike a trained run's records, theirs can be replaced.

Rows are most of the cost of an import, so an update in a full block is stored only there, unless
it has episodes or ends the block. `columns.select_records` reads both kinds.
"""

from functools import partial

import numpy as np
import orjson

from ppo_server.schemas.history import History, SparseColumn
from ppo_server.storage import serialization
from ppo_server.storage.columns import BLOCK_SIZE, write_blocks
from ppo_server.storage.damage_repository import DamageRepository
from ppo_server.storage.database import Database
from ppo_server.storage.lineage import Lineage
from ppo_server.storage.record_repository import RecordRepository
from pposcope.records import Episodes


class HistoryRepository:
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

    def merge(self, run_id: str, after: int, history: History, is_last: bool) -> int:
        """Makes `history` the updates from `after + 1`, and returns how many were stored already.

        Args:
            run_id: A run with at least `after` updates, which shares no history.
            after: The update before the first row.
            history: From its first row that differs, it replaces all later stored updates.
            is_last: Also delete the stored updates after `history`.
        """
        with self._database.transaction():
            equal_count = history.count_equal_rows(self._read(run_id, after, len(history)))
            if equal_count == len(history) and not is_last:
                return equal_count
            after += equal_count
            # Read even if it is kept as it is, so that a damaged row is repaired for its block.
            block_start = after - after % BLOCK_SIZE
            kept = self._read(run_id, block_start, after - block_start)
            if after < self._records.get_position(run_id)[0]:
                self._lineage.delete_rows(self._lineage.get_own_source(run_id), block_start)
                self._append(run_id, block_start, kept)
            self._append(run_id, after, history.slice_rows(equal_count, len(history)))
        return equal_count

    def _read(self, run_id: str, after: int, limit: int) -> History:
        return self._damage.read_with_repair(run_id, partial(self._decode, run_id, after, limit))

    def _decode(self, run_id: str, after: int, limit: int) -> History:
        [timesteps] = self._records.read_columns(run_id, ["timesteps"], after, limit).values()
        columns = {}
        for key in self._records.read_metric_keys(run_id) if len(timesteps) else ():
            [values] = self._records.read_columns(run_id, [key], after, limit).values()
            if len(rows := np.flatnonzero(~np.isnan(values))):
                columns[key] = SparseColumn(rows, values[rows])
        episode_rows: list[int] = []
        returns: list[float] = []
        lengths: list[float] = []
        for n, data in self._lineage.select(
            run_id, "n, episodes FROM records", after, after + limit
        ):
            episodes = serialization.decode_episodes(data)
            episode_rows += [n - after - 1] * len(episodes.returns)
            returns += episodes.returns
            lengths += episodes.lengths
        rows = np.array(episode_rows, np.int64)
        return History(
            timesteps.astype(np.int64),
            columns,
            *(SparseColumn(rows, np.array(values, float)) for values in (returns, lengths)),
        )

    def _append(self, run_id: str, after: int, history: History) -> None:
        updates = np.arange(after + 1, after + len(history) + 1)
        block_ends = updates + -updates % BLOCK_SIZE
        needs_row = (block_ends - BLOCK_SIZE < after) | (block_ends > after + len(history))
        needs_row |= updates == block_ends
        needs_row[history.episode_returns.rows] = True
        rows = np.flatnonzero(needs_row)

        scalars: dict[int, dict[str, float]] = {row: {} for row in rows.tolist()}
        for key, column in sorted(history.columns.items()):
            part = column.select(needs_row[column.rows])
            for row, value in zip(part.rows.tolist(), part.values.tolist(), strict=True):
                scalars[row][key] = value
        returns = history.episode_returns.values.tolist()
        lengths = history.episode_lengths.values.astype(int).tolist()
        bounds = np.searchsorted(history.episode_returns.rows, [rows, rows + 1]).T.tolist()
        source = self._lineage.get_own_source(run_id)
        self._database.execute_many(
            "INSERT INTO records VALUES (?, ?, ?, '', ?, ?)",
            (
                (
                    *(source, after + row + 1, int(history.timesteps[row]), orjson.dumps(values)),
                    serialization.encode_episodes(Episodes(returns[low:high], lengths[low:high])),
                )
                for (row, values), (low, high) in zip(scalars.items(), bounds, strict=True)
            ),
        )
        self._database.execute_many(
            "INSERT OR IGNORE INTO metric_keys VALUES (?, ?, ?)",
            [(source, key, after + 1 + int(c.rows[0])) for key, c in history.columns.items()],
        )
        write_blocks(self._database, self._lineage, run_id, after, history)
