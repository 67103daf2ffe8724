"""An environment whose speed a test controls through files beside this one, after copying it."""

import os
import time
from pathlib import Path

import gymnasium

SLOW_FLAG = Path(__file__).with_name("slow")
"""While it exists, a step takes 50 ms."""
STEP_LOG = Path(__file__).with_name("steps.log")
"""Gets the process id for each slow step."""


class SlowSteps(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.simulator = memoryview(b"")  # Opaque, so restoring a checkpoint replays its steps.

    def step(self, action):
        if SLOW_FLAG.exists():
            with STEP_LOG.open("a") as log:
                log.write(f"{os.getpid()}\n")
            time.sleep(0.05)
        return self.env.step(action)


def make_slow_env(render_mode=None):
    return SlowSteps(gymnasium.make("Pendulum-v1").unwrapped)


gymnasium.register("Slow-v0", entry_point=make_slow_env, max_episode_steps=100_000)
