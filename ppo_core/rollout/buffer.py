"""The samples of one rollout."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Rollout:
    """One entry per step: the first environment's steps in order, then the second's, and so on."""

    observations: np.ndarray
    """Flattened and not normalized. Images stay uint8, in the layout of `RowStorage`."""
    actions: NDArray[np.float32]
    """As sampled; `ActionCodec.decode` gives what the environment received."""
    action_masks: NDArray[np.bool_]
    """True where an action was legal. It has no columns if the run uses no masks."""
    raw_rewards: NDArray[np.float64]
    rewards: NDArray[np.float64]
    """As used for learning: normalized if `normalize_rewards` is set."""
    values: NDArray[np.float32]
    """Zeros for a method without a critic."""
    next_values: NDArray[np.float32]
    """V of the observation that the step led to, even where the episode was then reset."""
    log_probs: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    ends: NDArray[np.bool_]
    """Terminated, truncated, or an environment's last step in the rollout."""
    env_indices: NDArray[np.int64]
    episode_steps: NDArray[np.int64]
    """The step's index in its episode."""

    def __len__(self) -> int:
        return len(self.rewards)
