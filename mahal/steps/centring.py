"""Subtract from each row what its context predicts, such as the mean of its group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mahal.arrays import Floats, Selection
from mahal.notes import Note


@dataclass(frozen=True, eq=False)
class Centring:
    """Moves rows from their `predicted` values to the `centre` of a density that many contexts share.

    Each array is one (p,) row for all, or (n, p). Where `predicted` is NaN nothing is known, and the cell becomes
    missing. If the context also predicts `spreads`, as multiples of the usual ones, those are evened out.
    """

    predicted: Floats
    centre: Floats
    spreads: Floats | None = None

    def subset(self, rows: Selection) -> "Centring":
        """Return the step for some of the n rows."""

        def of_rows(array: Floats) -> Floats:
            return array[rows] if array.ndim == 2 else array

        spreads = None if self.spreads is None else of_rows(self.spreads)
        return Centring(of_rows(self.predicted), of_rows(self.centre), spreads)

    @np.errstate(over="ignore")
    def apply(self, rows: Floats) -> Floats:
        moved = rows - self.predicted
        if self.spreads is not None:
            moved /= self.spreads
        moved += self.centre
        return moved

    def to_original(self, rows: Floats) -> Floats:
        moved = rows - self.centre
        if self.spreads is not None:
            moved *= self.spreads
        return moved + np.where(np.isnan(self.predicted), self.centre, self.predicted)

    def slopes(self, row: Floats) -> Floats:
        return np.ones(len(row))

    def to_document(self, features: Sequence[str]) -> dict[str, Any]:
        """Return no fields, as the prediction is stored with whatever made it."""
        return {}

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        return iter(())
