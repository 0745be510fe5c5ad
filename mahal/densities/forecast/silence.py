"""Find silent sensors, which send no value for far longer than they did in the baseline.

Only rows count, and no empty slots: a log that skips the nights and weekends has no silent sensor.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.densities.forecast.frozen import SHORTEST_LIMIT, run_limit
from mahal.densities.forecast.moving import stretches
from mahal.densities.forecast.spells import EARLIER, Spell, Spells


@dataclass(frozen=True, eq=False)
class Silences:
    """A column is silent once it has been missing from `limits`, (p,), rows on end, or never if that is 0."""

    limits: Indices

    @classmethod
    def of(cls, is_missing: Mask) -> Self:
        """Set the limits from the (p, n) mask of the cells that a baseline's rows lack."""
        gaps = (stretches(np.flatnonzero(own)) for own in is_missing)
        return cls(np.array([max(run_limit(lasts - firsts + 1), SHORTEST_LIMIT) for firsts, lasts in gaps]))

    def found_in(self, is_missing: Mask, slots: Indices, n_before: Floats) -> tuple[Spells, Floats]:
        """Search the (p, n) mask of the cells that are missing from the rows in n `slots`.

        `n_before`, (p,), counts the missing cells on end before them. Return the spells, and that count at the end.
        """
        spells = Spells([], np.full(len(is_missing), EARLIER))
        n_after = np.zeros(len(is_missing)) if len(slots) else n_before
        for at in np.flatnonzero(is_missing.any(axis=1) & (self.limits > 0)).tolist():
            missing = np.flatnonzero(is_missing[at])
            firsts, lasts = stretches(missing)
            starts, stops = missing[firsts], missing[lasts] + 1
            if starts[0] == 0:
                starts[0] -= n_before[at]
            first_slots = np.where(starts < 0, EARLIER, slots[starts.clip(min=0)])
            silent_from = starts + self.limits[at] - 1
            for gap in np.flatnonzero(silent_from < stops).tolist():
                spells.found.append(Spell(at, int(first_slots[gap]), slots[max(silent_from[gap], 0) : stops[gap]]))
            if stops[-1] == len(slots):
                n_after[at] = stops[-1] - starts[-1]
                spells.last_firsts[at] = first_slots[-1]
        return spells, n_after
