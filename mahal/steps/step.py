"""What may stand between a table's values and their distances."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from mahal.arrays import Floats
from mahal.notes import Note


class Step(Protocol):
    """A fitted change of the (n, p) rows, such as a logarithm. Missing cells stay missing."""

    def apply(self, rows: Floats) -> Floats: ...

    def to_original(self, rows: Floats) -> Floats:
        """The inverse, which puts expected values and charts into the columns' own units."""

    def slopes(self, row: Floats) -> Floats:
        """Return each column's derivative at a (p,) row in the columns' own units."""

    def to_document(self, features: Sequence[str]) -> dict[str, Any]:
        """Its fields in the model document."""

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        """What it does, in plain words."""
