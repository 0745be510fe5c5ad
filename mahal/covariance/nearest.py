"""Find which of several Gaussians each row is nearest to."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.distances import RowDistances, measure
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.relations import COARSE_ROUNDING, Relations


class Nearest(Protocol):
    """Finds which of its members, such as a model's groups, each row is nearest to."""

    def nearest(self, rows: Floats) -> Indices:
        """Return the position of each row's nearest member, or -1 for a row with no cells."""


class NearestByMeasure(NamedTuple):
    """Finds the nearest member by asking each in turn how far the (n, p) rows are from it."""

    measures: Sequence[Callable[[Floats], Floats]]

    def nearest(self, rows: Floats) -> Indices:
        nearest = np.full(len(rows), -1)
        least = np.full(len(rows), np.inf)
        for number, measure_of in enumerate(self.measures):
            distances = measure_of(rows)
            nearest[distances < least] = number
            np.fmin(least, distances, out=least)
        return nearest


class NearestGaussian:
    """Stacks k Gaussians, so that one row is compared with all of them at once. Arrays are in scaled columns."""

    def __init__(
        self, members: Sequence[Gaussian], own_measures: Mapping[int, Callable[[Floats], RowDistances]] | None = None
    ) -> None:
        """Stack the members. Those whose rows take steps first are measured by `own_measures`, one by one."""
        self.members = members
        self._own_measures = own_measures or {}
        self._means = np.array([each.mean for each in members])
        self._scales = np.array([each.scale for each in members])
        # This is (k, p, p): each member's axes, and then its exact relations, which are given a tiny variance.
        self._directions = np.array(
            [np.vstack([each.axes, each.relations.axes / Relations.VARIANCE**0.5]) * each.scale for each in members]
        )
        self._is_axis = np.arange(self._means.shape[1]) < np.array([[each.rank] for each in members])

    def nearest(self, rows: Floats) -> Indices:
        if len(rows) < len(self.members) // 4:
            return np.array([self._nearest_to(row) for row in rows], np.intp)
        return NearestByMeasure([partial(self._squares, number) for number in range(len(self.members))]).nearest(rows)

    def _nearest_to(self, row: Floats) -> int:
        """Return the member nearest to a (p,) row. Only those that no lower bound rules out are measured."""
        if np.isnan(row).all():
            return -1
        bounds = self._lower_bounds(row)
        bounds[list(self._own_measures)] = 0
        first = int(bounds.argmin())
        candidates = np.flatnonzero(bounds < self._square(first, row) * (1 - 1e-6))
        if not len(candidates):
            return first
        return int(min([first, *candidates], key=lambda number: self._square(number, row)))

    def _square(self, number: int, row: Floats) -> float:
        return float(self._squares(number, row[None])[0])

    def _squares(self, number: int, rows: Floats) -> Floats:
        """Return the (n,) squared distances of (n, p) rows from the member at position `number`."""
        own = self._own_measures.get(number)
        return (own(rows) if own else measure(self.members[number], rows)).squares

    @np.errstate(over="ignore")
    def _lower_bounds(self, row: Floats) -> Floats:
        """Return lower bounds on a (p,) row's k squared distances.

        They are exact but for slight misses of a relation, which rounding may explain.
        """
        is_gap = np.isnan(row)
        offsets = np.where(is_gap, 0, (row - self._means) / self._scales).clip(-FARTHEST_CELL, FARTHEST_CELL)
        whitened = self._directions @ offsets[:, :, None]
        if is_gap.any():  # Each gap takes the value that brings the row nearest.
            free = self._directions[:, :, is_gap]
            whitened -= free @ np.linalg.solve(free.mT @ free, free.mT @ whitened)
        squares = whitened[:, :, 0] ** 2
        misses = np.sqrt(squares.sum(axis=1, where=~self._is_axis) * Relations.VARIANCE)
        breaks = Relations.distances_of(misses, allowed=COARSE_ROUNDING)
        return np.asarray(squares.sum(axis=1, where=self._is_axis) + breaks**2)
