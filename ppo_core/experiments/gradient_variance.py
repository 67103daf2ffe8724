"""Every estimator's gradient on the same episodes of one frozen policy, with gamma = 1."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import get_args

import numpy as np
import torch
from torch import Tensor

from ppo_core.algorithm.advantages import estimate_advantages
from ppo_core.algorithm.objectives import compute_objective_terms
from ppo_core.experiments.gradient_statistics import EpisodeGradients, FrozenPolicyGradients
from ppo_core.rollout.buffer import Rollout
from ppo_core.spec.config import Config, Estimator
from ppo_core.trainer import Trainer

ESTIMATORS: tuple[Estimator, ...] = get_args(Estimator)
_PROBED_OFFSET = 1000.0


def train_reference_policy() -> Trainer:
    """Returns a small, partly trained CartPole policy with a fitted critic."""
    config = Config(
        env="CartPole-v1",
        estimator="baseline",
        gamma=1.0,
        net_arch={"pi": [8], "vf": [32]},
        n_envs=8,
        n_steps=256,
        batch_size=128,
        learning_rate=0.02,
        clip_range=0.05,
    )
    trainer = Trainer(config)
    for _ in range(4):
        trainer.update()
    return trainer


def measure_frozen_gradients(trainer: Trainer, episodes: int) -> FrozenPolicyGradients:
    """Sets the learning rate of a whole-episode `trainer` to 0, and measures `episodes` more."""
    trainer.retune(learning_rate=0, n_epochs=1)
    returns, gradients = zip(*islice(_iterate_episodes(trainer), episodes), strict=True)
    pairs = np.array(gradients, np.float64).reshape(episodes, len(ESTIMATORS), 2, -1)
    by_estimator = {
        estimator: EpisodeGradients(plain, (shifted - plain) / _PROBED_OFFSET)
        for estimator, (plain, shifted) in zip(ESTIMATORS, pairs.transpose(1, 2, 0, 3), strict=True)
    }
    return FrozenPolicyGradients(by_estimator, float(np.mean(returns)), trainer.settings.gae_lambda)


def _iterate_episodes(trainer: Trainer) -> Iterator[tuple[float, np.ndarray]]:
    """Each episode's return, and its gradient for each estimator without and with an offset."""
    while True:
        trainer.update()
        assert trainer.detail is not None
        rollout, gae_lambda = trainer.detail.rollout, trainer.settings.gae_lambda
        rows = [
            _compute_step_weights(estimator, rollout, gae_lambda, offset)
            for estimator in ESTIMATORS
            for offset in (0.0, _PROBED_OFFSET)
        ]
        weights = torch.stack(rows)
        for start, stop in pairwise([0, *(np.flatnonzero(rollout.ends) + 1)]):
            steps = slice(start, stop)
            yield (
                rollout.rewards[steps].sum(),
                _compute_gradients(trainer, rollout, steps, weights[:, steps]),
            )


def _compute_step_weights(
    estimator: Estimator, rollout: Rollout, gae_lambda: float, offset: float
) -> Tensor:
    """Undiscounted, a constant added to an episode's last reward is added to all its returns."""
    ends = torch.tensor(rollout.ends)
    return estimate_advantages(
        estimator,
        rewards=torch.tensor(rollout.rewards + offset * rollout.ends),
        values=torch.tensor(rollout.values).double() + offset,
        next_values=torch.tensor(rollout.next_values).double() + offset,
        terminated=ends,  # J counts nothing beyond the time limit
        ends=ends,
        gamma=1.0,
        gae_lambda=gae_lambda,
    )


def _compute_gradients(
    trainer: Trainer, rollout: Rollout, steps: slice, weights: Tensor
) -> np.ndarray:
    """For each row of weights, the gradient of the `log_prob` objective summed over steps."""
    model = trainer.agent.model
    rows = trainer.agent.observation_codec.storage.unpack_rows(rollout.observations[steps])
    observations = trainer.agent.normalizer(torch.tensor(rows))
    policy, _ = model.step_policy(observations, observations[:, :0])
    log_probs, _ = policy.evaluate_actions(torch.tensor(rollout.actions[steps]))
    sums = compute_objective_terms("log_prob", log_probs, log_probs, weights, 0, 0).sum(dim=1)
    parameters = list(model.get_submodule("actor").parameters())
    pieces = torch.autograd.grad(
        sums, parameters, torch.eye(len(sums), dtype=torch.float32), is_grads_batched=True
    )
    return torch.cat([piece.flatten(start_dim=1) for piece in pieces], dim=1).numpy()
