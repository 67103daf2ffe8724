import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from pytest import approx
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from ppo_core import Config, SettingsError, Trainer, register_features_extractor
from tests.core.sb3_reference import (
    assert_same_loss_and_gradient,
    copy_parameters,
    list_parameters,
    read_rows,
)
from tests.core.scripted import Script

SPACE = spaces.Dict(image=spaces.Box(0, 255, (7, 6, 3), np.uint8), direction=spaces.Discrete(4))


class SmallExtractor(BaseFeaturesExtractor):
    """Written for Stable-Baselines3, with operators that the ONNX backend lacks."""

    def __init__(self, observation_space):
        super().__init__(observation_space, features_dim=22)
        channel_count = observation_space["image"].shape[0]
        layers = nn.Conv2d(channel_count, 3, 2), nn.GELU(), nn.MaxPool2d(2), nn.Flatten()
        self.cnn = nn.Sequential(*layers, nn.LayerNorm(18))

    def forward(self, observations):
        direction = observations["direction"].flatten(1)
        return torch.cat([self.cnn(observations["image"]), direction], dim=1)


register_features_extractor("small", SmallExtractor)


@pytest.fixture
def trainer():
    script = Script(observation_space=SPACE, observe=lambda env: env.observation_space.sample())
    settings = {"n_steps": 16, "n_epochs": 1, "net_arch": [5], "max_grad_norm": 1e9}
    return Trainer(Config(env=script.id, features_extractor="small", device="cpu", **settings))


def test_an_sb3_extractor_gives_sb3s_loss_and_gradient_and_resumes_exactly(trainer):
    options = {"features_extractor_class": SmallExtractor, "net_arch": [5]}
    env = gymnasium.make(trainer.config.env)
    policy = PPO("MultiInputPolicy", env, policy_kwargs=options, device="cpu").policy
    parameters = [*list_parameters(policy), *policy.features_extractor.parameters()]
    copy_parameters(trainer, parameters)
    record, rollout = trainer.update(), trainer.detail.rollout
    members = [spaces.unflatten(SPACE, row) for row in read_rows(trainer)]
    observations, _ = policy.obs_to_tensor({k: np.stack([m[k] for m in members]) for k in SPACE})
    outputs = policy.evaluate_actions(observations, torch.tensor(rollout.actions[:, 0]))
    assert_same_loss_and_gradient(trainer, record, parameters, *outputs)
    loaded = Trainer.from_bytes(trainer.to_bytes())
    assert loaded.update().fingerprint == trainer.update().fingerprint


@pytest.mark.slow
def test_a_custom_extractor_exports_for_any_batch_size(trainer):
    trainer.update()
    rows = read_rows(trainer)[:5]
    exported = onnxruntime.InferenceSession(trainer.export_policy())
    (values,) = exported.run(["value"], {"observation": rows})
    expected = [trainer.predict_value(spaces.unflatten(SPACE, row)) for row in rows]
    assert values == approx(expected, abs=1e-4)


def test_an_unknown_extractor_is_named():
    with pytest.raises(SettingsError, match=r"smal is not registered\. Did you mean small"):
        Trainer(Config(features_extractor="smal"))
