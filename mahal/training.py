"""From the rows of one population to its calibrated estimate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from mahal import notes
from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.distances import RowDistances, p_values
from mahal.covariance.estimate import Estimate, Fit, estimator
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.normality import normality_p_value
from mahal.covariance.source import RowSource
from mahal.cutoffs import empirical
from mahal.cutoffs.distribution import Calibration, NullDistribution, TrainingRows
from mahal.errors import Place, TooFewRowsError, UnusableDataError, quoted
from mahal.notes import Note
from mahal.options import DEFAULT_ALPHA, DEFAULT_CUTOFF, Cutoff, FitOptions, Method
from mahal.population import GROSS, Population, SampleSize, nulls_with

# The cutoffs that are made from the training rows, and only when they are asked for.
CALIBRATIONS: dict[Cutoff, Callable[[TrainingRows], Calibration]] = {"empirical": empirical.calibration}


@dataclass(frozen=True)
class Training:
    """A population, and how it sees the rows that it was given. Those that it `used` have `nulls` of their own."""

    population: Population
    used: Mask
    distances: RowDistances
    nulls: Mapping[Cutoff, NullDistribution]
    notes: tuple[Note, ...]

    def p_values(self, cutoff: Cutoff) -> Floats:
        """Rows that took no part in the fit are judged as new rows."""
        for_new_rows = self.population.nulls[cutoff]
        values = p_values(self.distances, self.population.gaussian.rank, self.nulls[cutoff], for_new_rows)
        is_new = ~self.used
        is_new[self.distances.partial] = False
        values[is_new] = for_new_rows.p_values(self.distances.squares[is_new])
        return values

    def is_beyond(self, cutoff: Cutoff, alpha: float) -> Mask:
        """Which of the complete rows have a p-value under alpha. It takes less time than the p-values do."""
        own, new = (nulls[cutoff].threshold_squared(alpha) for nulls in (self.nulls, self.population.nulls))
        return self.distances.squares > (own if self.used.all() else np.where(self.used, own, new))


def train(source: RowSource, options: FitOptions) -> Training:
    kind, alpha, cutoff = estimator(options.method), options.alpha or DEFAULT_ALPHA, options.cutoff or DEFAULT_CUTOFF
    source = kind.screen(source)
    _require_enough(source, kind)
    fit = kind.fit(source, options)
    for_new_rows, for_own_rows = (nulls_with(null, fit.estimate.gaussian.rank) for null in fit.calibration)
    if cutoff in CALIBRATIONS:
        for_new_rows[cutoff], for_own_rows[cutoff] = CALIBRATIONS[cutoff](_training_rows(source, fit, options))
    population = Population(fit.estimate, for_new_rows, n_rows=source.n_usable)
    population.null(cutoff, alpha)
    own_notes = (
        *notes.on_unusable_rows(source.n_rows - source.n_complete, source.n_complete - source.n_usable),
        *fit.estimate.notes_on_relations(source.features),
        *fit.notes,
    )
    training = Training(population, fit.used, fit.distances, for_own_rows, own_notes)
    return replace(training, population=_with_diagnostics(training, source, fit.sample_size, cutoff, alpha))


def _with_diagnostics(training: Training, source: RowSource, n: int, cutoff: Cutoff, alpha: float) -> Population:
    n_complete, sample_size = np.count_nonzero(source.is_complete), SampleSize(n, n)
    if training.population.estimate.is_robust:
        baseline = Moments.of(source.table, source.is_usable & ~training.is_beyond("chi2_corrected", GROSS))
        sample_size = SampleSize(n, n, float(1 - baseline.weight / n_complete), baseline)
    return replace(
        training.population,
        sample_size=sample_size,
        flagged_share=float(np.count_nonzero(training.is_beyond(cutoff, alpha) & source.is_complete) / n_complete),
        normality_p_value=normality_p_value(source.table, source.is_usable),
    )


def _training_rows(source: RowSource, fit: Fit, options: FitOptions) -> TrainingRows:
    """Broken relations do not count: a level that only one block has would push a cutoff out of all reach."""
    rows, kind, gaussian = source.sample, type(fit.estimate), fit.estimate.gaussian

    def held_out(block: Indices) -> Floats:
        rest = RowSource.of(np.delete(rows, block, axis=0), source.features)
        refit = Gaussian.of(rest.moments) if rest.moments.constant.all() else kind.fit(rest, options).estimate.gaussian
        return refit.squared_distances_within(rows[block])

    return TrainingRows(
        gaussian.squared_distances_within(rows), gaussian.rank, kind.fewest_rows(rows.shape[1]), held_out
    )


def _require_enough(source: RowSource, kind: type[Estimate]) -> None:
    """Refuse usable rows that are too few or too much alike for the method."""
    n, n_unusable = source.n_usable, source.n_rows - source.n_usable
    p = int(np.count_nonzero(~source.moments.constant)) if n > 1 else len(source.features)
    if not p:
        raise UnusableDataError(
            f"Nothing varies: all {n:,} usable rows are the same. Send at least "
            f"{kind.fewest_rows(len(source.features))} rows that differ, or PUT a known mean and covariance."
        )
    if n >= (needed := kind.fewest_rows(p)):
        return
    message = (
        f"method={kind.method} needs at least {needed:,} complete rows for {p:,} features, and the table has {n:,}"
    )
    if n_unusable:
        message += f" ({n_unusable:,} more have a missing, infinite or fill value: exclude the columns that hold those)"
    needs = {method: estimator(method).fewest_rows(p) for method in get_args(Method)}
    least = max(n, min(needs.values()))
    others = [
        f"method={method}, which needs {count}" for method, count in needs.items() if count <= min(least, needed - 1)
    ]
    message += ". Send more rows" + "".join(f", or use {other}" for other in others) + "."
    if (gaps := np.count_nonzero(~np.isfinite(source.table), axis=0)).any():
        name = source.features[int(gaps.argmax())]
        raise TooFewRowsError(f"{message} Column {quoted(name)} has the most gaps.", [Place(column=name)])
    raise TooFewRowsError(message)
