"""Test whether the 75% subset, `wide`, has taken in rows that lie apart from the majority.

Each test asks for two things. The split must be significant after Bonferroni's correction for all the
ways of splitting the rows, which protects small tables. It must also leave a gap between the two parts,
which protects large tables that are merely skewed or heavy-tailed.
"""

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.densities.gaussian.mcd.starts import split_directions
from mahal.densities.gaussian.mcd.subsets import LiftedRows

# The level of both tests. With none, some skewed tables of 12 to 20 rows split. At 1e-12, a cluster of 7 in 30 is lost.
LOG_LEVEL = np.log(1e-4)
# The least distance between two groups' means, in sums of their standard deviations. Uniform rows reach 1.73.
# At 1.5 some lognormal tables split, and at 4 a cluster 8 standard deviations off can be lost.
SEPARATION = 2.5
# A few rows of a long tail can look compact, so the separation grows by this over the smaller group's size.
SMALL_GROUP_PENALTY = 12
# Many features offer many directions to split in, so it also grows by one for this many of them.
FEATURES_PER_PENALTY = 12
# Without this cap, a cluster 9 standard deviations off is lost among 30 or 40 features.
MOST_FEATURE_PENALTY = 1.25
# A smaller group may be the tail of a skewed table. At 0.2, tight clusters of 12% to 18% are lost.
SMALLEST_CLUSTER_SHARE = 0.08
# Rows beyond this multiple of the subset's largest squared distance stay out of the search for a split.
# A few far rows would otherwise dominate the covariance, and hide a nearer cluster.
NEAR_SQUARES_RATIO = 2
# How many times farther than every row of the majority the nearest other row must be. At 1, a quarter of
# tables with one population split. At 4, a shell of outliers 7 standard deviations out is partly lost.
GAP_RATIO = 2.0
# Work budgets: the directions of each kind to try, and the steps of two-means that refine them.
SPLIT_DIRECTIONS, SPLIT_STEPS = 4, 3


def majority_beside_cluster(sample: LiftedRows, wide: Mask, halves: Mask) -> Mask | None:
    """Mark the rows outside a compact cluster that `wide` took in, or return None if there is none.

    The candidate splits start from the means of the (k, n) `halves`, and from projection pursuit.
    """
    is_near = _near_subset(sample, wide)
    whitener = Gaussian.of(Moments.of(sample.white, is_near))
    if not whitener.is_full_rank:
        is_near = np.ones(sample.n, bool)
        whitener = Gaussian.of(Moments.of(sample.white))
    all_white = whitener.whiten(sample.white)
    white = all_white[is_near]
    n, p = white.shape
    if not 0 < p < n - 2:
        return None
    directions = np.vstack([halves[:, is_near] @ white, split_directions(white, SPLIT_DIRECTIONS)])
    for _ in range(SPLIT_STEPS):
        upper = _two_groups(directions @ white.T)
        directions = upper @ white
    projections = directions @ white.T
    sizes = upper.sum(axis=1)
    # The share of a direction's variance that lies between two groups is Beta for a fixed split of Gaussian rows.
    explained = (directions**2).sum(axis=1) * n / ((n - 1) * sizes * (n - sizes))
    chance = special.betainc((n - p - 1) / 2, p / 2, np.clip(1 - explained, 0, 1))
    log_chance = np.log(chance + 1e-300) + _log_choices(n, sizes)
    n_minority = np.minimum(sizes, n - sizes)
    is_significant = (chance == 0) | (log_chance <= LOG_LEVEL)
    is_candidate = is_significant & (n_minority >= SMALLEST_CLUSTER_SHARE * sample.n)
    if not is_candidate.any():
        return None
    needed = SEPARATION + SMALL_GROUP_PENALTY / n_minority + min(p / FEATURES_PER_PENALTY, MOST_FEATURE_PENALTY)
    high_mean, high_spread = _mean_and_spread(projections, upper)
    low_mean, low_spread = _mean_and_spread(projections, ~upper)
    clusters = np.flatnonzero(is_candidate & (high_mean - low_mean >= needed * (high_spread + low_spread)))
    for candidate in clusters[np.argsort(-explained[clusters])]:
        high, low = projections[candidate, upper[candidate]], projections[candidate, ~upper[candidate]]
        is_high = all_white @ directions[candidate] > (high.min() + low.max()) / 2
        majority: Mask = is_high if 2 * is_high.sum() > sample.n else ~is_high
        if (wide & ~majority).any():
            return majority
    return None


