"""Describe a cell that is probably wrong."""

from typing import Any, Literal, NamedTuple

import numpy as np

from mahal.errors import quoted
from mahal.text import number


class Suspect(NamedTuple):
    """Holds a cell, the value that the rest of its row suggests, and what was probably meant, if that is plain."""

    row: int
    column: str
    kind: Literal["number", "label", "text"]
    value: float | str
    expected: float | str | None
    suggestion: float | str | None
    p_value: float

    @property
    def detail(self) -> str:
        """Return the words that follow the column's name and "is"."""
        if self.suggestion is not None:
            return f"{in_full(self.value)}, probably {in_full(self.suggestion)}"
        if self.expected is not None and self.expected != self.value:
            return f"{_shown(self.value)}, expected {_shown(self.expected)}"
        return f"{_shown(self.value)}, {'not a number' if self.kind == 'text' else 'which is rare'}"

    def to_document(self) -> dict[str, Any]:
        return self._asdict()


def _shown(value: float | str) -> str:
    return quoted(value) if isinstance(value, str) else number(value)


def in_full(value: float | str) -> str:
    """Quote a text, or write a number to seven digits, so that a reader finds it in the table."""
    return quoted(value) if isinstance(value, str) else number(value, abs(value) * 1e-6)


def or_none(value: float) -> float | None:
    """Return a finite number, or else None."""
    return value if np.isfinite(value) else None
