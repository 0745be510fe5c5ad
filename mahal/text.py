"""Names and numbers as people read them."""

import unicodedata

import numpy as np

from mahal.arrays import Floats, Indices

# Controls, surrogates and unassigned code points, some of which XML forbids, and line breaks.
_UNPRINTABLE = frozenset({"Cc", "Cs", "Cn", "Zl", "Zp"})
# These would reorder the text around them.
_DIRECTIONS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_FORMATS = np.array([f",.{digits}g" for digits in range(17)], object)
_SPELLINGS = ("e+0", "e"), ("e+", "e"), ("e-0", "e-"), ("-", "−"), ("nan", "n/a"), ("inf", "∞")


def legible(value: object, room: int = 80) -> str:
    """Users' text on one line, no wider than `room` letters. Long names often differ at the end, so that stays."""
    text = str(value)
    if width(text[: room + 1]) > room or len(text) > room:
        keep = max(int(room * min(len(text), room) / max(width(text[:room]), room)) - 1, 3)
        text = f"{text[: keep - keep // 3]}…{text[-(keep // 3) :]}"
    return "".join(" " if each.isspace() else "\ufffd" if _is_unprintable(each) else each for each in text)


def width(text: str) -> float:
    """Roughly, in letters of average width."""
    return sum(
        2 if unicodedata.east_asian_width(each) in "WF" else 1.6 if each in "MWmw@%" else 1.2 if each.isupper() else 1
        for each in text
    )


def number(value: float, step: float = 0) -> str:
    return numbers(np.array([value], float), np.array([step], float))[0]


def numbers(values: Floats, steps: Floats) -> list[str]:
    """Three digits or all whole ones, and more if it takes them to show a difference of a step."""
    sizes = _magnitudes(values)
    digits = np.minimum(np.maximum((sizes - _magnitudes(steps) + 1) * ((steps > 0) & (steps < np.inf)), 3), 16)
    digits = np.where(sizes < 7, np.maximum(digits, sizes + 1), digits)
    text = "\n".join(map(format, (values + 0.0).tolist(), _FORMATS[digits].tolist()))
    for old, new in _SPELLINGS:
        text = text.replace(old, new)
    return text.splitlines()


def against(value: float, expected: float) -> str:
    (own,), (other,) = told_apart(np.array([value], float), np.array([expected], float))
    return f"{own}, expected {other}"


def told_apart(values: Floats, others: Floats) -> tuple[list[str], list[str]]:
    """Pairs of numbers, each with the digits that show how the two differ."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(values - others) / 10
    steps[steps <= 1e-12 * np.abs(values)] = 0
    texts = numbers(np.concatenate([values, others]), np.concatenate([steps, steps]))
    return texts[: len(values)], texts[len(values) :]


def _magnitudes(values: Floats) -> Indices:
    """The power of ten of each one's first digit, or 0 if it has none."""
    sizes = np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
    return np.floor(np.log10(sizes)).astype(np.intp)


def _is_unprintable(character: str) -> bool:
    return unicodedata.category(character) in _UNPRINTABLE or character in _DIRECTIONS
