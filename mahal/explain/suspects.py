"""Describe a cell that is probably wrong, and guess what a wrong number was meant to be."""

from typing import Any, Literal, NamedTuple

import numpy as np

from mahal.arrays import Floats
from mahal.errors import quoted
from mahal.text import number

# A decimal point that has moved by up to three places, and millions.
_SLIPS = np.array([-6, -3, -2, -1, 1, 2, 3, 6])
# The mended value must be within this factor of the expected one. Two slips are ten times apart.
MOST_MISS = 2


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
            return f"{_shown(self.value)}, probably {_shown(self.suggestion)}"
        if self.expected is not None and self.expected != self.value:
            return f"{_shown(self.value)}, expected {_shown(self.expected)}"
        return f"{_shown(self.value)}, {'not a number' if self.kind == 'text' else 'which is rare'}"

    def to_document(self) -> dict[str, Any]:
        return self._asdict()


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def mended(values: Floats, expected: Floats) -> Floats:
    """Return each of the (m,) values times the power of ten that brings it near the expected one, or else NaN."""
    orders = np.log10(expected / values)
    nearest = _SLIPS[np.nan_to_num(np.abs(orders[:, None] - _SLIPS)).argmin(axis=1)]
    # Twelve digits drop the rounding of the product, so that 7400 gives 7.4.
    products = np.array([float(f"{each:.12g}") for each in (values * 10.0**nearest).tolist()])
    return np.where(np.abs(orders - nearest) < np.log10(MOST_MISS), products, np.nan)


def _shown(value: float | str) -> str:
    return quoted(value) if isinstance(value, str) else number(value)
