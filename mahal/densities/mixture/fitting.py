"""Fit the default. A pilot MCD shows whether the rows are bell-shaped, and if they are, it is the fit."""

from dataclasses import replace

import numpy as np

from mahal.arrays import Floats, Mask, representatives
from mahal.covariance.screening import farthest_cells, typical_deviations
from mahal.covariance.source import RowSource
from mahal.covariance.splitting import MOST_ROWS
from mahal.cutoffs import fitted
from mahal.densities.estimator import WILD_IN_SMALL_TABLES, Sample, Training
from mahal.densities.gaussian.estimate import Fit
from mahal.densities.gaussian.fitting import GaussianEstimator, require_enough, train
from mahal.densities.gaussian.mcd.estimate import Mcd
from mahal.densities.gaussian.preparing import Prepared
from mahal.densities.gaussian.shrinkage import Shrinkage
from mahal.densities.magnitudes import Magnitudes
from mahal.densities.mixture.bell_shape import EDGE, is_bell_shaped
from mahal.densities.mixture.density import MixtureDensity
from mahal.densities.mixture.training import Pilot, train_mixture
from mahal.densities.naming import LEAST_NAMED_SHARE, is_named
from mahal.notes import Note
from mahal.options import FitOptions

_FEW_ROWS = Note(
    "few_rows",
    "The rows are few for so many features, so their correlations are trusted only in part (shrinkage). "
    "More rows would reveal subtler outliers.",
)


class AutomaticEstimator(GaussianEstimator):
    density = MixtureDensity

    def fit_source(self, given: RowSource, sample: Sample, options: FitOptions) -> Training:
        is_small = _has_few_rows(given) and not options.asks_for_mcd
        require_enough(given, Shrinkage if is_small else Mcd)
        prepared = Prepared.of(given, options, is_robust=True)
        if is_small:
            return train(prepared, _fit_small_table(prepared.source, options), options)

        fit = Mcd.fit(prepared.source.pilot, options)
        repaired = prepared.with_rare_breaks(fit.estimate.gaussian)
        if repaired is not prepared:
            prepared, fit = repaired, Mcd.fit(repaired.source.pilot, options)
        squares = fit.distances.squares[prepared.source.pilot.is_usable]
        picks = representatives(squares, len(given.features), MOST_ROWS)
        magnitudes = Magnitudes.of(given.table, given.pilot.sample[picks], _has_magnitudes(prepared, options))

        pilot = Pilot(picks, given.pilot_positions[picks], squares[picks])
        is_bell = _is_bell(prepared.source.pilot.sample, squares, fit, options)
        if is_bell and given.has_gaps:
            fit = Mcd.fit_with_gaps(prepared.source, options, fit)
        if is_bell and not (options.finds_modes and _has_named_cluster(fit, sample)):
            training = train(prepared, fit, options)
        else:
            training = train_mixture(prepared, pilot, magnitudes, sample, options)
        population = replace(training.population, magnitudes=magnitudes)
        distances = population.with_wild_cells(training.distances, given.table)
        return replace(training, population=population, distances=distances)


def _has_few_rows(source: RowSource) -> bool:
    """Tell whether shrinkage serves better than the MCD.

    With under 2.5 rows a feature, the MCD's cutoff is so wide that it misses a cell 20 standard deviations out. With
    three features or fewer it does not, and shrinkage would flag twice alpha of the new rows.
    """
    n, p = source.effective_rows, source.n_varying
    return p > 3 and n < 2.5 * p + 2 and (n > Shrinkage.fewest_rows(p) or n < Mcd.fewest_rows(p))


def _fit_small_table(source: RowSource, options: FitOptions) -> Fit:
    """Fit by shrinkage, which is not robust, so leave out the rows with a cell far out in its own column."""
    pilot = source.pilot
    farthest = farthest_cells(pilot.sample, *typical_deviations(pilot.sample))
    fewest = max(Shrinkage.fewest_rows(source.n_varying), int(np.ceil(0.75 * len(farthest))))
    limit = max(WILD_IN_SMALL_TABLES, np.sort(farthest)[min(fewest, len(farthest)) - 1])
    screened = pilot.narrowed(pilot.in_table(farthest <= limit))
    fit = Shrinkage.fit(pilot if screened.moments.constant.all() else screened, options)
    return fit.for_table_of(source)._replace(notes=(_FEW_ROWS,))


def _has_magnitudes(prepared: Prepared, options: FitOptions) -> Mask:
    """Mark the columns in which a value's size says something: no angle, and none that is judged by frequency."""
    has_magnitudes = np.array([name not in options.periods for name in prepared.given.features])
    if prepared.rare:
        has_magnitudes[prepared.rare.columns[~prepared.rare.slopes.any(axis=1)]] = False
    return has_magnitudes


def _is_bell(rows: Floats, squares: Floats, fit: Fit, options: FitOptions) -> bool:
    """Tell whether the MCD's fit of (n, p) rows, whose squared distances are `squares`, describes their majority."""
    rank = fit.estimate.gaussian.rank
    if len(rows) < fitted.FEWEST_ROWS or not rank:
        return True
    if options.n_modes not in (None, 1):
        return False
    return is_bell_shaped(rows, squares, fit.calibration.training_rows, rank, may_split=options.finds_modes)


def _has_named_cluster(fit: Fit, sample: Sample) -> bool:
    """Tell whether a text column names the rows that lie far from the fit, which are then a mode of their own."""
    squares = fit.distances.squares
    is_far = squares > fit.calibration.training_rows.threshold_squared(EDGE)
    if is_far.mean() < LEAST_NAMED_SHARE or fit.sample_size < fitted.FEWEST_ROWS:
        return False
    some = representatives(squares, len(sample.features), MOST_ROWS)
    return is_named(sample, some, is_far[some])
