"""The sizes, settings and timing that all interfaces share."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.features.task import ENV_ID
from tests.support.server import Server, wait_until

Settings = dict[str, Any]

TRAINING_STEPS = 10_240
KEY_COUNT = 10
ACTION_COUNT = 10
ENV_COUNT = 4
EPISODE_COUNT = 10
LAYER_WIDTH = 64
TRIAL_UPDATES = 20
HISTORY_UPDATES = 1000
COMPARED_RUNS = 5
RECORD_COUNT = 500
POINT_COUNT = 10_000
SOURCE_LINES = 1000

BASELINE = f"Training {TRAINING_STEPS:,} steps, the same at both sizes"
TASK_METRICS = f"Training them with {KEY_COUNT} `info` keys"
MASKS = f"Training them with {ACTION_COUNT} masked actions"
PERIODIC_EVALUATION = f"Training them with 5 evaluations of {EPISODE_COUNT} episodes"
METRIC_EXPORT = f"CSV of {HISTORY_UPDATES:,} updates with {KEY_COUNT} `info` keys"
EVALUATION = f"Evaluating {EPISODE_COUNT} episodes"
ENV_RETUNE = f"Retuning an argument of {ENV_COUNT} environments"
BEST_POLICY = "Exporting the best policy, 9,000 parameters"
WARM_START = "Warm start from that run, through one update"
MODEL_WARM_START = "Warm start from an SB3 model of that size"
IMPORT = f"Importing {POINT_COUNT:,} TensorBoard points"
HEALTH = f"Health report of {HISTORY_UPDATES:,} updates"
ATTACHED_RETUNE = f"A retune reaching a script after {RECORD_COUNT} records"
SHOW = "`scope.show()` of 2 runs"


class Timing(NamedTuple):
    feature: str
    interface: str
    seconds: float


def wait_until_idle(server: Server) -> None:
    """Waits for the server's spare workers to load, which takes a core for a few seconds."""

    def read_processor_seconds() -> float:
        seconds = 0.0
        for child in server.find_children():
            with suppress(psutil.NoSuchProcess):
                seconds += sum(child.cpu_times()[:2])
        return seconds

    def is_idle() -> bool:
        initial_seconds = read_processor_seconds()
        time.sleep(0.15)
        return abs(read_processor_seconds() - initial_seconds) < 0.03

    wait_until(is_idle, "idle workers")


_file_numbers = count()


@dataclass(frozen=True)
class Workload:
    scale: int
    """1 for the usual size."""
    directory: Path

    @property
    def data_directory(self) -> Path:
        return self.directory / "data"

    def create_path(self, suffix: str = "") -> Path:
        """Returns a path that does not exist yet."""
        return self.directory / f"file{next(_file_numbers)}{suffix}"

    def list_training_settings(self) -> dict[str, Settings]:
        """Returns the settings of each feature that is timed by training with it."""
        shared = {"env": ENV_ID, "total_timesteps": TRAINING_STEPS}
        actions = {"action_count": ACTION_COUNT * self.scale}
        evaluation = {"eval_freq": 2048, "n_eval_episodes": EPISODE_COUNT * self.scale}
        return {
            BASELINE: shared,
            TASK_METRICS: shared | {"env_kwargs": {"key_count": KEY_COUNT * self.scale}},
            MASKS: shared | {"env": f"Masked{ENV_ID}", "env_kwargs": actions},
            PERIODIC_EVALUATION: shared | evaluation,
        }

    def get_policy_settings(self) -> Settings:
        """Returns one short update of a network with about `scale` times the parameters."""
        net_arch = [round(LAYER_WIDTH * math.sqrt(self.scale))] * 2
        return {"env": ENV_ID, "net_arch": net_arch, "n_steps": 64, "total_timesteps": 64}

    def get_source_settings(self) -> Settings:
        """Returns the settings of the run that is evaluated, exported and warm-started from."""
        evaluation = {"eval_freq": 64, "n_eval_episodes": 1, "total_timesteps": 640}
        return self.get_policy_settings() | evaluation

    def get_retune_settings(self) -> Settings:
        shape = {"n_envs": ENV_COUNT * self.scale, "n_steps": 16, "n_epochs": 1}
        return {"env": ENV_ID, "total_timesteps": 10**9} | shape
