"""Load a workbook's sheets as rows of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from python_calamine import CalamineSheet

from mahal.tables.block import Row
from mahal.tables.workbook import markup, values
from mahal.tables.workbook.archive import Book, Tab
from mahal.tables.workbook.compact import has_far_times, is_compact
from mahal.tables.workbook.packing import PackedSheet


@dataclass(frozen=True)
class Sheet:
    """Holds the cells of a worksheet."""

    tab: Tab
    cells: CalamineSheet
    packed: PackedSheet | None
    # For each row in which merged cells start: their columns, and the last row of each.
    merged: dict[int, dict[int, int]]

    def numbered_rows(self, is_verbatim: bool = False) -> Iterator[tuple[int, Row]]:
        """Yield the rows with their numbers from 0. Empty ones may be left out."""
        rows = values.rows_of(self.cells, is_verbatim)
        return self.packed.unpacked(rows, is_verbatim) if self.packed else enumerate(rows)

    def rows(self, is_verbatim: bool) -> Iterator[Row]:
        """Yield every row, with a merged cell's value in each of its rows.

        Across columns it stays one cell, as titles and remarks are.
        """
        # For each column with a merged cell that is still open: its last row and its value.
        still_open: dict[int, tuple[int, Any]] = {}
        expected = 0
        for number, row in self.numbered_rows(is_verbatim):
            if number > expected:
                yield from repeat((), number - expected)
            expected = number + 1
            if row and still_open:  # An empty row stays empty.
                still_open = {at: (last, value) for at, (last, value) in still_open.items() if last >= number}
                row = list(padded(row, max(still_open, default=0) + 1))
                for at, (_, value) in still_open.items():
                    row[at] = value
            if number in self.merged:
                still_open |= {at: (last, row[at]) for at, last in self.merged[number].items() if at < len(row)}
            yield row


def load_sheets(book: Book, tabs: Sequence[Tab]) -> Iterator[Sheet]:
    """Load sheets in turn, for a caller who may stop at any of them."""
    # calamine parses the shared strings anew for each batch, so the batches double in size.
    start = 0
    while batch := tabs[start : 2 * start + 1]:
        start += len(batch)
        xmls, packs, merged = zip(*(_prepared(book, tab) for tab in batch), strict=True)
        yield from map(Sheet, batch, values.open_sheets(book, xmls), packs, merged)


def padded(row: Row, width: int) -> Row:
    """Pad a row with None to `width` cells. An empty row stays empty."""
    return row if not row or len(row) >= width else [*row, *[None] * (width - len(row))]


def _prepared(book: Book, tab: Tab) -> tuple[bytes, PackedSheet | None, dict[int, dict[int, int]]]:
    """Return the XML of a sheet that is safe for calamine, its packing if it needed one, and its merged cells."""
    xml = book.read(tab.part)
    suits_calamine = is_compact(xml, book.longest_string) and not has_far_times(xml, book.time_styles)
    packed = None if suits_calamine else PackedSheet(xml, book)
    return packed.xml if packed else xml, packed, markup.merged_cells(xml)
