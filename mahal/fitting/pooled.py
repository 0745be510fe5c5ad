"""Fit a mean to each group, and one density to the rows' deviations from those."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahal import notes
from mahal.arrays import Floats, Indices, Mask, Selection
from mahal.covariance.screening import complete_rows
from mahal.cutoffs.distribution import GROSS
from mahal.densities.census import Census
from mahal.densities.density import stretched
from mahal.densities.estimator import WILD_IN_SMALL_TABLES, Estimator, Sample, Training
from mahal.densities.population import Population
from mahal.errors import InvalidOptionError, TooFewRowsError, UnusableDataError
from mahal.fitting.choice import choose_estimator
from mahal.fitting.fitted import FittedPopulations
from mahal.fitting.training import Trained, train
from mahal.limits import require_modest_pool
from mahal.options import FitOptions
from mahal.populations.contrasts import Grouped, as_centred_sample, canonical_order
from mahal.populations.groups import Groups
from mahal.populations.pool import GroupMean, Pool
from mahal.steps.step import Step
from mahal.steps.unwrapping import Unwrapping
from mahal.tables import Table

# A work budget. Each fit shows outliers that the means of the one before still held.
MOST_FITS = 2
# Leaving fewer rows than this share out of the means, as clean tables do by chance, is not worth another fit.
SETTLED_SHARE = 1e-3
# A mean of complete rows keeps the features' correlations. With under this share of a group, all cells count.
LEAST_COMPLETE_SHARE = 0.25


class _SharedFit(NamedTuple):
    """The shared density's training, the rows that make the (k, p) means, and the optimism of their distances."""

    trained: Trained
    is_in_mean: Mask
    means: Floats
    optimism: float


def fit_pooled(table: Table, groups: Groups, sample: Sample, options: FitOptions) -> FittedPopulations:
    """Fit the groups of the whole table's sample. A group needs only one usable row."""
    values, features = sample.rows.values, sample.features
    estimator = choose_estimator(len(values) - len(groups.labels), len(features), options)
    require_modest_pool(len(features), len(groups.labels), bool(estimator.density.n_covariances))
    is_usable = estimator.usable_rows(values, features, options)

    def usable_rows(own: Selection) -> Indices:
        if not is_usable[own].any():
            raise TooFewRowsError("Each of its rows has a missing, infinite or fill value. Send complete rows.")
        return np.asarray(own)[is_usable[own]]

    groups, membership, rows_of = groups.fit_each(groups.assign(table), usable_rows)
    numbers = membership.numbers(len(values))
    order = np.concatenate(rows_of)
    order = order[canonical_order(values[order], numbers[order])]
    rows = values[order]
    steps: tuple[Step, ...] = ()
    if options.circular:
        steps = (Unwrapping.of(rows, features, options.periods),)
        rows = steps[0].apply(rows)
    for step in estimator.logarithms(rows, options) if options.transform == "log" else ():
        steps += (step,)
        rows = step.apply(rows)
    shared = _fit_shared(Grouped(rows, numbers[order]), features, options, estimator)
    training = shared.trained.training

    is_in_mean = np.zeros(len(values), bool)
    is_in_mean[order] = shared.is_in_mean
    means = tuple(
        GroupMean(mean, int(is_in_mean[own].sum()), len(usable))
        for mean, usable, own in zip(shared.means, rows_of, membership.rows.values(), strict=True)
    )
    whole = replace(training.population, steps=steps, ranges=None, magnitudes=None, census=Census.of(values))
    pool = Pool(whole, means)
    trainings = [
        _group_training(pool, group, values[own], is_in_mean[own], shared)
        for group, own in zip(means, membership.rows.values(), strict=True)
    ]
    all_notes = (
        *notes.on_unusable_rows(int(np.count_nonzero(~is_usable)), 0),
        *(note for step in steps for note in step.notes(features)),
        *training.notes,
    )
    counts = shared.trained.n_scored, shared.trained.n_flagged
    return FittedPopulations(trainings, membership, all_notes, *counts, groups, pool)


def _group_training(pool: Pool, group: GroupMean, values: Floats, is_in_mean: Mask, shared: _SharedFit) -> Training:
    """Measure a group's own (n, p) rows. Those that made its mean lie nearer to it than new rows do."""
    population = pool.population(group)
    for_own_rows = pool.population(group, is_own=True).density
    centre = for_own_rows.mean
    rows = population.transformed(values)
    own = np.flatnonzero(is_in_mean)
    with np.errstate(over="ignore", invalid="ignore"):
        as_held_out = rows[own] if shared.optimism == 1 else centre + (rows[own] - centre) * shared.optimism
    distances = population.density.measure(rows).replaced(own, for_own_rows.measure(as_held_out))
    return Training(population, distances, is_in_mean, stretched(shared.trained.training.nulls(), for_own_rows.stretch))


