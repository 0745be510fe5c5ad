"""Turn a machine's readings into the values that are judged: increments of meters, less what context predicts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.meters import NO_PAST, bases_of, find_meters
from mahal.densities.forecast.routine import Calendar
from mahal.steps.centring import Centring
from mahal.steps.context.fitting import fit_regression
from mahal.steps.context.regression import Regression


class Converted(NamedTuple):
    """Holds the (p, n) `columns` that are judged, and what leads from them back to the readings.

    `bases`, (m, n), are what the m `meters` count from. `meter_pasts` has a column for each of the p sensors.
    """

    columns: Floats
    meters: list[int]
    bases: Floats
    meter_pasts: Floats
    centring: Centring | None

    def to_readings(self, values: Floats, slots: Indices) -> Floats:
        """Return the readings that would have given these (k, p) values in k slots."""
        readings = self.centring.subset(slots).to_original(values) if self.centring else values.copy()
        readings[:, self.meters] += self.bases[:, slots].T
        return readings


@dataclass(frozen=True, eq=False)
class Conversion:
    """Holds the highest usual increments of the `meters` by their positions, and the `regression` on context."""

    meters: Mapping[int, float]
    regression: Regression | None = None

    @classmethod
    def of(cls, readings: Floats, calendar: Calendar, context: Floats | None, is_label: tuple[bool, ...]) -> Self:
        """Fit it to (p, n) readings and their (q, n) context."""
        of_meters = cls(find_meters(readings, calendar))
        if context is None:
            return of_meters
        increments = of_meters.apply(readings).columns
        return replace(of_meters, regression=fit_regression(increments.T, context.T, is_label))

    def fingerprints(self, p: int) -> Floats:
        """Return (p,) numbers that two conversions share only for the columns that they treat alike."""
        regression = self.regression
        numbers = np.where(regression.is_predicted, regression.spreads, 0) if regression else np.zeros(p)
        numbers[list(self.meters)] += 1
        return numbers

    @np.errstate(over="ignore", invalid="ignore")
    def apply(self, readings: Floats, context: Floats | None = None, meter_pasts: Floats | None = None) -> Converted:
        """Convert (p, n) readings with their (q, n) context. The meters may have a past."""
        p, n = readings.shape
        pasts = np.repeat(NO_PAST[:, None], p, axis=1)
        before = pasts if meter_pasts is None else meter_pasts
        bases = np.empty((len(self.meters), n))
        columns = readings.copy() if self.meters else readings
        for own, (at, highest) in zip(bases, self.meters.items(), strict=True):
            own[:], pasts[:, at] = bases_of(readings[at], before[:, at], highest)
            columns[at] -= own
        centring = None
        if self.regression:
            if context is None:
                context = np.broadcast_to(np.nan, (len(self.regression.terms), n))
            # What unknown context would have said does not average out over the rows of a chart.
            centring = self.regression.centring(context.T, n_alike=LONG)
            columns = centring.apply(columns.T).T
        return Converted(columns, list(self.meters), bases, pasts, centring)
