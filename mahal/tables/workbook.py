"""Read a sheet of an Excel workbook."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import chain, dropwhile, islice
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from mahal.errors import InvalidOptionError, TooLargeError, UnsupportedFormatError, listed, quoted
from mahal.notes import Note
from mahal.tables import spelling
from mahal.tables.block import Row, is_blank
from mahal.tables.grid import GridReader
from mahal.tables.layout import HEAD, LONG_HEAD, LONG_HEAD_CELLS, find_layout, nothing_left, reaches_data
from mahal.tables.names import folded
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.table import Table

_MAX_ROWS = 2**20  # Excel's own limit.
_MERGED = re.compile(rb"""<(?:\w{1,20}:)?mergeCell\s+ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})["']""")
# Excel writes a control character as in _x000D_, and escapes the underscore of text that looks like that.
_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")
# Strict Open XML differs from the usual kind in its namespaces, and openpyxl knows only the usual ones.
_STRICT = b"http://purl.oclc.org/ooxml/"
_TRANSITIONAL = {
    b"spreadsheetml/main": b"spreadsheetml/2006/main",
    b"officeDocument/relationships": b"officeDocument/2006/relationships",
    b"drawingml/": b"drawingml/2006/",
}


def read_workbook(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    """Read the sheet that `options` names, or else the one that looks most like a table."""
    body = _checked_archive(body, limits)
    with warnings.catch_warnings():
        # These are about styles and extensions, which are not read.
        warnings.filterwarnings("ignore", module=r"openpyxl\.")
        return _read_sheet(body, options, limits)


def _read_sheet(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    book = openpyxl.load_workbook(io.BytesIO(body), read_only=True, data_only=True, keep_links=False)
    sheet = _choose_sheet(book.worksheets, options.sheet, limits)
    n_skipped = options.skip_rows or 0
    rows = _fill_merged_cells(_rows(sheet, limits, options.all_verbatim), sheet)
    rows = islice(rows, min(n_skipped, _MAX_ROWS), None)
    numbered = dropwhile(lambda each: is_blank(each[1]), enumerate(rows, 1 + n_skipped))
    first, top = next(numbered, (1, None))
    if top is None and options.skip_rows:
        raise nothing_left(options)
    head, below = _head(chain([top] if top else [], (row for _, row in numbered)), options)
    # A worksheet omits the empty cells at the end of a row, so its rows are never ragged.
    width = max(map(len, head), default=0)
    limits.check_shape(len(head), width)
    layout = find_layout([_padded(row, width) for row in head], options)
    if len(book.worksheets) > 1 and not options.sheet:
        note = Note("sheet", f"The sheet {quoted(sheet.title)} is read.", remedy="Choose another with {sheet=}.")
        layout = replace(layout, notes=(*layout.notes, note))
    # Far down a long sheet, a cell to the right of every name is a remark or a side calculation.
    rest = (row[:width] for row in below) if layout.names else below
    data = (_padded(row, width) for row in chain(head[layout.start :], rest))
    table = GridReader(layout, first + layout.start, options, limits).read(data)
    table.sheet = sheet.title
    table.number_formats = partial(_number_formats, body, sheet.title)
    return table


def _number_formats(body: bytes, title: str, sheet_rows: Sequence[int]) -> list[dict[int, str]]:
    """Return for each of these sheet rows the formats of its cells that have one, by their columns' positions."""
    found: dict[int, dict[int, str]] = {number: {} for number in sheet_rows}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"openpyxl\.")
        sheet: Any = openpyxl.load_workbook(io.BytesIO(body), read_only=True, data_only=True, keep_links=False)[title]
        sheet.reset_dimensions()
        for number, row in enumerate(sheet.iter_rows(max_row=max(found, default=1)), 1):
            if number in found:
                codes = enumerate(cell.number_format for cell in row)
                found[number] = {at: code for at, code in codes if code not in (None, "General", "@")}
    return [found[number] for number in sheet_rows]


def _head(rows: Iterator[Row], options: ReadOptions) -> tuple[list[Row], Iterator[Row]]:
    """Return enough rows from the top to reach the data, and an iterator over the others."""
    ahead = []
    n_cells = 0
    for row in islice(rows, LONG_HEAD):
        ahead.append(row)
        n_cells += len(row)
        if n_cells > LONG_HEAD_CELLS and len(ahead) >= HEAD:
            break
    is_short = all(map(is_blank, ahead[HEAD:])) or reaches_data(ahead[:HEAD], ahead, options)
    count = HEAD if is_short else len(ahead)
    return ahead[:count], chain(ahead[count:], rows)


def _checked_archive(body: bytes, limits: Limits) -> bytes:
    """Return the workbook in the form that openpyxl reads. Refuse other zip archives, and zip bombs."""
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        if "[Content_Types].xml" not in archive.namelist() or "xl/workbook.bin" in archive.namelist():
            raise UnsupportedFormatError(
                "The input is a zip archive, but not an xlsx workbook. Send the table itself, as xlsx or CSV."
            )
        size = sum(member.file_size for member in archive.infolist())
        limits.check_expansion(len(body), size, "The unzipped workbook")
        is_strict = "_rels/.rels" in archive.namelist() and _STRICT in archive.read("_rels/.rels")
        return _as_transitional(archive) if is_strict else body


def _as_transitional(strict: zipfile.ZipFile) -> bytes:
    """Rewrite a Strict Open XML workbook with the usual namespaces."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in set(strict.namelist()):
            content = strict.read(name)
            for old, new in _TRANSITIONAL.items():
                content = content.replace(_STRICT + old, b"http://schemas.openxmlformats.org/" + new)
            archive.writestr(name, content)
    return file.getvalue()


def _choose_sheet(sheets: list[Any], wanted: str | None, limits: Limits) -> Any:
    """Return the sheet that is asked for, by name or by number, or else the first with a table of numbers."""
    if wanted:
        by_number = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        by_title = {folded(sheet.title): sheet for sheet in sheets}
        found = (by_number | by_title).get(folded(wanted))
        if found:
            return found
        titles = listed(sheet.title for sheet in sheets)
        raise InvalidOptionError(f"The workbook has no sheet {quoted(wanted)}. Choose among {titles}.")

    def merit(sheet: Any) -> tuple[bool, int]:
        head = islice(dropwhile(is_blank, _rows(sheet, limits)), HEAD)
        with_numbers = (row for row in head if "number" in map(spelling.kind, row))
        return sheet.sheet_state == "visible", len(list(islice(with_numbers, 10)))

    return sheets[0] if len(sheets) == 1 else max(sheets, key=merit)


def _rows(sheet: Any, limits: Limits, is_verbatim: bool = False) -> Iterator[Row]:
    """Yield a sheet's rows without their empty last cells. Dates become text, and durations hours or verbatim text."""
    sheet.reset_dimensions()  # The stated size is often wrong, and every row would be padded to it.
    n_cells = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        n_cells += len(row)
        if number >= _MAX_ROWS or n_cells > limits.max_cells:
            raise TooLargeError(f"The sheet spans over {limits.max_cells:,} cells. Delete the unused ones.")
        cells = [
            cell if cell is None or isinstance(cell, int | float) else _number_or_text(cell, is_verbatim)
            for cell in row
        ]
        while cells and cells[-1] is None:
            cells.pop()
        yield cells


def _number_or_text(cell: object, is_verbatim: bool) -> float | str:
    if isinstance(cell, timedelta):
        return _spelled_duration(cell) if is_verbatim else cell / timedelta(hours=1)
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), str(cell))


