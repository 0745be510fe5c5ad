"""Tell which rows belong to which of a model's populations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar, cast

import numpy as np
import pyarrow as pa

from mahal import notes
from mahal.arrays import Floats, Indices, Selection
from mahal.columns.labels import key_of
from mahal.covariance.nearest import Nearest
from mahal.errors import InvalidOptionError, Place, TooLargeError, UnusableDataError, listed, quoted
from mahal.limits import MOST_GROUPS, require_modest_text
from mahal.notes import Note
from mahal.options import joined, split_list
from mahal.tables import LONGEST_NAME, Table, arrow_array, cells, folded, label_values

T = TypeVar("T")
Label = str | int | float | bool

# JavaScript rounds larger whole numbers.
LARGEST_EXACT = 2**53 - 1
SAMPLED_LABELS = 50


@dataclass(frozen=True)
class Membership:
    """Holds the `rows` of each population that has any, by the population's position.

    `n_strays` rows are in no population, as the `notes` say. `labels` has each row's group.
    """

    rows: Mapping[int, Selection]
    labels: pa.Array | None = None
    notes: tuple[Note, ...] = ()
    n_strays: int = 0

    @property
    def sizes(self) -> dict[int, int]:
        """Return how many rows each group has."""
        return {number: np.asarray(own).size for number, own in self.rows.items()}

    def map(self, work: Callable[[int, Floats], T], values: Floats) -> dict[int, T]:
        """Call `work` with each population's position and its own rows of the (n, p) values."""
        return {number: work(number, values[own]) for number, own in self.rows.items()}

    def join(self, parts: Mapping[int, Floats], shape: tuple[int, ...]) -> Floats:
        """Put the populations' results in the order of the table, with NaN for the rows that are in none."""
        if self is UNGROUPED:
            return parts[0]
        whole = np.full(shape, np.nan)
        for number, part in parts.items():
            whole[self.rows[number]] = part
        return whole

    def numbers(self, n_rows: int) -> Indices:
        """Return for each row the position of its population, or -1."""
        numbers = np.full(n_rows, -1)
        for number, own in self.rows.items():
            numbers[own] = number
        return numbers

    def subset(self, rows: Indices, n_rows: int) -> "Membership":
        """Return the membership of the given rows, out of `n_rows`."""
        return self if self is UNGROUPED else Membership(_rows_by_number(self.numbers(n_rows)[rows]))


UNGROUPED = Membership({0: slice(None)})


@dataclass(frozen=True)
class Groups:
    """Holds the column that names the groups, and the label of each.

    Groups that nobody asked for are optional: a row whose label is missing or unknown goes to the nearest.
    """

    column: str
    labels: tuple[Label, ...]
    is_optional: bool = False
    # These are the group columns if there are several. `column` then lists them.
    several: tuple[str, ...] = ()

    @classmethod
    def found_in(cls, table: Table, column: str) -> Self:
        """Collect the groups that a table's column, or list of columns, names."""
        columns = group_columns(table, column)
        keys = _distinct(_labels(table, columns))[0]
        labels = {key: label for key, label in reversed(keys) if key}
        ordered = tuple(labels[key] for key in sorted(labels))
        return cls(joined(columns), ordered, several=columns) if len(columns) > 1 else cls(columns[0], ordered)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.several or (self.column,)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Return each group's position, by its key."""
        return {key_of(label): number for number, label in enumerate(self.labels)}

    @cached_property
    def label_array(self) -> pa.Array:
        """Return the labels, all of one type, and then a null."""
        is_mixed = len(set(map(type, self.labels))) > 1
        return arrow_array([*(self.numbers if is_mixed else self.labels), None])

    def assign(self, table: Table) -> Membership:
        """Put each row in the group that it names."""
        labels = _labels(table, self.columns)
        keys, codes = _distinct(labels)
        numbers = np.array([self.numbers.get(key, -1) for key, _ in keys], np.intp)[codes]
        unknown = sorted({key for key, _ in keys if key and key not in self.numbers})
        n_strays = int(np.count_nonzero(numbers < 0))
        on_strays = tuple(notes.on_stray_rows(n_strays, self.column, unknown))
        return Membership(_rows_by_number(numbers), labels, on_strays, n_strays)

    def fit_each(self, everyone: Membership, fit: Callable[[Selection], T]) -> tuple[Self, Membership, list[T]]:
        """Fit each group's rows. Return the groups that could be fitted, their rows, and the fits."""
        fits = {}
        failures = {}
        for number, own in everyone.rows.items():
            try:
                fits[number] = fit(own)
            except (UnusableDataError, InvalidOptionError) as error:
                failures[key_of(self.labels[number])] = error
        reason = next((f"For {quoted(key)}: {error}" for key, error in failures.items()), "Fill in the column.")
        if not fits:
            raise UnusableDataError(f"No group in column {quoted(self.column)} can be fitted. {reason}")
        finding = f"There is no fit for {listed(failures)}, whose rows get no score."
        remedy = reason.replace("{", "{{").replace("}", "}}")  # It quotes a label, which is no option.
        on_failures = (Note("small_group", finding, (self.column,), remedy=remedy),) if failures else ()
        rows = dict(enumerate(everyone.rows[number] for number in fits))
        groups = replace(self, labels=tuple(self.labels[number] for number in fits))
        n_strays = everyone.n_strays + sum(size for at, size in everyone.sizes.items() if at not in fits)
        return groups, Membership(rows, everyone.labels, on_failures + everyone.notes, n_strays), list(fits.values())

    def or_nearest(self, own: Membership, finder: Nearest, values: Floats) -> Membership:
        """Put each of the (n, p) rows that is in no group of its `own` in the nearest."""
        numbers = own.numbers(len(values))
        is_stray = numbers < 0
        numbers[is_stray] = finder.nearest(values[is_stray])
        finding = f"{own.n_strays:,} of the rows have no group, or one that has no fit, and went to the nearest."
        note = Note("nearest_group", finding, (self.column,), n_rows=own.n_strays)
        membership = self._with_numbers(numbers)
        return replace(membership, notes=(note, *membership.notes))

    def nearest(self, finder: Nearest, values: Floats) -> Membership:
        """Put each of the (n, p) rows in the nearest group."""
        return self._with_numbers(finder.nearest(values))

    def _with_numbers(self, numbers: Indices) -> Membership:
        """Return the membership in which each row is in the group at its position in `numbers`, or none for -1."""
        rows = _rows_by_number(numbers)
        is_empty = numbers < 0
        require_modest_text(sum(len(own) * len(str(self.labels[number])) for number, own in rows.items()))
        labels = self.label_array.take(arrow_array(np.where(is_empty, len(self.labels), numbers)))
        return Membership(rows, labels, tuple(notes.on_gaps(0, int(np.count_nonzero(is_empty)))))

    def refuse_misnamed_column(self, table: Table, known: Sequence[str]) -> None:
        """Refuse a table that has the groups' labels under another name.

        Scored in the nearest group, a row that is wrong for its own group would pass as one of another.
        """
        known_names = set(map(folded, known))
        for position, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
            if position in table.index or folded(name) in known_names:
                continue
            try:
                keys = [key for key in map(key_of, cells(column[:SAMPLED_LABELS])) if key]
            except (ValueError, OverflowError, LookupError, pa.ArrowException):
                continue  # Such cells name no group, and a column that is not used causes no refusal.
            if keys and 2 * sum(key in self.numbers for key in keys) >= len(keys):
                raise UnusableDataError(
                    f"The table has no column {quoted(self.column)}, but {quoted(name)} holds this model's groups. "
                    f"Rename it to {quoted(self.column)}, or leave it out to score each row in the nearest group.",
                    [Place(column=name)],
                )


