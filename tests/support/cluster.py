"""The cluster test's scenario. It rejects to run anywhere but on a network with only loopback."""

import json
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.reference import compute_reference_fingerprints
from tests.support.server import ENVIRONMENTS, TIMEOUT_SECONDS, TINY_SETTINGS, Server, wait_until

EARLIER_DIRECTORIES = set(Path(tempfile.gettempdir()).glob("pposcope-*"))


def run_scenario(server, cluster, second_node):
    api = server.api
    runs = [api.start_run(env="Walk-v0", seed=seed, n_steps=512) for seed in (1, 2)]
    queued = api.start_run(env="Walk-v0", env_kwargs={"fault": "raise"})
    for run in runs:
        api.wait_for_run(run, "running", update=3)
    assert api.get_run(queued)["status"] == "queued"
    with server.open_stream() as stream:
        stream.send(json.dumps({"after": {runs[0]: 0}}))
        wait_until(lambda: json.loads(stream.recv(TIMEOUT_SECONDS))["type"] == "records")
    for run in runs:
        api.wait_for_run(run, update=api.send_command(run, "retune", gamma=0.9)["from_update"])
    api.send_command(queued, "pause")

    cluster.remove_node(second_node, allow_graceful=False)
    # One core is left, so the lost run waits its turn.
    lost = wait_until(lambda: [run for run in runs if api.get_run(run)["status"] == "queued"])[0]
    [surviving] = set(runs) - {lost}
    api.send_command(surviving, "stop")
    api.wait_for_run(lost, "running", update=api.get_run(lost)["update"] + 3)
    api.send_command(lost, "stop")

    fork = api.send_command(lost, "fork", at=2, changes={"total_timesteps": 512 * 5})["id"]
    api.wait_for_run(fork, "finished")
    for run in (*runs, fork):
        assert api.get_run(run)["inexact"] is None
        assert api.get_fingerprints(run) == compute_reference_fingerprints(api.get_run(run))
    api.send_command(queued, "resume")
    traceback = api.wait_for_run(queued, "failed")["traceback"]
    assert "neighbour.py" in traceback
    assert str(server.data_directory.parent) not in traceback, "the node must use its shipped copy"

    body = {"space": {"env_kwargs.x": "0.0:0.7"}, "trials": 4, "confirm_seeds": 1}
    config = TINY_SETTINGS | {"env": "Parabola-v0", "total_timesteps": 256}
    search_id = api.request_json("POST", "/api/searches", body | {"config": config})["id"]
    wait_until(lambda: api.request_json("GET", f"/api/searches/{search_id}")["best"], "the search")

    shipped = {path.name for directory in find_node_directories() for path in directory.rglob("*")}
    assert {"mine.py", "neighbour.py", "lazy.py"} <= shipped
    assert not shipped & {".env", "credentials.json", "hidden.py"}


def run_out_of_memory_scenario(server):
    run = server.api.wait_for_run(server.api.start_run(), "failed")
    assert "ran out of memory on its node, on attempt 3" in run["error"], run


def find_node_directories():
    return set(Path(tempfile.gettempdir()).glob("pposcope-*")) - EARLIER_DIRECTORIES


def write_user_code(work_directory):
    shutil.copy(ENVIRONMENTS, work_directory / "neighbour.py")
    (work_directory / "mine.py").write_text("import neighbour\nimport package\n")
    (work_directory / "package/.venv").mkdir(parents=True)
    for name in ("__init__.py", "lazy.py", ".env", "credentials.json", ".venv/hidden.py"):
        (work_directory / "package" / name).touch()


def main(work_directory, scenario):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    from ray.cluster_utils import Cluster

    write_user_code(work_directory)
    node = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    second_node = cluster.add_node(**node) if scenario == "lost_node" else None
    server = Server(
        work_directory / "data", "--ray", cluster.address, imports=[work_directory / "mine.py"]
    )
    try:
        if second_node:
            run_scenario(server.start(), cluster, second_node)
        else:
            run_out_of_memory_scenario(server.start())
        assert server.stop() == 0
        wait_until(lambda: not find_live_workers(), "the workers to end")
        wait_until(
            lambda: not find_node_directories(), "the temporary directories to be removed", 20
        )
        assert "Traceback" not in server.log.read_text()
    finally:
        print(server.log.read_text())
        cluster.shutdown()


def find_live_workers():
    processes = psutil.process_iter(["cmdline"])
    return [each for each in processes if "ppo_server.workers" in (each.info["cmdline"] or [])]


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
