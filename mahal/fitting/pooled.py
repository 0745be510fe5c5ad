"""From the rows of groups to their means and the estimate that they share."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mahal import notes
from mahal.arrays import Floats, Indices, Mask, Selection
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.screening import complete_rows
from mahal.covariance.source import RowSource
from mahal.cutoffs.distribution import GROSS
from mahal.densities.gaussian.choice import WILD_IN_SMALL_TABLES
from mahal.densities.gaussian.estimate import estimator
from mahal.densities.gaussian.fitting import Training, train
from mahal.densities.subspace.fitting import takes_pca, train_pca
from mahal.densities.subspace.logarithms import steps_for
from mahal.errors import InvalidOptionError, TooFewRowsError, UnusableDataError
from mahal.fitting.contrasts import Grouped, as_centred_sample
from mahal.limits import require_modest_pool
from mahal.options import DEFAULT_ALPHA, FitOptions
from mahal.pooled.model import PooledModel
from mahal.pooled.population import Pool, stretched
from mahal.populations.groups import Groups, Membership
from mahal.steps.skew import logarithms
from mahal.steps.step import Step
from mahal.tables import Table

# A work budget. Each fit shows outliers that the means of the one before still held.
MOST_FITS = 2
# Leaving fewer rows than this share out of the means, as clean tables do by chance, is not worth another fit.
SETTLED_SHARE = 1e-3
# A mean of complete rows keeps the features' correlations. With under this share of a group, all cells count.
LEAST_COMPLETE_SHARE = 0.25


def fit_pooled(
    table: Table, groups: Groups, features: tuple[str, ...], values: Floats, options: FitOptions
) -> tuple[PooledModel, Membership, list[Training]]:
    is_pca = takes_pca(len(values) - len(groups.labels), len(features), options)
    require_modest_pool(len(features), len(groups.labels), not is_pca)
    is_usable = _usable(values, features, options, is_pca)

    def usable_rows(own: Selection) -> Indices:
        if not is_usable[own].any():
            raise TooFewRowsError("Each of its rows has a missing, infinite or fill value. Send complete rows.")
        return np.asarray(own)[is_usable[own]]

    groups, membership, rows_of = groups.fitted(table, usable_rows)
    order = np.concatenate(rows_of)
    steps: tuple[Step, ...] = ()
    if options.transform == "log":
        steps = steps_for(values[order], options) if is_pca else (logarithms(values[order]),)
    grouped = Grouped(steps[0].apply(values[order]) if steps else values[order], membership.numbers(len(values))[order])
    shared, is_kept, means, inflation = _fit_shared(grouped, features, options, is_pca)
    pool, is_in_mean = Pool(replace(shared.population, ranges=None, memory=None), steps), np.zeros(len(values), bool)
    is_in_mean[order] = is_kept

    trainings = []
    for mean, usable, own in zip(means, rows_of, membership.rows.values(), strict=True):
        member = pool.member(mean, int(is_in_mean[own].sum()), len(usable))
        used, stretch = is_in_mean[own], pool.stretch(member.size, is_own=True)
        deviations = member.deviations(values[own]) * np.where(used, inflation, 1)[:, None]
        distances = pool.measure(deviations, np.where(used, stretch, pool.stretch(member.size)))
        trainings.append(Training(member, used, distances, stretched(shared.nulls, stretch)))

    alpha, cutoff = options.alpha or DEFAULT_ALPHA, pool.shared.cutoff
    all_notes = (
        *membership.notes,
        *notes.on_unusable_rows(int(np.count_nonzero(~is_usable)), 0),
        *(note for step in steps for note in step.notes(features)),
        *shared.notes,
        *notes.on_flagged_share(shared.n_flagged, len(shared.used), alpha),
    )
    members = tuple(each.population for each in trainings)
    model = PooledModel(features, members, alpha, cutoff, groups=groups, notes=all_notes, pool=pool)
    return model, membership, trainings


def _usable(values: Floats, features: tuple[str, ...], options: FitOptions, is_pca: bool) -> Mask:
    if not is_pca:
        return RowSource.of(values, features, options.uses_gaps).is_fitted
    has_cells = complete_rows(values) if options.incomplete == "drop" else np.isfinite(values).any(axis=1)
    return np.asarray(has_cells & ~(np.abs(values) > FARTHEST_CELL).any(axis=1))


def _fit_shared(
    grouped: Grouped, features: tuple[str, ...], options: FitOptions, is_pca: bool
) -> tuple[Training, Mask, Floats, float]:
    """With the rows that make the means, those means, and how much farther such rows would lie if held out."""
    n, k = len(grouped.rows), int(grouped.numbers[-1]) + 1
    if n == k:
        raise TooFewRowsError("No group has two usable rows, so nothing shows how rows vary within one. Send more.")
    is_complete, everyone = complete_rows(grouped.rows), np.ones(n, bool)
    is_kept = is_complete | (grouped.sizes(is_complete) < LEAST_COMPLETE_SHARE * grouped.sizes(everyone))
    is_robust = is_pca or options.method in (None, "auto") or estimator(options.method).is_robust
    if is_robust:
        is_kept = _without_wild_cells(grouped, is_kept)
        centre = _sizes(grouped.means(is_kept))
        # An outlier in a mean spoils all of its group's contrasts, but only two of the differences.
        with suppress(UnusableDataError, InvalidOptionError):  # The fit itself says what is wrong.
            pilot = _train(grouped.differences(is_kept) + centre, features, _for_pilot(options, is_pca), is_pca)
            is_kept = _without_gross_outliers(grouped, is_kept, pilot)
    means = grouped.means(is_kept)
    centre = _sizes(means)
    for _ in range(MOST_FITS):
        contrasts = grouped.contrasts(is_kept)
        sample = (contrasts if is_robust else as_centred_sample(contrasts)) + centre
        try:
            training = _train(sample, features, options, is_pca)
        except TooFewRowsError as error:
            raise TooFewRowsError(f"The {k:,} groups' means use up a row each, of {n:,}. {error}") from None
        if not is_robust:
            break
        before, is_kept = is_kept, _without_gross_outliers(grouped, is_kept, training)
        means = grouped.means(is_kept)
        if np.count_nonzero(before & ~is_kept) <= SETTLED_SHARE * n:
            break
    return training, is_kept, means + (training.population.mean - centre), _inflation(training, sample)


def _sizes(means: Floats) -> Floats:
    """Added to deviations, since only a column's size tells a constant from its rounding."""
    return np.asarray(np.nan_to_num(np.fmax.reduce(np.abs(means))))


