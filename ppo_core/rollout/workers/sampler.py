"""The trainer's side: it divides the environments among the workers, and merges their results."""

import threading
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ppo_core.agent import Agent
from ppo_core.envs.factory import Env
from ppo_core.envs.state.transfer import WrapperMoments
from ppo_core.envs.state.tree import StateTree
from ppo_core.rollout.sampler import SamplingResult
from ppo_core.rollout.trajectories import TrajectoryStore, update_normalizer
from ppo_core.rollout.workers.pool import WorkerPool
from ppo_core.rollout.workers.service import (
    ChunkEvent,
    PolicyState,
    WorkerResult,
)
from ppo_core.rollout.workers.user_code import serialize_user_code
from ppo_core.spec.config import Config
from ppo_core.spec.journal import EnvChanges
from pposcope.task_metrics import TaskMetrics


class WorkerEnvs:
    """Implements `EnvGroup` over the workers' vector environments."""

    def __init__(self, pool: WorkerPool, shares: list[slice]) -> None:
        self._pool, self._shares = pool, shares

    def _call_all(self, method: str, *arguments: Any) -> list[Any]:
        return self._pool.call_workers(f"envs.{method}", [arguments] * len(self._shares))

    def set_parameters(self, env_changes: EnvChanges) -> bool:
        return all(self._call_all("set_parameters", env_changes))

    def load_statistics(self, moments: WrapperMoments) -> None:
        self._call_all("load_statistics", moments)

    def set_seed(self, seed: int) -> None:
        self._pool.call_workers("envs.set_seed", [(seed + share.start,) for share in self._shares])

    def reset(self) -> None:
        self._pool.call_or_close("envs.reset", [()] * len(self._shares))

    def take_snapshot(self) -> StateTree | None:
        snapshot: StateTree | None = self._pool.call_workers("envs.take_snapshot", [()])[0]
        return snapshot

    def state_dict(self) -> StateTree:
        states = self._call_all("state_dict")
        reason = next(filter(None, (state["unrestorable_reason"] for state in states)), None)
        return {"workers": states, "unrestorable_reason": reason}

    def load_state_dict(self, state: StateTree) -> str | None:
        arguments = [(each,) for each in state["workers"]]
        return next(filter(None, self._pool.call_or_close("envs.load_state_dict", arguments)), None)

    def close(self) -> None:
        self._call_all("close")


class WorkerSampler:
    """Implements `Sampler` in `config.n_workers` processes, each with a contiguous share of copies.

    Every result is merged in the order of the workers, so it does not depend on their timing.
    """

    def __init__(self, config: Config, agent: Agent, task_metrics: TaskMetrics) -> None:
        self._config, self._agent, self._task_metrics = config, agent, task_metrics
        bounds = [index * config.n_envs // config.n_workers for index in range(config.n_workers)]
        self._shares = [slice(*pair) for pair in pairwise([*bounds, config.n_envs])]
        self._user_code = serialize_user_code(config)
        self._pool = WorkerPool(config.n_workers)
        self.envs = WorkerEnvs(self._pool, self._shares)
        self.recurrent_states = np.zeros((config.n_envs, agent.model.state_size), np.float32)

    def create_envs(self, first_env: Env, env_changes: EnvChanges, seed: int) -> None:
        first_env.close()
        overrides = {"n_workers": 1, "threads": 1, "device": "cpu"}
        arguments = [
            (
                self._user_code,
                self._config.model_copy(update=overrides | {"n_envs": share.stop - share.start}),
                env_changes,
                seed + share.start,
            )
            for share in self._shares
        ]
        self._pool.call_or_close("create_envs", arguments)

    def sample_steps(self, rng: np.random.Generator, store: TrajectoryStore) -> SamplingResult:
        store_lock, shares = threading.Lock(), self._shares

        def store_chunk(worker_index: int, event: ChunkEvent) -> None:
            with store_lock, store.open_chunk(event.start, event.stop) as destination:
                for array, part in zip(destination, event.chunk, strict=True):
                    array[:, shares[worker_index]] = part

        policy = PolicyState(
            [each.detach().cpu().numpy() for each in self._agent.model.trainable_parameters],
            self._agent.normalizer.get_arrays(),
        )
        seeds = rng.integers(2**63, size=len(shares)).tolist()
        arguments = [
            (policy, list(self._task_metrics.keys), seed, self.recurrent_states[share])
            for seed, share in zip(seeds, shares, strict=True)
        ]
        results: list[WorkerResult] = self._pool.call_workers(
            "sample_steps", arguments, store_chunk
        )
        for share, result in zip(shares, results, strict=True):
            self.recurrent_states[share] = result.recurrent_states
            self._task_metrics.merge_totals(result.task_metrics)
        return self._merge_results([result.sampling for result in results], store)

    def _merge_results(self, parts: list[SamplingResult], store: TrajectoryStore) -> SamplingResult:
        episode_ends = [
            end._replace(env_index=end.env_index + share.start)
            for share, part in zip(self._shares, parts, strict=True)
            for end in part.episode_ends
        ]
        merged = SamplingResult(
            np.concatenate([part.initial_lengths for part in parts]),
            np.concatenate([part.step_counts for part in parts]),
            np.concatenate([part.last_observations for part in parts]),
            sorted(episode_ends, key=lambda end: (end.step_index, end.env_index)),
            [statistic for part in parts for statistic in part.statistics],
        )
        if self._agent.normalizer.is_running:
            offsets = accumulate((len(part.statistics) for part in parts), initial=0)
            with store.open_chunk(0, merged.step_counts.max()) as steps:
                for share, offset in zip(self._shares, offsets, strict=False):
                    steps.chunk_indices[:, share] += offset
                update_normalizer(self._agent, steps.observations[: self._config.n_steps])
        return merged

    def close(self) -> None:
        self._pool.close()
