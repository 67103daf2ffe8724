"""The progress and the cancellation of any request that waits for a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from starlette.requests import Request

from ppo_server.errors import RequestCancelledError
from ppo_server.schemas.progress import REQUEST_ID_HEADER, Progress
from ppo_server.workers.job_pool import JobWorkerPool


@dataclass
class _PendingRequest:
    connection: Request
    progress: Progress | None = None
    is_cancelled: bool = False

    async def handle_progress(self, progress: Progress | None) -> None:
        self.progress = progress
        if self.is_cancelled or await self.connection.is_disconnected():
            raise RequestCancelledError("The request was cancelled.")


class PendingRequests:
    """Requests by the id that their client chose. An unknown id is one that has been answered."""

    def __init__(self, jobs: JobWorkerPool) -> None:
        self._jobs = jobs
        self._requests: dict[str, _PendingRequest] = {}

    @contextmanager
    def track_request(self, connection: Request) -> Iterator[None]:
        """Observes the current task's jobs, and cancels them if the client disconnects."""
        request, request_id = _PendingRequest(connection), connection.headers.get(REQUEST_ID_HEADER)
        if request_id:
            self._requests[request_id] = request
        try:
            with self._jobs.observe_jobs(request.handle_progress):
                yield
        finally:
            self._requests.pop(request_id or "", None)

    def get_progress(self, request_id: str) -> Progress | None:
        return request.progress if (request := self._requests.get(request_id)) else None

    def cancel_request(self, request_id: str) -> None:
        if request := self._requests.get(request_id):
            request.is_cancelled = True
