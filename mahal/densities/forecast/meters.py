"""Find the meters among a series' columns, and turn their readings into increments.

A meter adds up what was used, so its level says nothing, and it does not fall. A run is a stretch of equal readings.
"""

import numpy as np

from mahal.arrays import Floats
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.faults import FREQUENT_ROWS
from mahal.densities.forecast.frozen import FEWEST_RUNS, MOST_FAULTS
from mahal.densities.forecast.routine import Calendar
from mahal.densities.forecast.timeline import PAST

# A meter falls, by a glitch or a reset, less often than this for each rise. A noisy trend falls far more often.
MOST_FALLS = 0.05
# The latest runs, which tell a fall from the return after a spike.
KEPT_RUNS = 4
# What is known of a meter that has sent nothing: the values of those runs, and the empty slots since.
NO_PAST = np.full(KEPT_RUNS + 1, np.nan)


@np.errstate(over="ignore", invalid="ignore")
def find_meters(readings: Floats, calendar: Calendar) -> dict[int, float]:
    """Return the highest usual increment of each meter among (p, n) readings, by its position."""
    meters = {}
    for at, column in enumerate(readings):
        steps = np.diff(column, prepend=np.nan)
        n_rises = np.count_nonzero(steps > 0)
        if n_rises < FEWEST_RUNS or np.count_nonzero(steps < 0) >= MOST_FALLS * n_rises:
            continue
        increments = column - bases_of(column, NO_PAST, np.inf)[0]
        rises = np.sort(increments[np.isfinite(increments) & (increments >= 0)])
        has_enough = len(rises) > max(np.count_nonzero(~np.isnan(column)) / 2, FEWEST_RUNS)
        # A counter of the rows has no increments to speak of.
        if has_enough and not np.allclose(rises, rises[0], atol=0) and not _is_sawtooth(column, steps, calendar):
            meters[at] = float(rises[-1 - MOST_FAULTS])
    return meters


def _is_sawtooth(column: Floats, steps: Floats, calendar: Calendar) -> bool:
    """Tell whether an (n,) column is reset often, or as a routine. Its level then follows a pattern of its own."""
    later = np.append(column[LONG:], np.full(LONG, np.nan))
    is_reset = (steps < 0) & (later < column - steps)
    is_frequent = np.count_nonzero(is_reset) > max(MOST_FAULTS, FREQUENT_ROWS * len(column))
    return bool(is_frequent or calendar.routine_in(is_reset).any())


@np.errstate(over="ignore", invalid="ignore")
def bases_of(column: Floats, past: Floats, highest: float) -> tuple[Floats, Floats]:
    """Return the (n,) values that a meter's (n,) readings count from, and its past after them.

    A reading counts from the one before it, but a fall counts from above for as long as the meter stays down. An
    increment that undoes a glitch has no base, NaN. Nor has one over a gap, unless it is more than the `highest`
    usual one in each slot.
    """
    last_runs, n_empty = past[:KEPT_RUNS], past[KEPT_RUNS]
    present = np.flatnonzero(~np.isnan(column))
    values = column[present]
    earlier = np.append(last_runs[-1], values)[:-1]
    begins_run = values != earlier
    runs = np.append(last_runs, values[begins_run])
    own_run = KEPT_RUNS - 1 + begins_run.cumsum()
    previous, second, third = (runs[own_run - back] for back in range(1, KEPT_RUNS))

    follows_spike = (second <= values) & ~(second < third)
    is_down = (values < previous) & ~follows_spike
    undoes_glitch = begins_run & ((values < previous) | (previous < second))
    slots = np.append(-1 - n_empty, present)
    gaps = np.diff(slots) - 1
    unseen = gaps * highest
    # A longer gap than the past that is kept has no known length.
    is_too_much = (gaps < PAST) & (values > earlier + unseen + highest)
    cases = [is_down, undoes_glitch, gaps == 0, is_too_much]
    bases = np.full(len(column), np.nan)
    bases[present] = np.select(cases, [previous, np.nan, earlier, earlier + unseen], np.nan)
    return bases, np.append(runs[-KEPT_RUNS:], len(column) - 1 - slots[-1])
