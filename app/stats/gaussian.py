"""A mean and covariance, factored for measuring distances in every direction."""

from functools import cached_property
from typing import Self

import numpy as np

from app.stats.arrays import EPSILON, FEWEST_BLOCK_ROWS, Floats, Mask, blocks, column_squares, deviations, project
from app.stats.moments import Moments, is_constant
from app.stats.rounding import rounding_of_cells, rounding_of_constants

# Below this, an eigenvalue of a correlation matrix is the rounding noise of an exact relation.
FLAT_VARIANCE = 1e-12
# A row may miss a relation by this many standard deviations and still count as keeping it.
ROUNDING = 1e-4
# Or by this many, when its cells have so few digits that they could be the cause.
COARSE_ROUNDING = 4e-3
# Relations enter the precision matrix as directions with this standard deviation: stiff, yet solvable.
RELATION_SPREAD = 1e-5
# The distance of a row that breaks a relation starts here, far past any cutoff.
BREAK_DISTANCE = 1e4


class Gaussian:
    """`axes` (rank, p) whitens the directions that vary; `relations` (p − rank, p) watches the others."""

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
        self.least_variance = float(variances[-1])
        self.variances: Floats = variances[: self.rank]
        self.axes: Floats = directions[: self.rank] / np.sqrt(self.variances)[:, None] * inverse_scale
        flat = directions[self.rank :]
        self.relations: Floats = np.where(np.abs(flat) > 1e-6, flat, 0) / (self.scale * RELATION_SPREAD)

    @classmethod
    def of(cls, moments: Moments) -> Self:
        return cls(moments.mean, moments.covariance)

    @property
    def is_full_rank(self) -> bool:
        return self.rank == len(self.mean)

    @property
    def related(self) -> Mask:
        """The varying columns that take part in an exact relation."""
        involved: Mask = np.abs(self.relations * self.scale * RELATION_SPREAD).max(axis=0, initial=0) > ROUNDING
        return involved & ~self.constant

    @property
    def condition_number(self) -> float:
        """Of the correlation matrix, over the directions that vary."""
        return float(self.variances[0] / self.variances[-1]) if self.rank else 1.0

    @cached_property
    def precision(self) -> Floats:
        """The inverse covariance of the columns divided by `scale`, with the relations held stiff."""
        return self.free_precision if self.is_full_rank else self.free_precision + self.relation_precision

    @cached_property
    def free_precision(self) -> Floats:
        axes = self.axes * self.scale
        return axes.T @ axes

    @cached_property
    def correlation(self) -> Floats:
        return self.covariance / self.scale / self.scale[:, None]

    @cached_property
    def relation_precision(self) -> Floats:
        relations = self.relations * self.scale
        return relations.T @ relations

    def whiten(self, rows: Floats) -> Floats:
        """(n, rank) coordinates in which this Gaussian is standard."""
        return project(rows, self.mean, self.axes)

    def squared_distances(self, rows: Floats, *, watch_relations: bool = True) -> Floats:
        """Sums of squares, one for each row. A row with a cell that is not finite gets NaN or infinity."""
        if len(rows) <= FEWEST_BLOCK_ROWS and watch_relations:
            return self.squared_lengths(deviations(rows, self.mean))
        squares = np.empty(len(rows))
        for block in blocks(rows):
            centred = deviations(rows[block], self.mean)
            squares[block] = self.squared_lengths(centred) if watch_relations else column_squares(self.axes @ centred)
        return squares

    def squared_lengths(self, centred: Floats) -> Floats:
        """The squared distance of each column of a (p, n) array of deviations from the mean."""
        squares = column_squares(self.axes @ centred)
        return squares if self.is_full_rank else squares + self.squared_breaks(centred)

    def squared_breaks(self, centred: Floats) -> Floats:
        """What broken relations add to the squared distance of each column of a (p, n) array."""
        excess = column_squares(self.relations @ centred) * (RELATION_SPREAD / ROUNDING) ** 2
        if len(slight := np.flatnonzero((excess > 1) & (excess <= (COARSE_ROUNDING / ROUNDING) ** 2))):
            excess[slight[self._is_rounding(centred[:, slight])]] = 0
        return np.where(excess <= 1, 0, excess * BREAK_DISTANCE**2)

    def _is_rounding(self, centred: Floats) -> Mask:
        """Whether each row's miss is no more than the rounding of its own cells could cause."""
        mean, misses = self.mean[self.related, None], self.relations @ centred
        cells = centred[self.related] + mean
        errors = rounding_of_cells(cells, 8 * EPSILON * (np.abs(cells) + np.abs(mean)))
        allowed = np.abs(self.relations[:, self.related]) @ errors + ROUNDING / RELATION_SPREAD
        return np.asarray((np.abs(misses) <= allowed).all(axis=0))
