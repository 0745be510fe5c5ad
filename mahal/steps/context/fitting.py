"""Fit each feature's level and spread to the context, as penalised linear splines (Eilers and Marx 1996)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mahal.arrays import Floats, Mask, evenly_spaced
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.modes import DEGREES
from mahal.steps.context.regression import Knots, Regression, Term

# Work budgets: the rows that count, the knots of a column of numbers, and the rounds of reweighting.
MOST_ROWS, MOST_KNOTS, ROUNDS = 10_000, 25, 4
# A knot needs so many rows, and a label so many, or its rows would predict themselves.
ROWS_PER_KNOT, ROWS_PER_LABEL = 20, 5
# The outer knots leave out this share of the rows, so that a wild cell of context stretches no range.
OUTER_SHARE = 0.002
# The weights of the penalty on bending to choose from, in rows. The last gives straight lines.
STIFFNESSES = 0.01, 1, 100, 1e4, 1e7
# No spread is under this share of the mean error, as a solar plant's would be at night.
LEAST_SPREAD_SHARE = 0.1


def fit_regression(rows: Floats, context: Floats, is_label: Sequence[bool]) -> Regression:
    """Fit the features of (n, p) rows to their (n, q) context. Both may have gaps, and the rows outliers."""
    sample = evenly_spaced(len(rows), MOST_ROWS)
    rows, context = rows[sample], context[sample]
    knots = [_knots(cells, are_labels) for cells, are_labels in zip(context.T, is_label, strict=True)]
    basis, is_known = _basis(knots, context)
    p = rows.shape[1]
    means, spreads = np.zeros(p), np.ones(p)
    levels, log_spreads = np.zeros((2, basis.shape[1], p))
    for at, column in enumerate(rows.T):
        is_used = is_known & (np.abs(column) < FARTHEST_CELL)
        if np.count_nonzero(is_used) >= ROWS_PER_KNOT and np.ptp(column[is_used]):
            fit = _fit_feature(_Smoother(basis[is_used], knots), column[is_used])
            means[at], levels[:, at], spreads[at], log_spreads[:, at] = fit

    terms = []
    for own, part in zip(knots, _parts(knots), strict=True):
        effects = basis[is_known, part] @ levels[part] if is_known.any() else np.zeros((1, p))
        terms.append(Term(own, levels[part], log_spreads[part], effects.std(axis=0)))
    return Regression(means, spreads, tuple(terms))


def _knots(cells: Floats, are_labels: bool) -> Knots:
    """Put knots at the frequent labels among (n,) cells, or at quantiles of their numbers."""
    cells = cells[np.abs(cells) < FARTHEST_CELL]
    values, counts = np.unique(cells, return_counts=True)
    n_knots = int(np.clip(len(cells) // ROWS_PER_KNOT, 2, MOST_KNOTS))
    if are_labels:
        values = values[counts >= ROWS_PER_LABEL]
    elif len(values) > n_knots:
        values = np.unique(np.quantile(cells, np.linspace(OUTER_SHARE, 1 - OUTER_SHARE, n_knots), method="nearest"))
    return Knots(values if len(values) else np.zeros(1), are_labels)


def _parts(knots: Sequence[Knots]) -> list[slice]:
    """Return the positions of each column's knots among those of all."""
    stops = np.cumsum([len(each.values) for each in knots]).tolist()
    return list(map(slice, [0, *stops], stops))


def _basis(knots: Sequence[Knots], context: Floats) -> tuple[Floats, Mask]:
    """Return the (n, m) weights of all knots in n rows, and the (n,) mask of those whose whole context has a place.

    A column that most rows lack costs no row its place, and has its average weights there.
    """
    blocks = []
    is_known = np.ones(len(context), bool)
    for own, cells in zip(knots, context.T, strict=True):
        place = own.place(cells)
        weights = place.interpolate(np.eye(len(own.values)))
        has_place = place.is_known & (place.excess == 0)
        if len(own.values) > 1 and has_place.mean() > 0.5:
            is_known &= has_place
        elif has_place.any():
            weights[~has_place] = weights[has_place].mean(axis=0)
        blocks.append(weights)
    return np.hstack(blocks), is_known


