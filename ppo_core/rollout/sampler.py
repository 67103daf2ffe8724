"""Steps environments with the agent's actions, and records what happened."""

from collections.abc import Iterable, Sequence, Sized
from typing import NamedTuple, Protocol

import numpy as np
import torch

from ppo_core.agent import Agent
from ppo_core.envs.factory import Env
from ppo_core.envs.vector import EnvGroup, EpisodeEnd, VectorEnv
from ppo_core.envs.vector_factory import create_vector_env
from ppo_core.progress import Phase, track_phase
from ppo_core.rollout.noise import NoiseSource
from ppo_core.rollout.trajectories import (
    Trajectories,
    TrajectoryStore,
    check_finite,
    update_normalizer,
)
from ppo_core.spec.config import Config
from ppo_core.spec.journal import EnvChanges
from pposcope.task_metrics import TaskMetrics

_OVERRUN_CHUNK_STEPS = 16
"""The chunk size after `n_steps`, while a whole-episode estimator finishes its episodes."""


class SamplingResult(NamedTuple):
    """What a rollout needs besides its trajectories. Arrays have one row for each environment."""

    initial_lengths: np.ndarray
    """Of the episodes under way when the rollout began."""
    step_counts: np.ndarray
    last_observations: np.ndarray
    episode_ends: list[EpisodeEnd]
    """By step index, then by environment index."""
    statistics: list[tuple[np.ndarray, np.ndarray]]
    """The normalizer's shift and scale for each value of `Trajectories.chunk_indices`."""


class Sampler(Protocol):
    """Where a run's environments are stepped."""

    recurrent_states: np.ndarray
    """The live state of each environment's current episode, of shape (n_envs, state_size)."""

    @property
    def envs(self) -> EnvGroup: ...

    def create_envs(self, first_env: Env, env_changes: EnvChanges, seed: int) -> None:
        """Replaces `envs`, which must be closed. The arguments are those of `create_vector_env`."""

    def sample_steps(self, rng: np.random.Generator, store: TrajectoryStore) -> SamplingResult:
        """Writes one rollout's steps to `store`, and updates the observation normalizer.

        Args:
            rng: The source of the actions' noise.
            store: Receives the steps.

        Raises:
            DivergedError: An observation or a reward is not finite.
        """

    def close(self) -> None: ...


class LocalSampler:
    """Implements `Sampler` in this process, with `config.n_envs` copies."""

    envs: VectorEnv

    def __init__(self, config: Config, agent: Agent, task_metrics: TaskMetrics) -> None:
        self._config, self._agent, self._task_metrics = config, agent, task_metrics
        self._current_chunk: tuple[int, Sized] = 0, ()
        """Its first step's index, and a list that has an entry for each of its steps so far."""

    def create_envs(self, first_env: Env, env_changes: EnvChanges, seed: int) -> None:
        self.envs = envs = create_vector_env(
            self._config, env_changes, first_env, seed, self._task_metrics
        )
        self._policy_step = self._agent.compile_policy_step(envs.observations, envs.action_masks)
        self.recurrent_states = self._policy_step.states

    @torch.no_grad()
    def sample_steps(self, rng: np.random.Generator, store: TrajectoryStore) -> SamplingResult:
        self._current_chunk = 0, ()
        with self.envs.activate(), track_phase(self._read_phase):
            initial_lengths = self.envs.begin_rollout()
            self.recurrent_states[initial_lengths == 0] = 0
            step_counts = np.full(self._config.n_envs, self._config.n_steps)
            result = SamplingResult(
                initial_lengths, step_counts, self.envs.observations.numpy(), [], []
            )
            self._collect_chunks(rng, store, result)
        return result

    def close(self) -> None:
        self.envs.close()

    def _read_phase(self) -> Phase:
        first_step_index, steps = self._current_chunk
        step_count = (first_step_index + len(steps)) * self._config.n_envs
        return Phase("collecting", step_count, self._config.rollout_steps)

    def _collect_chunks(
        self, rng: np.random.Generator, store: TrajectoryStore, result: SamplingResult
    ) -> None:
        config, normalizer = self._config, self._agent.normalizer
        n_envs, n_steps = config.n_envs, config.n_steps
        episode_ends, statistics = result.episode_ends, result.statistics
        suspend_from = n_steps - 1 if config.needs_whole_episodes else n_steps
        unfinished_count = n_envs if config.needs_whole_episodes else 0
        noise_source = NoiseSource(config, self._agent.model.noise_layout, rng)
        start = 0
        # The normalizer is constant within a chunk, so each action is evaluated on its real input.
        while start < n_steps or unfinished_count:
            remaining = n_steps - start if start < n_steps else _OVERRUN_CHUNK_STEPS
            row_count = min(normalizer.update_interval, store.max_chunk_rows)
            stop = start + int(max(1, min(remaining, row_count / n_envs)))
            previous_end_count = len(episode_ends)
            noise = noise_source.sample_chunk(range(start, stop))
            with store.open_chunk(start, stop) as chunk:
                self._collect_chunk(chunk, noise, start, suspend_from, episode_ends)
                chunk.chunk_indices[:] = len(statistics)
            if normalizer.is_running:
                statistics.append(
                    (normalizer.shift.numpy().copy(), normalizer.scale.numpy().copy())
                )
                if start < n_steps:  # Later, suspended copies would repeat one observation.
                    update_normalizer(self._agent, chunk.observations)
            for end in episode_ends[previous_end_count:]:
                if end.step_index >= suspend_from:
                    unfinished_count -= 1
                    result.step_counts[end.env_index] = end.step_index + 1
            start = stop

    def _collect_chunk(
        self,
        chunk: Trajectories,
        noise: Iterable[np.ndarray],
        first_step_index: int,
        suspend_from: int,
        episode_ends: list[EpisodeEnd],
    ) -> None:
        """Fills `chunk`, whose first axis is time."""
        observations, actions = chunk.observations, chunk.actions
        rewards: list[Sequence[float] | np.ndarray] = []
        self._current_chunk = first_step_index, rewards
        current_observations = self.envs.observations.numpy()
        current_noise, current_actions = self._policy_step.noise, self._policy_step.actions
        current_masks = self._policy_step.action_masks if self._agent.mask_size else None
        is_recurrent, storage = self._config.is_recurrent, self._agent.observation_codec.storage
        run_policy, step_envs = self._policy_step.run, self.envs.step
        try:
            for offset, step_noise in enumerate(noise):
                index, end_count = first_step_index + offset, len(episode_ends)
                if storage.is_packed:
                    storage.pack_rows(current_observations, observations[offset])
                else:
                    observations[offset] = current_observations
                if current_masks is not None:
                    chunk.action_masks[offset] = current_masks
                current_noise[...] = step_noise
                run_policy()
                actions[offset] = current_actions
                rewards.append(
                    step_envs(current_actions, index, episode_ends, index >= suspend_from)
                )
                if is_recurrent:
                    chunk.states[offset] = self.recurrent_states
                    self.recurrent_states[:] = self._policy_step.next_states
                    self.recurrent_states[[end.env_index for end in episode_ends[end_count:]]] = 0
        finally:
            # Also if the environment raised: a NaN observation causes a NaN action.
            for segment in storage.split_segments(observations):
                check_finite(segment, "an observation")
        chunk.rewards[:] = rewards
        check_finite(chunk.rewards, "a reward")
