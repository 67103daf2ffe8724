"""The progress of the client's slow requests."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Event

from pydantic import TypeAdapter

from ppo_server.schemas.progress import Progress
from pposcope.connection import Connection, NoServerError, RefusedError

POLL_SECONDS = 0.25
_PROGRESS: TypeAdapter[Progress | None] = TypeAdapter(Progress | None)

ProgressListener = Callable[[Progress | None], None]

current_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


@contextmanager
def track_progress(listener: ProgressListener) -> Iterator[None]:
    """Reports the progress of each slow request in the block, such as a fork or an export.

    Args:
        listener: Called in another thread a few times a second, and then with None once the
            request is answered. Raising in it cancels the request, which raises the same error.
    """
    token = current_listener.set(listener)
    try:
        yield
    finally:
        current_listener.reset(token)


@contextmanager
def poll_progress(
    connection: Connection, request_id: str, listener: ProgressListener
) -> Iterator[None]:
    """Calls `listener` as in `track_progress`, for the request that the block sends."""
    path, is_answered = f"/requests/{request_id}", Event()

    def fetch_progress() -> Progress | None:
        with suppress(NoServerError, RefusedError):  # The tracked request reports the cause.
            return _PROGRESS.validate_json(connection.request("GET", path))
        return None

    def poll_until_answered() -> None:
        has_reported = False
        while not is_answered.wait(POLL_SECONDS):
            if progress := fetch_progress():
                has_reported = True
                try:
                    listener(progress)
                except BaseException:
                    connection.request("DELETE", path)
                    raise
        if has_reported:
            listener(None)

    with ThreadPoolExecutor(1) as executor:
        polling = executor.submit(poll_until_answered)
        try:
            yield
        finally:
            is_answered.set()
            polling.result()
