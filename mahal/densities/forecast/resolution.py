"""Allow for the resolution of readings: a sensor that is too coarse to move, and an export with fewer decimals."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mahal.arrays import EPSILON, Floats, Indices, Mask, scattered
from mahal.covariance.rounding import column_steps
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.frozen import FEWEST_RUNS

# A step of up to this share of a reading is the sensor's resolution. A larger one is a change of state.
MOST_RELATIVE_STEP = 0.03
# A constant's resolution is taken for that of its last digit, but no more than this share of it.
CONSTANT_STEP = 0.01
# A value with this many decimals or more counts as not rounded.
MOST_DECIMALS = 7
# An export is coarser once this many rows have changed with no finer value. Chance does so once in 1e8.
ENOUGH_ROWS = 8
# One row is enough if its changed cells lack this many digits, of which one cell may give only some. That is not so
# for a row with fewer decimals than these, as somebody may have typed it.
ENOUGH_DIGITS, MOST_DIGITS_OF_CELL, FEWEST_DECIMALS = 6, 4, 2
# A work budget: the values from which a column's decimals are told.
MOST_VALUES = 200


def sticky_steps(columns: Floats) -> Floats:
    """Return the resolution of each of the (p, n) columns that seldom moves by it, as a battery's does, and else 0.

    A constant that is 0, or that is not rounded, is exact.
    """
    steps = np.zeros(len(columns))
    is_candidate = np.count_nonzero(np.abs(np.diff(columns)) > 0, axis=1) < FEWEST_RUNS
    for at in np.flatnonzero(is_candidate).tolist():
        values = columns[at, ~np.isnan(columns[at])]
        if not len(values) or np.count_nonzero(np.diff(values)) >= FEWEST_RUNS:
            continue
        size = np.abs(values).min()
        step = column_steps(values[:, None])[0] or min(_last_digit(size), CONSTANT_STEP * size)
        steps[at] = step if step <= MOST_RELATIVE_STEP * size else 0
    return steps


def _last_digit(value: float) -> float:
    """Return the unit of a value's last digit that is not 0, or 0 if it has more digits than a sensor shows."""
    mantissa, exponent = f"{value:.{MOST_DECIMALS - 1}e}".split("e")
    n_digits = len(mantissa.rstrip("0")) - 1
    return float(10.0 ** (int(exponent) - n_digits + 1)) if n_digits < MOST_DECIMALS - 1 else 0.0


def decimals_of(values: Floats) -> Indices:
    """Count the decimals of each value, up to MOST_DECIMALS. A missing one has none."""
    return np.asarray(sum(~_has_at_most(values, decimals) for decimals in range(MOST_DECIMALS)))


@np.errstate(over="ignore", invalid="ignore")
def _has_at_most(values: Floats, decimals: int) -> Mask:
    """Mark the values that have no more than so many decimals, in double or in single precision."""
    rounded = np.round(values, decimals)
    is_off = np.abs(values - rounded) > 4 * EPSILON * np.abs(values)
    return np.asarray(~is_off | (rounded.astype(np.float32) == values))


class Coarseness(NamedTuple):
    """Says how the latest rows were rounded.

    `evidence` counts, for each number of decimals, the rows that speak for it since the last finer one. `steps` are
    those that the last LONG − 1 slots were rounded to, or 0 where they were as fine as the baseline.
    """

    evidence: Floats
    steps: Floats

    @classmethod
    def none(cls) -> Self:
        """Return the state after rows that were as fine as the baseline's."""
        return cls(np.zeros(MOST_DECIMALS), np.zeros(LONG - 1))


@dataclass(frozen=True, eq=False)
class Precision:
    """Holds how many `decimals`, (p,), the baseline's readings usually had."""

    decimals: Indices

    @classmethod
    def of(cls, readings: Floats) -> Self:
        """Count the decimals of the different values in (p, n) readings."""
        sample = readings[:, scattered(readings.shape[1], MOST_VALUES)]
        values = (np.unique(np.nan_to_num(own)) for own in sample)
        return cls(np.array([np.sort(decimals_of(own))[len(own) // 2] for own in values]))

    def finer_than(self, steps: Floats) -> Mask:
        """Mark the cells, (p, n), that lose digits if n rows are rounded to these steps."""
        return np.asarray(steps > 2 * 10.0 ** -self.decimals[:, None])

    def steps_of(
        self, readings: Floats, last_row: Floats, before: Coarseness, coarsest: float
    ) -> tuple[Floats, Coarseness]:
        """Return the (n,) steps to allow for in (p, n) readings that follow a (p,) `last_row`, and the state after.

        A step counts for LONG slots, as long as the charts look back. It is 0 where nothing is coarser than it was.
        Values that are rounder than the step `coarsest` are no export of these columns, but a fault.
        """
        n, finest = readings.shape[1], int(self.decimals.argmax())
        if not n or not self.decimals[finest]:
            return np.zeros(n), before
        own_steps, evidence = np.zeros(n), np.zeros(MOST_DECIMALS)
        may_be_coarse = _has_at_most(readings[finest], self.decimals[finest] - 1)
        if may_be_coarse.any():
            slots = np.flatnonzero(may_be_coarse)
            earlier = np.where(slots > 0, readings[:, slots - 1], last_row[:, None])
            for decimals in range(self.decimals[finest] - 1, -1, -1):
                fits = _has_at_most(readings[:, slots], decimals).all(axis=0)
                slots, earlier = slots[fits], earlier[:, fits]
                if not len(slots) or 10.0**-decimals > coarsest:
                    break
                weights = self._weights(readings[:, slots], earlier, decimals)
                totals = _totals_on_end(weights, slots, before.evidence[decimals])
                own_steps[slots[totals >= ENOUGH_ROWS]] = 10.0**-decimals
                evidence[decimals] = min(totals[-1], ENOUGH_ROWS) * (slots[-1] == n - 1)
        steps = np.append(before.steps, own_steps)
        lasting = sliding_window_view(steps, LONG).max(axis=1) if steps.any() else own_steps
        return lasting, Coarseness(evidence, steps[n:])

    def _weights(self, readings: Floats, earlier: Floats, decimals: int) -> Floats:
        """Return how much each of the k rows in (p, k) readings speaks for an export with so many decimals.

        Only cells that changed since the `earlier` ones count, as a stuck sensor or a zero is round for other reasons.
        """
        has_changed = (readings != earlier) & (np.abs(readings) > 0)
        n_lacking = (self.decimals - decimals).clip(0, MOST_DIGITS_OF_CELL) @ has_changed
        if decimals:  # A row that is rounder still says nothing of this step.
            n_lacking *= ~_has_at_most(readings, decimals - 1).all(axis=0)
        is_enough = (n_lacking >= ENOUGH_DIGITS) & (decimals >= FEWEST_DECIMALS)
        return np.where(is_enough, ENOUGH_ROWS, n_lacking > 0).astype(float)


def _totals_on_end(weights: Floats, slots: Indices, total_before: float) -> Floats:
    """Add up the (k,) weights within each stretch of consecutive `slots`. One from slot 0 goes on from a total."""
    totals = total_before + weights.cumsum()
    begins_anew = np.diff(slots, prepend=-1) > 1
    return np.asarray(totals - np.maximum.accumulate(np.where(begins_anew, totals - weights, 0)))
