"""How people and spreadsheets write a number, or its absence, in a cell."""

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
_NEGATIVE = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]*[.,]\d+)-")
_LIMIT = re.compile(r"(?:(?P<below><=?|≤)|>=?|≥) *(?=[-+.,\d])")
_POINTED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}").fullmatch
_BARE = re.compile(r"-?[1-9]\d{1,2}").fullmatch
# Letters count as a unit only after a space, or the typing error "7O" would be read as 7.
_UNIT = re.compile(r"^[-+(]?([$€£¥₹₩]) ?(?=[-\d.])|(?<=\d)( ?[%‰°$€£¥₹₩][CF]?| [^\W\d][\w/°^.]{0,7})$")


def _pattern(mark: str, group: str) -> str:
    """Thousands come in threes, or in twos as in India. Arrow's RE2 reads this pattern too."""
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+" for separator in (group, " ", "'"))
    whole = rf"\d+|{grouped}|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"[-+]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"


PATTERNS: dict[DecimalMark, str] = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}
_FITS = {mark: re.compile(f"{p}|[-+]?(?i:inf|infinity)", re.ASCII).fullmatch for mark, p in PATTERNS.items()}
_TO_PLAIN = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "∞": "inf"})


def tidied(text: str) -> str:
    """Without padding, full-width digits, no-break spaces and typographic signs."""
    if text.isascii():
        return text.strip()
    # A superscript is a power or a footnote, so it must not become a digit.
    plain = "".join(c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in text)
    return plain.translate(_TYPOGRAPHY).strip()


def is_missing(text: str) -> bool:
    lower = text.lower()
    return lower in MISSING or _SPREADSHEET_ERROR.fullmatch(lower) is not None


def number(text: str, mark: DecimalMark) -> float | None:
    if _FITS[mark](text):
        return float(text.translate(_TO_PLAIN[mark]))
    if negative := _NEGATIVE.fullmatch(text):
        return number("-" + (negative[1] or negative[2]), mark)
    if (sign := _LIMIT.match(text)) and (limit := number(text[sign.end() :], mark)) is not None:
        return limit / 2 if sign["below"] and limit > 0 else limit  # The usual stand-in for a value below detection.
    return None


def is_limit(text: str) -> bool:
    return _LIMIT.match(text) is not None


def split_unit(text: str) -> tuple[str, str]:
    """'12.5 kg' gives '12.5' and 'kg'; '$5' gives '5' and '$'."""
    if found := _UNIT.search(text):
        start, end = found.span(1 if found[1] else 2)
        return text[:start] + text[end:].lstrip(), text[start:end].strip()
    return text, ""


def marks(text: str) -> list[DecimalMark]:
    """The decimal marks under which the text, less its unit, is a number."""
    if not _BEGINS_AS_NUMBER(text):
        return []
    bare = text if _PLAIN(text) else split_unit(text)[0]
    return [mark for mark in PATTERNS if number(bare, mark) is not None]


def kind(cell: object) -> Literal["missing", "number", "text"]:
    if not isinstance(cell, str):
        return "missing" if cell is None else "number" if isinstance(cell, int | float) else "text"
    if _PLAIN(cell) or (text := tidied(cell)).lower() in BOOLEANS:
        return "number"
    return "missing" if is_missing(text) else "number" if marks(text) else "text"


def decimal_mark(cells: Iterable[object]) -> DecimalMark | None:
    """The mark of most cells that can be read in only one way, such as 1,5 but not 1,234."""
    votes: Counter[DecimalMark] = Counter()
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell) and len(fits := marks(tidied(cell))) == 1:
            votes[fits[0]] += 1
            if votes[fits[0]] == 5:
                break
    return votes.most_common(1)[0][0] if votes else None


def mixes_points(cells: Iterable[object]) -> tuple[set[str], set[str]]:
    """A column's numbers such as 1.170, and those such as 994. Both are empty unless it has both kinds."""
    texts = {split_unit(tidied(cell))[0] for cell in {cell for cell in cells if isinstance(cell, str)}}
    pointed, bare = set(filter(_POINTED, texts)), set(filter(_BARE, texts))
    return (pointed, bare) if pointed and bare else (set(), set())


def groups_by_points(cells: Iterable[object]) -> bool:
    """No writer of decimals gives both 994 and 1.170: it would either pad the one or trim the other."""
    pointed, bare = mixes_points(cells)
    return len(bare) > 1 and any(text.endswith("0") for text in pointed)
