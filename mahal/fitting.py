"""Table → Model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahal import notes
from mahal.arrays import Floats
from mahal.covariance.neighbours import local_outlier_factors
from mahal.covariance.source import RowSource
from mahal.errors import InvalidOptionError, MahalError, UnusableDataError, listed, quoted
from mahal.features.choosing import choose_features
from mahal.groups import UNGROUPED, Groups, Membership, key_of
from mahal.limits import require_modest_size
from mahal.model import Model
from mahal.notes import Note
from mahal.options import DEFAULT_ALPHA, DEFAULT_CUTOFF, DetectOptions, FitOptions
from mahal.scores import Judgement, Scores
from mahal.tables import Table
from mahal.training import Training, train


class Fitted(NamedTuple):
    """A model with what it was made from. `trainings` has one for each population."""

    model: Model
    values: Floats
    membership: Membership
    trainings: list[Training]


def fit_table(table: Table, options: FitOptions) -> Fitted:
    chosen = choose_features(table, features=options.features, exclude=options.exclude, reserved=options.label_columns)
    if options.group_by:
        fitted = _fit_groups(table, Groups.found_in(table, options.group_by), chosen.names, chosen.values, options)
    else:
        require_modest_size(len(chosen.names), 1)
        fitted = fit_source(RowSource.of(chosen.values, chosen.names), options)
    model = replace(fitted.model, positional=not table.named, notes=chosen.notes + fitted.model.notes)
    return fitted._replace(model=model)


def fit_source(source: RowSource, options: FitOptions) -> Fitted:
    trainings = [train(source, options)]
    return Fitted(_assembled(source.features, None, trainings, options), source.table, UNGROUPED, trainings)


def detect_table(table: Table, options: DetectOptions) -> Scores:
    ids = table.labels(options.id) if options.id else None
    model, values, membership, trainings = fit_table(table, options)
    judgements = {
        number: Judgement(each.distances, each.p_values(model.cutoff), each.nulls[model.cutoff])
        for number, each in enumerate(trainings)
    }
    scores = Scores.of(model, table, values, membership, judgements, options, ids, model.notes, is_training=True)
    if options.lof:
        scores.lof = _local_outlier_factors(Fitted(model, values, membership, trainings), options.lof)
    return scores


def _assembled(
    features: tuple[str, ...], groups: Groups | None, trainings: list[Training], options: FitOptions
) -> Model:
    alpha, populations = options.alpha or DEFAULT_ALPHA, tuple(each.population for each in trainings)
    sizes = [int(np.count_nonzero(each.used)) for each in trainings]
    n_flagged = sum(size * (each.flagged_share or 0) for size, each in zip(sizes, populations, strict=True))
    all_notes = (
        *notes.across_groups(zip(groups.labels if groups else [None], (each.notes for each in trainings), strict=True)),
        *notes.on_flagged_share(round(n_flagged), sum(sizes), alpha),
    )
    return Model(features, populations, alpha, options.cutoff or DEFAULT_CUTOFF, groups=groups, notes=all_notes)


def _fit_groups(table: Table, groups: Groups, features: tuple[str, ...], values: Floats, options: FitOptions) -> Fitted:
    """The groups that cannot be fitted are left out, with a note."""
    require_modest_size(len(features), len(groups.labels))

    def attempt(_: int, rows: Floats) -> Training | MahalError:
        try:
            return train(RowSource.of(rows, features), options)
        except (UnusableDataError, InvalidOptionError) as error:
            return error

    everyone = groups.own(table)
    outcomes = everyone.map(attempt, values)
    trainings = {number: each for number, each in outcomes.items() if isinstance(each, Training)}
    failures = {key_of(groups.labels[number]): each for number, each in outcomes.items() if number not in trainings}
    reason = next((f"For {quoted(key)}: {error}" for key, error in failures.items()), "Fill in the column.")
    if not trainings:
        raise UnusableDataError(f"No group in column {quoted(groups.column)} can be fitted. {reason}")
    fitted_groups = Groups(groups.column, tuple(groups.labels[number] for number in trainings))
    model = _assembled(features, fitted_groups, list(trainings.values()), options)
    model = replace(model, notes=(*_on_failures(list(failures), reason, groups.column), *everyone.notes, *model.notes))
    membership = Membership(dict(enumerate(everyone.rows[number] for number in trainings)), everyone.labels)
    return Fitted(model, values, membership, list(trainings.values()))


def _on_failures(keys: list[str], reason: str, column: str) -> Iterator[Note]:
    if keys:
        yield Note("small_group", f"There is no fit for {listed(keys)}, whose rows get no score. {reason}", (column,))


def _local_outlier_factors(fitted: Fitted, k: int) -> Floats:
    def of_population(number: int, rows: Floats) -> Floats:
        training = fitted.trainings[number]
        # A small group makes do with the neighbours that it has.
        own_k = min(k, int(training.used.sum()) - 1) if fitted.model.groups else k
        return local_outlier_factors(training.population.gaussian, training.population.transformed(rows), own_k)

    return fitted.membership.join(fitted.membership.map(of_population, fitted.values), (len(fitted.values),))
