"""Table → Model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.errors import InvalidOptionError, Place, TooFewRowsError, TooLargeError, UnusableDataError, listed, quoted
from app.notes import Note
from app.service import groups, remarks
from app.service.model import Diagnostics, Label, Model, Population, law_for
from app.service.options import DEFAULT_ALPHA, DEFAULT_CUTOFF, FitOptions
from app.stats.arrays import Floats, Selection
from app.stats.diagnostics import normality_p_value
from app.stats.mcd.fitting import Search
from app.stats.training import Recipe, Training, train
from app.tables import Features, Table, choose_features

MOST_FEATURES = 2000
# Over all groups. Each number takes about 20 bytes in the model document.
MOST_COVARIANCE_CELLS = MOST_FEATURES**2


class Fitted(NamedTuple):
    """A model with what it was made from. `trainings` and `rows` have an entry for each population."""

    model: Model
    values: Floats
    trainings: list[Training]
    rows: Sequence[Selection]


def fit(table: Table, options: FitOptions) -> Model:
    return fit_with_details(table, options).model


def fit_with_details(table: Table, options: FitOptions) -> Fitted:
    chosen = choose_features(table, features=options.features, exclude=options.exclude, reserved=options.label_columns)
    alpha, cutoff = options.alpha or DEFAULT_ALPHA, options.cutoff or DEFAULT_CUTOFF
    group_by = options.group_by and table.names[table.require([options.group_by])[0]]
    notes = list(chosen.notes)
    labels: list[Label | None]
    rows: list[Selection]
    if group_by:
        trained = _train_groups(table, group_by, chosen.values, options, notes)
        labels, rows = [group.label for group, _ in trained], [group.rows for group, _ in trained]
        trainings = [training for _, training in trained]
        notes += remarks.across_groups(
            (group.label, note) for group, each in trained for note in remarks.on_training(each, chosen.names)
        )
    else:
        require_modest_size(len(chosen.names), 1)
        labels, rows, trainings = [None], [slice(None)], [_train_all(chosen, options)]
        law_for(trainings[0].fit.laws, cutoff, alpha)
        notes += remarks.on_training(trainings[0], chosen.names)

    populations, n_flagged, n_complete = [], 0.0, 0
    for label, own, training in zip(labels, rows, trainings, strict=True):
        share, count = training.share_beyond(cutoff, alpha), int(np.count_nonzero(training.screened.complete))
        populations.append(population_of(training, chosen.values[own], share, label))
        n_flagged, n_complete = n_flagged + share * count, n_complete + count
    notes += remarks.on_flagged_share(round(n_flagged), n_complete, alpha)
    model = Model(chosen.names, tuple(populations), alpha, cutoff, not table.named, group_by or None, tuple(notes))
    return Fitted(model, chosen.values, trainings, rows)


def population_of(training: Training, rows: Floats, flagged_share: float, label: Label | None = None) -> Population:
    """The fit with its diagnostics. `rows` are those that the training saw."""
    normality = normality_p_value(rows, training.screened.usable)
    diagnostics = Diagnostics(training.fit.gaussian.condition_number, flagged_share, normality)
    return Population(training.fit, diagnostics, label)


def recipe_of(options: FitOptions) -> Recipe:
    search = Search(options.search, options.support_fraction, options.seed)
    return Recipe(options.method, search, is_empirical=options.cutoff == "empirical")


def require_modest_size(n_features: int, n_groups: int) -> None:
    if n_features > MOST_FEATURES:
        raise TooLargeError(
            f"There are {n_features:,} features, over the limit of {MOST_FEATURES:,}. Choose some with features."
        )
    if n_groups * n_features**2 > MOST_COVARIANCE_CELLS:
        raise TooLargeError(
            f"{n_groups:,} groups of {n_features:,} features are over the limit of {MOST_COVARIANCE_CELLS:,} "
            "covariance cells. Use fewer features, or fit some groups as models of their own."
        )


def _train_all(chosen: Features, options: FitOptions) -> Training:
    try:
        return train(chosen.values, recipe_of(options))
    except TooFewRowsError as error:
        gaps = np.count_nonzero(~np.isfinite(chosen.values), axis=0)
        if not gaps.any():
            raise
        name = chosen.names[int(gaps.argmax())]
        raise TooFewRowsError(f"{error} Column {quoted(name)} has the most gaps.", [Place(column=name)]) from None


def _train_groups(
    table: Table, column: str, values: Floats, options: FitOptions, notes: list[Note]
) -> list[tuple[groups.Group, Training]]:
    """The groups that can be fitted. The others are reported in `notes`."""
    found = groups.split(table.labels(column))
    require_modest_size(values.shape[1], len(found))
    trained, failures = [], {}
    for key, group in found.items():
        try:
            training = train(values[group.rows], recipe_of(options))
            law_for(training.fit.laws, options.cutoff or DEFAULT_CUTOFF, options.alpha or DEFAULT_ALPHA)
            trained.append((group, training))
        except (UnusableDataError, InvalidOptionError) as error:
            failures[key] = error
    reason = next((f"For {quoted(key)}: {error}" for key, error in failures.items()), "Fill in the column.")
    if not trained:
        raise UnusableDataError(f"No group in column {quoted(column)} can be fitted. {reason}")
    if failures:
        message = f"There is no fit for {listed(failures)}, whose rows get no score. {reason}"
        notes.append(Note("small_group", message, (column,)))
    if unlabelled := table.n_rows - sum(len(group.rows) for group in found.values()):
        message = f"{unlabelled:,} of the rows have no group and are left out. Fill in the column."
        notes.append(Note("unknown_group", message, (column,)))
    return trained
