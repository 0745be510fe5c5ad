"""Lay the circle of an angle or a time of day out as a line, so that 359 degrees lie next to 1."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.document.schema import CircularDocument
from mahal.errors import InvalidModelError, InvalidOptionError, listed, quoted
from mahal.notes import Note

# The circle is cut in the widest arc that holds this share of the rows, so that a few outliers do not move the cut.
ARC_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Unwrapping:
    """Moves each of the `columns` by whole `periods` into the turn that begins at its cut.

    All arrays have an entry for each of the columns. People write its values in the turn that begins at its origin.
    """

    columns: Indices
    periods: Floats
    cuts: Floats
    origins: Floats

    @classmethod
    def of(cls, rows: Floats, features: Sequence[str], periods: Mapping[str, float]) -> Self:
        """Cut the circle of each named column of the (n, p) rows where it is emptiest."""
        unknown = [name for name in periods if name not in features]
        if unknown:
            raise InvalidOptionError(f"circular names {quoted(unknown[0])}, which is no feature: {listed(features)}.")
        columns = np.array([features.index(name) for name in periods])
        lengths = np.array(list(periods.values()))
        cuts = [_emptiest(rows[:, at], period) for at, period in zip(columns, lengths, strict=True)]
        has_negatives = (rows[:, columns] < 0).any(axis=0)
        return cls(columns, lengths, np.array(cuts), np.where(has_negatives, -lengths / 2, 0))

    def apply(self, rows: Floats) -> Floats:
        return self._from(self.cuts, rows)

    def to_original(self, rows: Floats) -> Floats:
        return self._from(self.origins, rows)

    def slopes(self, row: Floats) -> Floats:
        return np.ones(len(row))

    def to_document(self, features: Sequence[str]) -> dict[str, Any]:
        parts = zip(*(each.tolist() for each in (self.columns, self.periods, self.cuts, self.origins)), strict=True)
        return {
            "circular": [
                {"feature": features[at], "period": period, "cut": cut, "origin": origin}
                for at, period, cut, origin in parts
            ]
        }

    @classmethod
    def from_document(cls, stated: Sequence[CircularDocument], features: Sequence[str]) -> Self:
        unknown = [each.feature for each in stated if each.feature not in features]
        if unknown:
            raise InvalidModelError(f"circular names {quoted(unknown[0])}, which is no feature. Correct it.")
        numbers = np.array([[each.period, each.cut, each.origin] for each in stated]).T
        return cls(np.array([features.index(each.feature) for each in stated]), *numbers)

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        return iter(())  # It does just what was asked.

    @np.errstate(invalid="ignore")
    def _from(self, starts: Floats, rows: Floats) -> Floats:
        """Move the columns into the turns that begin at `starts`. An infinite cell stays so."""
        moved = rows.copy(order="K")
        cells = rows[:, self.columns]
        moved[:, self.columns] = np.where(np.isinf(cells), cells, starts + (cells - starts) % self.periods)
        return moved


def _emptiest(values: Floats, period: float) -> float:
    """Return the point of the circle, less a period, in the middle of the widest gap within its emptiest arc."""
    ordered = np.sort(values[np.isfinite(values)] % period)
    if not len(ordered):
        return 0
    n, count = len(ordered), int(ARC_SHARE * len(ordered)) + 1
    twice = np.r_[ordered, ordered + period]
    first = int(np.argmax(twice[count : count + n] - ordered))
    arc = twice[first : first + count + 1]
    widest = int(np.diff(arc).argmax())
    return float(arc[widest : widest + 2].mean() % period - period)
