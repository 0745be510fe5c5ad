"""Hold a sensor's jump against it until it comes back, so that the forecast does not take it for the new normal.

An offset is a standardised value less its usual level. After a jump, a steady sensor is compared with that level.
One that wanders is compared with its value before the jump, and is let go once chance could have led it as far.
"""

from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask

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
        p = len(offsets)
        jumps = cls.none(p)
        for at in range(p):
            normal = np.where(is_normal, offsets[at], np.nan)
            steps = np.abs(np.diff(normal)) / spreads[at, 1:]
            high_step = _high(steps)
            if high_step > 1e-6:
                jumps.sizes[at] = max(JUMP * high_step, JUMP * _reset(offsets[at]), np.nanmax(steps))
                # A steady column's jump within its usual range is a change of state, as when the lights go on.
                limits = HELD * _moves(normal) if at in wandering else _high(np.abs(normal))
                jumps.limits[at] = np.maximum(limits, jumps.sizes[at])
                jumps.slopes[at] = threshold / high_step
        return jumps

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


def _high(sizes: Floats) -> float:
    """Return the value that HIGH_SHARE of the (m,) sizes pass, or 0 if there are only gaps."""
    ordered = np.sort(sizes[~np.isnan(sizes)])
    return float(ordered[-1 - int(HIGH_SHARE * len(ordered))]) if len(ordered) else 0.0


def _reset(offsets: Floats) -> float:
    """Return the size of a step that an (n,) column took twice and never undid, as a disk that is cleared does.

    It is 0 if there is none: a fault has a repair of about its own size.
    """
    steps = np.diff(offsets)
    steps[np.isnan(steps)] = 0
    largest_fall, largest_rise = -steps.min(), steps.max()
    onward = steps if largest_rise > largest_fall else -steps
    onward[onward.argmax()] = 0
    return float(onward.max()) if onward.max() > 2 * min(largest_fall, largest_rise) else 0.0


def _moves(offsets: Floats) -> Floats:
    """Return the (OCTAVES,) root mean squares of the moves of an (n,) wandering column: its variogram's roots.

    Beyond the lags that can be measured, it goes on as it did: at least like a random walk, and at most in a line.
    """
    n = len(offsets)
    sizes = [1e-300]
    for lag in 2 ** np.arange(min((n // FEWEST_SPANS).bit_length(), OCTAVES)):
        moves = offsets[lag :: n // MOST_MOVES + 1] - offsets[: -lag : n // MOST_MOVES + 1]
        moves = moves[~np.isnan(moves)]
        sizes.append(max(sizes[-1], float(np.sqrt(moves @ moves / max(len(moves), 1)))))
    growth = np.clip(sizes[-1] / sizes[-2], 2**0.5, 2)
    return np.append(sizes[1:], sizes[-1] * growth ** np.arange(1, OCTAVES - len(sizes) + 2))
