"""What a caller should know about a result."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mahal.errors import counted, listed

# These notes tell how ordinary data was handled. The others tell of data that was left out, or of a doubtful result.
_ROUTINE = frozenset(
    {
        "autocorrelated",
        "wide_table",
        "cycles",
        "wandering_columns",
        "few_rows",
        "heavy_tails",
        "missing_cells",
        "rare_values",
        "tied_values",
        "transformed",
    }
)


@dataclass(frozen=True)
class Note:
    """`code` is stable. `message` says in plain words what was done and what to do next."""

    code: str
    message: str
    columns: tuple[str, ...] = ()


class NoteWarning(UserWarning):
    """A note that a Python caller should not miss."""


def warn_of(notes: Iterable[Note]) -> None:
    """Called by a public function, whose own caller the warnings point to."""
    for note in notes:
        if note.code not in _ROUTINE:
            warnings.warn(note.message, NoteWarning, stacklevel=3)


def columns_with_gaps(features: Sequence[str], counts: Sequence[int]) -> tuple[str, ...]:
    """Those with the most first."""
    return tuple(features[at] for at in sorted(range(len(counts)), key=lambda at: -counts[at]) if counts[at])


def on_partial_rows(count: int, columns: tuple[str, ...]) -> Note:
    message = f"{counted(count, 'row')} had gaps in {listed(columns)}, and took part with the other cells."
    return Note("missing_cells", message, columns)


def on_unusable_rows(
    n_incomplete: int, n_filled: int, columns: tuple[str, ...] = (), uses_gaps: bool = False
) -> Iterator[Note]:
    if n_incomplete and uses_gaps:
        message = (
            f"{counted(n_incomplete, 'row')} with no value, or an infinite or fill value, took no part in the fit."
        )
        yield Note("incomplete_rows", message)
    elif n_incomplete:
        where = f" The gaps are in {listed(columns)}." if columns else ""
        yield Note(
            "incomplete_rows",
            f"{counted(n_incomplete, 'row')} with a missing or infinite cell took no part in the fit.{where} "
            "Use such rows with incomplete=use, or leave a column out with exclude.",
            columns,
        )
    if n_filled:
        yield Note(
            "fill_values",
            f"{counted(n_filled, 'row')} took no part in the fit, for a value far beyond "
            "all that is usual in its column. If that value stands for 'no reading', leave such cells empty.",
        )


def on_constants(columns: tuple[str, ...]) -> Note:
    return Note(
        "constant_column",
        f"The fit found no variation in {listed(columns)}, so any other value there is flagged. "
        "If it may change freely, leave it out with exclude.",
        columns,
    )


def on_flagged_share(n_flagged: int, n_rows: int, alpha: float) -> Iterator[Note]:
    expected = alpha * n_rows
    # Twice alpha, and three standard deviations of a Poisson count more, so that chance alone never does it.
    if n_flagged > 2 * expected + 3 * expected**0.5 + 3:
        yield Note(
            "many_flagged",
            f"{n_flagged / n_rows:.1%} of the rows are flagged, where {100 * alpha:g}% of normal rows would be. "
            "Either they hold that many outliers, or they are of another kind. Kinds of row need group_by, "
            "rows in time order need time, and a named method suits only bell-shaped rows.",
        )


def on_autocorrelation(correlation: float) -> Iterator[Note]:
    # From here on, three rows tell no more about a mean than one independent row.
    if correlation >= 0.5:
        yield Note(
            "autocorrelated",
            f"Each row resembles the one before (autocorrelation up to {correlation:.2f}), but is judged by itself. "
            "If the rows are a time series, name its timestamps with time=, or use series=true if it has none.",
        )


def on_gaps(n_partial: int, n_empty: int, columns: tuple[str, ...] = ()) -> Iterator[Note]:
    if n_partial:
        where = f" in {listed(columns)}" if columns else ""
        message = f"{counted(n_partial, 'row')} had missing cells{where}, and got a score from the other cells."
        yield Note("missing_cells", message, columns)
    if n_empty:
        yield Note("empty_rows", f"{counted(n_empty, 'row')} had no value in any feature, and got no score.")


def on_stray_rows(count: int, column: str, labels: Iterable[str] = ()) -> Iterator[Note]:
    if count:
        which = f" ({shown})" if (shown := listed(labels)) else ""
        yield Note(
            "unknown_group",
            f"{count:,} of the rows have no group, or one that has no fit{which}, and are left out. "
            "Correct the column, or fit again with enough rows of every group.",
            (column,),
        )


def across_groups(notes: Iterable[tuple[object, Iterable[Note]]]) -> Iterator[Note]:
    """From each group's label and notes, one note of each kind, in the words of the first group that has it."""
    alike: dict[tuple[str, frozenset[str]], tuple[Note, list[object]]] = {}
    for label, own in notes:
        for note in own:
            alike.setdefault((note.code, frozenset(note.columns)), (note, []))[1].append(label)
    for note, (first, *others) in alike.values():
        likewise = f" Likewise in {listed(others)}." if others else ""
        message = f"In group {listed([first])}: {note.message}{likewise}"
        yield note if first is None else Note(note.code, message, note.columns)
