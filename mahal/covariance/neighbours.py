"""Compute the local outlier factor (Breunig et al. 2000) under a fitted Mahalanobis metric."""

import warnings

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.whitening import principal_coordinates
from mahal.errors import InvalidOptionError, TooLargeError

# Beyond a few features every pair of rows is compared, so the time grows with the square of the rows.
MOST_ROWS, MOST_NEIGHBOURS = 200_000, 20_000_000
MOST_TREE_FEATURES = 6


def local_outlier_factors(gaussian: Gaussian, rows: Floats, k: int) -> Floats:
    """Return the (n,) local outlier factors of (n, p) rows, with NaN for an empty row.

    A factor is about 1 where rows are as dense as around their k nearest neighbours, and larger where they are sparser.
    """
    from sklearn.neighbors import LocalOutlierFactor  # Slow to import, and most requests never need it.

    if len(rows) > MOST_ROWS or len(rows) * k > MOST_NEIGHBOURS:
        raise TooLargeError(
            f"lof takes at most {MOST_ROWS:,} rows, and {MOST_NEIGHBOURS:,} rows × neighbours. "
            "Send fewer rows, or lower lof."
        )
    points = np.column_stack(principal_coordinates(gaussian, rows)).clip(-1e100, 1e100)
    present = ~np.isnan(points).any(axis=1)
    if k >= present.sum():
        raise InvalidOptionError(f"lof={k} needs more than {k} rows, and there are {present.sum():,}. Lower it.")
    algorithm = "kd_tree" if gaussian.rank <= MOST_TREE_FEATURES else "brute"
    factors = np.full(len(rows), np.nan)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # About repeated rows.
        fitted = LocalOutlierFactor(n_neighbors=k, algorithm=algorithm).fit(points[present])
    factors[present] = -fitted.negative_outlier_factor_
    return factors
