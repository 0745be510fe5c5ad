"""A mean and covariance, factored for measuring distances in every direction."""

from functools import cached_property
from typing import Self

import numpy as np

from mahal.arrays import EPSILON, FEWEST_BLOCK_ROWS, Floats, Mask, blocks, column_squares, deviations, project
from mahal.covariance.moments import Moments, is_constant
from mahal.covariance.relations import ROUNDING, Relations
from mahal.covariance.rounding import rounding_of_constants

# Below this, an eigenvalue of a correlation matrix is the rounding noise of an exact relation.
FLAT_VARIANCE = 1e-12


class Gaussian:
    """`axes`, (rank, p), whiten the directions that vary, and `relations` watch the others."""

    def __init__(self, mean: Floats, covariance: Floats) -> None:
        self.mean, self.covariance = mean, covariance
        spread = np.sqrt(covariance.diagonal())
        self.constant: Mask = is_constant(mean, covariance)
        self.scale: Floats = spread
        if self.constant.any():
            self.scale = np.where(self.constant, rounding_of_constants(mean) / ROUNDING, spread)
        inverse_scale = ~self.constant / self.scale
        variances, vectors = np.linalg.eigh(covariance * inverse_scale * inverse_scale[:, None])
        variances, directions = variances[::-1], vectors.T[::-1]
        self.rank = int(np.count_nonzero(variances > max(FLAT_VARIANCE, 20 * EPSILON * variances[0])))
        self.is_full_rank = self.rank == len(mean)
        self.least_variance = float(variances[-1])
        self.variances: Floats = variances[: self.rank]
        self.axes: Floats = directions[: self.rank] / np.sqrt(self.variances)[:, None] * inverse_scale
        self._flat_directions = directions[self.rank :].copy()

    @classmethod
    def of(cls, moments: Moments) -> Self:
        return cls(moments.mean, moments.covariance)

    @cached_property
    def relations(self) -> Relations:
        return Relations(self._flat_directions, self.mean, self.scale, self.constant)

    @property
    def condition_number(self) -> float:
        """Of the correlation matrix, over the directions that vary."""
        return float(self.variances[0] / self.variances[-1]) if self.rank else 1.0

    @cached_property
    def correlation(self) -> Floats:
        return self.covariance / self.scale / self.scale[:, None]

    @cached_property
    def free_precision(self) -> Floats:
        """The inverse of the correlation matrix, over the directions that vary."""
        axes = self.axes * self.scale
        return axes.T @ axes

    @cached_property
    def precision(self) -> Floats:
        """The same, with the relations held stiff."""
        if self.is_full_rank:
            return self.free_precision
        return self.free_precision + self.relations.projection / Relations.VARIANCE

    def whiten(self, rows: Floats) -> Floats:
        """(n, rank) coordinates in which this Gaussian is standard."""
        return project(rows, self.mean, self.axes)

    def squared_distances(self, rows: Floats) -> Floats:
        """Sums of squares, one for each row. A row with a cell that is not finite gets NaN or infinity."""
        if len(rows) <= FEWEST_BLOCK_ROWS:
            return self.squared_lengths(deviations(rows, self.mean))
        squares = np.empty(len(rows))
        for block in blocks(rows):
            squares[block] = self.squared_lengths(deviations(rows[block], self.mean))
        return squares

    def squared_lengths(self, centred: Floats) -> Floats:
        """The squared distance of each column of a (p, n) array of deviations from the mean."""
        squares = column_squares(self.axes @ centred)
        return squares if self.is_full_rank else squares + self.relations.squared_breaks(centred)

    def squared_distances_within(self, rows: Floats) -> Floats:
        """Over the directions that vary, whether or not the rows keep the relations."""
        return self.squared_distances(rows) if self.is_full_rank else column_squares(self.whiten(rows).T)

    def breaks_relation(self, rows: Floats) -> Mask:
        if self.is_full_rank:
            return np.zeros(len(rows), bool)
        return np.asarray(self.relations.squared_breaks(deviations(rows, self.mean)) != 0)
