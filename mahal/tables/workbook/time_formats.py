"""Tell which number formats show a time, as a cell saves a date or a duration as a plain count of days."""

import re

from mahal.tables.workbook.markup import NumberFormat

# One built-in format of each kind.
NUMBER, DATE, DURATION = 0, 22, 46
# Those from 27 to 36 and from 50 to 58 are East Asian (ECMA-376, 18.8.30).
_BUILT_IN_DATES = {*range(14, 23), *range(27, 37), 45, 47, *range(50, 59)}
_ELAPSED = re.compile(r"\[(?:h+|m+|s+)\]")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
# A colour, a condition or a locale; and the decimals of a second.
_NO_PART = re.compile(r"\[[^]]*\]|(?<=s)[.,]0+")


def kind_of(code: NumberFormat) -> int:
    """Return `NUMBER`, `DATE` or `DURATION`. calamine's own rule would take the format `0.0 kg` for a date."""
    if isinstance(code, int):
        return DURATION if code == DURATION else DATE if code in _BUILT_IN_DATES else NUMBER
    of_positives = _LITERAL.sub("", code.lower()).partition(";")[0]
    if _ELAPSED.search(of_positives):
        return DURATION
    parts = set(_NO_PART.sub("", of_positives))
    return DATE if parts & set("ymdhs") and not parts & set("0#?") else NUMBER
