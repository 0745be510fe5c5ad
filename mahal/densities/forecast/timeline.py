"""A population's rows in time order, with an empty slot for each reading that was skipped."""

from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, Selection
from mahal.errors import UnusableDataError
from mahal.tables import Times

# A work budget: how many empty slots each row may bring, beyond a few.
MOST_EMPTY_PER_ROW, FEW_EMPTY = 8, 20_000


class Clock(NamedTuple):
    """Each row's time. `wall` is what a clock on the spot showed, if the times are dates."""

    seconds: Floats
    wall: Floats | None

    @classmethod
    def of(cls, times: Times | None, rows: Selection) -> Self | None:
        return cls(times.seconds[rows], times.local[rows] if times.is_calendar else None) if times else None

    def only(self, is_kept: Mask) -> "Clock":
        """The other rows have no time."""
        return self if is_kept.all() else Clock(np.where(is_kept, self.seconds, np.nan), self.wall)


class Timeline(NamedTuple):
    """The `rows` that have a time, earliest first, and the rising `slots` that they take among `length`."""

    rows: Indices
    slots: Indices
    length: int

    @classmethod
    def of(cls, seconds: Floats, step: float, longest_gap: int, after: float = np.nan) -> Self:
        """`after` is the time of the row before these. No gap takes more slots than the `longest`."""
        rows = in_order(seconds)
        slots = np.arange(len(rows))
        if step and len(rows):
            steps = np.nan_to_num(np.diff(seconds[rows], prepend=after) / step)
            if steps.max() > 1.5:
                slots += (np.ceil(steps - 1.5).clip(0, longest_gap)).astype(np.intp).cumsum()
        length = int(slots[-1]) + 1 if len(rows) else 0
        if length > (MOST_EMPTY_PER_ROW + 1) * len(rows) + FEW_EMPTY:
            raise UnusableDataError(
                f"These rows lie much farther apart in time than the baseline's, which came every {step:g} seconds. "
                "Fit a model on rows that are spaced like these."
            )
        return cls(rows, slots, length)

    @classmethod
    def consecutive(cls, n: int) -> Self:
        return cls(rows := np.arange(n), rows, n)

    def laid_out(self, values: Floats) -> Floats:
        """Values with the rows along their last axis, in their slots. It may be the same array."""
        if self._is_plain(values.shape[-1]):
            return values
        laid = np.full((*values.shape[:-1], self.length), np.nan)
        laid[..., self.slots] = values[..., self.rows]
        return laid

    def by_row(self, laid: Floats, n_rows: int) -> Floats:
        """The reverse, with NaN for the rows that have no time."""
        if self._is_plain(n_rows):
            return laid
        values = np.full((*laid.shape[:-1], n_rows), np.nan)
        values[..., self.rows] = laid[..., self.slots]
        return values

    def _is_plain(self, n_rows: int) -> bool:
        if not self.length == len(self.rows) == n_rows:
            return False
        return self.rows is self.slots or bool((self.rows == self.slots).all())


def in_order(seconds: Floats) -> Indices:
    """Without the rows that have no time. Ties keep their order, or in a newest-first log its reverse."""
    if (seconds[1:] >= seconds[:-1]).all() and not np.isnan(seconds[:1]).any():
        return np.arange(len(seconds))
    if len(seconds) > 1 and (seconds[1:] <= seconds[:-1]).all():
        return np.arange(len(seconds))[::-1]
    return np.argsort(seconds, kind="stable")[: np.count_nonzero(~np.isnan(seconds))]


def usual_step(seconds: Floats) -> float:
    """Nine steps in ten are no longer, so that weekends and a logger's jitter are not gaps."""
    steps = np.diff(seconds[in_order(seconds)])
    return float(np.quantile(steps[steps > 0], 0.9, method="lower")) if steps.any() else 0.0
