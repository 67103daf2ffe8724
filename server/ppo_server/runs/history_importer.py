"""Creates imported runs, and keeps their records equal to what a client reads from their logs."""

import asyncio

from ppo_core.errors import Problem, SettingsError
from ppo_server.errors import UnsupportedCommandError
from ppo_server.runs.registry import RunRegistry
from ppo_server.schemas.history import MAX_KEYS, HistoryBatch, ImportRequest
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun

CLIENT_TIMEOUT_SECONDS = 120
"""A running import that sends nothing for this long has lost its client."""


class HistoryImporter:
    def __init__(self, store: Store, registry: RunRegistry) -> None:
        self._store = store
        self._registry = registry
        self._timeouts: dict[str, asyncio.TimerHandle] = {}

    def open_run(self, request: ImportRequest) -> StoredRun:
        """Returns the run of `request.source_id`, with the request's settings and project."""
        run = next((run for run in self._registry if run.source_id == request.source_id), None)
        if run is None:
            # Until its last batch arrives, its history is incomplete.
            run = StoredRun(
                driver="imported",
                status="stopped",
                name=request.name.strip(),
                project=request.project,
                source_id=request.source_id,
                external_settings=request.settings,
            )
            self._registry.add([run])
        settings, project = run.external_settings | request.settings, request.project or run.project
        if (settings, project) != (run.external_settings, run.project):
            self._registry.recorder.commit(run, external_settings=settings, project=project)
        return run

    def merge_batch(self, run_id: str, batch: HistoryBatch) -> int:
        """Stores a batch atomically, and returns the number of updates added or replaced.

        Raises:
            UnsupportedCommandError: The run is not an imported one.
            SettingsError: The batch is malformed, or does not continue the stored updates.
        """
        run = self._registry[run_id]
        if run.driver != "imported":
            raise UnsupportedCommandError(run.driver, "import")
        history, records = batch.decode(), self._store.records
        if batch.after > run.update:
            message = f"must be at most {run.update}, the run's last update."
            raise SettingsError(Problem("after", message))
        if batch.after and len(history):
            [previous] = records.read(run.id, batch.after - 1, 1)
            if history.timesteps[0] < previous.timesteps:
                raise SettingsError(Problem("timesteps", f"must be at least {previous.timesteps}."))

        with self._store.transaction():
            is_last = batch.status is not None
            equal_count = self._store.histories.merge(run.id, batch.after, history, is_last)
            metric_keys = records.read_metric_keys(run.id)
            if len(metric_keys) > MAX_KEYS:
                message = f"can have at most {MAX_KEYS} keys in a run."
                raise SettingsError(Problem("columns", message, "limit_exceeded"))
        written_count = len(history) - equal_count
        if (written_count or is_last) and batch.after + equal_count < run.update:
            run.revision += 1
        run.update, run.timesteps = records.get_position(run.id)
        run.metric_keys = metric_keys
        if batch.status:
            run.status = batch.status
            self._registry.recorder.save_run(run)
        else:
            self._registry.feed.publish(run.id, progress_only=True)
        self._restart_timeout(run)
        return written_count

    def _restart_timeout(self, run: StoredRun) -> None:
        if timeout := self._timeouts.pop(run.id, None):
            timeout.cancel()
        if run.status == "running":
            loop = asyncio.get_running_loop()
            self._timeouts[run.id] = loop.call_later(CLIENT_TIMEOUT_SECONDS, self._stop_run, run)

    def _stop_run(self, run: StoredRun) -> None:
        del self._timeouts[run.id]
        if run.id in self._registry:
            run.status = "stopped"
            self._registry.recorder.save_run(run)
