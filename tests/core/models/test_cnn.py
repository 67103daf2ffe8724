import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from pytest import approx
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import NatureCNN

from ppo_core import Config, SettingsError, Trainer
from tests.core.sb3_reference import (
    assert_same_loss_and_gradient,
    copy_parameters,
    list_parameters,
    read_rows,
)
from tests.core.scripted import Script


def make_image_space(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


CASES = {
    "channels_last": ("CnnPolicy", make_image_space(44, 36, 3)),
    "channels_first": ("CnnPolicy", make_image_space(2, 36, 52)),
    "dict": (
        "MultiInputPolicy",
        spaces.Dict(a=spaces.Discrete(3), b=make_image_space(44, 44, 1), c=spaces.Box(-1, 1, (2,))),
    ),
}


def make_trainer(policy, observation_space, **settings):
    script = Script(
        observation_space=observation_space,
        observe=lambda env: env.observation_space.sample(),
        reward=lambda env, action: env.np_random.normal(),
    )
    sizes = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "device": "cpu", "net_arch": [8]}
    return Trainer(Config(env=script.id, policy=policy, **sizes | settings))


def list_cnn_parameters(policy):
    """Returns an SB3 policy's parameters in the order of ours."""
    cnns = [module for module in policy.modules() if isinstance(module, NatureCNN)]
    return list_parameters(policy) + [parameter for cnn in cnns for parameter in cnn.parameters()]


@pytest.mark.parametrize("row_count", [16, 150])
@pytest.mark.parametrize("case", CASES)
def test_log_probs_loss_and_gradient_match_sb3(case, row_count):
    policy_name, space = CASES[case]
    sizes = {"n_steps": row_count, "batch_size": row_count}
    trainer = make_trainer(policy_name, space, **sizes, ent_coef=0.1, max_grad_norm=1e9)
    policy = PPO(
        policy_name,
        gymnasium.make(trainer.config.env),
        device="cpu",
        policy_kwargs={"net_arch": [8]},
    ).policy
    copy_parameters(trainer, list_cnn_parameters(policy))
    record, rollout = trainer.update(), trainer.detail.rollout

    members = [spaces.unflatten(space, row) for row in read_rows(trainer)]
    batch = {key: np.stack([m[key] for m in members]) for key in space} if case == "dict" else None
    observations, _ = policy.obs_to_tensor(batch or np.stack(members))
    actions = torch.tensor(rollout.actions[:, 0])
    outputs = policy.evaluate_actions(observations, actions)
    assert_same_loss_and_gradient(trainer, record, list_cnn_parameters(policy), *outputs)


@pytest.mark.parametrize("case", CASES)
def test_a_cnn_resumes_exactly_and_exports(case):
    trainer = make_trainer(*CASES[case], n_envs=2, batch_size=20, ortho_init=False)
    trainer.update()
    loaded = Trainer.from_bytes(trainer.to_bytes())
    assert loaded.update().fingerprint == trainer.update().fingerprint

    rows = read_rows(trainer)[:5]
    exported = onnxruntime.InferenceSession(trainer.export_policy())
    actions, values = exported.run(None, {"observation": rows.astype(np.float32)})
    members = [spaces.unflatten(CASES[case][1], row) for row in rows]
    assert actions.tolist() == [trainer.act(member) for member in members]
    assert values == approx([trainer.predict_value(member) for member in members], abs=1e-5)
    assert np.ptp(values) > 1e-4


@pytest.mark.parametrize("normalize_observations", [False, True])
def test_an_image_beside_vectors_is_stored_as_bytes(normalize_observations):
    policy, space = CASES["dict"]
    observed = []

    def observe(env):
        observed.append(env.observation_space.sample())
        return observed[-1]

    script = Script(observation_space=space, observe=observe)
    sizes = {"n_steps": 8, "n_epochs": 1, "normalize_observations": normalize_observations}
    trainer = Trainer(Config(env=script.id, policy=policy, device="cpu", **sizes))
    trainer.update()
    assert trainer.detail.rollout.observations.nbytes == 8 * (44 * 44 + 4 * (3 + 2))
    expected = {spaces.flatten(space, member).astype(np.float32).tobytes() for member in observed}
    assert {row.tobytes() for row in read_rows(trainer)} <= expected
    if normalize_observations:
        assert trainer.agent.normalizer.moments.mean == approx(read_rows(trainer).mean(axis=0))


@pytest.mark.parametrize(
    ("space", "message"),
    [(spaces.Box(0, 1, (40, 40, 3)), "no image"), (make_image_space(7, 7, 3), "at least 36")],
)
def test_a_cnn_needs_a_large_enough_image(space, message):
    with pytest.raises(SettingsError, match=f"policy: .*{message}"):
        make_trainer("CnnPolicy", space)
