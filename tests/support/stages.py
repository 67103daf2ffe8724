"""Environments for watching and inspecting: odd spaces, and renderers that fail."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces


class Stage(gymnasium.Env):
    """Five steps through numbered rooms. Each reward is the `turn` that was chosen."""

    observation_space = spaces.Dict(room=spaces.Discrete(6, start=10), light=spaces.Box(0, 1, (2,)))
    action_space = spaces.Dict(turn=spaces.Discrete(3, start=-1), push=spaces.Box(-0.1, 0.1, (1,)))
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, renderer="works"):
        self.render_mode, self.renderer = render_mode, renderer

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = 10
        return self.observe(), {}

    def observe(self):
        return {"room": self.room, "light": np.array([0.25, 0.5], np.float32)}

    def step(self, action):
        self.room += 1
        return self.observe(), float(action["turn"]), self.room == 15, False, {}

    def render(self):
        if self.renderer == "raises":
            raise RuntimeError("no <b>display</b> here")
        if self.renderer == "crashes" and self.room == 12:
            os._exit(1)
        return np.full((600, 900, 3), 10 * self.room, np.uint8)


class EndlessStage(Stage):
    def step(self, action):
        return self.observe(), 0.0, False, False, {}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


gymnasium.register("Stage-v0", Stage, max_episode_steps=5)
gymnasium.register("EndlessStage-v0", EndlessStage)