def group_columns(table: Table, group_by: str) -> tuple[str, ...]:
    """Return the column of that very name, or else those that it lists."""
    is_list = "," in group_by and table.find(group_by) is None
    names = cast(list[str], split_list(group_by)) if is_list else [group_by]
    return tuple(table.names[at] for at in dict.fromkeys(table.require(names)))


def _labels(table: Table, columns: Sequence[str]) -> pa.Array:
    """Return each row's label. Several columns give text, such as `north / 7`, or none if a part is missing."""
    if len(columns) == 1:
        return table.labels(columns[0])
    combinations: list[tuple[str, ...]] = [()]
    codes = np.zeros(table.n_rows, np.intp)
    for name in columns:
        keys, own = _distinct(table.labels(name))
        # A pair is one number for the combination so far and this column's value.
        pairs, codes = np.unique(codes * len(keys) + own, return_inverse=True)
        _require_few(len(pairs), "The group columns have")
        combinations = [(*combinations[pair // len(keys)], keys[pair % len(keys)][0]) for pair in pairs.tolist()]
    labels = [joined(each, " / ") if all(each) else None for each in combinations]
    lengths = np.array([len(each or "") for each in labels], np.intp)
    if lengths.max(initial=0) > LONGEST_NAME:
        raise TooLargeError(f"A group's labels have over {LONGEST_NAME:,} characters together. Shorten them.")
    require_modest_text(int(lengths[codes].sum()))
    return arrow_array([*labels, ""]).take(arrow_array(codes))


def _require_few(n_values: int, subject: str) -> None:
    """Raise if there are more different labels than a model may have groups."""
    if n_values > MOST_GROUPS:
        raise TooLargeError(
            f"{subject} {n_values:,} different values, over the limit of {MOST_GROUPS:,}. "
            "Group by a column with fewer, such as the machine or the site."
        )


def exact_label(value: object) -> Label:
    """Return the label as a number that every JSON client reads exactly, or else text."""
    return value if isinstance(value, int | float) and abs(value) <= LARGEST_EXACT else key_of(value)


def _distinct(labels: pa.Array) -> tuple[list[tuple[str, Label]], Indices]:
    """Return the key and label of each different value, and which of those each row has."""
    encoded = labels.dictionary_encode(null_encoding="encode")
    _require_few(len(encoded.dictionary), "The group column has")
    keys = [(key_of(value), exact_label(value)) for value in label_values(encoded.dictionary)]
    return keys, np.from_dlpack(encoded.indices).astype(np.intp)


def _rows_by_number(numbers: Indices) -> dict[int, Indices]:
    """Return the positions of the rows that have each number. Rows whose number is -1 are left out."""
    order = np.argsort(numbers.astype(np.int16), kind="stable")  # A radix sort, for so small a type.
    starts = np.flatnonzero(np.diff(numbers[order], prepend=-1))
    return dict(zip(numbers[order[starts]].tolist(), np.split(order, starts)[1:], strict=True))
