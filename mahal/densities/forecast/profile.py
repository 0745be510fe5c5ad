"""Describe a column's routine by a value for each time of the week, which follows edges that no few sines can."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices

DAY = 86_400
WEEK = 7 * DAY
# The minutes that a time of day may span. A profile takes the shortest that holds a row each day.
_WIDTHS = 60 * np.array([5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 720, 1440])
SHORTEST_TIME = int(_WIDTHS[0])
# Which days, from Monday on, are alike: all, working days and weekends, or none.
ALL_DAYS, WEEKENDS, EACH_DAY = (0, 0, 0, 0, 0, 0, 0), (0, 0, 0, 0, 0, 1, 1), (0, 1, 2, 3, 4, 5, 6)
# Days are taken as a kind of their own if the baseline has so many of them. Two weeks have enough for weekends.
FEWEST_ALIKE = 4
# How many neighbouring times of day may be averaged.
SMOOTHINGS = 1, 3, 9
# Work budgets: the latest days that count, and the parts into which they are split to hold each out.
MOST_DAYS, FOLDS = 84, 5


@dataclass(frozen=True, eq=False)
class Profile:
    """Holds the (k, 7, b) `values` of k `columns`, for each day from Monday on and each of b times of day."""

    columns: Indices
    values: Floats

    def at(self, wall: Floats) -> Floats:
        """Return the (k, n) values at n wall-clock times."""
        days, times = _days_and_times(seconds_of_week(wall), self.values.shape[2])
        return self.values[:, _weekday(days), times]


class Form(NamedTuple):
    """Says which days of the week share a profile, and over how many times of day it is averaged."""

    kinds: tuple[int, ...]
    smoothing: int


class Days(NamedTuple):
    """Holds k columns by day and time of day, as (k, d, b) `values` with NaN for none, and the (d,) `weekdays`."""

    values: Floats
    weekdays: Indices

    @classmethod
    def of(cls, columns: Floats, wall: Floats, step: float) -> Self:
        """Average the (k, n) columns within each time of day. Their (n,) wall-clock times lie about `step` apart."""
        n_times = DAY // _WIDTHS[min(_WIDTHS.searchsorted(0.9 * step), len(_WIDTHS) - 1)]
        timed = np.flatnonzero(wall > np.nanmax(wall) - MOST_DAYS * DAY)
        days, times = _days_and_times(wall[timed], n_times)
        cells = (days - days.min()) * n_times + times
        n_days = int(np.ptp(days)) + 1
        values = np.empty((len(columns), n_days * n_times))
        for own, column in zip(values, columns[:, timed], strict=True):
            is_present = ~np.isnan(column)
            counts = np.bincount(cells, is_present, len(own))
            own[:] = np.bincount(cells, np.where(is_present, column, 0), len(own)) / np.where(counts, counts, np.nan)
        return cls(values.reshape(len(columns), n_days, n_times), _weekday(days.min() + np.arange(n_days)))

    @property
    def forms(self) -> list[Form]:
        """Return the forms that there are enough days for, the simplest first."""
        counts = np.bincount(self.weekdays[~np.isnan(self.values).all(axis=(0, 2))], minlength=7)
        enough = [each for each in (WEEKENDS, EACH_DAY) if np.bincount(each, counts).min() >= FEWEST_ALIKE]
        smoothings = [each for each in SMOOTHINGS if each == 1 or 2 * each < self.values.shape[2]]
        return [Form(*pair) for pair in product([ALL_DAYS, *enough], reversed(smoothings))]

    def quantiles(self, kinds: tuple[int, ...], share: float = 0.5) -> Floats:
        """Return the (k, 7, b) quantiles over the days of each kind. A time that they lack has that of all days."""
        of_days = np.array(kinds)[self.weekdays]
        by_kind = np.stack([_quantiles(self.values[:, of_days == kind], share) for kind in range(max(kinds) + 1)], 1)
        if np.isnan(by_kind).any():
            of_all = _quantiles(self.values, share)
            of_all = np.where(np.isnan(of_all), np.nan_to_num(_quantiles(of_all[:, :, None], share)), of_all)
            by_kind = np.where(np.isnan(by_kind), of_all[:, None], by_kind)
        return by_kind[:, kinds]

    def profiles(self, forms: list[Form]) -> Floats:
        """Return the (k, 7, b) medians, with each column in its own form."""
        medians = {kinds: self.quantiles(kinds) for kinds in {form.kinds for form in forms}}
        return np.array([smoothed(medians[form.kinds][at], form.smoothing) for at, form in enumerate(forms)])

    def held_out_errors(self, forms: list[Form]) -> Floats:
        """Return the (forms, k, d, b) errors of each day under the profiles of the days in the other folds."""
        errors = np.empty((len(forms), *self.values.shape))
        folds = np.arange(len(self.weekdays)) % FOLDS
        for fold in np.unique(folds).tolist():
            is_own = folds == fold
            others = Days(self.values[:, ~is_own], self.weekdays[~is_own])
            medians = {kinds: others.quantiles(kinds) for kinds in {form.kinds for form in forms}}
            for own, form in zip(errors, forms, strict=True):
                expected = smoothed(medians[form.kinds], form.smoothing)[:, self.weekdays[is_own]]
                own[:, is_own] = self.values[:, is_own] - expected
        return errors


def seconds_of_week(wall: Floats) -> Floats:
    """Return how long after a Thursday began each of (n,) wall-clock times lies, or 0 where there is no time."""
    whole_weeks = np.floor(wall / WEEK)  # NumPy's remainder of floats is several times slower.
    return np.asarray(np.fmax(wall - WEEK * whole_weeks, 0))


def smoothed(values: Floats, width: int) -> Floats:
    """Average (..., 7, b) values over so many neighbouring times of the week."""
    from scipy.ndimage import uniform_filter1d  # Slow to import, and only a series with a weekly profile needs it.

    week = values.reshape(*values.shape[:-2], -1)
    return np.asarray(uniform_filter1d(week, width, mode="wrap").reshape(values.shape)) if width > 1 else values


def _quantiles(values: Floats, share: float) -> Floats:
    """Return the (k, b) quantiles along the middle axis of (k, d, b) values with gaps. NumPy's own is far slower."""
    if not values.shape[1]:
        return np.full((len(values), values.shape[2]), np.nan)
    ordered = np.sort(values, axis=1)
    places = share * (np.count_nonzero(~np.isnan(values), axis=1, keepdims=True) - 1).clip(min=0)
    below, above = (np.take_along_axis(ordered, each(places).astype(np.intp), axis=1) for each in (np.floor, np.ceil))
    return np.asarray(below + above)[:, 0] / 2


def _days_and_times(wall: Floats, n_times: int) -> tuple[Indices, Indices]:
    """Return the days since 1970 of (n,) wall-clock times, and their positions among the times of a day."""
    counts = np.floor(wall / (DAY // n_times)).astype(np.intp)
    days = counts // n_times
    return days, counts - days * n_times


def _weekday(days: Indices) -> Indices:
    return np.asarray((days + 3) % 7)  # 1970 began on a Thursday.
