"""The `device` setting. The tests that need a GPU are skipped where there is none."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from pytest import approx

import examples.pixel_catch  # noqa: F401 (it registers PixelCatch-v0)
import tests.core.task.environments  # noqa: F401 (it registers Masked-v0)
from ppo_core import Config, SettingsError, Trainer
from ppo_core.backends.base import EagerBackend

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SMALL = {"n_envs": 2, "n_steps": 32, "batch_size": 24, "n_epochs": 2, "ent_coef": 0.01}
CASES = {
    "discrete": {"env": "CartPole-v1", "target_kl": 1.0},
    "box": {"env": "Pendulum-v1", "normalize_observations": True, "clip_range_vf": 1.0},
    "masked": {"env": "Masked-v0", "env_kwargs": {"counts": [3, 4]}},
    "whole_episodes": {"env": "CartPole-v1", "estimator": "baseline", "objective": "kl_penalty"},
    "sde": {"env": "Pendulum-v1", "use_sde": True, "sde_sample_freq": 4},
    "lstm": {"env": "CartPole-v1", "policy": "MlpLstmPolicy", "lstm_hidden_size": 16},
    "cnn": {"env": "PixelCatch-v0", "policy": "CnnPolicy", "eval_freq": 1},
}


def test_an_absent_device_is_an_error():
    with pytest.raises(SettingsError, match=r"device: is cuda:99, but .* finds \d CUDA"):
        Trainer(Config(device="cuda:99"))


def test_auto_keeps_an_mlp_on_the_cpu():
    assert Trainer(Config(**SMALL)).backend == "onnx"


@needs_cuda
@pytest.mark.parametrize("case", CASES)
def test_cuda_graphs_match_eager_and_the_cpu(case):
    config = Config(**SMALL, **CASES[case], device="cuda")
    trainer, reference = Trainer(config), Trainer(config, backend=EagerBackend())
    record = trainer.update()
    assert trainer.backend == ("eager+cuda_graph" if case == "lstm" else "cuda_graph")
    assert record.fingerprint == reference.update().fingerprint
    on_cpu = Trainer(config.model_copy(update={"device": "cpu"})).update().scalars
    for key in ("loss", "entropy", "grad_norm"):
        assert record.scalars[key] == approx(on_cpu[key], rel=0.02, abs=1e-3), key


@needs_cuda
@pytest.mark.parametrize("case", CASES)
def test_a_cuda_run_resumes_exactly_after_a_retune(case):
    trainer = Trainer(Config(**SMALL, **CASES[case], device="cuda"))
    trainer.update()
    control = Trainer.from_bytes(trainer.to_bytes())
    trainer.retune(clip_range=0.001, learning_rate=0.01, ent_coef=0.5, max_grad_norm=5)
    loaded = Trainer.from_bytes(trainer.to_bytes())
    for _ in range(2):
        fingerprint = trainer.update().fingerprint
        assert loaded.update().fingerprint == fingerprint != control.update().fingerprint
    assert not torch.are_deterministic_algorithms_enabled()


@needs_cuda
def test_a_cuda_policy_exports_and_its_checkpoint_trains_without_a_gpu(tmp_path):
    trainer = Trainer(Config(**SMALL, **CASES["cnn"], device="cuda"))
    trainer.update()
    assert trainer.backend == "cuda_graph"
    rows = trainer.detail.rollout.observations[:4]
    exported = onnxruntime.InferenceSession(trainer.export_policy())
    (values,) = exported.run(["value"], {"observation": rows.astype(np.float32)})
    assert values == approx([trainer.predict_value(r.reshape(36, 36, 1)) for r in rows], abs=2e-3)

    trainer.save(path := tmp_path / "checkpoint")
    program = (
        "import sys, examples.pixel_catch, ppo_core; trainer = ppo_core.Trainer.load(sys.argv[1]);"
        "print(trainer.fingerprint, trainer.update().update, trainer.backend)"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output([sys.executable, "-c", program, path], env=environment)
    assert output.decode().split() == [trainer.fingerprint, "2", "onnx+eager"]
