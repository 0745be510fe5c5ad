"""Check rows against the directions in which the training rows did not vary: constants, totals and duplicates."""

from functools import cached_property

import numpy as np

from mahal.arrays import EPSILON, Floats, Indices, Mask, column_squares
from mahal.covariance.rounding import rounding_of_cells

# A row may miss a relation by this many standard deviations and still count as keeping it.
ROUNDING = 1e-4
# Or by this many, when its cells have so few digits that they could be the cause.
COARSE_ROUNDING = 4e-3


class Relations:
    """Holds k exact linear relations, which a row either keeps or breaks.

    `axes`, (k, p), map a row's deviations to how far it misses each relation, in standard deviations. Results have one
    distance for each row, so a break is reported as a distance far past any cutoff.
    """

    NEAREST_BREAK = 1e4
    # What a squared miss adds to the squared distance.
    WEIGHT = (NEAREST_BREAK / ROUNDING) ** 2
    # In a precision matrix, relations are directions with this variance: almost none, yet enough to invert.
    VARIANCE = 1e-10

    def __init__(self, directions: Floats, mean: Floats, scale: Floats, constant: Mask) -> None:
        """Take (k, p) `directions` that are orthonormal once the columns are divided by `scale`."""
        self._directions = np.where(np.abs(directions) > 1e-6, directions, 0)
        self._mean = mean
        self._scale = scale
        self._constant = constant
        self.axes: Floats = self._directions / scale
        # The varying columns that take part.
        self.columns: Mask = (np.abs(self._directions) > ROUNDING).any(axis=0) & ~constant

    @cached_property
    def projection(self) -> Floats:
        """Return the (p, p) projection onto the relations' directions, in the scaled columns."""
        return self._directions.T @ self._directions

    @cached_property
    def solved(self) -> tuple[Indices, Floats]:
        """Return k columns that the others determine, such as totals, and their (k, p) slopes on those others."""
        from scipy.linalg import qr  # Slow to import, and most tables have no relations.

        k = len(self.axes)
        dependent = np.sort(qr(self._directions, mode="r", pivoting=True)[1][:k]).astype(np.intp)
        return dependent, self.slopes_of(dependent)

    def slopes_of(self, dependent: Indices) -> Floats:
        """Return the (k, p) slopes on the other columns of k columns that those determine."""
        slopes = -np.linalg.lstsq(self._directions[:, dependent], self._directions)[0]
        slopes[:, dependent] = 0
        slopes[np.abs(slopes) < ROUNDING**2] = 0
        slopes[self._constant[dependent]] = 0
        return np.asarray(slopes * self._scale[dependent, None] / self._scale)

    def squared_breaks(self, centred: Floats) -> Floats:
        """Return what breaks add to the (n,) squared distances of (p, n) deviations: 0 for a row that has none."""
        squares = column_squares(self.axes @ centred)
        slight = np.flatnonzero((squares > ROUNDING**2) & (squares <= COARSE_ROUNDING**2))
        if len(slight):
            squares[slight[self._is_rounding(centred[:, slight])]] = 0
        return np.where(squares <= ROUNDING**2, 0, squares * self.WEIGHT)

    @classmethod
    def distances_of(cls, misses: Floats, allowed: float = ROUNDING) -> Floats:
        """Convert the lengths of misses to reported distances. A miss of up to `allowed` gives 0."""
        return np.where(misses <= allowed, 0, misses * cls.WEIGHT**0.5)

    def _is_rounding(self, centred: Floats) -> Mask:
        """Mark the rows, given as (p, n) deviations, whose misses the rounding of their own cells could cause."""
        mean = self._mean[self.columns, None]
        cells = centred[self.columns] + mean
        errors = rounding_of_cells(cells, 8 * EPSILON * (np.abs(cells) + np.abs(mean)))
        allowed = np.abs(self.axes[:, self.columns]) @ errors + ROUNDING
        return np.asarray((np.abs(self.axes @ centred) <= allowed).all(axis=0))
