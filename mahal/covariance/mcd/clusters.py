"""Has a wide subset taken in rows that lie apart from the majority?

Each test asks for two things. The split must be too good to find by chance among all the ways of
splitting Gaussian rows, which protects small tables. It must also leave an empty space between the
two parts, which protects large tables that are merely skewed or heavy-tailed.
"""

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.mcd.starts import split_directions
from mahal.covariance.mcd.subsets import Sample
from mahal.covariance.moments import Moments

LOG_CHANCE = np.log(1e-4)
# The distance between two groups' means, in sums of their standard deviations. Uniform rows reach 1.73.
SEPARATION = 2.5
SMALLEST_SHARE = 0.08
# How many times farther than every row of the majority the nearest other row must be.
VOID = 2.0


def majority_beside_cluster(sample: Sample, wide: Mask, halves: Mask) -> Mask | None:
    """The rows outside a compact cluster that `wide` took in, if there is one. `halves` hint where to look."""
    accepted = _accepted(sample, wide)
    frame = Gaussian.of(Moments.of(sample.white, accepted))
    if not frame.is_full_rank:
        accepted, frame = np.ones(sample.n, bool), Gaussian.of(Moments.of(sample.white))
    everyone = frame.whiten(sample.white)
    white = everyone[accepted]
    n, p = white.shape
    if not 0 < p < n - 2:
        return None
    directions = np.vstack([halves[:, accepted] @ white, split_directions(white, 4)])
    for _ in range(3):
        upper = _two_groups(directions @ white.T)
        directions = upper @ white
    projections, sizes = directions @ white.T, upper.sum(axis=1)
    explained = (directions**2).sum(axis=1) * n / ((n - 1) * sizes * (n - sizes))
    chance = special.betainc((n - p - 1) / 2, p / 2, np.clip(1 - explained, 0, 1))
    log_chance = np.log(chance + 1e-300) + _log_choices(n, sizes)
    fewer = np.minimum(sizes, n - sizes)
    is_sure = ((chance == 0) | (log_chance <= LOG_CHANCE)) & (fewer >= max(4, SMALLEST_SHARE * sample.n))
    if not is_sure.any():
        return None
    # A few rows of a long tail can look compact, and many features offer many directions to split in.
    needed = SEPARATION + 12 / fewer + min(p / 12, 1.25)
    (high_mean, high_spread), (low_mean, low_spread) = (_summaries(projections, part) for part in (upper, ~upper))
    is_cluster = is_sure & (high_mean - low_mean >= needed * (high_spread + low_spread))
    for candidate in np.argsort(-explained * is_cluster)[: is_cluster.sum()]:
        high, low = projections[candidate, upper[candidate]], projections[candidate, ~upper[candidate]]
        is_high = everyone @ directions[candidate] > (high.min() + low.max()) / 2
        majority: Mask = is_high if 2 * is_high.sum() > sample.n else ~is_high
        if (wide & ~majority).any():
            return majority
    return None


def majority_before_gap(sample: Sample, wide: Mask, half: Mask) -> Mask | None:
    """The rows around `half`, if they are fewer than `wide` holds and all others lie far off in any direction."""
    smallest, largest = int(half.sum()), int(wide.sum())
    if largest <= smallest:
        return None
    squares = _as_outsiders(sample, half)
    ordered = np.sort(squares)[smallest - 1 : largest] + 1e-12
    majority: Mask = squares < ordered[np.argmax(ordered[1:] / ordered[:-1])] * (1 + 1e-9)
    squares = _as_outsiders(sample, majority)
    if majority.all() or squares[~majority].min() < VOID**2 * squares[majority].max():
        return None
    # Wilks' (1963) test for several outliers, in Bartlett's approximation.
    n, p, kept = sample.n, sample.p, int(majority.sum())
    inner, whole = sample.objectives(np.array([majority, np.ones(n, bool)]))
    statistic = (n - 1 - (p + n - kept + 1) / 2) * (whole - inner + p * np.log(n / kept))
    chance = special.chdtrc(p * (n - kept), statistic)
    return majority if not chance or np.log(chance) + _log_choices(n, kept) < LOG_CHANCE else None


def _accepted(sample: Sample, subset: Mask) -> Mask:
    """The subset, and the rows that lie little farther out than its own."""
    squares = _as_outsiders(sample, subset)
    accepted: Mask = squares <= 2 * squares[subset].max()
    return accepted


def _as_outsiders(sample: Sample, subset: Mask) -> Floats:
    """Squared distances from the subset, each member's with that member left out."""
    squares = sample.squared_distances(subset[None])[0].clip(min=0)
    fair: Floats = squares / np.maximum(1 - subset * (squares + 1) / subset.sum(), 1e-6)
    return fair


def _two_groups(projections: Floats) -> Mask:
    """Cut each row of centred (k, n) values where most variance lies between the parts. Marks the upper part."""
    n = projections.shape[1]
    ordered, below = np.sort(projections, axis=1), np.arange(1, n)
    cuts = np.argmax(ordered.cumsum(axis=1)[:, :-1] ** 2 / (below * (n - below)), axis=1)
    upper: Mask = projections > ordered[np.arange(len(cuts)), cuts][:, None]
    upper[~upper.any(axis=1), 0] = True
    return upper


def _summaries(values: Floats, chosen: Mask) -> tuple[Floats, Floats]:
    """The mean and standard deviation of the chosen values in each row."""
    shares = chosen / chosen.sum(axis=1, keepdims=True)
    means = np.vecdot(values, shares)
    return means, np.sqrt(np.vecdot((values - means[:, None]) ** 2, shares))


def _log_choices(n: int, k: Floats | int) -> Floats:
    logs: Floats = -np.log(n + 1) - special.betaln(n - k + 1, k + 1)
    return logs
