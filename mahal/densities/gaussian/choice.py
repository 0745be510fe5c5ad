"""Choose a population's steps and estimator: those that were asked for, and otherwise what its rows need."""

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
    """Holds the chosen steps, the rows after those steps (`source`), and the fit of those rows."""

    steps: tuple[Step, ...]
    source: RowSource
    fit: Fit


def first_estimator(source: RowSource, options: FitOptions) -> type[Estimate]:
    """Return the estimator that was asked for, or else the one that `auto` starts from.

    With under 2.5 rows a feature, the MCD's cutoff is so wide that it misses a cell 20 standard deviations out, so
    shrinkage is used. With three features or fewer it does not, and shrinkage would flag twice alpha of the new rows.
    """
    if options.method not in (None, "auto"):
        return METHODS[options.method]
    n, p = source.effective_rows, source.n_varying
    has_few_rows = p > 3 and n < 2.5 * p + 2
    can_shrink = n > Shrinkage.fewest_rows(p)
    is_too_small_for_mcd = n < Mcd.fewest_rows(p)
    may_choose = options.is_automatic and not options.asks_for_mcd
    return Shrinkage if may_choose and has_few_rows and (can_shrink or is_too_small_for_mcd) else Mcd


def choose(kind: type[Estimate], source: RowSource, options: FitOptions) -> Choice:
    """Choose the transforms and fit the rows, starting from the estimator `kind`.

    A pilot MCD fit shows whether the rows are bell-shaped. If they are, `auto` keeps it. Otherwise it transforms the
    skewed columns and fits a multivariate t.
    """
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
    rows = source.pilot.sample
    squares = pilot.distances.squares[source.pilot.is_usable]
    if options.is_automatic:
        rank = pilot.estimate.gaussian.rank
        null = pilot.calibration.training_rows
        if len(rows) < fitted.FEWEST_ROWS or is_bell_shaped(rows, squares, null, rank):
            return Choice(steps, source, Mcd.fit_with_gaps(source, options, pilot) if source.has_gaps else pilot)
    if may_transform:
        transforms = _transforms(rows, squares)
        if transforms.columns.any():
            steps = (transforms,)
            source = source.mapped(transforms.apply)
    if not options.is_automatic:
        return Choice(steps, source, kind.fit_all(source, options))
    fit = Student.fit_from(source, squares, at_core=True)
    return Choice(steps, source, fit._replace(notes=(_NOT_BELL_SHAPED, *fit.notes)))


_NOT_BELL_SHAPED = Note(
    "heavy_tails",
    "The rows are not bell-shaped, so the fit allows for heavy tails (student), and the cutoff comes from "
    "the rows' own distances.",
    remedy="{method=mcd} gives the textbook fit.",
)
_FEW_ROWS = Note(
    "few_rows",
    "The rows are few for so many features, so their correlations are trusted only in part (shrinkage). "
    "More rows would reveal subtler outliers.",
)


def _transforms(rows: Floats, pilot_squares: Floats) -> Transforms:
    """Choose transforms for the skewed columns of (n, p) rows, given their (n,) squared distances in the pilot fit.

    They are chosen twice, as the rows that are farthest before any transform are just the long end of a skewed column.
    """
    picks = representatives(pilot_squares, rows.shape[1], most=2000)
    rows, pilot_squares = rows[picks], pilot_squares[picks]
    candidates = Candidates(rows)

    def best_for_nearest(squares: Floats, among: Mask) -> Transforms:
        nearest = np.flatnonzero(among)[np.argsort(squares[among], kind="stable")]
        return candidates.best(nearest[: int(np.ceil(NEAREST_SHARE * len(nearest)))])

    first = best_for_nearest(pilot_squares, np.ones(len(rows), bool))
    return best_for_nearest(*rough_squares(first.apply(rows), pilot_squares))


def _fit_small_table(source: RowSource, options: FitOptions) -> Fit:
    """Fit by shrinkage, which is not robust, so leave out the rows with a cell far out in its own column."""
    pilot = source.pilot
    farthest = farthest_cells(pilot.sample, *typical_deviations(pilot.sample))
    fewest = max(Shrinkage.fewest_rows(source.n_varying), int(np.ceil(0.75 * len(farthest))))
    limit = max(WILD_IN_SMALL_TABLES, np.sort(farthest)[min(fewest, len(farthest)) - 1])
    screened = pilot.narrowed(pilot.in_table(farthest <= limit))
    fit = Shrinkage.fit(pilot if screened.moments.constant.all() else screened, options)
    return fit.for_table_of(source)._replace(notes=(_FEW_ROWS,))
