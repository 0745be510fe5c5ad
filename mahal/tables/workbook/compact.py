"""Tell at a glance whether calamine can be given a sheet as it is.

calamine holds a sheet as a full rectangle, and copies a shared string for each cell that has it. So a tiny file can
make it ask for more memory than there is, and then it aborts the process.
"""

import re
from collections.abc import Container

from mahal.tables.workbook.markup import LONG_INTEGER_DIGITS, MOST_ROWS

# A cell of the rectangle takes 32 bytes of memory even if it is empty, and one with a value over 25 bytes of XML.
_XML_BYTES_PER_CELL = 8
# How many characters the copies of shared strings may have, for each byte of XML.
_MOST_TEXT_PER_BYTE = 16
# In another encoding, or with a document type, the bytes might not mean what they seem to.
_USUAL_START = re.compile(
    rb"""(?:\xef\xbb\xbf)?(?:<\?xml(?: +(?:version=.1\.0.|encoding=.utf-8.|standalone=.\w+.))+ *\?>)?\s*<worksheet\s""",
    re.IGNORECASE,
)
_SHARED = b' t="s"'
_PREFIXED_CELL = re.compile(rb":c[\s/>]")
_ROW_NUMBER = re.compile(rb'<c r="[A-Z]+([1-9]\d{0,6})"')
# Times in ISO 8601, which have t="d", are left out, as calamine reads only some of their spellings.
_ATTRIBUTES = r'(?: (?:s|t(?!="d")|cm|vm|ph)="\w++")*+'
_FORMULA = "(?:<f[^<]*+(?:</f>)?)?"
# calamine reads every number as a float, which would change the last digits of these.
_LONG_INTEGER = rf"{_FORMULA}<v>[-0-9]{{{LONG_INTEGER_DIGITS},}}+<"
# The style of a number that would be no time for calamine: one below 0, from a million on, or with such an exponent.
_STYLE_OF_FAR_NUMBER = re.compile(rf' s="(\d++)"[^>]*+>{_FORMULA}<v>(?:-|\d{{7}}|[\d.]++[eE][+\d])'.encode())


def is_compact(sheet: bytes, longest_string: int) -> bool:
    """Tell whether a sheet is written in the usual way, and takes memory in proportion to its XML."""
    if not _USUAL_START.match(sheet) or _PREFIXED_CELL.search(sheet):
        return False
    may_expand = longest_string > _MOST_TEXT_PER_BYTE * len(_SHARED)
    if may_expand and longest_string * sheet.count(_SHARED) > _MOST_TEXT_PER_BYTE * len(sheet):
        return False
    last = _ROW_NUMBER.match(sheet, sheet.rfind(b'<c r="', 0, sheet.rfind(b"</c>")))
    if not last or int(last[1]) > MOST_ROWS:
        return False
    rows, n_rows = _rows_beyond(last[1].decode())
    n_columns = len(sheet) // _XML_BYTES_PER_CELL // n_rows
    if not n_columns:
        return False
    within = rf' r="{_columns_within(n_columns)}{rows}"{_ATTRIBUTES}>(?!{_LONG_INTEGER})'
    empty = rf' r="\w++"{_ATTRIBUTES} ?(?:/>|></c>)'  # It has only a style, and calamine passes over it.
    return not re.search(rf"<c(?!{within}|{empty})[\s/>]".encode(), sheet)


def has_far_times(sheet: bytes, time_styles: Container[int]) -> bool:
    """Tell whether a compact sheet has a time that calamine cannot hold, such as a date before 1900."""
    return bool(time_styles) and any(int(style) in time_styles for style in set(_STYLE_OF_FAR_NUMBER.findall(sheet)))


def _rows_beyond(last: str) -> tuple[str, int]:
    """Return a pattern of the row numbers up to a round one above `last`, and that number."""
    n_digits = len(last) - 1
    return rf"[0-{last[0]}]?+[0-9]{{0,{n_digits}}}+", (int(last[0]) + 1) * 10**n_digits


def _columns_within(count: int) -> str:
    """Return a pattern of the names of the first columns, which are at most `count` and at least half as many."""
    n_letters = n_shorter = 0
    while n_letters < 2 and count >= 26 * (n_shorter + 1):
        n_letters += 1
        n_shorter += 26**n_letters
    shorter = f"[A-Z]{{0,{n_letters}}}+"
    n_initials = min((count - n_shorter) // 26**n_letters, 26)
    if not n_initials:
        return shorter
    return f"(?:{shorter}|[A-{chr(ord('A') + n_initials - 1)}][A-Z]{{{n_letters}}})"
