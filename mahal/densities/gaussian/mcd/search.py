"""Search for the tightest subset: the one whose covariance has the smallest determinant.

Many starts are tried on a small sample, the best few on a larger one, and the winner on all rows. Each is improved by
C-steps (concentration steps), which replace a subset by the rows that lie nearest to it.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask, evenly_spaced, smallest
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.densities.gaussian.mcd.clusters import majority_before_gap, majority_beside_cluster
from mahal.densities.gaussian.mcd.starts import all_subsets, coordinate_starts, directed_starts, elemental_starts
from mahal.densities.gaussian.mcd.subsets import LiftedRows

# The usual compromise: a breakdown point of 25%, and far more efficiency than half of the rows give.
WIDE_SUPPORT = 0.75
# A sample may hold a little less of a cluster than the table does, so the test for clusters looks at a subset
# that is larger by one part in this many. Otherwise a cluster of just over a quarter of a long table can be lost.
PROBE_PARTS = 15
# A work budget. One is too few: the subset that avoids one cluster may take in the next.
MOST_CLUSTERS = 5

# The rest, like the counts of starts and steps below, are work budgets: they trade time for a tighter subset.
# The simulated quantiles describe the search as it is, so a change calls for a run of benchmarks/simulate_mcd.py.
MOST_STEPS = 50
# Steps over all rows end when the log-determinant falls by less than this.
TOLERANCE = 2e-4
# Within both limits, every subset is tried.
MOST_LISTED_ROWS, MOST_LISTED_SUBSETS = 20, 7000
KEPT_CANDIDATES = 10
ANNEALING = 1, 1, 1, 0.5
# With more features, each step is costly and the local optima are all much alike. So there are fewer directed starts,
# and a lean search has no random ones, which would hold outliers anyway, and polishes only the best.
MOST_SEARCHED_IN_FULL = 100


class Support(NamedTuple):
    """Holds the (n,) mask of the subset, and counts the rows it was chosen from: all but separate clusters."""

    subset: Mask
    n_candidates: int


def half_size(n: int, p: int) -> int:
    """Return the size of subset that has the highest breakdown point."""
    return (n + p + 1) // 2


def support_size(n: int, p: int, fraction: float | None) -> int:
    """Return the size of a subset with `fraction` of n rows, by default three quarters and at least half."""
    wanted = np.ceil(WIDE_SUPPORT * n) if fraction is None else fraction * n + 1e-9
    return min(n, max(half_size(n, p), int(wanted)))


def find_support(rows: Floats, whitener: Gaussian, fraction: float | None, *, may_be_lean: bool = False) -> Support:
    """Find the tightest subset of (n, p) rows, which `whitener` whitens.

    With no `fraction` it holds three quarters of the rows, or half when more would take in a cluster.
    """
    n, p = rows.shape
    chosen = _representatives(rows, whitener, _large_sample_size(p))
    large = LiftedRows(whitener.whiten(rows[chosen]))
    picks = evenly_spaced(large.n, _small_sample_size(p))
    small = LiftedRows(large.white[picks])

    size = support_size(small.n, p, fraction)
    is_lean = may_be_lean and p > MOST_SEARCHED_IN_FULL
    candidates, halves = _explore_leanly(small, size) if is_lean else _explore(small, size, thorough=small.n == n)
    probe = candidates[:1]
    if small.n < n:
        probe = small.concentrate(probe, min(size + size // PROBE_PARTS, small.n))
    majority, around_majority = _avoid_clusters(small, rows[chosen[picks]], probe[0], halves)
    if majority.all():
        starts = candidates
    elif fraction is None:
        starts = around_majority
        fraction = 0.5
    else:
        starts = np.vstack([candidates, around_majority])
        majority = np.ones(small.n, bool)

    in_large = np.zeros((len(starts), large.n), bool)
    in_large[:, picks] = starts
    subset = np.zeros(n, bool)
    size = support_size(large.n, p, fraction)
    if is_lean:
        subset[chosen] = large.concentrate(large.anneal(in_large[:1], size, ANNEALING), size, steps=4)[0]
    else:
        subset[chosen] = _polish(large, in_large, size, is_enlarged=large.n > small.n)
    if large.n < n:
        subset = concentrate(rows, subset, support_size(n, p, fraction))
    return Support(subset, max(round(majority.mean() * n), int(subset.sum())))


def concentrate(rows: Floats, subset: Mask, size: int) -> Mask:
    """Take C-steps over all rows until they converge. Few rows change sides, so the moments are only amended."""
    subset = smallest(Gaussian.of(Moments.of(rows[subset])).squared_distances(rows), size)
    moments = Moments.of(rows, subset)
    previous = np.inf
    for _ in range(MOST_STEPS - 1):
        gaussian = Gaussian.of(moments)
        objective = np.linalg.slogdet(gaussian.covariance)[1]
        if not gaussian.is_full_rank or objective > previous - TOLERANCE:
            break
        nearest = smallest(gaussian.squared_distances(rows), size)
        moments = moments + Moments.of(rows[nearest & ~subset]) - Moments.of(rows[subset & ~nearest])
        subset = nearest
        previous = objective
    return subset


def _small_sample_size(p: int) -> int:
    return max(500, min(14 * p, 4 * p + 500))


def _large_sample_size(p: int) -> int:
    return max(2500, min(50 * p, 10 * p + 2000))


def _elemental_count(n: int, p: int, *, thorough: bool) -> int:
    """Return how many random starts to try.

    Long tables have few local optima, and wide ones few clean draws: in both, the directed starts do the work.
    """
    affordable = (6e5 if thorough else 4e5) / (n * (p + 1) ** 1.5)
    return int(np.clip(affordable, 4, min(200, 16_000 / n)))


def _representatives(rows: Floats, whitener: Gaussian, count: int) -> Indices:
    """Pick up to `count` rows evenly over the ranks of the classical distance, which no order or unit changes."""
    squares = whitener.squared_distances(rows)
    if len(rows) > count:
        return np.argsort(squares)[evenly_spaced(len(rows), count)]
    # Different rows of a symmetric design are equally far, so their values settle the order.
    irrational_weights = np.sqrt(np.arange(2, rows.shape[1] + 2)) / whitener.scale
    return np.lexsort((rows @ irrational_weights, squares.round(9)))


def _explore(sample: LiftedRows, size: int, *, thorough: bool) -> tuple[Mask, Mask]:
    """Return the most promising subsets of `size` rows, and some tight halves, as two (k, n) masks."""
    n, p = sample.n, sample.p
    directed = _directed_halves(sample, size)
    if n <= MOST_LISTED_ROWS and comb(n, size) <= MOST_LISTED_SUBSETS:
        return sample.best(all_subsets(n, size), KEPT_CANDIDATES), directed
    n_draws = _elemental_count(n, p, thorough=thorough)
    elemental = sample.concentrate(elemental_starts(n, p, n_draws), size)
    improved = sample.anneal(np.vstack([elemental, directed]), size, (1, 1))
    return sample.best(improved, KEPT_CANDIDATES), directed


def _explore_leanly(sample: LiftedRows, size: int) -> tuple[Mask, Mask]:
    """Return the (1, n) subset of `size` rows that grows from the tightest directed half, and all those halves."""
    directed = _directed_halves(sample, size)
    return sample.anneal(sample.best(directed, 1), size, (1, 1)), directed


def _directed_halves(sample: LiftedRows, size: int) -> Mask:
    """Return (k, n) halves of at most `size` rows, each one step on from a directed start."""
    half = min(half_size(sample.n, sample.p), size)
    n_directions = 3 if sample.p <= MOST_SEARCHED_IN_FULL else 1
    return sample.anneal(directed_starts(sample, half, n_directions), half, (1,))


def _avoid_clusters(sample: LiftedRows, rows: Floats, subset: Mask, halves: Mask) -> tuple[Mask, Mask]:
    """Set aside each cluster that the subset takes in. Return the (n,) rows left and their (k, n) best halves."""
    half = half_size(sample.n, sample.p)
    # With many features, a subset no longer moves after its first step.
    steps = 2 if sample.p <= MOST_SEARCHED_IN_FULL else 1
    halves = np.vstack([halves, sample.concentrate(coordinate_starts(sample, rows, half), half, steps)])
    remaining = np.ones(sample.n, bool)
    found = subset[None]
    rest = sample
    for _ in range(MOST_CLUSTERS):
        majority = majority_beside_cluster(rest, subset, halves)
        if majority is None or majority.sum() < half:
            majority = majority_before_gap(rest, subset, rest.best(halves, 1)[0])
        if majority is None or majority.sum() < half:
            break
        remaining[remaining] = majority
        rest = LiftedRows(Gaussian.of(Moments.of(sample.white, remaining)).whiten(sample.white[remaining]))
        if rest.p < sample.p:  # The majority lies in a plane, so no subset is tighter.
            return remaining, remaining[None]
        candidates, halves = _explore(rest, half, thorough=False)
        subset = candidates[0]
        found = np.zeros((len(candidates), sample.n), bool)
        found[:, remaining] = candidates
    return remaining, found


def _polish(sample: LiftedRows, starts: Mask, size: int, *, is_enlarged: bool) -> Mask:
    """Take the starts to their local optima, and return the best. `is_enlarged` if they come from a smaller sample."""
    if is_enlarged:
        promising = starts if sample.p <= 20 else starts[:3]
        starts = sample.best(sample.concentrate(promising, size, steps=5 if sample.p <= 7 else 2), count=2)
    annealed = sample.anneal(starts, size, ANNEALING)
    settled = sample.concentrate(np.vstack([sample.concentrate(starts[:1], size), annealed]), size, steps=4)
    finalists = sample.concentrate(sample.best(settled, 1 if is_enlarged else 3), size, steps=10)
    best: Mask = sample.best(sample.exchange(finalists, rounds=4 if is_enlarged else 10), 1)[0]
    return best
