"""Put a machine's rows in time order, in slots one step apart. A reading that was skipped leaves an empty slot."""

from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, Selection
from mahal.densities.forecast.charts import EARLIER_ERRORS
from mahal.densities.forecast.forecast import RECENT
from mahal.errors import UnusableDataError
from mahal.tables import Times

# The earlier slots that a row's distance depends on. A longer gap takes no more.
PAST = RECENT + EARLIER_ERRORS
# A work budget: how many empty slots each row may bring, beyond a few.
MOST_EMPTY_PER_ROW, FEW_EMPTY = 8, 20_000
# A row that comes more than this many usual steps after the one before has a gap before it.
LONGEST_STEP = 1.5


class Clock(NamedTuple):
    """The times of n rows, in seconds. If they are dates, `wall` has the local times, which cycles follow."""

    seconds: Floats
    wall: Floats | None

    @classmethod
    def of(cls, times: Times | None, rows: Selection) -> Self | None:
        """Return the clock of some of a table's rows, or None if it has no times."""
        if not times:
            return None
        return cls(times.seconds[rows], times.local[rows] if times.is_calendar else None)

    def only(self, is_kept: Mask) -> "Clock":
        """Return a clock on which only the rows that are kept have a time."""
        return self if is_kept.all() else Clock(np.where(is_kept, self.seconds, np.nan), self.wall)


class Timeline(NamedTuple):
    """A map from a table's rows to `length` slots in time.

    `rows` are the positions of those that have a time, earliest first, and `slots` the rising slots that they take.
    """

    rows: Indices
    slots: Indices
    length: int

    @classmethod
    def of(cls, seconds: Floats, step: float, after: float = np.nan) -> Self:
        """Place rows by their (n,) times, with a slot for each `step` seconds.

        `after` is the time of the row before these.
        """
        rows = in_order(seconds)
        slots = np.arange(len(rows))
        if step and len(rows):
            steps = np.nan_to_num(np.diff(seconds[rows], prepend=after) / step)
            if steps.max() > LONGEST_STEP:
                n_skipped = np.ceil(steps - LONGEST_STEP).clip(0, PAST)
                slots += n_skipped.astype(np.intp).cumsum()
        length = int(slots[-1]) + 1 if len(rows) else 0
        if length > (MOST_EMPTY_PER_ROW + 1) * len(rows) + FEW_EMPTY:
            raise UnusableDataError(
                f"These rows lie much farther apart in time than the baseline's, which came every {step:g} seconds. "
                "Fit a model on rows that are spaced like these."
            )
        return cls(rows, slots, length)

    @classmethod
    def consecutive(cls, n: int) -> Self:
        """Place n rows in their given order, with no gaps."""
        rows = np.arange(n)
        return cls(rows, rows, n)

    def laid_out(self, values: Floats) -> Floats:
        """Move (..., n) values by row to (..., length) slots, with NaN in the empty ones. It may be the same array."""
        if self._is_plain(values.shape[-1]):
            return values
        laid = np.full((*values.shape[:-1], self.length), np.nan)
        laid[..., self.slots] = values[..., self.rows]
        return laid

    def of_rows(self, is_set: Mask) -> Mask:
        """Return a (..., length) mask without the empty slots."""
        return is_set if len(self.slots) == self.length else is_set[..., self.slots]

    def by_row(self, laid: Floats, n_rows: int) -> Floats:
        """Move (..., length) values by slot back to (..., n_rows) rows, with NaN for the rows that have no time."""
        if self._is_plain(n_rows):
            return laid
        values = np.full((*laid.shape[:-1], n_rows), np.nan)
        values[..., self.rows] = laid[..., self.slots]
        return values

    def _is_plain(self, n_rows: int) -> bool:
        """Tell whether each row has the slot of its own number, and no slot is empty."""
        if not self.length == len(self.rows) == n_rows:
            return False
        return self.rows is self.slots or bool((self.rows == self.slots).all())


def in_order(seconds: Floats) -> Indices:
    """Return the positions of the rows that have a time, earliest first.

    Rows with equal times keep their order, but in a newest-first log they are reversed with the rest.
    """
    if (seconds[1:] >= seconds[:-1]).all() and not np.isnan(seconds[:1]).any():
        return np.arange(len(seconds))
    if len(seconds) > 1 and (seconds[1:] <= seconds[:-1]).all():
        return np.arange(len(seconds))[::-1]
    return np.argsort(seconds, kind="stable")[: np.count_nonzero(~np.isnan(seconds))]


def usual_step(seconds: Floats) -> float:
    """Return the usual time between rows, or 0 if it never passes.

    Nine steps in ten are no longer, so that weekends and a logger's jitter are not gaps.
    """
    steps = np.diff(seconds[in_order(seconds)])
    return float(np.quantile(steps[steps > 0], 0.9, method="lower")) if steps.any() else 0.0
