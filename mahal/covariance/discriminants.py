"""Find which of several means each row is nearest to. Under one covariance, that is a linear function of the row."""

from abc import ABC, abstractmethod

import numpy as np

from mahal.arrays import Floats, Indices, blocks
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.gaussian import Gaussian


class Discriminants(ABC):
    """Finds the nearest of (k, p) means by linear discriminants.

    Rows and means are measured from the middle of the means, in units of `scale`.
    """

    def __init__(self, means: Floats, scale: Floats) -> None:
        self._centre = np.median(means, axis=0)
        self._scale = scale
        self._means = ((means - self._centre) / scale).clip(-FARTHEST_CELL, FARTHEST_CELL)

    @abstractmethod
    def _linear(self, gaps: Indices, rows: Floats) -> Floats:
        """Return minus half the (n, k) squared distances, but for a term that all k means share.

        The (n, p) rows all miss the columns `gaps`, and are 0 there.
        """

    @np.errstate(over="ignore", invalid="ignore")
    def nearest(self, rows: Floats) -> Indices:
        """Return the position of the nearest mean for each of (n, p) rows, or -1 for a row with no cells."""
        nearest = np.full(len(rows), -1)
        for block in blocks(rows):
            offsets = rows[block] - self._centre
            offsets *= 1 / self._scale
            if np.vdot(offsets, offsets) < FARTHEST_CELL**2:  # No cell is missing or huge.
                nearest[block] = self._linear(np.empty(0, np.intp), offsets).argmax(axis=1)
                continue
            is_gap = np.isnan(offsets)
            offsets = np.where(is_gap, 0, offsets.clip(-FARTHEST_CELL, FARTHEST_CELL))
            patterns: dict[bytes, list[int]] = {}
            for row in np.flatnonzero(~is_gap.all(axis=1)).tolist():
                patterns.setdefault(is_gap[row].tobytes(), []).append(row)
            for alike in patterns.values():
                gaps = np.flatnonzero(is_gap[alike[0]])
                nearest[block][alike] = self._linear(gaps, offsets[alike]).argmax(axis=1)
        return nearest


class GaussianDiscriminants(Discriminants):
    """Finds the nearest mean m under a Gaussian's precision P, as that with the largest x'Pm - m'Pm / 2."""

    def __init__(self, means: Floats, gaussian: Gaussian) -> None:
        super().__init__(means, gaussian.scale)
        self._precision = gaussian.precision
        self._weights = self._means @ self._precision
        self._half_squares = np.vecdot(self._weights, self._means) / 2

    def _linear(self, gaps: Indices, rows: Floats) -> Floats:
        scores = rows @ self._weights.T - self._half_squares
        if len(gaps):  # For each mean, the gaps take the values that bring the row nearest.
            gap_weights = self._weights[:, gaps]
            gap_values = np.linalg.solve(self._precision[np.ix_(gaps, gaps)], gap_weights.T)
            scores += np.vecdot(gap_weights, gap_values.T) / 2 - rows @ self._precision[gaps].T @ gap_values
        return np.asarray(scores)
