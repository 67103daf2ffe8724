"""Stable-Baselines3 takes a step from our weights on our batch, and must land where we do."""

import numpy as np
import pytest
import torch
from pytest import approx
from stable_baselines3 import PPO

from ppo_core import Config, Trainer
from ppo_core.models.normalizers import RunningMoments
from tests.core.sb3_reference import flatten_parameters, list_parameters, train_on_same_rollout

ACTIVATIONS = {
    "tanh": torch.nn.Tanh,
    "relu": torch.nn.ReLU,
    "elu": torch.nn.ELU,
    "leaky_relu": torch.nn.LeakyReLU,
    "gelu": torch.nn.GELU,
}


def train_sb3_on_same_rollout(trainer, activation, shared):
    model = PPO(
        "MlpPolicy",
        trainer.config.env,
        policy_kwargs={"activation_fn": ACTIVATIONS[activation]},
        device="cpu",
        **shared,
    )
    return train_on_same_rollout(trainer, model), model


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_loss_gradient_and_next_weights_agree(env):
    shared = {"n_steps": 256, "batch_size": 256, "n_epochs": 1, "ent_coef": 0.01}
    trainer = Trainer(Config(env=env, **shared))
    record, model = train_sb3_on_same_rollout(trainer, "tanh", shared)
    expected = list_parameters(model.policy)
    assert record.scalars["loss"] == approx(model.logger.name_to_value["train/loss"], rel=1e-5)
    first_moment = trainer._optimizer.moments[0].numpy()  # a tenth of the first gradient
    assert 10 * first_moment == approx(flatten_parameters(p.grad for p in expected), abs=1e-6)
    assert trainer.agent.model.flat_parameters.numpy() == approx(
        flatten_parameters(expected), abs=1e-6
    )


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_epochs_with_both_clips_at_work_agree(env, activation):
    shared = {"n_steps": 256, "batch_size": 256, "n_epochs": 6, "learning_rate": 2e-3}
    shared |= {"clip_range": 0.005, "clip_range_vf": 0.3, "ent_coef": 0.02, "max_grad_norm": 2}
    trainer = Trainer(Config(env=env, activation_fn=activation, **shared))
    record, model = train_sb3_on_same_rollout(trainer, activation, shared)
    logged = model.logger.name_to_value
    assert record.scalars["clip_fraction"] > 0.1
    for actual, expected in {
        "clip_fraction": logged["train/clip_fraction"],
        "policy_loss": logged["train/policy_gradient_loss"],
        "value_loss": logged["train/value_loss"],
        "entropy": -logged["train/entropy_loss"],
        "explained_variance": logged["train/explained_variance"],
    }.items():
        assert record.scalars[actual] == approx(expected, rel=1e-4, abs=1e-5), actual
    weights = trainer.agent.model.flat_parameters.numpy()
    assert weights == approx(flatten_parameters(list_parameters(model.policy)), abs=2e-5)


def test_running_moments_are_those_of_everything_seen():
    rows = np.random.default_rng(0).normal(1000, 3, (50, 2))
    moments = RunningMoments(2)
    for block in np.split(rows, [1, 2, 30]):
        moments.add_rows(block)
    assert moments.mean == approx(rows.mean(0))
    assert moments.variance == approx(rows.var(0))
