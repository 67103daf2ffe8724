"""Importing TensorBoard logs through the client and the command line."""

import json
import random
import signal

import gymnasium
import numpy as np
import pytest
from pytest import approx
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from torch.utils.tensorboard import SummaryWriter

from ppo_core.errors import SettingsError
from ppo_server.client import Client
from ppo_server.importers.tensorboard.log_directory import LogDirectory
from ppo_server.schemas.history import History, HistoryBatch, SparseColumn
from tests.support.command import run_pposcope, start_pposcope, wait_for_exit
from tests.support.event_logs import append_points, write_cleanrl_log
from tests.support.server import wait_until


@pytest.fixture
def scope(server):
    """A client of the shared server. The runs that a test adds are deleted after it."""
    with Client(server.data_directory) as client:
        existing_ids = {run.id for run in client.runs()}
        yield client
        for run in client.runs():
            if run.id not in existing_ids:
                run.delete()


def get_curve(run, key):
    return [(r.timesteps, r.scalars[key]) for r in run.records(follow=False) if key in r.scalars]


def get_series(api, run, key):
    body = {"runs": [run.id], "keys": [key], "points": 2000}
    series = api.request_json("POST", "/api/series", body)["runs"][0]["series"][key]
    return list(zip(series["x"], series["y"], strict=True))


def test_sb3s_values_belong_to_the_update_that_produced_them(scope, tmp_path):
    produced = []

    class RecordingPPO(PPO):
        def train(self):
            super().train()
            produced.append(dict(self.logger.name_to_value))

    model = RecordingPPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=2, seed=0)
    model.set_logger(configure(str(tmp_path / "CartPole-v1/ppo_seed7"), ["tensorboard"]))
    # An evaluation writes the pending train/ values in the middle of the next rollout.
    evaluation_env = Monitor(gymnasium.make("CartPole-v1"))
    model.learn(256, EvalCallback(evaluation_env, n_eval_episodes=1, eval_freq=100, verbose=0))
    model.logger.close()

    [run] = scope.import_logs(tmp_path)
    records = list(run.records())
    assert [record.timesteps for record in records] == [64, 128, 192, 256]
    for record, values in zip(records[:3], produced, strict=False):
        assert record.scalars["entropy"] == approx(-values["train/entropy_loss"])
        assert record.scalars["approx_kl"] == approx(values["train/approx_kl"])
        assert record.scalars["policy_loss"] == approx(values["train/policy_gradient_loss"])
    last = records[-1].scalars
    assert "entropy" not in last  # SB3 never writes its last update's.
    assert last["episode_return"] == approx(np.mean([info["r"] for info in model.ep_info_buffer]))
    assert [step for step, _ in get_curve(run, "eval_return")] == [128, 256]
    assert "eval/mean_ep_length" in run.state.metric_keys
    assert (run.state.name, run.state.env) == ("CartPole-v1/ppo_seed7", "CartPole-v1")
    assert (run.state.initial_seed, run.state.current["clip_range"]) == (7, 0.2)


def test_cleanrl_runs_have_episodes_and_group_over_seeds_beside_a_managed_run(scope, api, tmp_path):
    for seed, clip_coef in [(1, 0.2), (2, 0.2), (1, 0.1)]:
        write_cleanrl_log(tmp_path / f"{clip_coef}__{seed}", seed, clip_coef=clip_coef)
    runs = scope.import_logs(tmp_path)
    first, *_ = records = list(runs[0].records())
    assert [record.timesteps for record in records] == [512, 1024, 1536, 2048]
    assert (first.episodes.returns, first.episodes.lengths) == ([8, 12, 13], [8, 12, 13])
    assert first.scalars | {"training_time": 0} == {
        **{"episode_return": 11, "episode_length": 11, "value_loss": 6, "policy_loss": -0.25},
        **{"entropy": 0.5, "approx_kl": 0.0625, "clip_fraction": 0.125, "training_time": 0},
        **{"steps_per_second": 1000, "losses/old_approx_kl": 0.75},
    }
    assert runs[0].state.status == "finished"
    assert runs[0].state.external_settings == {
        **{"exp_name": "ppo", "seed": 1, "env": "CartPole-v1", "total_timesteps": 2148},
        **{"learning_rate": 2.5e-4, "n_envs": 4, "n_steps": 128, "clip_range": 0.1},
        **{"target_kl": None, "batch_size": 128},
    }
    groups = scope.compare(*runs, scope.run(api.train_run(4))).groups
    assert [group.seeds for group in groups] == [1, 2, 1]
    assert groups[1].final_return.value == 41.5
    assert [run.state for run in scope.import_logs(tmp_path)] == [run.state for run in runs]


