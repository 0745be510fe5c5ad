"""Fit a Gaussian density to the rows of one population, with its null distributions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar, get_args

import numpy as np

from mahal import notes
from mahal.arrays import Floats, Indices, Mask, representatives, scattered
from mahal.covariance.distances import RowDistances
from mahal.covariance.em import completed
from mahal.covariance.moments import Moments
from mahal.covariance.normality import normality_p_value
from mahal.covariance.screening import SAMPLE_ROWS
from mahal.covariance.source import RowSource
from mahal.covariance.splitting import MOST_ROWS
from mahal.cutoffs import empirical, fitted
from mahal.cutoffs.distribution import GROSS, Calibration, TrainingRows
from mahal.densities.abilities import DriftTestable
from mahal.densities.density import Nulls
from mahal.densities.estimator import Estimator, Sample, Training, find_estimator
from mahal.densities.gaussian.autocorrelation import autocorrelations
from mahal.densities.gaussian.classical import Classical
from mahal.densities.gaussian.density import GaussianDensity
from mahal.densities.gaussian.estimate import Estimate, Fit
from mahal.densities.gaussian.mcd.estimate import Mcd
from mahal.densities.gaussian.memory import StretchVariation, measured_rows
from mahal.densities.gaussian.methods import METHODS
from mahal.densities.gaussian.preparing import Prepared, choose_transforms
from mahal.densities.gaussian.state import SampleSize, nulls_with
from mahal.densities.gaussian.student import Student
from mahal.densities.population import Population
from mahal.densities.ranges import Ranges
from mahal.errors import Place, TooFewRowsError, UnusableDataError, quoted
from mahal.limits import FEWEST_CELLS
from mahal.notes import Note
from mahal.options import Cutoff, FitOptions, Method

# The cutoffs that are made from the training rows, and only when they are used.
CALIBRATIONS: dict[Cutoff, Callable[[TrainingRows], Calibration]] = {
    "empirical": empirical.calibration,
    "fitted": fitted.calibration,
}


class GaussianEstimator(Estimator):
    density: ClassVar[type[GaussianDensity]] = GaussianDensity

    def fit(self, sample: Sample, options: FitOptions) -> Training:
        if sample.source:
            return self.fit_source(sample.source, sample, options)
        rows = sample.rows.values
        lent = _lent_cells(rows, sample.table) if sample.table is not None and options.uses_gaps else rows[:0]
        if not len(lent):
            return self.fit_source(RowSource.of(rows, sample.features, options.uses_gaps), sample, options)
        training = self.fit_source(RowSource.of(np.vstack([rows, lent]), sample.features, True), sample, options)
        return _of_first_rows(training, len(rows))

    def fit_source(self, given: RowSource, sample: Sample, options: FitOptions) -> Training:
        """Fit the sample's rows, once they have been screened."""
        return fit_named(given, options)

    def fewest_rows(self, method: str, p: int) -> int:
        return METHODS[method].fewest_rows(p)

    def is_robust(self, options: FitOptions) -> bool:
        return options.method in (None, "auto") or METHODS[options.method].is_robust

    def usable_rows(self, values: Floats, features: tuple[str, ...], options: FitOptions) -> Mask:
        return RowSource.of(values, features, options.uses_gaps).is_fitted


def fit_named(given: RowSource, options: FitOptions) -> Training:
    """Fit the method that the options name, or the MCD if they imply it."""
    kind = METHODS[options.method or "mcd"]
    given = kind.screen(given)
    require_enough(given, kind)
    prepared = Prepared.of(given, options, is_robust=kind.is_robust)
    may_transform = options.chooses_transforms and given.effective_rows >= Mcd.fewest_rows(prepared.source.n_varying)
    # A total equals its one part only until a rare fee is added, so rare values call for a look at the relations.
    if may_transform or prepared.rare:
        pilot = Mcd.fit(prepared.source.pilot, options)
        if prepared.rare:
            prepared = prepared.with_rare_breaks(pilot.estimate.gaussian)
        if may_transform:
            squares = pilot.distances.squares[prepared.source.pilot.is_usable]
            picks = representatives(squares, len(given.features), MOST_ROWS)
            prepared = prepared.then(choose_transforms(prepared.source.pilot.sample[picks], squares[picks])[0])
    return train(prepared, kind.fit_all(prepared.source, options), options)


def train(prepared: Prepared, fit: Fit, options: FitOptions) -> Training:
    """Calibrate a fit of the prepared rows, and make its population."""
    if not fit.estimate.gaussian.rank:  # All but a few rows are one and the same.
        fit = Classical.fit_all(prepared.source, options)
    nulls, own_nulls = calibrate(fit, options, partial(_training_rows, prepared.source, fit, options))
    density = GaussianDensity(nulls=nulls, uses_gaps=options.uses_gaps, estimate=fit.estimate, rare=prepared.rare)
    return complete(prepared, fit, density, fit.distances, own_nulls, options)


