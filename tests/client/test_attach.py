"""`pposcope.attach` with real servers, spool files and processes."""

import math
import os
import signal
import socket
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch

import pposcope
from pposcope import spool
from tests.support.ports import allocate_port
from tests.support.server import TIMEOUT_SECONDS, wait_until

LOOP_SCRIPT = """
import time
import pposcope

tunable = {"clip_range": 0.2, "bonus": 1.5, "depth": 3}
with pposcope.attach(tunable=tunable) as run:
    print(run.id, flush=True)
    for update in range(1, 10**9):
        settings = run.begin_update()
        time.sleep(0.02)
        run.end_update(update, scalars={"used_bonus": settings["bonus"], "index": update})
print("after the block")
"""


@pytest.fixture
def start_script():
    """Starts LOOP_SCRIPT with the given environment variables. Returns it and its run's id."""
    processes = []

    def start(**variables):
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(
            subprocess.Popen([sys.executable, "-c", LOOP_SCRIPT], env=environment, **pipes)
        )
        return processes[-1], processes[-1].stdout.readline().strip()

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def wait_for_registration(api, run_id):
    wait_until(lambda: api.get(f"/api/runs/{run_id}").is_success, "the run")


def assert_once_and_in_order(records):
    indices = [record["scalars"]["index"] for record in records]
    assert indices == [record["update"] for record in records] == list(range(1, len(records) + 1))


def test_metrics_come_from_tensors_and_arrays(server, api):
    config = Namespace(env_id="Mine-v0", seed=np.int64(3), clip_coef=0.25, path=Path("a"))
    with pposcope.attach("mine", config, project="study", data=server.data_directory) as run:
        run.begin_update()
        ratios = np.ones(2)
        run.log_minibatch(ratios)
        ratios[:] = 9  # The script may reuse its buffer.
        run.log_minibatch(torch.tensor([[0.5], [1.125]], requires_grad=True).bfloat16())
        run.end_update(
            2,
            advantages=[1, -1],
            value_targets=torch.tensor([0.0, 4.0]),
            values=[1, 3],
            episode_returns=[torch.tensor(2.0), np.array([4.0])],
            scalars={"mine": torch.tensor(7), "text": "a", "nan": math.nan, "update": 5},
        )
    state, [record] = api.get_run(run.id), api.get_records(run.id)
    assert (state["status"], state["env"], state["project"]) == ("finished", "Mine-v0", "study")
    assert state["external_settings"]["path"] == "a"
    expected = {
        "clip_fraction": 0.25,
        "approx_kl": (-0.5 - math.log(0.5) + 0.125 - math.log(1.125)) / 4,
        "explained_variance": 0.75,
        "value_target": 2,
        "episode_return": 3,
        "clip_range": 0.25,
        "mine": 7,
        "script/update": 5,
    }
    del record["scalars"]["training_time"], record["scalars"]["steps_per_second"]
    assert record["scalars"] == pytest.approx(expected)
    assert [sum(epoch) for epoch in record["histograms"]["ratios"]] == [2, 2]
    assert not list((server.data_directory / "spool").glob(f"{run.id}*"))


