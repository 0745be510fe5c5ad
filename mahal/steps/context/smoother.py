"""Fit several features at once to one basis of knots, by penalised least squares with weights of their own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mahal.arrays import EPSILON, Floats
from mahal.steps.context.regression import Knots

# The weights of the penalty on bending to choose from, in rows. The last gives straight lines.
STIFFNESSES = np.array([0.01, 1, 100, 1e4, 1e7])
# It settles which of the columns of context carries the constant.
RIDGE = 1e-6


class Curves(NamedTuple):
    """Holds the (k,) `constants` of k features, the (k, m) `effects` of the knots, and the (k, n) `fitted` values."""

    constants: Floats
    effects: Floats
    fitted: Floats


class Basis:
    """Holds the (n, m) `weights` of the `knots` of all columns of context in n rows."""

    def __init__(self, weights: Floats, knots: Sequence[Knots]) -> None:
        self.weights = weights
        stops = np.cumsum([len(each.values) for each in knots]).tolist()
        self.parts = list(map(slice, [0, *stops], stops))
        self._rows_near = [np.flatnonzero(of_knot) for of_knot in weights.T]

        m = weights.shape[1]
        bending = np.zeros((m, m))
        for own, part in zip(knots, self.parts, strict=True):
            bending[part, part] = _bending(own)
        stiffnesses = STIFFNESSES if bending.any() else STIFFNESSES[:1]
        self.penalties = np.multiply.outer(stiffnesses, bending) + RIDGE * np.eye(m)

    def gram_matrices(self, row_weights: Floats) -> Floats:
        """Return the (k, m, m) products of the knots' weights, under k sets of (n,) weights of the rows."""
        m = self.weights.shape[1]
        grams = np.empty((len(row_weights), m, m))
        for knot, rows in enumerate(self._rows_near):
            near = self.weights[rows]
            grams[:, knot] = (row_weights[:, rows] * near[:, knot]) @ near
        return grams


class Smoother:
    """Fits k features to a basis, with (k, n) weights of the rows, which are 0 where a cell does not count."""

    def __init__(self, basis: Basis, row_weights: Floats) -> None:
        self._basis = basis
        self._counts = np.count_nonzero(row_weights, axis=1)
        self._weights = row_weights * (self._counts / row_weights.sum(axis=1))[:, None]
        self._grams = basis.gram_matrices(self._weights)
        self._inverses = np.linalg.inv(self._grams + basis.penalties[:, None])
        self._n_parameters = np.einsum("skij,kij->sk", self._inverses, self._grams)

    def fit(self, values: Floats) -> Curves:
        """Fit (k, n) finite values. Schwarz's criterion (BIC) chooses each one's stiffness, or no effect at all."""
        constants = np.vecdot(self._weights, values) / self._counts
        centred = values - constants[:, None]
        weighted = self._weights * centred
        total_squares = np.vecdot(weighted, centred)
        right_sides = weighted @ self._basis.weights

        candidates = self._inverses @ right_sides[..., None]
        explained = np.vecdot(candidates[..., 0], 2 * right_sides - (self._grams @ candidates)[..., 0])
        squares = np.maximum(total_squares - explained, EPSILON * total_squares)
        criteria = self._criterion(squares, self._n_parameters)
        effects = candidates[criteria.argmin(axis=0), np.arange(len(values)), :, 0]
        effects[self._criterion(total_squares, 1) <= criteria.min(axis=0)] = 0
        return Curves(constants, effects, constants[:, None] + effects @ self._basis.weights.T)

    def _criterion(self, squares: Floats, n_parameters: Floats | int) -> Floats:
        return np.asarray(self._counts * np.log(squares + 1e-300) + n_parameters * np.log(self._counts))


def _bending(knots: Knots) -> Floats:
    """Return the (m, m) penalty on each change of slope between m knots, which is 0 for a straight line."""
    m = len(knots.values)
    if knots.are_labels or m <= 2:
        return np.zeros((m, m))
    widths = np.diff(knots.values)
    slopes = np.diff(np.eye(m), axis=0) / widths[:, None]
    bends = np.diff(slopes, axis=0) * np.minimum(widths[1:], widths[:-1])[:, None]
    return np.asarray(bends.T @ bends)
