"""What a worker does for the trainer: it samples its share of the environments on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ppo_core.agent import Agent
from ppo_core.envs.factory import Env, make_environment
from ppo_core.envs.state.restorable import create_seeded_env
from ppo_core.envs.vector import EnvGroup
from ppo_core.rollout.sampler import LocalSampler, SamplingResult
from ppo_core.rollout.trajectories import Trajectories, allocate_trajectories, compute_chunk_rows
from ppo_core.rollout.workers.user_code import install_user_code
from ppo_core.spec.config import Config
from ppo_core.spec.journal import EnvChanges
from pposcope.task_metrics import TaskMetrics


class PolicyState(NamedTuple):
    parameters: list[np.ndarray]
    normalizer_arrays: dict[str, np.ndarray]


class ChunkEvent(NamedTuple):
    start: int
    stop: int
    chunk: Trajectories


class WorkerResult(NamedTuple):
    sampling: SamplingResult
    recurrent_states: np.ndarray
    task_metrics: TaskMetrics


class _StreamingStore:
    """A `TrajectoryStore` that sends each chunk at once, so only the trainer holds the rollout."""

    def __init__(self, agent: Agent, n_envs: int, send_event: Callable[[object], None]) -> None:
        self._agent, self._n_envs, self._send_event = agent, n_envs, send_event
        self.max_chunk_rows: float = compute_chunk_rows(agent)

    @contextmanager
    def open_chunk(self, start: int, stop: int) -> Iterator[Trajectories]:
        chunk = allocate_trajectories(self._agent, (stop - start, self._n_envs))
        yield chunk
        self._send_event(ChunkEvent(start, stop, chunk))


class WorkerService:
    def __init__(self, send_event: Callable[[object], None]) -> None:
        self._send_event = send_event
        self._task_metrics = TaskMetrics()
        self.envs: EnvGroup | None = None
        torch.set_num_threads(1)

    def create_envs(
        self, user_code: bytes, config: Config, env_changes: EnvChanges, seed: int
    ) -> None:
        """`config` and `seed` describe this worker's share. Only the first call reads the code."""
        is_first_call = self.envs is None
        if is_first_call:
            install_user_code(user_code)
        env = create_seeded_env(partial(make_environment, config, None, env_changes), seed)
        if is_first_call:
            self._create_sampler(config, env)
        self._sampler.create_envs(env, env_changes, seed)
        self.envs = self._sampler.envs

    def _create_sampler(self, config: Config, env: Env) -> None:
        self._agent = Agent(config, env)
        self._sampler = LocalSampler(config, self._agent, self._task_metrics)
        self._store = _StreamingStore(self._agent, config.n_envs, self._send_event)

    def sample_steps(
        self, policy: PolicyState, info_keys: list[str], seed: int, recurrent_states: np.ndarray
    ) -> WorkerResult:
        agent, sampler = self._agent, self._sampler
        for parameter, array in zip(
            agent.model.trainable_parameters, policy.parameters, strict=True
        ):
            parameter.detach().numpy()[...] = array
        for name, array in agent.normalizer.get_arrays().items():
            array[...] = policy.normalizer_arrays[name]
        sampler.recurrent_states[:] = recurrent_states
        self._task_metrics.keys = dict.fromkeys(info_keys)
        sampling = sampler.sample_steps(np.random.default_rng(seed), self._store)
        task_metrics = copy(self._task_metrics)
        self._task_metrics.pop_scalars()
        return WorkerResult(sampling, sampler.recurrent_states, task_metrics)

    def close(self) -> None:
        if self.envs:
            self.envs.close()
