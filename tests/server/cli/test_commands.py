import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ppo_core import SettingsError
from ppo_server.cli.assignments import parse_set_options, parse_vary_options
from ppo_server.client import Client
from ppo_server.runtime.data_directory import DataDirectory
from tests.support.command import TINY_OPTIONS, run_pposcope, start_pposcope, wait_for_exit
from tests.support.server import ENVIRONMENTS, wait_until

EXAMPLES = Path(__file__).parents[3] / "examples"


def parse_started_id(out):
    return re.search(r"as (?:run|sweep) (\w+)", out)[1]


def test_train_layers_its_settings_and_its_run_shows_on_the_server(server, api, tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text("env: Pendulum-v1\nn_envs: 2\ngamma: 0.5\nenv_kwargs: {after: 5, noisy: true}")
    out, _ = run_pposcope(
        *(server.data_directory, "train", "Walk-v0", "--preset", "cartpole", "--config", file),
        *("--set", "gamma = 9e-1", "--set", "total_timesteps=1e2", "--import", ENVIRONMENTS),
        *("--set", "env_kwargs.noisy=false"),
    )
    run = api.get_run(parse_started_id(out))
    expected = {"env": "Walk-v0", "n_epochs": 20, "n_envs": 2, "gamma": 0.9}
    assert {key: run["config"][key] for key in expected} == expected
    assert run["config"]["env_kwargs"] == {"after": 5, "noisy": False}
    assert run["status"] == "finished"
    assert "Finished: update 2, 128 steps" in out


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("train cartpole-v1", 2, "The current id is CartPole-v1"),
        ("train --set gamma=0,9", 2, "gamma: must be a number from 0 to 1"),
        ("train --preset cartpol", 2, "Did you mean cartpole?"),
        ("eval no-such-run", 2, "Run 'no-such-run' not found."),
        ("train --import other.py", 1, f"--import {shlex.quote(str(ENVIRONMENTS))} --import"),
        ("--no-browser --port 0", 1, "already running"),
    ],
)
def test_invalid_input_gets_one_line_and_starts_nothing(server, api, arguments, code, message):
    before = len(api.request_json("GET", "/api/runs"))
    _, err = run_pposcope(server.data_directory, *arguments.split(), code=code)
    assert message in err
    assert len([line for line in err.splitlines() if "% Checking the environment" not in line]) == 1
    assert len(api.request_json("GET", "/api/runs")) == before


def test_values_on_the_command_line_read_as_in_a_file():
    assert parse_set_options(
        ["net_arch=32,32", "target_kl=", "env_kwargs.map=8x8", "env_kwargs.n=2"]
    ) == {
        "net_arch": [32, 32],
        "target_kl": None,
        "env_kwargs": {"map": "8x8", "n": 2},
    }
    varied = ["net_arch=[8,8],[4]", "ent_coef=0,0.01", "env_kwargs.a=1,2", "env_kwargs.b=x,y"]
    assert parse_vary_options(varied) == {
        "net_arch": [[8, 8], [4]],
        "ent_coef": [0, 0.01],
        "env_kwargs.a": [1, 2],
        "env_kwargs.b": ["x", "y"],
    }
    clear = ["ent_coef=0,0.01", "learning_rate=1e-4,3e-4", "gae_lambda=0, 1", "n_epochs=1,5"]
    assert list(parse_vary_options(clear).values()) == [[0, 0.01], [1e-4, 3e-4], [0, 1], [1, 5]]
    for assignments, cause in [
        (["ent_coef=0,01"], "comma within a number"),
        (["vf_coef=0,5"], "comma within a number"),
        (["learning_rate=1e-4,2,5e-4"], "comma within a number"),
        (["n_steps=1,024"], "comma within a number"),
        (["gamma=0.9", "gamma=0.8"], "varied twice"),
        (["gama=0.9"], "Did you mean gamma"),
        (["gamma"], "takes KEY=V1,V2"),
    ]:
        with pytest.raises(SettingsError, match=cause):
            parse_vary_options(assignments)


def test_a_sweep_outlives_a_failed_run_and_shows_the_users_traceback(server, api):
    sweep = ("sweep", *TINY_OPTIONS, "--set", "env=Walk-v0", "--set", "total_timesteps=96")
    sweep += ("--vary", "env_kwargs.fault=none,raise", "--seeds", 2)
    before = len(api.request_json("GET", "/api/runs"))
    assert run_pposcope(server.data_directory, *sweep, "--dry-run")[0].startswith("4 runs")
    assert len(api.request_json("GET", "/api/runs")) == before
    out, err = run_pposcope(server.data_directory, *sweep, code=1)
    assert re.search(r"none.* 2 of 2 +-\d.*\n.*raise.* 0 of 2", out)
    assert f'File "{ENVIRONMENTS}"' in err
    assert "2 of 4 runs did not finish" in err


