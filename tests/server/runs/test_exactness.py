"""Environment state, code versions and exactness per update, through a real server."""

import json
import shutil
import time
from pathlib import Path

import pytest

from ppo_server.client import Client, RefusedError
from ppo_server.importers.settings_file import read_settings
from ppo_server.runs.managed.session import TIMEOUT_SECONDS
from tests.support import stateful_environments
from tests.support.command import run_pposcope
from tests.support.reference import compute_reference_fingerprints
from tests.support.server import TINY_SETTINGS, Server, wait_until

STEPS = TINY_SETTINGS["n_steps"]
OPAQUE = {"env": "OpaqueCursor-v0", "n_steps": 512, "batch_size": 512}
RELEASE = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"
PAID_SOURCE = """\
import gymnasium
def make():
    env = gymnasium.make("CartPole-v1", max_episode_steps=4)
    return gymnasium.wrappers.TransformReward(env, lambda _: {reward})
gymnasium.register("Paid-v0", make)
"""


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exactness")
    (directory / "paid.py").write_text(PAID_SOURCE.format(reward=1))
    imports = [directory / "paid.py", stateful_environments.__file__]
    server = Server(directory / "data", imports=imports).start()
    yield server
    server.stop()


@pytest.fixture
def set_reward(own_server):
    def write_source(reward):
        own_server.imports[0].write_text(PAID_SOURCE.format(reward=reward))

    write_source(1)
    return write_source


def start_paused_run(api, updates, **settings):
    """Returns the id of a run that is paused after its first update."""
    run = api.start_run(updates, pace=0.01, **settings)
    api.wait_for_run(run, update=1)
    api.send_command(run, "pause")
    api.wait_for_run(run, "paused")
    api.request_json("PATCH", f"/api/runs/{run}", {"pace": None})
    return run


def resume_to_end(api, run):
    api.send_command(run, "resume")
    return api.wait_for_run(run, "finished")


def get_ranges(run):
    return [(r["first_update"], r["last_update"], r["cause"]) for r in run["inexact_ranges"]]


def get_returns(api, run):
    return [record["scalars"]["episode_return"] for record in api.get_records(run)]


def assert_equals_uninterrupted(api, run):
    finished = api.wait_for_run(run, "finished")
    assert api.get_fingerprints(run) == compute_reference_fingerprints(finished)
    assert (finished["inexact"], finished["inexact_ranges"]) == (None, [])


@pytest.mark.parametrize("settings", [{"env": "LevelCurriculum-v0", "n_steps": STEPS}, OPAQUE])
def test_state_survives_an_extension_and_forks(own_server, settings):
    api = own_server.api
    run = api.train_run(4, **settings)
    api.send_command(run, "extend", steps=2 * settings["n_steps"])
    assert_equals_uninterrupted(api, run)
    for at in (4, 5):
        changes = {"total_timesteps": 7 * settings["n_steps"]}
        assert_equals_uninterrupted(
            api, api.send_command(run, "fork", at=at, changes=changes)["id"]
        )
    assert api.request_json("GET", f"/api/runs/{run}/inspect?update=5")["update"] == 5


@pytest.mark.slow
def test_state_in_a_class_is_replayed_and_does_not_reach_the_next_run(own_server):
    api = own_server.api
    run = api.train_run(2, env="SharedCounter-v0")
    api.send_command(run, "extend", steps=2 * STEPS)
    assert api.wait_for_run(run, "finished")["inexact"] is None
    assert api.get_fingerprints(run) == api.get_fingerprints(
        api.train_run(4, env="SharedCounter-v0")
    )
    for update in (1, 3):
        assert api.request_json("GET", f"/api/runs/{run}/inspect?update={update}")


def test_evaluation_and_playback_start_at_trainings_curriculum_level(own_server):
    api = own_server.api
    run = api.train_run(4, env="LevelCurriculum-v0")
    evaluation = api.send_command(run, "evaluate", episodes=4, seed=3)
    levels = [round(value / 5) for value in evaluation["returns"]]
    assert levels == [13, 14, 14, 15]  # Training had begun its 26th episode.
    lines = api.post(f"/api/runs/{run}/playback", json={"seed": 3}).text.splitlines()
    steps = [step for line in lines for step in json.loads(line)["steps"]]
    assert steps[-1]["total_reward"] == evaluation["returns"][0]


