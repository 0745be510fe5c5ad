"""Describe rows as a mixture of multivariate t distributions, its modes (Peel and McLachlan 2000).

Throughout, k counts the modes, p the columns and n the rows. Arrays have the rows last, which is fastest for small p.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mahal.arrays import EPSILON, Floats, Indices, Mask
from mahal.covariance.gaps import FARTHEST_CELL, fill_gaps
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.triangular import inverse_factor, lower_product
from mahal.document.schema import ModeDocument
from mahal.errors import InvalidModelError

# The degrees of freedom of every t. This is the usual choice for robust work (Lange, Little and Taylor 1989).
DEGREES = 4
# Keeps a correlation matrix invertible, and is too small to change a distance's first digits.
RIDGE = 1e-9
# A larger logarithm's exponential would overflow.
LARGEST_LOG = 600


class Placement(NamedTuple):
    """Says where n rows lie from each mode.

    `deviations`, (k, p, n), are from the modes' means, with each gap at the value that the mode expects. `squares`,
    (k, n), are the squared distances. `log_densities`, (k, n), include the modes' shares, and lack a common constant.
    """

    deviations: Floats
    squares: Floats
    log_densities: Floats

    def subset(self, rows: Mask) -> "Placement":
        """Return the placement of the marked rows."""
        return Placement(*(each.compress(rows, axis=-1) for each in self))

    @property
    def nearest(self) -> Indices:
        """Return the (n,) number of the mode that each row most likely comes from."""
        return np.asarray(self.log_densities.argmax(axis=0))

    @property
    def log_likelihoods(self) -> Floats:
        """Return the (n,) log densities under the whole mixture."""
        return _log_sum(self.log_densities)

    @property
    def own_squares(self) -> Floats:
        """Return the (n,) squared distances of the rows from their nearest modes."""
        return np.asarray(np.take_along_axis(self.squares, self.nearest[None], axis=0)[0])

    @property
    def sparseness(self) -> Floats:
        """Return how thin the mixture is at each row, as the power of its density that grows like a distance."""
        return np.asarray(np.exp(self.log_likelihoods / -(DEGREES + self.deviations.shape[1])))

    @property
    def memberships(self) -> Floats:
        """Return the (k, n) chances that each row comes from each mode."""
        odds = np.exp(self.log_densities - self.log_densities.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))

    @property
    def weights(self) -> Floats:
        """Return the (k, n) weights of the rows in each mode's mean and scatter, which are low for far rows."""
        return np.asarray(self.memberships * (DEGREES + self.deviations.shape[1]) / (DEGREES + self.squares))


class Conditionals(NamedTuple):
    """Says how each cell fits the rest of its row.

    `deviates`, (p, n), tell how far out it lies, as the t statistic of a single mode would. `errors`, (k, p, n), are
    its distances from the value that each mode expects, and `odds` those of each mode given the rest of the row.
    """

    deviates: Floats
    errors: Floats
    odds: Floats


