"""Excel workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import openpyxl

from mahal.errors import InvalidOptionError, TooLargeError, UnsupportedFormatError, listed, quoted
from mahal.notes import Note
from mahal.tables import spelling
from mahal.tables.grid import table_from_grid
from mahal.tables.layout import HEAD, Row, find_layout, is_blank
from mahal.tables.names import folded
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.table import Table

_MAX_ROWS = 2**20  # Excel's own limit.


def read_workbook(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    _check_archive(body, limits)
    with warnings.catch_warnings():
        # These are about styles and extensions, which are not read.
        warnings.filterwarnings("ignore", module=r"openpyxl\.")
        return _read_sheet(body, options, limits)


def _read_sheet(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    book = openpyxl.load_workbook(io.BytesIO(body), read_only=True, data_only=True, keep_links=False)
    sheet = _choose_sheet(book.worksheets, options.sheet, limits)
    rows = _rows(sheet, limits)
    head = list(islice(rows, HEAD))
    # A worksheet omits the empty cells at the end of a row, so its rows are never ragged.
    width = max(map(len, head), default=0)
    limits.check_shape(len(head), width)
    layout = find_layout([_resized(row, width) for row in head], options)
    if len(book.worksheets) > 1 and not options.sheet:
        note = Note("sheet", f"The sheet {quoted(sheet.title)} is read. Choose another with sheet=.")
        layout = replace(layout, notes=(*layout.notes, note))
    # Far down a long sheet, a cell to the right of every name is a remark or a side calculation.
    rest = (row[:width] for row in rows) if layout.names else rows
    data = (_resized(row, width) for row in chain(head[layout.start :], rest))
    table = table_from_grid(data, layout, options, limits)
    table.line_word = "sheet row"
    return table


def _check_archive(body: bytes, limits: Limits) -> None:
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        if "[Content_Types].xml" not in archive.namelist() or "xl/workbook.bin" in archive.namelist():
            raise UnsupportedFormatError(
                "The input is a zip archive, but not an xlsx workbook. Send the table itself, as xlsx or CSV."
            )
        size = sum(member.file_size for member in archive.infolist())
    limits.check_expansion(len(body), size, "The unzipped workbook")


def _choose_sheet(sheets: list[Any], wanted: str | None, limits: Limits) -> Any:
    """The one that is asked for, by name or by number, or else the first with a table of numbers."""
    if wanted:
        by_number = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        if found := (by_number | {folded(sheet.title): sheet for sheet in sheets}).get(folded(wanted)):
            return found
        titles = listed(sheet.title for sheet in sheets)
        raise InvalidOptionError(f"The workbook has no sheet {quoted(wanted)}. Choose among {titles}.")

    def merit(sheet: Any) -> tuple[bool, int]:
        head = islice(_rows(sheet, limits), HEAD)
        with_numbers = (row for row in head if "number" in map(spelling.kind, row))
        return sheet.sheet_state == "visible", len(list(islice(with_numbers, 10)))

    return sheets[0] if len(sheets) == 1 else max(sheets, key=merit)


def _rows(sheet: Any, limits: Limits) -> Iterator[Row]:
    """From the first row with a value. Dates become text."""
    sheet.reset_dimensions()  # The stated size is often wrong, and every row would be padded to it.
    n_cells, started = 0, False
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        n_cells += len(row)
        if number >= _MAX_ROWS or n_cells > limits.max_cells:
            raise TooLargeError(f"The sheet spans over {limits.max_cells:,} cells. Delete the unused ones.")
        if started := started or not is_blank(row):
            cells = [cell if cell is None or isinstance(cell, int | float) else str(cell) for cell in row]
            while cells and cells[-1] is None:
                cells.pop()
            yield cells


def _resized(row: Row, width: int) -> Row:
    return row if not row or len(row) >= width else [*row, *[None] * (width - len(row))]
