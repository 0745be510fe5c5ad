"""Which range of values an axis shows, and which points are worth drawing."""

from collections.abc import Callable

import numpy as np
from matplotlib.scale import FuncScale, LinearScale, ScaleBase
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from mahal.arrays import Floats, Indices
from mahal.report.plots import Axis
from mahal.text import number

# Values more than this many usual ranges away would squash the others.
REACH = 6
# The length of a logarithmic tail and of a margin, as shares of the linear part.
TAIL, MARGIN = 0.3, 0.04
# Larger values are drawn at this one, which leaves room for sums and margins.
HUGE = 1e300
MOST_UNTHINNED = 2000


class Scale:
    """Linear from `low` to `high`, with a logarithmic tail on any side that has far values."""

    def __init__(self, axis: Axis) -> None:
        low, high = np.nan_to_num(axis.usual).clip(-HUGE / 100, HUGE / 100).tolist()
        # matplotlib's limits and ticks give up on a range that is tiny, in itself or beside its offset.
        span = max(high - low, 1e-13 * abs(low), 1e-200)
        least = float(np.fmin.reduce(axis.values, initial=low))
        most = float(np.fmax.reduce(axis.values, initial=low + span))
        self.low, self.high, self._counts = least, most, axis.counts
        # The farthest value on each side, -1 or 1, that has a tail.
        self.tails: dict[int, float] = {}
        is_near = (axis.values >= low - span) & (axis.values <= high + span)
        if least < low - REACH * span:
            self.low, self.tails[-1] = float(axis.values.min(where=is_near, initial=low)) - span / 10, least
        if most > high + REACH * span:
            self.high, self.tails[1] = float(axis.values.max(where=is_near, initial=low + span)) + span / 10, most
        self._span = self.high - self.low
        self.limits = self.inverse([-MARGIN - TAIL * (-1 in self.tails), 1 + MARGIN + TAIL * (1 in self.tails)])

    def forward(self, values: ArrayLike) -> Floats:
        """Values → positions, on which the linear part runs from 0 to 1."""
        values = np.asarray(values, float)
        low, high = self.low if -1 in self.tails else -np.inf, self.high if 1 in self.tails else np.inf
        positions = np.array((values.clip(low, high) - self.low) / self._span)
        for side, last in self.tails.items():
            beyond = side * (values - self.edge(side)) > 0
            whole = self._stretch(side, _drawable(last))
            positions[beyond] += side * TAIL * self._stretch(side, values[beyond]) / whole
        return positions

    def inverse(self, positions: ArrayLike) -> Floats:
        positions = np.asarray(positions, float)
        values, knee = np.array(self.low + positions * self._span), self._span * TAIL
        for side, last in self.tails.items():
            depths = (side * (positions - 0.5) - 0.5) / TAIL
            logs = np.log(knee) + depths[depths > 0] * self._stretch(side, _drawable(last))
            values[depths > 0] = self.edge(side) + side * (np.exp(logs.clip(max=np.log(1e6 * HUGE))) - knee)
        return values

    def edge(self, side: int) -> float:
        """Where the linear part ends."""
        return self.high if side > 0 else self.low

    def for_matplotlib(self) -> ScaleBase:
        return FuncScale(None, (self.forward, self.inverse)) if self.tails else LinearScale(None)

    def ticks(self, length: float, room: Callable[[str], float]) -> dict[float, str]:
        """Values and labels for an axis of `length`, less those whose `room` runs into one that matters more."""
        marks = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10], integer=self._counts).tick_values(self.low, self.high))
        step = float(f"{marks[1] - marks[0]:.0e}")
        marks = (marks / step).round() * step  # Or zero may be labelled 1e-17.
        labels = {_drawable(last): number(last, abs(last - self.edge(side))) for side, last in self.tails.items()}
        labels |= {mark: number(mark, step * 1.01) for mark in marks.tolist() if self.low <= mark <= self.high}
        for side in self.tails:
            middle = float(f"{self.inverse(0.5 + side * (1 + TAIL) / 2):.0e}")
            if side * self.edge(side) < side * middle < side * _drawable(self.tails[side]):
                labels[middle] = number(middle)
        places = self.forward(list(labels)) * length / np.ptp(self.forward(self.limits))
        kept: dict[float, float] = {}
        for mark, place in zip(labels, places, strict=True):
            if all(abs(place - at) >= (room(labels[mark]) + room(labels[other])) / 2 for other, at in kept.items()):
                kept[mark] = place
        return {mark: labels[mark] for mark in sorted(kept)}

    def _stretch(self, side: int, values: Floats | float) -> Floats:
        """log1p of the excess in knees, written as a difference because the ratio can overflow."""
        knee = self._span * TAIL
        return np.asarray(np.log(np.abs(values - self.edge(side)) + knee) - np.log(knee))


def _drawable(value: float) -> float:
    return min(max(value, -HUGE), HUGE)


def thinned(places: Floats, cell: float) -> Indices:
    """One of the points, shape (2, n), in each square of side `cell`, so that a point that stands alone stays."""
    if (count := places.shape[1]) <= MOST_UNTHINNED:
        return np.arange(count)
    columns, rows = (places / cell).astype(np.intp)
    owners = np.full((columns.max() + 1, rows.max() + 1), -1)
    owners[columns, rows] = np.arange(count)
    return owners[owners >= 0]
