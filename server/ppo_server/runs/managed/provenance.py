"""Per-update knowledge about a run: which code trained it, and what a replay cannot reproduce."""

from collections.abc import Iterable, Iterator, Mapping

from ppo_server.schemas.code import CodeEntry
from ppo_server.schemas.exactness import InexactRange
from ppo_server.storage.stored_run import StoredRun

MAX_MISMATCH_RANGES = 50


def record_opening(run: StoredRun, update: int, version: str, inexact_reason: str | None) -> None:
    """Records how a worker opened `run` to train on from `update`.

    Args:
        run: It is modified, and not stored.
        update: The last completed update.
        version: The code that the worker loaded.
        inexact_reason: Why the environments were not restored, if they were not.
    """
    # An earlier opening at the same update trained nothing, so this one replaces it.
    entries = [entry for entry in run.code_versions if entry.from_update <= update]
    run.inexact_ranges = [span for span in run.inexact_ranges if span.first_update <= update]
    if not entries or entries[-1].version != version:
        if entries:
            run.notice = (
                f"The environment's code has changed: version {version} replaces "
                f"{entries[-1].version} from update {update + 1}."
            )
        entries.append(CodeEntry(from_update=update + 1, version=version))
    run.code_versions = entries
    if inexact_reason:
        run.inexact_ranges.append(
            InexactRange(
                first_update=update + 1,
                last_update=update + 1,
                cause="state_not_restored",
                reason=inexact_reason,
            )
        )


def record_software(run: StoredRun, versions: Mapping[str, str]) -> None:
    """Adds the versions that a worker has loaded to those that have trained `run`."""
    run.software_versions = run.software_versions | {
        name: list(dict.fromkeys([*run.software_versions.get(name, ()), version]))
        for name, version in versions.items()
    }


def record_replay(run: StoredRun, updates: range, failure_reason: str | None) -> bool:
    """Records whether a replay reproduced `updates`. Returns whether `run` was modified."""
    if not updates:
        return False
    permanent = [span for span in run.inexact_ranges if span.is_permanent]
    mismatches = list(_subtract((s for s in run.inexact_ranges if not s.is_permanent), updates))
    if failure_reason and not find_permanent_range(run, updates[:1]):
        mismatches.append(
            InexactRange(
                first_update=updates[0],
                last_update=updates[-1],
                cause="replay_mismatch",
                reason=failure_reason,
            )
        )
    previous = run.inexact_ranges
    ranges = permanent + mismatches[-MAX_MISMATCH_RANGES:]
    run.inexact_ranges = sorted(ranges, key=lambda span: span.first_update)
    return run.inexact_ranges != previous


def find_permanent_range(run: StoredRun, updates: range) -> InexactRange | None:
    """Returns a range that rules out replaying `updates`, whatever has been tried before."""
    overlapping = (
        span
        for span in run.inexact_ranges
        if max(span.first_update, updates.start) <= min(span.last_update, updates.stop - 1)
    )
    return next((span for span in overlapping if span.is_permanent), None)


def inherit_provenance(fork: StoredRun, parent: StoredRun, at: int) -> None:
    """Failed replays are not inherited, so that inspecting `parent` has no effect on `fork`."""
    fork.software_versions = parent.software_versions
    fork.code_versions = [e for e in parent.code_versions if e.from_update <= max(at, 1)]
    fork.inexact_ranges = [
        span.model_copy(update={"last_update": min(span.last_update, at)})
        for span in parent.inexact_ranges
        if span.is_permanent and span.first_update <= at
    ]


def _subtract(ranges: Iterable[InexactRange], updates: range) -> Iterator[InexactRange]:
    for span in ranges:
        if span.first_update < updates.start:
            yield span.model_copy(update={"last_update": min(span.last_update, updates.start - 1)})
        if span.last_update >= updates.stop:
            yield span.model_copy(update={"first_update": max(span.first_update, updates.stop)})
