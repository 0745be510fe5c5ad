"""Distances and p-values for any rows, however bad their cells."""

from typing import NamedTuple

import numpy as np

from app.stats.arrays import Floats, Indices
from app.stats.gaps import fill_gaps
from app.stats.gaussian import Gaussian
from app.stats.laws import Law

# Cells are capped at this many standard deviations, so that infinite and overflowing ones stay finite.
FARTHEST_CELL = 1e100
AWKWARD_BATCH_CELLS = 1 << 17


class Distances(NamedTuple):
    """`squares` is NaN for a row with no cells. `partial` lists the rows measured in only `directions`."""

    squares: Floats
    partial: Indices
    directions: Indices
    n_gappy: int = 0


_NONE = np.empty(0, np.intp)


@np.errstate(over="ignore", invalid="ignore")
def measure(gaussian: Gaussian, rows: Floats) -> Distances:
    squares = gaussian.squared_distances(rows)
    if squares.sum() < FARTHEST_CELL**2:
        return Distances(squares, _NONE, _NONE)
    awkward = np.flatnonzero(~(squares < FARTHEST_CELL**2))
    directions = np.empty(len(awkward), np.intp)
    n_gappy = 0
    step = max(AWKWARD_BATCH_CELLS // rows.shape[1], 256)
    for start in range(0, len(awkward), step):
        batch = awkward[start : start + step]
        cells = rows[batch]
        n_gappy += int(np.isnan(cells).any(axis=1).sum())
        filled, counts = repaired(gaussian, cells)
        squares[batch], directions[start : start + step] = gaussian.squared_distances(filled), counts
        if len(unmeasured := np.flatnonzero(counts == 0)):
            squares[batch[unmeasured[np.isnan(cells[unmeasured]).all(axis=1)]]] = np.nan
    is_partial = directions < gaussian.rank
    return Distances(squares, awkward[is_partial], directions[is_partial], n_gappy)


def repaired(gaussian: Gaussian, rows: Floats) -> tuple[Floats, Indices]:
    """The rows with far cells capped and gaps filled, and the number of directions each was measured in."""
    reach = gaussian.scale * FARTHEST_CELL
    if np.fmax.reduce(np.abs(rows), axis=None, initial=0) > reach.min():
        rows = np.clip(rows, gaussian.mean - reach, gaussian.mean + reach)
    return fill_gaps(gaussian, rows)


def p_values(distances: Distances, rank: int, law: Law, partial_law: Law) -> Floats:
    """Complete rows follow `law`, and rows with gaps the matching marginal of `partial_law`."""
    squares, partial, directions, _ = distances
    values = law.p_values(squares)
    if len(partial):
        for count in np.flatnonzero(np.bincount(directions)).tolist():
            rows = partial[directions == count]
            values[rows] = partial_law.marginal(max(count, 1), rank).p_values(squares[rows])
    return values
