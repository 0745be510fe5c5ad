"""Tell people what was done to their data, and what they can do about it. No logic reads a note."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import Any

from mahal.errors import counted, listed

# These notes tell how ordinary data was handled. The others tell of data that was left out, or of a doubtful result.
_ROUTINE = frozenset(
    {
        "autocorrelated",
        "wide_table",
        "coarse_columns",
        "cycles",
        "meters",
        "wandering_columns",
        "few_rows",
        "heavy_tails",
        "missing_cells",
        "modes",
        "rare_values",
        "tied_values",
        "transformed",
    }
)
# These notes of a fit stay true when rows are added, so an updated model shows them too.
_LASTING = frozenset({"machines_found", "modes", "heavy_tails", "tied_values", "small_group"})


class Note:
    """Something that a person should know about a result.

    Attributes
    ----------
    code : str
        A stable name for this kind of note.
    finding : str
        What was found or done, in sentences that name no option.
    columns : tuple of str
        The columns that it is about.
    remedy : str
        What to do next. Options stand in braces, as `{exclude}` or `{missing=none}`, for each interface to spell.
    n_rows : int or None
        How many rows it is about.
    groups : tuple
        The labels of the groups that it is about. The finding is that of the first.
    message : str
        All of that in words, with the options as the service spells them.
    """

    __slots__ = "code", "columns", "finding", "groups", "n_rows", "remedy"

    def __init__(
        self, code: str, finding: str, columns: tuple[str, ...] = (), *, remedy: str = "", n_rows: int | None = None
    ) -> None:
        self.code = code
        self.finding = finding
        self.columns = columns
        self.remedy = remedy
        self.n_rows = n_rows
        self.groups: tuple[object, ...] = ()

    def __repr__(self) -> str:
        return f"Note(code={self.code!r}, message={self.message!r}, columns={self.columns!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Note) and self.to_document() == other.to_document()

    def __hash__(self) -> int:
        return hash((self.code, self.columns))

    @property
    def is_routine(self) -> bool:
        """Tell whether it only says how ordinary data was handled."""
        return self.code in _ROUTINE

    @property
    def message(self) -> str:
        return self.with_remedy(self.spelled_remedy(str))

    def spelled_remedy(self, spell: Callable[[str], str]) -> str:
        """Return the remedy, with each option such as `missing=none` written by `spell`."""
        return self.remedy.format_map(_Spelling(spell)) if self.remedy else ""

    def with_remedy(self, remedy: str) -> str:
        """Return the whole note in words, with the remedy that an interface has worded."""
        text = f"{self.finding} {remedy}" if remedy else self.finding
        if self.groups:
            text = f"In group {listed(self.groups[:1])}: {text}"
        if self.groups[1:]:
            text += f" Likewise in {listed(self.groups[1:])}."
        return text

    def in_groups(self, labels: Iterable[object]) -> "Note":
        """Return the same note as one about the groups with these labels."""
        note = copy(self)
        note.groups = tuple(labels)
        return note

    def to_document(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "columns": self.columns}


class _Spelling:
    def __init__(self, spell: Callable[[str], str]) -> None:
        self._spell = spell

    def __getitem__(self, option: str) -> str:
        return self._spell(option)


class NoteWarning(UserWarning):
    """A note that a Python caller should not miss."""


def warn_of(notes: Iterable[Note]) -> None:
    """Raise a warning for each note that is not routine. It points to the caller of the function that calls this."""
    for note in notes:
        if not note.is_routine:
            warnings.warn(note.message, NoteWarning, stacklevel=3)


def by_urgency(notes: tuple[Note, ...]) -> tuple[Note, ...]:
    """Return the notes with those that may ask for a decision first."""
    return tuple(sorted(notes, key=lambda note: note.is_routine)) if notes else notes


def lasting(notes_of_fit: Iterable[Note]) -> Iterator[Note]:
    """Yield those of a fit's notes that stay true when rows are added."""
    return (note for note in notes_of_fit if note.code in _LASTING)


def unless_told(notes: Iterable[Note], told: Iterable[Note]) -> tuple[Note, ...]:
    """Return the notes of the kinds that have not been told yet."""
    codes = {note.code for note in told}
    return tuple(note for note in notes if note.code not in codes)


def columns_with_gaps(features: Sequence[str], counts: Sequence[int]) -> tuple[str, ...]:
    """Return the features that have a gap, from each one's count of them. The one with the most comes first."""
    order = sorted(range(len(counts)), key=lambda at: -counts[at])
    return tuple(features[at] for at in order if counts[at])


def on_partial_rows(count: int, columns: tuple[str, ...]) -> Note:
    """Say that rows with gaps took part in a fit."""
    finding = f"{counted(count, 'row')} had gaps in {listed(columns)}, and took part with the other cells."
    return Note("missing_cells", finding, columns, n_rows=count)


