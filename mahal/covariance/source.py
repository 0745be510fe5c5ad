"""The rows that a fit is made from, whether they are in memory or spread over a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mahal.arrays import Floats, Mask, evenly_spaced
from mahal.covariance.em import completed_by_ranks, effective_rows
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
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
    """`table` holds the rows at hand: all of them, or with `total`, a uniform sample.

    Masks are over `table`. A row is complete if no cell is missing or infinite, and usable if none is a fill value
    either. A partial row has gaps, and takes part with its other cells. The counts, and `moments`, which are those
    of the usable rows, cover the rows that are not at hand too.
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
        """All the rows, screened."""
        is_complete = complete_rows(table)
        n_complete, is_partial = int(np.count_nonzero(is_complete)), np.zeros(len(table), bool)
        uses_gaps = uses_gaps and n_complete < len(table)
        bounds = _bounds_by_column(table) if uses_gaps else _bounds(table if is_complete.all() else table[is_complete])
        if max(np.abs(bounds.centre).max(), bounds.reach.max()) > 1e140 or bounds.reach.min() < 1e-130:
            raise UnusableDataError(UNSQUARABLE)
        some, negligible = np.abs(subsample(table)), NEGLIGIBLE * bounds.reach
        if ((some > 0) & (some < negligible)).any():
            table = np.where(np.abs(table) < negligible, 0, table)
        is_usable, moments = bounds.screen(table)
        if uses_gaps:
            is_gap = np.isnan(rows := table[~is_complete])
            is_partial[~is_complete] = bounds.contains(np.where(is_gap, bounds.centre, rows)) & ~is_gap.all(axis=1)
        counts = len(table), n_complete, int(moments.weight), int(np.count_nonzero(is_partial))
        return cls(features, table, is_complete, is_usable, is_partial, bounds, *counts, moments)

    @cached_property
    def moments(self) -> Moments:
        return self.known_moments or self.summed("Summing", lambda rows: [Moments.of(rows)])[0]

    @cached_property
    def gaussian(self) -> Gaussian:
        """With the usable rows' own mean and covariance."""
        return Gaussian.of(self.moments)

    @cached_property
    def sample(self) -> Floats:
        """The usable rows at hand."""
        return self.table if self.is_usable.all() else self.table[self.is_usable]

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.n_partial and self.is_partial.any())

    @cached_property
    def is_fitted(self) -> Mask:
        return self.is_usable | self.is_partial

    @cached_property
    def fitted_rows(self) -> Floats:
        """The usable and the partial rows at hand."""
        return self.table[self.is_fitted] if self.has_gaps else self.sample

    @property
    def n_fitted(self) -> int:
        return self.n_usable + self.n_partial

    @cached_property
    def effective_rows(self) -> float:
        """How many complete rows would be about as informative. Gaps are filled from the rows at hand alone."""
        return effective_rows(self.fitted_rows) if self.has_gaps else self.n_usable

    @cached_property
    def fewest_cells(self) -> int:
        """How many values the sparsest column has among the fitted rows at hand."""
        return int(np.count_nonzero(~np.isnan(self.fitted_rows), axis=0).min())

    @cached_property
    def n_varying(self) -> int:
        if self.has_gaps:
            return int(np.count_nonzero(np.fmax.reduce(self.fitted_rows) > np.fmin.reduce(self.fitted_rows)))
        return int(np.count_nonzero(~self.moments.constant))

    @cached_property
    def pilot(self) -> "RowSource":
        """Complete rows that stand for all: the usable ones where those are typical, or else all with gaps filled."""
        if not self.has_gaps:
            return self
        if self.make_pilot:
            return self.make_pilot()
        rows, p = self.fitted_rows, len(self.features)
        is_scattered = self.fewest_cells >= FULL_SHARE * len(rows)
        if len(self.sample) >= max(min(TYPICAL_SHARE * len(rows), 20 * p if is_scattered else np.inf), 3 * p + 5):
            return RowSource.of(self.sample, self.features)
        return RowSource.of(completed_by_ranks(rows[evenly_spaced(len(rows), MOST_COMPLETED_ROWS)]), self.features)

    def summed(self, name: str, summary: Summary) -> Sequence[Moments]:
        """A summary of all usable rows. On a cluster it takes a pass."""
        return self.total(name, summary) if self.total else summary(self.sample)

    def mapped(self, apply: Callable[[Floats], Floats]) -> Self:
        """The same rows after a step."""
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
        """With fewer usable rows. All rows must be at hand."""
        return replace(self, is_usable=is_usable, n_usable=int(np.count_nonzero(is_usable)), known_moments=None)

    def in_table(self, chosen: Mask) -> Mask:
        """A mask over `sample` as one over `table`."""
        mask = self.is_usable.copy()
        mask[self.is_usable] = chosen
        return mask


def _bounds(rows: Floats) -> Bounds:
    return Bounds.around(rows) if len(rows) else Bounds(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))


def _bounds_by_column(table: Floats) -> Bounds:
    each = [_bounds(column[np.isfinite(column), None]) for column in table.T]
    return Bounds(np.concatenate([own.centre for own in each]), np.concatenate([own.reach for own in each]))
