"""Fit each column's daily and weekly cycles, as a few sines of the wall-clock time or as a profile."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mahal.arrays import Floats, Indices, Mask
from mahal.densities.forecast.autocorrelation import independent_values
from mahal.densities.forecast.profile import ALL_DAYS, DAY, WEEK, Days, Form, Profile, seconds_of_week

FEWEST_PERIODS = 3
# In cycles a week. Those next to a daily one let the days of the week differ in shape, as a weekend does.
DAILY, WEEKLY = (7, 14, 21, 28), (1, 2, 3, 6, 8, 13, 15)
# A column has a cycle when that explains this many times what chance would.
LEAST_RATIO = 2
# Or when a time of day has a median this many mean deviations off. Over three days, chance does so in one of 10,000.
LEAST_EVENT = 8


@dataclass(frozen=True, eq=False)
class Cycles:
    """The cycles of p columns, at k `frequencies` in cycles a week.

    `amplitudes`, (p, 2 k), are those of the cosines and then the sines. They are 0 for a column with no cycle, and for
    one that has a `profile` instead. A fit keeps the `forms` of the profile's columns, to fit them again.
    """

    frequencies: Indices
    amplitudes: Floats
    profile: Profile | None = None
    forms: tuple[Form, ...] = ()

    @classmethod
    def found_in(cls, columns: Floats, wall: Floats, step: float) -> Self | None:
        """Return the cycles of (p, n) columns, or None if no column has one.

        `wall`, (n,), has the wall-clock seconds, which lie about `step` apart, and NaN where there is no row.
        """
        frequencies = _measurable_frequencies(np.nanmax(wall) - np.nanmin(wall) + step, step)
        if not len(frequencies):
            return None
        n_terms = 2 * len(frequencies)
        candidates = cls(frequencies, np.ones((len(columns), n_terms))).refitted(columns, wall)
        pairs = zip(columns, candidates.at(wall), strict=True)
        has_cycle = np.array([_is_significant(column, cycle, n_terms) for column, cycle in pairs])
        has_cycle[~has_cycle] = _has_daily_event(Days.of(columns[~has_cycle], wall, step))
        if not has_cycle.any():
            return None
        return cls(frequencies, candidates.amplitudes * has_cycle[:, None])._with_profiles(columns, wall, step)

    def _with_profiles(self, columns: Floats, wall: Floats, step: float) -> Self:
        """Give a profile in place of sines to each of the (p, n) columns whose held-out days it predicts better."""
        cyclic = np.flatnonzero(self.has_cycle)
        days = Days.of(columns[cyclic], wall, step)
        forms = days.forms
        by_sines = Days.of((columns - self.at(wall))[cyclic], wall, step).values
        best = _misfits(np.concatenate([by_sines[None], days.held_out_errors(forms)])).argmin(axis=0)
        chosen = cyclic[best > 0]
        if not len(chosen):
            return self
        own_forms = [forms[at - 1] for at in best[best > 0].tolist()]
        amplitudes = self.amplitudes.copy()
        amplitudes[chosen] = 0
        profile = Profile(chosen, Days(days.values[best > 0], days.weekdays).profiles(own_forms))
        return type(self)(self.frequencies, amplitudes, profile, tuple(own_forms))

    @property
    def has_cycle(self) -> Mask:
        """Mark which of the p columns have a cycle."""
        has_cycle: Mask = np.asarray(self.amplitudes.any(axis=1))
        if self.profile:
            has_cycle[self.profile.columns] = True
        return has_cycle

    @property
    def is_weekly(self) -> bool:
        """Tell whether the days of the week differ."""
        by_sines = WEEKLY[0] in self.frequencies and self.amplitudes.any()
        return bool(by_sines or (self.profile and np.ptp(self.profile.values, axis=1).any()))

    def at(self, wall: Floats) -> Floats:
        """Return the cycles' (p, n) values at n wall-clock times."""
        has_sines = self.amplitudes.any()
        values = self.amplitudes @ self._waves(wall) if has_sines else np.zeros((len(self.amplitudes), len(wall)))
        if self.profile:
            values[self.profile.columns] = self.profile.at(wall)
        return values

    def refitted(self, columns: Floats, wall: Floats) -> Self:
        """Fit the cycles again, to those values of the (p, n) columns that have a time."""
        profile = self.profile
        if profile:
            days = Days.of(columns[profile.columns], wall, DAY / profile.values.shape[2])
            profile = Profile(profile.columns, days.profiles(list(self.forms)))
        return replace(self, amplitudes=self._fitted_amplitudes(columns, wall), profile=profile)

    def _fitted_amplitudes(self, columns: Floats, wall: Floats) -> Floats:
        """Fit the sines by least squares, beside a straight trend, which would otherwise pass for a cycle."""
        has_sines = self.amplitudes.any(axis=1)
        if not has_sines.any():
            return self.amplitudes
        is_timed = ~np.isnan(wall)
        wall = wall[is_timed]
        columns = columns[np.ix_(has_sines, is_timed)]
        trend = (wall - wall.mean()) / (np.ptp(wall) or 1)
        design = np.vstack([self._waves(wall), trend, np.ones(len(wall))])
        # Each column has its own normal equations, without the times of its gaps.
        is_gap = np.isnan(columns)
        whole_gram = design @ design.T
        grams = np.array([whole_gram - design[:, gaps] @ design[:, gaps].T for gaps in is_gap])
        right_sides = np.where(is_gap, 0, columns) @ design.T
        # A little ridge keeps the waves small at hours that the rows never cover.
        ridge = np.diag([0.1] * (len(design) - 1) + [1e-9])
        coefficients = np.linalg.solve(grams + ridge, right_sides[..., None])
        amplitudes = self.amplitudes.copy()
        amplitudes[has_sines] = coefficients[:, :-2, 0]  # The last two are the trend and the intercept.
        return amplitudes

    def _waves(self, wall: Floats) -> Floats:
        """Return the (2 k, n) cosines and sines, as powers of one complex exponential, which is much faster."""
        weekly = np.exp(2j * np.pi / WEEK * seconds_of_week(wall))
        powers: dict[int, NDArray[np.complex128]] = {1: weekly}

        def power(frequency: int) -> NDArray[np.complex128]:
            if frequency not in powers:
                half = frequency // 2
                powers[frequency] = power(half) * power(frequency - half)
            return powers[frequency]

        waves = [power(each) for each in self.frequencies.tolist()]
        return np.array([each.real for each in waves] + [each.imag for each in waves])


