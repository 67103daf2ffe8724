"""Turns a sampler's raw steps into a rollout, with log-probabilities and values."""

from typing import NamedTuple

import numpy as np
import torch

from ppo_core.agent import Agent
from ppo_core.models.normalizers import RewardNormalizer
from ppo_core.rollout.buffer import Rollout
from ppo_core.rollout.evaluator import RolloutEvaluator
from ppo_core.rollout.inputs import NetworkInputs, NormalizerHistory
from ppo_core.rollout.sampler import Sampler
from ppo_core.rollout.trajectories import TrajectoryBuffer, check_finite
from ppo_core.spec.config import Config
from pposcope.records import Episodes


class CollectionResult(NamedTuple):
    rollout: Rollout
    inputs: NetworkInputs
    episodes: Episodes
    scalars: dict[str, float]
    """Metrics that only the collector can measure."""


class RolloutCollector:
    def __init__(
        self, config: Config, agent: Agent, sampler: Sampler, reward_normalizer: RewardNormalizer
    ) -> None:
        self._config, self._agent, self._sampler = config, agent, sampler
        self._reward_normalizer = reward_normalizer
        self._evaluator = RolloutEvaluator(agent, config.rollout_steps)

    @torch.no_grad()
    def collect_rollout(self, rng: np.random.Generator, gamma: float) -> CollectionResult:
        """Collects one rollout with the agent's current parameters.

        Args:
            rng: The source of the actions' noise.
            gamma: The discount factor, for reward normalisation.

        Raises:
            DivergedError: An observation or a reward is not finite.
        """
        buffer = TrajectoryBuffer(self._agent, self._config.n_envs, self._config.n_steps)
        initial_lengths, step_counts, last_observations, episode_ends, statistics = (
            self._sampler.sample_steps(rng, buffer)
        )
        observations, action_masks, states, actions, raw_rewards, chunk_indices = (
            buffer.flatten_steps(step_counts)
        )
        history = None
        if statistics:
            shifts, scales = map(np.array, zip(*statistics, strict=True))
            history = NormalizerHistory(shifts, scales, chunk_indices)
        inputs = NetworkInputs(observations, self._agent.observation_codec.storage, states, history)
        last_indices = np.cumsum(step_counts) - 1
        first_indices = last_indices - step_counts + 1

        end_indices = np.array(
            [first_indices[end.env_index] + end.step_index for end in episode_ends], np.int64
        )
        terminated, truncated = np.zeros((2, len(actions)), bool)
        terminated[end_indices] = [end.terminated for end in episode_ends]
        truncated[end_indices] = [end.truncated for end in episode_ends]
        dones = terminated | truncated
        ends = dones.copy()
        ends[last_indices] = True

        log_probs, values, observation_rms = self._evaluator.evaluate_actions(
            inputs, action_masks, actions
        )
        next_values = np.roll(values, -1)
        next_values[last_indices] = self._predict_values(
            last_observations, self._sampler.recurrent_states
        )
        if episode_ends:
            is_terminal = terminated[end_indices]
            final_observations = np.array([end.final_observation for end in episode_ends])
            final_observations[is_terminal] = 0  # Unused, so it may be non-finite.
            final_states = self._compute_next_states(inputs, end_indices)
            next_values[end_indices] = (
                self._predict_values(final_observations, final_states) * ~is_terminal
            )

        rewards = raw_rewards
        if self._config.normalize_rewards:
            rewards = self._reward_normalizer.normalize_rewards(rewards, dones, step_counts, gamma)
        rollout = Rollout(
            observations=observations,
            actions=actions,
            action_masks=action_masks,
            raw_rewards=raw_rewards,
            rewards=rewards,
            values=values,
            next_values=next_values,
            log_probs=log_probs,
            terminated=terminated,
            truncated=truncated,
            ends=ends,
            env_indices=np.repeat(np.arange(len(step_counts)), step_counts),
            episode_steps=_compute_episode_steps(ends, first_indices, initial_lengths),
        )
        episodes = Episodes(
            [end.episode_return for end in episode_ends],
            [end.episode_length for end in episode_ends],
        )
        return CollectionResult(rollout, inputs, episodes, {"observation_rms": observation_rms})

    def _predict_values(self, observations: np.ndarray, states: np.ndarray) -> np.ndarray:
        check_finite(observations, "an observation")
        inputs = self._agent.normalizer(torch.tensor(observations)), torch.tensor(states)
        values: torch.Tensor = self._agent.model(*(x.to(self._agent.device) for x in inputs))[1]
        return values.cpu().numpy()

    def _compute_next_states(self, inputs: NetworkInputs, indices: np.ndarray) -> np.ndarray:
        """Returns the recurrent states after the samples at `indices`, before any reset."""
        agent, states = self._agent, inputs.states.take(indices, axis=0)
        if not agent.model.state_size:
            return states
        rows = agent.normalizer.apply_fixed_scales(inputs.gather_rows(indices))
        tensors = rows.to(agent.device), torch.tensor(states).to(agent.device)
        return agent.model.step_policy(*tensors)[1].cpu().numpy()


def _compute_episode_steps(
    ends: np.ndarray, first_indices: np.ndarray, initial_lengths: np.ndarray
) -> np.ndarray:
    starts = np.flatnonzero(np.roll(ends, 1))
    origins = starts.copy()
    origins[np.searchsorted(starts, first_indices)] -= initial_lengths
    return np.arange(len(ends)) - np.repeat(origins, np.diff(starts, append=len(ends)))
