"""Tell the events that recur at the same time of the day or week, which are routine however far out they lie."""

from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.densities.forecast.cycles import FEWEST_PERIODS, WEEK
from mahal.densities.forecast.moving import widened
from mahal.densities.forecast.profile import DAY, SHORTEST_TIME

# An event is routine at a time at which it is more frequent than at all times by this share.
ROUTINE_SHARE = 0.25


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
            shares = np.bincount(times, is_near) / np.bincount(times).clip(min=1)
            once_a_period = np.unique(periods[is_near] * len(shares) + times[is_near]) % len(shares)
            n_periods = np.bincount(once_a_period, minlength=len(shares))
            is_routine[timed] |= ((shares > is_near.mean() + ROUTINE_SHARE) & (n_periods >= FEWEST_PERIODS))[times]
        return is_routine & is_event

    def without_routine(self, is_event: Mask) -> Mask:
        """Mark those events of an (n,) mask that are not routine."""
        return is_event & ~self.routine_in(is_event)
