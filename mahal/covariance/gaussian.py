"""A mean and covariance, factored for measuring distances in every direction."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from mahal.arrays import EPSILON, FEWEST_BLOCK_ROWS, Floats, Mask, blocks, column_squares, deviations, project
from mahal.covariance.moments import Moments, is_constant
from mahal.covariance.relations import ROUNDING, Relations
from mahal.covariance.rounding import rounding_of_constants

# Below this, an eigenvalue of a correlation matrix is the rounding noise of an exact relation.
FLAT_VARIANCE = 1e-12
# From this width on, a Cholesky factor is tried first. At 500 columns it takes a fifth of the eigenvectors' time.
FEWEST_CHOLESKY_COLUMNS = 64
# It is used if it shows every eigenvalue to be above this, so that there is no doubt about the rank.
CLEAR_VARIANCE = 1e-8
# A triangle is multiplied in this many bands of rows, which leaves out three quarters of its zeros.
BANDS = 4


class _Spectrum(NamedTuple):
    variances: Floats
    axes: Floats
    flat_directions: Floats


class Gaussian:
    """`whitener`, (rank, p), whitens the directions that vary, and `relations` watch the others.

    `axes` whiten them too, along the eigenvectors of the correlation matrix, which are found only when needed.
    """

    def __init__(self, mean: Floats, covariance: Floats) -> None:
        self.mean, self.covariance = mean, covariance
        spread = np.sqrt(covariance.diagonal())
        self.constant: Mask = is_constant(mean, covariance)
        self.scale: Floats = spread
        if self.constant.any():
            self.scale = np.where(self.constant, rounding_of_constants(mean) / ROUNDING, spread)
        self._inverse_scale: Floats = ~self.constant / self.scale
        factor = _inverse_factor(self._varying_correlation()) if len(mean) >= FEWEST_CHOLESKY_COLUMNS else None
        self._is_triangular = factor is not None
        self.whitener: Floats = self.axes if factor is None else factor * self._inverse_scale
        self.rank = len(self.whitener)
        self.is_full_rank = self.rank == len(mean)

    @classmethod
    def of(cls, moments: Moments) -> Self:
        return cls(moments.mean, moments.covariance)

    @property
    def axes(self) -> Floats:
        return self._spectrum.axes

    @property
    def variances(self) -> Floats:
        """Along the `axes`, widest first."""
        return self._spectrum.variances[: self.rank]

    @property
    def least_variance(self) -> float:
        return float(self._eigenvalues[-1])

    @cached_property
    def relations(self) -> Relations:
        directions = np.empty((0, self.rank)) if self.is_full_rank else self._spectrum.flat_directions
        return Relations(directions, self.mean, self.scale, self.constant)

    @property
    def condition_number(self) -> float:
        """Of the correlation matrix, over the directions that vary."""
        return float(self._eigenvalues[0] / self._eigenvalues[self.rank - 1]) if self.rank else 1.0

    @cached_property
    def log_determinant(self) -> float:
        """Of a covariance of full rank."""
        if self._is_triangular:
            return float(-2 * np.log(self.whitener.diagonal()).sum())
        return float(np.log(self.variances).sum() + 2 * np.log(self.scale).sum())

    @cached_property
    def correlation(self) -> Floats:
        return self.covariance / self.scale / self.scale[:, None]

    @cached_property
    def free_precision(self) -> Floats:
        """The inverse of the correlation matrix, over the directions that vary."""
        axes = self.whitener * self.scale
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

    def whitened(self, centred: Floats) -> Floats:
        """The `whitener` times a (p, n) array."""
        if not self._is_triangular:
            return self.whitener @ centred
        product = np.empty(centred.shape)
        for start, stop in pairwise(self.rank * band // BANDS for band in range(BANDS + 1)):
            np.matmul(self.whitener[start:stop, :stop], centred[:stop], out=product[start:stop])
        return product

    def squared_lengths(self, centred: Floats) -> Floats:
        """The squared distance of each column of a (p, n) array of deviations from the mean."""
        squares = column_squares(self.whitened(centred))
        return squares if self.is_full_rank else squares + self.relations.squared_breaks(centred)

    def squared_distances_within(self, rows: Floats) -> Floats:
        """Over the directions that vary, whether or not the rows keep the relations."""
        return self.squared_distances(rows) if self.is_full_rank else column_squares(self.whiten(rows).T)

    def breaks_relation(self, rows: Floats) -> Mask:
        if self.is_full_rank:
            return np.zeros(len(rows), bool)
        return np.asarray(self.relations.squared_breaks(deviations(rows, self.mean)) != 0)

    def _varying_correlation(self) -> Floats:
        """With zeros for the constants."""
        return self.covariance * self._inverse_scale * self._inverse_scale[:, None]

    @cached_property
    def _spectrum(self) -> _Spectrum:
        variances, vectors = np.linalg.eigh(self._varying_correlation())
        variances, directions = variances[::-1], vectors.T[::-1]
        rank = np.count_nonzero(variances > max(FLAT_VARIANCE, 20 * EPSILON * variances[0]))
        axes = directions[:rank] / np.sqrt(variances[:rank])[:, None] * self._inverse_scale
        return _Spectrum(variances, axes, directions[rank:].copy())

    @cached_property
    def _eigenvalues(self) -> Floats:
        """Without their vectors, they take half the time."""
        if self._is_triangular:
            return np.asarray(np.linalg.eigvalsh(self._varying_correlation())[::-1])
        return self._spectrum.variances


def _inverse_factor(correlation: Floats) -> Floats | None:
    """The sum of its squares is that of the eigenvalues' reciprocals."""
    try:
        inverse: Floats = dtrtri(np.linalg.cholesky(correlation).T)[0].T
    except np.linalg.LinAlgError:
        return None
    return inverse if np.vdot(inverse, inverse) < 1 / CLEAR_VARIANCE else None
