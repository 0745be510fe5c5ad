"""Define a step: a change that is made to a table's values before their distances are measured."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from mahal.arrays import Floats
from mahal.notes import Note


class Step(Protocol):
    """Changes (n, p) rows in a way that was fitted, such as by a logarithm. Missing cells stay missing."""

    def apply(self, rows: Floats) -> Floats:
        """Return the (n, p) rows after the step."""

    def to_original(self, rows: Floats) -> Floats:
        """Undo the step on (n, p) rows, to put expected values and charts into the columns' own units."""

    def slopes(self, row: Floats) -> Floats:
        """Return each column's derivative at a (p,) row in the columns' own units."""

    def to_document(self, features: Sequence[str]) -> dict[str, Any]:
        """Return the step's fields in the model document."""

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        """Yield notes that say in plain words what the step does."""
