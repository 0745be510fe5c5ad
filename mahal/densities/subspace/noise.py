"""Estimate each column's noise: the standard deviation of what it leaves off the components.

Columns need not share a unit, so they are compared only by the share of their own spread that is noise.
"""

from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats
from mahal.densities.subspace.columns import Columns

# Each column's noise variance is drawn towards a prior one with the weight of this many rows.
PRIOR_ROWS = 4
# The prior is at most this many times the variance that the column shows. Otherwise a strong peak among flat columns
# would be given a share of its signal as noise, and faults there would go unseen.
MOST_PRIOR_RATIO = 3
# Noise under this share of a column's spread is rounding.
LEAST_NOISE = 1e-6
# The residuals are taken to show at least this share of a column's noise, however closely a component follows it.
LEAST_VISIBLE_SHARE = 0.05


class Noise(NamedTuple):
    """Holds (p,) arrays that describe the columns' noise.

    `scale` is the standard deviation and `degrees` its degrees of freedom, the prior's included. A squared residual
    times `influence` is the share of the column's estimated variance that this residual contributed.
    """

    scale: Floats
    degrees: Floats
    influence: Floats

    @classmethod
    def of(cls, sums_of_squares: Floats, counts: Floats, n_rows: int, loadings: Floats, columns: Columns) -> Self:
        """Estimate the noise from (p,) sums of `counts` squared residuals each, in the columns' own units.

        The residuals are those off (k, p) `loadings` that were fitted on `n_rows` rows.
        """
        degrees = counts * max(n_rows - 1 - len(loadings), 1) / n_rows
        # A component absorbs the noise of a column that it follows closely, which would gain weight without end.
        leverages = np.vecdot(loadings.T, loadings.T)
        visible = np.maximum(1 - leverages, LEAST_VISIBLE_SHARE) ** 2
        sums = sums_of_squares / visible
        totals = sums + PRIOR_ROWS * _prior_variances(sums / np.maximum(degrees, 1), columns)
        return cls(np.sqrt(totals / (degrees + PRIOR_ROWS)), degrees + PRIOR_ROWS, 1 / (visible * totals))


def _prior_variances(observed: Floats, columns: Columns) -> Floats:
    """Return the (p,) noise variances that the columns would have if noise made up the typical share of each."""
    whole = columns.spread**2
    typical_share = min(np.median(observed / whole), 1)
    prior = np.minimum(typical_share * whole, MOST_PRIOR_RATIO * observed)
    # A sparse column may have departed in none of the fitted rows, and its next departure is no surprise.
    return np.where(columns.is_sparse, whole, np.maximum(prior, LEAST_NOISE**2 * whole))
