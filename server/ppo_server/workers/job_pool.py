"""The pool of job workers. Jobs do not count against the cores that runs share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from typing import Any
from weakref import WeakValueDictionary

from ppo_core.progress import SAMPLE_INTERVAL_SECONDS, describe_stall
from ppo_server.errors import InexactRunError, JobError
from ppo_server.schemas.progress import Progress
from ppo_server.workers import messages
from ppo_server.workers.jobs.base import Job, ProgressT, ResultT
from ppo_server.workers.launcher import Launcher

MAX_JOBS_PER_QUEUE = 4
"""At once, for each `Job.queue_key`, and for the jobs that have none."""
MAX_KEYED_JOBS = 12
BUSY_WAIT_SECONDS = 0.3
"""Most jobs are short, so waiting this long for a busy worker is faster than starting another."""
CANCEL_TIMEOUT_SECONDS = 2.0
IDLE_TIMEOUT_SECONDS = 60.0

JobObserver = Callable[[Progress | None], Awaitable[None]]

_WAITING = Progress(phase="waiting", description="Waiting for other jobs to finish")


class _JobWorker:
    def __init__(self, launcher: Launcher) -> None:
        self.reports: asyncio.Queue[messages.Report] = asyncio.Queue()
        self.process = launcher.launch("job", self.reports.put_nowait)
        self.idle_since = 0.0

    async def wait_for_result(
        self, on_report: Callable[[messages.Report], None], timeout_seconds: float | None
    ) -> messages.Report:
        """`on_report` receives the earlier reports, each of which restarts the timeout."""
        while True:
            async with asyncio.timeout(timeout_seconds):
                report = await self.reports.get()
            if not isinstance(report, messages.JobProgress | messages.Heartbeat):
                return report
            on_report(report)


class JobWorkerPool:
    def __init__(self, launcher: Launcher) -> None:
        self.on_inexact: Callable[[InexactRunError], None] | None = None
        """Called when a job finds that a run does not replay exactly."""
        self._launcher = launcher
        self._queues = WeakValueDictionary[str | None, asyncio.Semaphore]()
        self._keyed_slots = asyncio.Semaphore(MAX_KEYED_JOBS)
        self._observers: dict[asyncio.Task[Any] | None, JobObserver] = {}
        self._idle: list[_JobWorker] = []
        self._released = asyncio.Event()
        self._primary: _JobWorker | None = None
        """The worker with no idle timeout. Others are started while it is busy."""
        self._cancellations: set[asyncio.Task[None]] = set()

    @property
    def core_count(self) -> int:
        """The cores that runs share."""
        return self._launcher.cores

    @contextmanager
    def observe_jobs(self, observer: JobObserver) -> Iterator[None]:
        """Reports the progress of each job that the current task runs in the block.

        Args:
            observer: Awaited a few times a second, and when the job ends. If it raises, the job
                is cancelled, and `run` raises that error.
        """
        task = asyncio.current_task()
        self._observers[task] = observer
        try:
            yield
        finally:
            del self._observers[task]

    async def run(
        self, job: Job[ResultT, ProgressT], on_progress: Callable[[ProgressT], None] | None = None
    ) -> ResultT:
        """Runs a job in a worker process. Cancelling the awaiting task cancels the job.

        Args:
            job: It is pickled to the worker.
            on_progress: Receives each value that the job reports.

        Raises:
            JobError: The job raised, stopped making progress or crashed its process.
            SettingsError, RequestError: The job raised one; it is passed on unchanged.
        """
        observer, progress = self._observers.get(asyncio.current_task()), _WAITING

        def handle_report(report: messages.Report) -> None:
            nonlocal progress
            if isinstance(report, messages.JobProgress) and on_progress:
                on_progress(report.value)
            elif isinstance(report, messages.Heartbeat):
                loading = Progress(phase="loading", description=job.description or "")
                progress = report.progress or loading

        task = asyncio.create_task(self._run_job(job, handle_report))
        try:
            while observer and not task.done():
                await asyncio.wait([task], timeout=SAMPLE_INTERVAL_SECONDS)
                await observer(progress if job.description else None)
            return await task
        finally:
            task.cancel()

    @asynccontextmanager
    async def _hold_slot(self, queue_key: str | None) -> AsyncIterator[None]:
        queue = self._queues.setdefault(queue_key, asyncio.Semaphore(MAX_JOBS_PER_QUEUE))
        async with queue, self._keyed_slots if queue_key else nullcontext():
            yield

    async def _run_job(
        self, job: Job[ResultT, Any], on_report: Callable[[messages.Report], None]
    ) -> ResultT:
        async with self._hold_slot(job.queue_key):
            on_report(messages.Heartbeat(None))
            worker = await self._acquire()
            worker.process.send(messages.RunJob(job))
            try:
                report = await worker.wait_for_result(on_report, job.timeout_seconds)
            except TimeoutError:
                self._discard(worker)
                raise JobError(f"The environment {describe_stall(job.timeout_seconds)}.") from None
            except BaseException:
                task = asyncio.create_task(self._cancel(worker))
                self._cancellations.add(task)
                task.add_done_callback(self._cancellations.discard)
                raise
        self._release(worker, report)
        match report:
            case messages.JobResult():
                result: ResultT = report.value
                return result
            case messages.Rejected(error):
                if isinstance(error, InexactRunError) and self.on_inexact:
                    self.on_inexact(error)
                raise error
            case messages.Failed(_, traceback):
                raise JobError(traceback.rstrip())
        assert isinstance(report, messages.Exited)
        raise JobError(f"The environment's process {report.cause}.\n{report.output}".rstrip())

    async def _acquire(self) -> _JobWorker:
        with suppress(TimeoutError):
            async with asyncio.timeout(BUSY_WAIT_SECONDS):
                while self._primary and not self._idle:
                    self._released.clear()
                    await self._released.wait()
        for worker in list(self._idle):
            if not worker.reports.empty():  # It exited while idle.
                self._discard(worker)
        if not self._idle:
            self._idle.append(_JobWorker(self._launcher))
        worker = self._primary if self._primary and self._primary in self._idle else self._idle[-1]
        self._idle.remove(worker)
        self._primary = self._primary or worker
        return worker

    async def _cancel(self, worker: _JobWorker) -> None:
        worker.process.send(messages.CancelJob())
        try:
            async with asyncio.timeout(CANCEL_TIMEOUT_SECONDS):
                self._release(worker, await worker.wait_for_result(lambda _: None, None))
        except TimeoutError:
            self._discard(worker)

    def _release(self, worker: _JobWorker, last_report: messages.Report) -> None:
        if isinstance(last_report, messages.Exited):
            self._discard(worker)
            return
        loop = asyncio.get_running_loop()
        self._idle.append(worker)
        self._released.set()
        worker.idle_since = loop.time()
        loop.call_later(IDLE_TIMEOUT_SECONDS, self._discard_if_idle, worker, worker.idle_since)

    def _discard_if_idle(self, worker: _JobWorker, idle_since: float) -> None:
        if worker in self._idle and worker is not self._primary and worker.idle_since == idle_since:
            self._discard(worker)

    def _discard(self, worker: _JobWorker) -> None:
        worker.process.kill()
        if worker in self._idle:
            self._idle.remove(worker)
        if worker is self._primary:
            self._primary = None
