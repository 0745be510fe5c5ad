"""Subtract from each row what its context predicts, such as the mean of its group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mahal.arrays import Floats
from mahal.notes import Note


@dataclass(frozen=True, eq=False)
class Centring:
    """Moves rows from their `predicted` values to the (p,) `centre` of a density that many contexts share.

    `predicted` is one (p,) row for all, or (n, p). Where it is NaN nothing is known, and the cell becomes missing.
    """

    predicted: Floats
    centre: Floats

    @np.errstate(over="ignore")
    def apply(self, rows: Floats) -> Floats:
        moved = rows - self.predicted
        moved += self.centre
        return moved

    def to_original(self, rows: Floats) -> Floats:
        return rows - self.centre + np.where(np.isnan(self.predicted), self.centre, self.predicted)

    def slopes(self, row: Floats) -> Floats:
        return np.ones(len(row))

    def to_document(self, features: Sequence[str]) -> dict[str, Any]:
        """Return no fields, as the prediction is stored with whatever made it."""
        return {}

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        return iter(())
