"""The job that asks Optuna for new trials and for the settings' importances.

Each job builds a study in memory from the trials so far. So Optuna stores nothing, a restart loses
nothing, and only a job worker imports it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10
from typing import TYPE_CHECKING, Any

from ppo_server.schemas.searches import Choices, Range, Space
from ppo_server.storage.stored_search import StoredTrial
from ppo_server.tuning.search.pruning import rank_trials
from ppo_server.workers.jobs.base import Job, JobContext

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution

MIN_TRIALS_FOR_IMPORTANCES = 8
IMPORTANCE_QUANTILE = 0.25
"""Optuna's default of 0.1 would rest on four of forty trials."""


@dataclass(frozen=True)
class Proposal:
    values: list[dict[str, Any]]
    importances: dict[str, float]


@dataclass(frozen=True)
class ProposeTrials(Job[Proposal, None]):
    space: Space
    trials: Sequence[StoredTrial]
    sign: int
    """1 if higher scores are better, -1 if lower ones are."""
    seed: int
    count: int

    def run(self, context: JobContext[None]) -> Proposal:
        return Proposal(
            sample_values(self.space, self.trials, self.sign, self.seed, self.count),
            compute_importances(self.space, self.trials, self.sign),
        )


def sample_values(
    space: Space, trials: Sequence[StoredTrial], sign: int, seed: int, count: int
) -> list[dict[str, Any]]:
    """Returns the values of `count` new trials: from TPE, or random before ten have an outcome."""
    study, distributions = _build_study(space, trials, sign, seed), _build_distributions(space)
    samples = (study.ask(distributions).params for _ in range(count))
    return [{name: _decode_value(space[name], item[name]) for name in space} for item in samples]


def compute_importances(space: Space, trials: Sequence[StoredTrial], sign: int) -> dict[str, float]:
    """Returns each setting's PED-ANOVA share, largest first; nothing if too few trials differ."""
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    ranks = list(rank_trials(trials, sign).values())
    if len(ranks) < MIN_TRIALS_FOR_IMPORTANCES:
        return {}
    if ranks[int(IMPORTANCE_QUANTILE * len(ranks))] == ranks[-1]:
        return {}
    evaluator = PedAnovaImportanceEvaluator(target_quantile=IMPORTANCE_QUANTILE)
    importances = get_param_importances(_build_study(space, trials, sign, 0), evaluator=evaluator)
    return {name: float(share) for name, share in importances.items()}


def _build_study(space: Space, trials: Sequence[StoredTrial], sign: int, seed: int) -> "Study":
    """A trial's objective is its rank, which is all that TPE and PED-ANOVA use of it.

    That lets pruned and diverged trials count towards the importances, which would ignore them.
    """
    import optuna
    from optuna.trial import TrialState, create_trial

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    ranks, distributions = rank_trials(trials, sign), _build_distributions(space)
    study.add_trials(
        create_trial(
            # TPE samples away from running trials.
            state=TrialState.COMPLETE if index in ranks else TrialState.RUNNING,
            value=ranks.get(index),
            params={name: _encode_value(space[name], trial.values[name]) for name in space},
            distributions=distributions,
        )
        for index, trial in enumerate(trials)
        if index in ranks or trial.status == "pending"
    )
    return study


def _build_distributions(space: Space) -> "dict[str, BaseDistribution]":
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    distributions: dict[str, BaseDistribution] = {}
    for name, item in space.items():
        if isinstance(item, Choices):  # By index, since Optuna's choices cannot be lists.
            distributions[name] = CategoricalDistribution(range(len(item.values)))
        elif item.integer:
            distributions[name] = IntDistribution(int(item.low), int(item.high), item.log)
        else:
            distributions[name] = FloatDistribution(item.low, item.high, item.log)
    return distributions


def _encode_value(dimension: Range | Choices, value: Any) -> Any:
    return dimension.values.index(value) if isinstance(dimension, Choices) else value


def _decode_value(dimension: Range | Choices, sample: Any) -> Any:
    """Rounds to three digits of the range, so that the value that is shown is the one trained."""
    if isinstance(dimension, Choices):
        return dimension.values[sample]
    if dimension.integer:
        return int(sample)
    width = dimension.high - dimension.low
    decimals = 2 - floor(log10(min(sample, width) if dimension.log else width))
    return min(max(round(float(sample), decimals), dimension.low), dimension.high)
