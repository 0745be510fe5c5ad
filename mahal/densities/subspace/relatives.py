"""Recognise rows that are not independent draws from one cloud: copies, and replicates of a sample."""

import numpy as np

from mahal.arrays import Floats, Indices, evenly_spaced
from mahal.cutoffs.distribution import TINY
from mahal.densities.subspace.subspace import Projection

# Replicates differ by under these shares of what two rows typically do, in their scores and in their residuals.
ALIKE_SCORES, ALIKE_RESIDUALS = 0.2, 0.4
# In fewer directions, residuals are that alike by chance.
FEWEST_DIRECTIONS = 15
# Fewer replicates than this share of the rows hardly narrow the cutoff.
LEAST_REPEATED = 0.15
# Work budgets: the rows that are compared in pairs, and those of a first look, which settles most tables.
MOST_COMPARED = 2000
FIRST_COMPARED = 100


def order_by_values(rows: Floats) -> Indices:
    """Return an order of the (n, p) rows that depends neither on the order they came in nor on the columns' units."""
    # A float's bits sort by sign and then by size, which a change of unit keeps. The first column settles most rows.
    leading = np.ascontiguousarray(rows[:, 0]).view(np.uint64)
    order = np.argsort(leading)
    is_like_next = np.diff(leading[order]) == 0
    is_tied = np.r_[is_like_next, False] | np.r_[False, is_like_next]
    tied = np.sort(order[is_tied])
    order[is_tied] = tied[np.argsort(_as_bytes(rows[tied].astype(">f8", order="C")), kind="stable")]
    return order


def first_copies(ordered: Floats) -> Indices:
    """Return for each of (n, p) ordered rows the position of the first that equals it, or its own if few repeat."""
    positions = np.arange(len(ordered))
    cells = _as_bytes(ordered)
    is_copy = np.r_[False, cells[1:] == cells[:-1]]
    if is_copy.mean() < LEAST_REPEATED:
        return positions
    return np.maximum.accumulate(np.where(is_copy, 0, positions))


def distinct_rows(projection: Projection, variances: Floats) -> Indices | None:
    """Return the position of one row from each set of replicates, or None if replicates are few.

    With its replicates left in the fit, no row would be held out. `variances` are those of the k components.
    """
    n, k = projection.scores.shape
    if n > MOST_COMPARED or projection.residuals.shape[1] - k < FEWEST_DIRECTIONS:
        return None
    white = projection.scores / np.sqrt(variances)
    q = np.vecdot(projection.residuals, projection.residuals)
    # Residuals that are only rounding say nothing, and then only copies count.
    has_noise = np.median(q) > 1
    score_limit = ALIKE_SCORES * 2 * k if has_noise else 1e-9
    rounding = TINY if has_noise else 1e-3

    def unlikeness(positions: Indices) -> Floats:
        """Return how far these rows are from each earlier one, where 1 is the most for replicates."""
        residual_limits = ALIKE_RESIDUALS * (q[positions, None] + q) + rounding
        of_residuals = _squared_distances(projection.residuals[positions], projection.residuals) / residual_limits
        of_scores = _squared_distances(white[positions], white) / score_limit
        return np.where(positions[:, None] > np.arange(n), np.maximum(of_scores, of_residuals), np.inf)

    first = unlikeness(evenly_spaced(n, FIRST_COMPARED))
    # Replicates stand apart from all other rows. Within a class, most near pairs lie just past any limit.
    are_classes = np.count_nonzero(first <= 2) > 2 * np.count_nonzero(first <= 1)
    if (first <= 1).any(axis=1).mean() < LEAST_REPEATED or are_classes:
        return None
    return np.flatnonzero(unlikeness(np.arange(n)).min(axis=1) > 1)


def _as_bytes(rows: Floats) -> Floats:
    """View (n, p) rows as n strings of bytes, which sort and compare as wholes."""
    return np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()


def _squared_distances(rows: Floats, others: Floats) -> Floats:
    """Return the (n, m) squared Euclidean distances between (n, p) rows and (m, p) others."""
    return np.asarray(np.vecdot(rows, rows)[:, None] + np.vecdot(others, others) - 2 * rows @ others.T)
