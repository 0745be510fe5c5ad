"""Define `Table`, the one form that every input takes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mahal.errors import Place, UnusableDataError, listed, quoted
from mahal.notes import Note
from mahal.tables import spelling
from mahal.tables.columns import Column, arrow_array, cells, is_categorical, may_be_spelled, sample_of
from mahal.tables.labels import require_short, writable
from mahal.tables.names import completed, folded, require_short_name
from mahal.tables.options import DecimalMark
from mahal.tables.packed import unpacked
from mahal.tables.periods import with_periods_as_dates


@dataclass(frozen=True, eq=False)
class KeptColumns:
    """Holds the columns that `keep` asks for, with their values as the input has them."""

    names: list[str]
    # Each column's position in the input.
    positions: list[int]
    columns: list[Column]
    notes: tuple[Note, ...]
    # The input itself, if it was a pandas frame.
    frame: Any = None


@dataclass(eq=False)
class Table:
    """Holds columns of equal length. Their cells become numbers only once they are wanted as features."""

    names: tuple[str, ...]
    # Whether the input named its columns. Otherwise they are x1, x2 and so on.
    named: bool
    n_rows: int
    # An all-numeric table stays one array, of shape (columns, rows).
    columns: Sequence[Column] | NDArray[Any]
    # The positions of the row index that R or pandas saved with the data.
    index: frozenset[int] = frozenset()
    # The positions of columns that a header leaves blank.
    nameless: frozenset[int] = frozenset()
    # Whether the input was a bare list of numbers, which may be a column or a row.
    flat: bool = False
    # Whether the columns come from the keys of JSON objects, so that their order means nothing.
    keyed: bool = False
    decimal: DecimalMark | None = None
    notes: tuple[Note, ...] = ()
    # The fields beside `data` in a JSON body.
    body_options: dict[str, Any] = field(default_factory=dict)
    # The columns that `keep` asks for, as the input has them.
    kept: KeptColumns | None = None
    # The index of the pandas frame that was read, which its results get too.
    frame_index: Any = None
    # How many of the last columns are levels of that index.
    n_levels: int = 0
    # Each row's number with the skipped empty rows counted, if any lay among the data.
    source_rows: NDArray[np.intp] | None = None
    # Maps a row to its line or sheet row as an editor shows it, counted from 1, and which of those words it is.
    line_of: Callable[[int], int] | None = None
    line_word: Literal["line", "sheet row"] = "line"
    # The title of the worksheet that was read.
    sheet: str | None = None
    # Reads the number formats of its cells in some sheet rows, such as 0.0%, by the positions of their columns.
    number_formats: Callable[[Sequence[int]], list[dict[int, str | int]]] | None = None
    # The delimiter of a CSV file. It is None for any other input.
    delimiter: str | None = None
    # The encoding of a text file, if the caller, the media type or the model named it.
    encoding: str | None = None
    # Whether the text was not Unicode, and its code page had to be guessed.
    has_guessed_code_page: bool = False
    # The cell values that the caller or the model says are missing.
    missing: tuple[str, ...] = ()
    # The decimal mark of the model's baseline, and the units that the baseline's columns had in their cells.
    likely_decimal: DecimalMark | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    # Whether a word among a feature's numbers is a finding. Otherwise it is refused.
    takes_words: bool = False
    # The positions of numeric columns that the file itself says hold codes.
    coded: frozenset[int] = frozenset()
    # The names of the columns that hold the items of each column of lists, once those are spread out.
    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def from_columns(cls, columns: Sequence[Column] | NDArray[Any], names: Sequence[str] | None) -> Self:
        """Make a table of columns. Leading columns with blank names are taken for a saved row index."""
        n_rows = len(columns[0]) if len(columns) else 0
        named = any(names or ())
        table = cls(completed(names, len(columns)), named, n_rows, columns)
        if names and table.named and not all(names):
            blanks = [at for at, name in enumerate(names) if not name]
            table.nameless = frozenset(blanks)
            table.index = frozenset(at for count, at in enumerate(blanks) if at == count)
        return table

    @classmethod
    def from_array(cls, matrix: NDArray[Any], names: Sequence[str] | None = None) -> Self:
        """Make a table of numbers of shape (rows, columns) or (values,)."""
        return cls.from_columns(matrix.T, names) if matrix.ndim == 2 else cls.from_list(matrix, names)

    @classmethod
    def from_list(cls, values: Column, names: Sequence[str] | None) -> Self:
        """Make a table of a flat list, which is one row if it is given several names, and else one column."""
        if names and len(names) > 1:
            completed(names, len(values))  # Refuses a wrong number of names.
            row = values[:, None] if isinstance(values, np.ndarray) else [[cell] for cell in cells(values)]
            return cls.from_columns(row, names)
        table = cls.from_columns(values[None] if isinstance(values, np.ndarray) else [values], names)
        table.flat = not names
        return table

    @classmethod
    def from_arrow(cls, source: pa.Table, names: Sequence[str] | None = None) -> Self:
        """Make a table of an Arrow table, with dictionaries unpacked and pandas' periods as dates."""
        columns, schema = source.columns, source.schema
        if not all(map(pa.types.is_floating, schema.types)):
            columns = list(map(unpacked, map(with_periods_as_dates, columns, schema)))
        table = cls.from_columns(columns, names or source.column_names)
        index = _pandas_index(schema)
        if index:
            table.index |= {at for at, name in enumerate(source.column_names) if name in index}
        return table

    def with_levels(self, levels: Mapping[str, Column]) -> Self:
        """Return the table with levels of a pandas index as its last columns, except those that a column names."""
        new = {name.strip(): level for name, level in levels.items() if self.find(name) is None}
        if not (new and self.names):
            return self
        return replace(self, names=(*self.names, *new), columns=[*self.columns, *new.values()], n_levels=len(new))

    def find(self, name: str) -> int | None:
        """Return the position of the column with this name, or None. Raise if several columns have it.

        If no name is the same, one that differs only in letter case, spacing or Unicode form is taken.
        """
        exact = self._by_name.get(name) or self._by_name.get(name.strip())
        found = exact or self._by_folded_name.get(folded(name), [])
        if len(found) > 1:
            raise UnusableDataError(
                f"{len(found)} columns are named {quoted(name)}. Rename them, or give every column "
                "a name of its own with columns=.",
                [Place(column=name)],
            )
        return found[0] if found else None

    def require(self, names: Sequence[str]) -> list[int]:
        """Return the positions of the named columns. Raise if any is absent."""
        found = list(map(self.find, names))
        absent = [name for name, at in zip(names, found, strict=True) if at is None]
        if absent:
            raise UnusableDataError(
                f"The table has no column {listed(absent)}. Its columns are {listed(self.names) or 'none'}. "
                "Correct the name, or name the columns with columns=.",
                [Place(column=name) for name in absent[:5]],
            )
        return [at for at in found if at is not None]

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """Return the names, with each pattern such as `Q1_*`, or each list, replaced by the columns that it matches."""
        names: list[str] = []
        for pattern in patterns:
            if pattern in self.lists:
                names += self.lists[pattern]
                continue
            is_pattern = "*" in pattern and self.find(pattern) is None
            literal = folded(pattern).replace("[", "[[]")
            matches = [name for name in self.names if is_pattern and fnmatchcase(folded(name), literal)]
            names += matches or [pattern]
        return names

    def where(self, row: int) -> str:
        """Describe a row as a person would look it up, such as "line 12"."""
        return f"{self.line_word} {self.line_of(row)}" if self.line_of else f"row {row}"

    def labels(self, name: str) -> pa.Array:
        """Return a column of ids or groups. Raise if its name or a label is too long to repeat in results."""
        if not self.names:
            return arrow_array([])
        require_short_name(self.names[self.require([name])[0]])
        labels = self.verbatim(name)
        require_short(labels, name, self.where)
        return labels

    def verbatim(self, name: str) -> pa.Array:
        """Return a column's values unchanged, provided that it was read as `verbatim`."""
        column = self.columns[self.require([name])[0]]
        return writable(arrow_array(unpacked(column) if is_categorical(column) else column), name)

    @property
    def has_text(self) -> bool:
        return not isinstance(self.columns, np.ndarray) and any(map(may_be_spelled, self.columns))

    @cached_property
    def usual_mark(self) -> DecimalMark | None:
        """Return the decimal mark that a sample of all the text suggests, or None if it suggests none."""
        samples = [sample_of(column) for column in self.columns if may_be_spelled(column)]
        mark = spelling.decimal_mark(cell for sample in samples for cell in sample)
        if mark:
            return mark
        if self.likely_decimal:  # Whole numbers beside 1.170 are only a hint, and they may be the batch's faults.
            return None
        return "comma" if self.delimiter != "," and any(map(spelling.groups_by_points, samples)) else None

    @cached_property
    def mark_anywhere(self) -> DecimalMark | None:
        """Return the decimal mark that any cells of the table show. It may have to read them all."""
        return spelling.decimal_mark(
            cell for column in self.columns if may_be_spelled(column) for cell in cells(column)
        )

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _positions(self.names)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        return _positions(map(folded, self.names))


def _positions(names: Iterable[str]) -> dict[str, list[int]]:
    """Map each name to the positions at which it occurs."""
    positions: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        positions.setdefault(name, []).append(at)
    return positions


def _pandas_index(schema: pa.Schema) -> set[str]:
    """Return the names of the columns that pandas saved as its index."""
    try:
        return {name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str)}
    except (KeyError, TypeError, ValueError, RecursionError):
        return set()
