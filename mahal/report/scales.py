"""Where values go on a chart, and which points are worth drawing."""

import math

import numpy as np
from matplotlib.ticker import MaxNLocator

from mahal.arrays import Floats, Indices
from mahal.report.plots import Axis
from mahal.text import number

# Values more than this many usual ranges away would squash the others.
REACH = 6
# The length of a logarithmic tail and of a margin, as shares of the linear part.
TAIL, MARGIN = 0.3, 0.04
HUGE = 1e300
MOST_UNTHINNED = 2000


class Scale:
    """Linear from `low` to `high`, with a logarithmic tail on any side that has far values."""

    def __init__(self, axis: Axis) -> None:
        # The linear part stays well within HUGE, so that no sum or difference of its ends overflows.
        low, high = np.nan_to_num(axis.usual).clip(-HUGE / 100, HUGE / 100).tolist()
        span = max(high - low, 1e-14 * abs(low), 1e-200)
        self._counts = axis.counts
        self._least = float(np.fmin.reduce(axis.values, initial=low))
        self._most = float(np.fmax.reduce(axis.values, initial=low + span))
        self.low, self.high = self._least, self._most
        is_near = (axis.values >= low - span) & (axis.values <= high + span)
        if self._least < low - REACH * span:
            self.low = float(axis.values.min(where=is_near, initial=low)) - span / 10
        if self._most > high + REACH * span:
            self.high = float(axis.values.max(where=is_near, initial=low + span)) + span / 10
        self._start = -MARGIN - TAIL * (self._least < self.low)
        self._end = 1 + MARGIN + TAIL * (self._most > self.high)

    def __call__(self, values: Floats) -> Floats:
        """Positions from 0 to 1."""
        values, span = np.clip(values, -HUGE, HUGE), self.high - self.low
        positions = (values.clip(self.low, self.high) - self.low) / span

        def stretch(excess: Floats | float) -> Floats:
            return np.asarray(np.log(excess + span * TAIL) - np.log(span * TAIL))

        for side, edge, last in self._tails():
            beyond = side * (values - edge) > 0
            whole = stretch(min(abs(last - edge), HUGE))
            positions[beyond] += side * TAIL * stretch(np.minimum(np.abs(values[beyond] - edge), HUGE)) / whole
        return np.asarray((positions - self._start) / (self._end - self._start))

    def tails(self) -> list[tuple[float, float]]:
        """The positions between which the scale is logarithmic."""
        return [(float(self(np.array([edge]))[0]), float(side > 0)) for side, edge, _ in self._tails()]

    def ticks(self) -> list[tuple[float, str]]:
        """Positions and labels, those that matter most first."""
        locator = MaxNLocator(8, steps=[1, 2, 5, 10], integer=self._counts)
        # The locator gives up on ranges that are tiny, in themselves or beside their offset.
        unit = 1 if self._counts else 10.0 ** math.floor(math.log10(self.high - self.low))
        base = math.floor(self.low / unit / 10) * 10
        marks = np.asarray(locator.tick_values(self.low / unit - base, self.high / unit - base))
        step = float(marks[1] - marks[0]) * unit
        marks = (marks.round(6) + base) * unit
        labels = {last: number(last, abs(last - edge)) for _, edge, last in self._tails()}
        labels |= {mark: number(mark, step * 1.01) for mark in marks.tolist() if self.low <= mark <= self.high}
        for side, edge, last in self._tails():
            middle = edge + side * math.sqrt((self.high - self.low) * TAIL) * math.sqrt(min(abs(last - edge), HUGE))
            if min(edge, last) < (rounded := float(f"{middle:.0e}")) < max(edge, last):
                labels[rounded] = number(rounded)
        return list(zip(self(np.array(list(labels))).tolist(), labels.values(), strict=True))

    def _tails(self) -> list[tuple[int, float, float]]:
        return [each for each in ((-1, self.low, self._least), (1, self.high, self._most)) if each[1] != each[2]]


def thinned(x: Floats, y: Floats, cell: float) -> Indices:
    """One of the points in each square of side `cell`, so that a point that stands alone stays."""
    if len(x) <= MOST_UNTHINNED:
        return np.arange(len(x))
    columns, rows = (x / cell).astype(np.intp), (y / cell).astype(np.intp)
    owners = np.full((columns.max() + 1, rows.max() + 1), -1)
    owners[columns, rows] = np.arange(len(x))
    return owners[owners >= 0]
