"""Every run of a data directory, in memory, whatever its driver."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ppo_server.errors import LimitExceededError, RunNotFoundError, StorageError
from ppo_server.limits import MAX_UNFINISHED_RUNS
from ppo_server.runs.feed import ChangeFeed
from ppo_server.runs.naming import prefix_differences
from ppo_server.runs.recorder import Recorder
from ppo_server.schemas.runs import ACTIVE_STATUSES
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun


class RunRegistry:
    """Iterates oldest first. Drivers add runs here, and store their changes through `recorder`."""

    def __init__(self, store: Store) -> None:
        self.feed = ChangeFeed()
        self.recorder = Recorder(store, self.feed)
        self._store = store
        self._runs = {run.id: run for run in store.runs.load_all()}
        loop = asyncio.get_running_loop()
        store.database.on_repair = lambda is_rebuilt: loop.call_soon_threadsafe(
            self._handle_repair, is_rebuilt
        )

    def __iter__(self) -> Iterator[StoredRun]:
        return iter(list(self._runs.values()))

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._runs

    def __getitem__(self, run_id: str) -> StoredRun:
        if run_id not in self._runs:
            raise RunNotFoundError(run_id)
        return self._runs[run_id]

    def check_capacity(self, new_run_count: int) -> None:
        """Raises LimitExceededError if that many more active runs would pass the limit."""
        if sum(run.status in ACTIVE_STATUSES for run in self) + new_run_count > MAX_UNFINISHED_RUNS:
            raise LimitExceededError(
                f"At most {MAX_UNFINISHED_RUNS} runs can be running or queued. Stop some first."
            )

    def add(
        self,
        runs: Sequence[StoredRun],
        checkpoints: Mapping[str, Sequence[Checkpoint]] | None = None,
    ) -> None:
        """Stores new runs atomically, and publishes them.

        Args:
            runs: Each is given its `number`, and a `name` if it has none.
            checkpoints: By run id. A fork's belong to the history that it shares, so its
                siblings need no copy.

        Raises:
            LimitExceededError, StorageError: No run was added.
        """
        self.check_capacity(sum(run.status in ACTIVE_STATUSES for run in runs))
        with self._store.transaction():
            for run in runs:
                is_unnamed = not run.name
                self._store.runs.add(run)
                if is_unnamed:
                    run.name = prefix_differences(run, self._runs.values())
                    self._store.runs.save(run)
                for checkpoint in (checkpoints or {}).get(run.id, ()):
                    self._store.checkpoints.add(run.id, checkpoint, run.forked_at is not None)
        for run in runs:
            self._runs[run.id] = run
            self.feed.publish(run.id)

    def _handle_repair(self, is_rebuilt: bool) -> None:
        with suppress(StorageError):
            if is_rebuilt:
                self._store.runs.restore(self)
            for run in self._store.runs.load_damage(self):
                self.feed.publish(run.id)

    def remove(self, run: StoredRun) -> None:
        """Deletes a run, and updates the runs and the sweep that refer to it."""
        self._store.runs.delete(run.id)
        del self._runs[run.id]
        self.recorder.discard(run)
        self.feed.publish(run.id)
        for other in self:
            if other.continued_as == run.id:
                other.continued_as = other.notice = None
                self.recorder.save_run(other)
            if other.parent_id == run.id:
                # A fork from within the inherited history is equally a fork of the grandparent.
                within_inherited = (
                    other.forked_at is not None
                    and run.forked_at is not None
                    and other.forked_at <= run.forked_at
                )
                other.parent_id = run.parent_id if within_inherited else None
                self.recorder.save_run(other)
        used_versions = {entry.version for other in self for entry in other.code_versions}
        if unused_versions := {entry.version for entry in run.code_versions} - used_versions:
            with suppress(StorageError):
                self._store.code.delete(unused_versions)
        if run.sweep_id and not any(other.sweep_id == run.sweep_id for other in self):
            with suppress(StorageError):  # A sweep without runs is never listed.
                self._store.sweeps.delete(run.sweep_id)
