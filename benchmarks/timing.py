"""Wall-clock timing of one call."""

import statistics
import time
from collections.abc import Callable

REPEAT_COUNT = 3


def time_median(work: Callable[[], object], repeat_count: int = REPEAT_COUNT) -> float:
    """Returns the median wall-clock seconds of a call of `work`."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        work()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)
