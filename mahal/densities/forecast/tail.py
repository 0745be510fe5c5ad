"""Hold the part of a series' past that later rows depend on."""

from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.densities.forecast.frozen import Runs
from mahal.densities.forecast.jumps import Holds
from mahal.densities.forecast.meters import NO_PAST
from mahal.densities.forecast.resolution import Coarseness
from mahal.densities.forecast.timeline import PAST, Clock


class SensorStates(NamedTuple):
    """Holds what is known of each of p sensors at the end of some rows. Every array has the sensors on its last axis.

    `last_row` has their readings, and `n_missing` counts their missing cells on end. `conversions` are the
    fingerprints of how those were converted.
    """

    runs: Runs
    last_row: Floats
    n_missing: Floats
    conversions: Floats
    holds: Holds
    meters: Floats

    @classmethod
    def none(cls, p: int) -> Self:
        """Return the states of p sensors that have sent nothing."""
        unknown = np.full((1 + len(NO_PAST), p), np.nan)
        return cls(Runs.none(p), unknown[0], np.zeros(p), np.zeros(p), Holds(*np.zeros((3, p))), unknown[1:])

    def stacked(self) -> Floats:
        """Return one array with a column for each sensor."""
        return np.array([*self.runs, self.last_row, self.n_missing, self.conversions, *self.holds, *self.meters])

    @classmethod
    def unstacked(cls, lines: Floats) -> Self:
        """Read the array that `stacked` made."""
        values, lengths, last_row, n_missing, conversions, references, displacements, ages = lines[: -len(NO_PAST)]
        holds = Holds(references, displacements, ages)
        return cls(Runs(values, lengths), last_row, n_missing, conversions, holds, lines[-len(NO_PAST) :])


class SeriesTail(NamedTuple):
    """The end of a series.

    `columns`, (p, PAST), are the last slots' values as they were judged, and `wall`, (PAST,), their wall-clock times.
    `latest` is the last row's time, and `is_tied` says that more than one row had it.
    """

    columns: Floats
    wall: Floats
    sensors: SensorStates
    coarseness: Coarseness
    latest: float = np.nan
    is_tied: bool = False

    @classmethod
    def none(cls, p: int) -> Self:
        """Return the empty past of p columns."""
        return cls(np.full((p, PAST), np.nan), np.full(PAST, np.nan), SensorStates.none(p), Coarseness.none())

    @property
    def n_slots(self) -> int:
        """Count the slots from the first that holds anything to the last."""
        is_empty = np.isnan(self.columns).all(axis=0) & np.isnan(self.wall)
        return 0 if is_empty.all() else PAST - int(is_empty.argmin())

    def converted_as(self, conversions: Floats) -> "SeriesTail":
        """Return it for a model with these (p,) fingerprints, without the past that was converted otherwise."""
        differs = self.sensors.conversions != conversions
        if not differs.any():
            return self
        holds = Holds(*np.where(differs, 0, self.sensors.holds))
        columns = np.where(differs[:, None], np.nan, self.columns)
        return self._replace(columns=columns, sensors=self.sensors._replace(conversions=conversions, holds=holds))

    def is_late(self, rows: Floats, clock: Clock) -> Mask:
        """Mark which of the (n, p) rows come before the latest, or are that one again in a batch that overlaps.

        A row that comes again by itself, or more than once, is a reading of a logger that hangs.
        """
        is_late: Mask = clock.seconds < self.latest
        tied = np.flatnonzero(clock.seconds == self.latest)
        if len(tied) == 1 and len(rows) > 1 and not self.is_tied:
            is_late[tied] = np.array_equal(rows[tied[0]], self.sensors.last_row, equal_nan=True)
        return is_late


def span(before: Floats, values: Floats, start: int, stop: int) -> Floats:
    """Slice the last axis of `values`. A negative `start` reaches back into the values `before` them."""
    return values[..., start:stop] if start >= 0 else np.concatenate([before[..., start:], values[..., :stop]], axis=-1)
