"""Which trials continue, and how trials rank: asynchronous successive halving.

The rule is that of Optuna's `SuccessiveHalvingPruner` (Li et al. 2020, arXiv 1810.05934). It is
evaluated in the server, so that a weak trial does not train on while it waits for a job worker.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppo_server.analysis.downsampling import Floats
from ppo_server.storage.stored_search import StoredTrial

REDUCTION_FACTOR = 2
"""With 3, the first rung prunes a quarter of the best tenth of Pendulum's trials."""
RUNG_FRACTIONS = (1 / 4, 3 / 8, 1 / 2)
"""Of the budget. Trials are compared at these; earlier, PPO's return is mostly noise."""
SCORE_WINDOW_FRACTION = 1 / 3
"""A rung's score is the mean over this last part of the steps up to the rung."""
CANDIDATE_COUNT = 2

RankKey = tuple[int, float]
"""Minus the rungs reached, and minus the signed score, so that the best trial sorts first."""


def get_next_rung_steps(trial: StoredTrial, budget: int) -> float:
    """Returns the timesteps at which `trial` is next judged; infinite after the last rung."""
    return [*RUNG_FRACTIONS, np.inf][len(trial.rung_scores)] * budget


def compute_rung_score(steps: Floats, values: Floats, rung_steps: float) -> float | None:
    """Returns a trial's score at a rung, or None if its metric has no value by then.

    Args:
        steps: The timesteps at the end of each update. The last is at least `rung_steps`.
        values: The metric at each update, NaN where it is absent.
        rung_steps: Updates after the first that reaches this are ignored.
    """
    is_usable = np.isfinite(values) & (steps <= steps[np.searchsorted(steps, rung_steps)])
    if not is_usable.any():
        return None
    start = min(steps[is_usable].max(), (1 - SCORE_WINDOW_FRACTION) * rung_steps)
    return float(values[is_usable & (steps >= start)].mean())


def should_prune(trial: StoredTrial, trials: Sequence[StoredTrial], sign: int) -> bool:
    """Whether `trial` is outside the better half of those that have reached its latest rung.

    Args:
        trial: One of `trials`, with at least one rung score.
        trials: All of the search's trials.
        sign: 1 if higher scores are better, -1 if lower ones are.
    """
    rung_index, score = len(trial.rung_scores) - 1, trial.rung_scores[-1]
    if score is None:
        return False
    rung_scores = (other.rung_scores[rung_index : rung_index + 1] for other in trials)
    scores = [other for items in rung_scores for other in items if other is not None]
    better_count = sum(sign * other > sign * score for other in scores)
    return better_count >= max(len(scores) // REDUCTION_FACTOR, 1)


def rank_trials(trials: Sequence[StoredTrial], sign: int) -> dict[int, int]:
    """Returns the rank of each trial with an outcome by its index, best first. Ties share a rank.

    Scores at different rungs are not comparable, so the trial that got further ranks higher.
    """
    keys = {index: key for index, trial in enumerate(trials) if (key := _get_rank_key(trial, sign))}
    ordered_keys = sorted(keys.values())
    ranks = {index: ordered_keys.index(key) + 1 for index, key in keys.items()}
    return dict(sorted(ranks.items(), key=lambda item: item[1]))


def select_candidates(
    trials: Sequence[StoredTrial], sign: int, excluded_values: Mapping[str, Any] | None = None
) -> list[int]:
    """Returns the indices of the leading trials that have a score, with distinct values."""
    scored = [index for index, trial in enumerate(trials) if trial.status in ("complete", "pruned")]
    selected: list[int] = []
    for index in sorted(scored, key=lambda index: _get_candidate_key(trials[index], trials, sign)):
        used_values = [excluded_values, *(trials[other].values for other in selected)]
        if trials[index].values not in used_values:
            selected.append(index)
        if len(selected) == CANDIDATE_COUNT:
            break
    return selected


def _get_rank_key(trial: StoredTrial, sign: int) -> RankKey | None:
    if trial.status == "complete" and trial.score is not None:
        return -len(RUNG_FRACTIONS) - 1, -sign * trial.score
    if trial.status == "pruned":
        return -len(trial.rung_scores), -sign * (trial.rung_scores[-1] or 0)
    return (0, 0) if trial.status in ("diverged", "failed") else None


def _get_candidate_key(trial: StoredTrial, trials: Sequence[StoredTrial], sign: int) -> RankKey:
    """Returns the key of a trial with a score, by which candidates are sorted.

    The first trials complete however weak they are, having none to be compared with. So a complete
    trial counts as pruned at the last rung where a pruned trial beat both its score at that rung
    and its final score.
    """
    for rung_count, score in reversed(list(enumerate(trial.rung_scores, 1))):
        if score is None or trial.score is None:
            continue
        best_score = max(sign * score, sign * trial.score)
        if any(
            other.status == "pruned"
            and len(other.rung_scores) == rung_count
            and sign * (other.rung_scores[-1] or 0) > best_score
            for other in trials
        ):
            return -rung_count, -sign * score
    return _get_rank_key(trial, sign) or (0, 0)
