"""Read the columns of context, which say what to expect of the features and are never judged themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats
from mahal.columns.gathering import gather
from mahal.columns.kinds import reason_by_kind
from mahal.columns.labels import Labels
from mahal.errors import InvalidOptionError, TooLargeError, UnusableDataError, listed, quoted
from mahal.limits import MOST_CONTEXT_COLUMNS, MOST_CONTEXT_LABELS
from mahal.tables import Table


@dataclass(frozen=True)
class Context:
    """Holds the `names` of the columns of context, and the `labels` of those that do not hold numbers."""

    names: tuple[str, ...] = ()
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def found_in(cls, table: Table, patterns: Sequence[str]) -> Self:
        """Collect the columns that these names or patterns match, and the most frequent labels of each."""
        positions = list(dict.fromkeys(table.require(table.matching(patterns))))
        if len(positions) > MOST_CONTEXT_COLUMNS:
            raise TooLargeError(f"A model takes up to {MOST_CONTEXT_COLUMNS} columns of context. Name fewer.")
        if positions and not table.named:
            raise InvalidOptionError("Columns of context are matched by name. Name the columns with columns=.")
        of_labels = [at for at in positions if reason_by_kind(table, at) or at in table.coded]
        labels = {}
        for at in of_labels:
            counts = _labels_at(table, at).counts
            if max(counts.values(), default=0) < 2:
                name = quoted(table.names[at])
                raise InvalidOptionError(f"{name} has neither numbers nor labels that recur. Leave it out of context.")
            labels[table.names[at]] = list(counts)[: MOST_CONTEXT_LABELS // len(of_labels)]
        return cls(tuple(table.names[at] for at in positions), labels)

    @property
    def is_label(self) -> tuple[bool, ...]:
        """Tell for each column whether it holds labels."""
        return tuple(name in self.labels for name in self.names)

    def read(self, table: Table) -> Floats | None:
        """Return a table's (n, q) context, or None if there is no such column.

        A label becomes its position among the known ones, or infinity if it is new. A missing cell is NaN.
        """
        if not self.names:
            return None
        values = np.empty((table.n_rows, len(self.names)), order="F")
        if not table.n_rows:
            return values
        positions = [table.find(name) if table.named else None for name in self.names]
        absent = [name for name, at in zip(self.names, positions, strict=True) if at is None]
        if absent:
            raise UnusableDataError(
                f"This model judges rows by their context, and the table has no column {listed(absent)}. "
                "Add it by name, with empty cells if it is unknown."
            )
        table = replace(table, takes_words=True)  # A word among numbers says nothing of what to expect.
        for column, name, at in zip(values.T, self.names, table.require(self.names), strict=True):
            if name in self.labels:
                column[:] = _positions_among(_labels_at(table, at), self.labels[name])
            else:
                column[:] = gather(table, [at], (name,)).values[:, 0]
        return values

    def to_document(self) -> dict[str, Any]:
        """Return its fields in the model document."""
        return {"context": self.names} | ({"context_labels": self.labels} if self.labels else {})


def _labels_at(table: Table, position: int) -> Labels:
    labels = Labels.of(table.columns[position], table.missing)
    if labels is None:
        raise UnusableDataError(f"The context {quoted(table.names[position])} must hold numbers or labels. Correct it.")
    return labels


def _positions_among(labels: Labels, known: Sequence[str]) -> Floats:
    """Return the (n,) positions of the rows' labels among the known ones."""
    positions: dict[str, float] = {"": np.nan} | {text: at for at, text in enumerate(known)}
    return np.array([positions.get(text, np.inf) for text in labels.texts], float)[labels.codes]
