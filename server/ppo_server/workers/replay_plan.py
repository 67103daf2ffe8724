"""How to get a run's trainer at one of its updates. The server plans; a worker follows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ppo_core.errors import CheckpointError, InexactReplayError
from ppo_core.spec.config import Config
from ppo_core.spec.journal import Journal
from ppo_server.errors import ConflictError, ImportMissingError, InexactRunError
from ppo_server.schemas.exactness import ReplayProgress

if TYPE_CHECKING:
    from ppo_core.trainer import Trainer


@dataclass(frozen=True)
class ReplayPlan:
    run_id: str
    config: Config
    journal: Journal
    update: int
    checkpoint: bytes | None
    """None starts from the untrained policy."""
    updates: range
    """Those after the checkpoint, through `update`."""
    fingerprints: dict[int, str]
    """Of every update from 1 if a replay from update 0 may replace an unusable checkpoint."""
    initial_checkpoint: bytes | None
    """Where that replay starts, if the run had a warm start."""
    training_time: float
    import_source: str | None

    def track_progress(self) -> Callable[[int], ReplayProgress]:
        """Returns a function from each replayed update to the progress of that one replay."""
        skipped_count = self.update

        def get_progress(update: int) -> ReplayProgress:
            nonlocal skipped_count
            skipped_count = min(skipped_count, update - 1)
            return ReplayProgress(done=update - skipped_count, total=self.update - skipped_count)

        return get_progress

    def load_policy(self, on_progress: Callable[["Trainer"], None] | None = None) -> "Trainer":
        """Like `load_trainer`, for a caller that does not train.

        Unless updates must be replayed, it steps no environment and starts no rollout worker.
        """
        return self.load_trainer(on_progress, will_train=False)

    def load_trainer(
        self, on_progress: Callable[["Trainer"], None] | None = None, will_train: bool = True
    ) -> "Trainer":
        """Replays to `update`, in a worker only. The caller closes the returned trainer.

        Args:
            on_progress: Called with the trainer after each replayed update.
            will_train: See `load_policy`.

        Raises:
            ImportMissingError: The run's environment is not registered.
            InexactRunError: The replay does not match the recorded fingerprints.
            ConflictError: The checkpoint cannot be loaded.
        """
        from ppo_core.envs.catalog import is_registered
        from ppo_core.trainer import Trainer

        if self.import_source and not is_registered(self.config.env):
            raise ImportMissingError(self.config.env, self.import_source)
        verified_update = self.update - len(self.updates)

        def handle_update(trainer: Trainer) -> None:
            nonlocal verified_update
            verified_update = max(verified_update, trainer.updates)
            if on_progress:
                on_progress(trainer)

        try:
            if will_train or self.updates:
                trainer = self._replay(handle_update)
            elif self.checkpoint:
                trainer = Trainer.from_bytes(self.checkpoint, restore_envs=False)
            else:
                trainer = Trainer(self.config.model_copy(update={"n_workers": 1}))
        except InexactReplayError as error:
            unverified = range(verified_update + 1, self.update + 1)
            raise InexactRunError(self.run_id, unverified, str(error)) from None
        except CheckpointError as error:
            raise ConflictError(f"The run's checkpoint cannot be loaded: {error}") from None
        trainer.training_time = self.training_time
        return trainer

    def _replay(self, on_progress: Callable[["Trainer"], None]) -> "Trainer":
        from ppo_core.checkpoint.trainer_state import read_checkpoint_info
        from ppo_core.trainer import Trainer
        from ppo_server.workers.user_code import reload_imports

        def replay_from(checkpoint: bytes | None, fingerprints: dict[int, str]) -> Trainer:
            return Trainer.from_replay(
                checkpoint,
                self.config,
                self.journal,
                fingerprints,
                self.update,
                on_progress,
                self.initial_checkpoint,
            )

        # The imports are reloaded because earlier work in this process may have changed state
        # that the environment keeps in a module or a class.
        if self.import_source and len(self.updates) == self.update:
            with suppress(InexactReplayError):
                return replay_from(self.checkpoint, self.fingerprints)
            reload_imports()
        has_all_fingerprints = len(self.fingerprints) == self.update > len(self.updates)
        info = self.checkpoint and has_all_fingerprints and read_checkpoint_info(self.checkpoint)
        if not (info and info.unrestorable_reason and info.has_exact_history):
            return replay_from(self.checkpoint, self.fingerprints)
        reload_imports()
        with suppress(InexactReplayError):
            return replay_from(self.initial_checkpoint, self.fingerprints)
        return replay_from(self.checkpoint, {n: self.fingerprints[n] for n in self.updates})
