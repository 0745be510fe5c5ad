"""Parse the XML of a workbook's parts. Namespaces are ignored, as Strict Open XML has others than the usual kind."""

import io
import re
from collections.abc import Iterator
from functools import lru_cache
from string import ascii_uppercase, digits
from xml.etree.ElementTree import Element, fromstring, iterparse

# A format's code, or the number of one that is built into Excel.
NumberFormat = str | int

MOST_ROWS = 2**20  # Excel's own limit.
# A float does not keep every integer that has this many digits.
LONG_INTEGER_DIGITS = 16
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")
_COLUMN = re.compile("[A-Za-z]{1,3}")


def cells(sheet: bytes) -> Iterator[tuple[int, int, Element]]:
    """Yield a sheet's cells with their rows and columns from 0. One that states no position follows the one before."""
    number = 0
    for row in _elements(sheet, "row"):
        number = int(float(row.get("r", number + 1)))  # Some programs write 2.0.
        column = -1
        for cell in row:
            reference = cell.get("r")
            column = _column_position(reference.rstrip(digits)) if reference else column + 1
            yield number - 1, column, cell


def saved_value(cell: Element) -> str | None:
    """Return the text in which a cell's value is saved, or None if it has none."""
    for child in cell:
        name = _name(child.tag)
        if name == "is":
            return _text(child)
        if name == "v" and cell.get("t") != "inlineStr":
            return child.text
    return None


def shared_strings(xml: bytes) -> list[str]:
    """Return the texts that cells refer to by their positions in this list."""
    return list(map(_text, _elements(xml, "si")))


def style_formats(xml: bytes) -> list[NumberFormat]:
    """Return the number format of each of the styles that cells refer to by their positions in this list."""
    styles = fromstring(xml)
    codes = {int(each.attrib["numFmtId"]): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
    numbers = (int(style.get("numFmtId", 0)) for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return [codes.get(number, number) for number in numbers]


def merged_cells(sheet: bytes) -> dict[int, dict[int, int]]:
    """Return for each row in which cells of several rows start their columns, and the last row of each."""
    starts: dict[int, dict[int, int]] = {}
    # They are listed below the cells, which calamine would parse a second time to get there.
    for left, top, bottom in _MERGED.findall(sheet, sheet.rfind(b"sheetData>") + 1):
        if bottom != top:
            starts.setdefault(int(top) - 1, {})[_column_position(left.decode())] = int(bottom) - 1
    return starts


def _elements(xml: bytes, name: str) -> Iterator[Element]:
    """Yield the elements of this name, and empty each afterwards to save memory."""
    for _, element in iterparse(io.BytesIO(xml)):
        if _name(element.tag) == name:
            yield element
            element.clear()


def _text(string: Element) -> str:
    """Join the runs of a text that has several fonts. Its phonetic guide is left out."""
    if len(string) == 1 and _name(string[0].tag) == "t":
        return string[0].text or ""
    return "".join(each.text or "" for each in (*string.iterfind("{*}t"), *string.iterfind("{*}r/{*}t")))


@lru_cache
def _name(tag: str) -> str:
    return tag.rpartition("}")[2]


@lru_cache(2**14)
def _column_position(letters: str) -> int:
    """Return the position of a column such as AB, counted from 0."""
    if not _COLUMN.fullmatch(letters):
        raise ValueError(f"{letters} is no column")
    number = 0
    for letter in letters.upper():
        number = 26 * number + ascii_uppercase.index(letter) + 1
    return number - 1
