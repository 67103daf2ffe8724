"""One run on one worker: the protocol of grants and reports.

A session calls nothing but its worker, and sets no timer. The scheduler passes it reports, calls
`advance` after any change and at `wakeup_time`, and drains its `events`.
"""

import asyncio
import time
from collections import deque
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Literal

from ppo_server.errors import InexactRunError
from ppo_server.runs.managed.pacing import Pacer
from ppo_server.runs.managed.state import ManagedRun
from ppo_server.schemas.progress import Progress
from ppo_server.schemas.runs import ACTIVE_STATUSES, ENDED_STATUSES
from ppo_server.workers import messages
from ppo_server.workers.file_changes import is_any_modified
from ppo_server.workers.launcher import Worker
from ppo_server.workers.replay_plan import ReplayPlan
from ppo_server.workers.training_pool import ignore_report

_Timeout = Literal["idle", "stop", "close"]
TIMEOUT_SECONDS: dict[_Timeout, float] = {
    "idle": 15.0,  # How long a run that is not training keeps its process.
    "stop": 1.5,  # How long a stop waits for the update in progress.
    "close": 1.5,  # How long a worker may take to close its environments.
}


@dataclass(frozen=True)
class RunChanged:
    """The session has modified the run's stored fields."""


@dataclass(frozen=True)
class ReplayMismatch:
    """Opening the run did not reproduce its records."""

    error: InexactRunError


@dataclass(frozen=True)
class ProgressChanged:
    """The session has modified the run's `progress`."""


@dataclass(frozen=True)
class SessionEnded:
    worker_reusable: bool


SessionEvent = (
    messages.Opened
    | messages.Updated
    | messages.Saved
    | RunChanged
    | ReplayMismatch
    | ProgressChanged
    | SessionEnded
)


