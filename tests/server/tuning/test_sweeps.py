import csv

import pytest

from tests.support.server import TINY_SETTINGS, wait_until
from tests.support.synthetic import open_store

SHORT = TINY_SETTINGS | {"total_timesteps": 5 * TINY_SETTINGS["n_steps"]}
CLIPS = {"clip_range": ["1e-1", 0.3]}


def start_sweep(api, **body):
    return api.request_json("POST", "/api/sweeps", {"config": SHORT, "seeds": 2} | body)


def wait_for_sweep(api, sweep, condition):
    def check_condition():
        current = api.request_json("GET", f"/api/sweeps/{sweep['id']}")
        return current if condition(current) else None

    return wait_until(check_condition, "the sweep")


def wait_until_ended(api, sweep):
    return wait_for_sweep(api, sweep, lambda current: current["status"] == "ended")


def compare_runs(api, runs):
    return api.request_json("POST", "/api/compare", {"runs": runs})


def test_every_combination_trains_with_every_seed_as_it_would_alone(api):
    body = {"config": SHORT | {"seed": 7}, "vary": CLIPS | {"n_epochs": [1, 2]}, "seeds": 2}
    before = api.request_json("GET", "/api/runs")
    preview = api.request_json("POST", "/api/sweeps/preview", body)
    assert preview == {"runs": 8, "combinations": 4, "timesteps": 8 * 160}
    assert len(api.request_json("GET", "/api/runs")) == len(before)

    sweep = wait_until_ended(api, start_sweep(api, **body))
    assert (sweep["counts"], sweep["progress"], sweep["seconds_left"]) == ({"finished": 8}, 1, None)
    configs = [api.get_run(run)["config"] for run in sweep["run_ids"]]
    assert [(c["seed"], c["clip_range"], c["n_epochs"]) for c in configs] == [
        (seed, clip, epochs) for seed in (7, 8) for clip in (0.1, 0.3) for epochs in (1, 2)
    ]
    alone = api.train_run(5, seed=8, clip_range=0.3)
    assert api.get_fingerprints(sweep["run_ids"][-1]) == api.get_fingerprints(alone)

    for run in sweep["run_ids"]:
        api.request_json("DELETE", f"/api/runs/{run}")
    assert api.get(f"/api/sweeps/{sweep['id']}").status_code == 404


@pytest.mark.parametrize(
    ("body", "field", "expected_text"),
    [
        ({"vary": {"clip_range": [0.1, -1]}}, "clip_range", "got -1"),
        ({"vary": {"clip_rang": [0.1]}}, "clip_rang", "Did you mean clip_range?"),
        ({"vary": {"clip_range": [0.1, "1e-1"]}}, "clip_range", "twice"),
        ({"vary": {"clip_range": []}}, "vary.clip_range", "at least 1"),
        ({"vary": {"seed": [1, 2]}}, "seed", "number of seeds"),
        ({"vary": {"env": ["CartPole-v1", "CartPol-v1"]}}, "env", "CartPole-v1"),
        ({"vary": {"n_envs": [1, 1024], "n_steps": [32, 2048]}}, "n_steps", "times n_envs"),
        ({"vary": {"env_kwargs": [{}, {"path": "/etc"}]}}, "env_kwargs", "path"),
        ({"vary": {"gamma": [i / 200 for i in range(200)]}, "seeds": 3}, "seeds", "got 600"),
        ({"vary": {f"k{i}": list(range(1000)) for i in range(50)}}, "seeds", "at most 500"),
    ],
)
def test_nothing_starts_if_any_combination_is_bad(api, body, field, expected_text):
    before = [len(api.request_json("GET", path)) for path in ("/api/runs", "/api/sweeps")]
    for path in ("/api/sweeps/preview", "/api/sweeps"):
        reply = api.post(path, json={"config": SHORT, "seeds": 2} | body)
        assert reply.status_code == 422
        assert reply.json()["problems"][0]["field"] == field
        assert expected_text in reply.json()["detail"]
    assert [len(api.request_json("GET", path)) for path in ("/api/runs", "/api/sweeps")] == before


