"""Assigns workers to managed runs. Unthrottled runs share the cores; the rest wait in a queue."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf

from ppo_server.errors import InexactRunError, StorageError
from ppo_server.runs.managed.provenance import record_opening, record_replay, record_software
from ppo_server.runs.managed.replay_planner import build_replay_plan
from ppo_server.runs.managed.session import (
    ProgressChanged,
    ReplayMismatch,
    RunChanged,
    SessionEnded,
    SessionEvent,
    WorkerSession,
)
from ppo_server.runs.managed.state import ManagedRun
from ppo_server.runs.registry import RunRegistry
from ppo_server.schemas.runs import ACTIVE_STATUSES
from ppo_server.storage.store import Store
from ppo_server.workers import messages
from ppo_server.workers.launcher import Launcher
from ppo_server.workers.training_pool import TrainingWorkerPool

MAX_PACED_RUNS = 12
EXTRA_WORKERS = MAX_PACED_RUNS + 4
"""Processes beyond the core count, for paced, stepping and paused runs."""
PRIORITY_EXTRA_CORES = 2
"""By how many cores priority runs may oversubscribe: enough for a fork and its control."""
SHUTDOWN_TIMEOUT_SECONDS = 1.2

_logger = logging.getLogger(__name__)


class Scheduler:
    """Owns the worker sessions: it calls them, and acts on the events that they queue."""

    def __init__(
        self,
        store: Store,
        registry: RunRegistry,
        launcher: Launcher,
        on_replay_mismatch: Callable[[ManagedRun, InexactRunError], object],
    ) -> None:
        """`on_replay_mismatch` receives a run that could not be opened exactly, and the error."""
        self.pool = TrainingWorkerPool(launcher, self._handle_worker_ready)
        self.first_worker_ready = asyncio.Event()
        self._store = store
        self._feed = registry.feed
        self._recorder = registry.recorder
        self._launcher = launcher
        self._on_replay_mismatch = on_replay_mismatch
        self._loop = asyncio.get_running_loop()
        self._sessions: dict[ManagedRun, WorkerSession] = {}
        self._timers: dict[WorkerSession, asyncio.TimerHandle] = {}
        self._queue: dict[ManagedRun, bool] = {}
        """The active runs in scheduling order, and whether each has priority."""
        self._standby_enabled = False
        self._schedule_pending = False
        self._is_deferred = self._closed = False
        launcher.on_resize = self._handle_resize
        self._recorder.disk_listeners.append(self._handle_disk_change)

    def has_session(self, run: ManagedRun) -> bool:
        return run in self._sessions

    def get_open_session(self, run: ManagedRun) -> WorkerSession | None:
        """Returns the run's session, if its worker has the run loaded."""
        session = self._sessions.get(run)
        return session if session and session.opened and not session.closing else None

    def handle_change(self, run: ManagedRun) -> None:
        """Stores a run that has been added or modified, and acts on its new state."""
        self._save_and_enqueue(run)
        if session := self._sessions.get(run):
            self._advance(session)

    def release_stale_worker(self, run: ManagedRun) -> None:
        """Closes a paused run's session if its code was edited, so that resuming loads the edit."""
        session = self.get_open_session(run)
        if session and run.status == "paused" and session.has_stale_code:
            session.close()
            self._advance(session)

    def prioritize(self, run: ManagedRun) -> None:
        """Moves a run to the front, where it shares a core rather than wait for one."""
        if run in self._queue:
            self._queue = {run: True} | self._queue | {run: True}

    def remove(self, run: ManagedRun) -> None:
        self._queue.pop(run, None)
        if session := self._sessions.get(run):
            session.close()
            self._advance(session)
        self._request_schedule()

    @contextmanager
    def defer_scheduling(self) -> Iterator[None]:
        """Keeps runs queued within the block, so that no worker starts for them."""
        self._is_deferred = True
        try:
            yield
        finally:
            self._is_deferred = False
            self._request_schedule()

    def enable_standby(self) -> None:
        """From now on, keeps one idle worker loaded while a core is free."""
        self._standby_enabled = True
        self._request_schedule()

    async def close(self) -> None:
        """Checkpoints the runs that respond in time. Unfinished runs are stored as interrupted."""
        self._closed = True
        for run in list(self._queue):
            if run.status in ("queued", "running"):
                run.apply_command("pause")
                run.stored.interrupted = True
                self.handle_change(run)
        deadline = self._loop.time() + SHUTDOWN_TIMEOUT_SECONDS
        while self._loop.time() < deadline and not all(
            session.is_checkpointed for session in self._sessions.values()
        ):
            await asyncio.sleep(0.01)
        for session in list(self._sessions.values()):
            if session.opened and (run := session.run).progress:
                run.note_discarded_update("Shutdown")
                self._recorder.save_run(run.stored)
                _logger.warning("Run %s: %s", run.id, run.stored.notice)
            session.kill()
            self._advance(session)

    def _save_and_enqueue(self, run: ManagedRun) -> None:
        if run not in self._sessions and run.status in ACTIVE_STATUSES:
            at_pause_update = run.status == "pausing" and run.pause_update <= run.completed_update
            if at_pause_update or not run.remaining_updates:
                run.settle()
        self._recorder.save_run(run.stored)
        if run.status in ACTIVE_STATUSES:
            self._queue.setdefault(run, False)
        else:
            self._queue.pop(run, None)
        self._request_schedule()

    def _handle_report(self, session: WorkerSession, report: messages.Report) -> None:
        session.handle_report(report)
        if session.opened:
            self.first_worker_ready.set()
        self._advance(session)

    def _advance(self, session: WorkerSession) -> None:
        """Events are handled first, so that a checkpoint is stored before the run settles on it."""
        while True:
            while session.events:
                self._handle_event(session, session.events.popleft())
            session.advance(can_grant=not self._recorder.write_error)
            if not session.events:
                break
        if timer := self._timers.pop(session, None):
            timer.cancel()
        if session.wakeup_time < inf:
            self._timers[session] = self._loop.call_at(session.wakeup_time, self._advance, session)

    def _handle_event(self, session: WorkerSession, event: SessionEvent) -> None:
        run = session.run
        match event:
            case messages.Updated(record):
                self._recorder.add_record(run.stored, record)
            case messages.Saved(checkpoint, detail):
                self._recorder.add_checkpoint(run.stored, checkpoint, detail)
            case RunChanged():
                self._save_and_enqueue(run)
            case messages.Opened(inexact, _, code, _, software_versions):
                with suppress(StorageError):  # Then the version is recorded without its text.
                    self._store.code.add(code)
                record_replay(run.stored, session.plan.updates, None)
                record_opening(run.stored, session.plan.update, code.version, inexact)
                record_software(run.stored, software_versions)
                self._save_and_enqueue(run)
            case ProgressChanged():
                self._feed.publish(run.id, progress_only=True)
            case ReplayMismatch(error):
                self._on_replay_mismatch(run, error)
            case SessionEnded(worker_reusable):
                del self._sessions[run]
                if worker_reusable:
                    self.pool.release(session.worker)
                if run.status == "pausing" and run in self._queue:
                    self._save_and_enqueue(run)
                self._request_schedule()

    def _request_schedule(self) -> None:
        """Defers scheduling, so that a command to many runs is applied to all of them first."""
        if not self._schedule_pending:
            self._schedule_pending = True
            self._loop.call_soon(self._schedule)

    def _schedule(self) -> None:
        self._schedule_pending = False
        if self._closed or self._is_deferred:
            return
        if self._recorder.write_error or not self._launcher.cores:
            return
        running = [run for run in self._sessions if run.status == "running"]
        free_cores = self._launcher.cores - sum(map(self._count_cores, running))
        paced_count = sum(not self._count_cores(run) for run in running)
        queue_blocked = False
        for run, has_priority in list(self._queue.items()):
            if run.status == "pausing" and self._ensure_session(run):
                self._advance(self._sessions[run])
            elif run.status == "queued":
                cores = self._count_cores(run)
                available = free_cores + PRIORITY_EXTRA_CORES * has_priority
                if cores:
                    fits = not queue_blocked and cores <= available
                else:
                    fits = paced_count < MAX_PACED_RUNS
                if fits and self._ensure_session(run):
                    free_cores, paced_count = free_cores - cores, paced_count + (not cores)
                    run.stored.status = "running"
                    self.handle_change(run)
                elif cores:
                    queue_blocked = True  # Smaller runs behind it would starve it.
        all_opened = all(session.opened for session in self._sessions.values())
        if self._standby_enabled and free_cores > 0 and not queue_blocked and all_opened:
            self.pool.ensure_standby()

    def _count_cores(self, run: ManagedRun) -> int:
        cores = max(run.config.threads, run.config.n_workers)  # They are busy in turn.
        return 0 if run.stored.pace else min(cores, self._launcher.cores)

    def _ensure_session(self, run: ManagedRun) -> bool:
        """Returns whether the run has a usable session, after starting one if that is possible."""
        if run in self._sessions:
            return not self._sessions[run].closing
        if not self.pool and any(session.closing for session in self._sessions.values()):
            return False  # That worker is about to be free, and has torch loaded.
        if len(self._sessions) >= self._launcher.cores + EXTRA_WORKERS:
            paused = [item for item in self._sessions.values() if item.run.status == "paused"]
            for session in [item for item in paused if item.is_restorable] or paused[:1]:
                session.close()
                self._advance(session)
            return False
        self._recorder.flush()
        if self._recorder.write_error:
            return False
        plan = build_replay_plan(self._store, run, run.completed_update, will_train=True)
        session = self._sessions[run] = WorkerSession(run, plan, self.pool.acquire())
        session.worker.listener = partial(self._handle_report, session)
        return True

    def _handle_resize(self) -> None:
        """Queues the runs that no longer fit: one may restart before its node is listed as lost."""
        free_cores = self._launcher.cores
        for run in list(self._queue):
            if run.status == "running" and (cores := self._count_cores(run)):
                free_cores -= cores
                if free_cores < 0:
                    run.stored.status = "queued"
                    self.handle_change(run)
        self._request_schedule()

    def _handle_worker_ready(self) -> None:
        self.first_worker_ready.set()
        self._request_schedule()

    def _handle_disk_change(self) -> None:
        for run in {*self._queue, *self._sessions}:
            self._feed.publish(run.id)
        for session in self._sessions.values():
            self._loop.call_soon(self._advance, session)
        self._request_schedule()
