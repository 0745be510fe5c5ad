"""Daily and weekly cycles, as sums of sines and cosines."""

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
    """`amplitudes`, (p, 2 k), are each column's for the cosines and then the sines of k `frequencies`."""

    frequencies: Indices
    amplitudes: Floats

    @classmethod
    def found_in(cls, columns: Floats, clock: Floats, step: float) -> Self | None:
        """`clock` has the wall-clock seconds, which lie about `step` apart, and NaN where there is no row."""
        span = np.nanmax(clock) - np.nanmin(clock) + step
        seen = [
            each for period, own in ((DAY, DAILY), (WEEK, WEEKLY)) if span >= FEWEST_PERIODS * period for each in own
        ]
        frequencies = np.array([each for each in seen if WEEK / each > 2 * step], np.intp)
        if not len(frequencies):
            return None
        every = cls(frequencies, np.ones((len(columns), 2 * len(frequencies)))).refitted(columns, clock)
        waves = every.at(clock)
        has_cycle = np.array([_stands_out(*pair, 2 * len(frequencies)) for pair in zip(columns, waves, strict=True)])
        return cls(frequencies, every.amplitudes * has_cycle[:, None]) if has_cycle.any() else None

    @property
    def has_cycle(self) -> Mask:
        return np.asarray(self.amplitudes.any(axis=1))

    def at(self, clock: Floats) -> Floats:
        """(p, n)"""
        return self.amplitudes @ self._waves(clock)

    def refitted(self, columns: Floats, clock: Floats) -> Self:
        """From the values that have a time, beside a straight trend, which would otherwise pass for a cycle."""
        is_timed = ~np.isnan(clock)
        clock, columns = clock[is_timed], columns[np.ix_(self.has_cycle, is_timed)]
        design = np.vstack([self._waves(clock), (clock - clock.mean()) / (np.ptp(clock) or 1), np.ones(len(clock))])
        is_gap, products = np.isnan(columns), design @ design.T
        grams = np.array([products - design[:, own] @ design[:, own].T for own in is_gap])
        # A little ridge keeps the waves small at hours that the rows never cover.
        ridge = np.diag([0.1] * (len(design) - 1) + [1e-9])
        fitted = np.linalg.solve(grams + ridge, (np.where(is_gap, 0, columns) @ design.T)[..., None])
        amplitudes = self.amplitudes.copy()
        amplitudes[self.has_cycle] = fitted[:, :-2, 0]
        return type(self)(self.frequencies, amplitudes)

    def _waves(self, clock: Floats) -> Floats:
        """Products of one turn cost a fraction of what sines do."""
        turns: dict[int, NDArray[np.complex128]] = {1: np.exp(2j * np.pi / WEEK * (np.nan_to_num(clock) % WEEK))}

        def turn(frequency: int) -> NDArray[np.complex128]:
            if frequency not in turns:
                turns[frequency] = turn(frequency // 2) * turn(frequency - frequency // 2)
            return turns[frequency]

        waves = [turn(each) for each in self.frequencies.tolist()]
        return np.array([each.real for each in waves] + [each.imag for each in waves])


def _stands_out(column: Floats, wave: Floats, n_terms: int) -> bool:
    is_present = ~np.isnan(column)
    if np.count_nonzero(is_present) < 3 * n_terms or not np.ptp(column[is_present]):
        return False
    wave, rest = wave[is_present], (column - wave)[is_present]
    rest = rest - np.polyval(np.polyfit(steps := np.linspace(-1, 1, len(rest)), rest, 1), steps)
    return bool(wave.var() * independent_values(rest) > LEAST_RATIO * n_terms * rest.var())
