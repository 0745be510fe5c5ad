"""The one form that every input takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.errors import Place, UnusableDataError, listed, quoted
from app.notes import Note
from app.tables.columns import Column, arrow_array, cells
from app.tables.names import completed, folded
from app.tables.options import DecimalMark


@dataclass(slots=True, eq=False)
class Table:
    """Columns of equal length. Their cells become numbers only once they are wanted as features."""

    names: tuple[str, ...]
    named: bool
    n_rows: int
    # An all-numeric table stays one array, of shape (columns, rows).
    columns: Sequence[Column] | NDArray[Any]
    # The positions of the row index that R or pandas saved with the data.
    index: tuple[int, ...] = ()
    # The positions of columns that a header leaves blank.
    nameless: tuple[int, ...] = ()
    # A bare list of numbers, which may be a column or a row.
    flat: bool = False
    decimal: DecimalMark | None = None
    notes: tuple[Note, ...] = ()
    # The fields beside `data` in a JSON body.
    beside: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_columns(cls, columns: Sequence[Column] | NDArray[Any], names: Sequence[str] | None) -> Self:
        n_rows = len(columns[0]) if len(columns) else 0
        table = cls(completed(names, len(columns)), bool(names) and any(names or ()), n_rows, columns)
        if names and table.named and not all(names):
            table.nameless = tuple(at for at, name in enumerate(names) if not name)
            table.index = tuple(at for count, at in enumerate(table.nameless) if at == count)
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
        table = cls.from_columns(list(map(_decoded, source.columns)), names or source.column_names)
        index = _pandas_index(source.schema)
        table.index += tuple(at for at, name in enumerate(source.column_names) if name in index)
        return table

    def find(self, name: str) -> int | None:
        """The position of the column with this name, or failing that of the only one that is like it."""
        if self.names.count(name) == 1:
            return self.names.index(name)
        wanted = folded(name)
        found = [at for at, own in enumerate(self.names) if own == name.strip()]
        found = found or [at for at, own in enumerate(self.names) if folded(own) == wanted]
        if len(found) > 1:
            raise UnusableDataError(
                f"{len(found)} columns are named {quoted(name)}. Rename them, or give every column "
                "a name of its own with columns=.",
                [Place(column=name)],
            )
        return found[0] if found else None

    def require(self, names: Sequence[str]) -> list[int]:
        """The positions of columns that must be there."""
        unique = {name: at for at, name in enumerate(self.names)}
        if len(unique) < len(self.names):
            unique = {}
        found = [unique[name] if name in unique else self.find(name) for name in names]
        if absent := [name for name, at in zip(names, found, strict=True) if at is None]:
            raise UnusableDataError(
                f"The table has no column {listed(absent)}. Its columns are {listed(self.names) or 'none'}. "
                "Correct the name, or name the columns with columns=.",
                [Place(column=name) for name in absent[:5]],
            )
        return [at for at in found if at is not None]

    def labels(self, name: str) -> pa.Array:
        """A column unchanged, provided that it was read as `verbatim`."""
        if not self.names:
            return arrow_array([])
        labels = arrow_array(self.columns[self.require([name])[0]])
        if pa.types.is_nested(labels.type):
            raise UnusableDataError(
                f"Column {quoted(name)} holds lists or objects. Label the rows with text or numbers.",
                [Place(column=name)],
            )
        return labels


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        if column.type.value_type == pa.string_view():
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        column = column.cast(column.type.value_type)
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def _pandas_index(schema: pa.Schema) -> list[Any]:
    try:
        return list(schema.pandas_metadata["index_columns"])
    except (KeyError, TypeError, ValueError, RecursionError):
        return []
