"""Continuing Stable-Baselines3 models."""

import io
import os
import random
import zipfile
from contextlib import closing

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pytest import approx
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

from ppo_core import Config, SettingsError
from ppo_server.client import Client
from ppo_server.importers.sb3.model_file import read_model
from ppo_server.importers.sb3.state_dict import read_state_dict
from ppo_server.workers.jobs.uploaded_weights import UploadedWeights
from tests.support.command import run_pposcope

VECTOR = spaces.Box(-2, 2, (3,))
IMAGE = spaces.Box(0, 255, (36, 38, 3), np.uint8)
MIXED = spaces.Dict(z=spaces.Discrete(3), a=VECTOR, m=spaces.MultiDiscrete([2, 4]))


class SpacesEnv(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


class DoublingExtractor(FlattenExtractor):
    def forward(self, observations):
        return 2 * super().forward(observations)


class MakesDirectory:
    """Unpickling it creates the directory at `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def load_trainer(path, observation_space, action_space):
    gymnasium.register("Spaces-v0", lambda: SpacesEnv(observation_space, action_space))
    try:
        model = read_model(path)
        config = Config.parse(model.description.settings | {"env": "Spaces-v0"})
        return closing(UploadedWeights(config, model.description, model.weights).load_policy())
    finally:
        del gymnasium.registry["Spaces-v0"]


def save_model(directory, model):
    model.save(directory / "model.zip")
    return directory / "model.zip"


def replace_member(path, name, data):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()} | {name: data}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for each, content in members.items():
            archive.writestr(each, content)


@pytest.mark.parametrize(
    ("observation_space", "action_space", "net_arch", "activation"),
    [
        (VECTOR, spaces.Discrete(4), [64, 64], torch.nn.Tanh),
        (spaces.Discrete(9), spaces.MultiDiscrete([3, 2, 4]), [], torch.nn.Tanh),
        (spaces.MultiBinary(6), spaces.MultiBinary(3), [7], torch.nn.ELU),
        (spaces.Box(-1, 1, (2, 3)), VECTOR, {"pi": [5, 6, 7], "vf": [8]}, torch.nn.ReLU),
        (MIXED, spaces.Discrete(4), [16], torch.nn.LeakyReLU),
        (IMAGE, VECTOR, [8], torch.nn.Tanh),
    ],
)
def test_it_acts_and_values_as_sb3_does(
    tmp_path, observation_space, action_space, net_arch, activation
):
    model = PPO(
        "MultiInputPolicy" if observation_space is MIXED else "MlpPolicy",
        SpacesEnv(observation_space, action_space),
        **{"n_steps": 64, "seed": 0},
        policy_kwargs={"net_arch": net_arch, "activation_fn": activation},
    )
    for parameter in model.policy.parameters():
        torch.nn.init.normal_(
            parameter, std=2 * parameter.shape[-1] ** -0.5 / (3 - parameter.dim()) ** 3
        )
    observation_space.seed(0)
    actions = set()
    with load_trainer(save_model(tmp_path, model), observation_space, action_space) as trainer:
        for observation in (observation_space.sample() for _ in range(40)):
            action, _ = model.predict(observation, deterministic=True)
            assert np.asarray(trainer.act(observation)) == approx(action, abs=1e-4)
            value = model.policy.predict_values(model.policy.obs_to_tensor(observation)[0])
            assert trainer.predict_value(observation) == approx(value.item(), abs=1e-4)
            actions.add(action.tobytes())
        if isinstance(action_space, spaces.Box):
            std = model.policy.log_std.exp().tolist()
            assert trainer.agent.predict(observation).std == approx(std)
    assert len(actions) > 1


def test_plain_hyperparameters_are_read_and_pickled_ones_are_reported(tmp_path):
    plain = {"n_steps": 16, "batch_size": 8, "gamma": 0.9, "clip_range": 0.1, "target_kl": 0.02}
    env = make_vec_env("CartPole-v1", 2)
    model = read_model(save_model(tmp_path, MaskablePPO("MlpPolicy", env, lambda _: 1e-3, **plain)))
    expected = plain | {"n_envs": 2, "mask_actions": "true"}
    assert expected.items() <= model.description.settings.items()
    assert "learning_rate" not in model.description.settings
    assert ["learning_rate is pickled" in note for note in model.notes] == [True]


def create_ppo(env="CartPole-v1", policy="MlpPolicy", use_sde=False, **policy_kwargs):
    return PPO(policy, env, n_steps=64, n_epochs=1, use_sde=use_sde, policy_kwargs=policy_kwargs)


@pytest.mark.parametrize(
    ("create_model", "message"),
    [
        (lambda: create_ppo(SpacesEnv(IMAGE, VECTOR), "CnnPolicy"), "has a CNN"),
        (lambda: RecurrentPPO("MlpLstmPolicy", "CartPole-v1"), "has an LSTM"),
        (lambda: create_ppo("Pendulum-v1", use_sde=True), "gSDE"),
        (lambda: create_ppo(VecNormalize(make_vec_env("CartPole-v1"))).learn(1), "VecNormalize"),
        (lambda: create_ppo(activation_fn=torch.nn.Mish), "activation_fn is Mish"),
        (lambda: create_ppo(features_extractor_class=DoublingExtractor), "DoublingExtractor"),
        (lambda: DQN("MlpPolicy", "CartPole-v1", buffer_size=1), "not one of PPO's"),
    ],
)
def test_a_policy_that_would_act_differently_is_rejected(tmp_path, create_model, message):
    with pytest.raises(SettingsError, match=message):
        read_model(save_model(tmp_path, create_model()))


def test_a_vecnormalize_file_beside_the_model_is_named(tmp_path):
    (tmp_path / "vec_normalize.pkl").touch()
    with pytest.raises(SettingsError, match=r"vec_normalize\.pkl"):
        read_model(save_model(tmp_path, create_ppo()))
    [note] = read_model(save_model(tmp_path, create_ppo().learn(1))).notes
    assert "trained without VecNormalize" in note


@pytest.mark.parametrize(
    ("observation_space", "action_space", "message"),
    [
        (MIXED, spaces.MultiDiscrete([3, 2]), r"action space is MultiDiscrete\(2, 3\)"),
        (MIXED, spaces.MultiDiscrete([2, 3], start=[1, 0]), "nonzero start"),
        (spaces.Dict(list(MIXED.items())[::-1]), spaces.MultiDiscrete([2, 3]), "space is Dict"),
    ],
)
def test_other_spaces_of_the_same_size_are_rejected(
    tmp_path, observation_space, action_space, message
):
    model = create_ppo(SpacesEnv(MIXED, spaces.MultiDiscrete([2, 3])), "MultiInputPolicy")
    with pytest.raises(SettingsError, match=message):
        load_trainer(save_model(tmp_path, model), observation_space, action_space)


def test_no_pickle_is_run_and_sizes_are_bounded(tmp_path):
    model, marker = create_ppo(), tmp_path / "unpickled"
    model.extra = MakesDirectory(marker)
    path = save_model(tmp_path, model)
    read_model(path)
    for content, message in [
        ({"log_std": MakesDirectory(marker)}, "not a floating-point tensor"),
        ({"log_std": torch.zeros(1).expand(10**5, 10**5)}, "larger than"),
    ]:
        torch.save(content, weights := io.BytesIO())
        replace_member(path, "policy.pth", weights.getvalue())
        with pytest.raises(SettingsError, match=message):
            read_model(path)
    assert not marker.exists()
    replace_member(path, "data", b" " * (2**26 + 1))
    with pytest.raises(SettingsError, match="larger than"):
        read_model(path)


def test_a_damaged_pickle_gives_only_value_errors():
    tensors = {"view": torch.arange(12.0).view(3, 4)[1:].T, "double": torch.ones(2).double()}
    torch.save(tensors, saved := io.BytesIO())
    for name, array in read_state_dict(saved.getvalue()).items():
        assert array.tolist() == tensors[name].tolist()
    rng, original, error_count = random.Random(0), zipfile.ZipFile(saved), 0
    for _ in range(500):
        damaged = bytearray(original.read("archive/data.pkl"))
        damaged[rng.randrange(len(damaged))] = rng.choice(damaged)
        replace_member(copy := io.BytesIO(saved.getvalue()), "archive/data.pkl", damaged)
        try:
            read_state_dict(copy.getvalue())
        except ValueError:
            error_count += 1
    assert error_count > 250


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo cartpole", "ppo_lr0.001"])
def test_a_model_is_found_by_the_path_that_saved_it(server, tmp_path, name):
    PPO("MlpPolicy", "CartPole-v1", n_steps=64).save(tmp_path / name)
    [saved_path] = tmp_path.glob(f"{name}*")
    with Client(server.data_directory) as scope:
        run = scope.start("CartPole-v1", init_from=str(tmp_path / name), total_timesteps=64)
        assert run.wait().state.init_from.name == saved_path.name


@pytest.mark.slow
def test_a_run_continues_the_model_and_outlives_its_file(server, tmp_path):
    model = PPO("MlpPolicy", "CartPole-v1", 1e-4, 64, policy_kwargs={"net_arch": [300, 300]})
    path = save_model(tmp_path, model)
    options = "--init-from", path, "--set", "total_timesteps=64", "--set", "n_epochs=1"
    assert "does not name one" in run_pposcope(server.data_directory, "train", *options, code=2)[1]
    with Client(server.data_directory) as scope:
        with pytest.raises(SettingsError, match=r"observation space is Box\(4\)"):
            scope.start("Acrobot-v1", init_from=path)
        run = scope.start("CartPole-v1", init_from=path, total_timesteps=64, n_epochs=1).wait()
        path.unlink()
        config = run.state.config
        assert (config.learning_rate, config.n_steps, config.n_epochs) == (1e-4, 64, 1)
        assert run.state.init_from.name == "model.zip"
        [episode_return] = run.evaluate(1, update=0).returns
    env = gymnasium.make("CartPole-v1")
    observation, step_count, is_done = env.reset(seed=0)[0], 0, False
    while not is_done:
        observation, _, *ends, _ = env.step(model.predict(observation, deterministic=True)[0])
        step_count, is_done = step_count + 1, any(ends)
    assert episode_return == step_count
