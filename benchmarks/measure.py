"""Trains with one library in a process of its own, and prints what it measured as JSON.

It runs in the peers' environment too, so it imports nothing of ours unless it is asked to.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

EVALUATION_COUNT = 10
EVALUATION_SEEDS = range(10_000, 10_020)


class Learner(NamedTuple):
    train_to: Callable[[int], int]
    """Trains until at least so many steps are done, and returns how many are."""
    act: Callable[[Any], Any]
    list_findings: Callable[[], list[str]]


def create_own_learner(settings: dict[str, Any]) -> Learner:
    import numpy as np

    from ppo_core import Config, Trainer
    from ppo_core.diagnostics.health import compute_report, select_columns

    trainer, rows = Trainer(Config(**settings)), []

    def train_to(steps: int) -> int:
        while trainer.timesteps < steps:
            record = trainer.update()
            rows.append(record.scalars | {"timesteps": record.timesteps})
        return trainer.timesteps

    def list_findings() -> list[str]:
        keys = select_columns(set().union(*rows))
        table = {key: np.array([row.get(key, np.nan) for row in rows]) for key in keys}
        prefixes = (
            {key: column[:n] for key, column in table.items()} for n in range(len(rows) + 1)
        )
        reports = (compute_report(prefix, dict(trainer.config)) for prefix in prefixes)
        return sorted({finding.key for report in reports for finding in report.findings})

    return Learner(train_to, trainer.act, list_findings)


def create_peer_learner(package: str, settings: dict[str, Any]) -> Learner:
    import torch
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import (
        DummyVecEnv,
        SubprocVecEnv,
        VecFrameStack,
        VecNormalize,
    )

    torch.set_num_threads(1)
    options = dict(settings)
    if options.pop("env_wrapper", None):  # AtariWrapper is the only one that is benchmarked.
        import_module("ale_py")
        make_vec_env = make_atari_env  # type: ignore[assignment]
    env = make_vec_env(
        options.pop("env"),
        options.pop("n_envs", 1),
        seed=options.get("seed", 0),
        vec_env_cls=SubprocVecEnv if options.pop("n_workers", 1) > 1 else DummyVecEnv,
    )
    if frame_count := options.pop("frame_stack", None):
        env = VecFrameStack(env, frame_count)
    if package == "benchmarks.eager_ppo":
        return Learner(import_module(package).EagerPPO(env, options).train_to, list, list)
    budget = options.pop("total_timesteps", None)
    normalizes = options.pop("normalize_observations", False)
    if options.pop("normalize_rewards", False) or normalizes:
        env = VecNormalize(env, gamma=options.get("gamma", 0.99))
    for name, value in options.items():
        if isinstance(value, str) and value.startswith("lin_"):
            initial = float(value.removeprefix("lin_"))
            options[name] = lambda _, initial=initial: (
                initial * max(0, 1 - get_timesteps() / budget)
            )
    network = {
        key: options.pop(key)
        for key in ("net_arch", "log_std_init", "lstm_hidden_size")
        if key in options
    }
    model = None

    def get_timesteps() -> int:
        return model.num_timesteps if model else 0

    policy = options.pop("policy", "MlpPolicy")
    is_recurrent = "Lstm" in policy
    algorithm = (
        import_module("sb3_contrib").RecurrentPPO if is_recurrent else import_module(package).PPO
    )
    model = algorithm(policy, env, policy_kwargs=network, **options)

    def train_to(steps: int) -> int:
        model.learn(steps - get_timesteps(), reset_num_timesteps=False)
        return get_timesteps()

    def act(observation: Any) -> Any:
        inputs = env.normalize_obs(observation) if normalizes else observation
        return model.predict(inputs, deterministic=True)[0]

    return Learner(train_to, act, list)


def report_speeds(learner: Learner, started: float, read_clock: Callable[[], float]) -> None:
    """Prints the warm-up's seconds. Then trains for each input line's seconds, at least one
    update, and prints the steps a second.
    """
    rollout_steps = learner.train_to(1)
    warm_up = time.perf_counter() - started
    start_time = read_clock()
    step_count = learner.train_to(2 * rollout_steps)
    speed = rollout_steps / (read_clock() - start_time)
    print(json.dumps(warm_up), flush=True)
    for line in sys.stdin:
        added_steps = rollout_steps * max(1, round(float(line) * speed / rollout_steps))
        start_time = read_clock()
        step_count = learner.train_to(step_count + added_steps)
        speed = added_steps / (read_clock() - start_time)
        print(json.dumps(speed), flush=True)


def measure_learning(
    learner: Learner, settings: dict[str, Any], target: float | None
) -> dict[str, Any]:
    """Returns the final deterministic return, and the training seconds to reach `target`."""
    import gymnasium

    def run_episode(seed: int) -> float:
        (observation, _), total, has_ended = env.reset(seed=seed), 0.0, False
        while not has_ended:
            observation, reward, terminated, truncated, _ = env.step(learner.act(observation))
            total, has_ended = total + float(reward), terminated or truncated
        return total

    def compute_mean_return() -> float:
        return sum(map(run_episode, EVALUATION_SEEDS)) / len(EVALUATION_SEEDS)

    env, seconds, seconds_to_target = gymnasium.make(settings["env"]), 0.0, math.inf
    for check in range(1, EVALUATION_COUNT + 1):
        # On one pinned core this is the wall time, less what other programs took of it.
        start_time = time.process_time()
        learner.train_to(settings["total_timesteps"] * check // EVALUATION_COUNT)
        seconds += time.process_time() - start_time
        if target is not None and seconds_to_target == math.inf and compute_mean_return() >= target:
            seconds_to_target = seconds
    return {
        "final": compute_mean_return(),
        "seconds": seconds_to_target,
        "findings": learner.list_findings(),
    }


def main() -> None:
    job, started = json.loads(sys.argv[1]), time.perf_counter()
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        indices = range(job["core"], job["core"] + job.get("core_count", 1))
        os.sched_setaffinity(0, {cores[index % len(cores)] for index in indices})
    # The peers do not evaluate while they train.
    settings = {name: value for name, value in job["settings"].items() if name != "eval_freq"}
    learner = (
        create_own_learner(settings)
        if job["package"] == "ppo_core"
        else create_peer_learner(job["package"], settings)
    )
    if "target" in job:
        print(json.dumps(measure_learning(learner, settings, job["target"])))
    else:
        # On one core, process time leaves out what other programs took of it.
        is_serial = job["core_count"] == 1
        report_speeds(learner, started, time.process_time if is_serial else time.perf_counter)


if __name__ == "__main__":
    main()
