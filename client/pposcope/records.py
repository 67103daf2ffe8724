"""The record of one update."""

from dataclasses import dataclass

# Distances from 1 in thousandths, as (first, last, step): finer near 1, with an edge at each
# round clip range, so that bands of 0.02 and of 0.4 both read well and runs overlay.
_SPANS = ((2, 30, 2), (35, 100, 5), (110, 300, 10), (325, 500, 25), (600, 1000, 100))
_DISTANCES = [distance for first, last, step in _SPANS for distance in range(first, last + 1, step)]

RATIO_EDGES = tuple(
    (1000 + offset) / 1000 for offset in sorted([*(-d for d in _DISTANCES), 0, *_DISTANCES])
)
"""Bin edges from 0 to 2. The last bin also counts every ratio above 2."""

MAX_DETAIL_BYTES = 2**26
"""The limit on one update's samples, as a script sends them for Inspect."""


@dataclass(frozen=True)
class Bins:
    """Sample counts in equal bins from `low` to `high`."""

    low: float
    high: float
    counts: list[int]


@dataclass(frozen=True)
class Histogram(Bins):
    """Equal bins that span every sample."""

    inliers: Bins | None = None
    """Finer bins without the outliers, if those compress the other samples into a few bins."""


@dataclass(frozen=True)
class Histograms:
    ratios: list[list[int]]
    """Counts between RATIO_EDGES, for each epoch that ran."""
    advantages: Histogram
    """As the estimator gave them, before each minibatch is normalised."""
    value_targets: Histogram | None
    """None for a method without a critic."""


@dataclass(frozen=True)
class Episodes:
    """The episodes that ended in an update, in order, in the environment's raw rewards."""

    returns: list[float]
    lengths: list[int]


@dataclass(frozen=True)
class Record:
    update: int
    timesteps: int
    fingerprint: str
    """A hash of the weights after the update; empty unless PPO Scope trained it."""
    scalars: dict[str, float]
    """Metrics by key, and each retunable setting as it was applied. All finite."""
    episodes: Episodes
    histograms: Histograms
