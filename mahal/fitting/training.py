"""Train one population, whatever its kind of density."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats
from mahal.densities.census import Census
from mahal.densities.estimator import Estimator, Sample, Training
from mahal.densities.naming import on_modes
from mahal.fitting.choice import choose_estimator
from mahal.options import DEFAULT_ALPHA, SERIES_ALPHA, FitOptions
from mahal.steps.context.fitting import fit_regression
from mahal.steps.context.regression import Regression
from mahal.steps.unwrapping import Unwrapping


class Trained(NamedTuple):
    """A training, and how many of its sample's rows got a score and a flag."""

    training: Training
    n_scored: int
    n_flagged: int


def alpha_of(options: FitOptions) -> float:
    """Return the alpha of the model that these options make."""
    return options.alpha or (SERIES_ALPHA if options.is_series else DEFAULT_ALPHA)


def train(sample: Sample, options: FitOptions, estimator: Estimator | None = None) -> Trained:
    """Fit a population, make sure that its cutoff can honour alpha, and record the share of its rows that it flags."""
    n, p = sample.rows.values.shape
    estimator = estimator or choose_estimator(n, p, options)
    regression = None
    if sample.rows.context is not None and not options.is_series:
        sample, regression = _without_context(sample, sample.rows.context, options)
    training = _fit_unwrapped(estimator, sample, options) if options.circular else estimator.fit(sample, options)
    # On a cluster, the sample has lost the rows' order and those that have gaps.
    census = (
        None
        if sample.source
        else Census.of(sample.rows.values, training.distances, training.population.density.n_modes)
    )
    regression = regression or training.population.regression
    training = replace(training, population=replace(training.population, regression=regression, census=census))
    if "mode" in training.distances.columns:
        training = replace(training, notes=(*training.notes, on_modes(sample, training.distances)))
    population, alpha = training.population, alpha_of(options)
    population.null(alpha)
    is_scored = ~np.isnan(training.distances.squares)
    is_flagged = training.is_beyond(population.cutoff, alpha)
    counted = is_scored if training.counted is None else training.counted
    if counted.any():
        share = np.count_nonzero(is_flagged & counted) / np.count_nonzero(counted)
        training = replace(training, population=replace(population, flagged_share=float(share)))
    return Trained(training, int(np.count_nonzero(is_scored)), int(np.count_nonzero(is_flagged)))


def _without_context(sample: Sample, context: Floats, options: FitOptions) -> tuple[Sample, Regression]:
    """Take out of a sample's rows what their (n, q) context predicts. Angles stay, as they have no mean on a line."""
    values = sample.rows.values
    is_circular = np.isin(sample.features, list(options.periods))
    regression = fit_regression(np.where(is_circular, np.nan, values), context, sample.context_labels)
    rows = sample.rows._replace(values=regression.centring(context).apply(values))
    return sample._replace(rows=rows, table=None), regression


def _fit_unwrapped(estimator: Estimator, sample: Sample, options: FitOptions) -> Training:
    """Fit the rows with their circular columns laid out as lines, and make that the population's first step."""
    step = Unwrapping.of(sample.rows.values, sample.features, options.periods)
    rows = sample.rows._replace(values=step.apply(sample.rows.values))
    training = estimator.fit(
        sample._replace(rows=rows, source=sample.source and sample.source.mapped(step.apply)), options
    )
    population = training.population
    ranges = population.ranges and population.ranges.open_at(step.columns)
    return replace(training, population=replace(population, steps=(step, *population.steps), ranges=ranges))
