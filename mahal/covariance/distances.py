"""Distances and p-values for any rows, however bad their cells."""

from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.gaps import FARTHEST_CELL, repair
from mahal.covariance.gaussian import Gaussian
from mahal.cutoffs.distribution import NullDistribution

AWKWARD_BATCH_CELLS = 1 << 18


class RowDistances(NamedTuple):
    """`squares` is NaN for a row with no cells. `partial` lists the rows measured in only `directions`."""

    squares: Floats
    partial: Indices
    directions: Indices
    n_gappy: int = 0


_NONE = np.empty(0, np.intp)


@np.errstate(over="ignore", invalid="ignore")
def measure(gaussian: Gaussian, rows: Floats) -> RowDistances:
    squares = gaussian.squared_distances(rows)
    if np.add.reduce(squares) < FARTHEST_CELL**2:
        return RowDistances(squares, _NONE, _NONE)
    awkward = np.flatnonzero(~(squares < FARTHEST_CELL**2))
    n_missing, directions = np.empty((2, len(awkward)), np.intp)
    step = max(AWKWARD_BATCH_CELLS // rows.shape[1], 256)
    for start in range(0, len(awkward), step):
        batch = slice(start, start + step)
        cells = rows.take(awkward[batch], axis=0) if rows.flags.c_contiguous else rows[awkward[batch]]
        centred, n_missing[batch], directions[batch] = repair(gaussian, cells)
        squares[awkward[batch]] = gaussian.squared_lengths(centred)
    squares[awkward[n_missing == rows.shape[1]]] = np.nan
    is_partial = directions < gaussian.rank
    return RowDistances(squares, awkward[is_partial], directions[is_partial], int(np.count_nonzero(n_missing)))


def p_values(distances: RowDistances, rank: int, null: NullDistribution, partial_null: NullDistribution) -> Floats:
    """Complete rows follow `null`, and rows with gaps the matching marginal of `partial_null`."""
    squares, partial, directions, _ = distances
    values = null.p_values(squares)
    if len(partial):
        for count in np.flatnonzero(np.bincount(directions)).tolist():
            rows = partial.compress(directions == count)
            values[rows] = partial_null.marginal(max(count, 1), rank).p_values(squares[rows])
    return values
