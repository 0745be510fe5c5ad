"""What a caller should know about a result."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mahal.errors import counted, listed

# These notes tell how ordinary data was handled. The others tell of data that was left out, or of a doubtful result.
_ROUTINE = frozenset({"missing_cells", "tied_values"})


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


def on_flagged_share(n_flagged: int, n_rows: int, alpha: float) -> Iterator[Note]:
    expected = alpha * n_rows
    # Twice alpha, and three standard deviations of a Poisson count more, so that chance alone never does it.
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
    alike: dict[tuple[str, tuple[str, ...]], tuple[Note, list[object]]] = {}
    for label, own in notes:
        for note in own:
            alike.setdefault((note.code, note.columns), (note, []))[1].append(label)
    for note, (first, *others) in alike.values():
        likewise = f" Likewise in {listed(others)}." if others else ""
        message = f"In group {listed([first])}: {note.message}{likewise}"
        yield note if first is None else Note(note.code, message, note.columns)
