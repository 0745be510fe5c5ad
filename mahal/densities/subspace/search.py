"""The rows that share one subspace, found much as ROBPCA does (Hubert, Rousseeuw and Vanden Branden 2005).

Components of the rows' spatial signs give a start. The nearest rows are then concentrated, and all that lie near
enough join them. Every row is judged as if it were held out, or a bad one would make a component of its own.
"""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask, blocks, shortest_intervals, smallest
from mahal.covariance.gaussian import Gaussian
from mahal.densities.subspace.columns import Columns
from mahal.densities.subspace.components import Components, some_rows
from mahal.densities.subspace.relatives import other_classes
from mahal.densities.subspace.subspace import Balance, Distances, Split, Subspace

# The rows that are trusted at first. With 0.6, the 8 left of 13 samples are too few to show the 3 bad ones.
CORE_SHARE = 0.7
# Without concentration, a few members of a cluster stay in the core and make its direction seem usual.
CONCENTRATION_STEPS, MOST_GROWING_STEPS = 2, 4
# Rows join the core up to this many standard deviations out. At 3.5, real spectra lose their tail and 11% are flagged.
JOINING, CLUSTER_EDGE = 4.5, 2.8
# A component is kept if it is this many times the largest that noise would give (Johnstone 2001).
NOISE_MARGIN = 1.3
# Work budgets: the components of the start, the most that are chosen, and spare directions that speed the iteration.
START_COMPONENTS, MOST_COMPONENTS, SPARE = 20, 100, 4
SKEWING_STEPS = 10
# Each column's noise is drawn towards the typical one with the weight of this many rows.
PRIOR_ROWS = 4
# A share of a column's spread. Less noise is rounding.
LEAST_NOISE = 1e-6


class Found(NamedTuple):
    """`distances` are every row's as a new one, and `is_used` marks those that the subspace is fitted on."""

    subspace: Subspace
    balance: Balance
    distances: Distances
    is_used: Mask
    split: Split


