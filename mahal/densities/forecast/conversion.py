"""Turn a machine's readings into the values that are judged: increments of meters, less what context predicts."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.densities.forecast.meters import KEPT_RUNS, bases_of, find_meters
from mahal.steps.centring import Centring
from mahal.steps.context.fitting import fit_regression
from mahal.steps.context.regression import Regression


class Converted(NamedTuple):
    """Holds the (p, n) `columns` that are judged, and what leads from them back to the readings.

    `bases`, (m, n), are what the m `meters` count from, and `meter_runs`, (KEPT_RUNS, p), their latest runs.
    """

    columns: Floats
    meters: Indices
    bases: Floats
    meter_runs: Floats
    centring: Centring | None

    def to_readings(self, values: Floats, slots: Indices) -> Floats:
        """Return the readings that would have given these (k, p) values in k slots."""
        readings = self.centring.subset(slots).to_original(values) if self.centring else values.copy()
        readings[:, self.meters] += self.bases[:, slots].T
        return readings


@dataclass(frozen=True, eq=False)
class Conversion:
    """Holds the positions of the `meters`, and the `regression` of the increments and other readings on context."""

    meters: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    regression: Regression | None = None

    @classmethod
    def of(cls, readings: Floats, context: Floats | None, is_label: tuple[bool, ...]) -> Self:
        """Fit it to (p, n) readings and their (q, n) context."""
        of_meters = cls(find_meters(readings))
        if context is None:
            return of_meters
        increments = of_meters.apply(readings).columns
        return replace(of_meters, regression=fit_regression(increments.T, context.T, is_label))

    def forms(self, p: int) -> Floats:
        """Return a (p,) code of what is done to each column. Two models' pasts are comparable where it is equal."""
        forms = np.where(self.regression.is_predicted, 2.0, 0.0) if self.regression else np.zeros(p)
        forms[self.meters] += 1
        return forms

    @np.errstate(over="ignore", invalid="ignore")
    def apply(
        self,
        readings: Floats,
        context: Floats | None = None,
        last_row: Floats | None = None,
        meter_runs: Floats | None = None,
    ) -> Converted:
        """Convert (p, n) readings with their (q, n) context. They may follow a (p,) `last_row` and its `meter_runs`."""
        p, n = readings.shape
        runs = np.full((KEPT_RUNS, p), np.nan)
        bases = np.empty((len(self.meters), n))
        columns = readings.copy() if len(self.meters) else readings
        for own, at in zip(bases, self.meters.tolist(), strict=True):
            last_reading = np.nan if last_row is None else last_row[at]
            own[:], runs[:, at] = bases_of(
                readings[at], last_reading, (runs if meter_runs is None else meter_runs)[:, at]
            )
            columns[at] -= own
        centring = None
        if self.regression:
            unknown = np.broadcast_to(np.nan, (len(self.regression.terms), n))
            centring = self.regression.centring((unknown if context is None else context).T)
            columns = centring.apply(columns.T).T
        return Converted(columns, self.meters, bases, runs, centring)
