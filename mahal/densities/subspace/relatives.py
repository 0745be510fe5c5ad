"""Rows that are not independent draws from one cloud: replicates of a sample, and classes."""

import numpy as np

from mahal.arrays import Floats, Indices, Mask, evenly_spaced
from mahal.densities.subspace.subspace import Split

# Replicates differ by under these shares of what two rows typically do, in their scores and in their residuals.
ALIKE_SCORES, ALIKE_RESIDUALS = 0.2, 0.4
# In fewer directions, residuals are that alike by chance.
FEWEST_DIRECTIONS = 15
# Fewer replicates than this share of the rows hardly narrow the cutoff.
LEAST_REPEATED = 0.15
# Scores form classes when a row's fifth neighbour is this much nearer, squared, than among Gaussian rows.
NEIGHBOUR, TIGHT = 5, 0.2
# Another class lies off the components by between these multiples of the classes' own squared spread.
CLASS_OFFSETS = 0.25, 4
# A work budget.
MOST_COMPARED = 2000


def first_copies(rows: Floats) -> Indices:
    """Return for each of the (n, p) rows the position of the first that equals it, or its own if few are repeated."""
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, firsts, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    return firsts[copy_of] if len(firsts) <= (1 - LEAST_REPEATED) * len(rows) else np.arange(len(rows))


def distinct_rows(split: Split, variances: Floats) -> Indices | None:
    """One of each set of replicates, if there are many. With its twins left in, no row would be held out."""
    n, k = split.scores.shape
    if n > MOST_COMPARED or split.residuals.shape[1] - k < FEWEST_DIRECTIONS:
        return None
    white, squares = split.scores / np.sqrt(variances), np.vecdot(split.residuals, split.residuals)
    some = evenly_spaced(n, 100)  # A look at some rows settles most tables.
    # Residuals that are only rounding say nothing, and then only copies count.
    reach, rounding = (ALIKE_SCORES * 2 * k, 0) if np.median(squares) > 1 else (1e-9, 1e-3)

    def are_twins(rows: Indices) -> Mask:
        """Of an earlier row."""
        is_twin = (rows[:, None] > np.arange(n)) & (_squares_between(white[rows], white) < reach)
        apart = _squares_between(split.residuals[rows], split.residuals)
        return np.asarray(
            (is_twin & (apart <= ALIKE_RESIDUALS * (squares[rows, None] + squares) + rounding)).any(axis=1)
        )

    if are_twins(some).mean() < LEAST_REPEATED:
        return None
    return np.flatnonzero(~are_twins(np.arange(n)))


def other_classes(split: Split, variances: Floats, is_used: Mask) -> Mask:
    """If the used rows fall into several classes, the other rows that lie about as far off as those lie apart.

    A robust fit starts from part of the rows, and so leaves whole classes out.
    """
    squares = np.vecdot(split.residuals, split.residuals)
    offsets = (squares - np.median(squares[is_used])) / variances.sum()
    is_peer: Mask = ~is_used & (offsets > CLASS_OFFSETS[0]) & (offsets < CLASS_OFFSETS[1])
    if len(variances) < 2 or is_peer.sum() <= NEIGHBOUR:
        return np.zeros(len(is_used), bool)
    white = split.scores[is_used][evenly_spaced(int(is_used.sum()), MOST_COMPARED)] / np.sqrt(variances)
    gaussian = np.random.default_rng(0).standard_normal(white.shape)
    return is_peer & (_neighbours_square(white) < TIGHT * _neighbours_square(gaussian))


def _neighbours_square(points: Floats) -> float:
    return float(np.median(np.partition(_squares_between(points, points), NEIGHBOUR)[:, NEIGHBOUR]))


def _squares_between(rows: Floats, others: Floats) -> Floats:
    return np.asarray(np.vecdot(rows, rows)[:, None] + np.vecdot(others, others) - 2 * rows @ others.T)