def most_components(n: int, p: int) -> int:
    """A fifth of the rows, since more leave each row a residual of its own. Small tables may have a third."""
    return max(min(max(n // 5, min(n // 3, 6)), MOST_COMPONENTS, p // 2), 1)


def search(rows: Floats, columns: Columns, n_components: int | None) -> Found:
    """For (n, p) rows, each with a value and none with a wild one."""
    state = _Search(rows, columns, n_components)
    n, is_used = len(rows), smallest(state.outlyingness(), ceil(CORE_SHARE * len(rows)))
    for _ in range(CONCENTRATION_STEPS):
        found = state.fit(is_used)
        is_used = smallest(found.balance.squares(found.distances), ceil(CORE_SHARE * n))
    found = _grown(state, found, is_used)
    if (is_peer := other_classes(found.split, found.subspace.variances, found.is_used)).any():
        return _grown(state, found, found.is_used | is_peer)
    return found


def centred_at(found: Found, centre: Floats, rows: Floats) -> Found:
    """Return the result of a search of the (n, p) rows, with the (p,) centre in place of their mean."""
    subspace = replace(found.subspace, mean=np.where(np.isnan(centre), found.subspace.mean, centre))
    split = subspace.split(rows)
    moved, unmoved = subspace.distances(split), found.subspace.distances(found.split)
    # Each row keeps what being held out added to its distances.
    t2 = moved.t2 + (found.distances.t2 - unmoved.t2).clip(min=0)
    q = moved.q + (found.distances.q - unmoved.q).clip(min=0)
    balance = Balance.of(t2[found.is_used], q[found.is_used])
    return Found(subspace, balance, Distances(t2, q, moved.shares), found.is_used, split)


def _grown(state: "_Search", found: Found, is_used: Mask) -> Found:
    for _ in range(MOST_GROWING_STEPS):
        settled, found = np.array_equal(is_used, found.is_used), state.fit(is_used)
        is_used = _joined(found)
        if settled and np.array_equal(is_used, found.is_used):
            return found
    # Twice if need be, since each fit scales the columns by the residuals of the one before.
    if not np.array_equal(is_used, found.is_used):
        state.fit(is_used)
    return state.fit(is_used)


def _joined(found: Found) -> Mask:
    """The rows that lie near enough. Where they grow more numerous past the limit, a cluster begins before it."""
    deviates = found.balance.deviates(found.balance.squares(found.distances))
    # The spreads are estimates, which widens the limits as it does Student's t.
    degrees = 3 * (np.count_nonzero(found.is_used) - 4)
    edge, limit = -special.stdtrit(degrees, special.ndtr([-CLUSTER_EDGE, -JOINING]))
    before, past = np.histogram(deviates, [edge, limit, 2 * limit - edge])[0]
    count = int(np.sum(deviates < (edge if past > before + 2 else limit)))
    return smallest(deviates, max(count, ceil(CORE_SHARE * len(deviates))))


class _Search:
    """What each fit hands to the next: the columns' scale, directions to start from, and the values of the gaps."""

    def __init__(self, rows: Floats, columns: Columns, n_components: int | None) -> None:
        self._n_components, self._rows = n_components, np.ascontiguousarray(rows)
        self._is_gap = is_gap if (is_gap := np.isnan(rows)).any() else None
        self._centre, self._spread, self._is_sparse, _ = columns
        self._scale = self._first_scale = columns.first_scale
        self._filled = self._rows if self._is_gap is None else np.where(is_gap, self._centre, self._rows)
        self._start = np.empty((0, rows.shape[1]))

    def outlyingness(self) -> Floats:
        """How far each row lies along any of the spatial signs' components, or off them."""
        n, p = self._rows.shape
        k, size = max(min(START_COMPONENTS, n // 3, p // 2), 1), (self._n_components or most_components(n, p)) + SPARE
        for _ in range(1 if self._is_gap is None else 4):
            scaled = (self._filled - self._centre) / self._scale
            lengths = np.sqrt(np.vecdot(scaled, scaled))
            weights = 1 / np.maximum(lengths, max(np.median(lengths), 1))
            scaled -= (shift := weights @ scaled / weights.sum())
            signs = scaled * weights[:, None]
            found = Components.of(signs, some_rows(signs, lengths, max(size, k + SPARE)), 2)
            # One component more, as a cluster's may be just under the noise.
            self._start, clear = found.loadings, found.first(min(_count(found, signs, k) + 1, k))
            variances = np.maximum(clear.squares / np.sum(weights**2), 1e-12)
            subspace = Subspace(self._centre + shift * self._scale, self._scale, clear.loadings, variances)
            split = subspace.split(self._rows)
            self._fill(subspace, split.scores)
        directions = np.vstack([np.eye(len(variances)), _most_skewed(split.scores * weights[:, None])])
        within = np.abs(_deviates(directions @ split.scores.T)).max(axis=0)
        off = _deviates(np.log(subspace.distances(split).q + 1e-300)[None])[0]
        return np.asarray(
            np.maximum(2 * within / max(np.median(within), 1e-9), off)
        )  # The largest of several is typically 2.

    def fit(self, is_used: Mask) -> Found:
        scaled, scale = self._filled[is_used], self._scale
        # Summed about one of the rows, so that equal rows leave no rounding error to pass for a component.
        n, mean = len(scaled), scaled[0] + (scaled - scaled[0]).mean(axis=0)
        scaled -= mean
        scaled *= 1 / scale
        every = Components.of(scaled, self._start, 1)
        if not len(every.loadings):  # These rows are one and the same.
            every = Components(np.zeros((n, 1)), np.eye(1, len(mean)))
        own = every.first(min(self._n_components, max(n - 3, 1)) if self._n_components else _count(every, scaled))
        subspace = Subspace(mean, scale, own.loadings, np.maximum(own.squares / (n - 1), 1e-12))
        split = subspace.split(self._rows)
        distances = subspace.distances(split)
        squares = split.residuals[is_used]
        squares *= squares
        counts = np.full(len(mean), n) if self._is_gap is None else n - self._is_gap[is_used].sum(axis=0)
        degrees = counts * max(n - 1 - len(own.loadings), 1) / n
        self._scale, own_shares = self._noise(squares.sum(axis=0) * scale**2, degrees, own.loadings)

        # A row also took part in its columns' scales, and would lie farther without that.
        for block in blocks(squares, fewest=1):
            squares[block] /= np.maximum(1 - squares[block] * (own_shares * scale**2), 1e-3)
        q = squares @ (1 - 1 / (degrees + PRIOR_ROWS)) / np.maximum(distances.shares[is_used], 1e-9)
        distances.t2[is_used], distances.q[is_used] = own.held_out(q)
        self._fill(subspace, split.scores)
        self._start = np.vstack([every.loadings * (scale / self._scale), self._start[len(every.loadings) :]])
        self._start = self._start[: max(self._n_components or 0, 2 * len(own.loadings)) + 2 * SPARE]
        return Found(subspace, Balance.of(distances.t2[is_used], distances.q[is_used]), distances, is_used, split)

    def _noise(self, sums: Floats, degrees: Floats, loadings: Floats) -> tuple[Floats, Floats]:
        """Each column's standard deviation off the components, and the share of it that a unit of squares makes up."""
        # A column that a component follows closely would otherwise gain weight without end.
        kept = np.maximum(1 - np.vecdot(loadings.T, loadings.T), 0.05) ** 2
        typical = np.median(sums / kept / np.maximum(degrees, 1) / self._first_scale**2) * self._first_scale**2
        prior = np.where(self._is_sparse, self._spread**2, np.minimum(typical, self._spread**2))
        totals = sums / kept + PRIOR_ROWS * np.maximum(prior, (LEAST_NOISE * self._spread) ** 2)
        return np.sqrt(totals / (degrees + PRIOR_ROWS)), 1 / (kept * totals)

    def _fill(self, subspace: Subspace, scores: Floats) -> None:
        if self._is_gap is not None:
            self._filled = np.where(self._is_gap, subspace.fitted(scores), self._rows)


def _count(components: Components, rows: Floats, most: int = 0) -> int:
    """Up to the last component that stands clear of the noise that is left beside it."""
    n, p = rows.shape
    squares, total = components.squares[: most or most_components(n, p)], np.vdot(rows, rows)
    taken = np.arange(1, len(squares) + 1)
    noise = np.maximum(total - squares.cumsum(), LEAST_NOISE**2 * total) / np.maximum((n - 1 - taken) * (p - taken), 1)
    return int(taken[squares > NOISE_MARGIN * noise * (n**0.5 + p**0.5) ** 2].max(initial=1))


def _most_skewed(scores: Floats) -> Floats:
    """Directions in which the scores are locally most skewed, as they are towards a cluster (Hyvärinen 1999).

    Components of about one size mix freely, so a cluster may stand out along none of them.
    """
    centred = scores - scores.mean(axis=0)
    axes = Gaussian(np.zeros(scores.shape[1]), centred.T @ centred).axes
    white, directions = centred @ axes.T, np.eye(len(axes))
    for _ in range(SKEWING_STEPS):
        directions = (directions @ white.T) ** 2 @ white
        directions /= np.sqrt(np.vecdot(directions, directions))[:, None] + 1e-300
    return np.asarray(directions @ axes)


def _deviates(values: Floats) -> Floats:
    """(k, n) values from the middle of each line's tightest core, in the standard deviations that its width implies."""
    centre, radius = shortest_intervals(values, ceil(CORE_SHARE * values.shape[1]))
    return np.asarray((values - centre) / (radius + 1e-12) * special.ndtri(0.5 + CORE_SHARE / 2))
