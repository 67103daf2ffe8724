"""A search against unpruned random search, in half the steps: python -m benchmarks.search.

Random search trains 40 trials to the end, each on its own seed. Ours starts trials for as long as
its steps stay within half of those, with the confirmation counted on both sides. Both use the
server's sampler and choice of candidates, one trial at a time in this process. It counts steps, not
seconds.
"""

import argparse
from collections.abc import Iterator
from itertools import count
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from ppo_core import Config, Trainer
from ppo_server.analysis.outcomes import select_final_values
from ppo_server.storage.stored_search import StoredTrial
from ppo_server.tuning.search import pruning
from ppo_server.tuning.search.planning import compute_seed_offset
from ppo_server.tuning.search.sampling import sample_values
from ppo_server.tuning.search.space import parse_space

RANDOM_TRIAL_COUNT = 40
CONFIRMATION_SEEDS = range(1000, 1005)
CONFIRMATION_RUN_COUNT = (pruning.CANDIDATE_COUNT + 1) * len(CONFIRMATION_SEEDS)
SPACE = parse_space(
    {
        "learning_rate": "log:1e-5:1e-2",
        "gamma": "0.8:0.999",
        "gae_lambda": "0.8:1",
        "clip_range": "0.05:0.4",
        "ent_coef": "log:1e-5:0.1",
        "n_epochs": "4, 10",
    }
)
# fmt: off
TASKS: dict[str, dict[str, Any]] = {
    "Pendulum-v1": {"total_timesteps": 43_200, "n_envs": 4, "n_steps": 200, "batch_size": 200,
                    "normalize_rewards": True},
    "Acrobot-v1": {"total_timesteps": 18_432, "n_envs": 2, "n_steps": 256, "batch_size": 128,
                   "normalize_observations": True, "normalize_rewards": True},
}
# fmt: on


class SearchResult(NamedTuple):
    confirmed_return: float
    steps: int
    trial_count: int


def iterate_curve(env: str, values: dict[str, Any], seed: int) -> Iterator[np.ndarray]:
    """Yields the timesteps and returns so far, with shape (2, updates), after each update."""
    trainer, rows = Trainer(Config(env=env, seed=seed, **TASKS[env], **values)), []
    while trainer.timesteps < TASKS[env]["total_timesteps"]:
        record = trainer.update()
        rows.append((record.timesteps, record.scalars.get("episode_return", np.nan)))
        yield np.array(rows).T


def compute_final_return(curve: np.ndarray) -> float:
    return float(select_final_values(*curve, curve[0, -1]).mean())


def measure_final_return(env: str, values: dict[str, Any], seed: int) -> float:
    *_, curve = iterate_curve(env, values, seed)
    return compute_final_return(curve)


def confirm_candidates(env: str, trials: list[StoredTrial]) -> float:
    """Returns the better candidate's mean on fresh seeds.

    The starting settings' steps are counted, but they do not compete: wherever they won, the two
    searches would tie, however poor one of them was.
    """
    candidates = [trials[index].values for index in pruning.select_candidates(trials, 1)]
    return max(
        np.mean([measure_final_return(env, values, seed) for seed in CONFIRMATION_SEEDS])
        for values in candidates
    )


def run_random_search(env: str, first_seed: int) -> SearchResult:
    trials = []
    for seed in range(first_seed, first_seed + RANDOM_TRIAL_COUNT):
        [values] = sample_values(SPACE, [], 1, seed, 1)
        score = measure_final_return(env, values, seed)
        trials.append(StoredTrial(values, status="complete", score=score))
    steps = (RANDOM_TRIAL_COUNT + CONFIRMATION_RUN_COUNT) * TASKS[env]["total_timesteps"]
    return SearchResult(confirm_candidates(env, trials), steps, len(trials))


def train_trial(env: str, trial: StoredTrial, trials: list[StoredTrial], seed: int) -> int:
    """Sets the trial's outcome, and returns its steps."""
    budget = TASKS[env]["total_timesteps"]
    for curve in iterate_curve(env, trial.values, seed):
        if curve[0, -1] >= (rung_steps := pruning.get_next_rung_steps(trial, budget)):
            trial.rung_scores.append(pruning.compute_rung_score(*curve, rung_steps))
            if pruning.should_prune(trial, trials, 1):
                trial.status = "pruned"
                # On a server, the next update is under way when a trial is stopped.
                return int(curve[0, -1] + curve[0, 0])
    trial.status, trial.score = "complete", compute_final_return(curve)
    return budget


def run_pruned_search(env: str, first_seed: int, max_steps: int) -> SearchResult:
    budget, trials = TASKS[env]["total_timesteps"], []
    steps = CONFIRMATION_RUN_COUNT * budget
    for seed in count(first_seed):
        if steps + budget > max_steps:
            break
        [values] = sample_values(SPACE, trials, 1, seed, 1)
        trial_seed = first_seed + compute_seed_offset(trials, values)
        trials.append(StoredTrial(values))
        steps += train_trial(env, trials[-1], trials, trial_seed)
    return SearchResult(confirm_candidates(env, trials), steps, len(trials))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument(
        "--searches", type=int, nargs="+", default=range(1, 6), help="their numbers"
    )
    options = parser.parse_args()
    print("| task | search | random | ours | our trials | our share of the steps |")
    print("|---|---|---|---|---|---|")
    for env in options.tasks:
        rows = []
        for number in options.searches:
            first_seed = 100 * (number - 1)
            reference = run_random_search(env, first_seed)
            ours = run_pruned_search(env, first_seed, reference.steps // 2)
            share = ours.steps / reference.steps
            rows.append(
                (reference.confirmed_return, ours.confirmed_return, ours.trial_count, share)
            )
            print_row(env, str(number), *rows[-1])
        print_row(env, "median", *map(median, zip(*rows, strict=True)))


def print_row(
    env: str, label: str, reference: float, ours: float, trials: int, share: float
) -> None:
    print(
        f"| {env} | {label} | {reference:.0f} | {ours:.0f} | {trials} | {share:.0%} |", flush=True
    )


if __name__ == "__main__":
    main()
