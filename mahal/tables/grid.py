"""Gather a worksheet's rows of cells into a table."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from mahal.tables.block import Row, is_blank
from mahal.tables.columns import BATCH, Column, compacted, concatenated
from mahal.tables.footer import TAIL, Footer, find_footer
from mahal.tables.joined import is_header
from mahal.tables.layout import Layout, ragged_row
from mahal.tables.lines import Lines
from mahal.tables.names import completed
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.table import Table

# Each column of a batch is converted by itself, which would be slow for a few rows of a wide table.
_FEWEST_BATCH_ROWS = 256


class GridReader:
    """Turns a sheet's rows of data into columns, a batch at a time. `first` is the sheet row of the first."""

    def __init__(self, layout: Layout, first: int, options: ReadOptions, limits: Limits) -> None:
        limits.check_shape(0, layout.width)
        self.layout = layout
        self.first = first
        self.limits = limits
        self.verbatim = [options.is_verbatim(name) for name in completed(layout.names, layout.width)]
        self.parts: list[list[Column]] = [[] for _ in range(layout.width)]
        self.source_rows: list[int] = []
        self.n_given = 0
        self.footer = Footer((), 0)

    def read(self, rows: Iterable[Row]) -> Table:
        """Return the rows as a table, without empty rows and the footer."""
        data = ((number, row) for number, row in self._above_footer(rows) if row or self.layout.one_column)
        size = max(BATCH // (self.layout.width or 1), _FEWEST_BATCH_ROWS)
        for batch in iter(lambda: list(islice(data, size)), []):
            self._add(batch, is_long=len(self.source_rows) + len(batch) >= size)
        table = self._table()
        footer = self.footer.settled(table, self.layout)
        if footer.start > self.footer.start:
            self._add([(self.source_rows[-1] + 1, footer.rows[self.footer.start])], is_long=False)
        n_summaries = sum(not is_blank(row) for row in footer.rows[footer.start : self.footer.start])
        if n_summaries:
            del self.source_rows[-n_summaries:]
            self.parts = [[column[: len(self.source_rows)]] for column in table.columns]
        if footer is not self.footer:
            table = self._table()
        table.notes = self.layout.notes + footer.notes
        return table

    def _add(self, batch: list[tuple[int, Row]], is_long: bool) -> None:
        """Append a batch of numbered rows to the columns. Only a long table is worth compacting."""
        width = self.layout.width
        for number, row in batch:
            if len(row) > width and not is_blank(row[width:]):
                raise ragged_row(len(self.source_rows), f"sheet row {self.first + number}", len(row), self.layout)
            self.source_rows.append(number)
            self.n_given += len(row) - row.count(None)
        self.limits.check_sparse_shape(len(self.source_rows), width, self.n_given)
        padded = (row if len(row) >= width else [*row, *[""] * (width - len(row))] for _, row in batch)
        for part, cells, keep in zip(self.parts, zip(*padded, strict=False), self.verbatim, strict=False):
            if keep:
                cells = tuple(cell.strip() if isinstance(cell, str) else cell for cell in cells)
            part.append(compacted(cells, keep) if is_long else cells)

    def _table(self) -> Table:
        table = Table.from_columns([concatenated(part) if part else () for part in self.parts], self.layout.names)
        if self.source_rows and self.source_rows[-1] >= len(self.source_rows):
            table.source_rows = np.array(self.source_rows, np.intp)
        table.line_of = Lines(self.first, table.source_rows)
        table.line_word = "sheet row"
        return table

    def _above_footer(self, rows: Iterable[Row]) -> Iterator[tuple[int, Row]]:
        """Yield the rows with their numbers, holding back the last ones until it is known which are data."""
        held: list[tuple[int, Row]] = []
        header_at = self.layout.header_at
        names = () if header_at is None else set(self.layout.preamble[header_at])
        for number, row in enumerate(rows):
            if row and row[0] in names and is_header(row, self.layout):
                continue
            if not is_blank(row):
                held.append((number, row))
                if len(held) > 4 * TAIL:
                    yield from held[:-TAIL]
                    del held[:-TAIL]
            elif self.layout.one_column or (held and held[-1][1]):
                held.append((number, ()))
        self.footer = find_footer([row for _, row in held], self.layout)
        yield from held[: self.footer.start]
