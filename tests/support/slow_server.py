"""A server with `slow_environment.py`, and the control of that environment."""

import shutil
from pathlib import Path

import psutil

from tests.support.server import Server

SLOW_SETTINGS = {"env": "Slow-v0", "n_steps": 4000, "batch_size": 4000, "n_epochs": 1}
"""An update takes 200 s while the environment is slow, which is longer than a test waits."""


class SlowServer(Server):
    def __init__(self, directory):
        self.source = shutil.copy(Path(__file__).with_name("slow_environment.py"), directory)
        super().__init__(directory / "data", imports=[self.source])
        self._flag, self._step_log = directory / "slow", directory / "steps.log"

    def set_slow(self, is_slow):
        self._step_log.write_text("")
        if is_slow:
            self._flag.touch()
        else:
            self._flag.unlink(missing_ok=True)

    def find_stepping_processes(self):
        """The live processes that have taken a slow step since `set_slow`."""
        return set(filter(psutil.pid_exists, map(int, self._step_log.read_text().split())))
