"""The rows that a fit is made from, whether they are in memory or spread over a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.moments import Moments
from mahal.covariance.screening import Bounds, complete_rows
from mahal.errors import UnusableDataError

Summary = Callable[[Floats], Sequence[Moments]]
# Makes a pass with the given name: summarizes the usable rows of every piece, and adds the summaries up.
Total = Callable[[str, Summary], Sequence[Moments]]


@dataclass(frozen=True)
class RowSource:
    """`table` holds the rows at hand: all of them, or with `total`, a uniform sample.

    Masks are over `table`. A row is complete if no cell is missing or infinite, and usable if none is a fill value
    either. The counts, and `moments`, which are those of the usable rows, cover the rows that are not at hand too.
    """

    features: tuple[str, ...]
    table: Floats
    is_complete: Mask
    is_usable: Mask
    bounds: Bounds
    moments: Moments
    n_rows: int
    n_complete: int
    total: Total | None = None

    @classmethod
    def of(cls, table: Floats, features: tuple[str, ...]) -> Self:
        """All the rows, screened."""
        is_complete, p = complete_rows(table), table.shape[1]
        n_complete = int(np.count_nonzero(is_complete))
        bounds = Bounds(np.zeros(p), np.ones(p))
        if n_complete:
            bounds = Bounds.around(table if n_complete == len(table) else table[is_complete])
        if max(np.abs(bounds.centre).max(), bounds.reach.max()) > 1e140 or bounds.reach.min() < 1e-130:
            raise UnusableDataError(
                "A column's values are too large or too small to be squared. "
                "Change its unit, or leave it out with exclude."
            )
        is_usable, moments = bounds.screen(table)
        return cls(features, table, is_complete, is_usable, bounds, moments, len(table), n_complete)

    @cached_property
    def sample(self) -> Floats:
        """The usable rows at hand."""
        return self.table if self.is_usable.all() else self.table[self.is_usable]

    @property
    def n_usable(self) -> int:
        return int(self.moments.weight)

    def narrowed(self, is_usable: Mask) -> Self:
        """With fewer usable rows. All rows must be at hand."""
        return replace(self, is_usable=is_usable, moments=Moments.of(self.table, is_usable))

    def in_table(self, chosen: Mask) -> Mask:
        """A mask over `sample` as one over `table`."""
        mask = self.is_usable.copy()
        mask[self.is_usable] = chosen
        return mask
