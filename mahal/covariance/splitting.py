"""Find the modes of some rows by splitting them in two for as long as that pays. Nothing is random."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.modes import RIDGE, Modes
from mahal.covariance.moments import Moments

# A smaller cluster may well be a batch of bad rows, so it is never a mode.
LEAST_SHARE = 0.05
# A split must gain this many nats a row besides its BIC penalty. Two t's fit Gaussian rows better than one by less.
LEAST_GAIN = 0.03
# Work budgets: the modes that are sought unasked, and the steps of EM that settle a fit.
MOST_FOUND = 8
STEPS = 6
# So many rows shape the modes and the transforms. All rows set the cutoff.
MOST_ROWS = 2000
# With more columns, each row pulls its mode towards itself so hard that EM hardly changes a cut, and a single mode
# settles in half the steps.
MOST_NARROW_COLUMNS = 100


class _Split(NamedTuple):
    """The log-likelihood that a `pair` of modes gains over one, their penalty (BIC), and the rows of the first."""

    gain: float
    penalty: float
    pair: Modes
    is_first: Mask


def fit_cloud(rows: Floats, noise: Floats) -> Modes:
    """Fit one mode to (n, p) complete rows, whose columns have at least the (p,) `noise` variances."""
    steps = STEPS if rows.shape[1] <= MOST_NARROW_COLUMNS else STEPS // 2
    return _of_parts(rows, np.ones((1, len(rows))), noise).refitted(rows, noise, steps)


def find_modes(rows: Floats, noise: Floats, cloud: Modes, count: int | None = None) -> Modes:
    """Return the modes of (n, p) complete rows, the largest first. `cloud` is their fit as one.

    With a `count`, the rows are split into so many modes, if they are enough.
    """
    partitions = list(_better_partitions(rows, noise, cloud, count)) if count != 1 else []
    if not partitions:
        return cloud
    memberships = np.array([np.bincount(part, minlength=len(rows)) for part in partitions[-1]], float)
    modes = _of_parts(rows, memberships, noise)
    modes = modes.refitted(rows, noise, STEPS)
    if not count and modes.shares.min() < LEAST_SHARE:
        modes = modes.only(modes.shares >= LEAST_SHARE).refitted(rows, noise, 2)
    return modes.only(np.argsort(-modes.shares, kind="stable"))


def has_modes(rows: Floats, noise: Floats) -> bool:
    """Tell whether (n, p) complete rows form several modes, which is known at the first split that pays."""
    return any(_better_partitions(rows, noise, fit_cloud(rows, noise), None))


def _better_partitions(rows: Floats, noise: Floats, cloud: Modes, count: int | None) -> Iterator[list[Indices]]:
    """Split the part that gains most, again and again. Yield the rows of each part whenever all have gained most yet.

    Halving many classes may not pay until the halves are split too, so half the penalty keeps the search going.
    """
    n, p = rows.shape
    fewest = p + 2 if count else max(LEAST_SHARE * n, 2 * (p + 2))
    parts = [np.arange(n)]
    splits = [_best_split(rows, noise, cloud, fewest, is_asked=bool(count))]
    best_total = total = 0.0
    while len(parts) < (count or MOST_FOUND) and any(splits):
        at = int(np.argmax([each.gain - each.penalty / 2 if each else -np.inf for each in splits]))
        whole, split = parts.pop(at), splits.pop(at)
        assert split
        halves = [whole[split.is_first], whole[~split.is_first]]
        parts += halves
        total += split.gain - split.penalty
        if count or total > best_total:
            best_total = total
            yield list(parts)
        for number, half in enumerate(halves):
            own = split.pair.only(np.array([number])).refitted(rows[half], noise, 1)
            splits.append(_best_split(rows[half], noise, own, fewest, is_asked=bool(count)))


def _of_parts(rows: Floats, memberships: Floats, noise: Floats) -> Modes:
    return Modes.of(rows, memberships, memberships, noise)


def _best_split(rows: Floats, noise: Floats, cloud: Modes, fewest: float, *, is_asked: bool) -> _Split | None:
    """Fit two modes of at least `fewest` rows each, from the most promising cut that leads to such.

    Unless the split `is_asked` for, it must meet half its penalty, and a quarter at the start.
    """
    n, p = rows.shape
    if n < 2 * fewest:
        return None
    whole = cloud.place(rows)
    weights = whole.weights[0]
    to_beat = whole.log_likelihoods.sum() + LEAST_GAIN * n
    n_parameters = (p + 1) * (p + 2) / 2
    penalty = n_parameters / 2 * np.log(n)
    needed = -np.inf if is_asked else penalty / 2

    def judged(pair: Modes) -> _Split:
        placement = pair.place(rows)
        return _Split(float(placement.log_likelihoods.sum() - to_beat), penalty, pair, placement.nearest == 0)

    sides = _cuts(rows, cloud, weights)
    if is_asked:  # The mode may be a few far rows, which their weights would hide.
        sides += _cuts(rows, cloud, np.ones(n))
    elif p > MOST_NARROW_COLUMNS:
        sides = list(compress(sides, _gains_of_cuts(rows, sides, weights, noise) > needed / 2))
    distinct = {(side ^ side[0]).tobytes(): side for side in sides}
    cuts = [np.array([side, ~side], float) for side in distinct.values()]
    starts = [judged(Modes.of(rows, cut, cut * weights, noise).refitted(rows, noise, 1)) for cut in cuts]
    for start in sorted(starts, key=lambda each: -each.gain):
        if start.gain < needed / 2:
            break
        split = judged(start.pair.refitted(rows, noise, STEPS))
        if fewest <= np.count_nonzero(split.is_first) <= n - fewest:
            return split if split.gain > needed else None
    return None


def _gains_of_cuts(rows: Floats, sides: list[Mask], weights: Floats, noise: Floats) -> Floats:
    """Return for each of the (n,) `sides` the log-likelihood that (n, p) weighted rows gain as two Gaussians."""

    def log_volume(moments: Moments) -> float:
        scatter = moments.scatter / (moments.weight + RIDGE) + np.diag(noise)
        return float(np.linalg.slogdet(scatter).logabsdet / 2)

    whole = Moments.of(rows, None, weights)
    apart = []
    for side in sides:
        smaller = side if side.mean() < 0.5 else ~side
        part = Moments.of(rows, smaller, weights)
        apart.append(smaller.sum() * log_volume(part) + (~smaller).sum() * log_volume(whole - part))
    return np.asarray(len(rows) * log_volume(whole) - np.array(apart))


def _cuts(rows: Floats, cloud: Modes, weights: Floats) -> list[Mask]:
    """Return ways to halve the rows: across their longest axis, and between the clearest groups on any axis."""
    scale = np.sqrt(cloud.scatters[0].diagonal())
    axes = np.linalg.eigh(cloud.scatters[0] / scale / scale[:, None]).eigenvectors.T[::-1]
    # Far rows are drawn in by their weights, or each would be a group of its own.
    standard = ((rows - cloud.means[0]) / scale).T * np.sqrt(weights.clip(max=1))
    along_axes = axes @ standard
    return [along_axes[0] > 0, clearest_cut(along_axes), clearest_cut(standard)]


def clearest_cut(values: Floats) -> Mask:
    """Cut one row of the (m, n) values in two, where that explains the largest share of its variance (two-means)."""
    n = values.shape[1]
    ordered = np.array(values, order="C")
    ordered.sort()
    centred = ordered - ordered.mean(axis=1, keepdims=True)
    below = np.arange(1, n)
    between = np.square(centred.cumsum(axis=1)[:, :-1])
    between *= 1 / (below * (n - below))
    totals = np.vecdot(centred, centred) + RIDGE * n  # Or a constant's rounding would be cut.
    best = np.argmax(between.max(axis=1) / totals)
    return np.asarray(values[best] > ordered[best, between[best].argmax()])
