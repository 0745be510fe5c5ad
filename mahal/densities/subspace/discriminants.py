"""Find which of several means each row is nearest to, when all share one subspace."""

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.discriminants import Discriminants
from mahal.densities.subspace.subspace import Subspace


class SubspaceDiscriminants(Discriminants):
    """The covariance is that of the components plus unit noise, which the Woodbury identity inverts."""

    def __init__(self, means: Floats, subspace: Subspace) -> None:
        super().__init__(means, subspace.scale)
        self._factors = subspace.loadings.T * np.sqrt(np.maximum(subspace.variances - 1, 0))
        self._gram = self._factors.T @ self._factors
        self._along, self._squares = self._means @ self._factors, np.vecdot(self._means, self._means)

    def _linear(self, gaps: Indices, rows: Floats) -> Floats:
        lost, unseen = self._factors[gaps], self._means[:, gaps]
        along, squares = self._along - unseen @ lost, self._squares - np.vecdot(unseen, unseen)
        # The second term keeps rounding from making the matrix singular.
        inner = np.eye(len(self._gram)) + self._gram * (1 + 1e-12) - lost.T @ lost
        moves = np.linalg.solve(inner, along.T)
        halves = (squares - np.vecdot(along, moves.T)) / 2
        return np.asarray(rows @ self._means.T - rows @ self._factors @ moves - halves)
