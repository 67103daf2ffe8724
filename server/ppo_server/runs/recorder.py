"""Writes runs' records and changes in batches, and publishes each only after it is stored.

While the disk is full or failing, unwritten data stays here and the write is retried.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ppo_server.errors import StorageError
from ppo_server.runs.feed import ChangeFeed
from ppo_server.runs.sparkline import compute_sparkline
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun
from pposcope.records import Record

BATCH_SECONDS = 0.015
RETRY_SECONDS = 1.0
SPARKLINE_INTERVAL_SECONDS = 1.0


class Recorder:
    def __init__(self, store: Store, feed: ChangeFeed) -> None:
        self.write_error: StorageError | None = None
        """Why the last write failed."""
        self.disk_listeners: list[Callable[[], None]] = []
        """Called when writes start or stop failing."""
        self.arrival_times: dict[str, float] = {}
        """When each run's last stored record reached the server, in seconds since the epoch."""
        self._store = store
        self._feed = feed
        self._loop = asyncio.get_running_loop()
        self._records: defaultdict[StoredRun, list[Record]] = defaultdict(list)
        self._checkpoints: defaultdict[StoredRun, list[tuple[Checkpoint, bytes | None]]] = (
            defaultdict(list)
        )
        self._changed_runs: set[StoredRun] = set()
        self._pending_arrival_times: dict[str, float] = {}
        self._sparkline_times: dict[str, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._flush_time = 0.0

    def add_record(self, run: StoredRun, record: Record) -> None:
        """Queues the run's next record. `run.update` advances once it is stored."""
        self._records[run].append(record)
        self._pending_arrival_times[run.id] = time.time()
        if self._timer is None:
            self._timer = self._loop.call_at(self._flush_time + BATCH_SECONDS, self.flush)

    def add_checkpoint(self, run: StoredRun, checkpoint: Checkpoint, detail: bytes | None) -> None:
        """Stores a checkpoint and, if given, the samples of its update."""
        self._checkpoints[run].append((checkpoint, detail))
        self.save_run(run)

    def save_run(self, run: StoredRun) -> None:
        """Stores a run that has been modified in memory: now, or once the disk has space."""
        self._changed_runs.add(run)
        self.flush()

    def commit(self, run: StoredRun, **fields: Any) -> None:
        """Sets fields of a run only if they can be stored now. Raises StorageError."""
        self.commit_many({run: fields})

    def commit_many(self, changes: Mapping[StoredRun, Mapping[str, Any]]) -> None:
        """Like `commit`, for several runs in one transaction."""
        self._flush()
        with self._store.transaction():
            for run, fields in changes.items():
                self._store.runs.save(replace(run, **fields))
        for run, fields in changes.items():
            for name, value in fields.items():
                setattr(run, name, value)
            self._feed.publish(run.id)

    def discard(self, run: StoredRun) -> None:
        """Drops the pending data of a deleted run."""
        self._records.pop(run, None)
        self._checkpoints.pop(run, None)
        self._changed_runs.discard(run)
        for times in (self._sparkline_times, self._pending_arrival_times, self.arrival_times):
            times.pop(run.id, None)

    def flush(self) -> None:
        with suppress(StorageError):
            self._flush()

    def close(self) -> None:
        self.flush()
        if self._timer:
            self._timer.cancel()

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._flush_time = None, self._loop.time()
        try:
            self._write_pending()
        except StorageError as error:
            self._timer = self._loop.call_later(RETRY_SECONDS, self.flush)
            self._set_write_error(error)
            raise
        self._set_write_error(None)
        for run, records in self._records.items():
            run.update, run.timesteps = records[-1].update, records[-1].timesteps
            run.metric_keys = sorted(set(run.metric_keys).union(*(r.scalars for r in records)))
            self.arrival_times[run.id] = self._pending_arrival_times.pop(run.id)
            self._feed.publish(run.id, progress_only=True)
        for run in self._changed_runs:
            self._feed.publish(run.id)
        self._records.clear()
        self._checkpoints.clear()
        self._changed_runs.clear()

    def _write_pending(self) -> None:
        with self._store.transaction():
            for run, records in self._records.items():
                self._store.records.append(run.id, records)
                sparkline_age = self._flush_time - self._sparkline_times.get(run.id, 0)
                if sparkline_age > SPARKLINE_INTERVAL_SECONDS:
                    self._update_sparkline(run)
            for run, checkpoints in self._checkpoints.items():
                self._store.runs.save(run)  # Pins `best_update` before checkpoints are thinned.
                for checkpoint, detail in checkpoints:
                    self._store.checkpoints.add(run.id, checkpoint)
                    if detail:
                        self._store.details.save(run.id, checkpoint.update, detail)
                self._update_sparkline(run)
            for run in self._changed_runs:
                if run.status == "failed" or not run.config:  # These end without a checkpoint.
                    self._update_sparkline(run)
                self._store.runs.save(run)

    def _update_sparkline(self, run: StoredRun) -> None:
        run.sparkline = compute_sparkline(self._store, run.id)
        self._sparkline_times[run.id] = self._flush_time

    def _set_write_error(self, error: StorageError | None) -> None:
        previous, self.write_error = self.write_error, error
        if type(error) is not type(previous):
            for listener in self.disk_listeners:
                listener()