@dataclass(frozen=True, eq=False)
class Modes:
    """Holds the modes' (k,) shares of the rows, their (k, p) means and their (k, p, p) scatter matrices."""

    shares: Floats
    means: Floats
    scatters: Floats

    @classmethod
    def of(cls, rows: Floats, memberships: Floats, weights: Floats, noise: Floats) -> Self:
        """Estimate modes from (n, p) rows and their (k, n) memberships and weights: the M step of the EM algorithm.

        Each scatter is drawn to the modes' average as if by p more rows, so that no small mode is flat by chance, and
        is at least the columns' (p,) `noise` variances.
        """
        p = rows.shape[1]
        counts = memberships.sum(axis=1) + RIDGE
        totals = weights.sum(axis=1) + RIDGE
        means = weights @ rows / totals[:, None]
        weighted = rows.T - means[:, :, None]
        weighted *= np.sqrt(weights)[:, None]
        own = weighted @ weighted.mT / totals[:, None, None]
        shares = counts / counts.sum()
        average = np.einsum("k,kij->ij", shares, own)
        trust = (counts / (counts + p))[:, None, None]
        return cls(shares, means, trust * own + (1 - trust) * average + np.diag(noise))

    def __len__(self) -> int:
        return len(self.shares)

    def only(self, chosen: Mask | Indices) -> Self:
        """Return the mixture of some of the modes."""
        shares = self.shares[chosen]
        return type(self)(shares / shares.sum(), self.means[chosen], self.scatters[chosen])

    def mapped(self, matrix: Floats, offset: Floats) -> Self:
        """Return the modes of q other columns, which are a (q, p) `matrix` times these plus a (q,) `offset`."""
        return type(self)(self.shares, self.means @ matrix.T + offset, matrix @ self.scatters @ matrix.T)

    @property
    def variances_between(self) -> Floats:
        """Return the (p,) variances of the modes' means."""
        return np.asarray(self.shares @ (self.means - self.shares @ self.means) ** 2)

    def squares_at(self, sparseness: float) -> Floats:
        """Return the (k,) squared distances at which each mode alone is this sparse, or 0 if it is so everywhere."""
        heights = np.exp(self._log_peaks / (DEGREES + self.means.shape[1]))
        return np.asarray(np.maximum((sparseness * heights) ** 2 - DEGREES, 0))

    def refitted(self, rows: Floats, noise: Floats, steps: int) -> Self:
        """Take so many steps of the EM algorithm on (n, p) complete rows."""
        modes = self
        for _ in range(steps):
            placement = modes.place(rows)
            modes = self.of(rows, placement.memberships, placement.weights, noise)
        return modes

    def with_rows(self, rows: Floats, ages: Floats, n_before: float, noise: Floats) -> Self:
        """Fold in (n, p) complete rows, which count by their (n,) `ages`, beside `n_before` earlier ones."""
        placement = self.place(rows)
        weights = placement.weights * ages
        counts = n_before * self.shares + placement.memberships @ ages + RIDGE
        gains = 1 - n_before * self.shares / counts
        shifts = np.vecdot(placement.deviations, weights[:, None]) / counts[:, None]
        weighted = placement.deviations * np.sqrt(weights)[:, None]
        scatters = self.scatters + gains[:, None, None] * (np.diag(noise) - self.scatters)
        scatters += weighted @ weighted.mT / counts[:, None, None]
        # The rows were measured from the old means, which adds the shift to their scatter.
        scatters -= (
            shifts[:, :, None] * shifts[:, None] * (counts / np.maximum(counts, weights.sum(axis=1)))[:, None, None]
        )
        return type(self)(counts / counts.sum(), self.means + shifts, scatters)

    @np.errstate(over="ignore", invalid="ignore")
    def place(self, rows: Floats) -> Placement:
        """Measure (n, p) rows from each mode. Their cells may be missing or infinite."""
        deviations = np.ascontiguousarray(rows.T) - self.means[:, :, None]
        squares = self._squares(deviations)
        if not squares.sum() < FARTHEST_CELL**2:
            awkward = np.flatnonzero(~(squares.sum(axis=0) < FARTHEST_CELL**2))
            filled = [fill_gaps(gaussian, rows[awkward]) for gaussian in self._gaussians]
            deviations[:, :, awkward] = [each.centred for each in filled]
            seen = self._squares(deviations[:, :, awkward])
            squares[:, awkward] = as_if_complete(seen, filled[0].n_missing, rows.shape[1])
        falls = (DEGREES + rows.shape[1]) / 2 * np.log(DEGREES + squares)
        return Placement(deviations, squares, self._log_peaks[:, None] - falls)

    def conditionals(self, placement: Placement) -> Conditionals:
        """Judge each cell given the rest of its row, in the modes that the rest suggests.

        Within a mode, its chance is about ((df + r) / (df + d²)) ** power, where r is the rest's squared distance.
        The modes are weighted by the rest's density, which has the same power, so r cancels in the sum of the chances.
        """
        errors = self._cell_whiteners @ placement.deviations
        weights, rest_weights = self._weights_without(errors**2, placement.squares)
        odds = rest_weights * self._cell_spreads[:, :, None]
        rarities = odds.sum(axis=0) / (self._cell_spreads.T @ weights)
        deviates = np.sqrt(2 * self._power * (np.maximum(rarities, 1) ** (1 / self._power) - 1))
        return Conditionals(deviates, errors / self._cell_precisions**0.5, odds)

    def may_have_odd_cell(self, placement: Placement, least: Floats) -> Mask:
        """Mark the n rows in which a cell's deviate may reach its column's (p,) `least`, which spares judging others.

        It is `conditionals` as if each cell were as far out as the row's farthest.
        """
        errors = self._cell_whiteners @ placement.deviations
        farthest = np.square(errors, out=errors).max(axis=1, keepdims=True)
        weights, rest_weights = self._weights_without(farthest, placement.squares)
        least_rarities = (1 + least**2 / (2 * self._power)) ** self._power
        margins = self._cell_spreads.T @ rest_weights[:, 0] - (self._cell_spreads * least_rarities).T @ weights
        return np.asarray(margins.max(axis=0) >= 0)

    def _weights_without(self, cell_squares: Floats, squares: Floats) -> tuple[Floats, Floats]:
        """Return the modes' (k, n) weights at the rows' `squares`, and the (k, m, n) ones without a cell's part."""
        whole = DEGREES + squares
        logs = self._log_peaks[:, None] - self._power * np.log(whole)
        logs -= logs.max(axis=0)
        # Rounding must not leave the rest less than a distance of 0, or than nothing at all.
        rest_shares = np.maximum(1 - cell_squares / whole[:, None], np.maximum(DEGREES / whole, EPSILON)[:, None])
        rest_logs = logs[:, None] - self._power * np.log(rest_shares)
        return np.exp(logs), np.exp(np.minimum(rest_logs, LARGEST_LOG))

    def to_document(self) -> list[dict[str, Any]]:
        parts = zip(self.shares.tolist(), self.means, self.scatters, strict=True)
        return [{"share": share, "mean": mean, "scatter": scatter} for share, mean, scatter in parts]

    @classmethod
    def from_document(cls, stated: list[ModeDocument], p: int) -> Self:
        lengths = {len(mode.scatter) for mode in stated}
        lengths |= {len(vector) for mode in stated for vector in (mode.mean, *mode.scatter)}
        if lengths != {p}:
            raise InvalidModelError(f"Each mode needs a mean and scatter of {p} columns. Export the model again.")
        return cls(*(np.array([getattr(mode, name) for mode in stated]) for name in ("share", "mean", "scatter")))

    @np.errstate(all="ignore")
    def require_consistent(self) -> None:
        """Raise if a scatter matrix is impossible."""
        try:
            is_possible = np.isfinite(self._whiteners).all()
        except np.linalg.LinAlgError:
            is_possible = np.False_
        if not is_possible:
            raise InvalidModelError("The scatter of a mode is impossible. Export the model again.")

    def _squares(self, deviations: Floats) -> Floats:
        white = lower_product(self._whiteners, deviations)
        return np.asarray(np.einsum("kpn,kpn->kn", white, white))

    @cached_property
    def _whiteners(self) -> Floats:
        """Return the (k, p, p) inverses of the scatters' Cholesky factors."""
        scales = np.sqrt(self.scatters.diagonal(axis1=1, axis2=2))[:, None]
        correlations = self.scatters / scales / scales.mT + RIDGE * np.eye(self.means.shape[1])
        return np.asarray(inverse_factor(correlations) / scales)

    @cached_property
    def _log_peaks(self) -> Floats:
        """Return the (k,) log densities at the modes' means."""
        return np.asarray(np.log(self.shares) + np.log(self._whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1))

    @cached_property
    def _cell_precisions(self) -> Floats:
        """Return the (k, p, 1) reciprocals of each column's variance given the others."""
        return np.asarray((self._whiteners**2).sum(axis=1)[:, :, None])

    @cached_property
    def _cell_spreads(self) -> Floats:
        """Return each column's (k, p) standard deviations given the others, as shares of that in its widest mode."""
        return np.asarray(np.sqrt(self._cell_precisions.min(axis=0) / self._cell_precisions)[:, :, 0])

    @cached_property
    def _cell_whiteners(self) -> Floats:
        """Return the (k, p, p) maps from a row's deviations to each cell's standardised error given the others."""
        return np.asarray(self._whiteners.mT @ self._whiteners / self._cell_precisions**0.5)

    @property
    def _power(self) -> float:
        """Return the power at which a mode's density falls with df + d², once a cell is left out."""
        return float(DEGREES + self.means.shape[1] - 1) / 2

    @cached_property
    def _gaussians(self) -> list[Gaussian]:
        return [Gaussian(mean, scatter) for mean, scatter in zip(self.means, self.scatters, strict=True)]


def as_if_complete(squares: Floats, n_missing: Indices, p: int) -> Floats:
    """Add to the squared distances of n rows what their gaps would: under a t, more when the other cells are far."""
    return np.asarray(squares + n_missing * (DEGREES + squares) / (DEGREES + p - n_missing))


def left_out(squares: Floats, p: int, sizes: Floats | float) -> Floats:
    """Return the (n,) squared distances under a t's scatter, if each row had no part in its fit of `sizes` rows.

    Leaving a row out removes its leverage (Sherman and Morrison 1950), and lowers its weight as well.
    """
    leverages = np.minimum((DEGREES + p) / (DEGREES + squares) * squares / sizes, 0.9)
    return np.asarray(squares / (1 - leverages) ** 1.5)


def _log_sum(logs: Floats) -> Floats:
    """Return the logarithm of the sum over the modes, which are the first axis, of some logarithms' exponentials."""
    if len(logs) == 1:
        return np.asarray(logs[0])
    largest = logs.max(axis=0)
    return np.asarray(largest + np.log(np.exp(logs - largest).sum(axis=0)))
