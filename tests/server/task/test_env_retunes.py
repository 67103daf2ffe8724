"""Retuning, forking and sweeping an environment's arguments."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppo_core import SettingsError
from ppo_server.workers.handlers.env_arguments import compute_slider_range
from tests.support.command import run_pposcope
from tests.support.reference import compute_reference_fingerprints
from tests.support.server import TINY_SETTINGS

PENDULUM = TINY_SETTINGS | {"env": "Pendulum-v1"}


def start_paused_run(scope, api, **options):
    run = scope.run(api.start_run(pace=20, **options))
    api.wait_for_run(run.id, update=1)
    run.pause()
    api.wait_for_run(run.id, "paused")
    return run


def step_run(api, run):
    update = run.refresh().update
    run.step()
    return api.wait_for_run(run.id, "paused", update + 1)


def test_retunes_accumulate_and_a_recipe_reproduces_them(scope, api, tmp_path):
    run = start_paused_run(scope, api, env="FrozenLake-v1", env_kwargs={"map_name": "8x8"})
    run.retune(env_kwargs={"is_slippery": False})
    step_run(api, run)
    run.retune(**{"env_kwargs.max_episode_steps": 7}, clip_range=0.1)
    state = step_run(api, run)
    assert run.refresh().current["env_kwargs"] == {"is_slippery": False, "max_episode_steps": 7}
    assert max(api.get_records(run.id)[-1]["episodes"]["lengths"]) == 7
    assert api.get_fingerprints(run.id) == compute_reference_fingerprints(state)

    defaults = api.request_json("GET", f"/api/runs/{run.id}/fork-defaults?at={state['update'] - 1}")
    assert defaults["settings"]["env_kwargs"] == {"map_name": "8x8", "is_slippery": False}
    [recipe] = scope.export("recipe", run, to=tmp_path)
    copy = scope.start(file=recipe, total_timesteps=state["timesteps"]).wait()
    assert api.get_fingerprints(copy.id) == api.get_fingerprints(run.id)


@pytest.mark.parametrize(
    ("env", "changes", "cause"),
    [
        ("Pendulum-v1", {"gravity": 3}, "takes no gravity"),
        ("Pendulum-v1", {"g": "heavy"}, "must be a number"),
        ("Pendulum-v1", {"g": float("nan")}, "must be finite"),
        ("Pendulum-v1", {"max_episode_steps": 0}, "max_episode_steps=0"),
        ("Lever-v0", {"fixed": 4}, "set_parameters"),
        ("Lever-v0", {"repeat_count": 1.5}, "TypeError"),  # Only `step` raises it.
    ],
)
def test_a_bad_retune_is_rejected_and_the_run_continues(scope, api, env, changes, cause):
    run = start_paused_run(scope, api, env=env)
    with pytest.raises(SettingsError, match=cause):
        run.retune(env_kwargs=changes)
    with pytest.raises(SettingsError, match=cause):
        run.fork(env_kwargs=changes)
    assert step_run(api, run)["journal"] == []


def test_a_new_runs_journal_is_checked_against_the_environment(api):
    journal = [{"from_update": 5, "changes": {"env_kwargs": {"gravity": 1}}}]
    reply = api.post("/api/runs", json={"config": PENDULUM, "journal": journal})
    assert reply.status_code == 422
    assert "takes no gravity" in reply.json()["detail"]


def test_arguments_are_listed_with_registered_values_and_types(api):
    listed = api.request_json("GET", "/api/env-arguments?env=FrozenLake8x8-v1")
    defaults = {argument["name"]: argument["default"] for argument in listed}
    assert (defaults["map_name"], defaults["is_slippery"]) == ("8x8", True)
    assert "render_mode" not in defaults

    def get_tunables(run_id):
        arguments = api.request_json("GET", f"/api/runs/{run_id}/env-arguments")
        return {a["name"]: (a["initial_value"], a["setting"]["kind"]) for a in arguments}

    assert get_tunables(api.start_run(1, env="Pendulum-v1", env_kwargs={"g": 8})) == {
        "g": (8, "number"),
        "max_episode_steps": (200, "integer"),
    }
    assert get_tunables(api.start_run(1, env="Lever-v0")) == {
        "gain": (1.0, "number"),
        "repeat_count": (1, "integer"),
    }


@settings(derandomize=True, database=None)
@given(st.integers(-(10**15), 10**15) | st.floats(-1e15, 1e15).filter(lambda x: abs(x) > 1e-300))
def test_a_slider_range_contains_its_value(value):
    low, high = compute_slider_range(value, isinstance(value, int))
    assert low <= value <= high
    assert low < high


def test_inspect_decodes_samples_after_a_set_parameters_retune(api):
    journal = [{"from_update": 2, "changes": {"env_kwargs": {"gain": 5.0}}}]
    run_id = api.train_run(2, env="Lever-v0", journal=journal)
    inspection = api.request_json("GET", f"/api/runs/{run_id}/inspect?sort=reward&descending=true")
    assert inspection["sample"]["raw_reward"] == 5
    assert [part["name"] for part in inspection["sample"]["action"]] == ["action"]


def test_a_sweep_varies_one_argument_and_keeps_the_others(scope):
    shared = PENDULUM | {"total_timesteps": 32, "env_kwargs": {"max_episode_steps": 9}}
    runs = scope.sweep(vary={"env_kwargs.g": [5, 9.5]}, seeds=1, **shared).wait().runs
    assert [run.state.config.env_kwargs for run in runs] == [
        {"max_episode_steps": 9, "g": g} for g in (5, 9.5)
    ]
    comparison = scope.compare(*runs)
    assert comparison.differing == ["env_kwargs.g"]
    assert [group.values["env_kwargs.g"] for group in comparison.groups] == [5, 9.5]


def test_a_fork_is_labelled_by_its_argument_and_its_control_is_exact(scope, api):
    parent = scope.run(api.train_run(4, env="Pendulum-v1"))
    fork, control = parent.fork(2, env_kwargs={"g": 3.5}).wait(), parent.fork(2).wait()
    assert fork.state.name.startswith("g 3.5 from 2 · ")
    assert api.get_fingerprints(control.id) == api.get_fingerprints(parent.id)
    assert api.get_fingerprints(fork.id)[2] != api.get_fingerprints(parent.id)[2]
    assert [group.label for group in scope.compare(parent, fork, control).groups] == [
        "g default",
        "g default → 3.5 from update 3",
    ]


@pytest.mark.slow
def test_the_command_line_sweeps_an_argument_from_a_run(server, api):
    parent_id = api.train_run(3, env="Pendulum-v1")
    options = "--vary", "env_kwargs.g=4,12.5", "--set", "env_kwargs.max_episode_steps=8"
    run_pposcope(
        server.data_directory, "sweep", "--from", parent_id, "--at", 1, *options, "--seeds", 1
    )
    forks = [run for run in api.request_json("GET", "/api/runs") if run["parent_id"] == parent_id]
    assert [fork["journal"][0]["changes"]["env_kwargs"] for fork in forks] == [
        {"max_episode_steps": 8, "g": g} for g in (4, 12.5)
    ]
