"""Fit daily and weekly cycles by harmonic regression, as sums of sines and cosines of the wall-clock time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mahal.arrays import Floats, Indices, Mask
from mahal.densities.forecast.autocorrelation import independent_values

DAY, WEEK = 86_400, 604_800
FEWEST_PERIODS = 3
# In cycles a week. Those next to a daily one let the days of the week differ in shape, as a weekend does.
DAILY, WEEKLY = (7, 14, 21, 28), (1, 2, 3, 6, 8, 13, 15)
# A column has a cycle when that explains this many times what chance would.
LEAST_RATIO = 2


@dataclass(frozen=True, eq=False)
class Cycles:
    """The cycles of p columns, at k `frequencies` in cycles a week.

    `amplitudes`, (p, 2 k), are those of the cosines and then the sines. They are 0 for a column with no cycle.
    """

    frequencies: Indices
    amplitudes: Floats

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
        return cls(frequencies, candidates.amplitudes * has_cycle[:, None]) if has_cycle.any() else None

    @property
    def has_cycle(self) -> Mask:
        """Mark which of the p columns have a cycle."""
        return np.asarray(self.amplitudes.any(axis=1))

    def at(self, wall: Floats) -> Floats:
        """Return the cycles' (p, n) values at n wall-clock times."""
        return self.amplitudes @ self._waves(wall)

    def refitted(self, columns: Floats, wall: Floats) -> Self:
        """Fit the amplitudes again by least squares, to those values of the (p, n) columns that have a time.

        A straight trend is fitted beside them, as it would otherwise pass for a cycle.
        """
        is_timed = ~np.isnan(wall)
        wall = wall[is_timed]
        columns = columns[np.ix_(self.has_cycle, is_timed)]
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
        amplitudes[self.has_cycle] = coefficients[:, :-2, 0]  # The last two are the trend and the intercept.
        return type(self)(self.frequencies, amplitudes)

    def _waves(self, wall: Floats) -> Floats:
        """Return the (2 k, n) cosines and sines, as powers of one complex exponential, which is much faster."""
        weekly = np.exp(2j * np.pi / WEEK * (np.nan_to_num(wall) % WEEK))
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


def _is_significant(column: Floats, cycle: Floats, n_terms: int) -> bool:
    """Tell whether a fitted cycle explains more of an (n,) column than chance would.

    This is an F ratio, with the residuals' effective sample size in place of n.
    """
    is_present = ~np.isnan(column)
    if np.count_nonzero(is_present) < 3 * n_terms or not np.ptp(column[is_present]):
        return False
    residuals = (column - cycle)[is_present]
    positions = np.linspace(-1, 1, len(residuals))
    trend = np.polyval(np.polyfit(positions, residuals, 1), positions)
    residuals = residuals - trend
    explained = cycle[is_present].var() * independent_values(residuals)
    return bool(explained > LEAST_RATIO * n_terms * residuals.var())
