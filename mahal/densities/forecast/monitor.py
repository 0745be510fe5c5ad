"""Hold all that a series model has learnt of one machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from mahal import notes
from mahal.arrays import Floats
from mahal.densities.forecast.charts import Charts
from mahal.densities.forecast.cycles import DAILY, Cycles
from mahal.densities.forecast.forecast import Forecast
from mahal.densities.forecast.frozen import Freezes
from mahal.densities.forecast.level_chart import LevelChart
from mahal.densities.forecast.profile import Profile
from mahal.errors import listed
from mahal.notes import Note

# In standard deviations. Farther cells count as this far, so that no sum overflows or loses all its digits.
FARTHEST = 1e8


class Scaling(NamedTuple):
    """The (p,) means and standard deviations that standardise the columns."""

    centre: Floats
    spread: Floats

    @np.errstate(over="ignore")
    def apply(self, columns: Floats) -> Floats:
        """Standardise (p, n) columns, up to FARTHEST either way."""
        scaled = np.subtract(columns, self.centre[:, None], order="C")
        scaled *= 1 / self.spread[:, None]
        return np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)


@dataclass(frozen=True, eq=False)
class Monitor:
    """The fitted stages that judge one machine's rows.

    Frozen sensors are set aside, the cycles subtracted and the columns standardised. Then each row is forecast, and
    its error, over the `spreads` of its time, goes on the charts. The `level_charts` judge the row without a forecast.
    The baseline's rows came every `step` seconds, which is 0 if they had no times.
    """

    step: float
    scaling: Scaling
    cycles: Cycles | None
    forecast: Forecast
    charts: Charts
    freezes: Freezes
    spreads: Profile | None = None
    level_charts: tuple[LevelChart, ...] = ()

    def without_cycles(self, columns: Floats, wall: Floats) -> Floats:
        """Subtract any cycles from (p, n) columns at the (n,) wall-clock times."""
        return columns - self.cycles.at(wall) if self.cycles else columns

    def usual(self, wall: Floats) -> Floats:
        """Return each column's usual level at n wall-clock times, (p, n), in the data's units."""
        level = (self.scaling.centre + self.forecast.level * self.scaling.spread)[:, None]
        return level + (self.cycles.at(wall) if self.cycles else np.zeros(len(wall)))

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        """Say which features have cycles, which are constant, and which wander."""
        if self.cycles:
            cyclic = tuple(compress(features, self.cycles.has_cycle))
            yield Note("cycles", f"The {_periods_of(self.cycles)} pattern of {listed(cyclic)} is allowed for.", cyclic)
        constant = tuple(compress(features, self.forecast.varies == 0))
        if constant:
            yield notes.on_constants(constant)
        wandering = tuple(features[at] for at in self.forecast.wandering.tolist())
        if wandering:
            yield Note(
                "wandering_columns",
                f"The level of {listed(wandering)} wanders, so a jump there is flagged, "
                "and then becomes the new normal.",
                wandering,
            )


def _periods_of(cycles: Cycles) -> str:
    if not cycles.is_weekly:
        return "daily"
    return "daily and weekly" if DAILY[0] in cycles.frequencies else "weekly"
