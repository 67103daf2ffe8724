"""Checkpoints in the store, downsampled to a bounded count and size."""

import zlib
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ppo_server.errors import StorageError
from ppo_server.storage.damage_repository import DamageRepository
from ppo_server.storage.database import Database
from ppo_server.storage.lineage import Lineage

MAX_CHECKPOINTS = 200
MAX_CHECKPOINT_BYTES = 2**27
MIN_CHECKPOINTS = 3


@dataclass(frozen=True)
class Checkpoint:
    update: int
    seconds: float
    """The run's training time, and so about the cost of replaying it from its start."""
    data: bytes


def select_checkpoints_to_drop(
    seconds: Sequence[float], sizes: Sequence[int], pinned_indices: Container[int] = ()
) -> list[int]:
    """Returns the indices to delete: repeatedly, the one that leaves the shortest replay.

    The first stays, as a warm start begins with it, and so do the last two and `pinned_indices`.
    """
    retained, dropped = list(range(len(seconds))), []
    while len(retained) > MIN_CHECKPOINTS and (
        len(retained) > MAX_CHECKPOINTS
        or sum(sizes[index] for index in retained) > MAX_CHECKPOINT_BYTES
    ):
        positions = [at for at in range(1, len(retained) - 2) if retained[at] not in pinned_indices]
        if not positions:
            break
        position = min(
            positions, key=lambda at: seconds[retained[at + 1]] - seconds[retained[at - 1]]
        )
        dropped.append(retained.pop(position))
    return dropped


class CheckpointRepository:
    def __init__(self, database: Database, lineage: Lineage, damage: DamageRepository) -> None:
        self._database = database
        self._lineage = lineage
        self._damage = damage

    def add(self, run_id: str, checkpoint: Checkpoint, shared: bool = False) -> None:
        """One that is `shared` goes to the ancestor that made its update, for all its forks."""
        with self._database.transaction():
            segments = self._lineage.get_segments(run_id)[0 if shared else -1 :]
            source = next(source for source, last in segments if last >= checkpoint.update)
            self._database.execute(
                "INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?)",
                *(source, checkpoint.update, checkpoint.seconds),
                *(zlib.crc32(checkpoint.data), checkpoint.data),
            )
            query = (
                "SELECT n, 0 + coalesce(seconds, 0), coalesce(length(data), 0)"
                " FROM checkpoints WHERE source = ? ORDER BY n"
            )
            updates, seconds, sizes = zip(*self._database.execute(query, source), strict=True)
            # Forks have no copy of the checkpoint at which their segment of this source ends.
            query = (
                "SELECT last FROM segments WHERE source = ?1 UNION"
                " SELECT pinned_update FROM segments JOIN runs ON run = id"
                " WHERE source = ?1 AND pinned_update <= last"
            )
            pinned_updates = {update for (update,) in self._database.execute(query, source)}
            pinned = {index for index, update in enumerate(updates) if update in pinned_updates}
            dropped = select_checkpoints_to_drop(seconds, sizes, pinned)
            self._database.execute_many(
                "DELETE FROM checkpoints WHERE source = ? AND n = ?",
                [(source, updates[index]) for index in dropped],
            )

    def find_nearest(self, run_id: str, update: int) -> Checkpoint | None:
        """The latest undamaged one at or before an update."""
        candidates = self._lineage.select(run_id, "n, source FROM checkpoints", -1, update)
        for at, source in sorted(candidates, reverse=True):
            query = "SELECT seconds, crc, data FROM checkpoints WHERE source = ? AND n = ?"
            for seconds, crc, data in self._database.execute(query, source, at):
                if isinstance(data, bytes) and zlib.crc32(data) == crc:
                    return Checkpoint(at, seconds, data)
                with suppress(StorageError):
                    self._damage.add(source, at, "checkpoint")
        return None
