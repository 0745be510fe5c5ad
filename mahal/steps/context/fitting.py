"""Fit each feature's level and spread to the context, as penalised linear splines (Eilers and Marx 1996)."""

from collections.abc import Sequence

import numpy as np

from mahal.arrays import Floats, Mask, scattered
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.modes import DEGREES
from mahal.steps.context.regression import Knots, Regression, Term
from mahal.steps.context.smoother import Basis, Curves, Smoother

# Work budgets: the rows that count, the knots of a column of numbers, and the rounds of reweighting.
MOST_ROWS, MOST_KNOTS, ROUNDS = 10_000, 25, 4
# Features are fitted together, which shares the work on the knots, while their rows and matrices have so many cells.
CELLS_AT_ONCE = 150_000
# A knot needs so many rows, and a label so many, or its rows would predict themselves.
ROWS_PER_KNOT, ROWS_PER_LABEL = 20, 5
# The outer knots leave out this share of the rows, so that a wild cell of context stretches no range.
OUTER_SHARE = 0.002
# No spread is under this share of the mean error, as a solar plant's would be at night.
LEAST_SPREAD_SHARE = 0.1
# A Gaussian error's standard deviation is about this many times the geometric mean of its sizes.
SPREAD_PER_SIZE = 1.5


def fit_regression(rows: Floats, context: Floats, is_label: Sequence[bool]) -> Regression:
    """Fit the features of (n, p) rows to their (n, q) context. Both may have gaps, and the rows outliers."""
    sample = scattered(len(rows), MOST_ROWS)
    rows, context = rows[sample], context[sample]
    knots = [_knots(cells, are_labels) for cells, are_labels in zip(context.T, is_label, strict=True)]
    weights, is_known = _knot_weights(knots, context)
    basis = Basis(weights[is_known], knots)
    columns = np.ascontiguousarray(rows[is_known].T)
    columns[np.abs(columns) >= FARTHEST_CELL] = np.nan
    is_frequent = np.count_nonzero(~np.isnan(columns), axis=1) >= ROWS_PER_KNOT
    varies = np.fmin.reduce(columns, axis=1, initial=np.nan) < np.fmax.reduce(columns, axis=1, initial=np.nan)
    fittable = np.flatnonzero(is_frequent & varies)

    p = len(columns)
    means, spreads = np.zeros(p), np.ones(p)
    levels, log_spreads = np.zeros((2, weights.shape[1], p))
    n_at_once = max(CELLS_AT_ONCE // (len(basis.weights) + basis.penalties.size), 1)
    for start in range(0, len(fittable), n_at_once):
        own = fittable[start : start + n_at_once]
        means[own], levels[:, own], spreads[own], log_spreads[:, own] = _fit_features(basis, columns[own])

    terms = []
    for own_knots, part in zip(knots, basis.parts, strict=True):
        effects = basis.weights[:, part] @ levels[part] if is_known.any() else np.zeros((1, p))
        terms.append(Term(own_knots, levels[part], log_spreads[part], effects.std(axis=0)))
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


def _knot_weights(knots: Sequence[Knots], context: Floats) -> tuple[Floats, Mask]:
    """Return the (n, m) weights of all knots in n rows, and the (n,) mask of those whose whole context has a place.

    A column that most rows lack costs no row its place, and has its average weights there.
    """
    by_column = []
    is_known = np.ones(len(context), bool)
    for own, cells in zip(knots, context.T, strict=True):
        place = own.place(cells)
        weights = place.interpolate(np.eye(len(own.values)))
        has_place = place.is_known & (place.excess == 0)
        if len(own.values) > 1 and has_place.mean() > 0.5:
            is_known &= has_place
        elif has_place.any():
            weights[~has_place] = weights[has_place].mean(axis=0)
        by_column.append(weights)
    return np.hstack(by_column), is_known


def _fit_features(basis: Basis, columns: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the (k,) means of (k, n) columns with gaps and the knots' (m, k) effects, then the same for their spreads.

    Each round weights the rows as Student's t does, by their errors in the round before. So outliers count little,
    and the level is fitted most closely where the spread is least. The effects on a spread are those on its logarithm.
    """
    is_used = ~np.isnan(columns)
    shares = is_used / np.count_nonzero(is_used, axis=1, keepdims=True)
    low, high = _quantiles(columns, is_used, [0.05, 0.95])
    values = np.where(is_used, columns, low)
    unweighted = Smoother(basis, shares)

    # The first round has no weights to guard it.
    levels = unweighted.fit(values.clip(2 * low - high, 2 * high - low))
    for rounds_left in reversed(range(ROUNDS)):
        sizes = np.abs(values - levels.fitted)
        log_sizes = unweighted.fit(np.log(sizes + _least_sizes(sizes, is_used, levels)))
        if rounds_left:
            spreads = SPREAD_PER_SIZE * np.exp(log_sizes.fitted)
            usual = np.vecdot(shares, spreads)[:, None]
            weights = is_used / (DEGREES * (spreads / usual) ** 2 + (sizes / usual) ** 2)
            levels = Smoother(basis, weights).fit(values)

    knot_shares = shares @ basis.weights
    means, level_effects = _centred(levels, knot_shares, basis.parts)
    log_means, spread_effects = _centred(log_sizes, knot_shares, basis.parts)
    return means, level_effects, SPREAD_PER_SIZE * np.exp(log_means), spread_effects


def _least_sizes(sizes: Floats, is_used: Mask, levels: Curves) -> Floats:
    """Return the (k, 1) floors for the (k, n) sizes of the errors that these levels leave."""
    high, largest = _quantiles(sizes, is_used, [0.95, 1])
    capped = np.minimum(sizes, np.where(high > 0, high, largest))
    mean_sizes = np.vecdot(capped, is_used) / np.count_nonzero(is_used, axis=1)
    rounding = 1e-12 * np.abs(levels.fitted).max(axis=1)
    return np.asarray(LEAST_SPREAD_SHARE * mean_sizes + rounding)[:, None]


def _quantiles(values: Floats, is_used: Mask, shares: list[float]) -> Floats:
    """Return the (s, k, 1) quantiles at s shares of the used ones among (k, n) values."""
    ordered = np.where(is_used, values, np.inf)
    ordered.sort()
    ranks = np.outer(np.count_nonzero(is_used, axis=1) - 1, shares).round().astype(np.intp)
    return np.take_along_axis(ordered, ranks, axis=1).T[..., None]


def _centred(curves: Curves, knot_shares: Floats, parts: list[slice]) -> tuple[Floats, Floats]:
    """Return the (k,) means of curves and the (m, k) effects about them, given the knots' (k, m) mean weights."""
    means = curves.constants + np.vecdot(knot_shares, curves.effects)
    effects = curves.effects.copy()
    for part in parts:
        effects[:, part] -= np.vecdot(knot_shares[:, part], effects[:, part])[:, None]
    return means, effects.T
