"""A trainer's peak memory against the size of its rollout: python -m benchmarks.memory."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

IMAGE = spaces.Box(0, 255, (84, 84, 4), np.uint8)
SPACES: dict[str, spaces.Space[Any]] = {
    "CnnPolicy": IMAGE,
    "MultiInputPolicy": spaces.Dict(image=IMAGE, vector=spaces.Box(-1, 1, (8,))),
}
STEP_COUNTS = (1024, 19_456)


class StillImage(gymnasium.Env[Any, Any]):
    def __init__(self, policy: str) -> None:
        self.observation_space, self.action_space = SPACES[policy], spaces.Discrete(2)
        self._observation = self.observation_space.sample()

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        return self._observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self._observation, float(action), False, False, {}


def measure_memory(policy: str, step_count: int) -> tuple[float, float]:
    """Returns the mebibytes of a rollout's observations, and the process's peak over two."""
    from ppo_core import Config, Trainer

    gymnasium.register("StillImage-v0", lambda: StillImage(policy))  # type: ignore[arg-type]
    sizes = {"n_envs": 8, "n_steps": step_count // 8, "batch_size": 256, "n_epochs": 1}
    trainer = Trainer(Config(env="StillImage-v0", policy=policy, device="cpu", **sizes))
    trainer.update()
    trainer.update()
    assert trainer.detail
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes = peak if sys.platform == "darwin" else peak * 1024
    return trainer.detail.rollout.observations.nbytes / 2**20, peak_bytes / 2**20


def main() -> None:
    print("| policy | rollout, MiB | peak, MiB |\n|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for policy in SPACES:
            for step_count in STEP_COUNTS:
                rollout, peak = pool.submit(measure_memory, policy, step_count).result()
                print(f"| {policy} | {rollout:.0f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
