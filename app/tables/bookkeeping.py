"""Numeric columns that count, identify or date the rows, and so measure nothing.

Both the name and the values must say so: a `time` that goes up and down is a duration.
"""

import re

import numpy as np

from app.tables.columns import Floats

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_IDENTIFIER = re.compile(r"(.* )?(id|uuid|guid)|id .*|row ?(id|names?)|unnamed \d+|index level \d+")
_COUNTER = re.compile(
    r"|x|n|i|\d|level \d|(.* )?(no|nr|num|number|index|idx|seq|sequence)"
    r"|row|line|record|key|obs|observation|case|sample|reading|serial|count(er)?|step|run|item|entry"
)
_MOMENT = re.compile(r"(.* )?(time ?stamp|date|datetime|epoch|ts)( .*)?|(created|updated)( at)?|.*ed at")
_CLOCK = re.compile(r"t|(unix |elapsed )?time( \w{1,7})?|elapsed|unixtime|year|month|week|day")


def is_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(_words(name)) is not None


def role(name: str, values: Floats) -> str | None:
    """What the column does in place of measuring, in words for a note."""
    words = _words(name)
    if not any(pattern.fullmatch(words) for pattern in (_IDENTIFIER, _COUNTER, _MOMENT, _CLOCK)):
        return None
    values = values[np.isfinite(values)]
    whole = bool((values == np.rint(values)).all())
    if _IDENTIFIER.fullmatch(words):
        return "identifies the rows" if whole else None
    if len(values) < 3:
        return None
    with np.errstate(over="ignore"):
        steps = np.diff(values)
    if _COUNTER.fullmatch(words):
        # A filtered file skips some numbers, but a sorted measurement would seldom step by exactly one.
        counts = (
            whole and (steps > 0).all() and np.median(steps) == 1 and (words != "x" or values[0] in (0, 1))
        )
        return "counts the rows" if counts else None
    ordered = (steps >= 0).all() or (steps <= 0).all()
    # From these values on, a number can be a spreadsheet's day or a Unix time.
    dated = values.min() > (20_000 if _MOMENT.fullmatch(words) else 1e9)
    return "holds dates or times" if ordered or dated else None


def _words(name: str) -> str:
    return " ".join(_WORD_BREAK.sub(" ", name).lower().split())
