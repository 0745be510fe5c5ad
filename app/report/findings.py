"""What charts and reports are made from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.notes import Note
from app.stats.arrays import Floats, Indices, Mask, smallest
from app.stats.explanations import Explanation
from app.stats.gaussian import Gaussian
from app.stats.laws import Law


class Cloud(NamedTuple):
    """The rows that share a mean, a covariance and a law. Only groups have a label."""

    label: str | None
    gaussian: Gaussian
    law: Law
    rows: Indices


@dataclass(frozen=True)
class Findings:
    """Arrays have an entry for each row, NaN where it has no score. `model` is None when these rows were fitted."""

    model: str | None
    method: str
    cutoff: str
    alpha: float
    features: Sequence[str]
    clouds: Sequence[Cloud]
    values: Floats
    distances: Floats
    p_values: Floats
    is_flagged: Mask
    notes: Sequence[Note]
    explain: Callable[[Indices], Explanation]
    id_of: Callable[[int], object] | None = None
    lof: Floats | None = None

    @property
    def has_groups(self) -> bool:
        return self.clouds[0].label is not None

    @cached_property
    def n_flagged(self) -> int:
        return int(np.count_nonzero(self.is_flagged))

    @cached_property
    def is_scored(self) -> Mask:
        return ~np.isnan(self.distances)

    @cached_property
    def is_complete(self) -> Mask:
        return np.asarray(self.is_scored & ~np.isnan(self.values).any(axis=1))

    @cached_property
    def cloud_of(self) -> Indices:
        numbers = np.zeros(len(self.distances), np.intp)
        for number, cloud in enumerate(self.clouds):
            numbers[cloud.rows] = number
        return numbers

    def threshold(self, cloud: Cloud) -> float:
        return float(cloud.law.threshold_squared(self.alpha) ** 0.5)

    def farthest(self, count: int) -> Indices:
        """Flagged rows, farthest first. When none is flagged, any rows with a score."""
        rows = np.flatnonzero(self.is_flagged if self.n_flagged else self.is_scored)
        if 0 < count < len(rows):
            rows = rows[smallest(-self.distances[rows], count)]
        return rows[np.argsort(-self.distances[rows], kind="stable")[:count]]

    def name_of(self, row: int) -> str:
        own = self.id_of(row) if self.id_of else None
        return f"row {row}" if own is None else str(own)
