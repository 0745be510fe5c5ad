"""Give a fit its rows, whether they are in memory or spread over a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, scattered
from mahal.covariance.em import impute_by_ranks
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.patterns import effective_rows, find_patterns, shared_rows
from mahal.covariance.screening import UNSQUARABLE, Bounds, complete_rows, subsample
from mahal.errors import UnusableDataError

Summary = Callable[[Floats], Sequence[Moments]]
# Makes a pass with the given name: summarizes the usable rows of every piece, and adds the summaries up.
Total = Callable[[str, Summary], Sequence[Moments]]

# Complete rows that are fewer than this share may be an odd part of the table, such as those with an optional column.
TYPICAL_SHARE = 0.6
# Unless every column is this full: the gaps are then scattered. Filled rows would keep no relation and blur any gap.
FULL_SHARE = 0.75
# A share of a column's reach. Smaller values, as in a column of p-values, count as 0: their powers would underflow.
NEGLIGIBLE = 1e-50
# A work budget.
MOST_COMPLETED_ROWS = 50_000


@dataclass(frozen=True)
class RowSource:
    """Holds the screened rows of a fit.

    `table`, (n, p), has the rows at hand: all of them, or a uniform sample if `total` is given to sum over the rest.
    Masks are over `table`.

    A row is complete if no cell is missing or infinite, and usable if none is a fill value either. A partial row has
    gaps, and takes part with its other cells. The counts and `moments` cover the rows that are not at hand too.
    """

    features: tuple[str, ...]
    table: Floats
    is_complete: Mask
    is_usable: Mask
    is_partial: Mask
    bounds: Bounds
    n_rows: int
    n_complete: int
    n_usable: int
    n_partial: int
    known_moments: Moments | None = None
    total: Total | None = None
    make_pilot: Callable[[], "RowSource"] | None = None

    @classmethod
    def of(cls, table: Floats, features: tuple[str, ...], uses_gaps: bool = False) -> Self:
        """Screen an (n, p) table that is all in memory. With `uses_gaps`, rows with gaps take part too."""
        is_complete = complete_rows(table)
        n_complete = int(np.count_nonzero(is_complete))
        uses_gaps = uses_gaps and n_complete < len(table)
        if uses_gaps:
            bounds = _bounds_by_column(table)
        elif n_complete < len(table):
            bounds = _bounds(table[is_complete])
        else:
            bounds = _bounds(table)
        if max(np.abs(bounds.centre).max(), bounds.reach.max()) > 1e140 or bounds.reach.min() < 1e-130:
            raise UnusableDataError(UNSQUARABLE)
        sizes = np.abs(subsample(table))
        negligible = NEGLIGIBLE * bounds.reach
        if ((sizes > 0) & (sizes < negligible)).any():
            table = np.where(np.abs(table) < negligible, 0, table)
        is_usable, moments = bounds.screen(table)
        is_partial = np.zeros(len(table), bool)
        if uses_gaps:
            incomplete = table[~is_complete]
            is_gap = np.isnan(incomplete)
            is_within = bounds.contains(np.where(is_gap, bounds.centre, incomplete))
            is_partial[~is_complete] = is_within & ~is_gap.all(axis=1)
        return cls(
            features,
            table,
            is_complete,
            is_usable,
            is_partial,
            bounds,
            n_rows=len(table),
            n_complete=n_complete,
            n_usable=int(moments.weight),
            n_partial=int(np.count_nonzero(is_partial)),
            known_moments=moments,
        )

    @cached_property
    def moments(self) -> Moments:
        """Return the moments of all usable rows."""
        return self.known_moments or self.summed("Summing", lambda rows: [Moments.of(rows)])[0]

    @cached_property
    def gaussian(self) -> Gaussian:
        """Return the Gaussian with the usable rows' mean and covariance."""
        return Gaussian.of(self.moments)

    @cached_property
    def sample(self) -> Floats:
        """Return the usable rows at hand."""
        return self.table if self.is_usable.all() else self.table[self.is_usable]

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.n_partial and self.is_partial.any())

    @cached_property
    def is_fitted(self) -> Mask:
        """Mark the rows that take part in the fit: the usable and the partial ones."""
        return self.is_usable | self.is_partial

    @cached_property
    def fitted_rows(self) -> Floats:
        """Return the usable and the partial rows at hand."""
        if not self.has_gaps:
            return self.sample
        return self.table if self.is_fitted.all() else self.table[self.is_fitted]

    @property
    def n_fitted(self) -> int:
        return self.n_usable + self.n_partial

    @cached_property
    def effective_rows(self) -> float:
        """Return how many complete rows would be about as informative. With gaps, only the rows at hand count."""
        return effective_rows(self._shared_rows) if self.has_gaps else self.n_usable

    @cached_property
    def fewest_cells(self) -> int:
        """Count the values that the sparsest column has among the fitted rows at hand."""
        return int(self._shared_rows.diagonal().min())

    @cached_property
    def _shared_rows(self) -> Floats:
        patterns, pattern_of = find_patterns(self.fitted_rows)
        return shared_rows(patterns, np.bincount(pattern_of))

    @cached_property
    def n_varying(self) -> int:
        """Count the columns that are not constant."""
        if self.has_gaps:
            return int(np.count_nonzero(np.fmax.reduce(self.fitted_rows) > np.fmin.reduce(self.fitted_rows)))
        return int(np.count_nonzero(~self.moments.constant))

    @cached_property
    def pilot(self) -> "RowSource":
        """Return complete rows for a first fit: the usable ones if they are typical, or else all with gaps filled."""
        if not self.has_gaps:
            return self
        if self.make_pilot:
            return self.make_pilot()
        rows = self.fitted_rows
        p = len(self.features)
        is_scattered = self.fewest_cells >= FULL_SHARE * len(rows)
        n_typical = min(TYPICAL_SHARE * len(rows), 20 * p if is_scattered else np.inf)
        if len(self.sample) >= max(n_typical, 3 * p + 5):
            return RowSource.of(self.sample, self.features)
        some = rows[scattered(len(rows), MOST_COMPLETED_ROWS)]
        return RowSource.of(impute_by_ranks(some), self.features)

    @property
    def pilot_positions(self) -> Indices:
        """Return the positions in `table` of the pilot's usable rows."""
        if self.pilot is self:
            return np.flatnonzero(self.is_usable)
        own = np.flatnonzero(self.is_usable if self.pilot.n_rows == len(self.sample) else self.is_fitted)
        return own[scattered(len(own), self.pilot.n_rows)][self.pilot.is_usable]

    def summed(self, name: str, summary: Summary) -> Sequence[Moments]:
        """Apply `summary` to all usable rows. On a cluster this takes a pass, which is reported under `name`."""
        return self.total(name, summary) if self.total else summary(self.sample)

    def mapped(self, apply: Callable[[Floats], Floats]) -> Self:
        """Return a source of the same rows after `apply`, which maps an (n, p) array to another."""
        total = self.total

        def mapped_total(name: str, summary: Summary) -> Sequence[Moments]:
            assert total
            return total(name, lambda rows: summary(apply(rows)))

        return replace(
            self,
            table=apply(self.table),
            known_moments=None,
            total=total and mapped_total,
            make_pilot=(lambda: self.pilot.mapped(apply)) if self.has_gaps else None,
        )

    def narrowed(self, is_usable: Mask) -> Self:
        """Return a source in which only the marked rows are usable. All rows must be at hand."""
        return replace(self, is_usable=is_usable, n_usable=int(np.count_nonzero(is_usable)), known_moments=None)

    def in_table(self, chosen: Mask) -> Mask:
        """Convert a mask over `sample` to one over `table`."""
        mask = self.is_usable.copy()
        mask[self.is_usable] = chosen
        return mask


def _bounds(rows: Floats) -> Bounds:
    return Bounds.around(rows) if len(rows) else Bounds(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))


def _bounds_by_column(table: Floats) -> Bounds:
    """Estimate each column's bounds from the finite cells that it has."""
    each = [_bounds(column[np.isfinite(column), None]) for column in table.T]
    return Bounds(np.concatenate([own.centre for own in each]), np.concatenate([own.reach for own in each]))
