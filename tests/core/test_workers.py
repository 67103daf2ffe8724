"""`n_workers`. A worker takes seconds to import torch, so each test checks several properties."""

import subprocess
import sys
import traceback
from contextlib import ExitStack, closing

import gymnasium
import numpy as np
import psutil
import pytest

import tests.core.task.environments
import tests.core.user_environments
import tests.support.environments  # noqa: F401
from ppo_core import Config, DivergedError, SettingsError, Trainer
from ppo_core.errors import WorkerError
from ppo_core.spec.journal import JournalEntry

SIZES = {"n_envs": 3, "n_workers": 2, "n_steps": 24, "n_epochs": 1, "net_arch": [8]}


@pytest.fixture
def manage():
    """Returns a function that takes a trainer and closes it after the test, leaving no process."""
    before = psutil.Process().children()
    with ExitStack() as stack:
        yield lambda trainer: stack.enter_context(closing(trainer))
    assert set(psutil.Process().children()) <= set(before)


def create_config(**settings):
    return Config(**SIZES | settings)


def train(trainer, update_count):
    records = [trainer.update() for _ in range(update_count)]
    return [(record.fingerprint, record.episodes.returns) for record in records]


def test_more_workers_than_environments_is_an_error():
    with pytest.raises(SettingsError, match="n_workers: must be at most n_envs, which is 2; got 3"):
        Config.parse({"n_envs": 2, "n_workers": 3})


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"env": "LunarLander-v3", "normalize_observations": True, "estimator": "baseline"},
        {"env": "GlobalNoise-v0", "policy": "MlpLstmPolicy", "lstm_hidden_size": 8},
        {"env": "Pendulum-v1", "use_sde": True, "normalize_rewards": True, "frame_stack": 2},
        {"env": "Masked-v0", "eval_freq": 1},
        {"env": "CartPole-v1", "n_envs": 17},
    ],
    ids=lambda settings: settings["env"],
)
def test_a_checkpoint_continues_exactly_through_a_reseed(settings, manage):
    journal = [JournalEntry(from_update=3, changes={"seed": 7})]
    trainer = manage(Trainer(create_config(**settings), journal))
    train(trainer, 1)
    restored = manage(Trainer.from_bytes(trainer.to_bytes()))
    assert restored.inexact is None
    assert train(restored, 3) == train(trainer, 3)


@pytest.mark.slow
def test_a_rollout_equals_what_each_copy_does_with_its_actions(manage):
    config = create_config(seed=5, normalize_observations=True, n_steps=60)
    trainer = manage(Trainer(config))
    trainer.update()
    rollout = trainer.detail.rollout
    for index in range(config.n_envs):
        env = gymnasium.make(config.env)
        observation, _ = env.reset(seed=config.seed + index)
        for row in np.flatnonzero(rollout.env_indices == index):
            assert np.array_equal(rollout.observations[row], observation)
            observation, _, terminated, _, _ = env.step(int(rollout.actions[row, 0]))
            assert rollout.terminated[row] == terminated
            if terminated:
                observation, _ = env.reset()
    moments = trainer.agent.normalizer.moments
    assert moments.count == len(rollout)
    assert moments.variance == pytest.approx(rollout.observations.var(axis=0), rel=1e-4)


@pytest.mark.slow
def test_each_sample_is_evaluated_on_the_input_that_its_action_was_sampled_for(manage):
    settings = {"normalize_observations": True, "log_std_init": -9, "ortho_init": False}
    trainer = manage(Trainer(create_config(env="Pendulum-v1", **settings)))
    for _ in range(2):
        trainer.update()
        # With other statistics or parameters, an action is thousands of deviations from the mean.
        assert trainer.detail.rollout.log_probs.min() > 0


@pytest.mark.slow
@pytest.mark.parametrize("env", ["Corridor-v0", "StatefulCorridor-v0"])
def test_a_retune_reaches_every_worker_and_task_metrics_are_merged(env, manage):
    trainer = manage(Trainer(create_config(env=env)))
    train(trainer, 1)
    trainer.retune(env_kwargs={"gain": 3.0})
    record = trainer.update()
    rollout = trainer.detail.rollout
    assert np.array_equal(rollout.raw_rewards, 3 * rollout.actions[:, 0])
    assert record.scalars["info/terms/gain"] == 3
    assert record.scalars["success_rate"] == pytest.approx(rollout.actions[rollout.ends].mean())
    restored = manage(Trainer.from_bytes(trainer.to_bytes()))
    assert train(restored, 2) == train(trainer, 2)


