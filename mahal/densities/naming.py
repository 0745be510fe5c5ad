"""Say in words how the modes differ: by a text column if one agrees with them, or else by a feature."""

from collections.abc import Iterable

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.distances import RowDistances
from mahal.densities.estimator import Sample, TextColumn
from mahal.errors import quoted
from mahal.notes import Note
from mahal.text import number

# A column agrees with some classes if knowing its label spares this share of the errors in guessing a row's class.
LEAST_AGREEMENT = 0.8
# A smaller cluster beside a bell may well be a batch of bad rows, even if a text column names it.
LEAST_NAMED_SHARE = 0.2


def is_named(sample: Sample, positions: Indices, is_far: Mask) -> bool:
    """Tell whether a text column names a large far cluster, which is marked among the sample's rows at `positions`."""
    is_own = positions < len(sample.rows.values)  # A group may have been lent some more.
    if is_far.mean() < LEAST_NAMED_SHARE:
        return False
    return bool(_agreeing_column(sample.texts_at(positions[is_own]), is_far[is_own].astype(np.intp)))


def _agreeing_column(columns: Iterable[TextColumn], classes: Indices) -> TextColumn | None:
    """Return the column that best tells the (n,) classes of its rows, by Goodman and Kruskal's (1954) lambda."""
    n_errors = len(classes) - np.bincount(classes).max()

    def agreement(column: TextColumn) -> float:
        counts = _crossed(column, classes)
        # A label's first row is not counted, or a column of names would agree with anything.
        n_right = (counts.max(axis=0) - 1).clip(min=0).sum()
        return float(1 - (len(classes) - n_right) / max(n_errors, 1))

    best = max(columns, key=agreement, default=None)
    return best if best and agreement(best) >= LEAST_AGREEMENT else None


def on_modes(sample: Sample, distances: RowDistances) -> Note:
    """Describe the modes that a fit gave its own sample's rows."""
    some = sample.some_rows(distances.squares)
    rows, modes, features = sample.rows.values[some], distances.columns["mode"][some], sample.features
    counts = np.bincount(modes)
    present = np.flatnonzero(counts).tolist()
    column = _agreeing_column(sample.texts_at(some), modes)
    if column:
        names: tuple[str, ...] = (column.name,)
        crossed = _crossed(column, modes)
        traits = [f"mostly {quoted(column.labels[crossed[mode].argmax()])}" for mode in present]
    else:
        rows = np.where(np.isinf(rows), np.nan, rows)
        medians = np.array([_medians(rows[modes == mode]) for mode in present])
        about_own = np.nansum(np.abs(rows - medians[np.searchsorted(present, modes)]), axis=0)
        about_all = np.nansum(np.abs(rows - _medians(rows)), axis=0)
        telling = np.argsort((about_own + 1e-300) / (about_all + 1e-300), kind="stable")[: 1 + (len(present) > 2)]
        names = tuple(features[at] for at in telling)
        traits = [f"near {' and '.join(map(number, each))}" for each in medians[:, telling].tolist()]
    parts = (
        f"mode {mode} ({counts[mode] / len(modes):.0%}) is {trait}" for mode, trait in zip(present, traits, strict=True)
    )
    return Note(
        "modes",
        f"The rows form {len(counts)} modes, and each row is judged in its own. "
        f"They differ most in {' and '.join(map(quoted, names))}: {', '.join(parts)}.",
        names,
        remedy="With {modes=1}, only one kind of row is normal.",
    )


def _crossed(column: TextColumn, classes: Indices) -> Indices:
    """Count the rows of each class and label, in a (classes, labels) array."""
    counts = np.zeros((classes.max() + 1, len(column.labels)), np.intp)
    np.add.at(counts, (classes, column.codes), 1)
    return counts


def _medians(rows: Floats) -> Floats:
    """Return the median of the cells that each column has. Gaps sort last."""
    counts = np.count_nonzero(~np.isnan(rows), axis=0)
    return np.asarray(np.sort(rows, axis=0)[counts // 2, np.arange(rows.shape[1])])