@pytest.mark.parametrize(
    ("tags", "entropy_sign"),
    [
        ("Perf/total_fps,Perf/collection time,Train/mean_reward,Loss/value_function", 1),
        ("Perf/total_fps,Perf/collection_time,Train/mean_reward,Loss/value", 1),
        (
            "Performance/steps_per_second,Performance/collection_time,"
            "Training/mean_reward,Loss/value",
            -1,
        ),
    ],
    ids=["2.3", "5.5", "6.1"],
)
def test_rsl_rl_iterations_become_timesteps(scope, tmp_path, tags, entropy_sign):
    speed, collection, reward, value_loss = tags.split(",")
    rng, rollout_steps = random.Random(0), 24 * 4096
    with SummaryWriter(tmp_path) as writer:
        for iteration in range(12):
            seconds = rng.uniform(1, 3), rng.uniform(0.1, 0.2)
            scalars = {
                speed: int(rollout_steps / sum(seconds)),
                collection: seconds[0],
                collection.split("/")[0] + "/learning_time": seconds[1],
                **{reward: iteration, value_loss: 2, "Loss/entropy": 7 * entropy_sign},
                **{"Loss/surrogate": -0.5, "Episode_Reward/tracking": 0.25},
            }
            for tag, value in scalars.items():
                writer.add_scalar(tag, value, iteration)
            writer.add_scalar(f"{reward}/time", iteration, 20 * iteration)
    [run] = scope.import_logs(tmp_path)
    assert get_curve(run, "episode_return") == [(rollout_steps * (n + 1), n) for n in range(12)]
    expected = {"entropy": 7, "value_loss": 2, "policy_loss": -0.5, "Episode_Reward/tracking": 0.25}
    assert expected.items() <= next(run.records()).scalars.items()
    assert run.state.update == 12


def test_an_export_imports_with_the_same_values(scope, api, tmp_path):
    original = scope.run(api.train_run(3))
    scope.export("tensorboard", original, to=tmp_path)
    [run] = scope.import_logs(tmp_path)
    for key in ("entropy", "approx_kl", "grad_norm", "clip_range", "training_time"):
        assert np.array(get_curve(run, key)) == approx(np.array(get_curve(original, key)))


def test_hparams_in_a_subdirectory_belong_to_their_run(scope, tmp_path):
    for seed in (1, 2):
        with SummaryWriter(tmp_path / f"run{seed}") as writer:
            for tag in ("update", "=score", "episode_return"):
                writer.add_scalar(tag, seed, 5)
            hparams = {"seed": seed, "lr": 0.5, "optimizer": "adam", "anneal": False}
            writer.add_hparams(hparams | {"log_dir": f"run{seed}"}, {"final": 1})
    runs = scope.import_logs(tmp_path, env="Mine-v0", project="study")
    assert runs[0].state.project == "study"
    assert runs[1].state.external_settings == hparams | {"env": "Mine-v0"}
    assert runs[1].state.metric_keys == ["=score", "episode_return", "tag/update", "training_time"]
    assert [group.seeds for group in scope.compare(*runs).groups] == [2]


def test_every_import_leaves_what_the_files_hold(scope, server, api, tmp_path):
    """Steps grow and restart around block boundaries, while charts and a stream are open."""
    rng, expected, run_ids = random.Random(0), {}, set()
    with server.open_stream() as stream:
        for start, stop in [(0, 130), (130, 700), (256, 300), (299, 300), (3, 128), (128, 400)]:
            expected = {step: value for step, value in expected.items() if step < start}
            expected |= {step: rng.randrange(1000) for step in range(start, stop)}
            append_points(tmp_path, [("x", step, expected[step]) for step in range(start, stop)])
            [run] = scope.import_logs(tmp_path)
            assert get_curve(run, "x") == get_series(api, run, "x") == list(expected.items())
            if not run_ids:
                stream.send(json.dumps({"after": {run.id: 0}}))
            for message in map(json.loads, iter(lambda: stream.recv(timeout=30), None)):
                last = message.get("records", [None])[-1]
                if last and (last["update"], last["scalars"]["x"]) == (stop, expected[stop - 1]):
                    break
            run_ids.add(run.id)
    assert (len(run_ids), run.state.revision) == (1, 3)
    state = run.edit(name="renamed").state
    assert [run.state for run in scope.import_logs(tmp_path)] == [state]


