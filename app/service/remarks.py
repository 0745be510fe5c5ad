"""The notes on fits and scores."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import numpy as np

from app.errors import counted, listed
from app.notes import Note
from app.stats.fit import Fit
from app.stats.gaussian import Gaussian
from app.stats.mcd.layout import Layout
from app.stats.training import Training


def on_training(training: Training, features: Sequence[str]) -> Iterator[Note]:
    complete, usable, *_ = training.screened
    yield from on_unusable_rows(int(np.count_nonzero(~complete)), int(np.count_nonzero(complete & ~usable)))
    yield from on_relations(training.fit.gaussian, features)
    if mcd := training.mcd:
        yield from on_ties(training.fit, mcd.layout, features)
        yield from on_cluster(1 - mcd.support.rivals / mcd.used.sum())


def on_unusable_rows(n_incomplete: int, n_filled: int) -> Iterator[Note]:
    if n_incomplete:
        yield Note(
            "incomplete_rows",
            f"{counted(n_incomplete, 'row')} with a missing or infinite cell took no part in the fit. "
            "If one column holds most of the gaps, leave it out with exclude.",
        )
    if n_filled:
        yield Note(
            "fill_values",
            f"{counted(n_filled, 'row')} took no part in the fit, for a value far beyond "
            "all that is usual in its column. If that value stands for 'no reading', leave such cells empty.",
        )


def on_relations(gaussian: Gaussian, features: Sequence[str]) -> Iterator[Note]:
    if constant := tuple(compress(features, gaussian.constant)):
        yield Note(
            "constant_column",
            f"The fit found no variation in {listed(constant)}, so any other value there is flagged. "
            "If it may change freely, leave it out with exclude.",
            constant,
        )
    if related := tuple(compress(features, gaussian.related)):
        yield Note(
            "exact_relation",
            f"The columns {listed(related)} are bound by an exact relation, such as a total or a duplicate, "
            "so a row that breaks it is flagged. If it need not hold, leave one of them out with exclude.",
            related,
        )


def on_ties(fit: Fit, layout: Layout, features: Sequence[str]) -> Iterator[Note]:
    loadings = np.abs(layout.tied) * fit.gaussian.scale
    is_tied = (loadings > 1e-3 * loadings.max(axis=1, keepdims=True)).any(axis=0) & ~fit.gaussian.constant
    combined = "a combination of " * bool(np.count_nonzero(layout.tied) > len(layout.tied))
    if tied := tuple(compress(features, is_tied)):
        yield Note(
            "tied_values",
            f"Many rows share their value of {combined}{listed(tied)}, so the spread there comes from all rows, "
            "and p-values are approximate. If such a value means 'no reading', leave those cells empty. "
            "If it marks an operating mode, try group_by.",
            tied,
        )


def on_cluster(share: float) -> Iterator[Note]:
    if share > 0.01:
        yield Note(
            "separate_cluster",
            f"About {share:.0%} of the rows lie apart from the majority, so the fit rests on the tightest half. "
            "If those rows are normal too, fit each kind with group_by, or use method=classical.",
        )


def on_flagged_share(n_flagged: int, n_rows: int, alpha: float) -> Iterator[Note]:
    expected = alpha * n_rows
    if n_flagged > 2 * expected + 3 * expected**0.5 + 3:
        yield Note(
            "many_flagged",
            f"{n_flagged / n_rows:.1%} of the rows are flagged, where {100 * alpha:g}% of normal rows would be. "
            "Either they hold that many outliers, or normal rows are not bell-shaped. In that case take "
            "logarithms of skewed columns, use group_by, or fit a clean baseline with cutoff=empirical.",
        )


def on_gaps(n_partial: int, n_empty: int) -> Iterator[Note]:
    if n_partial:
        yield Note(
            "missing_cells", f"{counted(n_partial, 'row')} had missing cells, and got a score from the other cells."
        )
    if n_empty:
        yield Note("empty_rows", f"{counted(n_empty, 'row')} had no value in any feature, and got no score.")


def across_groups(notes: Iterable[tuple[object, Note]]) -> Iterator[Note]:
    """One note of each kind, in the words of the first group that has it."""
    alike: dict[tuple[str, tuple[str, ...]], tuple[Note, list[object]]] = {}
    for label, note in notes:
        alike.setdefault((note.code, note.columns), (note, []))[1].append(label)
    for note, (first, *others) in alike.values():
        likewise = f" Likewise in {listed(others)}." if others else ""
        yield Note(note.code, f"In group {listed([first])}: {note.message}{likewise}", note.columns)
