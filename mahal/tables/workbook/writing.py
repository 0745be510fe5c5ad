"""Write results as an Excel workbook."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, partial
from traceback import clear_frames
from typing import Any

import pyarrow as pa
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from mahal.errors import TooLargeError, quoted
from mahal.tables.columns import BATCH, Column, arrow_array, cells
from mahal.tables.labels import label_values
from mahal.tables.scratch import remove_abandoned_folders, scratch_folder, storage_error
from mahal.tables.workbook.markup import NumberFormat

# Excel's own limits. The header takes a row.
MOST_SHEET_ROWS = 2**20 - 1
MOST_SHEET_COLUMNS = 2**14
LONGEST_CELL = 32_767
MOST_DIGITS = 15
# Each cell takes some microseconds, and about 50 bytes of a sheet that must stay under 2 GiB.
MOST_SHEET_CELLS = 25_000_000
_NUMBER_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
_NARROWEST, _WIDEST = 11, 60
# The comments of the cells to highlight, by their rows among the data and their columns' names.
Marks = Mapping[tuple[int, str], str]
# Each row's number format, if it has one, by the positions of the columns.
NumberFormats = Mapping[int, Sequence[NumberFormat | None]]


def require_room(n_rows: int, n_columns: int) -> None:
    """Raise if a sheet cannot hold a table of this shape."""
    if n_rows > MOST_SHEET_ROWS or n_columns > MOST_SHEET_COLUMNS or n_rows * n_columns > MOST_SHEET_CELLS:
        raise TooLargeError(
            f"The result has {n_rows:,} rows of {n_columns:,} columns, and a workbook takes up to "
            f"{MOST_SHEET_ROWS:,} rows, {MOST_SHEET_COLUMNS:,} columns and {MOST_SHEET_CELLS:,} cells. "
            "Use rows=flagged, keep fewer columns, or use format=csv."
        )


def write_workbook(sheets: Mapping[str, Mapping[str, Column]], marks: Marks, number_formats: NumberFormats) -> bytes:
    """Return a workbook with a sheet for each title and its named columns. The cells pass through temporary files.

    The `marks` and `number_formats` are for the first sheet.
    """
    remove_abandoned_folders()
    file = io.BytesIO()
    try:
        with (
            scratch_folder() as folder,
            xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": str(folder)}) as book,
        ):
            for at, (title, columns) in enumerate(sheets.items()):
                _write_sheet(book, title, columns, {} if at else marks, {} if at else number_formats)
    except (OSError, FileCreateError) as error:
        cause = error if isinstance(error, OSError) else error.args[0]
        clear_frames(cause.__traceback__)  # Its half-written archive must close before the file under it does.
        raise storage_error("The workbook", cause, "Or use rows=flagged or format=csv.") from None
    return file.getvalue()


def _write_sheet(
    book: Any, title: str, columns: Mapping[str, Column], marks: Marks, number_formats: NumberFormats
) -> None:
    """Add a sheet. Each cell goes through the method of its type, as `write` makes formulas and links of text."""
    names = list(columns)
    n_rows = max(map(len, columns.values()))
    require_room(n_rows, len(names))
    sheet = book.add_worksheet(title)
    bold = book.add_format({"bold": True})
    for at, (name, column) in enumerate(columns.items()):
        sheet.set_column(at, at, _width(name, _values(column[:100])))
        sheet.write_string(0, at, name, bold)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, n_rows, len(names) - 1)
    style_of = cache(partial(_add_style, book))
    for row, values in enumerate(zip(*map(_values, columns.values()), strict=True), 1):
        for at, value in enumerate(values):
            kind = type(value)
            comment = marks.get((row - 1, names[at])) if marks else None
            own_format = number_formats[at][row - 1] if at in number_formats else None
            style = style_of(own_format or _NUMBER_FORMATS.get(kind), bool(comment))
            if comment:
                sheet.write_comment(row, at, comment)
            if value is None or value == "" or value != value:
                continue
            if kind is bool:
                sheet.write_boolean(row, at, value, style)
            elif math.isfinite(value) if kind is float else _is_exact_number(value):
                sheet.write_number(row, at, value, style)
            elif kind in _NUMBER_FORMATS and _is_excel_time(value):
                sheet.write_datetime(row, at, value, style)
            elif sheet.write_string(row, at, str(value), style):  # It has cut the text short.
                raise TooLargeError(
                    f"Column {quoted(names[at])} has a cell that begins {quoted(value)} and is over Excel's limit of "
                    f"{LONGEST_CELL:,} characters. Shorten it, leave the column out of keep, or use format=csv."
                )


def _add_style(book: Any, number_format: NumberFormat | None, is_marked: bool) -> Any:
    """Add a cell style to the workbook and return it. A plain cell needs none."""
    properties = {"num_format": number_format} if number_format else {}
    if is_marked:
        properties["bg_color"] = "#FFD9A0"
    return book.add_format(properties) if properties else None


def _values(column: Column) -> Iterator[Any]:
    """Yield a column's cells as Python values, with dates and times typed where Excel can hold them."""
    if isinstance(column, Sequence):
        yield from column
        return
    array = arrow_array(column)
    if array.type == pa.float32():  # Its 0.1 would widen to 0.100000001490116.
        array = array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(array.type) and not array.type.tz:
        array = array.cast(pa.timestamp("us"), safe=False)
    elif pa.types.is_duration(array.type):
        array = array.cast(pa.duration("us"), safe=False)
    elif not (pa.types.is_date(array.type) or pa.types.is_time(array.type)):
        yield from cells(array)  # Excel has no time zones, and this gives times that have one as text.
        return
    for start in range(0, len(array), BATCH):
        yield from label_values(array[start : start + BATCH])


def _is_exact_number(value: object) -> bool:
    """Tell whether a value is an integer or a decimal with no more digits than Excel keeps."""
    if isinstance(value, Decimal):
        return len(value.normalize().as_tuple().digits) <= MOST_DIGITS
    return isinstance(value, int) and abs(value) < 10**MOST_DIGITS


def _is_excel_time(value: date | time | timedelta) -> bool:
    """Tell whether Excel can show a time. It shows a date before 1900 or a negative duration as ####."""
    return value.year >= 1900 if isinstance(value, date) else isinstance(value, time) or value >= timedelta()


def _width(name: str, values: Iterable[Any]) -> int:
    """Return a column's width in characters, with room for the filter's button. Excel rounds a float to fit."""
    lengths = (len(str(value)) for value in values if not isinstance(value, float))
    return min(max(_NARROWEST, len(name) + 2, *lengths) + 2, _WIDEST)
