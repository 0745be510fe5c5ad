"""From the rows of one population to its calibrated estimate."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from mahal import notes
from mahal.arrays import Floats, Indices, Mask, evenly_spaced
from mahal.covariance.distances import RowDistances, p_values
from mahal.covariance.em import completed
from mahal.covariance.moments import Moments
from mahal.covariance.normality import normality_p_value
from mahal.covariance.screening import SAMPLE_ROWS
from mahal.covariance.source import RowSource
from mahal.cutoffs import empirical, fitted
from mahal.cutoffs.distribution import GROSS, Calibration, NullDistribution, TrainingRows
from mahal.densities.gaussian.autocorrelation import autocorrelation
from mahal.densities.gaussian.choice import choose, first_estimator
from mahal.densities.gaussian.classical import Classical
from mahal.densities.gaussian.estimate import Estimate, Fit, estimator
from mahal.densities.gaussian.memory import Memory, measured_rows
from mahal.densities.gaussian.rare import RareValues, loosened_for_departures
from mahal.densities.gaussian.student import Student
from mahal.errors import Place, TooFewRowsError, UnusableDataError, quoted
from mahal.notes import Note
from mahal.options import DEFAULT_ALPHA, Cutoff, FitOptions, Method
from mahal.populations.population import Population, SampleSize, nulls_with
from mahal.populations.ranges import Ranges

# The cutoffs that are made from the training rows, and only when they are used.
CALIBRATIONS: dict[Cutoff, Callable[[TrainingRows], Calibration]] = {
    "empirical": empirical.calibration,
    "fitted": fitted.calibration,
}
# The fewest cells that give a column a mean and a spread.
FEWEST_CELLS = 3


@dataclass(frozen=True)
class Training:
    """A population, and how it sees the rows that it was given. Those that it `used` have `nulls` of their own."""

    population: Population
    used: Mask
    distances: RowDistances
    nulls: Mapping[Cutoff, NullDistribution]
    notes: tuple[Note, ...] = ()
    n_flagged: int = 0

    def p_values(self, cutoff: Cutoff) -> Floats:
        """Rows that took no part in the fit are judged as new rows."""
        rank, others = self.population.rank, np.flatnonzero(~self.used)
        values = p_values(self.distances, rank, self.nulls[cutoff])
        values[others] = p_values(self.distances.among(others), rank, self.population.nulls[cutoff])
        return values

    def of_first(self, n: int) -> "Training":
        """Without the rows after the first n."""
        population = replace(self.population, n_rows=(self.population.n_rows or 0) - (len(self.used) - n))
        return replace(self, population=population, used=self.used[:n], distances=self.distances.among(np.arange(n)))

    def is_beyond(self, cutoff: Cutoff, alpha: float) -> Mask:
        """Which rows have a p-value under alpha. For complete rows, a threshold takes less time."""
        if len(self.distances.partial):
            return self.p_values(cutoff) < alpha
        own, new = (nulls[cutoff].threshold_squared(alpha) for nulls in (self.nulls, self.population.nulls))
        return self.distances.squares > (own if self.used.all() else np.where(self.used, own, new))


def train(given: RowSource, options: FitOptions) -> Training:
    kind = first_estimator(given, options)
    source = given = given if options.is_automatic else kind.screen(given)
    _require_enough(source, kind)
    rare = _rare_values(source) if kind.is_robust or options.is_automatic else None
    steps, source, fit = choose(kind, source.mapped(rare.apply) if rare else source, options)
    if not fit.estimate.gaussian.rank:  # All but a few rows are one and the same.
        fit = Classical.fit_all(source, options)
    fit = loosened_for_departures(fit, given.table, source)
    cutoff, alpha = options.cutoff or fit.estimate.default_cutoff, options.alpha or DEFAULT_ALPHA
    for_new_rows, for_own_rows = (nulls_with(null, fit.estimate.gaussian.rank) for null in fit.calibration)
    for name in CALIBRATIONS.keys() & {cutoff, fit.estimate.default_cutoff}:
        for_new_rows[name], for_own_rows[name] = CALIBRATIONS[name](_training_rows(source, fit, options, name))
    population = Population(fit.estimate, for_new_rows, cutoff, steps, rare, options.uses_gaps, given.n_fitted)
    population.null(cutoff, alpha)
    training = Training(population, fit.used, population.with_rare_values(fit.distances, given.table), for_own_rows)
    is_flagged, is_counted = training.is_beyond(cutoff, alpha), source.is_complete | source.is_partial
    size = SampleSize(fit.sample_size, fit.sample_size)
    if fit.estimate.is_robust or options.is_automatic:
        is_far = replace(training, distances=fit.distances).is_beyond("chi2_corrected", GROSS)
        size = _sample_size(source, fit, source.is_fitted & ~is_far)
    population = replace(
        population,
        sample_size=size,
        ranges=_ranges(given, training),
        flagged_share=float(np.count_nonzero(is_flagged & is_counted) / np.count_nonzero(is_counted)),
        normality_p_value=None if options.is_series else normality_p_value(given.pilot),
    )
    # A cluster's sample has no order.
    correlation = 0 if source.total else autocorrelation(source.pilot.sample, population.gaussian)
    if correlation and not population.drift_refusal:
        population = replace(population, memory=_memory(given, population))
    all_notes = *_on_rows(given), *fit.notes, *population.notes(source.features), *notes.on_autocorrelation(correlation)
    return replace(training, population=population, notes=all_notes, n_flagged=int(np.count_nonzero(is_flagged)))


def _ranges(given: RowSource, training: Training) -> Ranges:
    """Without gross outliers. A bell has no ends, so the range of its sample tells no more than its signs."""
    population = training.population
    is_ordinary = given.is_fitted & ~training.is_beyond(population.robust_cutoff, GROSS)
    if isinstance(population.estimate, Student):
        return Ranges.of(given.table, is_ordinary)
    some = evenly_spaced(len(given.table), SAMPLE_ROWS)
    return Ranges.of(given.table[some], is_ordinary[some]).signs


def _memory(given: RowSource, population: Population) -> Memory:
    some, longest = measured_rows(given.n_fitted, len(given.features))
    table = given.table[np.flatnonzero(given.is_fitted)[some]]
    rows = population.completed(table)
    reach = population.gaussian.squared_distances(rows) / population.baseline_limit
    departs = population.rare.departs(table) if population.rare else np.zeros((len(rows), 0), bool)
    return Memory.of(rows, population.reference, reach, departs, longest)


def _rare_values(source: RowSource) -> RareValues | None:
    """Departures that a cluster's sample lacks show in the scatter of all rows, and one row then stands for them."""
    rows = source.fitted_rows
    if source.total:
        is_unseen = (np.fmax.reduce(rows) == np.fmin.reduce(rows)) & ~source.moments.constant
        if is_unseen.any():
            departed = np.fmax.reduce(rows) + np.sqrt(source.moments.scatter.diagonal())
            rows = np.vstack([rows, np.where(is_unseen, departed, rows[0])])
    return RareValues.found_in(rows)


