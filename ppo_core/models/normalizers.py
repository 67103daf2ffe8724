"""Running normalisation of observations and rewards, with Stable-Baselines3's constants."""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ppo_core.algorithm.scan import scan_forward

_CLIP_LIMIT = 10.0
_EPSILON = 1e-8


class RunningMoments:
    """The mean and variance of all rows so far (Chan, Golub and LeVeque's pairwise update)."""

    def __init__(self, size: int) -> None:
        self.count = np.zeros(1)
        self.mean = np.zeros(size)
        self.variance = np.ones(size)

    def add_rows(self, rows: np.ndarray) -> None:
        """Includes `rows`, of shape (row_count, size)."""
        self.count += len(rows)
        weight = len(rows) / self.count
        delta = rows.mean(axis=0, dtype=np.float64) - self.mean
        self.mean += weight * delta
        self.variance *= 1 - weight
        self.variance += weight * (rows.var(axis=0, dtype=np.float64) + (1 - weight) * delta**2)

    @property
    def std(self) -> NDArray[np.float64]:
        return np.sqrt(self.variance + _EPSILON)

    def get_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Returns the live arrays, by their names in a checkpoint."""
        arrays = {"count": self.count, "mean": self.mean, "variance": self.variance}
        return {f"{prefix}.{name}": array for name, array in arrays.items()}


class ObservationNormalizer:
    """Changes only in `update_statistics`, so acting and evaluating leave it unchanged.

    Args:
        fixed_scales: The divisor of each column when `is_running` is false.
        is_running: Standardise by the running mean and standard deviation.
        is_scaled: If false, `fixed_scales` are all 1 and the division is skipped.
    """

    def __init__(
        self, fixed_scales: NDArray[np.float64], is_running: bool, is_scaled: bool
    ) -> None:
        self.is_running = is_running
        self.moments = RunningMoments(len(fixed_scales))
        self.shift = torch.zeros(len(fixed_scales), dtype=torch.float32)
        self.scale = torch.tensor(fixed_scales, dtype=torch.float32)
        self._has_fixed_scales = is_scaled

    def __call__(self, observations: Tensor) -> Tensor:
        """Returns the networks' float32 inputs for raw `observations`, one in each row."""
        if self.is_running:
            return standardize_observations(observations, self.shift, self.scale)
        return self.apply_fixed_scales(observations)

    def apply_fixed_scales(self, rows: Tensor) -> Tensor:
        """Returns float32 inputs for raw `rows`; or `rows`, if they are already standardised."""
        is_scaled = self._has_fixed_scales and not self.is_running
        if not is_scaled:
            return rows.float()
        # Converting bytes makes a copy, so dividing in place saves a second large allocation.
        return rows / self.scale if rows.dtype == torch.float32 else rows.float().div_(self.scale)

    def map_tensors(self, transform: Callable[[Tensor], Tensor]) -> Self:
        """Returns a copy that reads `transform(shift)` and `transform(scale)`."""
        result = copy(self)
        result.shift, result.scale = transform(self.shift), transform(self.scale)
        return result

    def update_statistics(self, observations: np.ndarray) -> None:
        """Includes raw `observations`, of shape (count, size), in the running statistics."""
        self.moments.add_rows(observations)
        self.shift.numpy()[:] = self.moments.mean
        self.scale.numpy()[:] = self.moments.std

    @property
    def update_interval(self) -> float:
        """Observations between updates of the statistics. It grows as they converge."""
        return float(self.moments.count[0]) / 8 if self.is_running else np.inf

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Returns the live arrays, by their names in a checkpoint."""
        return self.moments.get_arrays("observations") | {
            "observations.shift": self.shift.numpy(),
            "observations.scale": self.scale.numpy(),
        }


def standardize_observations(observations: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """clip((observations - shift) / scale, -10, 10)."""
    return torch.clamp((observations.float() - shift) / scale, -_CLIP_LIMIT, _CLIP_LIMIT)


class RewardNormalizer:
    """Divides rewards by the running standard deviation of the discounted return."""

    def __init__(self, n_envs: int) -> None:
        self.moments = RunningMoments(1)
        self._returns = np.zeros(n_envs)

    def normalize_rewards(
        self, rewards: np.ndarray, dones: np.ndarray, step_counts: np.ndarray, gamma: float
    ) -> NDArray[np.float64]:
        """Updates the statistics with one rollout, and returns its normalized rewards.

        Args:
            rewards: `step_counts[0]` steps of the first environment, then the second's, and so on.
            dones: Whether each step ended its episode.
            step_counts: Shape (n_envs,).
            gamma: The discount factor.
        """
        last_indices = np.cumsum(step_counts) - 1
        first_indices = last_indices - step_counts + 1
        terms, decays = rewards.copy(), np.where(np.roll(dones, 1), 0.0, gamma)
        terms[first_indices] += gamma * self._returns
        decays[first_indices] = 0
        returns = scan_forward(torch.tensor(terms), torch.tensor(decays)).numpy()
        self._returns[:] = returns[last_indices] * ~dones[last_indices]
        self.moments.add_rows(returns[:, None])
        return np.asarray(np.clip(rewards / self.moments.std, -_CLIP_LIMIT, _CLIP_LIMIT))

    def reset_returns(self) -> None:
        """Call when the current episodes are dropped."""
        self._returns[:] = 0

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Returns the live arrays, by their names in a checkpoint."""
        return self.moments.get_arrays("rewards") | {"rewards.returns": self._returns}
