"""A rollout's normalized observations, computed on demand so that observations are stored once."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ppo_core.envs.row_storage import RowStorage
from ppo_core.models.normalizers import standardize_observations

_BLOCK_VALUE_COUNT = 2**20


class NormalizerHistory(NamedTuple):
    """The running statistics that were in effect during each chunk of a rollout."""

    shifts: np.ndarray
    """Shape (chunk_count, observation_size), like `scales`."""
    scales: np.ndarray
    chunk_indices: np.ndarray
    """For each sample."""


class NetworkInputs:
    """A rollout's observations under the running statistics that the policy acted with.

    Fixed scales are applied within each step instead, so that images are moved as bytes.

    Args:
        observations: Raw, with a row for each sample.
        storage: The layout of those rows.
        states: The recurrent state before each step, of shape (sample_count, state_size).
        history: None if there are no running statistics.
    """

    def __init__(
        self,
        observations: np.ndarray,
        storage: RowStorage,
        states: np.ndarray,
        history: NormalizerHistory | None,
    ) -> None:
        self._observations, self._storage = observations, storage
        self.states = states
        self._history = history

    def get_block_size(self, row_multiple: int) -> int:
        """Returns a multiple of `row_multiple` rows that takes a few megabytes as float32."""
        value_count = row_multiple * self._observations.shape[1]
        return row_multiple * max(1, _BLOCK_VALUE_COUNT // value_count)

    def gather_rows(self, indices: np.ndarray) -> Tensor:
        """Returns the rows of the samples at `indices`."""
        stored = self._observations.take(indices, axis=0)
        observations = torch.from_numpy(self._storage.unpack_rows(stored))
        if self._history is None:
            return observations
        chunk_indices = self._history.chunk_indices[indices]
        shift, scale = (
            torch.from_numpy(statistic.take(chunk_indices, axis=0))
            for statistic in (self._history.shifts, self._history.scales)
        )
        return standardize_observations(observations, shift, scale)
