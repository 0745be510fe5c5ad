"""Clocks that show the same time twice: the next day, or when they are put back in autumn. The rows' order tells."""

from collections.abc import Callable

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.tables.times.values import DAY, HOUR

# Clocks are put back from 23:00 on a Saturday to 04:00 on the Sunday. Hours count from a Thursday's midnight, as 1970.
_WEEK, _FIRST_HOUR, _LAST_HOUR = 7 * 24, 2 * 24 + 23, 3 * 24 + 3
# Half of the steps of shuffled rows go back.
_SHUFFLED = 1 / 3


def days_passed(clock: Floats, after: float | None) -> Floats:
    """Seconds to add to times of day. The first is placed within half a day of `after`."""
    added = _oldest_first(_midnights, clock)
    if added is None:
        added = np.zeros(len(clock))
    elif added.any():
        added -= added.min()
    if after is not None and len(present := (clock + added)[~np.isnan(clock)]):
        added += DAY * np.rint((after - present.min()) / DAY)
    return added


def summer_time(wall: Floats) -> Floats | None:
    """Seconds to take off, if an hour is repeated. The latest rows keep theirs, so that later batches follow on."""
    return _oldest_first(_summer_time, wall) if len(wall) > 2 else None


def _oldest_first(find: Callable[[Floats, Floats], Floats | None], times: Floats) -> Floats | None:
    """Apply `find` to the times that are there and their steps, turned round if the file has the newest first."""
    if (times[1:] > times[:-1]).all():
        return None
    rows = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[rows])
    if np.count_nonzero(steps < 0) > max(1, int(np.count_nonzero(steps > 0))):
        rows, steps = rows[::-1], -steps[::-1]
    if (found := find(times[rows], steps)) is None:
        return None
    everywhere = np.zeros(len(times))
    everywhere[rows] = found
    return everywhere


def _is_shuffled(steps: Floats) -> bool:
    return int(np.count_nonzero(steps < 0)) > max(1, _SHUFFLED * int(np.count_nonzero(steps)))


def _midnights(clock: Floats, steps: Floats) -> Floats | None:
    """A step back of up to an hour is a late row. Shuffled rows lie in one day, unless few times recur, as 0 and 12."""
    if _is_shuffled(steps) and len(np.unique(clock)) > 3:
        return None
    return np.cumsum(np.append(0, DAY * (steps < -HOUR)), dtype=np.float64)


def _summer_time(wall: Floats, steps: Floats) -> Floats | None:
    if _is_shuffled(steps) or not (steps > 0).any():
        return None
    hours, usual = wall // HOUR, np.median(steps[steps > 0])
    if usual == HOUR:
        starts = _doubled(steps)
    else:  # Back by an hour less a step, with a quarter to spare for missing rows.
        starts = 1 + np.flatnonzero((steps < 0) & (usual - steps > 0.75 * HOUR) & (hours[1:] == hours[:-1]))
    starts = starts[(hours[starts] % _WEEK >= _FIRST_HOUR) & (hours[starts] % _WEEK <= _LAST_HOUR)]
    if not len(starts):
        return None
    repeated = np.unique(hours[starts])
    n_ahead = len(repeated) - np.searchsorted(repeated, hours)
    # The second pass lasts from its start until the clock next shows another hour.
    stretch = np.cumsum(np.append(0, hours[1:] != hours[:-1]))
    latest_start = np.zeros(len(wall), np.intp)
    latest_start[starts] = starts
    latest_start = np.maximum.accumulate(latest_start)
    is_second = (latest_start > 0) & (stretch[latest_start] == stretch)
    return np.asarray(HOUR * (n_ahead - is_second), np.float64)


def _doubled(steps: Floats) -> Indices:
    """Hourly rows never step back. The middle of each run of one time that is twice as long as those beside it."""
    bounds = np.flatnonzero(np.concatenate([[1], steps, [1]]))
    lengths = np.diff(bounds)
    is_doubled = (lengths[1:-1] == 2 * lengths[:-2]) & (lengths[:-2] == lengths[2:])
    return np.compress(is_doubled, bounds[1:-2] + lengths[:-2])