class WorkerSession:
    def __init__(self, run: ManagedRun, plan: ReplayPlan, worker: Worker) -> None:
        """Tells `worker` to open `run` by following `plan`."""
        self.run = run
        self.worker = worker
        self.events: deque[SessionEvent] = deque()
        self.plan = plan
        self.opened = False
        self.is_restorable = True
        """False if reopening the run would need a replay from update 0, so it keeps its worker."""
        self.closing = False
        self.ended = False
        self._loop = asyncio.get_running_loop()
        self._start_time = time.time()
        self._source_paths: list[Path] = []
        self._pacer = Pacer()
        self._sent_journal = plan.journal
        self._saved_update = self._save_requested_update = run.completed_update
        self._next_grant_time = inf
        self._timeout: _Timeout | None = None
        self._deadline = inf
        self._detail_requests: deque[asyncio.Future[bytes | None]] = deque()
        self._checkpoint_requests: deque[asyncio.Future[int | None]] = deque()
        worker.send(messages.Open(plan))

    @property
    def wakeup_time(self) -> float:
        """The event loop time at which `advance` is next due; infinite if it is not."""
        return inf if self.ended else min(self._next_grant_time, self._deadline)

    @property
    def is_checkpointed(self) -> bool:
        """Whether a checkpoint covers every granted update."""
        return self._saved_update == self.run.granted_update

    @property
    def has_stale_code(self) -> bool:
        """Whether a file of the environment's code was modified since the worker loaded it."""
        return is_any_modified(self._source_paths, self._start_time)

    def advance(self, can_grant: bool) -> None:
        """Sends the worker what the run's state calls for, and enforces timeouts. Idempotent.

        Args:
            can_grant: False while new records cannot be stored.
        """
        run = self.run
        self._next_grant_time = inf
        if not self.closing:
            update_count = run.remaining_updates if run.status in ("running", "pausing") else 0
            if run.status == "pausing":
                update_count = min(update_count, run.pause_update - run.completed_update)
            if not update_count and run.granted_update == run.completed_update:
                self._checkpoint_and_settle()
            elif update_count and can_grant and self.opened:
                self._grant(run.completed_update + update_count)
            if self.opened and run.granted_update == run.completed_update:
                self._set_progress(None)
        if not self.ended:
            self._enforce_timeout()

    def handle_report(self, report: messages.Report) -> None:
        run = self.run
        match report:
            case messages.Detail(data):
                self._detail_requests.popleft().set_result(data)
            case messages.Ready() if self.closing:
                self._end(worker_reusable=True)
            case _ if self.closing:
                if isinstance(report, messages.Failed | messages.Rejected | messages.Exited):
                    self.kill()
            case messages.Updated():
                self._handle_update(report)
            case messages.Saved(checkpoint, _, request):
                self.events.append(report)
                if request and request.with_detail:
                    self._saved_update = checkpoint.update
                    self.is_restorable &= report.is_restorable
                elif request:
                    self._checkpoint_requests.popleft().set_result(checkpoint.update)
            case messages.Heartbeat(progress):
                self._set_progress(progress)
            case messages.Opened():
                self.opened, run.progress = True, None
                self.is_restorable, self._source_paths = report.is_restorable, report.source_paths
                self.events.append(report)
            case messages.Failed() | messages.Rejected() | messages.Exited():
                self._handle_failure(report)
                self.kill()
                self.events.append(RunChanged())

    async def request_checkpoint(self) -> int | None:
        """Returns the update of a new checkpoint of all granted updates; None if it ends first."""
        future: asyncio.Future[int | None] = self._loop.create_future()
        self._checkpoint_requests.append(future)
        self.worker.send(messages.Save(with_detail=False))
        return await asyncio.shield(future)

    async def request_detail(self) -> bytes | None:
        """Returns the samples of the last completed update; None if the session ends first."""
        future: asyncio.Future[bytes | None] = self._loop.create_future()
        self._detail_requests.append(future)
        self.worker.send(messages.SendDetail())
        return await asyncio.shield(future)

    def close(self) -> None:
        """Frees the worker for another run, or kills it if it is busy."""
        if self.closing:
            return
        if not self.opened or self.run.granted_update > self.run.completed_update:
            self.kill()
        else:
            self.closing = True
            self.worker.send(messages.Close())

    def kill(self) -> None:
        if not self.ended:
            self.worker.kill()
            self._end(worker_reusable=False)

    def _set_progress(self, progress: Progress | None) -> None:
        if progress != self.run.progress:
            self.run.progress = progress
            self.events.append(ProgressChanged())

    def _grant(self, last_update: int) -> None:
        run = self.run
        pace = run.stored.pace if run.status == "running" else None
        # Rollouts of unknown length could overrun the budget if they were granted ahead.
        window = 1 if pace or run.config.needs_whole_episodes else self._pacer.window
        through = run.limit_grant(min(last_update, run.completed_update + window))
        if through <= run.granted_update:
            return
        now = self._loop.time()
        if pace and (delay := self._pacer.try_acquire(pace, now)):
            self._next_grant_time = now + delay
            return
        journal = run.stored.journal
        kept_count = journal.count_shared(self._sent_journal)
        self._sent_journal, run.granted_update = journal, through
        self.worker.send(
            messages.Grant(through, kept_count, journal[kept_count:], run.completed_update)
        )

    def _handle_update(self, report: messages.Updated) -> None:
        """Fields are set before any event is handled, so they are stored with the record."""
        run, record = self.run, report.record
        run.completed_update, run.completed_timesteps = record.update, record.timesteps
        self._pacer.observe_update(report.seconds)
        if report.seconds < messages.SLOW_UPDATE_SECONDS:  # Else the next update replaces it.
            self._set_progress(None)
        self.events.append(report)
        if report.best_checkpoint:
            run.stored.best_update = record.update
            self.events.append(messages.Saved(report.best_checkpoint, None, None, True))
        if report.stop_reason:
            run.stop_early(report.stop_reason)
        if report.stop_reason or report.backend != run.stored.backend:
            run.stored.backend = report.backend
            self.events.append(RunChanged())

    def _checkpoint_and_settle(self) -> None:
        run = self.run
        if self._save_requested_update < run.completed_update:
            self._save_requested_update = run.completed_update
            self.worker.send(messages.Save(with_detail=True))
        if not self.is_checkpointed:
            return
        if run.status == "pausing" or (run.status in ACTIVE_STATUSES and not run.remaining_updates):
            run.settle()
            self.events.append(RunChanged())
        if run.status in ENDED_STATUSES:
            self.close()

    def _enforce_timeout(self) -> None:
        run, now = self.run, self._loop.time()
        timeout: _Timeout | None = None
        if self.closing:
            timeout = "close"
        elif run.status == "pausing" and run.status_after_pause == "stopped":
            timeout = "stop"
        elif run.status in ("paused", "queued") and self.is_restorable:
            timeout = "idle"
        if timeout != self._timeout:
            self._timeout = timeout
            self._deadline = now + TIMEOUT_SECONDS[timeout] if timeout else inf
        if now < self._deadline:
            return
        if timeout == "stop" and run.granted_update > run.completed_update:
            run.note_discarded_update("Stop")
        if timeout == "idle":
            self.close()
        else:
            self.kill()
        if timeout == "stop":
            run.settle()
            self.events.append(RunChanged())

    def _handle_failure(self, report: messages.Report) -> None:
        run = self.run
        match report:
            case messages.Rejected(InexactRunError() as mismatch):
                self.events.append(ReplayMismatch(mismatch))
            case messages.Rejected(error):
                run.fail(str(error))
            case messages.Failed(error, traceback, diverged):
                run.fail(error, traceback, diverged)
            case messages.Exited(_, output, True) if run.status in ("running", "pausing"):
                if run.status == "running":
                    run.stored.status = "queued"
                if report.out_of_memory:
                    run.count_out_of_memory(output)
            case messages.Exited(cause, output, False) if run.status in ("running", "pausing"):
                run.fail(f"The run's process {cause}.", output or None)

    def _end(self, worker_reusable: bool) -> None:
        self.closing = self.ended = True
        self._set_progress(None)
        self.worker.listener = ignore_report
        self.run.granted_update = self.run.completed_update
        for requests in (self._detail_requests, self._checkpoint_requests):
            while requests:
                requests.pop().set_result(None)
        self.events.append(SessionEnded(worker_reusable))
