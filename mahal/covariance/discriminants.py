"""Which of several means each row is nearest to. Under one covariance, that is a linear function of the row."""

from abc import ABC, abstractmethod

import numpy as np

from mahal.arrays import Floats, Indices, blocks
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.gaussian import Gaussian
from mahal.densities.subspace.subspace import Subspace


class Discriminants(ABC):
    """Rows and means are measured from the middle of the means, in units of `scale`."""

    def __init__(self, means: Floats, scale: Floats) -> None:
        self._centre, self._scale = np.median(means, axis=0), scale
        self._means = ((means - self._centre) / scale).clip(-FARTHEST_CELL, FARTHEST_CELL)

    @abstractmethod
    def _linear(self, gaps: Indices, rows: Floats) -> Floats:
        """(n, k): minus half the squared distances, but for a term that all means share. The rows are 0 at the gaps."""

    @np.errstate(over="ignore", invalid="ignore")
    def nearest(self, rows: Floats) -> Indices:
        nearest = np.full(len(rows), -1)
        for block in blocks(rows):
            offsets = rows[block] - self._centre
            offsets *= 1 / self._scale
            if np.vdot(offsets, offsets) < FARTHEST_CELL**2:
                nearest[block] = self._linear(np.empty(0, np.intp), offsets).argmax(axis=1)
                continue
            is_gap, patterns = np.isnan(offsets), dict[bytes, list[int]]()
            offsets = np.where(is_gap, 0, offsets.clip(-FARTHEST_CELL, FARTHEST_CELL))
            for row in np.flatnonzero(~is_gap.all(axis=1)).tolist():
                patterns.setdefault(is_gap[row].tobytes(), []).append(row)
            for alike in patterns.values():
                nearest[block][alike] = self._linear(np.flatnonzero(is_gap[alike[0]]), offsets[alike]).argmax(axis=1)
        return nearest


class UnderGaussian(Discriminants):
    def __init__(self, means: Floats, gaussian: Gaussian) -> None:
        super().__init__(means, gaussian.scale)
        self._precision = gaussian.precision
        self._weights = self._means @ self._precision
        self._halves = np.vecdot(self._weights, self._means) / 2

    def _linear(self, gaps: Indices, rows: Floats) -> Floats:
        scores = rows @ self._weights.T - self._halves
        if len(gaps):  # For each mean, the gaps take the values that bring the row nearest.
            pulls = self._weights[:, gaps]
            moves = np.linalg.solve(self._precision[np.ix_(gaps, gaps)], pulls.T)
            scores += np.vecdot(pulls, moves.T) / 2 - rows @ self._precision[gaps].T @ moves
        return np.asarray(scores)


class UnderSubspace(Discriminants):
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
