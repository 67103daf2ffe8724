"""Records and samples that are too large for one reply, or for the server's memory."""

import json
import os
import sys
from pathlib import Path

import pytest

from ppo_core.spec.config import Config
from ppo_server.client import Client
from ppo_server.storage.record_repository import MAX_PAGE_BYTES
from ppo_server.storage.stored_run import StoredRun
from pposcope.records import Episodes, Histogram, Histograms, Record
from tests.support.server import Server
from tests.support.synthetic import open_store

WIDE_ENVIRONMENT = """
import gymnasium as gym
import numpy as np

class Wide(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (50_000,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(50_000, np.float32), {}

    def step(self, action):
        return np.zeros(50_000, np.float32), float(action), False, False, {}

gym.register("Wide-v0", Wide, max_episode_steps=100)
"""


def add_large_run(store, episode_count, epoch_count):
    episodes = Episodes([0.123456789] * episode_count, [1] * episode_count)
    histograms = Histograms([[1000] * 100] * epoch_count, Histogram(0, 1, [1]), None)
    run = store.runs.add(StoredRun(config=Config(), status="finished"))
    store.records.append(run.id, [Record(n, n, "", {}, episodes, histograms) for n in range(1, 31)])
    return run.id


@pytest.mark.slow
def test_pages_of_large_records_are_bounded_and_complete(private_server, tmp_path):
    with open_store(tmp_path / "data") as store:
        run_ids = add_large_run(store, 30_000, 1), add_large_run(store, 1, 1000)
    server = private_server(data_directory=tmp_path / "data", imports=[])
    for run_id in run_ids:
        reply = server.api.get(f"/api/runs/{run_id}/updates?limit=5000")
        assert MAX_PAGE_BYTES / 2 < len(reply.content) < MAX_PAGE_BYTES * 1.1
        with Client(url=server.url, token=server.token) as scope:
            assert [record.update for record in scope.run(run_id).records()] == [*range(1, 31)]
        [exported] = server.api.request_json("GET", f"/api/export?format=json&run={run_id}")
        assert exported["records"] == server.api.get_records(run_id)
    with server.open_stream() as socket:
        socket.send(json.dumps({"after": {run_ids[0]: 0}}))
        updates = []
        while len(updates) < 30:
            text = socket.recv(60)
            assert len(text) < MAX_PAGE_BYTES * 1.1
            updates += [record["update"] for record in json.loads(text).get("records", ())]
    assert updates == [*range(1, 31)]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
@pytest.mark.slow
def test_a_large_rollout_is_inspected_outside_the_servers_memory(tmp_path):
    def read_peak_bytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    (tmp_path / "wide.py").write_text(WIDE_ENVIRONMENT)
    server = Server(tmp_path / "data", imports=[tmp_path / "wide.py"])
    api = server.start(env=os.environ | {"TMPDIR": str(tmp_path)}).api
    try:
        run_id = api.start_run(env="Wide-v0", n_steps=1000, batch_size=500, pace=0.01)  # 200 MB
        api.wait_for_run(run_id, update=1)
        peak_bytes = read_peak_bytes()
        for page in (1, 20):
            reply = api.get(f"/api/runs/{run_id}/inspect?page={page}")
            assert reply.json()["steps"]["rows"][0]["index"] == (page - 1) * 50
            assert len(reply.content) < 2**18
        assert read_peak_bytes() < peak_bytes + 50 * 2**20
        assert len(list(tmp_path.glob("pposcope-samples-*"))) == 1
    finally:
        server.stop()
    assert not list(tmp_path.glob("pposcope-samples-*"))
