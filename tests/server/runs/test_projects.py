import json

import pytest

from ppo_server.client import Client
from tests.support.command import TINY_OPTIONS, run_pposcope
from tests.support.server import TINY_SETTINGS

SHORT = TINY_SETTINGS | {"total_timesteps": 64}


def test_forks_and_sweeps_stay_in_their_project(server, api):
    scope = Client(server.data_directory)
    run = scope.start(project=" ünï & co ", **SHORT).wait()
    fork = run.fork(1, gamma=0.9)
    forks = run.sweep(1, vary={"gamma": [0.5]}, seeds=1).runs
    sweep = scope.sweep(vary={"gamma": [0.5]}, seeds=1, project="ünï & co", **SHORT)
    body = {"runs": sweep.wait().state.run_ids, "seeds": 2}
    more_ids = api.request_json("POST", "/api/sweeps/more-seeds", body)["run_ids"]
    expected = [run.id, fork.id, forks[0].id, *sweep.state.run_ids, *more_ids]
    assert [each.id for each in scope.runs(project="ünï & co")] == expected
    assert fork.edit(project=None).state.project is None
    assert fork.id not in [each.id for each in scope.runs(project="ünï & co")]


def test_generated_names_lead_with_what_differs(server):
    scope = Client(server.data_directory)

    def start_run(**changes):
        state = scope.start(project="names", **SHORT | changes).state
        return state.name.replace(f"#{state.number}", "#N")

    assert start_run() == "CartPole-v1 #N"
    assert start_run(seed=1, gamma=0.9) == "gamma 0.9 · seed 1 · CartPole-v1 #N"
    assert start_run(clip_range=0.1) == "clip_range 0.1 · gamma 0.99 (+1) · CartPole-v1 #N"
    assert start_run(total_timesteps=32) == "clip_range 0.2 · CartPole-v1 #N"
    assert start_run() == "total_timesteps 64 · CartPole-v1 #N"
    assert start_run(env="Acrobot-v1") == "Acrobot-v1 #N"


@pytest.mark.slow
def test_commands_take_a_project(server):
    options = [*TINY_OPTIONS, "--set", "total_timesteps=32", "--project", "typed"]
    run_pposcope(server.data_directory, "train", *options)
    run_pposcope(server.data_directory, "sweep", "--seeds", 1, *options)
    listed, _ = run_pposcope(server.data_directory, "list", "--project", "typed", "--json")
    assert [run["project"] for run in json.loads(listed)] == ["typed"] * 2
    table, _ = run_pposcope(server.data_directory, "list")
    assert table.splitlines()[-1].endswith("typed")
    _, notice = run_pposcope(server.data_directory, "list", "--project", "typo")
    assert "no runs in project 'typo'" in notice
    assert "typed" in notice