class _Smoother:
    """Fits values to an (n, m) basis of knots by penalised least squares."""

    def __init__(self, basis: Floats, knots: Sequence[Knots]) -> None:
        self._basis = basis
        self._knots = knots

    @cached_property
    def _bending(self) -> Floats:
        """Return the (m, m) penalty on each change of slope between knots, which is 0 for a straight line."""
        penalty = np.zeros((self._basis.shape[1],) * 2)
        for own, part in zip(self._knots, _parts(self._knots), strict=True):
            if not own.are_labels and len(own.values) > 2:
                widths = np.diff(own.values)
                slopes = np.diff(np.eye(len(own.values)), axis=0) / widths[:, None]
                bends = np.diff(slopes, axis=0) * np.minimum(widths[1:], widths[:-1])[:, None]
                penalty[part, part] = bends.T @ bends
        return penalty

    def fit(self, values: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        """Return the mean of the fit to (n,) values, the (m,) effects of the knots about it, and the (n,) fit itself.

        Schwarz's criterion (BIC) chooses the stiffness, or no effect at all.
        """
        n, m = self._basis.shape
        weights = weights / weights.mean()
        centre = float(np.average(values, weights=weights))
        centred = values - centre
        gram = (self._basis.T * weights) @ self._basis
        right_side = (weights * centred) @ self._basis

        def criterion(effects: Floats, n_parameters: float) -> float:
            squares = weights @ (centred - self._basis @ effects) ** 2
            return float(n * np.log(squares + 1e-300) + n_parameters * np.log(n))

        best = np.zeros(m)
        least = criterion(best, 1)
        for stiffness in STIFFNESSES if self._bending.any() else STIFFNESSES[:1]:
            # The small ridge settles which of the columns carries the constant.
            inverse = np.linalg.inv(gram + stiffness * self._bending + 1e-6 * np.eye(m))
            effects = inverse @ right_side
            own = criterion(effects, np.vdot(inverse, gram))
            if own < least:
                best, least = effects, own
        fitted = centre + self._basis @ best
        shares = self._basis.mean(axis=0)
        for part in _parts(self._knots):
            best[part] -= shares[part] @ best[part]
        return float(fitted.mean()), best, fitted


def _fit_feature(smoother: _Smoother, values: Floats) -> tuple[float, Floats, float, Floats]:
    """Return the mean of (n,) values and the knots' (m,) effects on it, then their spread and the effects on its log.

    Each round weights the rows as Student's t does, by their errors in the round before. So outliers count little,
    and the level is fitted most closely where the spread is least.
    """
    low, high = np.quantile(values, [0.05, 0.95])
    targets = values.clip(2 * low - high, 2 * high - low)  # The first round has no weights to guard it.
    weights = np.ones(len(values))
    for _ in range(ROUNDS):
        mean, levels, fitted = smoother.fit(targets, weights)
        sizes = np.abs(values - fitted)
        largest = np.quantile(sizes, 0.95) or sizes.max() or 1
        floor = LEAST_SPREAD_SHARE * np.minimum(sizes, largest).mean() + 1e-12 * np.abs(fitted).max()
        log_mean, log_spreads, logs = smoother.fit(np.log(sizes + floor), np.ones(len(values)))
        # A Gaussian error's standard deviation is about 1.5 times the geometric mean of these sizes.
        spreads = 1.5 * np.exp(logs)
        weights = 1 / (DEGREES + (sizes / spreads) ** 2) / (spreads / spreads.mean()) ** 2
        targets = values
    return mean, levels, 1.5 * float(np.exp(log_mean)), log_spreads