def calibrate(fit: Fit, options: FitOptions, rows_for: Callable[[Cutoff], TrainingRows]) -> tuple[Nulls, Nulls]:
    """Return the null distributions of new rows, and those of the fit's own."""
    rank = fit.estimate.gaussian.rank
    for_new_rows = nulls_with(fit.calibration.new_rows, rank)
    for_own_rows = nulls_with(fit.calibration.training_rows, rank)
    for name in CALIBRATIONS.keys() & {options.cutoff, fit.estimate.default_cutoff}:
        for_new_rows[name], for_own_rows[name] = CALIBRATIONS[name](rows_for(name))
    return for_new_rows, for_own_rows


def complete(
    prepared: Prepared, fit: Fit, density: GaussianDensity, distances: RowDistances, own: Nulls, options: FitOptions
) -> Training:
    """Add what updates, drift tests and explanations will need to a calibrated density, and make its population.

    `distances` are those of the prepared rows, and `own` their null distributions.
    """
    given, _, steps, source = prepared
    population = Population(density, options.cutoff or fit.estimate.default_cutoff, steps, given.n_fitted)
    training = Training(population, density.with_rare_values(distances, given.table), fit.used, own)

    size = SampleSize(fit.sample_size, fit.sample_size)
    if fit.estimate.is_robust or options.is_automatic:
        is_gross = replace(training, distances=fit.distances).is_beyond("chi2_corrected", GROSS)
        size = _sample_size(source, fit, source.is_fitted & ~is_gross)
    density = replace(density, sample_size=size)
    # A cluster's sample has no order.
    correlations = np.zeros(1) if source.total else autocorrelations(source.pilot.sample, density.gaussian)
    if correlations.any() and not density.obstacle(DriftTestable):
        density = replace(density, memory=_memory(given, population.transformed, density))
    population = replace(
        population,
        density=density,
        ranges=_ranges(given, training, keeps_ends=isinstance(fit.estimate, Student)),
        normality_p_value=None if options.is_series else normality_p_value(given.pilot),
    )
    # In a sorted table a few columns follow the order. In a log, most do.
    on_order = notes.on_autocorrelation(float(np.quantile(correlations, 2 / 3, method="higher")))
    all_notes = *_on_rows(given), *fit.notes, *population.notes(source.features), *on_order
    return replace(training, population=population, notes=all_notes, counted=source.is_complete | source.is_partial)


def _lent_cells(rows: Floats, all_rows: Floats) -> Floats:
    """Return a few rows with just the quantiles of each column that a group lacks, as a site may lack a sensor."""
    is_lacking = np.count_nonzero(np.isfinite(rows), axis=0) < FEWEST_CELLS
    if not is_lacking.any() or is_lacking.all() or not np.isfinite(all_rows[:, is_lacking]).any(axis=0).all():
        return rows[:0]
    lent = np.full((FEWEST_CELLS, rows.shape[1]), np.nan)
    cells = np.where(np.isinf(all_rows[:, is_lacking]), np.nan, all_rows[:, is_lacking])
    lent[:, is_lacking] = np.nanquantile(cells, np.linspace(0.1, 0.9, FEWEST_CELLS), axis=0)
    return lent


def _of_first_rows(training: Training, n: int) -> Training:
    """Return the training without the rows after the first n."""
    assert training.used is not None and training.counted is not None and training.population.n_rows
    n_rows = training.population.n_rows - (len(training.used) - n)
    return replace(
        training,
        population=replace(training.population, n_rows=n_rows),
        distances=training.distances.subset(np.arange(n)),
        used=training.used[:n],
        counted=training.counted[:n],
    )


def _ranges(given: RowSource, training: Training, keeps_ends: bool) -> Ranges:
    """Return the columns' ranges without gross outliers. A bell has no ends, so only its signs are kept."""
    is_ordinary = given.is_fitted & ~training.is_beyond(training.population.density.robust_cutoff, GROSS)
    if keeps_ends:
        return Ranges.of(given.table, is_ordinary)
    some = scattered(len(given.table), SAMPLE_ROWS)
    return Ranges.of(given.table[some], is_ordinary[some]).signs


def _memory(given: RowSource, step: Callable[[Floats], Floats], density: GaussianDensity) -> StretchVariation:
    """Measure how far stretches of these autocorrelated rows stray by chance."""
    some, longest = measured_rows(given.n_fitted, len(given.features))
    table = step(given.table[np.flatnonzero(given.is_fitted)[some]])
    rows = density.completed(table)
    reach = density.gaussian.squared_distances(rows) / density.baseline_limit
    departs = density.rare.departs(table) if density.rare else np.zeros((len(rows), 0), bool)
    return StretchVariation.of(rows, density.reference, reach, departs, longest)