def _sample_size(source: RowSource, fit: Fit, is_near: Mask) -> SampleSize:
    """With the rows that are near as the baseline of drift tests."""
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
    """Broken relations do not count: a level that only a few rows have would push a cutoff out of all reach."""
    estimate, gaussian, rows = fit.estimate, fit.estimate.gaussian, source.pilot.sample
    if cutoff == "empirical":
        squares, directions = gaussian.squared_distances_within(rows), np.full(len(rows), gaussian.rank)
    else:
        counts = fit.used & ~fit.distances.breaks_relation
        squares, directions = fit.distances.squares[counts], fit.distances.all_directions(gaussian.rank)[counts]

    def held_out(block: Indices) -> Floats:
        rest = RowSource.of(np.delete(rows, block, axis=0), source.features)
        refit = estimate.fit(rest, options).estimate.gaussian if rest.n_varying else rest.gaussian
        return refit.squared_distances_within(rows[block])

    fewest = estimate.fewest_rows(rows.shape[1])
    return TrainingRows(squares, directions, gaussian.rank, fewest, held_out, lambda: estimate.left_out(squares, fit))


def _on_rows(source: RowSource) -> Iterator[Note]:
    n_left_out = max(source.n_rows - source.n_complete - source.n_partial, 0)
    columns = notes.columns_with_gaps(source.features, _gap_counts(source)) if source.n_rows > source.n_complete else ()
    yield from notes.on_unusable_rows(n_left_out, source.n_complete - source.n_usable, columns, source.has_gaps)
    if source.has_gaps:
        yield notes.on_partial_rows(source.n_partial, columns)


def _gap_counts(source: RowSource) -> list[int]:
    counts: list[int] = np.count_nonzero(~np.isfinite(source.table), axis=0).tolist()
    return counts


def _require_enough(source: RowSource, kind: type[Estimate]) -> None:
    """Refuse rows that are too few or too much alike for the method."""
    n, n_unusable = source.n_fitted, source.n_rows - source.n_fitted
    p = source.n_varying if n > 1 else len(source.features)
    if not p:
        raise UnusableDataError(
            f"Nothing varies: all {n:,} usable rows are the same. Send at least "
            f"{kind.fewest_rows(len(source.features))} rows that differ, or PUT a known mean and covariance."
        )
    if n < (needed := kind.fewest_rows(p)):
        rows = "rows" if source.has_gaps else "complete rows"
        message = f"method={kind.method} needs at least {needed:,} {rows} for {p:,} features, and the table has {n:,}"
        if n_unusable:
            message += (
                f" ({n_unusable:,} more have a missing, infinite or fill value: exclude the columns that hold those)"
            )
        needs = {method: estimator(method).fewest_rows(p) for method in get_args(Method)}
        most = min(max(n, min(needs.values())), needed - 1)
        others = "".join(
            f", or use method={name}, which needs {count}" for name, count in needs.items() if count <= most
        )
        message += f". Send more rows{others}."
    elif source.has_gaps and source.fewest_cells < FEWEST_CELLS:
        message = (
            f"Each feature needs at least {FEWEST_CELLS} values. Fill in the column, or leave it out with exclude."
        )
    else:
        return
    if columns := notes.columns_with_gaps(source.features, _gap_counts(source)):
        raise TooFewRowsError(f"{message} Column {quoted(columns[0])} has the most gaps.", [Place(column=columns[0])])
    raise TooFewRowsError(message)
