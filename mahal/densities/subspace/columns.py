"""A first, robust look at each column of a wide table."""

from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.rounding import rounding_of_constants
from mahal.covariance.screening import UNSQUARABLE, typical_deviations
from mahal.densities.gaussian.shrinkage import WILD_DEVIATIONS
from mahal.errors import UnusableDataError

DEVIATIONS_PER_MEDIAN = 1.48
LARGEST = 1e130


class Columns(NamedTuple):
    """A `sparse` column mostly has one value. A `fixed` one is a constant that must stay so."""

    centre: Floats
    spread: Floats
    is_sparse: Mask
    is_fixed: Mask

    @classmethod
    def of(cls, rows: Floats) -> Self:
        if np.isfinite(rows).all():
            centre, typical = typical_deviations(rows)
        else:
            cells = (column[np.isfinite(column), None] for column in rows.T)
            centre, typical = np.hstack([typical_deviations(each if len(each) else np.zeros((1, 1))) for each in cells])
        varies = typical < LARGEST  # The only value that departs in a column may be a fill value.
        if not varies.any() or typical.min() < 1 / LARGEST:
            raise UnusableDataError(UNSQUARABLE)
        counts = np.count_nonzero(~np.isnan(rows), axis=0)
        is_sparse = np.asarray(2 * (rows == centre).sum(axis=0) >= counts)
        # Beside columns that seldom depart, as among counts, a constant is one that has not departed yet.
        is_fixed = ~varies & (counts > 0) & ~(is_sparse & varies).any()
        spread = np.where(varies, typical, np.median(typical[varies])) * DEVIATIONS_PER_MEDIAN
        return cls(centre, np.where(is_fixed, rounding_of_constants(centre), spread), is_sparse, is_fixed)

    @property
    def first_scale(self) -> Floats:
        """Columns in one unit share their noise, however little else they hold. Others find their own scale later."""
        return np.asarray(np.maximum(self.spread, np.median(self.spread[~self.is_fixed])))

    @np.errstate(over="ignore")
    def is_wild(self, rows: Floats) -> Mask:
        return np.asarray(np.abs(rows - self.centre) > WILD_DEVIATIONS * self.first_scale)