def _sample_size(source: RowSource, fit: Fit, is_near: Mask) -> SampleSize:
    """Return the fit's sample size, with the rows that are near as the baseline of drift tests."""
    if source.has_gaps:
        baseline = Moments.of(completed(fit.estimate.gaussian, source.table[is_near]))
        # A drift test has one sample size, so it takes that of the sparsest column.
        n_cells = max(source.fewest_cells, 3 * len(source.features))
        worth = min(source.effective_rows, n_cells) / len(source.fitted_rows)
        baseline = replace(baseline, squared_weight=baseline.squared_weight / worth)
    else:
        baseline = Moments.of(source.table, is_near)
    gross_share = float(1 - baseline.weight / np.count_nonzero(source.is_complete | source.is_partial))
    return SampleSize(fit.sample_size, fit.sample_size, gross_share, baseline if baseline.weight > 1 else None)


def _training_rows(source: RowSource, fit: Fit, options: FitOptions, cutoff: Cutoff) -> TrainingRows:
    """Gather the distances that a cutoff is made from.

    Broken relations do not count: a level that only a few rows have would push a cutoff out of all reach.
    """
    estimate = fit.estimate
    gaussian = estimate.gaussian
    rows = source.pilot.sample
    if cutoff == "empirical":
        squares = gaussian.squared_distances_within(rows)
        directions = np.full(len(rows), gaussian.rank)
    else:
        counts = fit.used & ~fit.distances.breaks_relation
        squares = fit.distances.squares[counts]
        directions = fit.distances.all_directions(gaussian.rank)[counts]

    def held_out(block: Indices) -> Floats:
        rest = RowSource.of(np.delete(rows, block, axis=0), source.features)
        refit = estimate.fit(rest, options).estimate.gaussian if rest.n_varying else rest.gaussian
        return refit.squared_distances_within(rows[block])

    fewest = estimate.fewest_rows(rows.shape[1])
    return TrainingRows(squares, directions, gaussian.rank, fewest, held_out, lambda: estimate.left_out(squares, fit))


def _on_rows(source: RowSource) -> Iterator[Note]:
    """Say which rows took no part, and which took part with gaps."""
    n_left_out = max(source.n_rows - source.n_complete - source.n_partial, 0)
    columns = _columns_with_gaps(source) if source.n_rows > source.n_complete else ()
    yield from notes.on_unusable_rows(n_left_out, source.n_complete - source.n_usable, columns, source.has_gaps)
    if source.has_gaps:
        yield notes.on_partial_rows(source.n_partial, columns)


def _columns_with_gaps(source: RowSource) -> tuple[str, ...]:
    return notes.columns_with_gaps(source.features, np.count_nonzero(~np.isfinite(source.table), axis=0).tolist())


def require_enough(source: RowSource, kind: type[Estimate]) -> None:
    """Refuse rows that are too few or too much alike for the method."""
    p = source.n_varying if source.n_fitted > 1 else len(source.features)
    if not p:
        raise UnusableDataError(
            f"Nothing varies: all {source.n_fitted:,} usable rows are the same. Send at least "
            f"{kind.fewest_rows(len(source.features))} rows that differ, or PUT a known mean and covariance."
        )
    if source.n_fitted < kind.fewest_rows(p):
        message = _too_few_rows(source, kind, p)
    elif source.has_gaps and source.fewest_cells < FEWEST_CELLS:
        message = (
            f"Each feature needs at least {FEWEST_CELLS} values. Fill in the column, or leave it out with exclude."
        )
    else:
        return
    columns = _columns_with_gaps(source)
    if columns:
        raise TooFewRowsError(f"{message} Column {quoted(columns[0])} has the most gaps.", [Place(column=columns[0])])
    raise TooFewRowsError(message)


def _too_few_rows(source: RowSource, kind: type[Estimate], p: int) -> str:
    """Word the refusal of too few rows for p varying features, with the methods that need fewer."""
    n, needed = source.n_fitted, kind.fewest_rows(p)
    rows = "rows" if source.has_gaps else "complete rows"
    message = f"method={kind.method} needs at least {needed:,} {rows} for {p:,} features, and the table has {n:,}"
    n_unusable = source.n_rows - n
    if n_unusable:
        message += f" ({n_unusable:,} more have a missing, infinite or fill value: exclude the columns that hold those)"
    needs = {method: find_estimator(method).fewest_rows(method, p) for method in get_args(Method)}
    most = min(max(n, min(needs.values())), needed - 1)
    others = "".join(f", or use method={name}, which needs {count}" for name, count in needs.items() if count <= most)
    return f"{message}. Send more rows{others}."
