import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pposcope.histograms import compute_histogram


@pytest.mark.parametrize("sample_count", [32, 2048])
@pytest.mark.parametrize("outliers", [[1e4], [-1e30], [-500, 700]])
def test_outliers_leave_the_other_samples_spread_over_the_bins(sample_count, outliers):
    samples = np.random.default_rng(0).normal(size=sample_count).astype(np.float32)
    histogram = compute_histogram(np.append(samples, np.float32(outliers)))
    expected = compute_histogram(samples)
    inliers = histogram.inliers
    assert (inliers.low, inliers.high) == (expected.low, expected.high)
    assert inliers.counts == expected.counts
    assert sum(histogram.counts) == sample_count + len(outliers)


@pytest.mark.parametrize(
    "samples",
    [
        np.random.default_rng(0).normal(size=2048),
        np.random.default_rng(0).exponential(size=2048),
        np.repeat([0.0, 1.0], [90, 10]),
        np.append(np.zeros(99), 1),
        np.full(64, -500.0),
        np.array([1.0, 2.0, 1000.0]),
    ],
)
def test_ordinary_and_constant_samples_have_one_set_of_bins(samples):
    assert compute_histogram(samples).inliers is None


@settings(derandomize=True, deadline=None)
@given(arrays(np.float32, st.integers(1, 300), elements=st.floats(-(2**99), 2**99, width=32)))
def test_the_bins_count_every_sample_in_their_range(samples):
    histogram = compute_histogram(samples)
    assert sum(histogram.counts) == len(samples)
    if inliers := histogram.inliers:
        inside_count = np.count_nonzero((samples >= inliers.low) & (samples <= inliers.high))
        assert len(samples) > sum(inliers.counts) == inside_count >= 0.75 * len(samples)
