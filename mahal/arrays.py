"""Array types, and passes over rows that stay in the processor's cache."""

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


def blocks(rows: Floats, fewest: int = FEWEST_BLOCK_ROWS) -> Iterator[slice]:
    n, p = rows.shape
    step = max(fewest, BLOCK_CELLS // max(p, 1))
    return (slice(start, start + step) for start in range(0, n, step))


@contextmanager
def small_buffers() -> Iterator[None]:
    """NumPy copies short rows through its buffer to broadcast over them, which adds a fifth to a pass over blocks."""
    with np.errstate():  # It restores the size.
        np.setbufsize(FEWEST_BLOCK_ROWS)
        yield


def deviations(rows: Floats, centre: Floats) -> Floats:
    """Centred rows as a (p, n) array, the layout in which NumPy is fastest when p is small."""
    return np.subtract(rows.T, centre[:, None], order="C" if len(centre) <= 32 else "K")


def project(rows: Floats, centre: Floats, directions: Floats) -> Floats:
    """(n, k) coordinates of the centred rows along (k, p) directions."""
    coordinates = np.empty((len(directions), len(rows)))
    for block in blocks(rows):
        coordinates[:, block] = directions @ deviations(rows[block], centre)
    return coordinates.T


def column_squares(columns: Floats) -> Floats:
    squares: Floats = (
        np.vecdot(columns.T, columns.T) if columns.shape[1] < 16 else np.einsum("ij,ij->j", columns, columns)
    )
    return squares


def evenly_spaced(n: int, count: int) -> Indices:
    """`count` positions among n (all of them when n is smaller), each in the middle of its share."""
    count = min(n, count)
    return (2 * np.arange(count) + 1) * n // (2 * count)


def smallest(values: Floats, count: int) -> Mask:
    """Marks exactly `count` of the smallest values."""
    limit = np.partition(values, count - 1)[count - 1]
    chosen: Mask = values <= limit
    if surplus := np.count_nonzero(chosen) - count:
        chosen[np.flatnonzero(values == limit)[:surplus]] = False
    return chosen


def representatives(squares: Floats, p: int, most: int = 5000) -> Indices:
    """Enough rows for a covariance, spread evenly over the ranks of their distances, which no order or unit changes."""
    return np.argsort(squares)[evenly_spaced(len(squares), max(most, 20 * p))]


def shortest_intervals(values: Floats, size: int) -> tuple[Floats, Floats]:
    """The centre and the radius, each (k, 1), of the shortest interval that holds `size` of a line's (k, n) values."""
    ordered = np.sort(values)
    widths = ordered[:, size - 1 :] - ordered[:, : values.shape[1] - size + 1]
    radius = widths.min(axis=1, keepdims=True) / 2
    return np.take_along_axis(ordered, widths.argmin(axis=1, keepdims=True), axis=1) + radius, radius