def _fit_shared(grouped: Grouped, features: tuple[str, ...], options: FitOptions, estimator: Estimator) -> _SharedFit:
    """Fit the shared density to the groups' contrasts. A robust one also keeps its outliers out of the means."""
    n, k = len(grouped.rows), int(grouped.numbers[-1]) + 1
    if n == k:
        raise TooFewRowsError("No group has two usable rows, so nothing shows how rows vary within one. Send more.")
    # Deviations have no logarithm, and contrasts mix the rows of all modes.
    modes = 1 if options.is_automatic else None
    options = options.model_copy(update={"transform": "none", "circular": (), "modes": modes})
    is_complete = complete_rows(grouped.rows)
    has_few_complete = grouped.sizes(is_complete) < LEAST_COMPLETE_SHARE * grouped.sizes(np.ones(n, bool))
    is_kept = is_complete | has_few_complete
    is_robust = estimator.is_robust(options)
    if is_robust:
        is_kept = _robust_start(grouped, is_kept, features, options, estimator)
    means = grouped.means(is_kept)
    centre = _sizes(means)
    for _ in range(MOST_FITS):
        contrasts = grouped.contrasts(is_kept)
        sample = (contrasts if is_robust else as_centred_sample(contrasts)) + centre
        try:
            trained = train(Sample.of(sample, features), options, estimator)
        except TooFewRowsError as error:
            raise TooFewRowsError(f"The {k:,} groups' means use up a row each, of {n:,}. {error}") from None
        if not is_robust:
            break
        was_kept = is_kept
        is_kept = _without_gross_outliers(grouped, was_kept, trained.training.population)
        means = grouped.means(is_kept)
        if np.count_nonzero(was_kept & ~is_kept) <= SETTLED_SHARE * n:
            break
    offset = trained.training.population.density.mean - centre
    return _SharedFit(trained, is_kept, means + offset, estimator.optimism(trained.training, sample))


def _robust_start(
    grouped: Grouped, among: Mask, features: tuple[str, ...], options: FitOptions, estimator: Estimator
) -> Mask:
    """Mark those of these rows that are no gross outliers, by a pilot fit that needs no means.

    An outlier in a mean spoils all of its group's contrasts, but only one or two of the differences between its rows.
    """
    farthest_cell_squared = _cell_measure(grouped)
    is_kept = grouped.without_outliers(among, farthest_cell_squared, WILD_IN_SMALL_TABLES**2)
    suspects = grouped.farthest(np.where(is_kept, farthest_cell_squared(grouped.deviations(is_kept)), np.nan))
    differences = grouped.differences(is_kept, last=suspects) + _sizes(grouped.means(is_kept))
    # A named method, since a heavy-tailed fit would take in the outliers, which differences double.
    for_pilot = FitOptions(
        method=estimator.pilot_method, components=options.components, incomplete="use", transform="none"
    )
    with suppress(UnusableDataError, InvalidOptionError):  # The fit itself says what is wrong.
        pilot = train(Sample.of(differences, features), for_pilot).training.population
        return _without_gross_outliers(grouped, is_kept, pilot)
    return is_kept


def _sizes(means: Floats) -> Floats:
    """Return each column's size. It is added to deviations, since only that tells a constant from its rounding."""
    return np.asarray(np.nan_to_num(np.fmax.reduce(np.abs(means))))


@np.errstate(over="ignore", invalid="ignore")
def _cell_measure(grouped: Grouped) -> Callable[[Floats], Floats]:
    """Return a measure of (n, p) deviations that needs no covariance: the square of each row's farthest cell."""
    differences = np.sort(np.abs(grouped.differences(np.ones(len(grouped.rows), bool))), axis=0)
    middles = np.count_nonzero(~np.isnan(differences), axis=0) // 2  # Gaps sort last.
    typical = differences[middles, np.arange(len(middles))]
    scale = np.where(typical > 0, typical, np.inf)

    @np.errstate(over="ignore", invalid="ignore")
    def farthest_cell_squared(deviations: Floats) -> Floats:
        return np.asarray(np.fmax.reduce(np.abs(deviations) / scale, axis=1) ** 2)

    return farthest_cell_squared


def _without_gross_outliers(grouped: Grouped, among: Mask, shared: Population) -> Mask:
    density = shared.density
    limit = density.nulls[density.robust_cutoff].threshold_squared(GROSS)
    return grouped.without_outliers(among, lambda deviations: density.measure(deviations + density.mean).squares, limit)
