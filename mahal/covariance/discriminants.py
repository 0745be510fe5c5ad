"""Find which of several means each row is nearest to. Under one covariance, that is a linear function of the row."""

from abc import ABC, abstractmethod

import numpy as np

from mahal.arrays import Floats, Indices, blocks
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.gaussian import Gaussian


class Discriminants(ABC):
    """Rows and means are measured from the middle of the means, in units of `scale`."""

    def __init__(self, means: Floats, scale: Floats) -> None:
        self._centre, self._scale = np.median(means, axis=0), scale
        self._means = ((means - self._centre) / scale).clip(-FARTHEST_CELL, FARTHEST_CELL)

    @abstractmethod
    def _linear(self, gaps: Indices, rows: Floats) -> Floats:
        """Return minus half the (n, k) squared distances, but for a term that all k means share.

        The (n, p) rows all miss the columns `gaps`, and are 0 there.
        """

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
