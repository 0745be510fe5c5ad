"""Table → Model."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from mahal import notes
from mahal.arrays import Floats, Selection
from mahal.columns.choosing import choose_features
from mahal.columns.gathering import Features
from mahal.columns.kinds import TEXT, Reason, reason_by_kind
from mahal.columns.settings import ReadSettings
from mahal.covariance.neighbours import local_outlier_factors
from mahal.covariance.source import RowSource
from mahal.densities.forecast.fitting import fit_series
from mahal.densities.gaussian.fitting import FEWEST_CELLS, Training, train
from mahal.densities.subspace.fitting import FEWEST_FEATURES, takes_pca, train_pca
from mahal.document.origin import Origin
from mahal.errors import InvalidOptionError, UnusableDataError, listed, quoted
from mahal.fitting.named_clusters import LEAST_COVERED, naming_column
from mahal.fitting.pooled import fit_pooled
from mahal.limits import require_modest_size
from mahal.model import Model
from mahal.notes import Note
from mahal.options import DEFAULT_ALPHA, DetectOptions, FitOptions, ScoreOptions
from mahal.populations.groups import UNGROUPED, Groups, Membership, group_columns
from mahal.populations.population import most_common
from mahal.scores import Judgement, Matched, Scores
from mahal.tables import Table, time_columns


class Fitted(NamedTuple):
    """A model with what it was made from. `trainings` has one for each population."""

    model: Model
    values: Floats
    membership: Membership
    trainings: list[Training]


def fit_table(table: Table, options: FitOptions) -> Model:
    chosen, remembered = _features_of(table, options)
    model = (
        fit_series(table, chosen, options, False).model
        if options.is_series
        else _fit_features(table, chosen, options).model
    )
    return replace(model, **remembered)


def _features_of(table: Table, options: FitOptions) -> tuple[Features, dict[str, Any]]:
    """With what a model remembers of how they were read."""
    reserved = *options.label_columns, *(time_columns(table, options.time) if options.time else ())
    if options.group_by and "," in options.group_by:
        reserved = *(name for name in reserved if name != options.group_by), *group_columns(table, options.group_by)
    chosen = choose_features(table, features=options.features, exclude=options.exclude, reserved=reserved)
    chosen = (read_settings := ReadSettings.of(table, chosen)).without_codes(chosen)
    if options.uses_gaps and not options.features:
        chosen = _without_nearly_empty(chosen)
    return chosen, {"positional": not table.named, "read_settings": read_settings, "origin": Origin.of_fit(options)}


def _fit_features(table: Table, chosen: Features, options: FitOptions) -> Fitted:
    require_modest_size(len(chosen.names), 0)
    if options.group_by:
        fitted = _fit_groups(table, Groups.found_in(table, options.group_by), chosen.names, chosen.values, options)
    elif takes_pca(len(chosen.values), len(chosen.names), options):
        trainings = [train_pca(chosen.values, chosen.names, options)]
        fitted = Fitted(_assembled(chosen.names, None, trainings, options), chosen.values, UNGROUPED, trainings)
    elif options.is_automatic and (by_cluster := _fit_named_clusters(table, chosen, options)):
        return by_cluster
    else:
        require_modest_size(len(chosen.names), 1)
        fitted = fit_source(RowSource.of(chosen.values, chosen.names, options.uses_gaps), options)
    return fitted._replace(model=replace(fitted.model, notes=chosen.notes + fitted.model.notes))


def fit_source(source: RowSource, options: FitOptions) -> Fitted:
    if options.method == "pca" or options.components:
        raise InvalidOptionError("method=pca needs its rows in one place. Fit it on a sample of them.")
    trainings = [train(source, options)]
    model = replace(_assembled(source.features, None, trainings, options), origin=Origin.of_fit(options))
    return Fitted(model, source.table, UNGROUPED, trainings)


def detect_table(table: Table, options: DetectOptions) -> Scores:
    ids = table.labels(options.id) if options.id else None
    chosen, remembered = _features_of(table, options)
    if options.is_series:
        series, membership, times = fit_series(table, chosen, options, True)
        rows = Matched(table, chosen.values, membership, ids, series.notes)
        return replace(series, **remembered).followed(rows, options, times=times, is_training=True).scores
    model, values, membership, trainings = _fit_features(table, chosen, options)
    model = replace(model, **remembered)
    judgements = {
        number: Judgement(each.distances, each.p_values(cutoff := each.population.cutoff), each.nulls[cutoff])
        for number, each in enumerate(trainings)
    }
    scores = Scores.of(
        model, Matched(table, values, membership, ids, model.notes), judgements, options, is_training=True
    )
    if model.groups and model.groups.is_optional and not scores.is_scored.all():
        scores = _with_strays(scores, table, options)
    if options.lof:
        scores.lof = _local_outlier_factors(Fitted(model, values, membership, trainings), options.lof)
    return scores


def _assembled(
    features: tuple[str, ...], groups: Groups | None, trainings: list[Training], options: FitOptions
) -> Model:
    alpha, populations = options.alpha or DEFAULT_ALPHA, tuple(each.population for each in trainings)
    n_scored = sum(int(np.count_nonzero(~np.isnan(each.distances.squares))) for each in trainings)
    all_notes = (
        *notes.across_groups(zip(groups.labels if groups else [None], (each.notes for each in trainings), strict=True)),
        *notes.on_flagged_share(sum(each.n_flagged for each in trainings), n_scored, alpha),
    )
    return Model(
        features, populations, alpha, most_common(populations, lambda each: each.cutoff), groups=groups, notes=all_notes
    )


def _without_nearly_empty(chosen: Features) -> Features:
    """A column with a value or two has no spread to judge the next by."""
    if len(chosen.values) < 3 * FEWEST_CELLS or not np.isnan(chosen.values[: 3 * FEWEST_CELLS]).any():
        return chosen
    is_kept = np.count_nonzero(np.isfinite(chosen.values), axis=0) >= FEWEST_CELLS
    if is_kept.all() or not is_kept.any():
        return chosen
    note = Reason("empty_column", f"has under {FEWEST_CELLS} values").note(list(compress(chosen.names, ~is_kept)))
    return Features(tuple(compress(chosen.names, is_kept)), chosen.values[:, is_kept], (*chosen.notes, note))


def _fit_named_clusters(table: Table, chosen: Features, options: FitOptions) -> Fitted | None:
    """By a text column that names a separate cluster of the rows, if there is one."""
    if len(table.names) == len(chosen.names) or isinstance(table.columns, np.ndarray):
        return None
    taken = {*table.require([*chosen.names, *table.matching(options.exclude), *options.label_columns]), *table.index}
    texts = [name for at, name in enumerate(table.names) if at not in taken and reason_by_kind(table, at) == TEXT]
    if not (groups := naming_column(table, texts, chosen.values)):
        return None
    try:
        fitted = _fit_groups(table, groups, chosen.names, chosen.values, options)
    except UnusableDataError:
        return None
    if sum(len(each.used) for each in fitted.trainings) < LEAST_COVERED * table.n_rows:
        return None
    first = Note(
        "groups_found",
        f"The groups in column {quoted(groups.column)} differ so much that each row is judged within its own: "
        f"{listed(groups.labels)}. To judge all rows together, leave that column out with exclude.",
        (groups.column,),
    )
    on_columns = [
        TEXT.note(others) if note.code == TEXT.code and groups.column in note.columns else note
        for note in chosen.notes
        if (others := [name for name in note.columns if name != groups.column]) or not note.columns
    ]
    on_fit = [note for note in fitted.model.notes if note.code not in ("small_group", "unknown_group")]
    return fitted._replace(model=replace(fitted.model, notes=(first, *on_columns, *on_fit)))


def _with_strays(own: Scores, table: Table, options: DetectOptions) -> Scores:
    """Rows whose group has no fit are judged as new rows of the nearest one."""
    rows = own.require_rows()
    as_new = rows.model.score(table, ScoreOptions(id=options.id))
    squares, p_values = (
        np.where(own.is_scored, *pair)
        for pair in [(own.distance_squared, as_new.distance_squared), (own.p_value, as_new.p_value)]
    )
    nearest = tuple(note for note in as_new.notes if note.code == "nearest_group")
    scores = replace(own, distance_squared=squares, p_value=p_values, group=as_new.group, notes=own.notes + nearest)
    scores.scored_rows = rows._replace(membership=as_new.require_rows().membership)
    scores.explanations = scores.explain(scores.outliers) if options.explain else None
    return scores


def _fit_groups(table: Table, groups: Groups, features: tuple[str, ...], values: Floats, options: FitOptions) -> Fitted:
    if options.pooled:
        pooled, membership, trainings = fit_pooled(table, groups, features, values, options)
        return Fitted(pooled, values, membership, trainings)
    sizes = [len(values[own, 0]) for own in groups.own(table).rows.values()] if len(features) >= FEWEST_FEATURES else []
    require_modest_size(len(features), len(groups.labels) - sum(takes_pca(n, len(features), options) for n in sizes))

    def fit(own: Selection) -> Training:
        if takes_pca(len(rows := values[own]), len(features), options):
            return train_pca(rows, features, options)
        if options.uses_gaps and len(lent := _lent_cells(rows, values)):
            return train(RowSource.of(np.vstack([rows, lent]), features, True), options).of_first(len(rows))
        return train(RowSource.of(rows, features, options.uses_gaps), options)

    groups, membership, trainings = groups.fitted(table, fit)
    model = _assembled(features, groups, trainings, options)
    return Fitted(replace(model, notes=membership.notes + model.notes), values, membership, trainings)


def _lent_cells(rows: Floats, all_rows: Floats) -> Floats:
    """For a group that lacks a column, as a site may lack a sensor: a few rows with just that column's quantiles."""
    is_lacking = np.count_nonzero(np.isfinite(rows), axis=0) < FEWEST_CELLS
    if not is_lacking.any() or is_lacking.all() or not np.isfinite(all_rows[:, is_lacking]).any(axis=0).all():
        return rows[:0]
    lent = np.full((FEWEST_CELLS, rows.shape[1]), np.nan)
    cells = np.where(np.isinf(all_rows[:, is_lacking]), np.nan, all_rows[:, is_lacking])
    lent[:, is_lacking] = np.nanquantile(cells, np.linspace(0.1, 0.9, FEWEST_CELLS), axis=0)
    return lent


def _local_outlier_factors(fitted: Fitted, k: int) -> Floats:
    def of_population(number: int, rows: Floats) -> Floats:
        training = fitted.trainings[number]
        # A small group makes do with the neighbours that it has.
        own_k = min(k, int(training.used.sum()) - 1) if fitted.model.groups else k
        if not own_k:
            return np.full(len(rows), np.nan)
        return local_outlier_factors(training.population.gaussian, training.population.transformed(rows), own_k)

    return fitted.membership.join(fitted.membership.map(of_population, fitted.values), (len(fitted.values),))
