"""Choose, name and type the columns of an input that a result gives back."""

import json
from collections.abc import Collection, Sequence
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mahal.errors import listed
from mahal.notes import Note
from mahal.tables import cell_types
from mahal.tables.columns import Column, arrow_array, is_categorical
from mahal.tables.labels import writable
from mahal.tables.names import require_short_name, shortened
from mahal.tables.packed import cell_type, unpacked
from mahal.tables.table import KeptColumns, Table
from mahal.tables.writing import is_safe_in_json, taken

# How a format holds values: all as text, with a type for each column, or with a type for each cell.
Typing = Literal["text", "columns", "cells"]


class Kept(KeptColumns):
    """Selects the kept columns of a table, and prepares them to stand beside the results."""

    @classmethod
    def of(cls, table: Table, keep: Sequence[str], frame: Any = None) -> Self:
        """Select the `keep` columns of a table that was read with every column verbatim."""
        wanted = _positions(table, keep)
        nested = {at: shortened(table.names[at]) for at in wanted if _is_nested(table.columns[at])}
        positions = [at for at in wanted if at not in nested]
        names = [table.names[at] for at in positions]
        for name in names:
            require_short_name(name)
        notes = (_on_nested_columns(tuple(nested.values())),) if nested else ()
        return cls(names, positions, [_kept_column(table, at) for at in positions], notes, frame)

    @classmethod
    def of_scored(cls, table: Table, keep: Sequence[str], features: Sequence[str]) -> Self:
        """Return the columns that were set aside when the table was read, or else select them now."""
        kept = table.kept
        if kept:
            return cls(kept.names, kept.positions, kept.columns, kept.notes, kept.frame)
        if table.flat:  # Only the features tell whether a flat list is a row.
            table = Table.from_list(table.columns[0], features)
        return cls.of(table, keep)

    def beside(
        self, results: Collection[str], table: Table, rows: NDArray[np.intp] | None, typing: Typing
    ) -> dict[str, Column]:
        """Return the kept columns under names that differ from those of the `results`, typed for a format.

        `table` is what was scored, and `rows` selects some of its rows, or with None all.
        """
        if typing == "cells":
            columns: list[Column] = [cell_types.by_cell(column, table, rows) for column in self.columns]
        else:
            whole = (cell_types.by_column(each, table) if typing == "columns" else each for each in self.columns)
            columns = [taken(column, rows) for column in whole]
        return dict(zip(self.names_beside(results), columns, strict=True))

    def names_beside(self, results: Collection[str]) -> list[str]:
        """Return distinct names: a second `a` becomes `a_2`, and `distance` beside that result `input_distance`."""
        used = {*results, *self.names}
        unclaimed = set(self.names).difference(results)
        names = []
        counts: dict[str, int] = {}
        for name in self.names:
            if name in unclaimed:
                unclaimed.remove(name)
            else:
                name = stem = f"input_{name}" if name in results else name
                while name in used:
                    counts[stem] = counts.get(stem, 1) + 1
                    name = f"{stem}_{counts[stem]}"
                used.add(name)
            names.append(name)
        return names


def is_read_unchanged(table: Table) -> bool:
    """Tell whether the columns have the input's own types, so that a verbatim reading would add nothing."""
    return not (table.delimiter or table.keyed) and all(isinstance(column, pa.ChunkedArray) for column in table.columns)


def _on_nested_columns(names: tuple[str, ...]) -> Note:
    finding = f"Lists and objects cannot be kept, so the result lacks {listed(names)}."
    return Note("not_kept", finding, names, remedy="Send them as text.")


def _positions(table: Table, keep: Sequence[str]) -> list[int]:
    """Return the positions of the columns to keep. A name that several columns have keeps them all."""
    if tuple(keep) == ("all",) or not table.names:
        return list(range(len(table.names)))
    by_name: dict[str, list[int]] = {}
    for at, name in enumerate(table.names):
        by_name.setdefault(name, []).append(at)
    positions: list[int] = []
    for name in table.matching(keep):
        positions += by_name.get(name) or table.require([name])
    return list(dict.fromkeys(positions))


def _is_nested(column: Column) -> bool:
    return isinstance(column, pa.ChunkedArray) and pa.types.is_nested(cell_type(column.type))


def _writable_cell(cell: Any) -> Any:
    """Return a cell as a value that every format can write. Lists and objects become JSON text."""
    if isinstance(cell, list | dict):
        cell = json.dumps(cell, ensure_ascii=False, separators=(",", ":"))
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else cell


def _kept_column(table: Table, position: int) -> Column:
    """Return a column's values in a writable type. Mixed kinds stay mixed, as JSON and workbooks hold them."""
    column = table.columns[position]
    if isinstance(column, pa.ChunkedArray) and (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return column  # Every format takes these, and joining the chunks would copy them.
    if isinstance(column, list | tuple):
        column = list(map(_writable_cell, column))
        kinds = {type(cell) for cell in column if cell is not None}
        if len(kinds) > 1 and kinds != {int, float}:
            return [cell if is_safe_in_json(cell) else str(cell) for cell in column]
    values = writable(arrow_array(unpacked(column) if is_categorical(column) else column), table.names[position])
    return cell_types.with_sheet_dates(values) if table.line_word == "sheet row" else values
