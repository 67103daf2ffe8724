"""Bins an update's ratios, advantages and value targets for its record."""

import numpy as np

from pposcope.records import RATIO_EDGES, Bins, Histogram

_BIN_COUNT = 48
_TAIL_FRACTION = 0.02
"""At most this fraction of the samples at each end, or one sample, can be outliers."""
_MIN_SAMPLES_FOR_OUTLIERS = 16
_RATIO_BIN_COUNT = len(RATIO_EDGES) - 1
# Every edge is a whole number of thousandths, so a table replaces a search for each ratio.
_BIN_BY_THOUSANDTH = np.searchsorted(RATIO_EDGES, (np.arange(2000) + 0.5) / 1000) - 1


def count_ratios(ratios: np.ndarray, samples_per_epoch: int) -> list[list[int]]:
    """Returns each epoch's counts between RATIO_EDGES, from `ratios` in the optimizer's order."""
    bins = _BIN_BY_THOUSANDTH[np.minimum(ratios * 1000, 1999).astype(np.intp)]
    return [
        np.bincount(bins[start : start + samples_per_epoch], minlength=_RATIO_BIN_COUNT).tolist()
        for start in range(0, len(bins), samples_per_epoch)
    ]


def compute_histogram(samples: np.ndarray) -> Histogram:
    """Returns equal bins that span the finite, one-dimensional `samples`."""
    low, high, counts = _count_in_bins(samples)
    # Outliers leave most bins empty, so ordinary updates skip the search for them.
    is_sparse = counts.count(0) > _BIN_COUNT // 2 and len(samples) >= _MIN_SAMPLES_FOR_OUTLIERS
    return Histogram(low, high, counts, _bin_inliers(samples, high - low) if is_sparse else None)


def _count_in_bins(samples: np.ndarray) -> tuple[float, float, list[int]]:
    """Returns the first edge, the last edge and each bin's count."""
    # On a rollout's samples, argmin and argmax take less time than the reductions min and max.
    low, high = float(samples[samples.argmin()]), float(samples[samples.argmax()])
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-9):
        margin = max(0.5, abs(low) / 100)
        low, high = low - margin, high + margin
    bins = ((samples - low) * (_BIN_COUNT / (high - low))).astype(np.intp)
    counts = np.bincount(bins, minlength=_BIN_COUNT + 1).tolist()
    counts[_BIN_COUNT - 1] += counts.pop()  # The last bin includes its right edge.
    return low, high, counts


def _bin_inliers(samples: np.ndarray, full_span: float) -> Bins | None:
    """Bins the samples near the central ones; None unless that narrows `full_span` threefold."""
    ordered, tail_count = np.sort(samples), max(1, int(_TAIL_FRACTION * len(samples)))
    low, high = float(ordered[tail_count]), float(ordered[-1 - tail_count])
    span = high - low
    if span <= 1e-9 * max(abs(low), abs(high), 1e-9):
        return None
    inliers = ordered[(ordered >= low - span) & (ordered <= high + span)]
    if len(inliers) == len(samples) or inliers[-1] - inliers[0] > full_span / 3:
        return None
    return Bins(*_count_in_bins(inliers))
