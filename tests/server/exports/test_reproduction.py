import os
import shlex
import subprocess
import sys

import pytest
import torch

from tests.support.command import run_pposcope

SCRIPT = """
import sys, numpy, pposcope
with pposcope.attach("script", {"seed": 1}, data=sys.argv[1]) as run:
    run.begin_update()
    run.end_update(1, scalars={"length": len(sys.argv[2])})
"""


def get_reproduction(api, run_id):
    return api.request_json("GET", f"/api/runs/{run_id}/reproduction")


def reproduce_run(api, run_id, work_directory):
    """Runs the commands on their own data directory, and returns the new run's id."""
    for command in get_reproduction(api, run_id)["commands"]:
        program, *arguments = shlex.split(command)
        assert program == "pposcope"
        run_pposcope(work_directory / "unused", *arguments, cwd=work_directory)
    return api.request_json("GET", "/api/runs")[-1]["id"]


@pytest.mark.slow
def test_the_commands_reproduce_a_run_its_fork_and_a_warm_start(server, api, tmp_path):
    run_id = api.train_run(
        4,
        env="Walk-v0",
        env_kwargs={"after": 9, "fault": "1e5"},
        learning_rate="lin_0.00003",
        net_arch={"pi": [4], "vf": []},
        mask_actions="false",
        target_kl=1e-5,
        seed=7,
    )
    api.request_json("PATCH", f"/api/runs/{run_id}", {"project": "-it's $HOME"})
    fork_id = api.send_command(run_id, "fork", at=2, changes={"gamma": 0.5, "seed": 3})["id"]
    body = {"config": {"env": "Walk-v0", "total_timesteps": 64, "n_steps": 64}}
    warm_id = api.request_json("POST", "/api/runs", body | {"init_from": {"run": run_id}})["id"]
    for original_id in (run_id, fork_id, warm_id):
        original = api.wait_for_run(original_id, "finished")
        copy = api.get_run(reproduce_run(api, original_id, tmp_path))
        assert copy["id"] not in (run_id, fork_id, warm_id)
        assert (copy["config"], copy["project"]) == (original["config"], original["project"])
        assert api.get_fingerprints(copy["id"]) == api.get_fingerprints(original_id)
    versions = api.request_json("GET", f"/api/runs/{fork_id}/summary")["versions"]
    assert versions["torch"] == [torch.__version__]


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="It uses a POSIX shell.")
def test_an_attached_script_records_its_command_and_versions(private_server, tmp_path):
    server = private_server(imports=())
    (tmp_path / "my script.py").write_text(SCRIPT)
    command = [sys.executable, "my script.py", server.data_directory, "a 'b'"]
    subprocess.run(command, cwd=tmp_path, check=True)
    server.stop()
    api = server.start().api
    [run] = api.request_json("GET", "/api/runs")
    subprocess.run(
        " && ".join(get_reproduction(api, run["id"])["commands"]), shell=True, check=True
    )
    summaries = [
        api.request_json("GET", f"/api/runs/{each['id']}/summary")
        for each in api.request_json("GET", "/api/runs")
    ]
    assert len(summaries) == 2
    for summary in summaries:
        assert {item["column"]["key"]: item["value"] for item in summary["final_values"]}[
            "length"
        ] == 5
        assert "numpy" in summary["versions"]
        assert "torch" not in summary["versions"]
