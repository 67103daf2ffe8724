"""An uploaded policy as the source of a warm start."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ppo_core.spec.config import Config
from ppo_server.schemas.policy_upload import PolicyDescription

if TYPE_CHECKING:
    from ppo_core.trainer import Trainer


@dataclass(frozen=True)
class UploadedWeights:
    """A `WeightSource`. `config` has the policy's network settings, and the environment."""

    config: Config
    description: PolicyDescription
    weights: bytes

    def load_policy(self) -> "Trainer":
        from ppo_core.trainer import Trainer
        from ppo_server.workers.handlers.sb3_policy import load_sb3_policy

        config = self.config.model_copy(update={"n_workers": 1})
        with ExitStack() as on_failure:
            trainer = on_failure.enter_context(closing(Trainer(config)))
            load_sb3_policy(trainer, self.description, self.weights)
            on_failure.pop_all()
        return trainer
