"""Point estimates over seeds, their 95% intervals, and the probability of improvement.

SciPy is imported on first use, or it would slow every launch. Only `scipy.special` is:
`scipy.stats` would add half to the server's memory, so it serves as the tests' reference.
"""

from collections.abc import Sequence

import numpy as np

from ppo_server.analysis.downsampling import Floats
from ppo_server.schemas.charts import Statistic

CONFIDENCE = 0.95
MIN_ROBUST_SEEDS = 8
"""With fewer, too few values remain after trimming to estimate a spread from them."""
ROBUST_ERROR_RATIO = 1.2
"""On normal data, about how much more the median of a few seeds varies than their mean."""
IQM_CONFIDENCE = 0.96
"""Yuen's interval is approximate: at a nominal 95% it covers only 93.4% with eight seeds."""


def compute_center(values: Sequence[float], statistic: Statistic) -> float:
    return float(np.sort(values)[_get_middle_slice(len(values), statistic)].mean())


def compute_intervals(values: Floats, statistic: Statistic, is_rate: bool = False) -> Floats:
    """Estimates `statistic` over seeds, with its 95% interval.

    Args:
        values: Shape (seeds, points); NaN marks an absent value. Each column needs one value, and
            with only one its interval has zero width.
        statistic: The measure of central tendency.
        is_rate: Keeps the bounds within 0 and 1, at each point whose values are.

    Returns:
        Shape (3, points): the estimates, the lower bounds and the upper bounds.
    """
    ordered, counts = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    estimates = np.empty((3, len(counts)))
    for count in np.unique(counts):
        columns = counts == count
        estimates[:, columns] = _estimate_ordered(ordered[:count, columns], statistic)
    if is_rate:
        is_bounded = ~((values < 0) | (values > 1)).any(axis=0)
        estimates[:, is_bounded] = estimates[:, is_bounded].clip(0, 1)
    return estimates


def _estimate_ordered(ordered: Floats, statistic: Statistic) -> Floats:
    """A bootstrap would stay inside the seeds' range, and so cover only 50% with two seeds."""
    from scipy.special import bdtr, stdtrit

    count = len(ordered)
    if count == 1:
        return ordered.repeat(3, axis=0)
    middle = ordered[_get_middle_slice(count, statistic)]
    center, kept_count = middle.mean(axis=0), len(middle)
    if kept_count == count or count < MIN_ROBUST_SEEDS:
        error = ordered.std(axis=0, ddof=1) / np.sqrt(count)
        error *= 1 if kept_count == count else ROBUST_ERROR_RATIO
        margin = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error
    elif statistic == "iqm":
        winsorized = np.clip(ordered, middle[0], middle[-1])
        error = np.sqrt(winsorized.var(axis=0) * count / (kept_count * (kept_count - 1)))
        margin = stdtrit(kept_count - 1, (1 + IQM_CONFIDENCE) / 2) * error
    else:
        # The number of seeds below the true median is binomial, whatever their distribution.
        rank = np.count_nonzero(bdtr(np.arange(count), count, 0.5) <= (1 - CONFIDENCE) / 2)
        return np.stack([center, ordered[rank - 1], ordered[-rank]])
    return np.stack([center, center - margin, center + margin])


def _get_middle_slice(count: int, statistic: Statistic) -> slice:
    cut = {"mean": 0, "iqm": count // 4, "median": (count - 1) // 2}[statistic]
    return slice(cut, count - cut)


def estimate_improvement_probability(
    first: Sequence[float], second: Sequence[float]
) -> tuple[float, float, float]:
    """The chance that a seed of the first beats one of the second (ties count half), low, high.

    The interval holds every chance that a Mann-Whitney test would not reject, so it leaves out one
    half for at most 5% of equal groups. A bootstrap would not: at five seeds it often has no width.
    """
    from scipy.special import ndtri

    pairs, size = len(first) * len(second), (len(first) + len(second)) / 2
    wins, ties = np.greater.outer(first, second), np.equal.outer(first, second)
    observed = float(np.mean(wins + ties / 2))
    p = np.linspace(0, 1, 10_001)
    covariance_term = (size - 1) * ((1 - p) / (2 - p) + p / (1 + p))
    deviation = np.sqrt(p * (1 - p) * (1 + covariance_term) / pairs)
    accepted = p[np.abs(observed - p) - 0.5 / pairs <= ndtri((1 + CONFIDENCE) / 2) * deviation]
    return observed, float(accepted[0]), float(accepted[-1])
