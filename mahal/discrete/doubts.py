"""Hold the cells of text that a check found unlikely."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from mahal.arrays import Floats, Indices

# What the training rows never had counts as this share of a row. At 1, no table under 200 rows would flag it.
UNSEEN_ROWS = 0.1
# Misspellings and one-off words are errors however many there are, so each counts as this share of a row. They are
# then flagged at the default alpha until they fill a tenth of their column.
SLIP_ROWS = 0.25


class Doubts(NamedTuple):
    """Holds m cells of one column: their `rows` in rising order, and their p-values among all of a row's checks.

    `expected` is the label that the rest of a row suggests, and `suggestions` the one that a cell misspells.
    """

    column: str
    kind: Literal["label", "text"]
    rows: Indices
    p_values: Floats
    values: Sequence[str]
    expected: Sequence[str | None]
    suggestions: Sequence[str | None]


def slip_p_value(n_slips: float, n_rows: float, *, is_own: bool) -> float:
    """Return the p-value of a slip in a column that had `n_slips` of them. With `is_own`, it was one of those."""
    return SLIP_ROWS * (max(n_slips - is_own, 0) + UNSEEN_ROWS) / n_rows