def test_a_failed_run_does_not_end_it(api):
    sweep = start_sweep(
        api, config=SHORT | {"env": "Walk-v0"}, vary={"env_kwargs": [{"fault": "raise"}, {}]}
    )
    assert wait_until_ended(api, sweep)["counts"] == {"failed": 2, "finished": 2}


@pytest.mark.slow
def test_it_is_controlled_as_one_and_survives_a_restart(private_server):
    server = private_server("--cores", "1")
    sweep = start_sweep(
        server.api, config=TINY_SETTINGS | {"total_timesteps": 10**8}, vary=CLIPS, name="Mine"
    )
    path = f"/api/sweeps/{sweep['id']}"
    running = wait_for_sweep(server.api, sweep, lambda current: current["progress"] > 0)
    assert running["counts"] == {"running": 1, "queued": 3}
    done = round(running["progress"] * 4e8)
    record = server.api.request_json(
        "GET", f"/api/runs/{sweep['run_ids'][0]}/update-at?timesteps={done}"
    )
    speed = done / record["scalars"]["training_time"]
    assert running["seconds_left"] == pytest.approx((4e8 - done) / speed)

    server.kill()
    api = server.start().api
    restored = api.request_json("GET", path)
    assert (restored["name"], restored["run_ids"]) == ("Mine", sweep["run_ids"])
    assert (restored["status"], restored["seconds_left"]) == ("paused", None)
    assert restored["progress"] >= running["progress"]

    assert api.request_json("POST", f"{path}/resume")["status"] == "running"
    wait_for_sweep(api, sweep, lambda current: current["progress"] > restored["progress"])
    api.request_json("POST", f"{path}/pause")
    assert wait_for_sweep(api, sweep, lambda current: current["status"] == "paused")["counts"] == {
        "paused": 4
    }
    assert api.request_json("POST", f"{path}/stop")["counts"] == {"stopped": 4}
    assert api.request_json("POST", f"{path}/resume")["status"] == "ended"


def test_time_left_follows_the_pace(api):
    sweep = start_sweep(
        api, config=TINY_SETTINGS | {"total_timesteps": 32 * 1000}, seeds=1, pace=0.5
    )
    current = wait_for_sweep(api, sweep, lambda current: current["progress"] > 0)
    assert current["seconds_left"] == pytest.approx(2000 * (1 - current["progress"]))


def test_from_a_fork_point_each_seed_reseeds_what_follows(api):
    parent = api.train_run(8)
    sweep = wait_until_ended(
        api, start_sweep(api, config={}, fork={"run": parent, "at": 4}, vary=CLIPS)
    )
    runs = sweep["run_ids"]
    assert [api.get_run(run)["journal"] for run in runs] == [
        [{"from_update": 5, "changes": {"clip_range": clip, "seed": seed}}]
        for seed in (0, 1)
        for clip in (0.1, 0.3)
    ]
    table = api.get("/api/export", params={"format": "csv", "run": runs}).text.splitlines()
    seeds = {row["run"]: row["seed"] for row in csv.DictReader(table)}
    assert [seeds[run] for run in runs] == ["0", "0", "1", "1"]
    histories = [api.get_fingerprints(run) for run in (parent, runs[0], runs[2])]
    assert {tuple(history[:4]) for history in histories} == {tuple(histories[0][:4])}
    assert len({history[4] for history in histories}) == 3

    assert compare_runs(api, runs)["verdict"]["missing_seeds"] == 6
    added = wait_until_ended(
        api, api.request_json("POST", "/api/sweeps/more-seeds", {"runs": runs})
    )["run_ids"]
    assert [api.get_run(run)["forked_at"] for run in added] == [4] * 6
    comparison = compare_runs(api, runs + added)
    assert [group["finished"] for group in comparison["groups"]] == [5, 5]
    first, second = ([run["final_return"] for run in g["runs"]] for g in comparison["groups"])
    expected = sum((a > b) + (a == b) / 2 for a in first for b in second) / 25
    assert comparison["verdict"]["probability"]["value"] == pytest.approx(expected)


