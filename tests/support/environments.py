"""Environments that every test server imports."""

import ctypes
import os
import random
import time

import gymnasium
import numpy as np


class Walk(gymnasium.Env):
    """Ten steps along a line. It cannot render, and from step `after` on it shows its `fault`."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, fault=None, after=70, noisy=False):
        if fault == "constructor":
            raise RuntimeError("no <b>walk</b> today")
        if fault == "constructor-exit":
            os._exit(3)
        self.fault, self.after, self.noisy = fault, after, noisy
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.age = self.np_random.normal(), 0
        return self.observe(), {}

    def observe(self):
        return np.array([self.position, self.age / 10], np.float32)

    def step(self, action):
        self.steps += 1
        self.age += 1
        self.position += action - 0.5 + (random.SystemRandom().random() if self.noisy else 0)
        observation, reward = self.observe(), -abs(float(self.position))
        match self.fault if self.steps > self.after else None:
            case "raise":
                raise RuntimeError("the walker <b>tripped</b>")
            case "exit":
                raise SystemExit(0)
            case "crash":
                ctypes.string_at(0)
            case "hang":
                time.sleep(10**6)
            case "hang-in-c":
                ctypes.PyDLL(None).sleep(10**6)  # It keeps the interpreter's lock.
            case "print":
                while True:
                    print("and another thing " * 100)
            case "nan":
                reward = float("nan")
            case "shape":
                observation = np.zeros(5, np.float32)
        return observation, reward, self.age == 10, False, {}


class Lever(gymnasium.Env):
    """Two steps, whose reward is `gain` for action 1. It is retuned through `set_parameters`."""

    observation_space = gymnasium.spaces.Box(0, 2, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, label="a", fixed=3):
        self.gain, self.repeat_count = 1.0, 1

    def set_parameters(self, gain=None, repeat_count: int | None = None):
        self.gain = self.gain if gain is None else gain
        self.repeat_count = self.repeat_count if repeat_count is None else repeat_count

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.step_count += 1
        reward = sum(self.gain * action for _ in range(self.repeat_count))
        return np.full(1, self.step_count, np.float32), reward, self.step_count == 2, False, {}


class Parabola(gymnasium.Env):
    """One step, whose `info` has the squared `error` of `x` from 0.3, whatever the action."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, x=1.0, unused=0, is_gap_invalid=False):
        if is_gap_invalid and 0.1 < x < 0.6:
            raise ValueError("x is in the gap")
        self.error = (x - 0.3) ** 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -self.error, True, False, {"error": self.error}


gymnasium.register("Parabola-v0", Parabola)
gymnasium.register("Lever-v0", Lever)
gymnasium.register("Walk-v0", Walk, max_episode_steps=10)
gymnasium.register("NoisyWalk-v0", Walk, max_episode_steps=10, kwargs={"noisy": True})
