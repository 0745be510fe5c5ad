"""What a series model knows of one machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from mahal import notes
from mahal.arrays import Floats
from mahal.densities.forecast.charts import Charts
from mahal.densities.forecast.cycles import WEEKLY, Cycles
from mahal.densities.forecast.forecast import Forecast
from mahal.densities.forecast.frozen import Freezes
from mahal.errors import listed
from mahal.notes import Note

# In standard deviations. Farther cells count as this far, so that no sum overflows or loses all its digits.
FARTHEST = 1e8


class Scaling(NamedTuple):
    centre: Floats
    spread: Floats

    @np.errstate(over="ignore")
    def apply(self, columns: Floats) -> Floats:
        scaled = np.subtract(columns, self.centre[:, None], order="C")
        scaled *= 1 / self.spread[:, None]
        return np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)


@dataclass(frozen=True, eq=False)
class Monitor:
    """Its baseline's rows came every `step` seconds, or 0 if they had no times."""

    step: float
    scaling: Scaling
    cycles: Cycles | None
    forecast: Forecast
    charts: Charts
    freezes: Freezes

    def steady(self, columns: Floats, wall: Floats) -> Floats:
        """Without the cycles."""
        return columns - self.cycles.at(wall) if self.cycles else columns

    def usual(self, wall: Floats) -> Floats:
        """(p, n): each column's level at these times."""
        level = (self.scaling.centre + self.forecast.level * self.scaling.spread)[:, None]
        return level + (self.cycles.at(wall) if self.cycles else np.zeros(len(wall)))

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        if self.cycles:
            names = tuple(compress(features, self.cycles.has_cycle))
            kinds = "weekly" if WEEKLY[0] in self.cycles.frequencies else "daily"
            kinds = "daily and weekly" if kinds == "weekly" and len(self.cycles.frequencies) > len(WEEKLY) else kinds
            yield Note("cycles", f"The {kinds} pattern of {listed(names)} is allowed for.", names)
        if names := tuple(compress(features, self.forecast.varies == 0)):
            yield notes.on_constants(names)
        if names := tuple(features[at] for at in self.forecast.wandering.tolist()):
            message = (
                f"The level of {listed(names)} wanders, so a jump there is flagged, and then becomes the new normal."
            )
            yield Note("wandering_columns", message, names)
