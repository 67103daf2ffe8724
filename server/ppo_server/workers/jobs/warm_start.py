"""The job that creates the initial checkpoints of warm-started runs."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ppo_core.spec.config import Config
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.workers.jobs.base import Job, JobContext

if TYPE_CHECKING:
    from ppo_core.trainer import Trainer


class WeightSource(Protocol):
    """Anything picklable that can produce a trainer in a job worker, such as a ReplayPlan."""

    def load_policy(self) -> "Trainer":
        """Returns an open trainer that holds the weights and normalizers."""


@dataclass(frozen=True)
class CreateWarmStarts(Job[list[Checkpoint], None]):
    """Returns a checkpoint at update 0 for each config. Raises SettingsError for a mismatch."""

    source: WeightSource
    configs: Sequence[Config]

    description = "Loading the initial weights"

    @property
    def queue_key(self) -> str:
        return self.configs[0].env

    def run(self, context: JobContext[None]) -> list[Checkpoint]:
        from ppo_core.trainer import Trainer

        checkpoints = []
        with closing(self.source.load_policy()) as source:
            for config in self.configs:
                with closing(Trainer(config)) as trainer:
                    trainer.warm_start(source)
                    checkpoints.append(Checkpoint(0, 0.0, trainer.to_bytes()))
        return checkpoints
