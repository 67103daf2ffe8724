"""Starts worker processes, sends them requests, and detects those that die or hang."""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress
from functools import partial
from io import BufferedReader
from queue import SimpleQueue
from typing import IO, Any, cast

from ppo_core.errors import WorkerError, describe_exit
from ppo_core.progress import (
    SAMPLE_INTERVAL_SECONDS,
    Phase,
    describe_stall,
    get_stall_timeout,
    track_phase,
)
from ppo_core.rollout.workers.messages import Event, Heartbeat, Reply, Request, write_message

_START_TIMEOUT_SECONDS = 600.0
_EXIT_TIMEOUT_SECONDS = 6.0
_PIPE_BYTES = 2**18

_EventHandler = Callable[[Any], None]


class _Worker:
    """A process, and the thread that sends it requests one at a time."""

    def __init__(self, index: int) -> None:
        self._name = f"Rollout worker {index}"
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            "OMP_NUM_THREADS": "1",
            "SDL_NO_SIGNAL_HANDLERS": "1",
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "ppo_core.rollout.workers"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            pipesize=_PIPE_BYTES,
        )
        self._stdin = cast(IO[bytes], self._process.stdin)
        self._stdout = cast(BufferedReader, self._process.stdout)
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._timeout_cause: str | None = None
        self._failure: str | None = None
        self.idle_seconds = 0.0
        self.phase: Phase | None = None
        """Of the current request, as last reported."""
        self._thread = threading.Thread(target=self._run_jobs, name=self._name, daemon=True)
        self._thread.start()

    def submit_request(self, request: Request, handle_event: _EventHandler) -> Future[Any]:
        future: Future[Any] = Future()
        self.idle_seconds, self.phase = 0.0, None
        self._jobs.put(partial(self._resolve_future, future, request, handle_event))
        return future

    def _run_jobs(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # Its handler refers to a rollout.
        with suppress(OSError), self._stdin:
            write_message(self._stdin, None)  # A forked process may hold the pipe open.

    def _resolve_future(
        self, future: Future[Any], request: Request, handle_event: _EventHandler
    ) -> None:
        try:
            future.set_result(self._exchange_messages(request, handle_event))
        except BaseException as error:
            future.set_exception(error)

    def _exchange_messages(self, request: Request, handle_event: _EventHandler) -> Any:
        if self._failure:
            raise WorkerError(self._failure)
        with suppress(OSError):  # Reading finds the cause.
            write_message(self._stdin, request)
        while not isinstance(message := self._read_message(), Reply):
            if isinstance(message, Event):
                handle_event(message.payload)
            elif isinstance(message, Heartbeat):
                self.phase = message.phase or self.phase
        self.phase = self.phase and self.phase._replace(done=self.phase.total)
        if message.error:
            raise message.error
        return message.result

    def _read_message(self) -> object:
        if self._stdout.peek(1).startswith(pickle.PROTO):
            with suppress(EOFError, pickle.UnpicklingError):
                message = pickle.load(self._stdout)
                self.idle_seconds = 0.0
                return message
        self.wait_for_exit()
        stack = self._stdout.read().decode(errors="replace").strip()
        cause = self._timeout_cause or describe_exit(self._process.returncode)
        self._failure = f"{self._name} {cause}."
        error = WorkerError(self._failure)
        if stack:
            error.add_note(stack)
        raise error

    def terminate_on_timeout(self, timeout_seconds: float) -> None:
        self._timeout_cause = describe_stall(timeout_seconds)
        self._process.terminate()
        self.wait_for_exit()

    def wait_for_exit(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.wait()

    def request_exit(self, is_busy: bool) -> None:
        self._jobs.put(None)
        if is_busy:
            self._process.terminate()

    def release_resources(self) -> None:
        self.wait_for_exit()
        if self._thread is not threading.current_thread():  # A finalizer runs in any thread.
            self._thread.join(_EXIT_TIMEOUT_SECONDS)
        if not self._thread.is_alive():
            self._stdout.close()


class WorkerPool:
    """Processes that end on `close`, on garbage collection, or when this process ends."""

    def __init__(self, worker_count: int) -> None:
        self._timeout_seconds = get_stall_timeout()
        self._workers: list[_Worker] = []
        self._pending: dict[_Worker, Future[Any]] = {}
        self.close = weakref.finalize(self, _stop_workers, self._workers, self._pending)
        self._workers.extend(map(_Worker, range(worker_count)))
        self._has_started = False

    def call_or_close(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """For a call after whose failure there may be no trainer to close."""
        try:
            return self.call_workers(method, arguments)
        except BaseException:
            self.close()
            raise

    def call_workers(
        self,
        method: str,
        arguments: Sequence[tuple[Any, ...]],
        handle_event: Callable[[int, Any], None] = lambda *_: None,
    ) -> list[Any]:
        """Calls `method` in the first `len(arguments)` workers at once, and returns the results.

        Args:
            method: As in `Request`.
            arguments: For each worker.
            handle_event: Takes a worker's index and an event's payload, in that worker's thread.

        Raises:
            WorkerError: A worker died or hung. An exception in a worker is raised as itself.
        """
        if not self.close.alive:
            raise RuntimeError("The trainer is closed, and so are its rollout workers.")
        futures = {
            worker: worker.submit_request(Request(method, each), partial(handle_event, index))
            for index, (worker, each) in enumerate(zip(self._workers, arguments, strict=False))
        }
        self._pending.update(futures)
        with track_phase(partial(_sum_phases, futures)):
            return self._wait_for_results(futures)

    def _wait_for_results(self, futures: dict[_Worker, Future[Any]]) -> list[Any]:
        timeout = max(self._timeout_seconds, 0 if self._has_started else _START_TIMEOUT_SECONDS)
        self._has_started = True
        while True:
            done, not_done = wait(futures.values(), SAMPLE_INTERVAL_SECONDS, FIRST_EXCEPTION)
            results = [future.result() for future in futures.values() if future in done]
            if not not_done:
                return results
            for worker in (worker for worker, future in futures.items() if future in not_done):
                # Counted in polls, so that the time for which this process was suspended is not.
                worker.idle_seconds += SAMPLE_INTERVAL_SECONDS
                if worker.idle_seconds > timeout:
                    worker.terminate_on_timeout(timeout)


def _sum_phases(workers: Iterable[_Worker]) -> Phase | None:
    if not (phases := [phase for worker in workers if (phase := worker.phase)]):
        return None
    return Phase(phases[0].name, sum(p.done for p in phases), sum(p.total for p in phases))


def _stop_workers(workers: list[_Worker], pending: dict[_Worker, Future[Any]]) -> None:
    for worker in workers:
        worker.request_exit(worker in pending and not pending[worker].done())
    for worker in workers:
        worker.release_resources()