def _measurable_frequencies(span: float, step: float) -> Indices:
    """Return the frequencies that rows `step` seconds apart show over `span` seconds, below Nyquist's limit."""
    covered: list[int] = []
    for period, frequencies in (DAY, DAILY), (WEEK, WEEKLY):
        if span >= FEWEST_PERIODS * period:
            covered += frequencies
    return np.array([each for each in covered if WEEK / each > 2 * step], np.intp)


def _misfits(errors: Floats) -> Floats:
    """Return the (m, k) sizes of (m, k, d, b) errors: their spread times that of their changes, as both are judged."""
    flat = errors.reshape(*errors.shape[:2], -1)
    return np.asarray(_spread(flat) * _spread(np.diff(flat)))


def _spread(values: Floats) -> Floats:
    """Return the standard deviations along the last axis, which may have gaps."""
    counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=-1), 1)
    present = np.nan_to_num(values)
    variances = np.vecdot(present, present) / counts - (present.sum(axis=-1) / counts) ** 2
    return np.asarray(np.sqrt(variances.clip(min=0)))


def _is_significant(column: Floats, cycle: Floats, n_terms: int) -> bool:
    """Tell whether a fitted cycle explains more of an (n,) column than chance would.

    This is an F ratio, with the residuals' effective sample size in place of n.
    """
    is_present = ~np.isnan(column)
    if np.count_nonzero(is_present) < 3 * n_terms or not np.ptp(column[is_present]):
        return False
    residuals = (column - cycle)[is_present]
    positions = np.linspace(-1, 1, len(residuals))
    slope = positions @ residuals / (positions @ positions)
    residuals -= slope * positions
    explained = cycle[is_present].var() * independent_values(residuals)
    return bool(explained > LEAST_RATIO * n_terms * residuals.var())


def _has_daily_event(days: Days) -> Mask:
    """Mark which of k columns stand far off at some time of most days, which may be too brief for sines to show."""
    medians = days.quantiles(ALL_DAYS)[:, 0]
    n_days = np.count_nonzero(~np.isnan(days.values), axis=1)
    deviations = np.nansum(np.abs(days.values - medians[:, None]), axis=(1, 2)) / n_days.sum(axis=1).clip(min=1)
    offsets = np.abs(medians - np.median(medians, axis=1, keepdims=True))
    is_event = (offsets > LEAST_EVENT * deviations[:, None]) & (n_days >= FEWEST_PERIODS)
    return np.asarray(is_event.any(axis=1))
