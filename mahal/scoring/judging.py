"""Judge matched rows by their populations, and assemble the judgements into `Scores`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mahal import notes as all_notes
from mahal.arrays import Floats
from mahal.covariance.distances import p_values
from mahal.errors import counted, quoted
from mahal.explain.scored_rows import Judgement, ScoredRows
from mahal.notes import Note
from mahal.options import ScoreOptions
from mahal.populations.parameters import Parameters, ParametersT
from mahal.report.formats import ENCODERS
from mahal.scores import Scores
from mahal.scoring.matching import Matched
from mahal.tables import Kept, Times


def judge(model: Parameters, rows: Matched, options: ScoreOptions) -> dict[int, Judgement]:
    """Measure each row's distance and p-value by itself, as a new row of its population.

    A population is one group of the model, or the whole model if it has no groups. Its number is the result's key.
    """
    alpha = options.alpha or model.alpha

    def judge_population(number: int, values: Floats) -> Judgement:
        population = model.populations[number]
        null = population.null(alpha, options.cutoff)
        distances = population.measure(values)
        return Judgement(distances, p_values(distances, population.density.rank, null), null)

    return rows.membership.map(judge_population, rows.judged)


def assemble(
    model: ParametersT,
    rows: Matched,
    judgements: Mapping[int, Judgement],
    options: ScoreOptions,
    *,
    is_training: bool = False,
    columns: Mapping[str, Floats] | None = None,
    sections: Mapping[str, Any] | None = None,
    times: Times | None = None,
    is_repeat: bool = False,
) -> Scores[ParametersT]:
    """Put the populations' judgements in the table's order, beside any further `columns` and `sections`.

    `is_training` says that the model was fitted on these very rows, and `is_repeat` that a stream has scored this very
    batch before. Each of the `columns` has shape (n,), for the n rows.
    """
    table, values, membership, ids, notes, *_ = rows
    alpha = options.alpha or model.alpha
    shape = (len(values),)
    squares = membership.join({number: each.distances.squares for number, each in judgements.items()}, shape)
    row_p_values = membership.join({number: each.p_values for number, each in judgements.items()}, shape)
    scored = ScoredRows(model, values, membership, judgements, is_training, squares, row_p_values, alpha, table.decimal)
    if rows.centring:
        scored = scored._replace(centring=rows.centring)
    if model.text_checks:
        doubts = tuple(model.text_checks.doubts(rows.texts, values, row_p_values, is_own=is_training))
        if doubts:
            scored = scored._replace(doubts=doubts)
            squares, row_p_values = _with_doubts(scored)
        row_p_values = model.text_checks.combined(row_p_values)
    threshold_squared = None if model.groups else judgements[0].null.threshold_squared(model.level(alpha))

    notes += _notes_on_gaps(scored, squares, notes)
    if scored.doubts:
        notes += tuple(_on_doubtful_columns(scored))
    kept = Kept.of_scored(table, options.keep, model.features) if options.keep else None
    if kept:
        notes += kept.notes
        table = model.read_settings.applied_to(table)
    # Compare the share of flagged rows with alpha, the share expected by chance. A fit has already reported on its
    # training rows, and a series is flagged in runs, so its share may stray far from alpha by chance.
    if not (is_training or model.is_series):
        notes += tuple(all_notes.on_flagged_share(int(np.count_nonzero(row_p_values < alpha)), len(values), alpha))
    if model.column_names:
        columns = {**_density_columns(model, rows, judgements, scored.squares), **(columns or {})}
        sections = {**_density_thresholds(model, threshold_squared), **(sections or {})}
    return Scores(
        squares,
        row_p_values,
        alpha,
        options.cutoff or model.cutoff,
        threshold_squared,
        model.features,
        all_notes.by_urgency(notes),
        options,
        ENCODERS,
        columns or {},
        sections or {},
        model.name,
        model.version,
        model,
        ids,
        membership.labels,
        table.frame_index,
        table.source_rows,
        table,
        kept,
        scored,
        times,
        is_repeat,
    )


def _with_doubts(rows: ScoredRows) -> tuple[Floats, Floats]:
    """Return the (n,) squared distances and p-values, where a row's least likely text outweighs its numbers."""
    of_texts = np.ones(len(rows.values))
    for each in rows.doubts:
        of_texts[each.rows] = np.minimum(of_texts[each.rows], each.p_values)
    squares, p_values = rows.squares.copy(), rows.p_values.copy()
    raised = np.flatnonzero(of_texts < np.nan_to_num(p_values, nan=1))
    for number, own in rows.membership.subset(raised, len(squares)).rows.items():
        at = raised[own]
        p_values[at] = of_texts[at]
        squares[at] = rows.judgements[number].null.quantiles(of_texts[at])
    return squares, p_values


def _on_doubtful_columns(rows: ScoredRows) -> Iterator[Note]:
    """Name each column whose labels flag far more rows than alpha allows for."""
    for each in rows.doubts:
        n_flagged = int(np.count_nonzero(each.p_values < rows.alpha))
        if each.kind == "label" and all_notes.is_too_many(n_flagged, len(rows.values), rows.alpha):
            yield Note(
                "many_new_labels",
                f"{counted(n_flagged, 'row')} have a label in {quoted(each.column)} that the fit makes unlikely.",
                (each.column,),
                remedy="If it may take new labels, update the model, or fit again and leave it out with {exclude}.",
                n_rows=n_flagged,
            )


def _notes_on_gaps(rows: ScoredRows, squares: Floats, earlier_notes: tuple[Note, ...]) -> tuple[Note, ...]:
    """Return notes on missing cells, unless the `earlier_notes` report them. `squares` are the final distances."""
    if not any(each.distances.n_gappy for each in rows.judgements.values()):
        return ()
    is_gap = np.isnan(rows.values)
    is_scored = ~np.isnan(squares)
    has_group = rows.membership.numbers(len(squares)) >= 0  # The others have a note of their own.
    n_empty = int(np.count_nonzero(is_gap[~is_scored & has_group].all(axis=1)))
    gap_rows, gap_columns = np.divmod(np.flatnonzero(is_gap), is_gap.shape[1])
    n_partial = int(np.count_nonzero(np.bincount(gap_rows, minlength=len(squares))[is_scored]))
    counts = np.bincount(gap_columns, minlength=is_gap.shape[1])
    columns = all_notes.columns_with_gaps(rows.model.features, counts.tolist())
    return all_notes.unless_told(all_notes.on_gaps(n_partial, n_empty, columns), earlier_notes)


def _density_columns(
    model: Parameters, rows: Matched, judgements: Mapping[int, Judgement], squares: Floats
) -> dict[str, Floats]:
    """Join the densities' own columns. A row with no score, or whose density lacks one, has NaN or is masked."""
    columns = {}
    for name in model.column_names:
        parts = {at: each.distances.columns[name] for at, each in judgements.items() if name in each.distances.columns}
        column = rows.membership.join(parts, (len(rows.values),))
        if any(each.dtype.kind == "i" for each in parts.values()):
            is_unscored = np.isnan(column + squares)
            if np.count_nonzero(is_unscored):
                column = np.ma.masked_array(np.nan_to_num(column).astype(np.intp), is_unscored)
        columns[name] = column.astype(np.result_type(*parts.values()), copy=False) if parts else column
    return columns


def _density_thresholds(model: Parameters, threshold_squared: float | None) -> Mapping[str, float | None]:
    """Return the thresholds of the densities' own columns, which are None when each group has its own."""
    if threshold_squared is not None:
        return model.population.density.thresholds(threshold_squared)
    return {name: None for each in model.populations.examples for name in each.density.thresholds(1)}
