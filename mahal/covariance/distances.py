"""Distances and p-values for any rows, however bad their cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mahal.arrays import FEWEST_BLOCK_ROWS, Floats, Indices, Mask, blocks, small_buffers
from mahal.covariance.gaps import FARTHEST_CELL, repair
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.relations import Relations
from mahal.cutoffs.distribution import NullDistribution

AWKWARD_BATCH_CELLS = 1 << 18


class RowDistances(NamedTuple):
    """`squares` is NaN for a row with no cells. `partial` lists the rows measured in only `directions`."""

    squares: Floats
    partial: Indices
    directions: Indices
    n_gappy: int = 0
    # (n, 2), from a pca model.
    t2_and_q: Floats | None = None

    @property
    def breaks_relation(self) -> Mask:
        return self.squares >= Relations.NEAREST_BREAK**2

    def all_directions(self, rank: int) -> Indices:
        directions = np.full(len(self.squares), rank)
        directions[self.partial] = np.maximum(self.directions, 1)
        return directions

    def as_complete(self, rank: int) -> Floats:
        """What the rows would have on average, if their gaps were filled."""
        return self.squares + (rank - self.all_directions(rank)) if len(self.partial) else self.squares

    def among(self, rows: Indices) -> "RowDistances":
        """Of the rows at these rising positions."""
        _, partial, kept = np.intersect1d(rows, self.partial, assume_unique=True, return_indices=True)
        return RowDistances(
            self.squares[rows],
            partial,
            self.directions[kept],
            0,
            None if self.t2_and_q is None else self.t2_and_q[rows],
        )


_NONE = np.empty(0, np.intp)


@np.errstate(over="ignore", invalid="ignore")
def measure(gaussian: Gaussian, rows: Floats, step: Callable[[Floats], Floats] | None = None) -> RowDistances:
    """The rows take the `step` first, a block at a time, so that they are never copied whole."""
    if step and len(rows) > FEWEST_BLOCK_ROWS:
        with small_buffers():
            squares = np.concatenate([gaussian.squared_distances(step(rows[block])) for block in blocks(rows)])
    else:
        squares = gaussian.squared_distances(step(rows) if step else rows)
    if np.add.reduce(squares) < FARTHEST_CELL**2:
        return RowDistances(squares, _NONE, _NONE)
    awkward = np.flatnonzero(~(squares < FARTHEST_CELL**2))
    n_missing, directions = np.empty((2, len(awkward)), np.intp)
    size = max(AWKWARD_BATCH_CELLS // rows.shape[1], 256)
    for start in range(0, len(awkward), size):
        batch = slice(start, start + size)
        cells = rows.take(awkward[batch], axis=0) if rows.flags.c_contiguous else rows[awkward[batch]]
        centred, n_missing[batch], directions[batch] = repair(gaussian, step(cells) if step else cells)
        squares[awkward[batch]] = gaussian.squared_lengths(centred)
    squares[awkward[n_missing == rows.shape[1]]] = np.nan
    is_partial = directions < gaussian.rank
    return RowDistances(squares, awkward[is_partial], directions[is_partial], int(np.count_nonzero(n_missing)))


def p_values(distances: RowDistances, rank: int, null: NullDistribution) -> Floats:
    """Complete rows follow `null`, and rows with gaps its matching marginal."""
    squares, partial, directions = distances[:3]
    values = null.p_values(squares)
    if len(partial):
        for count in np.flatnonzero(np.bincount(directions)).tolist():
            rows = partial.compress(directions == count)
            values[rows] = null.marginal(max(count, 1), rank).p_values(squares[rows])
    return values
