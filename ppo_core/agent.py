"""A model together with the normalizer and the codecs that it was trained with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import Env
from torch import Tensor

from ppo_core.algorithm.distributions import sample_noise
from ppo_core.backends.base import Backend
from ppo_core.backends.compiler import StepCompiler
from ppo_core.backends.devices import select_backend, select_device
from ppo_core.envs.action_masks import Mask, uses_action_masks
from ppo_core.envs.spaces import ActionCodec, ObservationCodec
from ppo_core.models.factory import create_model
from ppo_core.models.normalizers import ObservationNormalizer
from ppo_core.policy_step import PolicyStep
from ppo_core.spec.config import Config


@dataclass(frozen=True)
class Prediction:
    value: float | None
    """None for a method without a critic. In normalised rewards, if the run uses them."""
    probabilities: list[list[float]] | None
    """For each categorical component of the action, the probability of each category."""
    mean: list[float] | None
    """Of the continuous components, before they are clipped to their bounds."""
    std: list[float] | None


class Agent:
    """Selects actions.

    Args:
        config: The run's settings.
        env: Supplies the spaces, and decides whether actions are masked.
        backend: The backend to try before eager; by default, the fastest for `config`.
    """

    def __init__(self, config: Config, env: Env[Any, Any], backend: Backend | None = None) -> None:
        self.has_critic = config.has_critic
        self.observation_codec = ObservationCodec(env.observation_space)
        self.action_codec = ActionCodec(env.action_space)
        self.action_layout = layout = self.action_codec.layout
        is_masked = uses_action_masks(config, env, layout)
        self.mask_size = sum(layout.category_counts) if is_masked else 0
        self.normalizer = ObservationNormalizer(
            self.observation_codec.get_fixed_scales(),
            config.normalize_observations,
            self.observation_codec.has_byte_volumes,
        )
        segments = self.observation_codec.segments
        self.device = select_device(config)
        self.model = create_model(config, env.observation_space, segments, layout)
        self.model.flatten_parameters(self.device)
        backend = backend or select_backend(config, self.device)
        self.compiler = StepCompiler(backend, self.device)

    def compile_policy_step(self, observations: Tensor, action_masks: Tensor) -> PolicyStep:
        """Returns a step that reads the buffers `observations` and `action_masks`."""
        components = self.model, self.normalizer, self.action_layout, self.compiler
        return PolicyStep(*components, observations, action_masks)

    @cached_property
    def _single_step(self) -> PolicyStep:
        masks = torch.ones(1, sum(self.action_layout.category_counts), dtype=torch.bool)
        return self.compile_policy_step(
            torch.zeros(1, self.observation_codec.size, dtype=torch.float32), masks
        )

    def select_action(
        self,
        observation: Any,
        rng: np.random.Generator | None = None,
        action_mask: Mask | None = None,
        state: np.ndarray | None = None,
    ) -> tuple[Any, np.ndarray]:
        """Returns a member of the action space, and the recurrent state after this step.

        Args:
            observation: A member of the observation space, not normalized.
            rng: Samples the action. Without it, the action is the distribution's mode.
            action_mask: The legal actions; by default, all.
            state: From the previous step; None at the start of an episode.
        """
        step = self._single_step
        step.observations[0] = self.observation_codec.flatten(observation)
        step.action_masks[0] = True if action_mask is None else action_mask
        step.states[0] = 0 if state is None else state
        step.noise[:] = sample_noise(rng, self.model.noise_layout, 1) if rng else 0
        step.run()
        return self.action_codec.decode(step.actions)[0], step.next_states[0].copy()

    @torch.no_grad()
    def predict(
        self, observation: Any, action_mask: Mask | None = None, state: np.ndarray | None = None
    ) -> Prediction:
        """Returns the value and the action distribution. The arguments are `select_action`'s."""
        row = np.array(self.observation_codec.flatten(observation), np.float32, ndmin=2)
        states = np.zeros((1, self.model.state_size), np.float32) if state is None else state[None]
        inputs = self.normalizer(torch.tensor(row)), torch.tensor(states)
        distribution, values = self.model(*(tensor.to(self.device) for tensor in inputs))
        if action_mask is not None:
            distribution = distribution.apply_masks(torch.tensor(action_mask[None]).to(self.device))
        mean = distribution.mean
        return Prediction(
            value=float(values) if self.has_critic else None,
            probabilities=[logits[0].softmax(0).tolist() for logits in distribution.logits] or None,
            mean=None if mean is None else mean[0].tolist(),
            std=None if mean is None else distribution.log_std[0].exp().tolist(),
        )
