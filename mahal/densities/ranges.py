"""Keep the values that each feature is known to take, so that no explanation expects an impossible one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, blocks
from mahal.document.schema import RangesDocument
from mahal.errors import InvalidModelError


@dataclass(frozen=True, eq=False)
class Ranges:
    """The (p,) lowest and highest values. An end that is not known is infinite."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats, chosen: Mask) -> Self:
        """Return the ranges of the chosen ones of (n, p) rows."""
        low, high = np.full(rows.shape[1], np.inf), np.full(rows.shape[1], -np.inf)
        for block in blocks(rows):
            columns = rows[block].T
            if not (chosen[block].all() and rows.flags.f_contiguous):
                columns = columns.compress(chosen[block], axis=1)
            np.fmin(low, np.fmin.reduce(columns, axis=1, initial=np.inf), out=low)
            np.fmax(high, np.fmax.reduce(columns, axis=1, initial=-np.inf), out=high)
        is_seen = low <= high
        return cls(np.where(is_seen, low, -np.inf), np.where(is_seen, high, np.inf))

    @property
    def signs(self) -> Self:
        """Return ranges that tell no more than whether the values were ever below or above zero."""
        return type(self)(np.where(self.low >= 0, 0, -np.inf), np.where(self.high <= 0, 0, np.inf))

    def open_at(self, columns: Indices) -> Self:
        """Return ranges that do not limit these columns."""
        is_open = np.isin(np.arange(len(self.low)), columns)
        return type(self)(np.where(is_open, -np.inf, self.low), np.where(is_open, np.inf, self.high))

    def including(self, rows: Floats, chosen: Mask) -> Self:
        """Return the ranges that also hold the chosen ones of (n, p) rows."""
        if not chosen.any():
            return self
        more = self.of(rows, chosen)
        is_seen = np.isfinite(more.low)
        return type(self)(
            np.where(is_seen, np.minimum(self.low, more.low), self.low),
            np.where(is_seen, np.maximum(self.high, more.high), self.high),
        )

    def to_document(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}  # JSON has null for infinity.

    @classmethod
    def from_document(cls, stated: RangesDocument, p: int) -> Self:
        if not len(stated.low) == len(stated.high) == p:
            raise InvalidModelError(f"The ranges need {p} values at each end. Correct them, or leave them out.")
        low, high = np.array([stated.low, stated.high], float)
        return cls(np.nan_to_num(low, nan=-np.inf), np.nan_to_num(high, nan=np.inf))
