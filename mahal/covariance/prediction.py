"""Predict one column of a mixture of t distributions from whichever other cells a row has."""

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.modes import DEGREES, RIDGE, Modes


def predicted(modes: Modes, rows: Floats, column: int) -> Floats:
    """Return a (3, n) array for (n, p) rows: a column's expected values, and their variances in and between modes."""
    is_known = np.abs(rows) < FARTHEST_CELL
    is_known[:, column] = False
    patterns = np.packbits(is_known, axis=1)
    _, firsts, pattern_of = np.unique(patterns, axis=0, return_index=True, return_inverse=True)
    result = np.empty((3, len(rows)))
    for number, first in enumerate(firsts):
        own = np.flatnonzero(pattern_of.ravel() == number)
        known = np.flatnonzero(is_known[first])
        chances, values, variances = _in_each_mode(modes, rows[np.ix_(own, known)], known, column)
        expected = (chances * values).sum(axis=0)
        result[0, own] = expected
        result[1, own] = (chances * variances).sum(axis=0)
        result[2, own] = (chances * (values - expected) ** 2).sum(axis=0)
    return result


def _in_each_mode(modes: Modes, cells: Floats, known: Indices, column: int) -> tuple[Floats, Floats, Floats]:
    """Return each mode's (k, n) chances, expected values and variances, given (n, m) cells of the `known` columns."""
    means, variances = modes.means[:, column, None], modes.scatters[:, column, column, None]
    if not len(known):
        return modes.shares[:, None], means, variances
    scatters = modes.scatters[:, known[:, None], known]
    placement = Modes(modes.shares, modes.means[:, known], scatters).place(cells)
    crossed = modes.scatters[:, known, column, None]
    slopes = np.linalg.solve(scatters * (1 + RIDGE * np.eye(len(known))), crossed)
    values = means + (slopes * placement.deviations).sum(axis=1)
    left = (variances - (slopes * crossed).sum(axis=1)).clip(min=0)
    # Under a t, a row that is far out in the other cells has a wider spread in this one.
    return placement.memberships, values, left * (DEGREES + placement.squares) / (DEGREES + len(known))
