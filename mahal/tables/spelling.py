"""Recognize how people and spreadsheets write a number, or its absence, in a cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from mahal.tables.options import DecimalMark

MISSING = frozenset(
    {"", "-", "--", "---", "\u2013", "\u2014", ".", "..", "?", "\\n", "<na>", "#n/a", "#na", "#nv", "#n/d"}
    | {"na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "(null)", "none", "nil", "missing"}
)
BOOLEANS = {"true": 1.0, "false": 0.0}

_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?").fullmatch
_BEGINS_AS_NUMBER = re.compile(r"[-+(.,$€£¥₹₩<>≤≥= ]*(?:\d|(?i:inf))").match
_SPREADSHEET_ERROR = re.compile(r"#[^\W\d][\w/]*[!?]|#[¡¿][\w/]+[!?]|err:\d{3}")
# Accountants write a negative number as (1.5) or 1.5-.
_NEGATIVE = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]*[.,]\d+)-")
_LIMIT = re.compile(r"(?:(?P<below><=?|≤)|>=?|≥) *(?=[-+.,\d])")
# The point in 1.170 may mark decimals or thousands. Whole numbers such as 994 beside it help to tell which.
_HAS_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}").fullmatch
_IS_SHORT_INTEGER = re.compile(r"-?[1-9]\d{1,2}").fullmatch
# Letters count as a unit only after a space, or the typing error "7O" would be read as 7.
_UNIT = re.compile(r"^[-+(]?([$€£¥₹₩]) ?(?=[-\d.])|(?<=\d)( ?[%‰°$€£¥₹₩][CF]?| [^\W\d][\w/°^.]{0,7})$")


def _pattern(mark: str, group: str) -> str:
    """Return a regular expression for numbers with this decimal mark and this separator of thousands.

    Digits are grouped in threes, or in twos as in India. Arrow's RE2 reads the pattern too.
    """
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+" for separator in (group, " ", "'"))
    whole = rf"\d+|{grouped}|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"[-+]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"


PATTERNS: dict[DecimalMark, str] = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}
_IS_NUMBER_BY_MARK = {
    mark: re.compile(f"{p}|[-+]?(?i:inf|infinity)", re.ASCII).fullmatch for mark, p in PATTERNS.items()
}
_TO_PLAIN = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "∞": "inf"})


def tidied(text: str) -> str:
    """Return text without padding, and with plain forms of full-width digits, no-break spaces and typographic signs."""
    if text.isascii():
        return text.strip()
    # A superscript is a power or a footnote, so it must not become a digit.
    plain = "".join(c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in text)
    return plain.translate(_TYPOGRAPHY).strip()


def is_missing(text: str) -> bool:
    """Tell whether tidied text stands for no value, as n/a and spreadsheet errors such as #DIV/0! do."""
    lower = text.lower()
    return lower in MISSING or _SPREADSHEET_ERROR.fullmatch(lower) is not None


def number(text: str, mark: DecimalMark) -> float | None:
    """Return the number that tidied text spells with this decimal mark, or None if it spells none."""
    if _IS_NUMBER_BY_MARK[mark](text):
        return float(text.translate(_TO_PLAIN[mark]))
    negative = _NEGATIVE.fullmatch(text)
    if negative:
        return number("-" + (negative[1] or negative[2]), mark)
    sign = _LIMIT.match(text)
    if not sign:
        return None
    limit = number(text[sign.end() :], mark)
    if limit is not None and sign["below"] and limit > 0:
        return limit / 2  # The usual stand-in for a value below detection.
    return limit


def is_limit(text: str) -> bool:
    """Tell whether text begins as a detection limit does, such as <0.05."""
    return _LIMIT.match(text) is not None


def split_unit(text: str) -> tuple[str, str]:
    """Split text into a number and its unit, if any: '12.5 kg' gives '12.5' and 'kg', and '$5' gives '5' and '$'."""
    found = _UNIT.search(text)
    if found:
        start, end = found.span(1 if found[1] else 2)
        return text[:start] + text[end:].lstrip(), text[start:end].strip()
    return text, ""


def marks(text: str) -> list[DecimalMark]:
    """Return the decimal marks under which the text, less its unit, is a number."""
    if not _BEGINS_AS_NUMBER(text):
        return []
    bare = text if _PLAIN(text) else split_unit(text)[0]
    return [mark for mark in PATTERNS if number(bare, mark) is not None]


def kind(cell: object) -> Literal["missing", "number", "text"]:
    """Classify a cell. Booleans, and numbers with either decimal mark or with a unit, count as numbers."""
    if cell is None:
        return "missing"
    if not isinstance(cell, str):
        return "number" if isinstance(cell, int | float) else "text"
    if _PLAIN(cell):
        return "number"
    text = tidied(cell)
    if text.lower() in BOOLEANS:
        return "number"
    if is_missing(text):
        return "missing"
    return "number" if marks(text) else "text"


def decimal_mark(cells: Iterable[object]) -> DecimalMark | None:
    """Return the decimal mark that the cells vote for, or None if no cell can tell.

    A cell votes only if it can be read in one way, as 1,5 can but 1,234 cannot. The first mark with five votes wins,
    which spares reading the rest. Failing that, the mark with the most votes wins.
    """
    votes: Counter[DecimalMark] = Counter()
    for cell in cells:
        if not (isinstance(cell, str) and ("." in cell or "," in cell)):
            continue
        fits = marks(tidied(cell))
        if len(fits) == 1:
            votes[fits[0]] += 1
            if votes[fits[0]] == 5:
                break
    return votes.most_common(1)[0][0] if votes else None


def mixes_points(cells: Iterable[object]) -> tuple[set[str], set[str]]:
    """Return a column's numbers such as 1.170, and those such as 994. Both are empty unless it has both kinds."""
    texts = {split_unit(tidied(cell))[0] for cell in {cell for cell in cells if isinstance(cell, str)}}
    with_point, integers = set(filter(_HAS_THREE_DECIMALS, texts)), set(filter(_IS_SHORT_INTEGER, texts))
    return (with_point, integers) if with_point and integers else (set(), set())


def groups_by_points(cells: Iterable[object]) -> bool:
    """Tell whether a column's points separate thousands.

    No writer of decimals gives both 994 and 1.170: it would either pad the one or trim the other.
    """
    with_point, integers = mixes_points(cells)
    return len(integers) > 1 and any(text.endswith("0") for text in with_point)
