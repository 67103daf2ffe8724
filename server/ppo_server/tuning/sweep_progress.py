"""How far a sweep is. All of it follows from its runs, so there is no state to lose."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ppo_server.analysis.series import SeriesReader
from ppo_server.schemas.runs import ACTIVE_STATUSES, ENDED_STATUSES, Run
from ppo_server.schemas.sweeps import Sweep
from ppo_server.storage.stored_run import StoredRun
from ppo_server.storage.sweep_repository import StoredSweep


@dataclass(frozen=True)
class _RunProgress:
    """A run's own share of the sweep: a fork's inherited past is no part of it."""

    run: Run
    steps: float
    seconds: float
    steps_left: float


def describe_sweep(
    series: SeriesReader,
    sweep: StoredSweep,
    members: Sequence[StoredRun],
    get_run: Callable[[str], Run],
) -> Sweep:
    """Calls `get_run`, which is slow for thousands of runs, only if the sweep has not ended."""
    # An inexact run that continued as a fork is represented by that fork, also a member.
    runs = [run for run in members if not run.continued_as]
    has_ended = all(run.status in ENDED_STATUSES for run in runs)
    progress = [] if has_ended else [_measure_progress(series, get_run(run.id)) for run in runs]
    counts = Counter([item.run.status for item in progress] or [run.status for run in runs])
    active = any(counts[status] for status in ACTIVE_STATUSES)
    remaining_steps = sum(item.steps_left for item in progress)
    total_steps = sum(item.steps + _get_remaining_steps(item.run) for item in progress)
    return Sweep(
        id=sweep.id,
        name=sweep.name,
        status="running" if active else "paused" if counts["paused"] else "ended",
        run_ids=[run.id for run in runs],
        counts=counts,
        progress=1 - remaining_steps / total_steps if total_steps else 1,
        seconds_left=_estimate_seconds_left(progress)
        if counts["running"] or counts["queued"]
        else None,
        update_progress=next(filter(None, (item.run.progress for item in progress)), None),
    )


def _get_remaining_steps(run: Run) -> float:
    return max((run.current["total_timesteps"] or 0) - run.timesteps, 0)


def _measure_progress(series: SeriesReader, run: Run) -> _RunProgress:
    steps, seconds = (
        series.get_position(run, axis, run.update)
        - series.get_position(run, axis, run.forked_at or 0)
        for axis in ("timesteps", "training_time")
    )
    return _RunProgress(
        run, steps, seconds, 0 if run.status in ENDED_STATUSES else _get_remaining_steps(run)
    )


def _estimate_seconds_left(progress: Sequence[_RunProgress]) -> float | None:
    """At the speed so far, with as many runs at a time as there are now."""
    if not (steps := sum(item.steps for item in progress)):
        return None
    seconds_per_step = sum(item.seconds for item in progress) / steps

    def estimate_duration(item: _RunProgress) -> float:
        paced = 1 / (item.run.pace * item.run.get_config().rollout_steps) if item.run.pace else 0
        return item.steps_left * max(seconds_per_step, paced)

    durations = [estimate_duration(item) for item in progress if item.run.status in ACTIVE_STATUSES]
    concurrency = max(sum(item.run.status == "running" for item in progress), 1)
    return max(sum(durations) / concurrency, *durations)
