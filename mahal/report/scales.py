"""Choose which range of values an axis shows, and which points are worth drawing."""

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
# Up to this many points are all drawn.
MOST_UNTHINNED = 2000


class Scale:
    """An axis that is linear from `low` to `high`, with a logarithmic tail on any side that has far values.

    `tails` maps each side that has one, -1 or 1, to its farthest value. `limits` are the values at the axis' ends.
    """

    def __init__(self, axis: Axis) -> None:
        low, high = np.nan_to_num(axis.usual).clip(-HUGE / 100, HUGE / 100).tolist()
        # matplotlib's limits and ticks give up on a range that is tiny, in itself or beside its offset.
        span = max(high - low, 1e-13 * abs(low), 1e-200)
        least = float(np.fmin.reduce(axis.values, initial=low))
        most = float(np.fmax.reduce(axis.values, initial=low + span))
        self.low, self.high = least, most
        self.tails: dict[int, float] = {}
        is_near = (axis.values >= low - span) & (axis.values <= high + span)
        if least < low - REACH * span:
            self.tails[-1] = least
            self.low = float(axis.values.min(where=is_near, initial=low)) - span / 10
        if most > high + REACH * span:
            self.tails[1] = most
            self.high = float(axis.values.max(where=is_near, initial=low + span)) + span / 10
        self._counts = axis.counts
        self._span = self.high - self.low
        # A tail is nearly linear up to this far beyond its edge.
        self._knee = self._span * TAIL
        first_position = -MARGIN - TAIL * (-1 in self.tails)
        last_position = 1 + MARGIN + TAIL * (1 in self.tails)
        self.limits = self.inverse([first_position, last_position])

    def forward(self, values: ArrayLike) -> Floats:
        """Convert values to positions, on which the linear part runs from 0 to 1."""
        values = np.asarray(values, float)
        low = self.low if -1 in self.tails else -np.inf
        high = self.high if 1 in self.tails else np.inf
        positions = np.array((values.clip(low, high) - self.low) / self._span)
        for side, farthest in self.tails.items():
            in_tail = side * (values - self.edge(side)) > 0
            whole_tail = self._log_excess(side, _drawable(farthest))
            positions[in_tail] += side * TAIL * self._log_excess(side, values[in_tail]) / whole_tail
        return positions

    def inverse(self, positions: ArrayLike) -> Floats:
        """Convert positions back to values."""
        positions = np.asarray(positions, float)
        values = np.array(self.low + positions * self._span)
        for side, farthest in self.tails.items():
            tail_shares = (side * (positions - 0.5) - 0.5) / TAIL
            in_tail = tail_shares > 0
            logs = np.log(self._knee) + tail_shares[in_tail] * self._log_excess(side, _drawable(farthest))
            excess = np.exp(logs.clip(max=np.log(1e6 * HUGE))) - self._knee
            values[in_tail] = self.edge(side) + side * excess
        return values

    def edge(self, side: int) -> float:
        """Return the value at which the linear part ends on this side."""
        return self.high if side > 0 else self.low

    def for_matplotlib(self) -> ScaleBase:
        """Return the same scale for `set_xscale` or `set_yscale`."""
        return FuncScale(None, (self.forward, self.inverse)) if self.tails else LinearScale(None)

    def ticks(self, length: float, room: Callable[[str], float]) -> dict[float, str]:
        """Return the values and labels of the ticks on an axis of `length` points.

        `room` gives the points that a label needs. One that would run into a more important one is left out.
        """
        labels = self._candidate_ticks()
        places = self.forward(list(labels)) * length / np.ptp(self.forward(self.limits))
        kept: dict[float, float] = {}
        for mark, place in zip(labels, places, strict=True):
            if all(abs(place - at) >= (room(labels[mark]) + room(labels[other])) / 2 for other, at in kept.items()):
                kept[mark] = place
        return {mark: labels[mark] for mark in sorted(kept)}

    def _candidate_ticks(self) -> dict[float, str]:
        """Label the tails' ends, round values in the linear part, and the tails' middles, in order of importance."""
        locator = MaxNLocator(7, steps=[1, 2, 5, 10], integer=self._counts)
        marks = np.asarray(locator.tick_values(self.low, self.high))
        step = _one_digit(marks[1] - marks[0])
        marks = (marks / step).round() * step  # Or zero may be labelled 1e-17.
        labels = {_drawable(last): number(last, abs(last - self.edge(side))) for side, last in self.tails.items()}
        labels |= {mark: number(mark, step * 1.01) for mark in marks.tolist() if self.low <= mark <= self.high}
        for side, farthest in self.tails.items():
            middle = _one_digit(self.inverse(0.5 + side * (1 + TAIL) / 2))
            if side * self.edge(side) < side * middle < side * _drawable(farthest):
                labels[middle] = number(middle)
        return labels

    def _log_excess(self, side: int, values: Floats | float) -> Floats:
        """Return log(1 + excess / knee) beyond an edge, as a difference because the ratio can overflow."""
        excess = np.abs(values - self.edge(side))
        return np.asarray(np.log(excess + self._knee) - np.log(self._knee))


def _one_digit(value: Floats | float) -> float:
    """Round to one significant digit."""
    return float(f"{value:.0e}")


def _drawable(value: float) -> float:
    return min(max(value, -HUGE), HUGE)


def thinned(places: Floats, cell: float) -> Indices:
    """Pick one of the (2, n) points in each square of side `cell`, so that a point that stands alone stays."""
    count = places.shape[1]
    if count <= MOST_UNTHINNED:
        return np.arange(count)
    columns, rows = (places / cell).astype(np.intp)
    owners = np.full((columns.max() + 1, rows.max() + 1), -1)
    owners[columns, rows] = np.arange(count)
    return owners[owners >= 0]
