"""Tell the events that recur at the same time of the day or week, which are routine however far out they lie."""

from typing import NamedTuple

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask
from mahal.densities.forecast.cycles import FEWEST_PERIODS, WEEK
from mahal.densities.forecast.moving import widened
from mahal.densities.forecast.profile import DAY, SHORTEST_TIME

# An event is routine at a time at which it comes in this share of the days or weeks, and more often than this chance
# explains. Without the second, a few long faults in a few days meet at some time.
ROUTINE_SHARE, MOST_CHANCE = 0.25, 0.001


class Calendar(NamedTuple):
    """Holds the (n,) `wall`-clock times of a baseline's slots, if they have dates, which lie about `step` apart."""

    wall: Floats | None
    step: float

    def routine_in(self, is_event: Mask) -> Mask:
        """Mark those events of an (n,) mask that are routine."""
        is_routine = np.zeros(len(is_event), bool)
        if self.wall is None or not is_event.any():
            return is_routine
        timed = np.flatnonzero(~np.isnan(self.wall))
        wall = self.wall[timed]
        # A routine keeps its time only roughly, so an event also counts for the slots just before and after.
        is_near = widened(is_event, 1, 1)[timed]
        for period in DAY, WEEK:
            periods, times = np.array([wall // period, wall % period // max(self.step, SHORTEST_TIME)], np.intp)
            n_times = times.max() + 1
            cells = periods * n_times + times
            n_seen = np.bincount(np.unique(cells) % n_times, minlength=n_times)
            n_events = np.bincount(np.unique(cells[is_near]) % n_times, minlength=n_times)
            is_frequent = n_events >= np.maximum(ROUTINE_SHARE * n_seen, FEWEST_PERIODS)
            chances = special.bdtrc(n_events - 1, n_seen, n_events.sum() / n_seen.sum())
            is_routine[timed] |= (is_frequent & (chances < MOST_CHANCE))[times]
        return is_routine & is_event

    def without_routine(self, is_event: Mask) -> Mask:
        """Mark those events of an (n,) mask that are not routine."""
        return is_event & ~self.routine_in(is_event)