def _for_pilot(options: FitOptions, is_pca: bool) -> FitOptions:
    """The MCD, since a heavy-tailed fit would take in the outliers, which differences double."""
    return FitOptions(method="pca" if is_pca else "mcd", components=options.components, incomplete="use")


def _train(sample: Floats, features: tuple[str, ...], options: FitOptions, is_pca: bool) -> Training:
    options = options.model_copy(update={"transform": "none"})  # Deviations have no logarithm.
    if is_pca:
        return train_pca(sample, features, options)
    return train(RowSource.of(sample, features, options.uses_gaps), options)


@np.errstate(over="ignore", invalid="ignore")
def _without_wild_cells(grouped: Grouped, among: Mask) -> Mask:
    """A start that needs no covariance."""
    differences = np.sort(np.abs(grouped.differences(np.ones(len(among), bool))), axis=0)
    middles = np.count_nonzero(~np.isnan(differences), axis=0) // 2  # Gaps sort last.
    typical = differences[middles, np.arange(len(middles))]
    scale = np.where(typical > 0, typical, np.inf)
    return grouped.without_outliers(
        among, lambda deviations: np.fmax.reduce(np.abs(deviations) / scale, axis=1) ** 2, WILD_IN_SMALL_TABLES**2
    )


def _without_gross_outliers(grouped: Grouped, among: Mask, training: Training) -> Mask:
    shared = training.population
    limit = shared.nulls[shared.robust_cutoff].threshold_squared(GROSS)
    return grouped.without_outliers(among, lambda deviations: shared.measure(deviations + shared.mean).squares, limit)


def _inflation(training: Training, sample: Floats) -> float:
    """A pca model's cutoff is for held-out rows, and the rows of its fit leave less off the components."""
    held_out = training.distances.t2_and_q
    if held_out is None or (own := training.population.measure(sample).t2_and_q) is None:
        return 1
    return float(np.sqrt(np.nanmedian((held_out[:, 1] + 1e-300) / (own[:, 1] + 1e-300))))
