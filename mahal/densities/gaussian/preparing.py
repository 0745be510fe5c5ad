"""Make rows ready for an estimate: hold their rare values apart, and transform their skewed columns."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, evenly_spaced
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.source import RowSource
from mahal.densities.gaussian.mcd.search import MOST_SEARCHED_IN_FULL
from mahal.densities.gaussian.rare import RareValues
from mahal.densities.gaussian.student import rough_squares
from mahal.options import FitOptions
from mahal.steps.skew import Candidates, logarithms
from mahal.steps.step import Step
from mahal.steps.transforms import Transforms

# Transforms are chosen without the farthest rows, or they would be chosen to hide them.
NEAREST_SHARE = 0.95
# A work budget: the rows that show the skew of a column by itself.
ROWS_FOR_ONE_COLUMN = 500


class Prepared(NamedTuple):
    """Holds the rows as they were `given`, and as `source` without their `rare` values and after the `steps`."""

    given: RowSource
    rare: RareValues | None
    steps: tuple[Step, ...]
    source: RowSource

    @classmethod
    def of(cls, given: RowSource, options: FitOptions, *, is_robust: bool) -> Self:
        """Take the logarithms that were asked for. For a robust fit, hold the rare values apart first."""
        rare = _rare_values(given) if is_robust else None
        if rare and options.is_automatic and options.transform != "log" and given.n_usable > 2 * len(given.features):
            rare = rare.with_totals(given.gaussian, given.n_fitted)
        prepared = cls(given, rare, (), given.mapped(rare.apply) if rare else given)
        return prepared.then(logarithms(prepared.source.fitted_rows)) if options.transform == "log" else prepared

    def then(self, transforms: Transforms) -> Self:
        """Add a step. It spares the columns of a relation with rare breaks, which would no longer hold."""
        if self.rare:
            transforms = replace(transforms, powers=np.where(self.rare.slopes.any(axis=0), 1, transforms.powers))
            transforms.powers[self.rare.columns] = 1
        if not transforms.columns.any():
            return self
        return self._replace(steps=(transforms,), source=self.source.mapped(transforms.apply))

    def to_original(self, rows: Floats) -> Floats:
        """Undo the step, if there is one, on (n, p) rows."""
        return self.steps[0].to_original(rows) if self.steps else rows

    def with_rare_breaks(self, robust: Gaussian) -> Self:
        """Hold apart the breaks of those exact relations of a robust fit which several rows break."""
        breaks = None if self.steps else RareValues.breaking(robust, self.source.fitted_rows)
        if not breaks:
            return self
        rare = self.rare.joined(breaks, self.given.fitted_rows) if self.rare else breaks
        return self._replace(rare=rare, source=self.given.mapped(rare.apply))


def choose_transforms(rows: Floats, pilot_squares: Floats) -> tuple[Transforms, Mask]:
    """Choose transforms for the skewed columns of (n, p) rows, given their (n,) squared distances in a pilot fit.

    They are chosen twice, as the rows that are farthest before any transform are just the long end of a skewed column.
    The first choice is only a start, so with many features it is made column by column.
    The mask marks the rows that lie in no far cluster.
    """
    candidates = Candidates(rows)

    nearest = _nearest(pilot_squares, np.ones(len(rows), bool))
    if rows.shape[1] <= MOST_SEARCHED_IN_FULL:
        first = candidates.best(nearest)
    else:
        first = candidates.best_alone(nearest[evenly_spaced(len(nearest), ROWS_FOR_ONE_COLUMN)])
    squares, is_near = rough_squares(first.apply(rows), pilot_squares)
    return candidates.best(_nearest(squares, is_near)), is_near


def _nearest(squares: Floats, among: Mask) -> Indices:
    """Return the positions of the nearest of the rows in the (n,) mask, by their (n,) squared distances."""
    nearest = np.flatnonzero(among)[np.argsort(squares[among], kind="stable")]
    return nearest[: int(np.ceil(NEAREST_SHARE * len(nearest)))]


def _rare_values(source: RowSource) -> RareValues | None:
    """Find the columns that nearly always hold one value.

    Departures that a cluster's sample lacks show in the scatter of all rows, and one row then stands for them.
    """
    rows = source.fitted_rows
    if source.total:
        is_unseen = (np.fmax.reduce(rows) == np.fmin.reduce(rows)) & ~source.moments.constant
        if is_unseen.any():
            departed = np.fmax.reduce(rows) + np.sqrt(source.moments.scatter.diagonal())
            rows = np.vstack([rows, np.where(is_unseen, departed, rows[0])])
    return RareValues.found_in(rows)
