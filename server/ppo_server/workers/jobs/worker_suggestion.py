"""Measures whether stepping dominates an update, and how many workers would then help."""

import math
import time
from contextlib import closing
from dataclasses import dataclass
from statistics import median

from ppo_core.spec.config import MULTI_EPOCH_OBJECTIVES, Config
from ppo_server.schemas.worker_suggestion import WorkerSuggestion
from ppo_server.workers.jobs.base import Job, JobContext

MIN_STEP_SECONDS = 25e-6
"""A faster step costs about as much as the policy's, which every worker repeats."""
MIN_ROLLOUT_SECONDS = 0.02
"""Below this, synchronising the workers costs much of what they save."""
MIN_STEPPING_FRACTION = 0.5
_TOLERATED_SLOWDOWN = 1.1
_MAX_PROBE_SAMPLES = 128
_PROBE_STEPPING_SECONDS = 0.2
_PROBE_EPOCHS = 9


@dataclass(frozen=True)
class SuggestWorkerCount(Job[WorkerSuggestion | None, None]):
    """Returns None if one process is about as fast."""

    config: Config
    core_count: int

    @property
    def queue_key(self) -> str:
        return self.config.env

    def run(self, context: JobContext[None]) -> WorkerSuggestion | None:
        from ppo_core.envs.factory import check_trainable, make_environment
        from ppo_server.workers.handlers.env_arguments import take_random_steps

        config = self.config
        with make_environment(config) as env:
            check_trainable(config, env)
            step_seconds = median(take_random_steps(config, env))
        if step_seconds < max(MIN_STEP_SECONDS, MIN_ROLLOUT_SECONDS / config.rollout_steps):
            return None
        epoch_count = config.n_epochs if config.objective in MULTI_EPOCH_OBJECTIVES else 1
        training_seconds = epoch_count * _measure_epoch_seconds(config, step_seconds)
        fraction = step_seconds / (step_seconds + training_seconds)
        count = select_worker_count(fraction, config.n_envs, self.core_count)
        if count == 1:
            return None
        return WorkerSuggestion(
            n_workers=count, step_seconds=step_seconds, stepping_fraction=fraction
        )


def select_worker_count(stepping_fraction: float, n_envs: int, core_count: int) -> int:
    """Returns the fewest workers whose update is predicted to be within 10% of the fastest."""
    if stepping_fraction < MIN_STEPPING_FRACTION:
        return 1
    durations = {
        count: 1 - stepping_fraction + stepping_fraction * math.ceil(n_envs / count) / n_envs
        for count in range(1, min(n_envs, core_count) + 1)
    }
    limit = _TOLERATED_SLOWDOWN * min(durations.values())
    return min(count for count, duration in durations.items() if duration <= limit)


def _measure_epoch_seconds(config: Config, step_seconds: float) -> float:
    """Returns an epoch's time for each sample, from short updates that differ only in epochs."""
    from ppo_core.trainer import Trainer

    affordable_count = int(_PROBE_STEPPING_SECONDS / step_seconds)
    sample_count = max(2, min(config.batch_size, _MAX_PROBE_SAMPLES, affordable_count))
    sizes = {"n_envs": 1, "n_workers": 1, "n_steps": sample_count, "batch_size": sample_count}
    method = {"estimator": "gae", "objective": "clipped", "target_kl": None, "eval_freq": None}
    durations = []
    with closing(Trainer(config.model_copy(update=sizes | method))) as trainer:
        for epoch_count in (1, 1, _PROBE_EPOCHS):  # The first update compiles.
            trainer.retune(n_epochs=epoch_count)
            started = time.thread_time()
            trainer.update()
            durations.append(time.thread_time() - started)
    return max(0, durations[2] - durations[1]) / (_PROBE_EPOCHS - 1) / sample_count
