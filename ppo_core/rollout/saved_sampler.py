"""Stands in for the sampler of a trainer that is loaded only for its policy."""

from typing import Any, NoReturn, Self

import numpy as np

from ppo_core.agent import Agent
from ppo_core.envs.factory import Env
from ppo_core.envs.state.tree import StateTree
from ppo_core.spec.config import Config
from ppo_core.spec.journal import EnvChanges
from pposcope.task_metrics import TaskMetrics


class SavedSampler:
    """Implements `Sampler` and its `EnvGroup` without environments or worker processes.

    It keeps only the first copy's saved snapshot, from which an evaluation starts.
    """

    def __init__(self, config: Config, agent: Agent, task_metrics: TaskMetrics) -> None:
        self.recurrent_states = np.zeros((config.n_envs, agent.model.state_size), np.float32)
        self._snapshot: StateTree | None = None

    @property
    def envs(self) -> Self:
        return self

    def create_envs(self, first_env: Env, env_changes: EnvChanges, seed: int) -> None:
        first_env.close()

    def load_state_dict(self, state: StateTree) -> None:
        # A native vector environment has no copies, and those of format 1 have no snapshot.
        first_copy = state.get("workers", [state])[0].get("copies", [{}])[0]
        self._snapshot = first_copy if first_copy.get("snapshot") else None

    def take_snapshot(self) -> StateTree | None:
        return self._snapshot

    def close(self) -> None:
        pass

    def _reject_training(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise RuntimeError("A trainer loaded with restore_envs=False cannot train or be saved.")

    sample_steps = state_dict = reset = _reject_training
    set_parameters = set_seed = load_statistics = _reject_training
