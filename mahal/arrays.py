"""Define the array types, and helpers that pass over rows in blocks small enough for the processor's cache."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
# Some rows of a table. A slice of all of them costs no copy.
Selection = Indices | slice

EPSILON = float(np.finfo(float).eps)
BLOCK_CELLS = 40_000
FEWEST_BLOCK_ROWS = 512
# Rows of up to this many cells are handled fastest column by column.
NARROW = 32
# The fractional parts of its multiples spread most evenly, and never repeat.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def blocks(rows: Floats, fewest: int = FEWEST_BLOCK_ROWS, copies: int = 1) -> Iterator[slice]:
    """Return slices that split (n, p) rows into blocks of `fewest` rows or more, whose `copies` fit the cache."""
    n, p = rows.shape
    step = max(fewest, BLOCK_CELLS // max(p * copies, 1))
    return (slice(start, start + step) for start in range(0, n, step))


@contextmanager
def small_buffers() -> Iterator[None]:
    """Shrink NumPy's ufunc buffer for the length of the block.

    NumPy copies short rows through that buffer to broadcast over them, which adds a fifth to a pass over blocks.
    """
    with np.errstate():  # It restores the size.
        np.setbufsize(FEWEST_BLOCK_ROWS)
        yield


def deviations(rows: Floats, centre: Floats) -> Floats:
    """Subtract a (p,) centre from (n, p) rows, and return them as (p, n), which is fastest when p is small."""
    return np.subtract(rows.T, centre[:, None], order="C" if len(centre) <= NARROW else "K")


def project(rows: Floats, centre: Floats, directions: Floats) -> Floats:
    """Return the (n, k) coordinates of (n, p) rows along (k, p) directions, measured from the (p,) centre."""
    coordinates = np.empty((len(directions), len(rows)))
    for block in blocks(rows):
        coordinates[:, block] = directions @ deviations(rows[block], centre)
    return coordinates.T


def column_squares(columns: Floats) -> Floats:
    """Return the (n,) sums of squares of the columns of a (p, n) array."""
    squares: Floats = (
        np.vecdot(columns.T, columns.T) if columns.shape[1] < 16 else np.einsum("ij,ij->j", columns, columns)
    )
    return squares


def row_squares(rows: Floats) -> Floats:
    """Return the (n,) sums of squares of the rows of an (n, p) array."""
    squares: Floats = np.vecdot(rows, rows) if rows.flags.c_contiguous else column_squares(rows.T)
    return squares


def outer_products(columns: Floats) -> Floats:
    """Return the (p, p) sum of the outer products of the columns of a (p, n) array."""
    # NumPy multiplies an array by itself with BLAS's symmetric routine, which is slower than the general one if narrow.
    return columns @ (columns.copy() if len(columns) <= NARROW else columns).T


def evenly_spaced(n: int, count: int) -> Indices:
    """Return `count` ranks among n, each in the middle of an equal stretch, or all if n is smaller."""
    count = min(n, count)
    return (2 * np.arange(count) + 1) * n // (2 * count)


def scattered(n: int, count: int) -> Indices:
    """Return `count` positions among n rows, one in each equal stretch, or all if n is smaller.

    Their places in the stretches follow no cycle, as a fixed stride might meet only one of two machines that take
    turns, or only one hour of the day.
    """
    count = min(n, count)
    edges = np.arange(count + 1) * n // max(count, 1)
    places = np.arange(1, count + 1) * _GOLDEN_RATIO % 1
    return np.asarray(edges[:-1] + (places * np.diff(edges)).astype(np.intp))


def smallest(values: Floats, count: int) -> Mask:
    """Return an (n,) mask of exactly `count` of the smallest among (n,) values. Of tied ones, the last are kept."""
    limit = np.partition(values, count - 1)[count - 1]
    chosen: Mask = values <= limit
    surplus = np.count_nonzero(chosen) - count
    if surplus:
        chosen[np.flatnonzero(values == limit)[:surplus]] = False
    return chosen


def representatives(squares: Floats, p: int, most: int = 5000) -> Indices:
    """Return the positions of enough rows for a covariance of p features.

    They are spread evenly over the ranks of the (n,) squared distances, which no order of rows or unit changes.
    """
    ranks = evenly_spaced(len(squares), max(most, 20 * p))
    return np.argsort(squares)[ranks]


def shortest_intervals(values: Floats, size: int) -> tuple[Floats, Floats]:
    """Find the shortest interval that holds `size` values, in each row of a (k, n) array.

    Return the intervals' centres and radii, each of shape (k, 1).
    """
    ordered = np.sort(values)
    widths = ordered[:, size - 1 :] - ordered[:, : values.shape[1] - size + 1]
    radius = widths.min(axis=1, keepdims=True) / 2
    start = np.take_along_axis(ordered, widths.argmin(axis=1, keepdims=True), axis=1)
    return start + radius, radius
