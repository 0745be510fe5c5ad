"""Rows in a model's own coordinates."""

from typing import Any, NamedTuple

import numpy as np

from app.notes import Note
from app.service import groups
from app.service.model import Model
from app.stats.arrays import Floats
from app.stats.whitening import principal_coordinates
from app.tables import Table


class Whitened(NamedTuple):
    names: list[str]
    data: Floats
    notes: tuple[Note, ...]

    def document(self) -> dict[str, Any]:
        return {"columns": self.names, "data": self.data, "notes": self.notes}

    def columns(self) -> dict[str, Any]:
        return dict(zip(self.names, self.data.T, strict=True))

    def metadata(self) -> dict[str, Any]:
        return {"notes": self.notes}


def whiten(model: Model, table: Table) -> Whitened:
    """A model with constants or exact relations gets a last column, which is 0 for rows that keep them."""
    matched, gaussians = model.match(table), [each.fit.gaussian for each in model.populations]
    rank, has_relations = max(each.rank for each in gaussians), not all(each.is_full_rank for each in gaussians)
    names = [f"pc{number + 1}" for number in range(rank)] + ["off_relation"] * has_relations
    if not model.group_by:
        coordinates, off = principal_coordinates(gaussians[0], matched.values)
        return Whitened(names, np.column_stack([coordinates, off]) if has_relations else coordinates, matched.notes)
    membership = groups.own_or_nearest_groups(model, table, matched.values)
    data = np.full((len(matched.values), rank + 1), np.nan)
    for number, rows in membership.rows.items():
        coordinates, off = principal_coordinates(gaussians[number], matched.values[rows])
        data[rows] = np.column_stack([coordinates, np.zeros((len(rows), rank - gaussians[number].rank)), off])
    return Whitened(names, data[:, : len(names)], matched.notes + membership.notes)
