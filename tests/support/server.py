"""A real server in a process of its own, and an authorised client for it."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil
from websockets.sync.client import connect

from ppo_server.runtime.data_directory import DataDirectory
from pposcope.discovery import ServerAddress
from tests.support.ports import allocate_port

ENVIRONMENTS = Path(__file__).with_name("environments.py")
TIMEOUT_SECONDS = 120
TINY_SETTINGS = {
    "env": "CartPole-v1",
    "n_steps": 32,
    "batch_size": 32,
    "n_epochs": 2,
    "net_arch": [8],
}
"""Settings whose updates take a few milliseconds."""


def wait_until(condition, description="a condition", timeout=TIMEOUT_SECONDS):
    """The first true value that the condition gives."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {description}"
        time.sleep(0.02)
    return value


class ApiClient(httpx.Client):
    def request_json(self, method, path, body=None):
        reply = self.request(method, path, json=body)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def start_run(self, updates=None, *, name=None, pace=None, journal=(), **settings):
        """Returns the id of a new run with TINY_SETTINGS, for `updates` updates or without end."""
        config = TINY_SETTINGS | settings
        steps = config["n_steps"] * config.get("n_envs", 1) * updates if updates else 10**9
        body = {"config": {"total_timesteps": steps} | config, "name": name, "pace": pace}
        return self.request_json("POST", "/api/runs", body | {"journal": list(journal)})["id"]

    def train_run(self, updates, **options):
        return self.wait_for_run(self.start_run(updates, **options), "finished")["id"]

    def get_run(self, run_id):
        return self.request_json("GET", f"/api/runs/{run_id}")

    def send_command(self, run_id, command, **body):
        return self.request_json("POST", f"/api/runs/{run_id}/{command}", body or None)

    def wait_for_run(self, run_id, status=None, update=0):
        """The run, once it has that status and at least that many updates."""

        def check_run():
            run = self.get_run(run_id)
            assert status == "failed" or run["status"] != "failed", run["traceback"] or run["error"]
            return run if run["update"] >= update and status in (None, run["status"]) else None

        return wait_until(check_run, f"status {status} and update {update}")

    def get_records(self, run_id):
        records = []
        while page := self.request_json("GET", f"/api/runs/{run_id}/updates?after={len(records)}"):
            records += page
        return records

    def get_fingerprints(self, run_id):
        return [record["fingerprint"] for record in self.get_records(run_id)]

    def stop_all_runs(self):
        for run in self.request_json("GET", "/api/runs"):
            if run["status"] in ("queued", "running", "pausing"):
                self.post(f"/api/runs/{run['id']}/stop")


class Server:
    """`pposcope serve` on a data directory. After a kill, `start` reuses its port."""

    def __init__(self, data_directory, *arguments, imports=(ENVIRONMENTS,)):
        self.data_directory = Path(data_directory)
        self.arguments = list(arguments)
        self.imports = list(imports)
        self.log = self.data_directory.with_suffix(".log")
        self.port = allocate_port()
        self.process = self.api = None

    def build_command(self):
        imports = [part for name in self.imports for part in ("--import", str(name))]
        options = ["--data", str(self.data_directory), "--port", str(self.port), "--no-browser"]
        return [
            sys.executable,
            "-m",
            "ppo_server.cli",
            "serve",
            *options,
            *imports,
            *self.arguments,
        ]

    def start(self, **popen):
        environment = {k: v for k, v in os.environ.items() if k != "PPOSCOPE_TOKEN"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                self.build_command(), stdout=log, stderr=log, **{"env": environment} | popen
            )

        def has_printed_link():
            assert self.process.poll() is None, self.log.read_text()
            return "?token=" in self.log.read_text()

        wait_until(has_printed_link, "the server's link")
        link = httpx.URL(re.search(r"http\S+\?token=\S+", self.log.read_text())[0])
        # A server on a read-only directory cannot publish its address there.
        address = DataDirectory(self.data_directory).find_server() or ServerAddress(
            f"http://127.0.0.1:{link.port}", link.params["token"], (), ()
        )
        self.url, self.token, self.link = address.url, address.token, address.link
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.api = ApiClient(
            base_url=self.url, headers=self.headers, timeout=TIMEOUT_SECONDS, trust_env=False
        )
        self.api.request_json("GET", "/api/health")
        return self

    def open_stream(self, query="", **options):
        options = {"additional_headers": self.headers, "open_timeout": TIMEOUT_SECONDS} | options
        return connect(
            f"ws://127.0.0.1:{self.port}/api/stream{query}", max_size=None, proxy=None, **options
        )

    def create_browser_state(self):
        """Playwright's `storage_state` of a browser that has signed in."""
        reply = self.api.post("/api/session")
        name = f"session-key:{reply.headers['x-pposcope-realm']}"
        item = {"name": name, "value": reply.json()["key"]}
        return {"origins": [{"origin": self.url, "localStorage": [item]}]}

    def find_children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def find_workers(self, role="training"):
        workers = []
        for child in self.find_children():
            try:
                workers += [child] * (role in child.cmdline())
            except psutil.NoSuchProcess:
                continue
        return workers

    def kill(self):
        self.stop(signal.SIGKILL)

    def stop(self, signal_number=signal.SIGTERM):
        if self.api:
            self.api.close()
        self.process.send_signal(signal_number)
        try:
            return self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.process.kill()
