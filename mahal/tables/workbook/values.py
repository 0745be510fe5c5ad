"""Have calamine turn the XML of sheets into cells that are numbers, text or None."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from html import escape
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook

from mahal.tables.workbook.archive import Book
from mahal.tables.workbook.time_formats import NUMBER

# From here on, a float's last digits are no longer the ones that were written.
_MOST_WHOLE = 1e16
_TEXT_TAG = '<t xml:space="preserve">'
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def open_sheets(book: Book, sheets: Sequence[bytes]) -> Iterator[CalamineSheet]:
    """Load these sheets one by one, with the book's strings and styles.

    calamine gets an archive of its own, so that it sees nothing but what was checked or written here.
    """
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, xml in _common_parts(book, len(sheets)).items():
            archive.writestr(name, xml)
        for at, sheet in enumerate(sheets):
            archive.writestr(f"xl/worksheets/{at}.xml", sheet)
    file.seek(0)
    with CalamineWorkbook.from_filelike(file) as workbook:
        file.close()  # calamine has made a copy.
        for at in range(len(sheets)):
            yield workbook.get_sheet_by_index(at, load_merged_cells=False)


def rows_of(sheet: CalamineSheet, is_verbatim: bool) -> Iterator[list[Any]]:
    """Yield a sheet's rows from A1 on, without their empty last cells. Whole numbers become integers."""
    if sheet.start is None:
        return
    # calamine gives the empty rows above the first cell, but not the empty columns to its left.
    margin = [None] * sheet.start[1]
    for row in sheet.iter_rows(preserve_errors=True, empty_as_none=True):
        while row and row[-1] in (None, ""):
            row.pop()
        cells = [
            (int(cell) if cell.is_integer() and abs(cell) < _MOST_WHOLE else cell)
            if type(cell) is float
            else plain(cell, is_verbatim)
            for cell in row
        ]
        yield margin + cells if margin and cells else cells


def text_element(text: str) -> str:
    """Return the XML of a text."""
    return f"{_TEXT_TAG}{escaped(text)}</t>"


def escaped(text: str) -> str:
    """Escape a text for XML, where a bare carriage return would be read as a line feed."""
    return escape(text).replace("\r", "&#13;")


def plain(cell: object, is_verbatim: bool) -> float | str | None:
    """Return a cell as a number, text or None. Dates and errors become text, and durations hours or verbatim text."""
    if isinstance(cell, str):
        return cell or None
    if cell is None or isinstance(cell, int | float):
        return cell
    if isinstance(cell, timedelta):
        return _spelled_duration(cell) if is_verbatim else cell / timedelta(hours=1)
    # calamine gives a time at midnight as a date, which would be spelled unlike the rest of its column.
    return f"{cell} 00:00:00" if type(cell) is date else str(cell) or None


def _spelled_duration(duration: timedelta) -> str:
    """Write a duration as a spreadsheet shows it, such as 26:05:00."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    sign = "-" if duration < timedelta() else ""
    return f"{sign}{hours}:{str(rest).partition(':')[2]}"


def _common_parts(book: Book, n_sheets: int) -> dict[str, str]:
    """Return the XML of all that calamine needs besides the sheets, by the parts' names."""
    sheets = "".join(f'<sheet name="{at}" r:id="{at}"/>' for at in range(n_sheets))
    epoch = f'<workbookPr date1904="{book.counts_from_1904:d}"/>'
    # XML has no NUL, so that can stand for the tags between the texts while all are escaped at once.
    strings = text_element("\0".join(book.strings)).replace("\0", f"</t></si><si>{_TEXT_TAG}")
    return {
        "_rels/.rels": _relations("officeDocument", ["xl/workbook.xml"]),
        "xl/_rels/workbook.xml.rels": _relations("worksheet", [f"worksheets/{at}.xml" for at in range(n_sheets)]),
        "xl/workbook.xml": f'<workbook xmlns:r="{_RELATIONS}">{epoch}<sheets>{sheets}</sheets></workbook>',
        "xl/sharedStrings.xml": f"<sst><si>{strings}</si></sst>",
        "xl/styles.xml": _styles(book),
    }


def _relations(kind: str, targets: Sequence[str]) -> str:
    each = (f'<Relationship Id="{at}" Type="{_RELATIONS}/{kind}" Target="{to}"/>' for at, to in enumerate(targets))
    return f"<Relationships>{''.join(each)}</Relationships>"


def _styles(book: Book) -> str:
    """Return the XML of styles by which calamine knows dates and durations."""
    styles = "".join(f'<xf numFmtId="{book.time_styles.get(at, NUMBER)}"/>' for at in range(len(book.formats)))
    return f"<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>"
