"""Names and numbers as people read them."""

import math
import unicodedata

# Controls, surrogates and unassigned code points, some of which XML forbids, and line breaks.
_UNPRINTABLE = frozenset({"Cc", "Cs", "Cn", "Zl", "Zp"})
# These would reorder the text around them.
_DIRECTIONS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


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
    """Three digits or all whole ones, and more if it takes them to show a difference of `step`."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "∞" if value > 0 else "−∞"
    size, digits = math.floor(math.log10(abs(value) or 1)), 3
    if 0 < step < math.inf:
        digits = min(max(digits, size - math.floor(math.log10(step)) + 1), 16)
    text = f"{value + 0.0:,.{max(digits, size + 1) if size < 7 else digits}g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def against(value: float, expected: float) -> str:
    step = abs(value - expected) / 10
    step = step if step > 1e-12 * abs(value) else 0
    return f"{number(value, step)}, expected {number(expected, step)}"


def _is_unprintable(character: str) -> bool:
    return unicodedata.category(character) in _UNPRINTABLE or character in _DIRECTIONS
