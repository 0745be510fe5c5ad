"""Find the meters among a series' columns, and turn their readings into increments.

A meter adds up what was used, so its level says nothing, and it does not fall. A run is a stretch of equal readings.
"""

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.densities.forecast.frozen import FEWEST_RUNS

# A meter falls, by a glitch, less often than this for each rise. A noisy trend falls far more often.
MOST_FALLS = 0.05
# Nor does it lie below its reading of a twentieth of the baseline ago in this share of the rows, as a sawtooth does.
LAG_SHARE, MOST_SETBACKS = 0.05, 0.15
# The latest runs, which tell a fall from the return after a spike.
KEPT_RUNS = 4


@np.errstate(over="ignore", invalid="ignore")
def find_meters(readings: Floats) -> Indices:
    """Return the positions of the meters among (p, n) readings."""
    steps = np.diff(readings)
    n_rises = np.count_nonzero(steps > 0, axis=1)
    n_falls = np.count_nonzero(steps < 0, axis=1)
    rising = np.flatnonzero((n_rises >= FEWEST_RUNS) & (n_falls < MOST_FALLS * n_rises))
    return np.array([at for at in rising.tolist() if _is_meter(readings[at], steps[at])], np.intp)


def _is_meter(column: Floats, steps: Floats) -> bool:
    """Tell whether an (n,) column that seldom falls keeps its gains, and has increments that can be judged."""
    values, increments = column[~np.isnan(column)], steps[np.isfinite(steps)]
    lag = max(int(LAG_SHARE * len(values)), 1)
    keeps_gains = np.mean(values[lag:] < values[:-lag]) < MOST_SETBACKS
    is_counter = np.allclose(increments, increments[0], atol=0)
    return bool(keeps_gains and not is_counter and len(increments) > len(values) / 2)


def bases_of(column: Floats, last_reading: float, last_runs: Floats) -> tuple[Floats, Floats]:
    """Return the (n,) values that a meter's (n,) readings count from, and the values of its KEPT_RUNS latest runs.

    `last_reading` is that of the slot before, and `last_runs` are the runs up to there. A reading counts from the one
    before it, but a fall counts from above for as long as the meter stays down. An increment has no base, NaN, if it
    spans a gap or undoes a glitch.
    """
    present = np.flatnonzero(~np.isnan(column))
    values = column[present]
    begins_run = values != np.append(last_runs[-1], values)[:-1]
    runs = np.append(last_runs, values[begins_run])
    own_run = KEPT_RUNS - 1 + begins_run.cumsum()
    previous, second, third = (runs[own_run - back] for back in range(1, KEPT_RUNS))

    follows_spike = (second <= values) & ~(second < third)
    is_down = (values < previous) & ~follows_spike
    undoes_glitch = begins_run & ((values < previous) | (previous < second))
    earlier = np.append(last_reading, column)[present]
    bases = np.full(len(column), np.nan)
    bases[present] = np.select([is_down, undoes_glitch], [previous, np.nan], earlier)
    return bases, runs[-KEPT_RUNS:]
