"""The raw steps of a rollout, and where a sampler writes them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from ppo_core.agent import Agent
from ppo_core.errors import DivergedError

_CHUNK_VALUE_COUNT = 2**20
_MIN_CHUNK_ROWS = 64


class Trajectories(NamedTuple):
    """Arrays whose first two axes are the environment and time; in a chunk, time comes first."""

    observations: np.ndarray
    action_masks: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    chunk_indices: np.ndarray


def allocate_trajectories(agent: Agent, shape: tuple[int, int]) -> Trajectories:
    storage = agent.observation_codec.storage
    return Trajectories(
        np.zeros((*shape, storage.width), storage.dtype),
        np.ones((*shape, agent.mask_size), bool),
        np.zeros((*shape, agent.model.state_size), np.float32),
        np.zeros((*shape, agent.action_layout.action_size), np.float32),
        np.zeros(shape),
        np.zeros(shape, np.intp),
    )


class TrajectoryStore(Protocol):
    max_chunk_rows: float
    """The most samples in a chunk of more than one step."""

    def open_chunk(self, start: int, stop: int) -> AbstractContextManager[Trajectories]:
        """Yields the arrays to fill with the steps from `start` to `stop`."""


class TrajectoryBuffer:
    """A `TrajectoryStore` that holds one whole rollout, and grows past `n_steps` on demand."""

    max_chunk_rows = np.inf

    def __init__(self, agent: Agent, n_envs: int, n_steps: int) -> None:
        self._arrays = allocate_trajectories(agent, (n_envs, n_steps))

    @contextmanager
    def open_chunk(self, start: int, stop: int) -> Iterator[Trajectories]:
        if stop > self._arrays.rewards.shape[1]:
            self._arrays = Trajectories(*(_grow(array, 2 * stop) for array in self._arrays))
        yield Trajectories(*(array[:, start:stop].swapaxes(0, 1) for array in self._arrays))

    def flatten_steps(self, step_counts: np.ndarray) -> Iterator[np.ndarray]:
        """Yields each array with every environment's first `step_counts` steps concatenated."""
        is_filled = np.arange(self._arrays.rewards.shape[1]) < step_counts[:, None]
        is_full = is_filled.all()
        for array in self._arrays:
            yield array.reshape(is_filled.size, *array.shape[2:]) if is_full else array[is_filled]


def _grow(array: np.ndarray, capacity: int) -> np.ndarray:
    grown = np.zeros((len(array), capacity, *array.shape[2:]), array.dtype)
    grown[:, : array.shape[1]] = array
    return grown


def compute_chunk_rows(agent: Agent) -> int:
    """Returns the number of samples whose observations take a few megabytes."""
    return max(_MIN_CHUNK_ROWS, _CHUNK_VALUE_COUNT // agent.observation_codec.size)


def update_normalizer(agent: Agent, observations: np.ndarray) -> None:
    """Takes stored `observations`, of shape (steps, n_envs, width), in blocks to bound memory."""
    step_count = max(1, compute_chunk_rows(agent) // observations.shape[1])
    for start in range(0, len(observations), step_count):
        rows = agent.observation_codec.storage.unpack_rows(observations[start : start + step_count])
        agent.normalizer.update_statistics(rows.reshape(-1, rows.shape[2]))


def check_finite(array: np.ndarray, description: str) -> None:
    for extreme in (array.min(), array.max()):  # NaN propagates, and nothing is allocated.
        if not np.isfinite(extreme):
            raise DivergedError(f"The environment returned {description} with {extreme} in it.")
