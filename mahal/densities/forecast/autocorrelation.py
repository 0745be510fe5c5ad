"""Measure how slowly a column changes, by its effective sample size."""

import numpy as np

from mahal.arrays import Floats

# A column that has come back to its mean fewer times than this may never do so. At 10, random walks are flagged
# at 4 times alpha. At 15, a load that has been through four cycles counts as one, and its faults are soon forgotten.
FEWEST_RETURNS = 12
# A work budget: longer columns are averaged down to about this many values.
MOST_VALUES = 1000


def independent_values(column: Floats) -> float:
    """Return how many independent values would give as good a mean as this (n,) column, which has no gaps.

    That is n / (1 + 2 Σρ), with the sum cut off by Geyer's rule (1992), or less if the first step's
    autocorrelation alone says so. The sum is too small for a random walk, whose own mean it takes for the true one.
    """
    variance = column.var()
    # A constant's mean is rounded, so its variance need not be 0.
    if not variance or not np.ptp(column):
        return len(column)
    # For an AR(1) process with the autocorrelation r, the answer is n (1 − r) / (1 + r).
    one_less_r = np.mean(np.diff(column) ** 2) / (2 * variance)
    by_first_step = len(column) * one_less_r / max(2 - one_less_r, 1)

    width = len(column) // MOST_VALUES + 1
    means = column[: len(column) // width * width].reshape(-1, width).mean(axis=1)
    by_all_lags = len(means) * variance / max(_long_run_variance(means), 1e-9 * variance)
    return float(min(by_all_lags, by_first_step))


def _long_run_variance(values: Floats) -> float:
    """Sum the autocovariances of (n,) values at all lags, by Geyer's initial positive sequence."""
    n = len(values)
    padded_length = 2 ** (2 * n - 1).bit_length()
    power = np.abs(np.fft.rfft(values - values.mean(), padded_length)) ** 2
    autocovariances = np.fft.irfft(power)[: n // 2 * 2] / n
    pairs = autocovariances[::2] + autocovariances[1::2]
    is_initial_positive = np.logical_and.accumulate(pairs > 0)
    return float(2 * pairs @ is_initial_positive - autocovariances[0])


def returns_to_mean(column: Floats) -> float:
    """Estimate how often an (n,) column has come back to its mean. It may have gaps."""
    values = column[~np.isnan(column)]
    return independent_values(values) if len(values) > FEWEST_RETURNS else FEWEST_RETURNS
