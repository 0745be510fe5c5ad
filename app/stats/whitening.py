"""Coordinates in which a row's length is its distance."""

import numpy as np

from app.stats.arrays import Floats, deviations, project
from app.stats.gaussian import Gaussian
from app.stats.scoring import FARTHEST_CELL, repaired


@np.errstate(over="ignore", invalid="ignore")
def principal_coordinates(gaussian: Gaussian, rows: Floats) -> tuple[Floats, Floats]:
    """(n, rank) scaled coordinates along the principal axes, widest first, and each row's distance off them.

    Gaps are filled with their expected values. A row with no cells gets NaN.
    """
    loadings, _, turn = np.linalg.svd(gaussian.covariance @ gaussian.axes.T, full_matrices=False)
    signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(gaussian.rank)])
    if len(awkward := np.flatnonzero(~(gaussian.squared_distances(rows) < FARTHEST_CELL**2))):
        is_empty = np.isnan(rows[awkward]).all(axis=1, keepdims=True)
        rows = rows.copy()
        rows[awkward] = np.where(is_empty, np.nan, repaired(gaussian, rows[awkward])[0])
    coordinates = project(rows, gaussian.mean, signs[:, None] * turn @ gaussian.axes)
    if gaussian.is_full_rank:
        return coordinates, coordinates[:, 0] * 0
    return coordinates, np.sqrt(gaussian.squared_breaks(deviations(rows, gaussian.mean)))
