"""A worksheet's rows of cells as a table."""

from collections.abc import Iterable, Iterator
from itertools import islice

from mahal.notes import Note
from mahal.tables.columns import BATCH, Column, compacted, concatenated
from mahal.tables.layout import TAIL, Layout, Row, find_footer, is_blank, ragged_row
from mahal.tables.names import completed
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.table import Table

# Each column of a batch is converted by itself, which would be slow for a few rows of a wide table.
_FEWEST_BATCH_ROWS = 256


def table_from_grid(rows: Iterable[Row], layout: Layout, options: ReadOptions, limits: Limits) -> Table:
    """`rows` begins with the first row of data."""
    limits.check_shape(0, layout.width)
    verbatim = [options.is_verbatim(name) for name in completed(layout.names, layout.width)]
    notes = list(layout.notes)
    data = _data_rows(_above_footer(iter(rows), layout, notes), layout)
    parts: list[list[Column]] = [[] for _ in range(layout.width)]
    n_rows, n_given, size = 0, 0, max(BATCH // (layout.width or 1), _FEWEST_BATCH_ROWS)
    while batch := list(islice(data, size)):
        n_rows += len(batch)
        n_given += sum(len(row) - row.count(None) for row in batch)
        limits.check_sparse_shape(n_rows, layout.width, n_given)
        padded = (row if len(row) >= layout.width else [*row, *[""] * (layout.width - len(row))] for row in batch)
        for part, cells, keep in zip(parts, zip(*padded, strict=False), verbatim, strict=False):
            if keep:
                cells = tuple(cell.strip() if isinstance(cell, str) else cell for cell in cells)
            part.append(cells if n_rows < size else compacted(cells, keep))
    table = Table.from_columns([concatenated(part) if part else () for part in parts], layout.names)
    table.notes = tuple(notes)
    return table


def _above_footer(rows: Iterator[Row], layout: Layout, notes: list[Note]) -> Iterator[Row]:
    """Holds back the last rows until it is known which of them are data."""
    held: list[Row] = []
    for row in rows:
        if not is_blank(row):
            held.append(row)
            if len(held) > 4 * TAIL:
                yield from held[:-TAIL]
                del held[:-TAIL]
        elif layout.one_column or (held and held[-1]):
            held.append(())
    end, footer_notes = find_footer(held, layout)
    notes.extend(footer_notes)
    yield from held[:end]


def _data_rows(rows: Iterable[Row], layout: Layout) -> Iterator[Row]:
    for number, row in enumerate(row for row in rows if row or layout.one_column):
        if not is_blank(row[layout.width :]):
            raise ragged_row(number, len(row), layout)
        yield row
