"""Estimate a weighted mean and covariance of rows with gaps, by expectation-maximisation (EM; Little 1988)."""

from collections.abc import Callable

import numpy as np
from scipy import special

from mahal.arrays import Floats, Indices, Mask, representatives
from mahal.covariance.gaps import fill_gaps
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments, symmetrised
from mahal.covariance.patterns import condensed, effective_rows, find_patterns, shared_rows
from mahal.covariance.relations import Relations

# Maps the rows' squared distances, and the number of directions that each was measured in, to their weights.
Weigh = Callable[[Floats, Indices], Floats]
Adjust = Callable[[Gaussian], Gaussian]

MOST_ROWS = 20_000
MOST_ROUNDS = 30
# EM has converged when a step moves no variance or mean, in any direction, by more than this share.
TOLERANCE = 1e-4
# Two columns seen together in fewer rows than this count as never seen together.
FEWEST_SHARED_ROWS = 5
BATCH_CELLS = 1 << 21


def fit_em(rows: Floats, start: Gaussian, weigh: Weigh | None = None, adjust: Adjust = lambda own: own) -> Gaussian:
    """Return the maximum-likelihood Gaussian of (n, p) rows with gaps, iterating from `start`.

    `weigh` gives the rows' weights in each step, and `adjust` may change the estimate after it. Without weights, a long
    table is condensed if it can be. Otherwise it is solved on representative rows, and then takes two steps on all.
    """
    counts = np.ones(len(rows))
    if len(rows) > MOST_ROWS and not weigh:
        rows, counts = condensed(rows, MOST_ROWS) or (rows, counts)
    solver = _EmSolver(rows, counts, weigh, adjust)
    # Steps never leave a plane that they start in, and the start may lie in one that the rows do not.
    gaussian = Gaussian(start.mean, start.covariance + 1e-3 * np.diag(variances_of(rows, counts)))
    if len(rows) <= MOST_ROWS:
        return solver.widen_sparse_columns(solver.solve(gaussian))
    squares = gaussian.squared_lengths(fill_gaps(gaussian, rows).centred)
    some = representatives(squares, rows.shape[1], MOST_ROWS)
    gaussian = _EmSolver(rows[some], counts[some], weigh, adjust).solve(gaussian)
    return solver.widen_sparse_columns(solver.step(solver.step(gaussian)))


def variances_of(rows: Floats, counts: Floats | None = None) -> Floats:
    """Return the (p,) variances of the cells that each column has, and 0 for an empty column.

    Each row stands for as many as its (n,) `counts` say.
    """
    is_seen = ~np.isnan(rows)
    weights = is_seen if counts is None else is_seen * counts[:, None]
    totals = np.maximum(weights.sum(axis=0), 1e-300)
    cells = np.where(is_seen, rows, 0)
    means = (weights * cells).sum(axis=0) / totals
    return np.asarray((weights * (cells - means) ** 2).sum(axis=0) / totals)


