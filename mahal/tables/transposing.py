"""Turn a table that has a column for each sample, as instruments save spectra."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from mahal.errors import Place, UnusableDataError, quoted
from mahal.tables.columns import cells
from mahal.tables.numbers import read_numbers
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.table import Table
from mahal.tables.writing import text_array


def transposed(table: Table, options: ReadOptions, limits: Limits) -> Table:
    """Return the table with its first column as the header, and the names of the others in a column `sample`."""
    samples = table.names[1:]
    if not samples:
        raise UnusableDataError("To be turned, a table needs a column of names and one of numbers. Drop transpose.")
    limits.check_plain(len(samples), 0)  # Each column is read by itself, which holds the GIL.
    limits.check_shape(len(samples), 1 + table.n_rows)
    table = replace(table, missing=options.missing)
    values = np.empty((len(table.names), table.n_rows))
    for position, name in enumerate(samples, 1):
        for row, cell in read_numbers(table, position, values[position]).bad_cells.items():
            raise UnusableDataError(
                f"Column {quoted(name)} has {quoted(cell)} in {table.where(row)}, and only numbers can be turned. "
                "Correct the cell, or delete the column.",
                [Place(row, name)],
            )
    header = ["sample", *map(_as_name, cells(table.columns[0]))]
    turned = Table.from_columns([pa.chunked_array([text_array(samples)]), *values[1:].T], header)
    return replace(turned, notes=table.notes, sheet=table.sheet, encoding=table.encoding)


def _as_name(cell: object) -> str:
    if cell is None:
        return ""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
