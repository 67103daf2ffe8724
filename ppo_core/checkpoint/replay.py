"""Replay to an update, verified by fingerprints: the mechanism of resume, forks and Inspect."""

from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

from ppo_core.errors import InexactReplayError
from ppo_core.progress import Phase, track_phase
from pposcope.records import Record


class Replayable(Protocol):
    updates: int
    inexact: str | None

    def update(self) -> Record: ...


TrainerType = TypeVar("TrainerType", bound=Replayable)


def replay_updates(
    trainer: TrainerType,
    fingerprints: Mapping[int, str],
    to_update: int,
    on_progress: Callable[[TrainerType], None] | None = None,
) -> None:
    """Advances `trainer` until it has completed `to_update`.

    Args:
        trainer: A trainer at or before `to_update`.
        fingerprints: The recorded fingerprint of each update to replay.
        to_update: The last update to replay.
        on_progress: Called after each verified update.

    Raises:
        InexactReplayError: The environments were not restored, or a fingerprint differs.
    """
    first_update = trainer.updates

    def read_phase() -> Phase:
        return Phase("replaying", trainer.updates - first_update, to_update - first_update)

    while trainer.updates < to_update:
        if trainer.inexact:
            raise InexactReplayError(trainer.inexact)
        with track_phase(read_phase):  # For each update, so that its age is the update's.
            record = trainer.update()
        if not fingerprints.get(record.update):
            if record.update == to_update:  # Otherwise a later fingerprint verifies it too.
                raise InexactReplayError(
                    f"The record of update {record.update} is damaged, so a replay to it cannot be"
                    " verified."
                )
        elif record.fingerprint != fingerprints[record.update]:
            raise InexactReplayError(
                f"Replaying update {record.update} produced different weights: the environment "
                "is not deterministic, or the code, the libraries or the processor have changed."
            )
        if on_progress:
            on_progress(trainer)
