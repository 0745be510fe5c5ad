"""Format names and numbers for people to read."""

import unicodedata

import numpy as np

from mahal.arrays import Floats, Indices

# Controls, surrogates and unassigned code points, some of which XML forbids, and line breaks.
_UNPRINTABLE = frozenset({"Cc", "Cs", "Cn", "Zl", "Zp"})
# These would reorder the text around them.
_DIRECTIONS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_FORMATS = np.array([[f"{group}.{digits}g" for digits in range(17)] for group in ("", ",")], object)
_DECIMAL_COMMA = str.maketrans({",": "\u202f", ".": ","})
_SPELLINGS = ("e+0", "e"), ("e+", "e"), ("e-0", "e-"), ("-", "−"), ("nan", "n/a"), ("inf", "∞")


def legible(value: object, room: int = 80) -> str:
    """Return users' text on one line, no wider than `room` letters. A cut keeps the end, where names often differ."""
    text = str(value)
    if width(text[: room + 1]) > room or len(text) > room:
        n_fitting = int(room * min(len(text), room) / max(width(text[:room]), room))
        n_kept = max(n_fitting - 1, 3)  # The ellipsis takes one place.
        n_at_end = n_kept // 3
        text = f"{text[: n_kept - n_at_end]}…{text[-n_at_end:]}"
    return "".join(map(_printable, text))


def width(text: str) -> float:
    """Estimate the width of a text, in letters of average width."""
    return sum(map(_character_width, text))


def number(value: float, step: float = 0) -> str:
    """Format one number, with enough digits to show a difference of `step`."""
    return numbers(np.array([value], float), np.array([step], float))[0]


def numbers(values: Floats, steps: Floats, decimal: str | None = None) -> list[str]:
    """Format (n,) values with three digits or all their whole ones, or more to show differences of the (n,) steps."""
    exponents = _magnitudes(values)
    has_step = (steps > 0) & (steps < np.inf)
    digits_for_step = (exponents - _magnitudes(steps) + 1) * has_step
    digits = np.minimum(np.maximum(digits_for_step, 3), 16)
    # Below a trillion, every whole digit is shown. Four digits stay ungrouped, as they may be a year.
    is_grouped = (exponents > 3).astype(np.intp)
    digits = np.where(exponents < 12, np.maximum(digits, exponents + 1), digits)
    # Adding zero turns -0 into 0. One joined text is quicker to respell than many short ones.
    text = "\n".join(map(format, (values + 0.0).tolist(), _FORMATS[is_grouped, digits].tolist()))
    for old, new in _SPELLINGS:
        text = text.replace(old, new)
    return (text.translate(_DECIMAL_COMMA) if decimal == "comma" else text).splitlines()


def against(value: float, expected: float) -> str:
    """Format a value beside its expected value, as in "12.3, expected 10.1"."""
    (own,), (other,) = format_pairs(np.array([value], float), np.array([expected], float))
    return f"{own}, expected {other}"


def format_pairs(values: Floats, others: Floats, decimal: str | None = None) -> tuple[list[str], list[str]]:
    """Format two (n,) arrays, each pair of numbers with the digits that show how the two differ."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(values - others) / 10
    steps[steps <= 1e-12 * np.abs(values)] = 0
    texts = numbers(np.concatenate([values, others]), np.concatenate([steps, steps]), decimal)
    return texts[: len(values)], texts[len(values) :]


def _magnitudes(values: Floats) -> Indices:
    """Return the power of ten of each value's first digit, or 0 for a value that is zero or not finite."""
    sizes = np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
    return np.floor(np.log10(sizes)).astype(np.intp)


def _character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":  # Wide or full-width.
        return 2
    if character in "MWmw@%":
        return 1.6
    return 1.2 if character.isupper() else 1


def _printable(character: str) -> str:
    """Return a space for any white space, the replacement character for an unprintable one, or else the character."""
    if character.isspace():
        return " "
    if unicodedata.category(character) in _UNPRINTABLE or character in _DIRECTIONS:
        return "\ufffd"
    return character
