"""Tests of whether two samples come from one population."""

from typing import NamedTuple

import numpy as np
from scipy import special

from mahal.arrays import Floats
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.normality import normal_kurtosis

# A direction in which a batch does not vary is judged as a flag that this share of rows have, and none of the batch.
# At 0.5, a fifth of unchanged batches of 15 rows drift for lack of a 10% flag.
RARE_LEVEL = 0.05
# The kurtosis of a batch counts only with more than 5 p + 10 rows. In a smaller one it would explain away a few
# far rows, which are the drift. The price is more false alarms for small batches of heavy-tailed rows.
KURTOSIS_ROWS_PER_FEATURE, KURTOSIS_SPARE_ROWS = 5, 10


class Sample(NamedTuple):
    """A mean and covariance, and the effective number of rows behind them."""

    gaussian: Gaussian
    n: float


def mean_p_value(batch: Sample, reference: Sample) -> float:
    """Hotelling's T²."""
    axes, p, degrees = reference.gaussian.axes, reference.gaussian.rank, reference.n - 1
    ratio, step = _scatter_ratio(batch, reference), axes @ (batch.gaussian.mean - reference.gaussian.mean)
    pooled = ratio + np.diag(1 + 1e-14 * ratio.diagonal())
    shift = abs(step @ np.linalg.solve(pooled, step)) / degrees / (1 / batch.n + 1 / reference.n)
    return float(special.betainc((batch.n + degrees - p) / 2, p / 2, 1 / (1 + shift)))


def covariance_p_value(batch: Sample, reference: Sample, some_rows: Floats) -> float:
    """Box's M, against the scaled chi-square with its exact mean and variance. `some_rows` are of the batch."""
    n, p = batch.n, reference.gaussian.rank
    ratios = np.linalg.eigvalsh(_scatter_ratio(batch, reference))
    # With fewer rows than features, the nonzero ratios have the same distribution with the two sizes exchanged.
    # The statistic compares Wishart matrices with a and b degrees of freedom.
    possible, a = int(min(n - 1, p)), max(n - 1, p)
    count = min(possible, batch.gaussian.rank, int(np.count_nonzero(ratios > 0)))
    # Box's test calls any flat direction impossible. In a small batch it may be a rare flag, or a repeated row.
    flat_p = (1 - RARE_LEVEL) ** n if count < possible else 1.0
    if not count:
        return flat_p
    b, ratios = n + reference.n - 2 - a, ratios[-count:]
    statistic = (a + b) * (np.log1p(ratios) - np.log1p(a / b)).sum() - a * np.log(ratios * b / a).sum()
    sizes, signs = np.array([a, b, a + b]), np.array([1, 1, -1])
    shapes = (sizes[:, None] - np.arange(count)) / 2
    mean = signs * sizes @ (np.log(sizes / 2)[:, None] - special.digamma(shapes)).sum(axis=1)
    variance = signs * sizes**2.0 @ special.polygamma(1, shapes).sum(axis=1)
    scaled = max(statistic, 0) / _tail_weight(batch, some_rows) * 2 * mean / variance
    return min(float(special.chdtrc(2 * mean**2 / variance, scaled)), flat_p)


def excess_p_value(count: int, n: int, reference_share: float, reference_n: float, run: float) -> float:
    """The chance that so many of both samples' rare rows fall in the batch, if they come `run` at a time."""
    return (
        float(special.betainc(count / run, reference_share * reference_n / run + 1, n / (n + reference_n)))
        if count
        else 1.0
    )


def least_of(p_value: float, n_tests: int) -> float:
    """The p-value of the smallest of several independent ones (Šidák 1967)."""
    return float(-special.expm1(n_tests * special.log1p(-p_value)))


def _scatter_ratio(batch: Sample, reference: Sample) -> Floats:
    axes = reference.gaussian.axes
    return axes @ batch.gaussian.covariance @ axes.T * ((batch.n - 1) / (reference.n - 1))


def _tail_weight(batch: Sample, some_rows: Floats) -> float:
    """How much more two covariances differ by chance for these rows' heavy tails (Muirhead and Waternaux 1980)."""
    gaussian, n = batch
    if n <= KURTOSIS_ROWS_PER_FEATURE * gaussian.rank + KURTOSIS_SPARE_ROWS:
        return 1
    squares = gaussian.squared_distances_within(some_rows) * n / (n - 1)
    return max(float(np.mean(squares**2)) / normal_kurtosis(n, gaussian.rank), 1)
