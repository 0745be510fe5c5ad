"""Which steps and which estimate a population gets: those that were asked for, and for the rest what its rows need."""

from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Mask, representatives
from mahal.covariance.screening import farthest_cells, typical_deviations
from mahal.covariance.source import RowSource
from mahal.cutoffs import fitted
from mahal.densities.estimator import WILD_IN_SMALL_TABLES
from mahal.densities.gaussian.bell_shape import is_bell_shaped
from mahal.densities.gaussian.estimate import Estimate, Fit
from mahal.densities.gaussian.mcd.estimate import Mcd
from mahal.densities.gaussian.methods import METHODS
from mahal.densities.gaussian.shrinkage import Shrinkage
from mahal.densities.gaussian.student import Student, rough_squares
from mahal.notes import Note
from mahal.options import FitOptions
from mahal.steps.skew import Candidates, logarithms
from mahal.steps.step import Step
from mahal.steps.transforms import Transforms

# Transforms are chosen without the farthest rows, or they would be chosen to hide them.
NEAREST_SHARE = 0.95


class Choice(NamedTuple):
    """`source` holds the rows after the steps."""

    steps: tuple[Step, ...]
    source: RowSource
    fit: Fit


def first_estimator(source: RowSource, options: FitOptions) -> type[Estimate]:
    """With under 2.5 rows a feature, the MCD's cutoff is so wide that it misses a cell 20 standard deviations out.

    With three features or fewer it does not, and shrinkage would flag twice alpha of the new rows.
    """
    if options.method not in (None, "auto"):
        return METHODS[options.method]
    n, p = source.effective_rows, source.n_varying
    is_small = n < 2.5 * p + 2 and (n > Shrinkage.fewest_rows(p) or n < Mcd.fewest_rows(p)) and p > 3
    return Shrinkage if options.is_automatic and is_small and not options.asks_for_mcd else Mcd


def choose(kind: type[Estimate], source: RowSource, options: FitOptions) -> Choice:
    steps: tuple[Step, ...] = ()
    if options.transform == "log":
        steps = (logarithms(source.fitted_rows),)
        source = source.mapped(steps[0].apply)
    if kind is Shrinkage and options.is_automatic:
        return Choice(steps, source, _fit_small_table(source, options))
    may_transform = options.chooses_transforms and source.effective_rows >= Mcd.fewest_rows(source.n_varying)
    if not (options.is_automatic or may_transform):
        return Choice(steps, source, kind.fit_all(source, options))

    pilot = Mcd.fit(source.pilot, options)
    rows, squares = source.pilot.sample, pilot.distances.squares[source.pilot.is_usable]
    if options.is_automatic:
        rank, null = pilot.estimate.gaussian.rank, pilot.calibration.training_rows
        if len(rows) < fitted.FEWEST_ROWS or is_bell_shaped(rows, squares, null, rank):
            return Choice(steps, source, Mcd.fit_with_gaps(source, options, pilot) if source.has_gaps else pilot)
    if may_transform and (transforms := _transforms(rows, squares)).columns.any():
        steps, source = (transforms,), source.mapped(transforms.apply)
    if not options.is_automatic:
        return Choice(steps, source, kind.fit_all(source, options))
    fit = Student.fit_from(source, squares, at_core=True)
    return Choice(steps, source, fit._replace(notes=(_NOT_BELL_SHAPED, *fit.notes)))


_NOT_BELL_SHAPED = Note(
    "heavy_tails",
    "The rows are not bell-shaped, so the fit allows for heavy tails (method=student), and the cutoff comes from "
    "the rows' own distances.",
    remedy="{method=mcd} gives the textbook fit.",
)
_FEW_ROWS = Note(
    "few_rows",
    "The rows are few for so many features, so their correlations are trusted only in part (method=shrinkage). "
    "More rows would reveal subtler outliers.",
)


def _transforms(rows: Floats, pilot_squares: Floats) -> Transforms:
    """Chosen twice: the rows that are farthest before any transform are just the long end of a skewed column."""
    picks = representatives(pilot_squares, rows.shape[1], most=2000)
    rows, pilot_squares = rows[picks], pilot_squares[picks]
    candidates = Candidates(rows)

    def best_for_nearest(squares: Floats, among: Mask) -> Transforms:
        nearest = np.flatnonzero(among)[np.argsort(squares[among], kind="stable")]
        return candidates.best(nearest[: int(np.ceil(NEAREST_SHARE * len(nearest)))])

    first = best_for_nearest(pilot_squares, np.ones(len(rows), bool))
    return best_for_nearest(*rough_squares(first.apply(rows), pilot_squares))


def _fit_small_table(source: RowSource, options: FitOptions) -> Fit:
    """Shrinkage is not robust, so rows with a cell that is far out in its own column are left out first."""
    pilot = source.pilot
    farthest = farthest_cells(pilot.sample, *typical_deviations(pilot.sample))
    fewest = max(Shrinkage.fewest_rows(source.n_varying), int(np.ceil(0.75 * len(farthest))))
    limit = max(WILD_IN_SMALL_TABLES, np.sort(farthest)[min(fewest, len(farthest)) - 1])
    tame = pilot.narrowed(pilot.in_table(farthest <= limit))
    fit = Shrinkage.fit(pilot if tame.moments.constant.all() else tame, options)
    return fit.for_table_of(source)._replace(notes=(_FEW_ROWS,))
