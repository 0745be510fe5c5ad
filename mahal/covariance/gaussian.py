"""Factor a mean and covariance, so that distances can be measured even if the covariance is singular."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import EPSILON, FEWEST_BLOCK_ROWS, Floats, Mask, blocks, column_squares, deviations, project
from mahal.covariance.moments import Moments, is_constant
from mahal.covariance.relations import ROUNDING, Relations
from mahal.covariance.rounding import rounding_of_constants
from mahal.covariance.triangular import FEWEST_WIDE_COLUMNS, inverse_factor, lower_product

# Below this, an eigenvalue of a correlation matrix is the rounding noise of an exact relation.
FLAT_VARIANCE = 1e-12
# A wide table is whitened by its Cholesky factor, which at 500 columns takes a fifth of the eigenvectors' time.
# That must show every eigenvalue to be above this, so that there is no doubt about the rank.
CLEAR_VARIANCE = 1e-8


class _Spectrum(NamedTuple):
    """Holds a correlation matrix's (p,) eigenvalues, (rank, p) whitening axes and (p − rank, p) null space."""

    variances: Floats
    axes: Floats
    flat_directions: Floats


class Gaussian:
    """Measures Mahalanobis distances from a (p,) mean under a (p, p) covariance of any rank.

    `whitener`, (rank, p), maps deviations from the mean to uncorrelated coordinates of unit variance. `relations`
    checks the other directions, in which nothing varies. `constant`, (p,), marks the columns that do not vary, and
    `scale`, (p,), has the standard deviations, with a tiny positive stand-in for each constant.
    """

    def __init__(self, mean: Floats, covariance: Floats) -> None:
        self.mean, self.covariance = mean, covariance
        spread = np.sqrt(covariance.diagonal())
        self.constant: Mask = is_constant(mean, covariance)
        self.scale: Floats = spread
        if self.constant.any():
            self.scale = np.where(self.constant, rounding_of_constants(mean) / ROUNDING, spread)
        self._inverse_scale: Floats = ~self.constant / self.scale
        factor = _clear_factor(self._varying_correlation()) if len(mean) >= FEWEST_WIDE_COLUMNS else None
        self._is_triangular = factor is not None
        self.whitener: Floats = self.axes if factor is None else factor * self._inverse_scale
        self.rank = len(self.whitener)
        self.is_full_rank = self.rank == len(mean)

    @classmethod
    def of(cls, moments: Moments) -> Self:
        return cls(moments.mean, moments.covariance)

    @property
    def axes(self) -> Floats:
        """Return the (rank, p) whitener along the correlation matrix's eigenvectors, which are found on first use."""
        return self._spectrum.axes

    @property
    def variances(self) -> Floats:
        """Return the (rank,) eigenvalues of the correlation matrix that belong to the `axes`, largest first."""
        return self._spectrum.variances[: self.rank]

    @property
    def least_variance(self) -> float:
        """Return the correlation matrix's smallest eigenvalue, which rounding can make negative."""
        return float(self._eigenvalues[-1])

    @cached_property
    def relations(self) -> Relations:
        """Return the constants and exact linear relations. At full rank there are none."""
        directions = np.empty((0, self.rank)) if self.is_full_rank else self._spectrum.flat_directions
        return Relations(directions, self.mean, self.scale, self.constant)

    @property
    def condition_number(self) -> float:
        """Return the condition number of the correlation matrix, over the directions that vary."""
        return float(self._eigenvalues[0] / self._eigenvalues[self.rank - 1]) if self.rank else 1.0

    @cached_property
    def log_determinant(self) -> float:
        """Return the log-determinant of the covariance, which must have full rank."""
        if self._is_triangular:
            return float(-2 * np.log(self.whitener.diagonal()).sum())
        return float(np.log(self.variances).sum() + 2 * np.log(self.scale).sum())

    @cached_property
    def correlation(self) -> Floats:
        return self.covariance / self.scale / self.scale[:, None]

    @cached_property
    def free_precision(self) -> Floats:
        """Return the (p, p) inverse of the correlation matrix, over the directions that vary."""
        axes = self.whitener * self.scale
        return axes.T @ axes

    @cached_property
    def precision(self) -> Floats:
        """Return the (p, p) inverse of the correlation matrix, with a tiny variance across each exact relation."""
        if self.is_full_rank:
            return self.free_precision
        return self.free_precision + self.relations.projection / Relations.VARIANCE

    def whiten(self, rows: Floats) -> Floats:
        """Return the (n, rank) coordinates of (n, p) rows in which this Gaussian is standard."""
        return project(rows, self.mean, self.axes)

    def squared_distances(self, rows: Floats) -> Floats:
        """Return the (n,) squared distances of (n, p) rows. A cell that is not finite gives NaN or infinity."""
        if len(rows) <= FEWEST_BLOCK_ROWS:
            return self.squared_lengths(deviations(rows, self.mean))
        squares = np.empty(len(rows))
        for block in blocks(rows):
            squares[block] = self.squared_lengths(deviations(rows[block], self.mean))
        return squares

    def whitened(self, centred: Floats) -> Floats:
        """Multiply (p, n) deviations from the mean by the `whitener`, which gives (rank, n)."""
        return lower_product(self.whitener, centred) if self._is_triangular else self.whitener @ centred

    def squared_lengths(self, centred: Floats) -> Floats:
        """Return the squared distance of each column of a (p, n) array of deviations from the mean."""
        squares = column_squares(self.whitened(centred))
        return squares if self.is_full_rank else squares + self.relations.squared_breaks(centred)

    def squared_distances_within(self, rows: Floats) -> Floats:
        """Return the (n,) squared distances over the directions that vary, ignoring any broken relation."""
        return self.squared_distances(rows) if self.is_full_rank else column_squares(self.whiten(rows).T)

    def breaks_relation(self, rows: Floats) -> Mask:
        """Mark which of the (n, p) rows depart from a constant or from an exact relation."""
        if self.is_full_rank:
            return np.zeros(len(rows), bool)
        return np.asarray(self.relations.squared_breaks(deviations(rows, self.mean)) != 0)

    def _varying_correlation(self) -> Floats:
        """Return the (p, p) correlation matrix, with zeros in the rows and columns of constants."""
        return self.covariance * self._inverse_scale * self._inverse_scale[:, None]

    @cached_property
    def _spectrum(self) -> _Spectrum:
        variances, vectors = np.linalg.eigh(self._varying_correlation())
        variances = variances[::-1]
        directions = vectors.T[::-1]
        rank = np.count_nonzero(variances > max(FLAT_VARIANCE, 20 * EPSILON * variances[0]))
        axes = directions[:rank] / np.sqrt(variances[:rank])[:, None] * self._inverse_scale
        return _Spectrum(variances, axes, directions[rank:].copy())

    @cached_property
    def _eigenvalues(self) -> Floats:
        """Return the correlation matrix's eigenvalues, largest first. Without vectors they take half the time."""
        if self._is_triangular:
            return np.asarray(np.linalg.eigvalsh(self._varying_correlation())[::-1])
        return self._spectrum.variances


def _clear_factor(correlation: Floats) -> Floats | None:
    """Return the inverse of the lower Cholesky factor, or None if the matrix may be singular."""
    try:
        inverse = inverse_factor(correlation)
    except np.linalg.LinAlgError:
        return None
    # The sum of its squares is that of the eigenvalues' reciprocals, so it bounds the smallest eigenvalue.
    return inverse if np.vdot(inverse, inverse) < 1 / CLEAR_VARIANCE else None
