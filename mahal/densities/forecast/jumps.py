"""Hold a sensor's jump against it until it comes back, so that the forecast does not take it for the new normal.

An offset is a standardised value less its usual level. After a jump, a steady sensor is compared with that level.
One that wanders is compared with its value before the jump, and is let go once chance could have led it as far.
"""

from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, evenly_spaced

# How far a column may stray in 1, 2, 4, ... slots is tabulated for this many lags.
OCTAVES = 24
# A lag is measured if the baseline is this many times as long.
FEWEST_SPANS = 8
# A high step, or a high offset, is one that all but this share of the baseline's stay within.
HIGH_SHARE = 0.005
# A jump is a step of this many high ones, and beyond all of the baseline's. At 1.7, false alarms grow by half.
JUMP = 2
# A wandering sensor is held while it stands off by this many standard deviations of a move that takes as long.
HELD = 1.5
# A work budget: the moves that are measured at each lag.
MOST_MOVES = 4000


class Holds(NamedTuple):
    """Holds for p columns the offsets that they are compared with, how far off they are, or 0, and for how long."""

    references: Floats
    displacements: Floats
    ages: Floats


class HeldCell(NamedTuple):
    """Names a cell after a jump, with the offset that was `expected` of it, and its distance from that."""

    sensor: int
    slot: int
    expected: float
    distance: float


@dataclass(frozen=True, eq=False)
class Jumps:
    """Describes how far p columns move by themselves.

    A step of more than `sizes`, (p,), is a jump, unless that is 0. It is held while the column stands off by more
    than the `limits`, (p, OCTAVES), of the time since. A displacement times `slopes`, (p,), is a distance.
    """

    sizes: Floats
    limits: Floats
    slopes: Floats

    @classmethod
    def none(cls, p: int) -> Self:
        """Return the description of p columns in which nothing is a jump."""
        return cls(np.zeros(p), np.zeros((p, OCTAVES)), np.zeros(p))

    @classmethod
    def of(cls, offsets: Floats, is_normal: Mask, spreads: Floats, wandering: Indices, threshold: float) -> Self:
        """Measure a baseline's (p, n) offsets, whose steps have the (p, n) relative `spreads` of their times.

        A displacement of one high step gets the distance `threshold`.
        """
        resets = _resets(offsets)
        offsets = np.where(is_normal, offsets, np.nan)
        steps = np.abs(np.diff(offsets)) / spreads[:, 1:]
        high_steps = _high(steps)
        has_steps = high_steps > 1e-6
        sizes = np.fmax.reduce([JUMP * high_steps, JUMP * resets, np.fmax.reduce(steps, axis=1)]) * has_steps
        # A steady column's jump within its usual range is a change of state, as when the lights go on.
        limits = np.repeat(_high(np.abs(offsets))[:, None], OCTAVES, axis=1)
        limits[wandering] = HELD * _moves(offsets[wandering])
        slopes = np.divide(threshold, high_steps, out=np.zeros(len(sizes)), where=has_steps)
        return cls(sizes, np.maximum(limits, sizes[:, None]), slopes)

    def found_in(
        self, offsets: Floats, wandering: Indices, allowances: Floats, before: Holds
    ) -> tuple[list[HeldCell], Holds]:
        """Search the last n of (p, 1 + n) offsets, and return the held cells and the holds at the end.

        A jump must be as many times its usual size as the (p, n) `allowances` say.
        """
        now = offsets[:, 1:]
        steps = now - offsets[:, :-1]
        is_jump = np.abs(steps) > self._sizes * allowances
        cells: list[HeldCell] = []
        after = Holds(*np.array(before))
        for at in np.flatnonzero(is_jump.any(axis=1) | (before.displacements != 0)).tolist():
            # A step towards the usual level is more likely the repair of a fault that crept in.
            slots = np.flatnonzero(is_jump[at] & (steps[at] * now[at] > 0))
            references = offsets[at, slots] * (at in wandering)
            cells += self._follow(at, now[at], dict(zip(slots.tolist(), references.tolist(), strict=True)), after)
        return cells, after

    def _follow(self, at: int, offsets: Floats, jumps: dict[int, float], holds: Holds) -> list[HeldCell]:
        """Follow one column's (n,) offsets, and advance its place in `holds`. `jumps` has references by slot."""
        limits, slope = self.limits[at].tolist(), self.slopes.item(at)
        reference, displacement, age = (each.item(at) for each in holds)
        cells = []
        for slot, offset in enumerate(offsets.tolist()):
            if not displacement:
                if slot not in jumps:
                    continue
                reference, age = jumps[slot], 0
            age += 1
            if isnan(offset):
                continue
            limit = limits[min(int(age - 1).bit_length(), OCTAVES - 1)]
            # A sensor that comes half of the way back in one step is repaired.
            is_repaired = bool(displacement) and (offset - reference) / displacement < 0.5
            is_held = abs(offset - reference) > limit and not is_repaired
            displacement = offset - reference if is_held else 0
            if is_held:
                cells.append(HeldCell(at, slot, reference, slope * abs(displacement)))
        holds.references[at], holds.displacements[at], holds.ages[at] = reference, displacement, age
        return cells

    @cached_property
    def _sizes(self) -> Floats:
        return np.where(self.sizes > 0, self.sizes, np.inf)[:, None]


def _high(sizes: Floats) -> Floats:
    """Return the (p,) values that HIGH_SHARE of the (p, m) sizes pass, or 0 if there are only gaps."""
    ordered = np.sort(sizes)
    n_present = np.count_nonzero(~np.isnan(ordered), axis=1)
    places = n_present - 1 - (HIGH_SHARE * n_present).astype(np.intp)
    return np.asarray(np.nan_to_num(ordered[np.arange(len(ordered)), places]))


def _resets(offsets: Floats) -> Floats:
    """Return the size of a step that each of the (p, n) columns took twice and never undid, as a disk that is cleared.

    It is 0 for the others: a fault has a repair of about its own size.
    """
    steps = np.nan_to_num(np.diff(offsets))
    ends = np.sort(steps)
    largest_fall, second_fall, second_rise, largest_rise = np.abs(ends[:, [0, 1, -2, -1]].T)
    is_one_way = [second_fall > 2 * largest_rise, second_rise > 2 * largest_fall]
    return np.asarray(np.select(is_one_way, [second_fall, second_rise]))


def _moves(offsets: Floats) -> Floats:
    """Return the (p, OCTAVES) root mean squares of the moves of (p, n) wandering columns: a variogram's roots.

    Beyond the lags that can be measured, a column goes on as it did: at least like a random walk, and at most in a
    straight line.
    """
    p, n = offsets.shape
    n_measured = min((n // FEWEST_SPANS).bit_length(), OCTAVES)
    sizes = np.empty((p, OCTAVES))
    for octave in range(n_measured):
        starts = evenly_spaced(n - 2**octave, MOST_MOVES)
        squares = (offsets[:, starts + 2**octave] - offsets[:, starts]) ** 2
        counts = np.count_nonzero(~np.isnan(squares), axis=1)
        sizes[:, octave] = np.sqrt(np.nansum(squares, axis=1) / counts.clip(min=1))
    measured = np.maximum.accumulate(sizes[:, :n_measured], axis=1)
    growth = (measured[:, -1:] / measured[:, -2:-1].clip(min=1e-300)).clip(2**0.5, 2)
    return np.hstack([measured, measured[:, -1:] * growth ** np.arange(1, OCTAVES - n_measured + 1)])