def on_unusable_rows(
    n_incomplete: int, n_filled: int, columns: tuple[str, ...] = (), uses_gaps: bool = False
) -> Iterator[Note]:
    """Say how many rows a fit left out for a gap in one of the `columns`, and how many for a fill value."""
    incomplete = counted(n_incomplete, "row")
    if n_incomplete and uses_gaps:
        finding = f"{incomplete} with no value, or an infinite or fill value, took no part in the fit."
        yield Note("incomplete_rows", finding, n_rows=n_incomplete)
    elif n_incomplete:
        where = f" The gaps are in {listed(columns)}." if columns else ""
        yield Note(
            "incomplete_rows",
            f"{incomplete} with a missing or infinite cell took no part in the fit.{where}",
            columns,
            remedy="Use such rows with {incomplete=use}, or leave a column out with {exclude}.",
            n_rows=n_incomplete,
        )
    if n_filled:
        yield Note(
            "fill_values",
            f"{counted(n_filled, 'row')} took no part in the fit, for a value far beyond "
            "all that is usual in its column. If that value stands for 'no reading', leave such cells empty.",
            n_rows=n_filled,
        )


def on_constants(columns: tuple[str, ...]) -> Note:
    """Say that these columns did not vary in a fit."""
    return Note(
        "constant_column",
        f"The fit found no variation in {listed(columns)}, so any other value there is flagged.",
        columns,
        remedy="If it may change freely, leave it out with {exclude}.",
    )


def is_too_many(n_flagged: int, n_rows: int, alpha: float) -> bool:
    """Tell whether far more rows are flagged than alpha allows for."""
    expected = alpha * n_rows
    # Twice alpha, and three standard deviations of a Poisson count more, so that chance alone never does it.
    return bool(n_flagged > 2 * expected + 3 * expected**0.5 + 3)


def on_flagged_share(n_flagged: int, n_rows: int, alpha: float) -> Iterator[Note]:
    """Say so if far more rows are flagged than alpha allows for."""
    if is_too_many(n_flagged, n_rows, alpha):
        yield Note(
            "many_flagged",
            f"{n_flagged / n_rows:.1%} of the rows are flagged, where {100 * alpha:g}% of normal rows would be. "
            "Either they hold that many outliers, or they are of another kind.",
            remedy="Kinds of row need {modes=2} or {group_by}, rows in time order need {time}, "
            "and a named method suits only bell-shaped rows.",
            n_rows=n_flagged,
        )


def on_autocorrelation(correlation: float) -> Iterator[Note]:
    """Suggest a series model if each row is much like the one before."""
    # From here on, three rows tell no more about a mean than one independent row.
    if correlation >= 0.5:
        yield Note(
            "autocorrelated",
            f"Each row resembles the one before (autocorrelation {correlation:.2f}), but is judged by itself.",
            remedy="If the rows are a time series, name its timestamps with {time=}, "
            "or use {series=true} if it has none.",
        )


def on_gaps(n_partial: int, n_empty: int, columns: tuple[str, ...] = ()) -> Iterator[Note]:
    """Say how many scored rows had gaps in the `columns`, and how many had no value at all."""
    if n_partial:
        where = f" in {listed(columns)}" if columns else ""
        finding = f"{counted(n_partial, 'row')} had missing cells{where}, and got a score from the other cells."
        yield Note("missing_cells", finding, columns, n_rows=n_partial)
    if n_empty:
        finding = f"{counted(n_empty, 'row')} had no value in any feature, and got no score."
        yield Note("empty_rows", finding, n_rows=n_empty)


def on_stray_rows(count: int, column: str, labels: Iterable[str] = ()) -> Iterator[Note]:
    """Say how many rows belong to none of a model's groups, and which unknown `labels` they have."""
    if count:
        shown = listed(labels)
        which = f" ({shown})" if shown else ""
        yield Note(
            "unknown_group",
            f"{count:,} of the rows have no group, or one that has no fit{which}, and are left out. "
            "Correct the column, or fit again with enough rows of every group.",
            (column,),
            n_rows=count,
        )


def across_groups(notes: Iterable[tuple[object, Iterable[Note]]]) -> Iterator[Note]:
    """Merge pairs of a group's label and its notes into one note of each kind. No groups have the label None."""
    alike: dict[tuple[str, frozenset[str]], tuple[Note, list[object]]] = {}
    for label, own in notes:
        for note in own:
            _, labels = alike.setdefault((note.code, frozenset(note.columns)), (note, []))
            labels.append(label)
    for note, labels in alike.values():
        yield note if labels == [None] else note.in_groups(labels)
