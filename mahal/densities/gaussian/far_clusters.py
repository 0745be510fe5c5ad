"""Find a cluster of rows far from the rest, which a heavy-tailed fit would otherwise take for its own tail."""

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.distances import measure
from mahal.covariance.gaussian import Gaussian
from mahal.densities.gaussian.mcd.space import RARE_IN_RELATION

# A cluster's nearest row is this many times as far as the last before it: a ratio for clusters of up to a quarter of
# the rows, and one for those of up to 45%. The normal subgroups of real tables are seldom that far apart.
GAP_RATIO, WIDE_GAP_RATIO = 1.5, 3
MOST_APART, MOST_WIDELY_APART = 0.25, 0.45
# It also lies this many standard deviations past the median, or the levels of a count would pass for clusters.
GAP_DEVIATIONS = 6
# Rows whose distances differ by more than this factor are scattered. A cell within this many deviations is ordinary.
SCATTERED_RATIO, ORDINARY_DEVIATIONS = 3, 4


def rows_before_gap(gaussian: Gaussian, rows: Floats, tied: tuple[int, ...]) -> Mask:
    """Mark which of the (n, p) rows lie on the near side of the first wide gap in their distances.

    Tied columns have no say, as each of their levels would make a gap. Nor has a plane that many rows leave.
    """
    everything = np.ones(len(rows), bool)
    if len(tied) == rows.shape[1]:
        return everything
    if tied:
        free = np.delete(np.arange(rows.shape[1]), tied)
        gaussian = Gaussian(gaussian.mean[free], gaussian.covariance[np.ix_(free, free)])
        rows = rows[:, free]
    distances = measure(gaussian, rows)
    rank = max(gaussian.rank, 1)
    squares = np.nan_to_num(distances.as_complete(gaussian.rank), nan=rank)
    breaks = distances.breaks_relation
    if breaks.mean() > RARE_IN_RELATION:
        squares[breaks] = np.nan_to_num(gaussian.squared_distances_within(rows[breaks]), nan=rank)
    # A far row whose telling cells are missing may lie anywhere, so the gap is sought among the fullest rows.
    directions = distances.all_directions(gaussian.rank)
    is_fullest = directions >= np.quantile(directions, 0.75)
    is_far: Mask = squares > first_past_gap(squares[is_fullest], rank) / GAP_RATIO**2
    if is_far.mean() > RARE_IN_RELATION and _only_leave_a_plane(gaussian, rows[is_far], squares[is_far]):
        return everything
    return ~is_far


def first_past_gap(squares: Floats, rank: int) -> float:
    """Return the squared distance of the nearest row past a wide gap, or infinity. A few far rows make no gap."""
    ordered = np.sort(squares)
    n = len(squares)
    at = np.arange(int(n * (1 - MOST_WIDELY_APART)), n - max(3, n // 50))
    ratios = np.where(at < int(n * (1 - MOST_APART)), WIDE_GAP_RATIO, GAP_RATIO)
    before, after = ordered[at], ordered[at + 1]
    is_gap = (after > ratios**2 * before) & (after > ordered[n // 2] * (1 + GAP_DEVIATIONS / rank**0.5) ** 2)
    return float(after[is_gap].min(initial=np.inf))


def _only_leave_a_plane(gaussian: Gaussian, rows: Floats, squares: Floats) -> bool:
    """Return whether far rows merely break a relation that most rows keep, and so are no cluster.

    Such rows lie at widely different distances, and each of their cells is ordinary.
    """
    near, far = np.quantile(squares, [0.1, 0.9])
    farthest_cells = np.fmax.reduce(np.abs(rows - gaussian.mean) / gaussian.scale, axis=1)
    return bool(far > SCATTERED_RATIO**2 * near and np.median(farthest_cells) < ORDINARY_DEVIATIONS)
