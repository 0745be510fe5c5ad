"""Tell from the rows' order when a clock shows the same time twice: on the next day, or when it is put back."""

from collections.abc import Callable

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.tables.times.values import DAY, HOUR

# Clocks are put back between 23:00 on a Saturday and 04:00 on the Sunday. The hours of a week count from the start of
# Thursday, as 1970 began on one.
_WEEK = 7 * 24
_FIRST_HOUR = 2 * 24 + 23
_LAST_HOUR = 3 * 24 + 3
# Half of the steps of shuffled rows go back.
_SHUFFLED_SHARE = 1 / 3


def days_passed(clock: Floats, after: float | None) -> Floats:
    """Return the seconds to add to times of day, of shape (rows,), for the midnights that have passed.

    The earliest time is placed within half a day of `after`.
    """
    added = _oldest_first(_midnights, clock)
    if added is None:
        added = np.zeros(len(clock))
    elif added.any():
        added -= added.min()
    if after is None:
        return added
    present = (clock + added)[~np.isnan(clock)]
    if len(present):
        added += DAY * np.rint((after - present.min()) / DAY)
    return added


def summer_time(wall: Floats) -> Floats | None:
    """Return the seconds to take off wall-clock times, of shape (rows,), or None if no hour is repeated.

    The latest rows keep their times, so that later batches follow on.
    """
    return _oldest_first(_summer_time, wall) if len(wall) > 2 else None


def _oldest_first(find: Callable[[Floats, Floats], Floats | None], times: Floats) -> Floats | None:
    """Apply `find` to the times that are there and their steps, turned round if the file has the newest first."""
    if (times[1:] > times[:-1]).all():
        return None
    rows = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[rows])
    if np.count_nonzero(steps < 0) > max(1, int(np.count_nonzero(steps > 0))):
        rows, steps = rows[::-1], -steps[::-1]
    found = find(times[rows], steps)
    if found is None:
        return None
    everywhere = np.zeros(len(times))
    everywhere[rows] = found
    return everywhere


def _is_shuffled(steps: Floats) -> bool:
    return int(np.count_nonzero(steps < 0)) > max(1, _SHUFFLED_SHARE * int(np.count_nonzero(steps)))


def _midnights(clock: Floats, steps: Floats) -> Floats | None:
    """Return the seconds of the days that have passed before each row, or None if the rows are shuffled.

    A step back of up to an hour is a late row. Shuffled rows lie in one day, unless few times recur, as 0 and 12 do.
    """
    if _is_shuffled(steps) and len(np.unique(clock)) > 3:
        return None
    return np.cumsum(np.append(0, DAY * (steps < -HOUR)), dtype=np.float64)


def _summer_time(wall: Floats, steps: Floats) -> Floats | None:
    """Return an hour's seconds for each time that the clock is yet to be put back, for rows in time order."""
    if _is_shuffled(steps) or not (steps > 0).any():
        return None
    hours = wall // HOUR
    usual_step = np.median(steps[steps > 0])
    # Find the rows at which the second pass through an hour starts.
    if usual_step == HOUR:
        starts = _doubled(steps)
    else:  # Back by an hour less a step, with a quarter to spare for missing rows.
        starts = 1 + np.flatnonzero((steps < 0) & (usual_step - steps > 0.75 * HOUR) & (hours[1:] == hours[:-1]))
    hour_of_week = hours[starts] % _WEEK
    starts = starts[(hour_of_week >= _FIRST_HOUR) & (hour_of_week <= _LAST_HOUR)]
    if not len(starts):
        return None
    repeated = np.unique(hours[starts])
    n_repeats_ahead = len(repeated) - np.searchsorted(repeated, hours)
    # The second pass lasts from its start until the clock next shows another hour.
    stretch = np.cumsum(np.append(0, hours[1:] != hours[:-1]))
    latest_start = np.zeros(len(wall), np.intp)
    latest_start[starts] = starts
    latest_start = np.maximum.accumulate(latest_start)
    is_second_pass = (latest_start > 0) & (stretch[latest_start] == stretch)
    return np.asarray(HOUR * (n_repeats_ahead - is_second_pass), np.float64)


def _doubled(steps: Floats) -> Indices:
    """Return the middle row of each run of equal times that is twice as long as the runs beside it.

    That is how a repeated hour shows in hourly rows, which never step back.
    """
    bounds = np.flatnonzero(np.concatenate([[1], steps, [1]]))
    lengths = np.diff(bounds)
    before, own, after = lengths[:-2], lengths[1:-1], lengths[2:]
    is_doubled = (own == 2 * before) & (before == after)
    return np.compress(is_doubled, bounds[1:-2] + before)
