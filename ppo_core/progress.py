"""What this process is working on, for another thread to sample.

A long loop registers a function that reads a counter which the loop keeps anyway. So its
iterations cost nothing extra, and sampling cannot change a result.
"""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Literal, NamedTuple

SAMPLE_INTERVAL_SECONDS = 0.25
TIMEOUT_VARIABLE = "PPOSCOPE_WORKER_TIMEOUT"
DEFAULT_TIMEOUT_SECONDS = 120.0

PhaseName = Literal["restoring", "replaying", "collecting", "optimizing", "evaluating"]


class Phase(NamedTuple):
    name: PhaseName
    done: float
    total: int


_readers: dict[object, tuple[Callable[[], Phase | None], float]] = {}
"""Each open phase's reader and start time, the outermost first."""


@contextmanager
def track_phase(read_phase: Callable[[], Phase | None]) -> Iterator[None]:
    """Lists a phase in `sample_phases` during the block. Another thread calls `read_phase`."""
    key = object()
    _readers[key] = read_phase, time.monotonic()
    try:
        yield
    finally:
        del _readers[key]


def sample_phases() -> list[tuple[Phase, float]]:
    """Returns the open phases, the outermost first, each with the seconds since it began."""
    readers, now = _readers.copy().values(), time.monotonic()
    return [(phase, now - start_time) for read, start_time in readers if (phase := read())]


def get_stall_timeout() -> float:
    """Returns the seconds without progress after which a process counts as hung."""
    return float(os.environ.get(TIMEOUT_VARIABLE) or DEFAULT_TIMEOUT_SECONDS)


def describe_stall(timeout_seconds: float) -> str:
    """Returns the predicate of an error message about a hung process."""
    return (
        f"made no progress for {timeout_seconds:g} seconds. If one call to the environment can "
        f"take longer, set the environment variable {TIMEOUT_VARIABLE} to more seconds"
    )


def start_progress_monitor(
    on_progress: Callable[[], None], *directories: Path
) -> Callable[[], None]:
    """Calls `on_progress` after each interval in which the main thread progressed.

    Progress is a new call out of this project's code, such as one step of an environment, or a
    newly imported module. A loop inside one call is not progress.

    Args:
        on_progress: Called in a new thread.
        *directories: Of the packages that count as this project's code, besides `ppo_core`.

    Returns:
        A function that ends the thread, and so releases the frames and their objects that it holds.
    """
    prefixes = tuple(f"{path}{os.sep}" for path in (Path(__file__).parent, *directories))
    stopped = threading.Event()

    def monitor_progress() -> None:
        previous_state = None
        while not stopped.wait(SAMPLE_INTERVAL_SECONDS):
            # The reference keeps the frame alive, so that a later call cannot have its identity.
            state = _find_current_call(prefixes), len(sys.modules), [p for p, _ in sample_phases()]
            if state != previous_state:
                on_progress()
            previous_state = state

    def stop_monitor() -> None:
        stopped.set()
        thread.join()

    thread = threading.Thread(target=monitor_progress, daemon=True)
    thread.start()
    return stop_monitor


def _find_current_call(prefixes: tuple[str, ...]) -> FrameType | None:
    """Returns the frame that the main thread's innermost frame under `prefixes` has called."""
    callee = None
    for frame, _ in traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0]):
        if frame.f_code.co_filename.startswith(prefixes):
            return callee or frame
        callee = frame
    return None
