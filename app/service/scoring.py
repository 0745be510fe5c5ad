"""Table → Scores: against a model, or against a fit of the same rows."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from app.notes import Note
from app.service import groups, remarks
from app.service.fitting import fit_with_details
from app.service.model import Model, law_for
from app.service.options import DetectOptions, ScoreOptions
from app.service.scores import Scores
from app.stats.arrays import Floats, Selection
from app.stats.neighbours import local_outlier_factors
from app.stats.scoring import Distances, measure, p_values
from app.tables import Table

_ALL_ROWS: dict[int, Selection] = {0: slice(None)}


class TooMuchWorkError(Exception):
    pass


def score(model: Model, table: Table, options: ScoreOptions, most_work: float | None = None) -> Scores:
    """`most_work` is in multiplications. A score that may take more is not begun."""
    alpha, cutoff = options.alpha or model.alpha, options.cutoff or model.cutoff
    ids, reserved = (table.labels(options.id), (options.id,)) if options.id else (None, ())
    matched = model.match(table, reserved)
    values, notes, labels = matched.values, matched.notes, None
    if most_work is not None and _cost(model, table, values, options.explain) > most_work:
        raise TooMuchWorkError
    rows: Mapping[int, Selection] = _ALL_ROWS
    if model.group_by:
        rows, labels, strays = groups.own_or_nearest_groups(model, table, values, reserved)
        notes += strays
    laws = {number: law_for(model.populations[number].fit.laws, cutoff, alpha) for number in rows or [0]}
    measured, tails = [], []
    for number, own in rows.items():
        gaussian = model.populations[number].fit.gaussian
        measured.append(distances := measure(gaussian, values[own]))
        tails.append(p_values(distances, gaussian.rank, laws[number], laws[number]))
    places = list(rows.values())
    squares, tail = _joined([each.squares for each in measured], places, values), _joined(tails, places, values)
    scores = Scores(model, options, alpha, cutoff, values, squares, tail, laws, rows, notes, ids=ids, groups=labels)
    scores.notes += (*_on_gaps(measured), *remarks.on_flagged_share(len(scores.flagged), len(values), alpha))
    return scores


def _cost(model: Model, table: Table, values: Floats, explain: bool) -> float:
    """About how many multiplications a score takes at most, with Python's own overhead counted in the same unit."""
    n, p, n_groups = len(values), len(model.features), len(model.populations)
    gaps = int(np.isnan(values).sum(axis=1).max()) if np.isnan(values).any() else 0
    per_row = p**2 + 1000 + min(gaps, p - gaps) ** 3
    if explain:
        per_row += p**2 + 2000 * p + (10 * p**3 + 500_000 if gaps else 0)
    if not model.group_by:
        return n * per_row
    if not model.has_groups(table):
        per_row += n_groups * (p**2 + p * gaps**2) + 500_000
    return n * per_row + min(n, n_groups) * 200_000


def detect(table: Table, options: DetectOptions) -> Scores:
    ids = table.labels(options.id) if options.id else None
    model, values, trainings, rows = fit_with_details(table, options)
    measured = [each.distances for each in trainings]
    scores = Scores(
        model,
        options,
        model.alpha,
        model.cutoff,
        values,
        _joined([each.squares for each in measured], rows, values),
        _joined([each.p_values(model.cutoff) for each in trainings], rows, values),
        dict(enumerate(each.laws[model.cutoff] for each in trainings)),
        dict(enumerate(rows)),
        (*model.notes, *_on_gaps(measured)),
        is_training=True,
        ids=ids,
        groups=table.labels(model.group_by) if model.group_by else None,
    )
    if options.lof:
        factors = [
            # A small group makes do with the neighbours that it has.
            local_outlier_factors(
                each.fit.gaussian, values[own], min(options.lof, each.used.sum() - 1 if model.group_by else options.lof)
            )
            for each, own in zip(trainings, rows, strict=True)
        ]
        scores.lof = _joined(factors, rows, values)
    return scores


def _joined(parts: list[Floats], rows: Sequence[Selection], values: Floats) -> Floats:
    """The populations' results in the order of the table."""
    if rows and isinstance(rows[0], slice):
        return parts[0]
    whole = np.full(len(values), np.nan)
    for part, own in zip(parts, rows, strict=True):
        whole[own] = part
    return whole


def _on_gaps(measured: list[Distances]) -> Iterator[Note]:
    n_gappy = n_empty = 0
    for each in measured:
        if each.n_gappy:
            n_gappy, n_empty = n_gappy + each.n_gappy, n_empty + int(np.isnan(each.squares).sum())
    return remarks.on_gaps(n_gappy - n_empty, n_empty)
