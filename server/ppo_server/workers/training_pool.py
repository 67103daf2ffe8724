"""Idle training workers. One is started ahead of need, because loading torch takes seconds."""

import asyncio
from collections.abc import Callable
from functools import partial

from ppo_server.workers import messages
from ppo_server.workers.launcher import Launcher, Worker

IDLE_TIMEOUT_SECONDS = 10.0


class TrainingWorkerPool:
    def __init__(self, launcher: Launcher, on_ready: Callable[[], None]) -> None:
        """`on_ready` is called when an idle worker has loaded, or has exited."""
        self._launcher = launcher
        self._on_ready = on_ready
        self._idle: list[Worker] = []
        """The most recently used is last."""
        self._idle_timers: dict[Worker, asyncio.TimerHandle] = {}
        self._startup_failed = False
        """A standby worker exited during start-up, so another would too."""

    def __len__(self) -> int:
        return len(self._idle)

    @property
    def core_count(self) -> int:
        """The cores that runs share: this machine's, or the cluster's."""
        return self._launcher.cores

    def ensure_standby(self) -> None:
        """Starts a worker if none is idle."""
        if not self._idle and not self._startup_failed and self._launcher.cores:
            worker = self._launcher.launch("training", ignore_report)
            worker.listener = partial(self._handle_first_report, worker)
            self._idle.append(worker)

    def acquire(self) -> Worker:
        """Returns an idle or a new worker. The caller sets its `listener` before it awaits."""
        self._startup_failed = False
        worker = (
            self._idle.pop() if self._idle else self._launcher.launch("training", ignore_report)
        )
        if timer := self._idle_timers.pop(worker, None):
            timer.cancel()
        return worker

    def release(self, worker: Worker) -> None:
        worker.listener = partial(self._handle_idle_report, worker)
        self._idle.append(worker)
        self._idle_timers[worker] = asyncio.get_running_loop().call_later(
            IDLE_TIMEOUT_SECONDS, self._kill_if_surplus, worker
        )

    def _kill_if_surplus(self, worker: Worker) -> None:
        del self._idle_timers[worker]
        if worker in self._idle and len(self._idle) > 1:
            self._idle.remove(worker)
            worker.kill()

    def _handle_first_report(self, worker: Worker, report: messages.Report) -> None:
        worker.listener = partial(self._handle_idle_report, worker)
        self._startup_failed = isinstance(report, messages.Exited)
        self._handle_idle_report(worker, report)

    def _handle_idle_report(self, worker: Worker, report: messages.Report) -> None:
        if isinstance(report, messages.Exited) and worker in self._idle:
            self._idle.remove(worker)
        self._on_ready()


def ignore_report(report: messages.Report) -> None:
    """The listener of a worker that has no owner."""
