"""Test whether two samples come from one population."""

from dataclasses import dataclass
from functools import cached_property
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
    """Holds a mean and covariance, and the effective number of rows behind them."""

    gaussian: Gaussian
    n: float


@dataclass(frozen=True)
class Comparison:
    """Expresses a batch in the coordinates in which the reference is a standard Gaussian."""

    batch: Sample
    reference: Sample

    @cached_property
    def step(self) -> Floats:
        """Return the (rank,) whitened difference of the two means."""
        return self.reference.gaussian.whitener @ (self.batch.gaussian.mean - self.reference.gaussian.mean)

    @cached_property
    def covariance(self) -> Floats:
        """Return the batch's (rank, rank) whitened covariance."""
        whitened = self.reference.gaussian.whitened
        return whitened(whitened(self.batch.gaussian.covariance).T)

    @cached_property
    def log_volume(self) -> float:
        """Return the log-determinant of the whitened covariance, or −∞ unless both vary in the same directions."""
        batch, reference = self.batch.gaussian, self.reference.gaussian
        if batch.is_full_rank and reference.is_full_rank:  # Whitening would spread one far cell over every column.
            return batch.log_determinant - reference.log_determinant
        sign, log = np.linalg.slogdet(self.covariance)
        return float(log) if sign > 0 and batch.rank == reference.rank else -np.inf

    @property
    def weight(self) -> float:
        """Return the batch's degrees of freedom over the reference's."""
        return (self.batch.n - 1) / (self.reference.n - 1)

    def log_ratios(self, most: int) -> tuple[int, float, float]:
        """Return the count, Σ log r and Σ log(1 + r) of up to `most` positive eigenvalues r of the scatters' ratio."""
        ratio = self.covariance * self.weight
        if most == len(ratio) and self.log_volume > -np.inf:  # Determinants take less time than eigenvalues.
            return most, self.log_volume + most * np.log(self.weight), np.linalg.slogdet(ratio + np.eye(most))[1]
        ratios = np.linalg.eigvalsh(ratio)[::-1][:most]
        ratios = ratios[ratios > 0]
        return len(ratios), np.log(ratios).sum(), np.log1p(ratios).sum()

    def divergence(self) -> float:
        """Return the Kullback-Leibler divergence KL(batch ‖ reference), in nats."""
        gaussian = self.reference.gaussian
        shift = gaussian.squared_distances(self.batch.gaussian.mean[None])[0]
        return float(shift + np.trace(self.covariance) - gaussian.rank - self.log_volume) / 2


def mean_p_value(samples: Comparison) -> float:
    """Return the p-value of Hotelling's T² test for equal means."""
    batch, reference = samples.batch, samples.reference
    p = reference.gaussian.rank
    degrees = reference.n - 1
    ratio = samples.covariance * samples.weight
    step = samples.step
    pooled = ratio + np.diag(1 + 1e-14 * ratio.diagonal())
    shift = abs(step @ np.linalg.solve(pooled, step)) / degrees / (1 / batch.n + 1 / reference.n)
    return float(special.betainc((batch.n + degrees - p) / 2, p / 2, 1 / (1 + shift)))


def covariance_p_value(samples: Comparison, some_rows: Floats) -> float:
    """Return the p-value of Box's M test for equal covariances. `some_rows` of the batch give its kurtosis.

    The statistic is compared with the scaled chi-square that has its exact mean and variance.
    """
    batch, reference = samples.batch, samples.reference
    n = batch.n
    p = reference.gaussian.rank
    # With fewer rows than features, the nonzero ratios have the same distribution with the two sizes exchanged.
    # The statistic compares Wishart matrices with a and b degrees of freedom.
    possible = int(min(n - 1, p))
    a = max(n - 1, p)
    count, logs, pooled_logs = samples.log_ratios(min(possible, batch.gaussian.rank))
    # Box's test calls any flat direction impossible. In a small batch it may be a rare flag, or a repeated row.
    flat_p = (1 - RARE_LEVEL) ** n if count < possible else 1.0
    if not count:
        return flat_p
    b = n + reference.n - 2 - a
    statistic = (a + b) * (pooled_logs - count * np.log1p(a / b)) - a * (logs + count * np.log(b / a))
    mean, variance = _box_m_moments(a, b, count)
    scaled = max(statistic, 0) / _tail_weight(batch, some_rows) * 2 * mean / variance
    return min(float(special.chdtrc(2 * mean**2 / variance, scaled)), flat_p)


def _box_m_moments(a: float, b: float, p: int) -> tuple[float, float]:
    """Return the mean and variance of Box's M for two (p, p) Wishart matrices with a and b degrees of freedom."""
    sizes = np.array([a, b, a + b])
    signs = np.array([1, 1, -1])
    # A Wishart matrix's determinant is a product of gamma variables with these shapes.
    shapes = (sizes[:, None] - np.arange(p)) / 2
    mean = signs * sizes @ (np.log(sizes / 2)[:, None] - special.digamma(shapes)).sum(axis=1)
    variance = signs * sizes**2.0 @ special.polygamma(1, shapes).sum(axis=1)
    return mean, variance


def excess_p_value(count: int, n: int, reference_share: float, reference_n: float, run: float) -> float:
    """Return the chance that `count` or more of both samples' rare rows fall in a batch of n, `run` at a time."""
    if not count:
        return 1.0
    batch_runs = count / run
    reference_runs = reference_share * reference_n / run
    return float(special.betainc(batch_runs, reference_runs + 1, n / (n + reference_n)))


def sidak_p_value(p_value: float, n_tests: int) -> float:
    """Correct the smallest of `n_tests` independent p-values for their number (Šidák 1967)."""
    return float(-special.expm1(n_tests * special.log1p(-p_value)))


def _tail_weight(batch: Sample, some_rows: Floats) -> float:
    """Return the factor by which heavy tails inflate Box's M (Muirhead and Waternaux 1980)."""
    gaussian, n = batch
    if n <= KURTOSIS_ROWS_PER_FEATURE * gaussian.rank + KURTOSIS_SPARE_ROWS:
        return 1
    squares = gaussian.squared_distances_within(some_rows) * n / (n - 1)
    return max(float(np.mean(squares**2)) / normal_kurtosis(n, gaussian.rank), 1)