@pytest.mark.slow
def test_an_unrestorable_environment_is_replayed_from_the_start(manage):
    config = create_config(env="IteratorCurriculum-v0", n_steps=400)
    trainer = manage(Trainer(config))
    fingerprints = {update: trainer.update().fingerprint for update in (1, 2)}
    checkpoint = trainer.to_bytes()
    fingerprints[3] = trainer.update().fingerprint
    replayed = manage(Trainer.from_replay(checkpoint, config, [], fingerprints, 3))
    assert (replayed.fingerprint, replayed.inexact) == (fingerprints[3], None)


@pytest.mark.slow
def test_a_warm_start_carries_the_wrappers_statistics_through_workers(manage):
    source = manage(Trainer(create_config(env="NormalizedCartPole-v0", n_workers=1, n_steps=200)))
    train(source, 1)
    trainer = manage(Trainer(create_config(env="NormalizedCartPole-v0")))
    trainer.warm_start(source)
    assert trainer.fingerprint == source.fingerprint
    with trainer.open_evaluation_env() as env:
        assert env.get_wrapper_attr("obs_rms").count > 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "error_type", "message"),
    [
        ("raise", RuntimeError, "the walker <b>tripped</b>"),
        ("exit", WorkerError, "SystemExit"),
        ("crash", WorkerError, r"Rollout worker \d was ended by signal 11"),
        ("hang", WorkerError, "made no progress for 8 seconds"),
        ("hang-in-c", WorkerError, "made no progress for 8 seconds"),
        ("nan", DivergedError, "a reward with nan"),
    ],
)
def test_a_fault_fails_the_update_with_its_cause(fault, error_type, message, manage, monkeypatch):
    monkeypatch.setenv("PPOSCOPE_WORKER_TIMEOUT", "8")
    trainer = manage(Trainer(create_config(env="Walk-v0", env_kwargs={"fault": fault, "after": 5})))
    with pytest.raises(error_type, match=message) as raised:
        trainer.update()
    if fault != "nan":
        assert "support/environments.py" in "".join(traceback.format_exception(raised.value))


SCRIPT = """
import sys, time
import gymnasium, numpy as np, ppo_core, torch

class Position:
    value = 0.0

class Drift(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-99, 99, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.position = Position()
        return np.zeros(1, np.float32), {}

    def step(self, action):
        print("a step")
        time.sleep(STEP_SECONDS)
        self.position.value += action - 0.5
        return np.float32([self.position.value]), 1.0, False, False, {}

STEP_SECONDS = 0
gymnasium.register("Drift-v0", "__main__:Drift")
gymnasium.register("Outer-v0", lambda: gymnasium.make("Drift-v0"))
ppo_core.register_wrapper("clip", lambda e: gymnasium.wrappers.ClipReward(e, 2, 3))
ppo_core.register_features_extractor("linear", lambda space: torch.nn.Linear(1, 4))
config = ppo_core.Config(
    env="Outer-v0", env_wrapper="clip", features_extractor="linear",
    n_envs=2, n_workers=2, n_steps=40, n_epochs=1,
)
trainer = ppo_core.Trainer(config)
trainer.update()
assert set(trainer.detail.rollout.raw_rewards) == {2}
STEP_SECONDS = 0.25  # A rollout now outlasts the timeout, and a step does not.
restored = ppo_core.Trainer.from_bytes(trainer.to_bytes())
print(restored.inexact, restored.update().fingerprint == trainer.update().fingerprint, flush=True)
sys.stdin.read()
"""


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_its_workers_end_when_it_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("PPOSCOPE_WORKER_TIMEOUT", "8")
    (tmp_path / "train.py").write_text(SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "train.py"], **pipes) as script:
        assert script.stdout.readline() == "None True\n"
        workers = psutil.Process(script.pid).children()
        script.kill()
    assert len(workers) == 4
    _, alive = psutil.wait_procs(workers, timeout=20)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)


@pytest.mark.slow
def test_workers_finalize_their_environments(capfd):
    """ALE's bindings report each emulator that is still referenced when Python exits."""
    config = create_config(env="PongNoFrameskip-v4", env_wrapper="AtariWrapper", policy="CnnPolicy")
    with closing(Trainer(config)) as trainer:
        trainer.update()
    assert "leaked" not in capfd.readouterr().err
