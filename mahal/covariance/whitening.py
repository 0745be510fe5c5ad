"""Map rows to coordinates in which a row's length is its Mahalanobis distance."""

import numpy as np

from mahal.arrays import Floats, blocks
from mahal.covariance.gaps import fill_gaps
from mahal.covariance.gaussian import Gaussian


@np.errstate(over="ignore", invalid="ignore")
def principal_coordinates(gaussian: Gaussian, rows: Floats) -> tuple[Floats, Floats]:
    """Return (n, rank) whitened coordinates along the principal axes, widest first, and (n,) distances off them.

    Gaps are filled with their expected values. A row with no cells gets NaN.
    """
    loadings, _, rotation = np.linalg.svd(gaussian.covariance @ gaussian.axes.T, full_matrices=False)
    # An axis has no sign of its own, so its largest loading is made positive.
    signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(gaussian.rank)])
    axes = signs[:, None] * rotation @ gaussian.axes
    coordinates = np.empty((len(rows), gaussian.rank))
    off = np.empty(len(rows))
    for block in blocks(rows):
        centred, n_missing, _ = fill_gaps(gaussian, rows[block])
        is_empty = n_missing == rows.shape[1]
        centred[:, is_empty] = np.nan
        coordinates[block] = centred.T @ axes.T
        off[block] = np.where(is_empty, np.nan, np.sqrt(gaussian.relations.squared_breaks(centred)))
    return coordinates, off