def test_a_history_larger_than_a_request_is_sent_in_batches(scope, api, tmp_path):
    points = [(tag, step, step) for step in range(25_000) for tag in ("a", "b")]
    append_points(tmp_path, [*points, ("rare", 20_000, 5)])
    [run] = scope.import_logs(tmp_path)
    table = scope.table(run)
    assert table["a"] == table["b"] == table["timesteps"] == list(range(25_000))
    for after, limit in [(0, 1), (200, 3), (127, 2), (24_950, 500), (25_000, 5), (25_001, 5)]:
        page = api.get(f"/api/runs/{run.id}/updates?after={after}&limit={limit}").json()
        assert [r["scalars"]["a"] for r in page] == list(range(25_000))[after : after + limit]
    assert np.flatnonzero(np.isfinite(table["rare"])).tolist() == [20_000]


@pytest.mark.slow
def test_watch_follows_growing_files_and_new_runs(scope, server, tmp_path):
    def find_run(name, update):
        runs = [run for run in scope.runs() if run.state.name == name]
        return next((run for run in runs if run.state.update == update), None)

    process = start_pposcope(server.data_directory, "import", tmp_path, "--watch")
    try:
        append_points(tmp_path / "first", [("x", 1, 1), ("x", 2, 2)])
        run = wait_until(lambda: find_run("first", 2))
        assert run.state.status == "running"
        append_points(tmp_path / "first", [("x", 2, 5), ("x", 3, 6)], file_number=2)
        append_points(tmp_path / "second", [("x", 1, 1)])
        wait_until(lambda: find_run("first", 3) and find_run("second", 1))
    finally:
        process.send_signal(signal.SIGINT)
        wait_for_exit(process)
    assert (get_curve(run, "x"), run.state.status) == ([(1, 1), (2, 5), (3, 6)], "finished")
    out, _ = run_pposcope(server.data_directory, "import", tmp_path)
    assert f"{run.id}  first (TensorBoard): 3 updates, 0 new" in out


def test_macos_attribute_files_are_skipped(tmp_path):
    (tmp_path / "._events.out.tfevents.1").write_bytes(b"\0\5\26\7" * 100)
    directory = LogDirectory(tmp_path)
    assert (list(directory.read_changed_runs()), directory.pop_warnings()) == ([], [])


def test_an_archive_is_not_called_corrupt(scope, tmp_path):
    (tmp_path / "logs.tar.gz").touch()
    with pytest.raises(SettingsError, match="is an archive"):
        scope.import_logs(tmp_path / "logs.tar.gz")


def test_a_path_without_scalars_is_an_error(scope, tmp_path):
    with pytest.raises(SettingsError, match="does not exist"):
        scope.import_logs(tmp_path / "absent")
    (tmp_path / "events.out.tfevents.1").write_text("This is not an event file.")
    with pytest.raises(SettingsError, match=r"no TensorBoard event file.*corrupt at byte 0"):
        scope.import_logs(tmp_path)


@pytest.mark.parametrize(
    ("after", "timesteps", "key", "rows", "values", "field"),
    [
        (2, [20], "x", [0], [1], "after"),
        (1, [9], "x", [0], [1], "timesteps"),
        (1, [20], "update", [0], [1], "columns"),
        (1, [20], "x", [1], [1], "columns.x"),
        (1, [20], "x", [0, 0], [1, 2], "columns.x"),
        (1, [20], "x", [0], [np.nan], "columns.x"),
    ],
)
def test_an_invalid_batch_is_rejected(
    scope, api, tmp_path, after, timesteps, key, rows, values, field
):
    append_points(tmp_path, [("x", 10, 1)])
    [run] = scope.import_logs(tmp_path)
    history = History(np.array(timesteps), {key: SparseColumn(np.array(rows), np.array(values))})
    body = HistoryBatch.encode(history, after, "finished").model_dump()
    reply = api.post(f"/api/imported-runs/{run.id}/updates", json=body)
    assert (reply.status_code, reply.json()["problems"][0]["field"]) == (422, field)
    assert get_curve(run, "x") == [(10, 1)]


def test_a_managed_run_takes_no_batch(api):
    body = {"after": 0, "timesteps": "", "status": "finished"}
    reply = api.post(f"/api/imported-runs/{api.train_run(1)}/updates", json=body)
    assert reply.status_code == 409
