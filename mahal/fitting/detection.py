"""Fit a model to a table, and score that table's own rows."""

from dataclasses import replace

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.neighbours import local_outlier_factors
from mahal.densities.abilities import HasCovariance
from mahal.densities.estimator import Training
from mahal.explain.scored_rows import Judgement
from mahal.fitting.assembly import FittedTable, fit_table
from mahal.model import Model
from mahal.options import DetectOptions
from mahal.scores import Scores
from mahal.scoring.judging import assemble
from mahal.scoring.matching import Matched, with_context
from mahal.series.judging import score_batch
from mahal.tables import Table


def detect_table(table: Table, options: DetectOptions) -> Scores[Model]:
    """Flag the unusual rows of a table, allowing for the part that each took in the fit."""
    ids = table.labels(options.id) if options.id else None
    fitted = fit_table(table, options)
    # The faults that a series' fit left out are the very result here.
    model = replace(fitted.model, notes=tuple(each for each in fitted.model.notes if each.code != "faults_left_out"))
    rows = Matched(table, fitted.rows.values, fitted.populations.membership, ids, model.notes, fitted.texts)
    rows = with_context(model, rows, fitted.rows.context)
    if model.is_series:
        return score_batch(model, rows, options, training_times=fitted.rows.times, is_training=True).scores
    judgements = dict(enumerate(map(_judgement, fitted.populations.trainings)))
    columns = {"lof": _local_outlier_factors(fitted, rows.judged, options.lof)} if options.lof else None
    return assemble(model, rows, judgements, options, is_training=True, columns=columns)


def _judgement(training: Training) -> Judgement:
    cutoff = training.population.cutoff
    return Judgement(training.distances, training.p_values(cutoff), training.nulls()[cutoff])


def _local_outlier_factors(fitted: FittedTable, values: Floats, k: int) -> Floats:
    """Return the local outlier factor of each of the (n, p) rows, among k neighbours in its own population."""
    model, membership = fitted.model, fitted.populations.membership

    def of_population(number: int, rows: Floats) -> Floats:
        training = fitted.populations.trainings[number]
        density = model.require(HasCovariance, training.population)
        n_used = len(rows) if training.used is None else int(training.used.sum())
        own_k = min(k, n_used - 1) if model.groups else k  # A small group makes do with the neighbours that it has.
        if not own_k:
            return np.full(len(rows), np.nan)
        held = density.without_rare_values(training.population.transformed(rows))
        return local_outlier_factors(density.gaussian, held, own_k)

    return membership.join(membership.map(of_population, values), (len(values),))
