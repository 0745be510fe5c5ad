"""The subset search: many starts on a small sample, the best few on a larger one, the winner on all rows."""

from math import comb
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask, evenly_spaced, smallest
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.mcd.clusters import majority_before_gap, majority_beside_cluster
from mahal.covariance.mcd.starts import all_subsets, coordinate_starts, directed_starts, elemental_starts
from mahal.covariance.mcd.subsets import Sample
from mahal.covariance.moments import Moments

WIDE_SUPPORT = 0.75
MOST_CLUSTERS = 5
MOST_STEPS = 50
MOST_LISTED_SUBSETS = 7000
# Steps over all rows end when the log-determinant falls by less than this.
SETTLED = 2e-4


class Support(NamedTuple):
    """`n_candidates` counts the rows that the subset was chosen from: all but those of separate clusters."""

    subset: Mask
    n_candidates: int


def half_size(n: int, p: int) -> int:
    """The support with the highest breakdown point."""
    return (n + p + 1) // 2


def support_size(n: int, p: int, fraction: float | None) -> int:
    wanted = np.ceil(WIDE_SUPPORT * n) if fraction is None else fraction * n + 1e-9
    return min(n, max(half_size(n, p), int(wanted)))


def find_support(rows: Floats, frame: Gaussian, fraction: float | None) -> Support:
    """The tightest subset of (n, p) rows, which `frame` whitens.

    With no `fraction` it holds three quarters of the rows, or half when more would take in a cluster.
    """
    n, p = rows.shape
    chosen = _representatives(rows, frame, max(2500, min(50 * p, 10 * p + 2000)))
    large = Sample(frame.whiten(rows[chosen]))
    picks = evenly_spaced(large.n, max(500, min(14 * p, 4 * p + 500)))
    small = Sample(large.white[picks])

    size = support_size(small.n, p, fraction)
    candidates, halves = _explore(small, size, thorough=small.n == n)
    # A sample may hold a little less of a cluster than the table does, so its subset reaches further.
    probe = candidates[:1] if small.n == n else small.concentrate(candidates[:1], min(size * 16 // 15, small.n))
    majority, around_majority = _avoid_clusters(small, rows[chosen[picks]], probe[0], halves)
    if majority.all():
        starts = candidates
    elif fraction is None:
        starts, fraction = around_majority, 0.5
    else:
        starts, majority = np.vstack([candidates, around_majority]), np.ones(small.n, bool)

    in_large = np.zeros((len(starts), large.n), bool)
    in_large[:, picks] = starts
    subset = np.zeros(n, bool)
    subset[chosen] = _polish(large, in_large, support_size(large.n, p, fraction), is_new=large.n > small.n)
    if large.n < n:
        subset = concentrate(rows, subset, support_size(n, p, fraction))
    return Support(subset, max(round(majority.mean() * n), int(subset.sum())))


def concentrate(rows: Floats, subset: Mask, size: int) -> Mask:
    """C-steps over all rows. Few rows change sides in a step, so the moments are only amended."""
    moments, objective = Moments.of(rows[subset]), np.inf
    for step in range(MOST_STEPS):
        gaussian = Gaussian.of(moments)
        previous, objective = objective, np.linalg.slogdet(gaussian.covariance)[1] if step else np.inf
        if step and (not gaussian.is_full_rank or objective > previous - SETTLED):
            break
        nearest = smallest(gaussian.squared_distances(rows), size)
        if step:
            moments = moments + Moments.of(rows[nearest & ~subset]) - Moments.of(rows[subset & ~nearest])
        else:
            moments = Moments.of(rows, nearest)
        subset = nearest
    return subset


def _representatives(rows: Floats, frame: Gaussian, count: int) -> Indices:
    """Rows spread evenly over the ranks of the classical distance, which no order or unit changes."""
    squares = frame.squared_distances(rows)
    if len(rows) > count:
        return np.argsort(squares)[evenly_spaced(len(rows), count)]
    # Different rows of a symmetric design are equally far, so their values settle the order.
    return np.lexsort((rows @ (np.sqrt(np.arange(2, rows.shape[1] + 2)) / frame.scale), squares.round(9)))


def _explore(sample: Sample, size: int, *, thorough: bool) -> tuple[Mask, Mask]:
    """The most promising subsets of the given size, and some tight halves."""
    n, p = sample.n, sample.p
    half = min(half_size(n, p), size)
    directed = sample.anneal(directed_starts(sample, half, 3 if p <= 100 else 1), half, (1,))
    if n <= 20 and comb(n, size) <= MOST_LISTED_SUBSETS:
        return sample.best(all_subsets(n, size), 10), directed
    # Long tables have few local optima, and wide ones few clean draws: in both, the directed starts do the work.
    count = int(np.clip((6e5 if thorough else 4e5) / (n * (p + 1) ** 1.5), 4, min(200, 16_000 / n)))
    elemental = sample.concentrate(elemental_starts(n, p, count), size)
    return sample.best(sample.anneal(np.vstack([elemental, directed]), size, (1, 1)), 10), directed


def _avoid_clusters(sample: Sample, rows: Floats, subset: Mask, halves: Mask) -> tuple[Mask, Mask]:
    """Set aside each cluster that the subset takes in. Gives the rows that remain, and their tightest halves."""
    half = half_size(sample.n, sample.p)
    halves = np.vstack([halves, sample.concentrate(coordinate_starts(sample, rows, half), half, 2)])
    remaining, found, rest = np.ones(sample.n, bool), subset[None], sample
    for _ in range(MOST_CLUSTERS):
        majority = majority_beside_cluster(rest, subset, halves)
        if majority is None or majority.sum() < half:
            majority = majority_before_gap(rest, subset, rest.best(halves, 1)[0])
        if majority is None or majority.sum() < half:
            break
        remaining[remaining] = majority
        rest = Sample(Gaussian.of(Moments.of(sample.white, remaining)).whiten(sample.white[remaining]))
        if rest.p < sample.p:
            return remaining, remaining[None]
        candidates, halves = _explore(rest, half, thorough=False)
        subset, found = candidates[0], np.zeros((len(candidates), sample.n), bool)
        found[:, remaining] = candidates
    return remaining, found


def _polish(sample: Sample, starts: Mask, size: int, *, is_new: bool) -> Mask:
    """Take the starts to their local optima, and return the best."""
    if is_new:
        starts = sample.best(
            sample.concentrate(starts[: None if sample.p <= 20 else 3], size, 5 if sample.p <= 7 else 2), 2
        )
    annealed = sample.anneal(starts, size, (1, 1, 1, 0.5))
    settled = sample.concentrate(np.vstack([sample.concentrate(starts[:1], size), annealed]), size, 4)
    finalists = sample.concentrate(sample.best(settled, 1 if is_new else 3), size, 10)
    best: Mask = sample.best(sample.exchange(finalists, 4 if is_new else 10), 1)[0]
    return best
