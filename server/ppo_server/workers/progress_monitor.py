"""The thread that samples a worker's progress, and the description of its samples."""

from collections.abc import Callable
from pathlib import Path

from ppo_core.progress import Phase, PhaseName, sample_phases, start_progress_monitor
from ppo_server.schemas.progress import Progress

MIN_DETAILED_REPLAY_SECONDS = 1.0
"""The phases of a replayed update that is shorter change too fast to read."""

_TEMPLATES: dict[PhaseName, str] = {
    "restoring": "Restoring the environments: {done:,} of {total:,} steps",
    "replaying": "Replaying update {current:,} of {total:,}",
    "collecting": "Collecting: {done:,} of {total:,} steps",
    "optimizing": "Optimizing: {done:,} of {total:,} gradient steps",
    "evaluating": "Evaluating: episode {current:,} of {total:,}",
}
_UPDATE_SPANS = {"collecting": (0, 0.8), "optimizing": (0.8, 0.1), "evaluating": (0.9, 0.1)}
"""The nominal start and share of each phase in an update, so that a replay's bar only advances."""


def start_monitor(on_progress: Callable[[], None]) -> None:
    """Calls `on_progress` in a new thread, a few times a second while the main thread advances."""
    start_progress_monitor(on_progress, Path(__file__).parents[1])


def sample_progress() -> Progress | None:
    """Describes this process's outermost phase, and the phase within a slow replayed update."""
    samples = [(phase, seconds) for phase, seconds in sample_phases() if phase.total]
    if not samples:
        return None
    (outer, seconds), (inner, _) = samples[0], samples[-1]
    description, done = _describe_phase(outer), outer.done
    if outer.name == "replaying" and inner.name in _UPDATE_SPANS:
        start, share = _UPDATE_SPANS[inner.name]
        done += start + share * min(inner.done / inner.total, 1)
        if seconds >= MIN_DETAILED_REPLAY_SECONDS:
            description += f". {_describe_phase(inner)}"
    return Progress(phase=outer.name, description=description, fraction=min(done / outer.total, 1))


def _describe_phase(phase: Phase) -> str:
    done = min(int(phase.done), phase.total)  # A whole-episode rollout exceeds its total.
    current = min(done + 1, phase.total)
    return _TEMPLATES[phase.name].format(done=done, current=current, total=phase.total)
