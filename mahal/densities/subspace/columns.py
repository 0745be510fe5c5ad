"""Estimate each column's centre and spread robustly, before any components are known."""

from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.rounding import rounding_of_constants
from mahal.covariance.screening import UNSQUARABLE, typical_deviations
from mahal.densities.gaussian.shrinkage import WILD_DEVIATIONS
from mahal.errors import UnusableDataError

# A Gaussian's standard deviation is this many times its median absolute deviation.
DEVIATIONS_PER_MEDIAN = 1.48
# A larger spread, or one under its reciprocal, cannot safely be squared.
LARGEST_SPREAD = 1e130


class Columns(NamedTuple):
    """Holds (p,) arrays of the columns' medians and robust standard deviations, each in its column's own unit.

    A sparse column has one value in at least half of its rows. A fixed one is a constant that must stay so.
    """

    centre: Floats
    spread: Floats
    is_sparse: Mask
    is_fixed: Mask

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """Summarise the columns of (n, p) rows, which may have missing and infinite cells."""
        centre, deviation = _medians_and_deviations(rows)
        counts = np.count_nonzero(~np.isnan(rows), axis=0)
        deviation = np.fmax(deviation, _middle_thirds(rows, counts) / 4)
        varies = deviation < LARGEST_SPREAD  # The only value that departs in a column may be a fill value.
        if not varies.any() or deviation.min() < 1 / LARGEST_SPREAD:
            raise UnusableDataError(UNSQUARABLE)
        is_sparse = np.asarray(2 * (rows == centre).sum(axis=0) >= counts)

        # Beside columns that seldom depart, as among counts, a constant is one that has not departed yet.
        # It shows no unit of its own, so it is given their spread.
        seldom_departs = is_sparse & varies
        is_fixed = ~varies & (counts > 0) & ~seldom_departs.any()
        borrowed = np.median(deviation[seldom_departs if seldom_departs.any() else varies])
        spread = np.where(varies, deviation, borrowed) * DEVIATIONS_PER_MEDIAN
        return cls(centre, np.where(is_fixed, rounding_of_constants(centre), spread), is_sparse, is_fixed)

    @np.errstate(over="ignore")
    def is_wild(self, rows: Floats) -> Mask:
        """Mark the cells of (n, p) rows that are too extreme to take part in a fit."""
        return np.asarray(np.abs(rows - self.centre) > WILD_DEVIATIONS * self.spread)


def _middle_thirds(rows: Floats, counts: Indices) -> Floats:
    """Return the width of each column's middle third, which is 1.3 median deviations in a Gaussian one.

    Where just under half of the cells are 0, the median lies next to them, and only this shows the others' spread.
    """
    ordered, each = np.sort(rows.T, axis=1), np.arange(rows.shape[1])  # Gaps sort last.
    with np.errstate(invalid="ignore", over="ignore"):
        widths = ordered[each, 2 * counts // 3] - ordered[each, counts // 3]
    return np.where(widths < LARGEST_SPREAD, widths, 0)


def _medians_and_deviations(rows: Floats) -> tuple[Floats, Floats]:
    """Return the `typical_deviations` of each column's finite cells. A column with none counts as a constant 0."""
    if np.isfinite(rows).all():
        return typical_deviations(rows)
    finite = (column[np.isfinite(column), None] for column in rows.T)
    centre, deviation = np.hstack([typical_deviations(cells if len(cells) else np.zeros((1, 1))) for cells in finite])
    return centre, deviation
