"""How slowly a column changes."""

import numpy as np

from mahal.arrays import Floats

# A column that has come back to its mean fewer times than this may never do so. At 10, random walks are flagged
# at 4 times alpha. At 15, a load that has been through four cycles counts as one, and its faults are soon forgotten.
FEWEST_RETURNS = 12
# A work budget: longer columns are averaged down to about this many values.
MOST_VALUES = 1000


def independent_values(column: Floats) -> float:
    """How many independent values would give as good a mean.

    That is n / (1 + 2 Σρ), with the sum cut off by Geyer's rule (1992), or less if the first step's
    autocorrelation alone says so. The sum is too small for a random walk, whose own mean it takes for the true one.
    """
    variance = column.var()
    # A constant's mean is rounded, so its variance need not be 0.
    if not variance or not np.ptp(column):
        return len(column)
    fall = np.mean(np.diff(column) ** 2) / (2 * variance)  # 1 less the first autocorrelation.
    by_first_step = len(column) * fall / max(2 - fall, 1)
    width = len(column) // MOST_VALUES + 1
    means = column[: len(column) // width * width].reshape(-1, width).mean(axis=1)
    n, size = len(means), 2 ** (2 * len(means) - 1).bit_length()
    covariances = np.fft.irfft(np.abs(np.fft.rfft(means - means.mean(), size)) ** 2)[: n // 2 * 2] / n
    pairs = covariances[::2] + covariances[1::2]
    long_run = 2 * pairs @ np.logical_and.accumulate(pairs > 0) - covariances[0]
    return float(min(n * variance / max(long_run, 1e-9 * variance), by_first_step))


def returns(column: Floats) -> float:
    """About how often it has come back to its mean. It may have gaps."""
    values = column[~np.isnan(column)]
    return independent_values(values) if len(values) > FEWEST_RETURNS else FEWEST_RETURNS
