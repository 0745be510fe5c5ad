"""The one form that every input takes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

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

if TYPE_CHECKING:
    from mahal.tables.kept import Kept


@dataclass(eq=False)
class Table:
    """Columns of equal length. Their cells become numbers only once they are wanted as features."""

    names: tuple[str, ...]
    named: bool
    n_rows: int
    # An all-numeric table stays one array, of shape (columns, rows).
    columns: Sequence[Column] | NDArray[Any]
    # The positions of the row index that R or pandas saved with the data.
    index: frozenset[int] = frozenset()
    # The positions of columns that a header leaves blank.
    nameless: frozenset[int] = frozenset()
    # A bare list of numbers, which may be a column or a row.
    flat: bool = False
    # The columns come from the keys of JSON objects, so their order means nothing.
    keyed: bool = False
    decimal: DecimalMark | None = None
    notes: tuple[Note, ...] = ()
    # The fields beside `data` in a JSON body.
    body_options: dict[str, Any] = field(default_factory=dict)
    # The columns that `keep` asks for, as the input has them.
    kept: "Kept | None" = None
    # The index of the pandas frame that was read, which its results get too.
    frame_index: Any = None
    # How many of the last columns are levels of that index.
    n_levels: int = 0
    # Each row's number with the skipped empty rows counted, if any lay among the data.
    source_rows: NDArray[np.intp] | None = None
    # From a row to its line or sheet row as an editor shows it, counted from 1, and which of those words it is.
    line_of: Callable[[int], int] | None = None
    line_word: Literal["line", "sheet row"] = "line"
    # Of a CSV file.
    delimiter: str | None = None
    encoding: str | None = None
    # The cell values that the caller or the model says are missing.
    missing: tuple[str, ...] = ()
    # From the table that a model was fitted on: its decimal mark, and the units that its columns had in their cells.
    likely_decimal: DecimalMark | None = None
    units: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_columns(cls, columns: Sequence[Column] | NDArray[Any], names: Sequence[str] | None) -> Self:
        n_rows = len(columns[0]) if len(columns) else 0
        table = cls(completed(names, len(columns)), bool(names) and any(names or ()), n_rows, columns)
        if names and table.named and not all(names):
            blanks = [at for at, name in enumerate(names) if not name]
            table.nameless = frozenset(blanks)
            table.index = frozenset(at for count, at in enumerate(blanks) if at == count)
        return table

    @classmethod
    def from_array(cls, matrix: NDArray[Any], names: Sequence[str] | None = None) -> Self:
        """From numbers of shape (rows, columns), or from a flat list of them."""
        return cls.from_columns(matrix.T, names) if matrix.ndim == 2 else cls.from_list(matrix, names)

    @classmethod
    def from_list(cls, values: Column, names: Sequence[str] | None) -> Self:
        """A flat list is one row if it is given several names, and else one column."""
        if names and len(names) > 1:
            completed(names, len(values))
            row = values[:, None] if isinstance(values, np.ndarray) else [[cell] for cell in cells(values)]
            return cls.from_columns(row, names)
        table = cls.from_columns(values[None] if isinstance(values, np.ndarray) else [values], names)
        table.flat = not names
        return table

    @classmethod
    def from_arrow(cls, source: pa.Table, names: Sequence[str] | None = None) -> Self:
        columns = map(with_periods_as_dates, source.columns, source.schema)
        table = cls.from_columns(list(map(unpacked, columns)), names or source.column_names)
        index = _pandas_index(source.schema)
        table.index |= {at for at, name in enumerate(source.column_names) if name in index}
        return table

    def with_levels(self, levels: Mapping[str, Column]) -> Self:
        """With levels of the index that are wanted as labels. A column of the same name goes first."""
        new = {name.strip(): level for name, level in levels.items() if self.find(name) is None}
        if not (new and self.names):
            return self
        return replace(self, names=(*self.names, *new), columns=[*self.columns, *new.values()], n_levels=len(new))

    def find(self, name: str) -> int | None:
        """The position of the column with this name, or failing that of the only one that is like it."""
        found = self._by_name.get(name) or self._by_name.get(name.strip()) or self._by_folded_name.get(folded(name), [])
        if len(found) > 1:
            raise UnusableDataError(
                f"{len(found)} columns are named {quoted(name)}. Rename them, or give every column "
                "a name of its own with columns=.",
                [Place(column=name)],
            )
        return found[0] if found else None

    def require(self, names: Sequence[str]) -> list[int]:
        """The positions of columns that must be there."""
        found = list(map(self.find, names))
        if absent := [name for name, at in zip(names, found, strict=True) if at is None]:
            raise UnusableDataError(
                f"The table has no column {listed(absent)}. Its columns are {listed(self.names) or 'none'}. "
                "Correct the name, or name the columns with columns=.",
                [Place(column=name) for name in absent[:5]],
            )
        return [at for at in found if at is not None]

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """Names, with each pattern such as `Q1_*` that names no column replaced by the columns that it matches."""
        names: list[str] = []
        for pattern in patterns:
            is_pattern = "*" in pattern and self.find(pattern) is None
            literal = folded(pattern).replace("[", "[[]")
            names += [name for name in self.names if is_pattern and fnmatchcase(folded(name), literal)] or [pattern]
        return names

    def where(self, row: int) -> str:
        """A row as a person would look it up."""
        return f"{self.line_word} {self.line_of(row)}" if self.line_of else f"row {row}"

    def labels(self, name: str) -> pa.Array:
        """A column of ids or groups, which results will repeat."""
        if not self.names:
            return arrow_array([])
        require_short_name(self.names[self.require([name])[0]])
        labels = self.verbatim(name)
        require_short(labels, name, self.where)
        return labels

    def verbatim(self, name: str) -> pa.Array:
        """A column's values unchanged, provided that it was read as `verbatim`."""
        column = self.columns[self.require([name])[0]]
        return writable(arrow_array(unpacked(column) if is_categorical(column) else column), name)

    @property
    def has_text(self) -> bool:
        return not isinstance(self.columns, np.ndarray) and any(map(may_be_spelled, self.columns))

    @cached_property
    def usual_mark(self) -> DecimalMark | None:
        """The decimal mark that a sample of all the text suggests."""
        samples = [sample_of(column) for column in self.columns if may_be_spelled(column)]
        if mark := spelling.decimal_mark(cell for sample in samples for cell in sample):
            return mark
        if self.likely_decimal:  # Whole numbers beside 1.170 are only a hint, and they may be the batch's faults.
            return None
        return "comma" if self.delimiter != "," and any(map(spelling.groups_by_points, samples)) else None

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _positions(self.names)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        return _positions(map(folded, self.names))


def _positions(names: Iterable[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        positions.setdefault(name, []).append(at)
    return positions


def _pandas_index(schema: pa.Schema) -> set[str]:
    try:
        return {name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str)}
    except (KeyError, TypeError, ValueError, RecursionError):
        return set()
