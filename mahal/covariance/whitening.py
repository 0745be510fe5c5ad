"""Coordinates in which a row's length is its distance."""

import numpy as np

from mahal.arrays import Floats, blocks
from mahal.covariance.gaps import repair
from mahal.covariance.gaussian import Gaussian


@np.errstate(over="ignore", invalid="ignore")
def principal_coordinates(gaussian: Gaussian, rows: Floats) -> tuple[Floats, Floats]:
    """(n, rank) scaled coordinates along the principal axes, widest first, and each row's distance off them.

    Gaps are filled with their expected values. A row with no cells gets NaN.
    """
    loadings, _, turn = np.linalg.svd(gaussian.covariance @ gaussian.axes.T, full_matrices=False)
    signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(gaussian.rank)])
    axes = signs[:, None] * turn @ gaussian.axes
    coordinates, off = np.empty((len(rows), gaussian.rank)), np.empty(len(rows))
    for block in blocks(rows):
        centred, n_missing, _ = repair(gaussian, rows[block])
        centred[:, n_missing == rows.shape[1]] = np.nan
        coordinates[block] = centred.T @ axes.T
        off[block] = np.where(n_missing == rows.shape[1], np.nan, np.sqrt(gaussian.relations.squared_breaks(centred)))
    return coordinates, off
