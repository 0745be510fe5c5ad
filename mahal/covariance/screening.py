"""Find the rows that no fit can use: those with a missing or infinite cell, or a fill value such as 1e30."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mahal.arrays import Floats, Mask, blocks, deviations
from mahal.covariance.moments import Moments

# A work budget: enough rows for a rough median and scale.
SAMPLE_ROWS = 1000
# Beside a value this many typical deviations away, the other rows' spread is lost to rounding.
FILL_DEVIATIONS = 1e7
# A median this large may itself be a fill value, such as 1e30 or netCDF's 9.97e36, that most rows have.
SUSPECT_CENTRE = 1e20
# It is taken for one if the column also has values that are smaller by this factor.
MEASURED_RATIO = 1e-10
# A column is idle when under this share of its rows depart from the median. Those few may all be fill values,
# so its scale is capped at a multiple of the median's size, or of 1. Around zero, values past 1e18 are then fill.
IDLE_SHARE, MOST_IDLE_SCALE = 0.2, 1e11
# A value is wild if it is this many times the size of the one before: an order of magnitude.
WILD_RATIO = 10
UNSQUARABLE = (
    "A column's values are too large or too small to be squared. Change its unit, or leave it out with exclude."
)


def subsample(rows: Floats) -> Floats:
    """Return at most `SAMPLE_ROWS` of the rows. A golden-ratio stride cannot fall in step with a cycle in them."""
    n = len(rows)
    if n <= SAMPLE_ROWS:
        return rows
    fractions = np.arange(SAMPLE_ROWS) * 0.6180339887 % 1
    return rows[(fractions * n).astype(np.intp)]


def typical_deviations(rows: Floats) -> tuple[Floats, Floats]:
    """Return each column's median, and the median size of its nonzero departures (infinite if there are none)."""
    columns = np.sort(rows.T, axis=1)
    p, n = columns.shape
    centre = columns[:, n // 2]
    with np.errstate(over="ignore"):
        sizes = np.sort(np.abs(columns - centre[:, None]), axis=1)
    unmoved = np.count_nonzero(sizes <= 1e-15 * np.abs(centre)[:, None], axis=1)
    return centre, np.where(unmoved < n, sizes[np.arange(p), (unmoved + n - 1) // 2], np.inf)


def exact_typical_deviations(rows: Floats) -> Floats:
    """Return `typical_deviations` of all rows as a (2, p) array, a column at a time. Row order plays no part."""
    return np.hstack([typical_deviations(column[:, None]) for column in rows.T])


def last_before_gap(sizes: Floats, n_strays: int = 0) -> float:
    """Return the first of some rising positive sizes that at most `n_strays` others follow within `WILD_RATIO`."""
    ordered = np.sort(sizes)
    later = np.r_[ordered, np.full(n_strays + 1, np.inf)][n_strays + 1 :]
    return float(ordered[(later / WILD_RATIO > ordered).argmax()])


def farthest_cells(rows: Floats, centre: Floats, scale: Floats) -> Floats:
    """Return, for each of the (n, p) rows, how many times `scale` its farthest cell lies from `centre`."""
    farthest = np.empty(len(rows))
    with np.errstate(over="ignore", invalid="ignore"):
        for block in blocks(rows):
            sizes = deviations(rows[block], centre)
            sizes /= scale[:, None]
            np.abs(sizes, out=sizes).max(axis=0, out=farthest[block])
    return farthest


def complete_rows(rows: Floats) -> Mask:
    """Mark which of the (n, p) rows have no missing or infinite cell."""
    # A product is the quickest sum, and its small factor keeps it from overflowing.
    with np.errstate(invalid="ignore"):
        return np.asarray(np.isfinite(rows @ np.full(rows.shape[1], 1e-30)))


@dataclass(frozen=True)
class Bounds:
    """Limits each column to the values within `reach` of `centre`, both (p,). Others are no measurements."""

    centre: Floats
    reach: Floats

    @classmethod
    def around(cls, rows: Floats) -> Self:
        """Estimate the bounds from a subsample of (n, p) complete rows."""
        sample = subsample(rows)
        centre, scale = typical_deviations(sample)
        for column in np.flatnonzero(np.abs(centre) >= SUSPECT_CENTRE):
            cells = sample[:, column]
            measured = cells[np.abs(cells) < np.abs(centre[column]) * MEASURED_RATIO]
            if len(measured) > 1:
                (centre[column],), (scale[column],) = typical_deviations(measured[:, None])
        return cls.from_scale(centre, scale, is_idle=(sample != centre).mean(axis=0) < IDLE_SHARE)

    @classmethod
    def from_scale(cls, centre: Floats, scale: Floats, is_idle: Mask) -> Self:
        """Return the bounds for columns with this centre and typical deviation. Idle columns have theirs capped."""
        ceiling = np.where(is_idle, MOST_IDLE_SCALE * np.clip(np.abs(centre), 1, 1e200), 1e300)
        return cls(centre, np.minimum(scale, ceiling) * FILL_DEVIATIONS)

    def contains_all(self, moments: Moments) -> bool:
        """Return whether the moments alone prove that all their rows are in bounds.

        No row lies farther from the mean than the root of the scatter, so a look at each is seldom needed.
        """
        farthest = np.abs(moments.mean - self.centre) + np.sqrt(moments.scatter.diagonal())
        return not moments.weight or bool((farthest <= self.reach).all())

    @np.errstate(over="ignore", invalid="ignore")
    def screen(self, rows: Floats) -> tuple[Mask, Moments]:
        """Return a mask of the (n, p) rows that lie within the bounds, and the moments of those rows."""
        if complete_rows(subsample(rows)).all():
            moments = Moments.of(rows)
            if self.contains_all(moments):
                return np.ones(len(rows), bool), moments
        is_within = self.contains(rows)
        return is_within, Moments.of(rows, is_within)

    def contains(self, rows: Floats) -> Mask:
        """Mark which of the (n, p) rows have all their cells present and in range."""
        held: Mask = farthest_cells(rows, self.centre, self.reach) <= 1
        return held
