"""Find the MCD subset with scikit-learn's own search."""

import warnings

import numpy as np

from mahal.arrays import Floats, Mask, smallest
from mahal.covariance.screening import typical_deviations


def sklearn_support(rows: Floats, size: int, seed: int) -> Mask:
    """Mark the `size` rows that `MinCovDet(random_state=seed)` chooses from the centred and scaled columns."""
    from sklearn.covariance import fast_mcd  # Slow to import, and most fits never need it.

    centre, scale = typical_deviations(rows)
    with warnings.catch_warnings(action="ignore"):
        _, _, subset, squares = fast_mcd(
            (rows - centre) / scale,
            # The half keeps the fraction from being rounded down to one row less.
            support_fraction=min((size + 0.5) / len(rows), 1),
            cov_computation_method=_covariance,
            random_state=seed,
        )
    return np.asarray(subset, bool) if subset.sum() == size else smallest(squares, size)


def _covariance(rows: Floats) -> Floats:
    """Compute scikit-learn's default covariance, without the input checks that take a good part of its time."""
    centred: Floats = rows - rows.mean(axis=0)
    return centred.T @ centred / len(rows)
