"""Measure the distances and p-values of any rows, however bad their cells."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mahal.arrays import FEWEST_BLOCK_ROWS, Floats, Indices, Mask, blocks, small_buffers
from mahal.covariance.gaps import FARTHEST_CELL, fill_gaps
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.relations import Relations
from mahal.cutoffs.distribution import NullDistribution

# A work budget: rows with missing or huge cells are repaired this many cells at a time.
AWKWARD_BATCH_CELLS = 1 << 18
_NO_ROWS = np.empty(0, np.intp)


class RowDistances(NamedTuple):
    """Holds the squared distances of n rows.

    Attributes
    ----------
    squares : shape (n,)
        NaN for a row with no cells.
    partial, directions : shape (k,)
        The positions, in ascending order, of the rows whose gaps (missing cells) cost them some independent
        directions, and how many directions each has left.
    n_gappy : int
        How many rows have a missing cell.
    columns
        Further (n,) numbers that the density gives each row, by their names in a result.
    """

    squares: Floats
    partial: Indices = _NO_ROWS
    directions: Indices = _NO_ROWS
    n_gappy: int = 0
    columns: Mapping[str, NDArray[Any]] = {}

    @property
    def breaks_relation(self) -> Mask:
        """Mark, in an (n,) mask, the rows so far out that they count as breaking an exact relation among columns."""
        return self.squares >= Relations.NEAREST_BREAK**2

    def all_directions(self, rank: int) -> Indices:
        """Return the (n,) numbers of directions that the rows were measured in. A complete row has `rank`."""
        directions = np.full(len(self.squares), rank)
        directions[self.partial] = np.maximum(self.directions, 1)
        return directions

    def as_complete(self, rank: int) -> Floats:
        """Return the squared distances that the rows would have on average, if their gaps were filled."""
        return self.squares + (rank - self.all_directions(rank)) if len(self.partial) else self.squares

    def subset(self, rows: Indices) -> "RowDistances":
        """Return the distances of the rows at these positions."""
        partial = np.flatnonzero(np.isin(rows, self.partial))
        directions = self.directions[self.partial.searchsorted(rows[partial])]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return RowDistances(self.squares[rows], partial, directions, 0, columns)

    def replaced(self, rows: Indices, other: "RowDistances") -> "RowDistances":
        """Return these distances with the `other` ones in place of those at some positions, whose gaps are the same."""

        def with_part(whole: Floats, part: Floats) -> Floats:
            whole = whole.copy()
            whole[rows] = part
            return whole

        columns = {name: with_part(column, other.columns[name]) for name, column in self.columns.items()}
        return self._replace(squares=with_part(self.squares, other.squares), columns=columns)


@np.errstate(over="ignore", invalid="ignore")
def measure(gaussian: Gaussian, rows: Floats, step: Callable[[Floats], Floats] | None = None) -> RowDistances:
    """Return the squared distances of (n, p) rows from a Gaussian.

    The function `step`, if given, transforms the rows first. It gets a block at a time, to avoid copying them all.
    """
    if step and len(rows) > FEWEST_BLOCK_ROWS:
        with small_buffers():
            squares = np.concatenate([gaussian.squared_distances(step(rows[block])) for block in blocks(rows)])
    else:
        squares = gaussian.squared_distances(step(rows) if step else rows)
    # A missing cell makes the sum NaN and a huge one makes it huge, so one comparison clears all ordinary rows.
    if np.add.reduce(squares) < FARTHEST_CELL**2:
        return RowDistances(squares)
    awkward = np.flatnonzero(~(squares < FARTHEST_CELL**2))
    n_missing, directions = np.empty((2, len(awkward)), np.intp)
    size = max(AWKWARD_BATCH_CELLS // rows.shape[1], 256)
    for start in range(0, len(awkward), size):
        batch = slice(start, start + size)
        cells = rows.take(awkward[batch], axis=0) if rows.flags.c_contiguous else rows[awkward[batch]]
        centred, n_missing[batch], directions[batch] = fill_gaps(gaussian, step(cells) if step else cells)
        squares[awkward[batch]] = gaussian.squared_lengths(centred)
    squares[awkward[n_missing == rows.shape[1]]] = np.nan
    is_partial = directions < gaussian.rank
    return RowDistances(squares, awkward[is_partial], directions[is_partial], int(np.count_nonzero(n_missing)))


def p_values(distances: RowDistances, rank: int, null: NullDistribution) -> Floats:
    """Return the (n,) p-values, which are the chances that an ordinary row lies at least as far out.

    `null` is the distribution of an ordinary row's squared distance in `rank` directions. A row with gaps is compared
    with its marginal, which is the same distribution for the fewer directions that the row has left.
    """
    squares, partial, directions = distances[:3]
    values = null.p_values(squares)
    if len(partial):
        for count in np.flatnonzero(np.bincount(directions)).tolist():
            rows = partial.compress(directions == count)
            values[rows] = null.marginal(max(count, 1), rank).p_values(squares[rows])
    return values
