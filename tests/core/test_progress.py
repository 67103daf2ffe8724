"""Progress within an update, and loading a checkpoint for its policy alone."""

import sys
from contextlib import closing

import gymnasium
import psutil
import pytest

from ppo_core import Config, Trainer
from ppo_core.progress import Phase, sample_phases

SETTINGS = {"n_steps": 12, "n_envs": 2, "batch_size": 12, "n_epochs": 2, "net_arch": [8]}
observed_phases = []


class PhaseRecorder(gymnasium.Wrapper):
    """It has an opaque attribute, so that restoring it replays its steps."""

    def __init__(self, env):
        super().__init__(env)
        self.opaque = memoryview(b"")

    def step(self, action):
        observed_phases.append([phase for phase, _ in sample_phases()])
        return self.env.step(action)


@pytest.fixture
def config():
    def make_env():
        env = gymnasium.make("Pendulum-v1").unwrapped
        return PhaseRecorder(gymnasium.wrappers.NormalizeObservation(env))

    gymnasium.register("PhaseRecorder-v0", entry_point=make_env, max_episode_steps=20)
    observed_phases.clear()
    yield Config(env="PhaseRecorder-v0", **SETTINGS)
    del gymnasium.registry["PhaseRecorder-v0"]


def test_each_phase_counts_its_own_work(config):
    with closing(Trainer(config.model_copy(update={"eval_freq": 1, "n_eval_episodes": 2}))) as run:
        record = run.update()
        checkpoint = run.to_bytes()
    assert observed_phases[:24] == [[Phase("collecting", i // 2 * 2, 24)] for i in range(24)]
    assert observed_phases[24:] == [
        [Phase("evaluating", episode + step / 20, 2)] for episode in (0, 1) for step in range(20)
    ]

    observed_phases.clear()
    Trainer.from_bytes(checkpoint).close()
    assert observed_phases == [[Phase("restoring", done, 24)] for done in range(1, 25)]

    observed_phases.clear()
    Trainer.from_replay(None, config, [], {1: record.fingerprint}, 1).close()
    assert observed_phases[-1] == [Phase("replaying", 0, 1), Phase("collecting", 22, 24)]
    assert sample_phases() == []


def test_progress_can_be_sampled_at_any_call_and_changes_no_fingerprint(config):
    samples = set()
    with closing(Trainer(config)) as sampled, closing(Trainer(config)) as reference:
        for trainer in (sampled, reference):
            trainer.update()  # The first one compiles, which takes many calls.
        sys.setprofile(lambda *_: samples.update(phase for phase, _ in sample_phases()))
        try:
            record = sampled.update()
        finally:
            sys.setprofile(None)
        assert record.fingerprint == reference.update().fingerprint
    optimizing = {phase for phase in samples if phase.name == "optimizing"}
    assert optimizing == {Phase("optimizing", done, 4) for done in range(5)}


def test_a_policy_loads_and_exports_without_stepping_an_environment(config):
    with closing(Trainer(config)) as trained:
        trained.update()
        observed_phases.clear()
        with closing(Trainer.from_bytes(trained.to_bytes(), restore_envs=False)) as loaded:
            assert loaded.export_policy() == trained.export_policy()
            assert observed_phases == []
            assert loaded.evaluate(2) == trained.evaluate(2)
            with pytest.raises(RuntimeError, match="restore_envs=False"):
                loaded.update()


@pytest.mark.parametrize(
    "settings", [{"n_envs": 8}, pytest.param({"n_workers": 2}, marks=pytest.mark.slow)]
)
def test_a_policy_loads_without_rollout_workers_or_native_environments(settings):
    with closing(Trainer(Config(env="CartPole-v1", **SETTINGS | settings))) as trained:
        trained.update()
        checkpoint, expected = trained.to_bytes(), trained.evaluate(3)
    children = set(psutil.Process().children())
    with closing(Trainer.from_bytes(checkpoint, restore_envs=False)) as loaded:
        assert set(psutil.Process().children()) <= children
        assert loaded.evaluate(3) == expected
