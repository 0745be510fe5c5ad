"""Tell the events that recur at the same time of the day or week, which are routine however far out they lie."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from mahal.arrays import Floats, Indices, Mask
from mahal.densities.forecast.cycles import FEWEST_PERIODS
from mahal.densities.forecast.moving import widened
from mahal.densities.forecast.profile import DAY, SHORTEST_TIME, WEEK

# An event is routine at a time at which it comes in this share of the days or weeks, and more often than this chance
# explains. Without the second, a few long faults in a few days meet at some time.
ROUTINE_SHARE, MOST_CHANCE = 0.25, 0.001


class _Recurrence(NamedTuple):
    """Places m slots in days or in weeks.

    `times`, (m,), number the b times of such a period. `occasions`, (m,), also tell the periods apart.
    `n_seen`, (b,), counts the periods that have a slot at each time.
    """

    times: Indices
    occasions: Indices
    n_seen: Indices

    @classmethod
    def of(cls, wall: Floats, period: int, width: float) -> Self:
        """Place (m,) wall-clock times in periods of so many seconds, whose times are `width` seconds long."""
        periods, seconds = np.divmod(wall, period)
        times = (seconds // width).astype(np.intp)
        n_times = times.max() + 1
        occasions = periods.astype(np.intp) * n_times + times
        return cls(times, occasions, _count_by_time(occasions, n_times))

    def routine_times(self, is_event: Mask) -> Mask:
        """Mark which of the b times have the events of an (m,) mask as a routine."""
        n_events = _count_by_time(self.occasions[is_event], len(self.n_seen))
        is_routine: Mask = n_events >= np.maximum(ROUTINE_SHARE * self.n_seen, FEWEST_PERIODS)
        rate = n_events.sum() / self.n_seen.sum()
        is_routine[is_routine] = special.bdtrc(n_events[is_routine] - 1, self.n_seen[is_routine], rate) < MOST_CHANCE
        return is_routine


def _count_by_time(occasions: Indices, n_times: int) -> Indices:
    """Count the distinct occasions at each of so many times."""
    return np.bincount(np.unique_counts(occasions).values % n_times, minlength=n_times)


@dataclass(frozen=True, eq=False)
class Calendar:
    """Holds the (n,) `wall`-clock times of a baseline's slots, if they have dates, which lie about `step` apart."""

    wall: Floats | None
    step: float

    def routine_in(self, is_event: Mask) -> Mask:
        """Mark those events of an (n,) mask that are routine."""
        is_routine = np.zeros(len(is_event), bool)
        if self.wall is None or not is_event.any():
            return is_routine
        is_timed = ~np.isnan(self.wall)
        # A routine keeps its time only roughly, so an event also counts for the slots just before and after.
        is_near = widened(is_event, 1, 1)[is_timed]
        daily, weekly = (each.routine_times(is_near)[each.times] for each in self._recurrences)
        is_routine[is_timed] = daily | weekly
        return is_routine & is_event

    @cached_property
    def _recurrences(self) -> list[_Recurrence]:
        assert self.wall is not None
        wall = self.wall[~np.isnan(self.wall)]
        return [_Recurrence.of(wall, period, max(self.step, SHORTEST_TIME)) for period in (DAY, WEEK)]

    def without_routine(self, is_event: Mask) -> Mask:
        """Mark those events of an (n,) mask that are not routine."""
        return is_event & ~self.routine_in(is_event)
