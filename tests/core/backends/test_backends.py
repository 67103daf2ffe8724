"""Each faster backend against eager torch, and the fallback when it cannot agree."""

from typing import get_args

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pytest import approx
from torch.nn import functional

from ppo_core import Config, Trainer
from ppo_core.backends.base import EagerBackend, Step
from ppo_core.backends.compiler import StepCompiler
from ppo_core.backends.onnx import operators
from ppo_core.backends.onnx.backend import OnnxBackend
from ppo_core.spec.config import Activation, Estimator, Objective
from tests.core.scripted import Script

ACTION_SPACES = {
    "discrete": spaces.Discrete(3, start=-1),
    "multi_discrete": spaces.MultiDiscrete([2, 4]),
    "multi_binary": spaces.MultiBinary(3),
    "box": spaces.Box(-1, 1, (2,)),
    "nested": spaces.Dict(a=spaces.Box(-1, 1), b=spaces.Discrete(2)),
}
OBSERVATION_SPACES = {
    "box": spaces.Box(-2, 2, (3,)),
    "discrete": spaces.Discrete(5),
    "image": spaces.Box(0, 255, (2, 2, 3), np.uint8),
    "nested": spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 1, (2,))]),
}


def assert_matches_eager(action_space="discrete", observation_space="box", **settings):
    script = Script(
        time_limit=3,
        action_space=ACTION_SPACES[action_space],
        observation_space=OBSERVATION_SPACES[observation_space],
        observe=lambda env: env.observation_space.sample(),
        reward=lambda env, action: env.np_random.normal(),
    )
    defaults = {"n_steps": 24, "batch_size": 12, "n_epochs": 3, "net_arch": [8], "ent_coef": 0.05}
    defaults |= {"learning_rate": 0.01, "clip_range": 0.02, "clip_range_vf": 0.05}
    config = Config(env=script.id, **defaults | settings)
    compiled, reference = Trainer(config), Trainer(config, backend=EagerBackend())
    initial_parameters = reference.agent.model.flat_parameters.clone()
    actual, expected = compiled.update().scalars, reference.update().scalars

    assert (compiled.backend, reference.backend) == ("onnx", "eager")
    for key in expected.keys() - {"steps_per_second", "training_time"}:
        assert actual[key] == approx(expected[key], rel=1e-3, abs=1e-5), key
    parameters = reference.agent.model.flat_parameters
    assert (parameters - initial_parameters).abs().max() > 0.005
    assert compiled.agent.model.flat_parameters.numpy() == approx(parameters.numpy(), abs=2e-5)


@pytest.mark.parametrize("action_space", ACTION_SPACES)
@pytest.mark.parametrize("objective", get_args(Objective))
def test_onnx_matches_eager_for_each_objective_and_action_space(objective, action_space):
    assert_matches_eager(action_space, objective=objective)


@pytest.mark.parametrize("observation_space", OBSERVATION_SPACES)
@pytest.mark.parametrize("normalize", [False, True])
def test_onnx_matches_eager_for_each_observation_space(observation_space, normalize):
    assert_matches_eager("box", observation_space, normalize_observations=normalize)


@pytest.mark.parametrize(
    "settings",
    [{"activation_fn": name} for name in get_args(Activation)]
    + [{"estimator": name} for name in get_args(Estimator)],
    ids=str,
)
def test_onnx_matches_eager_for_each_activation_and_estimator(settings):
    assert_matches_eager(**settings)


def compile_function(function):
    """Returns the selected backend's name, and a function that runs the compiled step."""
    inputs, outputs = torch.full((4, 4), 7.0), torch.zeros(4, 4)
    step = Step(
        lambda: [function(inputs)], [inputs], [outputs], lambda rng: inputs.normal_(generator=rng)
    )
    compiler = StepCompiler(OnnxBackend(thread_count=1))
    run_step = compiler.compile_step(step)
    assert (inputs == 7).all()

    def evaluate(values):
        inputs.copy_(values)
        run_step()
        return outputs.clone()

    return compiler.backend_name, evaluate


def differentiate(function):
    @torch.enable_grad()
    def compute_gradient(x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x).sum(), x)[0]

    return compute_gradient


def modify_through_alias(x):
    mask = x > 0
    mask.view(4, 4).logical_and_(x > 1)
    return mask.float()


