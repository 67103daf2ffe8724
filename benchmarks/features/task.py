"""An environment whose number of `info` keys and of masked actions are arguments."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

ENV_ID = "FeatureTask-v0"
EPISODE_STEPS = 100

Observation = NDArray[np.float32]


class FeatureTask(gymnasium.Env[Observation, Any]):
    """Action 0 earns `gain`. Observations are noise."""

    def __init__(self, key_count: int = 0, action_count: int = 2, gain: float = 1.0) -> None:
        self.keys = [f"key{index}" for index in range(key_count)]
        self.action_count = action_count
        self.gain = gain
        self.action_space = spaces.Discrete(action_count)
        self.observation_space = spaces.Box(0, 1, shape=(4,), dtype=np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        return self.np_random.random(4, np.float32), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        reward = self.gain * float(action == 0)
        observation = self.np_random.random(4, np.float32)
        return observation, reward, False, False, dict.fromkeys(self.keys, reward)


class MaskedFeatureTask(FeatureTask):
    def action_masks(self) -> NDArray[np.bool_]:
        return np.arange(self.action_count) % 2 == 0


for env_id, entry_point in ((ENV_ID, FeatureTask), (f"Masked{ENV_ID}", MaskedFeatureTask)):
    gymnasium.register(env_id, entry_point, max_episode_steps=EPISODE_STEPS)  # type: ignore[arg-type]
