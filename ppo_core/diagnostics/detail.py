"""The samples and the optimization history of one update, for inspecting it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppo_core.optimization.history import MINIBATCH_STATISTICS, OptimizationHistory
from ppo_core.rollout.buffer import Rollout
from ppo_core.spec.config import Config


@dataclass(frozen=True)
class MinibatchDetail:
    epoch: int
    """From 1."""
    indices: NDArray[np.int64]
    log_probs: NDArray[np.float32]
    objective: float


@dataclass(frozen=True)
class UpdateDetail:
    update: int
    settings: Config
    """As applied: schedules are numbers, and `kl_coef` is the adapted one."""
    rollout: Rollout
    history: OptimizationHistory
    observation_sizes: dict[str, int] | None = None
    """For an attached script, whose spaces are unknown here: each part's name and full size."""

    @property
    def nbytes(self) -> int:
        """The size of its arrays."""
        arrays = *vars(self.rollout).values(), *vars(self.history).values()
        return sum(array.nbytes for array in arrays)

    @property
    def minibatches(self) -> list[MinibatchDetail]:
        history = self.history
        stops = np.cumsum(history.minibatch_sizes).tolist()
        objectives = history.statistics[:, MINIBATCH_STATISTICS.index("objective")]
        return [
            MinibatchDetail(
                start // len(self.rollout) + 1,
                history.indices[start:stop],
                history.log_probs[start:stop],
                float(objective),
            )
            for start, stop, objective in zip([0, *stops], stops, objectives, strict=False)
        ]