def test_an_opaque_run_reports_the_progress_of_its_replay_from_update_0(own_server):
    api = own_server.api
    run = api.train_run(3, **OPAQUE, env_kwargs={"step_seconds": 4e-4})
    api.send_command(run, "extend", steps=1)
    assert (
        wait_until(lambda: api.get_run(run)["progress"], "replay progress", 30)["phase"]
        == "replaying"
    )
    assert api.wait_for_run(run, "finished")["progress"] is None


@pytest.mark.slow
def test_a_long_pause_releases_only_a_restorable_runs_worker_and_a_kill_loses_no_state(
    private_server,
):
    server = private_server(imports=[stateful_environments.__file__])
    api = server.api
    opaque = start_paused_run(api, 300, **OPAQUE)
    curriculum = start_paused_run(api, 300, env="LevelCurriculum-v0")
    time.sleep(TIMEOUT_SECONDS["idle"] + 2)  # That timeout is the subject of this test.
    for run in (opaque, curriculum):
        api.request_json("PATCH", f"/api/runs/{run}", {"pace": 5})
        api.send_command(run, "resume")
        api.wait_for_run(run, update=4)
    opaque_ids, curriculum_ids = (
        {record["scalars"]["info/instance_id"] for record in api.get_records(run)}
        for run in (opaque, curriculum)
    )
    assert (len(opaque_ids), len(curriculum_ids)) == (1, 2)
    server.kill()
    api = server.start().api
    for run in (opaque, curriculum):
        api.send_command(run, "resume")
        api.wait_for_run(run, update=api.get_run(run)["update"] + 2)
        stopped = api.send_command(run, "stop")
        assert api.get_fingerprints(run) == compute_reference_fingerprints(stopped)
        assert stopped["inexact"] is None


def test_a_resume_after_an_edit_uses_and_journals_the_new_code(own_server, set_reward):
    api = own_server.api
    run = start_paused_run(api, 3, env="Paid-v0")
    set_reward(20)
    finished = resume_to_end(api, run)
    assert get_returns(api, run) == [4, 80, 80]
    old, new = finished["code_versions"]
    assert (old["from_update"], new["from_update"]) == (1, 2)
    assert "code has changed" in finished["notice"]
    request = {"runs": [run], "keys": ["episode_return"], "x": "update"}
    [mark] = api.request_json("POST", "/api/series", request)["runs"][0]["marks"]
    assert (mark["from_update"], mark["changes"]) == (2, {"code_version": new["version"]})
    recipe = api.get("/api/export", params={"format": "recipe", "run": run}).text
    assert f"from update 2: version {new['version']}" in recipe
    assert read_settings(recipe).settings["env"] == "Paid-v0"


def test_compare_separates_versions_and_their_text_is_deleted_with_the_runs(own_server, set_reward):
    api = own_server.api
    runs = [api.train_run(1, env="Paid-v0", seed=seed) for seed in (0, 1)]
    set_reward("len('<b>')")
    runs.append(api.train_run(1, env="Paid-v0", seed=2))
    comparison = api.request_json("POST", "/api/compare", {"runs": runs})
    assert [group["seeds"] for group in comparison["groups"]] == [2, 1]
    assert comparison["differing"] == ["code_version"]
    assert "different code" in comparison["verdict"]["text"]
    before, after = (group["values"]["code_version"] for group in comparison["groups"])
    path = f"/api/code/diff?before={before}&after={after}"
    [file] = api.request_json("GET", path)["files"]
    changed = [line[0] + line.split("_: ")[1] for line in file["lines"] if line[0] in "+-"]
    assert (file["path"], changed) == ("paid.py", ["-1)", "+len('<b>'))"])
    api.request_json("DELETE", f"/api/runs/{runs[2]}")
    assert api.get(path).status_code == 404