def test_a_fork_point_needs_steps_left_and_settings_that_can_change(api):
    body = {"fork": {"run": api.train_run(2), "at": 2}, "seeds": 2}
    assert "more than the 64 steps" in api.post("/api/sweeps", json=body).text
    body["config"] = {"total_timesteps": "1e2"}
    assert api.request_json("POST", "/api/sweeps/preview", body)["timesteps"] == 2 * 36
    assert "cannot change" in api.post("/api/sweeps", json=body | {"vary": {"n_steps": [8]}}).text


def test_a_fork_and_its_control_get_new_seeds_that_replay_the_retune(api):
    parent = api.train_run(4, seed=3)
    fork = api.send_command(parent, "fork", at=2, changes={"gamma": 0.5})["id"]
    body = {"runs": [parent, fork], "seeds": 2}
    added = wait_until_ended(api, api.request_json("POST", "/api/sweeps/more-seeds", body))[
        "run_ids"
    ]
    groups = compare_runs(api, [parent, fork, *added])["groups"]
    assert [[run["seed"] for run in group["runs"]] for group in groups] == [["3", "4"]] * 2
    assert groups[1]["settings"] == {"gamma": "0.99 → 0.5 from update 3"}
    enough = api.post("/api/sweeps/more-seeds", json=body | {"runs": [parent, fork, *added]})
    assert enough.status_code == 409


def test_new_seeds_of_an_extended_run_get_its_whole_budget(api):
    first = api.train_run(3, estimator="trajectory", objective="log_prob")
    api.send_command(first, "extend", steps="1e2")
    budget = api.wait_for_run(first, "finished")["current"]["total_timesteps"]
    added = wait_until_ended(
        api, api.request_json("POST", "/api/sweeps/more-seeds", {"runs": [first]})
    )["run_ids"]
    assert min(api.get_run(run)["timesteps"] for run in added) >= budget
    assert len(compare_runs(api, [first, *added])["groups"]) == 1


@pytest.mark.slow
def test_the_forks_of_a_sweep_share_one_checkpoint(private_server):
    server = private_server()
    parent = server.api.train_run(3)
    config = {"total_timesteps": 10**9}
    sweep = start_sweep(server.api, fork={"run": parent, "at": 2}, config=config, seeds=20)
    server.api.request_json("POST", f"/api/sweeps/{sweep['id']}/pause")
    server.api.request_json("DELETE", f"/api/runs/{parent}")
    server.stop()
    with open_store(server.data_directory) as store:
        assert store.database.execute("SELECT count(*) FROM checkpoints WHERE n = 2") == [(1,)]
        assert {store.checkpoints.find_nearest(run, 2).update for run in sweep["run_ids"]} == {2}


@pytest.mark.slow
def test_a_resumed_sweep_runs_on_in_the_fork_of_an_inexact_run(private_server):
    server = private_server()
    sweep = start_sweep(
        server.api, config=TINY_SETTINGS | {"env": "NoisyWalk-v0"}, seeds=1, pace=20
    )
    server.api.wait_for_run(sweep["run_ids"][0], update=3)
    server.kill()
    with open_store(server.data_directory) as store, store.transaction():
        store.database.execute("DELETE FROM checkpoints")  # So that resuming has to replay.
    api = server.start().api
    api.request_json("POST", f"/api/sweeps/{sweep['id']}/resume")
    resumed = wait_for_sweep(api, sweep, lambda current: current["run_ids"] != sweep["run_ids"])
    assert resumed["run_ids"] == [api.get_run(sweep["run_ids"][0])["continued_as"]]
    assert resumed["status"] == "running"
    assert "stopped" not in resumed["counts"]