def _spelled_duration(duration: timedelta) -> str:
    """Write a duration as a spreadsheet shows it, such as 26:05:00."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    sign = "-" if duration < timedelta() else ""
    return f"{sign}{hours}:{str(rest).partition(':')[2]}"


def _fill_merged_cells(rows: Iterator[Row], sheet: Any) -> Iterator[Row]:
    """Yield the rows with a merged cell's value in each of its rows.

    Across columns it stays one cell, as titles and remarks are.
    """
    with sheet._get_source() as source:  # In read-only mode openpyxl does not list merged ranges.
        ranges = [range_boundaries(found[1].decode()) for found in _MERGED.finditer(source.read())]
    # For each row in which merged cells start: their columns, and the last row of each.
    starts: dict[int | None, dict[int, int]] = {}
    for left, top, _, bottom in ranges:
        if left and bottom and bottom != top:
            starts.setdefault(top, {})[left - 1] = bottom
    # For each column with a merged cell that is still open: its last row and its value.
    merged: dict[int, tuple[int, Any]] = {}
    for number, row in enumerate(rows, 1):
        if row:  # An empty row stays empty.
            merged = {at: (last, value) for at, (last, value) in merged.items() if last >= number}
        if row and merged:
            row = list(_padded(row, max(merged) + 1))
            for at, (_, value) in merged.items():
                row[at] = value
        merged |= {at: (last, row[at]) for at, last in starts.get(number, {}).items() if at < len(row)}
        yield row


def _padded(row: Row, width: int) -> Row:
    """Pad a row with None to `width` cells. An empty row stays empty."""
    return row if not row or len(row) >= width else [*row, *[None] * (width - len(row))]