def test_names_cannot_control_the_terminal(server, api):
    name = "[red]a\x1b]0;title\x07\x9b2J\u202e\nb"
    out, _ = run_pposcope(
        server.data_directory, "train", *TINY_OPTIONS, "--set", "total_timesteps=1", "--name", name
    )
    run_id = parse_started_id(out)
    for printed in (
        out,
        *(run_pposcope(server.data_directory, *c)[0] for c in (["list"], ["eval", run_id])),
    ):
        assert r"[red]a\x1b]0;title\x07\x9b2J\u202e b" in printed
    listed = json.loads(run_pposcope(server.data_directory, "list", "--json")[0])
    assert {run["id"]: run["name"] for run in listed}[run_id] == name


def test_eval_prints_the_servers_statistics(server, api):
    run_id = api.train_run(2)
    expected = api.send_command(run_id, "evaluate", episodes=4, seed=3, greedy=False, update=1)
    options = ("--episodes", 4, "--seed", 3, "--sample", "--update", 1)
    out, _ = run_pposcope(server.data_directory, "eval", run_id[:8], *options)
    printed = re.search(r"Mean return (\S+), 95% interval (\S+) to (\S+)", out).groups()
    expected_values = [expected[key] for key in ("mean", "low", "high")]
    assert list(map(float, printed)) == pytest.approx(expected_values, abs=0.051)


def test_export_replaces_a_file_only_by_force(server, api, tmp_path):
    out = tmp_path / "records.csv"
    out.write_text("mine")
    export = ("export", api.train_run(1), "--format", "csv", "--out", out)
    assert "--force" in run_pposcope(server.data_directory, *export, code=1)[1]
    assert out.read_text() == "mine"
    run_pposcope(server.data_directory, *export, "--force")
    assert len(out.read_text().splitlines()) == 2


@pytest.mark.slow
def test_ctrl_c_pauses_a_sweep_and_resume_continues(server, api):
    process = start_pposcope(
        server.data_directory, "sweep", *TINY_OPTIONS, "--seeds", 1, "--pace", 5
    )
    sweep_id = parse_started_id(process.stdout.readline() + process.stdout.readline())
    process.send_signal(signal.SIGINT)
    assert f"pposcope sweep --resume {sweep_id}" in wait_for_exit(process, 130)[1]
    [run_id] = api.request_json("GET", f"/api/sweeps/{sweep_id}")["run_ids"]
    paused_at = api.wait_for_run(run_id, "paused")["update"]
    process = start_pposcope(server.data_directory, "sweep", "--resume", sweep_id)
    api.wait_for_run(run_id, update=paused_at + 1)
    api.send_command(run_id, "stop")
    assert "1 of 1 runs did not finish" in wait_for_exit(process, 1)[1]


@pytest.mark.slow
def test_a_run_outlasts_ctrl_c_and_the_loss_of_its_server(api, private_server):
    server = private_server(imports=())
    train = ("train", *TINY_OPTIONS, "--set", f"total_timesteps={32 * 40}", "--pace", 0.5)
    process = start_pposcope(server.data_directory, *train)
    run_id = parse_started_id(process.stdout.readline())
    killed_at = server.api.wait_for_run(run_id, update=1)["update"]
    server.kill()

    wait_until(DataDirectory(server.data_directory).find_server, "the command to host a server")
    with Client(server.data_directory) as client:
        run = client.run(run_id)
        wait_until(lambda: run.refresh().update > killed_at)
    process.send_signal(signal.SIGINT)
    _, err = wait_for_exit(process, 130)
    assert f"pposcope train --resume {run_id}" in err
    assert server.token not in err
    assert re.search(rf"{run_id} .* paused", run_pposcope(server.data_directory, "list")[0])

    process = start_pposcope(server.data_directory, "train", "--resume", run_id)
    assert parse_started_id(process.stdout.readline()) == run_id
    with Client(server.data_directory) as client:
        client.run(run_id).edit(pace=None)
    assert "Finished: update 40" in wait_for_exit(process)[0]
    [export] = json.loads(
        run_pposcope(server.data_directory, "export", run_id, "--format", "json")[0]
    )
    assert [each["fingerprint"] for each in export["records"]] == api.get_fingerprints(
        api.train_run(40)
    )


@pytest.mark.slow
def test_the_example_environment_learns_with_no_server_running(tmp_path):
    catch = ("--import", EXAMPLES / "catch.py", "--config", EXAMPLES / "catch.yaml")
    out, _ = run_pposcope(tmp_path, "train", *catch, "--set", "total_timesteps=25_000")
    assert float(re.search(r"return (\S+)", out)[1]) > 6


def test_a_broken_import_shows_the_users_traceback(tmp_path):
    broken = tmp_path / "broken.py"
    broken.write_text("def build():\n    return 1 / 0\n\nbuild()\n")
    _, err = run_pposcope(tmp_path / "data", "train", "--import", broken, code=1)
    assert f'File "{broken}", line 2, in build' in err
    assert "ppo_server" not in err


def test_help_and_list_import_nothing_heavy(tmp_path):
    for arguments in (["--help"], ["list", "--data", tmp_path / "none"]):
        command = [sys.executable, "-X", "importtime", "-m", "ppo_server.cli", *arguments]
        imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "typer" in imported
        assert not re.search(r"\| +(torch|numpy|gymnasium|fastapi|scipy)$", imported, re.MULTILINE)
    assert not (tmp_path / "none").exists()