@pytest.mark.parametrize(
    ("function", "expected_backend"),
    [
        (lambda x: functional.elu(x, alpha=0.3), "onnx"),
        (differentiate(lambda x: functional.elu(x, alpha=0.3)), "onnx"),
        (differentiate(lambda x: functional.leaky_relu(x, 0.3)), "onnx"),
        (lambda x: torch.add(x, x, alpha=3), "eager"),
        (lambda x: torch.div(x, 0.3, rounding_mode="floor"), "eager"),
        (differentiate(functional.gelu), "onnx"),
        (lambda x: functional.gelu(x, approximate="tanh"), "eager"),
        (lambda x: torch.erfc(x), "eager"),
        (lambda x: functional.conv2d(x[None], torch.ones(1, 1, 3, 3), padding=1)[0], "eager"),
        (modify_through_alias, "eager"),
        (lambda x: x * x.sum().item(), "eager"),
        (lambda x: x * float(x.numpy().sum()), "eager"),
    ],
)
def test_any_function_gives_the_eager_result(function, expected_backend):
    backend_name, evaluate = compile_function(function)
    values = torch.linspace(-2, 3, 16).view(4, 4)
    assert evaluate(values).numpy() == approx(function(values).numpy(), abs=1e-6)
    assert backend_name == expected_backend


def test_random_draws_are_not_frozen():
    backend_name, evaluate = compile_function(lambda x: x + 1e-6 * torch.rand(4, 4))
    assert backend_name == "eager"
    assert not torch.equal(evaluate(torch.zeros(4, 4)), evaluate(torch.zeros(4, 4)))


@pytest.mark.parametrize("fault", ["missing", "wrong"])
def test_a_stale_operator_table_falls_back_to_eager(monkeypatch, fault):
    if fault == "missing":
        monkeypatch.delitem(operators.TRANSLATIONS, "minimum")
    else:
        monkeypatch.setitem(operators.TRANSLATIONS, "minimum", operators.TRANSLATIONS["maximum"])
    config = Config(n_steps=64, n_epochs=3, learning_rate=0.01, clip_range=0.01)
    trainer, reference = Trainer(config), Trainer(config, backend=EagerBackend())
    assert trainer.update().scalars["loss"] == approx(reference.update().scalars["loss"], rel=1e-4)
    assert trainer.backend == "onnx+eager"


@pytest.mark.parametrize("env_count", [1, 3, 600])
@pytest.mark.parametrize("action_space", ["discrete", "box"])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_policy_step_of_any_size_selects_eagers_actions(env_count, action_space, activation):
    """The smallest steps run as numpy calls, and the rest on ONNX Runtime."""
    script = Script(action_space=ACTION_SPACES[action_space])
    config = Config(env=script.id, activation_fn=activation, ortho_init=False)
    observations = torch.randn(env_count, 1, generator=torch.Generator().manual_seed(0))
    actions = []
    for trainer in (Trainer(config), Trainer(config, backend=EagerBackend())):
        masks = torch.ones(env_count, 0, dtype=torch.bool)
        step = trainer.agent.compile_policy_step(observations, masks)
        step.noise[:] = np.random.default_rng(0).normal(size=step.noise.shape)
        step.run()
        actions.append(step.actions)
        assert "+" not in trainer.backend
    assert actions[0] == approx(actions[1], abs=1e-5)


@pytest.mark.parametrize("env_count", [1, 3, 600])
def test_a_masked_policy_step_of_any_size_selects_the_only_legal_action(env_count):
    trainer = Trainer(Config(env=Script(action_space=spaces.Discrete(3)).id))
    masks = torch.zeros(env_count, 3, dtype=torch.bool)
    step = trainer.agent.compile_policy_step(torch.zeros(env_count, 1), masks)
    rng = np.random.default_rng(0)
    for _ in range(10):
        legal_actions = rng.integers(3, size=(env_count, 1))
        step.action_masks[:] = legal_actions == np.arange(3)
        step.noise[:] = rng.gumbel(size=step.noise.shape)
        step.run()
        assert step.actions.tolist() == legal_actions.tolist()
    assert trainer.backend == "onnx"


def test_an_overflow_gives_infinity_without_a_warning():
    backend_name, evaluate = compile_function(torch.exp)
    assert backend_name == "onnx"
    assert evaluate(torch.full((4, 4), 1e3)).isposinf().all()