class _EmSolver:
    """Runs EM on (n, p) rows, each of which stands for as many as its (n,) `counts` say."""

    def __init__(
        self, rows: Floats, counts: Floats, weigh: Weigh | None = None, adjust: Adjust = lambda own: own
    ) -> None:
        self.rows = rows
        self._counts = counts
        self._weigh = weigh
        self._adjust = adjust
        p = rows.shape[1]
        self._patterns, pattern_of = find_patterns(rows)
        self._pattern_rows = np.bincount(pattern_of, counts).round()
        self.shared = shared_rows(self._patterns, self._pattern_rows)
        # A column with hardly more values than there are columns could be fitted exactly from the others.
        n_cells = self.shared.diagonal()
        is_scarce = n_cells < min(p + FEWEST_SHARED_ROWS, n_cells.max() / 2)
        self._is_apart: Mask = (self.shared < FEWEST_SHARED_ROWS) | is_scarce | is_scarce[:, None]
        np.fill_diagonal(self._is_apart, False)
        # Without enough complete rows the likelihood has no maximum, so one row with no correlations is added.
        n_complete = self._pattern_rows[~self._patterns.any(axis=1)].sum()
        self._prior_rows = float(n_complete < p + FEWEST_SHARED_ROWS)

    def step(self, gaussian: Gaussian) -> Gaussian:
        """Take one EM step: fill the gaps with their expected values, and estimate the Gaussian again."""
        centred, _, directions = fill_gaps(gaussian, self.rows)
        weights = self._counts
        if self._weigh:
            weights = weights * self._weigh(gaussian.squared_lengths(centred), np.maximum(directions, 1))
        moments = Moments.of(centred.T, None, weights)
        scatter = moments.scatter + self._conditional_scatter(gaussian)
        scatter += np.diag(scatter.diagonal()) * self._prior_rows / moments.weight
        covariance = self._independent_where_apart(scatter / moments.weight)
        return self._adjust(_restore_relations(gaussian.mean + moments.mean, covariance))

    def solve(self, start: Gaussian) -> Gaussian:
        """Take EM steps until they converge.

        Plain steps are slow when a column is mostly empty, so each two are extrapolated (Varadhan and Roland 2008).
        """
        gaussian = self.step(start)
        for _ in range(MOST_ROUNDS):
            first = self.step(gaussian)
            second = self.step(first)
            if second.rank == first.rank and np.abs(_change(first, second)).max(initial=0) < TOLERANCE:
                return second
            gaussian = self.step(_extrapolated(gaussian, first, second))
        return gaussian

    def widen_sparse_columns(self, gaussian: Gaussian) -> Gaussian:
        """Raise each sparse column's residual variance to what new rows will show, as its few rows are overfitted."""

        def optimism(n: Floats) -> Floats:
            """Return the ratio of a regression's squared error on new rows to that on its own n rows."""
            k = np.minimum(gaussian.rank, n - FEWEST_SHARED_ROWS).clip(min=0)  # The number of predictors.
            return np.asarray((n + 1) / np.maximum(n - k - 2, 1) * n / np.maximum(n - k, 1))

        counts = self.shared.diagonal()
        typical = effective_rows(self.shared)
        excess = optimism(counts) / optimism(np.full(len(counts), typical)) - 1
        is_sparse = (counts < typical / 2) & ~gaussian.constant & ~gaussian.relations.columns
        excess = np.where(self._is_apart.sum(axis=1) < len(counts) - 1, excess, 3 / counts)
        extra = np.where(is_sparse, excess, 0) * gaussian.scale**2 / gaussian.precision.diagonal()
        return Gaussian(gaussian.mean, gaussian.covariance + np.diag(extra)) if is_sparse.any() else gaussian

    def _conditional_scatter(self, gaussian: Gaussian) -> Floats:
        """Return the (p, p) sum, over the rows, of the covariance of their gaps given their other cells."""
        p = len(gaussian.mean)
        n_missing = self._patterns.sum(axis=1)
        total = np.zeros(p * p)
        for count in np.unique(n_missing[n_missing > 0]).tolist():
            alike = np.flatnonzero(n_missing == count)
            for batch in np.array_split(alike, len(alike) * count**2 // BATCH_CELLS + 1):
                gaps = self._patterns[batch].nonzero()[1].reshape(-1, count)
                cells = gaps[:, :, None] * p + gaps[:, None, :]
                covariances = np.linalg.inv(gaussian.precision.take(cells)) * self._pattern_rows[batch, None, None]
                total += np.bincount(cells.ravel(), covariances.ravel(), p * p)
        spread = np.where(gaussian.constant, 0, gaussian.scale)
        return total.reshape(p, p) * spread * spread[:, None]

    def _independent_where_apart(self, covariance: Floats) -> Floats:
        """Return the covariance with no partial correlation between columns never seen together (Dempster 1972)."""
        for is_apart in np.unique(self._is_apart[self._is_apart.any(axis=1)], axis=0):
            own = (self._is_apart == is_apart).all(axis=1)
            shared = ~own & ~is_apart
            implied = 0.0
            if shared.any():
                axes = Gaussian(np.zeros(shared.sum()), covariance[np.ix_(shared, shared)]).axes
                implied = (covariance[np.ix_(own, shared)] @ axes.T) @ (axes @ covariance[np.ix_(shared, is_apart)])
            covariance[np.ix_(own, is_apart)] = implied
            covariance[np.ix_(is_apart, own)] = np.transpose(implied)
        return symmetrised(covariance)


def completed(gaussian: Gaussian, rows: Floats, seed: int = 0) -> Floats:
    """Return the (n, p) rows with each gap drawn from its distribution given the row's other cells.

    Draws keep the rows' spread, which expected values would shrink. They are fixed by `seed`, and go to the rows in the
    order of their distances, so no order or unit changes them.
    """
    is_gappy = np.isnan(rows).any(axis=1)
    gappy = rows[is_gappy]
    squares = gaussian.squared_lengths(fill_gaps(gaussian, gappy).centred)
    ranks = np.empty(len(gappy), np.intp)
    ranks[np.argsort(squares, kind="stable")] = np.arange(len(gappy))
    variances, vectors = np.linalg.eigh(gaussian.correlation)
    root = vectors * np.sqrt(variances.clip(min=0)) @ vectors.T
    noise = np.random.default_rng(seed).standard_normal(gappy.shape)[ranks] @ root * gaussian.scale
    # The expected value given the cells less the noise, plus the noise, is a draw from the conditional distribution.
    drawn = fill_gaps(gaussian, gappy - noise).centred.T + gaussian.mean + noise
    whole = rows.copy()
    whole[is_gappy] = np.where(np.isnan(gappy), drawn, gappy)
    return whole


def impute_by_ranks(rows: Floats) -> Floats:
    """Return the (n, p) rows with gaps drawn under a Gaussian copula, from the values that each column has."""
    ordered = np.sort(rows.T, axis=1)
    counts = np.count_nonzero(~np.isnan(rows), axis=0)
    scores = np.empty(rows.shape)
    for at, (own, count) in enumerate(zip(ordered, counts, strict=True)):
        middle_ranks = sum(own[:count].searchsorted(rows[:, at], side) for side in ("left", "right")) / 2
        scores[:, at] = np.where(np.isnan(rows[:, at]), np.nan, special.ndtri((middle_ranks + 0.5) / (count + 1)))
    solver = _EmSolver(scores, np.ones(len(scores)))
    p = rows.shape[1]
    gaussian = Gaussian(np.zeros(p), np.eye(p))
    for _ in range(10):  # It only has to be a start.
        gaussian = solver.step(gaussian)
    levels = special.ndtr(completed(gaussian, scores))
    positions = (levels * counts).astype(np.intp).clip(0, counts - 1)
    return np.where(np.isnan(rows), ordered[np.arange(p), positions], rows)


def _change(before: Gaussian, after: Gaussian) -> Floats:
    """Return the change of covariance and mean as one vector, in the coordinates that `before` whitens."""
    covariance = before.axes @ (after.covariance - before.covariance) @ before.axes.T
    return np.append(covariance, before.axes @ (after.mean - before.mean))


def _extrapolated(start: Gaussian, first: Gaussian, second: Gaussian) -> Gaussian:
    """Extrapolate three successive estimates along a parabola, as far as the covariance stays positive."""
    step = _change(start, first)
    bend = _change(start, second) - 2 * step
    length = min(float(np.linalg.norm(step) / (np.linalg.norm(bend) + 1e-300)), 100)
    while length > 1:
        shares = np.array([(1 - length) ** 2, 2 * length * (1 - length), length**2])
        covariance = np.tensordot(shares, [each.covariance for each in (start, first, second)], 1)
        if (np.linalg.eigvalsh(second.axes @ covariance @ second.axes.T) > 1e-3).all():  # No variance all but vanishes.
            mean = start.mean + shares[1:] @ [first.mean - start.mean, second.mean - start.mean]
            return _restore_relations(mean, symmetrised(covariance))
        length = (length + 1) / 2 if length > 1.1 else 1
    return second


def _restore_relations(mean: Floats, covariance: Floats) -> Gaussian:
    """Return the Gaussian without the tiny variance that filling gaps adds across an exact relation."""
    gaussian = Gaussian(mean, covariance)
    is_real = gaussian.variances > 10 * Relations.VARIANCE
    if is_real.all() and gaussian.least_variance > -1e-13:
        return gaussian
    loadings = (gaussian.axes * gaussian.scale**2 * gaussian.variances[:, None])[is_real]
    return Gaussian(mean, loadings.T @ loadings)
