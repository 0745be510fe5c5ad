"""Apply roots and logarithms, which make skewed columns more nearly Gaussian."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from mahal.arrays import BLOCK_CELLS, FEWEST_BLOCK_ROWS, Floats, Indices, Mask, blocks
from mahal.document.schema import TransformDocument
from mahal.errors import InvalidModelError, listed, quoted
from mahal.notes import Note

# Power 0 is the logarithm.
NAMES = {0.5: "square_root", 0.25: "fourth_root", 0.0: "log"}
_POWERS = {name: power for power, name in NAMES.items()}
_INVERSES: dict[np.ufunc, np.ufunc] = {np.log: np.exp, np.sqrt: np.square}


@dataclass(frozen=True, eq=False)
class Transforms:
    """Maps column j to (x + shifts[j]) ** powers[j]. Power 0 is the logarithm, and power 1 changes nothing.

    All three arrays are (p,). Below `knots[j]` the curve goes on along its tangent, so a zero or a negative value has a
    finite place, the farther out the lower it is.
    """

    powers: Floats
    shifts: Floats
    knots: Floats

    @cached_property
    def columns(self) -> Mask:
        """Mark the columns that are transformed."""
        return np.asarray(self.powers != 1)

    def apply(self, rows: Floats) -> Floats:
        """Transform (n, p) rows."""
        if rows.size <= max(BLOCK_CELLS, FEWEST_BLOCK_ROWS * rows.shape[1]):
            return self._apply_transposed(rows.T).T
        columns = np.empty(rows.shape[::-1])
        for block in blocks(rows):
            columns[:, block] = self._apply_transposed(rows[block].T)
        return columns.T

    @np.errstate(over="ignore", invalid="ignore")
    def to_original(self, rows: Floats) -> Floats:
        """Map (n, p) transformed rows back to the columns' own units."""
        at_knots = self.apply(self.knots[None])[0]
        _, _, tangent_slopes = self._curve
        on_tangent = self.knots + (rows - at_knots) / tangent_slopes[:, 0]
        columns = np.array(rows.T, order="C")
        for function, own in self._functions:
            columns[own] = _INVERSES[function](columns[own])
        return np.where(self.columns, np.where(rows > at_knots, columns.T - self.shifts, on_tangent), rows)

    def slopes(self, row: Floats) -> Floats:
        """Return each column's derivative at a (p,) row in the columns' own units."""
        return self._slopes_at(np.maximum(row, self.knots))

    def log_slopes(self, transformed: Floats) -> Floats:
        """Return each column's mean log-derivative, the likelihood's Jacobian term, at (n, p) transformed rows."""
        at_knots = self.apply(self.knots[None])[0]
        is_root = self.columns & (self.powers > 0)
        on_curve = np.maximum(transformed, at_knots)
        np.log(on_curve, out=on_curve, where=is_root)
        powers = np.where(is_root, self.powers, 1)
        return np.asarray(np.log(powers) + (self.powers - 1) / powers * on_curve.mean(axis=0))

    def to_document(self, features: Sequence[str]) -> dict[str, Any]:
        columns = zip(features, self.powers.tolist(), self.shifts.tolist(), self.knots.tolist(), strict=True)
        return {
            "transforms": [
                {"feature": name, "function": NAMES[power], "shift": shift, "linear_below": knot}
                for name, power, shift, knot in columns
                if power != 1
            ]
        }

    @classmethod
    def from_document(cls, stated: Sequence[TransformDocument], features: Sequence[str]) -> Self:
        positions = {name: at for at, name in enumerate(features)}
        p = len(features)
        powers = np.ones(p)
        shifts = np.zeros(p)
        knots = np.zeros(p)
        for each in stated:
            at = positions.pop(each.feature, None)
            if at is None or each.linear_below + each.shift < 1e-200:
                raise InvalidModelError(
                    f"The transform of {quoted(each.feature)} is impossible. Give one for a feature at most, "
                    "with linear_below + shift above 0."
                )
            powers[at] = _POWERS[each.function]
            shifts[at] = each.shift
            knots[at] = each.linear_below
        return cls(powers, shifts, knots)

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        """Yield a note that says which columns are transformed and how, if any are."""
        if not self.columns.any():
            return
        kinds = {name: list(compress(features, self.powers == power)) for power, name in NAMES.items()}
        parts = [f"the {kind.replace('_', ' ')} of {listed(names)}" for kind, names in kinds.items() if names]
        finding = f"Distances use {', and '.join(parts)}. Values and reasons are in the columns' own units."
        yield Note("transformed", finding, tuple(compress(features, self.columns)))

    @cached_property
    def _curve(self) -> tuple[Floats, Floats, Floats]:
        """Return the knots, shifts and tangents' slopes as (p, 1) arrays. An unchanged column has no knot."""
        knots = np.where(self.columns, self.knots, -np.inf)
        shifts = np.where(self.columns, self.shifts, 0)
        return knots[:, None], shifts[:, None], self._slopes_at(self.knots)[:, None]

    def _slopes_at(self, row: Floats) -> Floats:
        return np.asarray(np.where(self.powers, self.powers, 1) * (row + self.shifts) ** (self.powers - 1))

    @cached_property
    def _functions(self) -> list[tuple[np.ufunc, Indices | slice]]:
        """Return the functions to apply in turn, each with its columns. A fourth root is two square roots."""
        takers = (np.log, self.powers == 0), (np.sqrt, self.columns & (self.powers > 0)), (np.sqrt, self.powers == 0.25)
        return [(function, slice(None) if own.all() else np.flatnonzero(own)) for function, own in takers if own.any()]

    def _apply_transposed(self, columns: Floats) -> Floats:
        """Transform a (p, n) array, which has a row for each column of the table."""
        knots, shifts, slopes = self._curve
        result: Floats = np.array(columns, order="C")
        is_below = result < knots
        any_below = np.count_nonzero(is_below)
        if any_below:
            at, row = np.divmod(np.flatnonzero(is_below), result.shape[1])
            result[at, row] = knots[at, 0]
        result += shifts
        for function, own in self._functions:
            part = result[own]
            result[own] = function(part, out=part)
        if any_below:
            with np.errstate(over="ignore", invalid="ignore"):
                result[at, row] += (columns[at, row] - knots[at, 0]) * slopes[at, 0]
        return result