def test_a_mismatch_covers_only_its_updates_and_clears_when_the_edit_is_undone(
    own_server, set_reward
):
    api = own_server.api
    run = api.train_run(4, env="Paid-v0")
    set_reward(300)
    assert api.get(f"/api/runs/{run}/inspect?update=2").json()["code"] == "inexact_run"
    assert get_ranges(api.get_run(run)) == [(1, 2, "replay_mismatch")]
    assert api.get_run(run)["inexact"]
    set_reward(1)
    fork = api.send_command(run, "fork", at=3)
    assert (fork["forked_at"], fork["inexact"], api.get_run(run)["inexact"]) == (3, None, None)


def test_a_fork_needs_agreement_to_move_and_inspecting_does_not_change_that(server, api):
    run = start_paused_run(api, 6, env="NoisyWalk-v0")
    resume_to_end(api, run)
    history = api.get_records(run)

    def try_forks():
        sweep = {"fork": {"run": run, "at": 5}, "seeds": 1}
        replies = [api.post(f"/api/runs/{run}/fork", json={"at": 5})]
        replies.append(api.post("/api/sweeps", json=sweep))
        refusals = [(r.status_code, r.json()["code"], r.json()["nearest_update"]) for r in replies]
        fork = api.send_command(run, "fork", at=1)
        defaults = api.request_json("GET", f"/api/runs/{run}/fork-defaults?at=1")
        return refusals, fork["forked_at"], fork["inexact"], defaults

    before = try_forks()
    assert before[:3] == ([(409, "inexact_fork_point", before[0][0][2])] * 2, 1, None)
    nearest = before[0][0][2]
    assert 1 <= nearest < 5
    assert api.get(f"/api/runs/{run}/inspect?update=1").status_code == 409
    assert try_forks() == before

    with Client(server.data_directory) as client:
        with pytest.raises(RefusedError, match=f"can start from is {nearest}"):
            client.run(run).fork(5)
        assert client.run(run).fork(5, allow_earlier=True).state.forked_at == nearest
        sweep = client.run(run).sweep(5, vary={}, seeds=1, allow_earlier=True)
        assert sweep.runs[0].state.forked_at == nearest
    _, err = run_pposcope(server.data_directory, "sweep", "--from", run, "--at", 5, code=1)
    assert f"Pass --at {nearest} " in err
    assert api.send_command(run, "extend", steps=STEPS)["id"] == run
    assert api.wait_for_run(run, "finished")["update"] == 7
    assert api.get_records(run)[:6] == history


@pytest.mark.slow
def test_format_1_runs_continue_from_checkpoints_and_their_new_updates_replay(
    private_server, tmp_path
):
    api = private_server(data_directory=shutil.copytree(RELEASE, tmp_path / "old"), imports=[]).api
    first, fork, paused, *_ = api.request_json("GET", "/api/runs")
    assert get_ranges(first) == get_ranges(fork) == [(1, 5, "format_1")]
    assert first["config"]["mask_actions"] == "false"
    error_body = api.post(f"/api/runs/{first['id']}/fork", json={"at": 4}).json()
    assert (error_body["code"], error_body["nearest_update"]) == ("inexact_fork_point", 3)
    assert "0.1.0" in api.get(f"/api/runs/{first['id']}/inspect?update=2").json()["detail"]
    assert api.send_command(first["id"], "evaluate", episodes=1)["update"] == 5

    run = paused["id"]
    api.request_json("PATCH", f"/api/runs/{run}", {"pace": None})
    finished = resume_to_end(api, run)
    assert get_ranges(finished) == [(1, 1, "format_1")]
    assert (finished["inexact"], finished["notice"]) == (None, None)
    assert api.request_json("GET", f"/api/runs/{run}/inspect?update=2")["update"] == 2
    for at in (1, 6):
        control = api.wait_for_run(api.send_command(run, "fork", at=at)["id"], "finished")
        assert (control["forked_at"], control["inexact"]) == (at, None)
        assert api.get_fingerprints(control["id"]) == api.get_fingerprints(run)
