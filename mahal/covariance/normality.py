"""Test rows for multivariate normality (Mardia 1970)."""

import numpy as np
from scipy import special

from mahal.arrays import Floats, blocks, deviations, scattered
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.source import RowSource

# Work budgets. More rows would add power that nobody needs: real data is never exactly normal.
MOST_ROWS = 10_000
MOST_OPERATIONS = 3e8


def normality_p_value(source: RowSource) -> float | None:
    """Return the p-value of the usable rows' skewness and kurtosis together, or None if the rows are too few."""
    table = source.table
    usable = source.is_usable
    p = len(source.features)
    # The skewness takes n p³ operations or n² p, whichever is less.
    affordable = max(MOST_OPERATIONS / p**3, (MOST_OPERATIONS / p) ** 0.5, 2 * p)
    picks = scattered(len(table), int(min(MOST_ROWS, affordable) / usable.mean()))
    rows = table[picks[usable[picks]]]
    n = len(rows)
    if n < p + 3:
        return None
    gaussian = source.gaussian if n == source.n_usable else Gaussian.of(Moments.of(rows))
    white = gaussian.whitened(deviations(rows, gaussian.mean)).T * (n / (n - 1)) ** 0.5
    rank = white.shape[1]
    if not rank:
        return None
    # Bonferroni's rule joins the two tests.
    return float(min(1, 2 * _skewness_p_value(white), 2 * _kurtosis_p_value(white)))


def _skewness_p_value(white: Floats) -> float:
    """Test the skewness of (n, p) whitened rows against a chi-square, with a correction for small samples."""
    n, p = white.shape
    correction = (p + 1) * (n + 1) * (n + 3) / (6 * ((n + 1) * (p + 1) - 6))
    degrees = p * (p + 1) * (p + 2) / 6
    return float(special.chdtrc(degrees, _skewness(white) * correction))


def _kurtosis_p_value(white: Floats) -> float:
    """Test the kurtosis of (n, p) whitened rows on both sides, against a normal with its exact mean and variance."""
    n, p = white.shape
    variance = 8 * p * (p + 2) * (n - 3) * (n - p - 1) * (n - p + 1) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    squares = np.einsum("ij,ij->i", white, white)
    excess = np.mean(squares**2) - normal_kurtosis(n, p)
    return float(2 * special.ndtr(-abs(excess) / variance**0.5))


def normal_kurtosis(n: float, p: int) -> float:
    """Return the expected value of Mardia's kurtosis for n Gaussian rows of p features."""
    return p * (p + 2) * (n - 1) / (n + 1)


def _skewness(white: Floats) -> float:
    """Return Mardia's skewness of (n, p) whitened rows: the mean cube of all their inner products.

    That equals the sum of the squared third moments, which is less work for a long table.
    """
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
