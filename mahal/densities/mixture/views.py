"""Look at a row in two ways that one cloud cannot: within its own mode, and a cell at a time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices, blocks
from mahal.covariance.matching import Line, gate_of
from mahal.covariance.modes import Modes
from mahal.densities.gaussian.student import widening_for
from mahal.document.schema import MixtureDocument
from mahal.errors import InvalidModelError

# One odd cell in an otherwise ordinary row is more often an error than a row that is odd all over. So past the
# gate, the latter's distance grows only at this rate. At 1, everyday tables lose 0.014 of precision.
FAR_RATE = 1 / 3
# A column's cells are scaled by how far the farthest of this share lie, but for a few, which may all be errors.
CELL_TAIL_SHARE, FEWEST_IN_TAIL = 0.01, 4
# Modes are separate if no more than this share of the rows may be in another than their own. Two t's of equal size
# are then 8 standard deviations apart.
MOST_DOUBT = 0.002


@dataclass(frozen=True, eq=False)
class Views:
    """Holds the `modes` of those `columns` that no exact relation determines, and their `noise` variances.

    One line turns a row's sparseness among the modes into a distance. The other does so for its least likely cell, in
    units of the columns' `cell_scales`. Where the modes `are_separate`, the cloud around them says nothing of a row.
    """

    columns: Indices
    noise: Floats
    modes: Modes
    are_separate: bool
    of_modes: Line
    of_cells: Line
    cell_scales: Floats
    gate: float

    @classmethod
    def of(cls, rows: Floats, columns: Indices, noise: Floats, modes: Modes, from_cloud: Floats) -> Self:
        """Match the views of n complete rows of these columns to their (n,) squared distances from the cloud."""
        placement = modes.place(rows)
        are_separate = len(modes) > 1 and bool(1 - placement.memberships.max(axis=0).mean() < MOST_DOUBT)
        if are_separate:
            own = placement.own_squares
            distances = np.sqrt(own / widening_for(own, len(columns)))
            of_modes = Line.matching(placement.sparseness, distances)
        else:
            distances = np.sqrt(from_cloud)
            of_modes = Line.gated(placement.sparseness, distances) if len(modes) > 1 else Line()

        # Counts and columns full of zeros have many far cells. Such a column is scaled down to the typical one.
        deviates = modes.conditionals(placement).deviates
        n_tail = min(max(int(CELL_TAIL_SHARE * len(rows)), FEWEST_IN_TAIL), len(rows))
        tails = np.partition(deviates, -n_tail, axis=1)[:, -n_tail]
        cell_scales = np.maximum(tails, max(np.median(tails), 1))
        of_cells = Line.gated((deviates / cell_scales[:, None]).max(axis=0), distances)
        return cls(columns, noise, modes, are_separate, of_modes, of_cells, cell_scales, gate_of(distances))

    @np.errstate(over="ignore", invalid="ignore")
    def measure(self, rows: Floats, from_cloud: Floats) -> tuple[Floats, Indices]:
        """Return the squared distances and the modes of (n, p) rows, given their (n,) squared ones from the cloud."""
        squares, numbers = np.empty(len(rows)), np.zeros(len(rows), np.intp)
        free = rows if len(self.columns) == rows.shape[1] else rows[:, self.columns]
        for block in blocks(rows, copies=len(self.modes)):
            placement = self.modes.place(free[block])
            distances = np.sqrt(from_cloud[block]) * (not self.are_separate)
            if len(self.modes) > 1:
                distances = np.maximum(distances, self.of_modes.distances(placement.sparseness))
                numbers[block] = placement.nearest
            distances = np.minimum(distances, self.gate + (distances - self.gate) * FAR_RATE)
            suspects = self.modes.may_have_odd_cell(placement, self.of_cells.least * self.cell_scales)
            if suspects.any():
                deviates = self.modes.conditionals(placement.subset(suspects)).deviates
                by_cell = self.of_cells.distances((deviates / self.cell_scales[:, None]).max(axis=0))
                distances[suspects] = np.maximum(distances[suspects], by_cell)
            squares[block] = distances**2
        return squares, numbers

    def radii(self, distance: float) -> Floats:
        """Return the (k,) radii past which each mode alone gives more than this distance. One mode is the cloud."""
        before_gate = max(distance, self.gate + (distance - self.gate) / FAR_RATE)
        if len(self.modes) == 1:
            return np.array([before_gate])
        return np.sqrt(self.modes.squares_at(self.of_modes.statistic_at(before_gate)))

    def to_document(self) -> dict[str, Any]:
        lines = {"of_modes": self.of_modes._asdict(), "of_cells": self.of_cells._asdict()}
        return vars(self) | {"modes": self.modes.to_document()} | lines

    @classmethod
    def from_document(cls, stated: MixtureDocument, p: int) -> Self:
        lengths = {len(stated.columns), len(set(stated.columns)), len(stated.noise), len(stated.cell_scales)}
        if max(stated.columns) >= p or len(lengths) > 1 or stated.columns != sorted(stated.columns):
            raise InvalidModelError("The columns of `mixture` do not suit the features. Export the model again.")
        return cls(
            np.array(stated.columns),
            np.array(stated.noise),
            Modes.from_document(stated.modes, len(stated.columns)),
            stated.are_separate,
            Line(**stated.of_modes.model_dump()),
            Line(**stated.of_cells.model_dump()),
            np.array(stated.cell_scales),
            stated.gate,
        )