def majority_before_gap(sample: LiftedRows, wide: Mask, half: Mask) -> Mask | None:
    """Mark the rows around `half`, if they are fewer than `wide` holds and all others lie far off.

    The others may lie in any direction. It returns None if there is no such gap.
    """
    smallest = int(half.sum())
    largest = int(wide.sum())
    if largest <= smallest:
        return None
    squares = _left_out_squares(sample, half)
    ordered = np.sort(squares)[smallest - 1 : largest] + 1e-12
    last_before_gap = ordered[np.argmax(ordered[1:] / ordered[:-1])]
    majority: Mask = squares < last_before_gap * (1 + 1e-9)
    squares = _left_out_squares(sample, majority)
    if majority.all() or squares[~majority].min() < GAP_RATIO**2 * squares[majority].max():
        return None
    return majority if _are_others_outliers(sample, majority) else None


def _are_others_outliers(sample: LiftedRows, majority: Mask) -> bool:
    """Apply Wilks' (1963) test for several outliers, in Bartlett's approximation, to the rows outside `majority`."""
    n, p = sample.n, sample.p
    kept = int(majority.sum())
    inner, whole = sample.objectives(np.array([majority, np.ones(n, bool)]))
    log_scatter_ratio = whole - inner + p * np.log(n / kept)
    bartlett_factor = n - 1 - (p + n - kept + 1) / 2
    chance = special.chdtrc(p * (n - kept), bartlett_factor * log_scatter_ratio)
    return bool(chance == 0 or np.log(chance) + _log_choices(n, kept) < LOG_LEVEL)


def _near_subset(sample: LiftedRows, subset: Mask) -> Mask:
    """Mark the subset, and the rows that lie little farther out than its own."""
    squares = _left_out_squares(sample, subset)
    is_near: Mask = squares <= NEAR_SQUARES_RATIO * squares[subset].max()
    return is_near


def _left_out_squares(sample: LiftedRows, subset: Mask) -> Floats:
    """Return the (n,) squared distances from the subset, each member's with that member left out."""
    squares = sample.squared_distances(subset[None])[0].clip(min=0)
    left_out: Floats = squares / np.maximum(1 - subset * (squares + 1) / subset.sum(), 1e-6)
    return left_out


def _two_groups(projections: Floats) -> Mask:
    """Cut each row of centred (k, n) values where most variance lies between the parts, and mark the upper part."""
    n = projections.shape[1]
    ordered = np.sort(projections, axis=1)
    below = np.arange(1, n)
    cuts = np.argmax(ordered.cumsum(axis=1)[:, :-1] ** 2 / (below * (n - below)), axis=1)
    upper: Mask = projections > ordered[np.arange(len(cuts)), cuts][:, None]
    upper[~upper.any(axis=1), 0] = True  # Equal values have no cut, and neither part may be empty.
    return upper


def _mean_and_spread(values: Floats, chosen: Mask) -> tuple[Floats, Floats]:
    """Return the mean and standard deviation of the chosen values in each row of a (k, n) array."""
    shares = chosen / chosen.sum(axis=1, keepdims=True)
    means = np.vecdot(values, shares)
    return means, np.sqrt(np.vecdot((values - means[:, None]) ** 2, shares))


def _log_choices(n: int, k: Floats | int) -> Floats:
    """Return the logarithm of the binomial coefficient, n choose k."""
    logs: Floats = -np.log(n + 1) - special.betaln(n - k + 1, k + 1)
    return logs
