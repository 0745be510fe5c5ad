"""Hold all that a series model has learnt of one machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from mahal import notes
from mahal.arrays import Floats
from mahal.densities.forecast.charts import Charts
from mahal.densities.forecast.conversion import Conversion
from mahal.densities.forecast.cycles import DAILY, Cycles
from mahal.densities.forecast.forecast import Forecast
from mahal.densities.forecast.frozen import Freezes
from mahal.densities.forecast.jumps import Jumps
from mahal.densities.forecast.level_chart import LevelChart
from mahal.densities.forecast.profile import Profile
from mahal.densities.forecast.resolution import Precision
from mahal.densities.forecast.silence import Silences
from mahal.errors import listed
from mahal.notes import Note

# In standard deviations. Farther cells count as this far, so that no sum overflows or loses all its digits.
FARTHEST = 1e8
# A sensor that wanders takes a time to cross a step that grows with the step's square. A step as large as one of its
# jumps makes its runs up to this factor's square as long, and it may never cross a larger one.
STILLNESS = 30
# An export leaves something of at least one column: its step is at most this many standard deviations.
COARSEST_EXPORT = 4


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

    The `conversion` turns readings into the values that are judged. Sensors that are frozen, or held since a jump, are
    set aside, the cycles subtracted and the columns standardised. Then each row is forecast, and its error, over the
    `spreads` of its time, goes on the charts. The `level_charts` judge the row without a forecast.
    The baseline's rows came every `step` seconds, which is 0 if they had no times.
    """

    step: float
    conversion: Conversion
    precision: Precision
    freezes: Freezes
    silences: Silences
    jumps: Jumps
    cycles: Cycles | None
    scaling: Scaling
    forecast: Forecast
    spreads: Profile | None
    charts: Charts
    level_charts: tuple[LevelChart, ...]

    def coarsened(self, step: float) -> "Monitor":
        """Return the monitor for readings that are rounded to this step.

        A steady value's rounding error does not average out, so the whole step counts as its standard deviation.
        """
        if step not in self._coarsened:
            added = self.precision.finer_than(np.array([step]))[:, 0] * step
            rounding = np.maximum(self.forecast.rounding, np.minimum(added / self.scaling.spread, FARTHEST) ** 2)
            self._coarsened[step] = replace(
                self,
                forecast=replace(self.forecast, rounding=rounding),
                level_charts=tuple(each.widened(added**2) for each in self.level_charts),
            )
        return self._coarsened[step]

    @cached_property
    def _coarsened(self) -> dict[float, "Monitor"]:
        return {}

    @cached_property
    def jump_sizes(self) -> Floats:
        """Return the (p, 1) steps beyond which a column jumps, in the data's units, or 0 if it has none."""
        return (self.jumps.sizes * self.scaling.spread)[:, None]

    @property
    def coarsest_step(self) -> float:
        """Return the largest step that an export of these columns may be rounded to."""
        return COARSEST_EXPORT * float(self.scaling.spread.max())

    def patience(self, steps: Floats) -> Floats | None:
        """Return how many times as long, (p, n), each sensor may stay still in rows that are rounded to (n,) steps."""
        if not steps.any():
            return None
        shares = np.minimum(self.precision.finer_than(steps) * steps / self.jump_sizes.clip(min=1e-290), 1)
        return np.where(shares < 1, (1 + STILLNESS * shares) ** 2, np.inf)

    def without_cycles(self, columns: Floats, wall: Floats) -> Floats:
        """Subtract any cycles from (p, n) columns at the (n,) wall-clock times."""
        return columns - self.cycles.at(wall) if self.cycles else columns

    def usual(self, wall: Floats) -> Floats:
        """Return each column's usual level at n wall-clock times, (p, n), in the data's units."""
        level = (self.scaling.centre + self.forecast.level * self.scaling.spread)[:, None]
        return level + (self.cycles.at(wall) if self.cycles else np.zeros(len(wall)))

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        """Say which features are meters, which have cycles, which are coarse or constant, and which wander."""
        meters = tuple(features[at] for at in self.conversion.meters)
        if meters:
            yield Note("meters", f"The level of {listed(meters)} only rises, so its increments are judged.", meters)
        if self.cycles:
            cyclic = tuple(compress(features, self.cycles.has_cycle))
            yield Note("cycles", f"The {_periods_of(self.cycles)} pattern of {listed(cyclic)} is allowed for.", cyclic)
        is_coarse = self.forecast.rounding > 0
        coarse = tuple(compress(features, is_coarse))
        if coarse:
            finding = f"The last digit of {listed(coarse)} seldom changes, so a step or two there is not flagged."
            yield Note("coarse_columns", finding, coarse)
        constant = tuple(compress(features, (self.forecast.varies == 0) & ~is_coarse))
        if constant:
            yield notes.on_constants(constant)
        is_wandering = np.isin(np.arange(len(features)), self.forecast.wandering) & ~is_coarse
        for chart in self.level_charts:
            is_wandering[chart.columns[chart.slopes.any(axis=0)]] = False
        wandering = tuple(compress(features, is_wandering))
        if wandering:
            yield Note(
                "wandering_columns",
                f"The level of {listed(wandering)} wanders and nothing predicts it, so a jump there is flagged "
                "only until the column could have got as far by itself.",
                wandering,
            )


def _periods_of(cycles: Cycles) -> str:
    if not cycles.is_weekly:
        return "daily"
    return "daily and weekly" if DAILY[0] in cycles.frequencies else "weekly"
