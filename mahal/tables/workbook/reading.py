"""Read a sheet of an Excel workbook as a table."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, dropwhile, islice, takewhile

from mahal.errors import InvalidOptionError, listed, quoted
from mahal.notes import Note
from mahal.tables import spelling
from mahal.tables.block import Row, is_blank
from mahal.tables.grid import GridReader
from mahal.tables.layout import HEAD, LONG_HEAD, LONG_HEAD_CELLS, find_layout, nothing_left, reaches_data
from mahal.tables.names import folded
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.table import Table
from mahal.tables.workbook.archive import Book, number_formats
from mahal.tables.workbook.markup import MOST_ROWS
from mahal.tables.workbook.sheets import Sheet, load_sheets, padded

# A sheet with this many rows of numbers at its top is surely a table.
_ENOUGH_ROWS = 10


def read_workbook(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    """Read the sheet that `options` names, or else the one that looks most like a table."""
    try:
        return _read_sheet(body, options, limits)
    except BaseException as error:
        # A panic in Rust is no Exception, and its class cannot be imported.
        if type(error).__name__ == "PanicException":
            raise ValueError(str(error)) from error
        raise


def _read_sheet(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    book = Book(body, limits)
    sheet = _named_sheet(book, options.sheet) if options.sheet else _likeliest_sheet(book)
    n_skipped = options.skip_rows or 0
    rows = islice(sheet.rows(options.all_verbatim), min(n_skipped, MOST_ROWS), None)
    numbered = dropwhile(lambda each: is_blank(each[1]), enumerate(rows, 1 + n_skipped))
    first, top = next(numbered, (1, None))
    if top is None and options.skip_rows:
        raise nothing_left(options)
    head, below = _head(chain([top] if top else [], (row for _, row in numbered)), options)
    # A worksheet omits the empty cells at the end of a row, so its rows are never ragged.
    width = max(map(len, head), default=0)
    limits.check_shape(len(head), width)
    layout = find_layout([padded(row, width) for row in head], options)
    if len(book.tabs) > 1 and not options.sheet:
        note = Note("sheet", f"The sheet {quoted(sheet.tab.title)} is read.", remedy="Choose another with {sheet=}.")
        layout = replace(layout, notes=(*layout.notes, note))
    # Far down a long sheet, a cell to the right of every name is a remark or a side calculation.
    rest = (row[:width] if len(row) > width else row for row in below) if layout.names else below
    data = (padded(row, width) for row in chain(head[layout.start :], rest))
    table = GridReader(layout, first + layout.start, options, limits).read(data)
    table.sheet = sheet.tab.title
    table.number_formats = partial(number_formats, body, limits, sheet.tab)
    return table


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


def _named_sheet(book: Book, wanted: str) -> Sheet:
    """Return the sheet that is asked for, by name or by number."""
    by_number = {str(number): tab for number, tab in enumerate(book.tabs, 1)}
    by_title = {folded(tab.title): tab for tab in book.tabs}
    found = (by_number | by_title).get(folded(wanted))
    if found is None:
        titles = listed(tab.title for tab in book.tabs)
        raise InvalidOptionError(f"The workbook has no sheet {quoted(wanted)}. Choose among {titles}.")
    return next(load_sheets(book, [found]))


def _likeliest_sheet(book: Book) -> Sheet:
    """Return the first visible sheet with a table of numbers, or else the one that comes closest."""
    tabs = [tab for tab in book.tabs if tab.is_visible] or book.tabs
    sheets = load_sheets(book, tabs)
    best = next(sheets)
    merit = _merit(best) if len(tabs) > 1 else _ENOUGH_ROWS
    while merit < _ENOUGH_ROWS and (sheet := next(sheets, None)):
        if (its_merit := _merit(sheet)) > merit:
            best, merit = sheet, its_merit
    return best


def _merit(sheet: Sheet) -> int:
    """Count the rows with numbers at the top of a sheet, until they are enough."""
    rows = dropwhile(lambda each: is_blank(each[1]), sheet.numbered_rows())
    first, top = next(rows, (0, ()))
    below = (row for _, row in takewhile(lambda each: each[0] < first + HEAD, rows))
    with_numbers = (row for row in chain([top], below) if "number" in map(spelling.kind, row))
    return len(list(islice(with_numbers, _ENOUGH_ROWS)))
