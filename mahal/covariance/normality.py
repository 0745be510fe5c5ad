"""Mardia's (1970) test of multivariate normality."""

import numpy as np
from scipy import special

from mahal.arrays import Floats, blocks, deviations, evenly_spaced
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.source import RowSource

# Work budgets. More rows would add power that nobody needs: real data is never exactly normal.
MOST_ROWS = 10_000
MOST_OPERATIONS = 3e8


def normality_p_value(source: RowSource) -> float | None:
    """The skewness and kurtosis tests of the usable rows, joined by Bonferroni's rule. None when they are too few."""
    table, usable, p = source.table, source.is_usable, len(source.features)
    # The skewness takes n p³ operations or n² p, whichever is less.
    affordable = max(MOST_OPERATIONS / p**3, (MOST_OPERATIONS / p) ** 0.5, 2 * p)
    picks = evenly_spaced(len(table), int(min(MOST_ROWS, affordable) / usable.mean()))
    rows = table[picks[usable[picks]]]
    n = len(rows)
    if n < p + 3:
        return None
    gaussian = source.gaussian if n == source.n_usable else Gaussian.of(Moments.of(rows))
    white = gaussian.whitened(deviations(rows, gaussian.mean)).T * (n / (n - 1)) ** 0.5
    if not (p := white.shape[1]):
        return None
    correction = (p + 1) * (n + 1) * (n + 3) / (6 * ((n + 1) * (p + 1) - 6))
    skew = special.chdtrc(p * (p + 1) * (p + 2) / 6, _skewness(white) * correction)
    variance = 8 * p * (p + 2) * (n - 3) * (n - p - 1) * (n - p + 1) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    excess = np.mean(np.einsum("ij,ij->i", white, white) ** 2) - normal_kurtosis(n, p)
    kurtosis = 2 * special.ndtr(-abs(excess) / variance**0.5)
    return float(min(1, 2 * skew, 2 * kurtosis))


def normal_kurtosis(n: float, p: int) -> float:
    """The expected value of Mardia's kurtosis for n Gaussian rows."""
    return p * (p + 2) * (n - 1) / (n + 1)


def _skewness(white: Floats) -> float:
    """The mean cube of all inner products. For long tables it is the sum of the squared third moments."""
    n, p = white.shape
    if n < p**2:
        products = white @ white.T
        return float(np.einsum("ij,ij,ij->", products, products, products) / n**2)
    # Only the moments whose first index is their lowest are worked out. The others are the same in another order.
    thirds = np.zeros((p, p, p))
    for block in blocks(white):
        part = white[block].T
        for first in range(p):
            thirds[first, first:, first:] += (part[first:] * part[first]) @ part[first:].T
    is_first = np.eye(p)
    repeats = 1 + is_first[:, :, None] + is_first[:, None, :]
    return float(np.sum(thirds**2 * 3 / repeats) / n**2)
