import random

import numpy as np
import onnxruntime
import pytest
from pytest import approx

from ppo_core import Config, Trainer
from ppo_core.checkpoint.details import deserialize_detail, serialize_detail
from ppo_core.errors import CheckpointError, InexactReplayError
from ppo_core.spec.journal import JournalEntry
from tests.core.scripted import Script

ALL_FEATURES = {
    "n_envs": 2,
    "n_steps": 75,
    "n_epochs": 2,
    "learning_rate": "lin_0.001",
    "total_timesteps": 2000,
    "normalize_observations": True,
    "normalize_rewards": True,
}
JOURNAL = [
    JournalEntry(from_update=2, changes={"clip_range": 0.05, "batch_size": 50}),
    JournalEntry(from_update=4, changes={"seed": 7, "gamma": 0.9}),
]


def train_updates(trainer, count):
    return {
        record.update: record.fingerprint for record in (trainer.update() for _ in range(count))
    }


@pytest.mark.parametrize(
    "task",
    [
        {"env": "CartPole-v1"},
        {"env": "CartPole-v1", "n_envs": 8},
        {"env": "CartPole-v1", "estimator": "baseline", "objective": "kl_penalty", "kl_target": 1},
        {"env": "Pendulum-v1"},
        {"env": "Taxi-v4"},
        {"env": "Blackjack-v1"},
        {"env": "LunarLander-v3", "env_kwargs": {"enable_wind": True}},
        {"env": "BipedalWalker-v3", "env_kwargs": {"max_episode_steps": 100}},
        {"env": "HalfCheetah-v5", "env_kwargs": {"max_episode_steps": 200}},
        {"env": "Hopper-v5"},
        {"env": "Ant-v5"},
    ],
    ids=str,
)
def test_a_run_loaded_after_every_update_equals_a_straight_one(task, tmp_path):
    config = Config(**ALL_FEATURES | task)
    uninterrupted, trainer = Trainer(config, JOURNAL), Trainer(config, JOURNAL)
    for _ in range(5):
        trainer.save(tmp_path / "run")
        trainer = Trainer.load(tmp_path / "run")
        assert trainer.inexact is None
        actual, expected = trainer.update(), uninterrupted.update()
        assert (actual.fingerprint, actual.episodes) == (expected.fingerprint, expected.episodes)


def test_a_schedule_goes_on_from_where_it_was():
    trainer = Trainer(Config(n_steps=32, total_timesteps=128, learning_rate="lin_0.001"))
    train_updates(trainer, 2)
    assert Trainer.from_bytes(trainer.to_bytes()).update().scalars["learning_rate"] == 5e-4


def test_a_loaded_or_exported_policy_keeps_its_normaliser():
    script = Script(observe=lambda env: env.np_random.normal(1000, 1, 1))
    trainer = Trainer(Config(env=script.id, **ALL_FEATURES))
    train_updates(trainer, 2)
    saved = trainer.to_bytes()
    probes = np.linspace(997, 1003, 9, dtype=np.float32)[:, None]
    values, actions = [trainer.predict_value(p) for p in probes], [trainer.act(p) for p in probes]
    assert np.ptp(values) > 0.01
    assert trainer.to_bytes() == saved
    loaded = Trainer.from_bytes(saved)
    assert ([loaded.predict_value(p) for p in probes], [loaded.act(p) for p in probes]) == (
        values,
        actions,
    )
    exported = onnxruntime.InferenceSession(trainer.export_policy())
    exported_actions, exported_values = exported.run(None, {"observation": probes})
    assert (exported_actions.tolist(), exported_values) == (actions, approx(values, abs=1e-5))


def test_replay_follows_the_journal_that_it_is_given():
    config = Config(**ALL_FEATURES)
    original = Trainer(config, JOURNAL)
    recorded = train_updates(original, 2)
    checkpoint = original.to_bytes()
    recorded |= train_updates(original, 3)
    for start in (None, checkpoint):
        assert Trainer.from_replay(start, config, JOURNAL, recorded, 5).fingerprint == recorded[5]
    fork = Trainer.from_replay(checkpoint, config, JOURNAL[:1], recorded, 3)
    assert fork.update().fingerprint != recorded[4]


def test_unseeded_randomness_is_never_reported_as_exact():
    script = Script(length=50, reward=lambda env, action: random.SystemRandom().random())
    config = Config(env=script.id, **ALL_FEATURES)
    recorded = train_updates(Trainer(config), 1)
    with pytest.raises(InexactReplayError, match="update 1"):
        Trainer.from_replay(None, config, [], recorded, 1)


def test_an_episode_too_long_to_replay_is_reset_and_reported(monkeypatch):
    monkeypatch.setattr("ppo_core.envs.state.restorable.MAX_REPLAYED_STEPS", 64)
    trainer = Trainer(Config(env="HalfCheetah-v5", n_steps=64, n_epochs=1))
    trainer.update()
    assert Trainer.from_bytes(trainer.to_bytes()).inexact is None
    trainer.update()
    loaded = Trainer.from_bytes(trainer.to_bytes())
    assert "exceeds 64 steps" in loaded.inexact
    loaded.update()
    assert loaded.detail.rollout.episode_steps[0] == 0


def test_damage_anywhere_is_noticed():
    data = Trainer(Config(net_arch=[2])).to_bytes()
    for index in range(0, len(data), 23):
        flipped = data[:index] + bytes([data[index] ^ 0x11]) + data[index + 1 :]
        for damaged in (flipped, data[:index]):
            with pytest.raises(CheckpointError):
                Trainer.from_bytes(damaged)


def test_an_updates_detail_survives_storage():
    trainer = Trainer(Config(**ALL_FEATURES))
    trainer.update()
    stored = deserialize_detail(serialize_detail(trainer.detail))
    assert stored.settings == trainer.detail.settings
    np.testing.assert_equal(vars(stored.rollout), vars(trainer.detail.rollout))
    assert [m.epoch for m in stored.minibatches] == [1, 1, 1, 2, 2, 2]


def test_an_untrained_checkpoint_omits_the_optimizer_state():
    trainer = Trainer(Config(env="CartPole-v1", n_steps=64, net_arch=[256, 256]))
    initial_data = trainer.to_bytes()
    expected_fingerprints = train_updates(trainer, 2)
    assert len(initial_data) < 0.4 * len(trainer.to_bytes())
    assert train_updates(Trainer.from_bytes(initial_data), 2) == expected_fingerprints