def test_divergence_is_recorded_and_the_exception_propagates(server, api):
    samples = [math.nan, math.inf, -1e308, 1e308, 0]
    with pytest.raises(KeyError), pposcope.attach(data=server.data_directory) as run:
        run.log_minibatch(samples)
        run.end_update(
            5, advantages=samples, value_targets=samples, values=samples, episode_returns=samples
        )
        run.end_update(6, episode_returns=np.arange(300_001) / 3)
        raise KeyError("lost")
    state = api.get_run(run.id)
    assert (state["status"], state["error"], state["update"]) == ("failed", "KeyError: 'lost'", 2)
    assert api.get_records(run.id)[1]["scalars"]["episode_return"] == pytest.approx(50_000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tunable": {"lr": "3e-4"}}, r"tunable\['lr'\] must be a finite number"),
        ({"config": "config.yaml"}, "config must be a mapping"),
        ({"url": "localhost:8000"}, "url must look like"),
    ],
)
def test_bad_arguments_are_named(tmp_path, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pposcope.attach(data=tmp_path, **arguments)


def test_pause_step_retune_and_stop(server, api, start_script):
    process, run_id = start_script(PPOSCOPE_DATA=server.data_directory)
    wait_for_registration(api, run_id)
    api.send_command(run_id, "retune", bonus="2.5")
    api.send_command(run_id, "pause")
    state = api.wait_for_run(run_id, "paused")
    assert state["allowed_commands"] == ["resume", "step", "stop", "retune"]
    assert list(state["script_controls"]["custom_settings"]) == ["bonus", "depth"]
    for changes in ({"gamma": 0.5}, {"depth": 1.5}, {"clip_range": "lin_0.1"}):
        assert api.post(f"/api/runs/{run_id}/retune", json=changes).status_code == 422
    assert api.send_command(run_id, "retune", depth=4)["from_update"] == state["update"] + 1
    api.send_command(run_id, "step")
    assert api.wait_for_run(run_id, "paused")["update"] == state["update"] + 1
    state = api.send_command(run_id, "stop")
    assert (state["status"], state["current"]["depth"]) == ("stopped", 4)
    assert (process.wait(TIMEOUT_SECONDS), process.stdout.read()) == (0, "after the block\n")
    records = api.get_records(run_id)
    applied_at = next(r["update"] for r in records if r["scalars"]["used_bonus"] == 2.5)
    assert [e["from_update"] for e in state["journal"] if "bonus" in e["changes"]] == [applied_at]


def test_deleting_a_paused_run_lets_its_script_continue(server, api, start_script):
    process, run_id = start_script(PPOSCOPE_DATA=server.data_directory)
    wait_for_registration(api, run_id)
    api.send_command(run_id, "pause")
    api.wait_for_run(run_id, "paused")
    api.delete(f"/api/runs/{run_id}")
    assert any("Training continues unrecorded" in line for line in process.stderr)
    assert not list((server.data_directory / "spool").glob(f"{run_id}*"))


@pytest.mark.slow
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_kill_fails_the_run_but_a_stall_does_not(server, api, start_script, tmp_path, is_remote):
    variables = {"PPOSCOPE_DATA": server.data_directory}
    if is_remote:
        variables = {
            "PPOSCOPE_DATA": tmp_path,
            "PPOSCOPE_URL": server.url,
            "PPOSCOPE_TOKEN": server.token,
        }
    (stalled, stalled_id), (killed, killed_id) = (start_script(**variables) for _ in range(2))
    for run_id in (stalled_id, killed_id):
        wait_for_registration(api, run_id)
        api.wait_for_run(run_id, update=20)
    stalled.send_signal(signal.SIGSTOP)
    killed.kill()
    assert "killed" in api.wait_for_run(killed_id, "failed")["error"]
    assert api.get_run(stalled_id)["status"] == "running"
    stalled.send_signal(signal.SIGCONT)


@pytest.mark.slow
def test_records_and_a_pause_survive_server_restarts(private_server, start_script, tmp_path):
    data = tmp_path / "data"
    process, run_id = start_script(PPOSCOPE_DATA=data)
    server = private_server(data_directory=data, imports=())
    wait_for_registration(server.api, run_id)
    update = server.api.wait_for_run(run_id, update=5)["update"]
    server.kill()
    server.port = allocate_port()
    server.start().api.wait_for_run(run_id, "running", update + 20)
    server.api.send_command(run_id, "pause")
    update = server.api.wait_for_run(run_id, "paused")["update"]
    server.api.send_command(run_id, "retune", bonus=3)
    server.kill()
    assert any("paused, and its server does not answer" in line for line in process.stderr)
    assert server.start().api.get_run(run_id)["status"] == "paused"
    server.api.send_command(run_id, "resume")
    state = server.api.wait_for_run(run_id, "running", update + 2)
    assert state["journal"] == [{"from_update": update + 1, "changes": {"bonus": 3}}]
    assert_once_and_in_order(server.api.get_records(run_id))


def test_a_server_adopts_what_ended_scripts_left(server, api, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_BATCH_BYTES", 1000)
    with pposcope.attach(data=tmp_path) as run:
        for index in range(1, 31):
            run.end_update(index, scalars={"index": index})
    path = tmp_path / "spool" / f"{run.id}.jsonl"
    content = path.read_bytes()
    adopted_path = server.data_directory / "spool" / path.name
    adopted_path.parent.mkdir(exist_ok=True)
    # First as a kill in the middle of a write leaves it, and then whole.
    for size, status in ((len(content) // 2, "failed"), (len(content), "finished")):
        path.write_bytes(content[:size])
        path.replace(adopted_path)
        wait_until(lambda: not adopted_path.exists(), "the adoption")
        assert api.get_run(run.id)["status"] == status
    records = api.get_records(run.id)
    assert len(records) == 30
    assert_once_and_in_order(records)


def test_sync_delivers_after_a_wrong_token(server, api, tmp_path, capsys):
    with pposcope.attach(data=tmp_path, url=server.url, token="wrong") as run:
        run.end_update(1, scalars={"index": 1})
    assert "python -m pposcope sync" in capsys.readouterr().err
    command = [sys.executable, "-m", "pposcope", "sync", "--data", tmp_path, "--url", server.url]
    output = subprocess.check_output(command, env=os.environ | {"PPOSCOPE_TOKEN": server.token})
    assert (output.strip(), api.get_run(run.id)["status"]) == (b"Runs delivered: 1", "finished")


def test_a_server_that_never_answers_does_not_block_training(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with pposcope.attach(data=tmp_path, url=url, token="any") as run:
            for index in range(100):
                run.begin_update()
                run.end_update(index)
    [path] = tmp_path.glob("spool-*/*.jsonl")
    assert len(path.read_bytes().splitlines()) == 102


def test_the_package_imports_only_numpy():
    code = (
        "import sys; before = set(sys.modules); import pposcope.records, pposcope.launcher.hook;"
        "assert 'numpy' not in sys.modules; pposcope.attach;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) - sys.stdlib_module_names == {"numpy", "pposcope"}
