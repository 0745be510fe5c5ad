"""Find the faults in a baseline, so that they are not learnt as normal.

A fault stands out from the tail of all the rest. What happens often, or again and again at the same time, is none.
"""

import numpy as np

from mahal.arrays import Floats, Mask, shortest_intervals
from mahal.densities.forecast.autocorrelation import FEWEST_RETURNS, returns_to_mean
from mahal.densities.forecast.charts import DRIFT, LONG, SHORT
from mahal.densities.forecast.forecast import LAGS
from mahal.densities.forecast.frozen import MOST_FAULTS
from mahal.densities.forecast.moving import stretches, widened
from mahal.densities.forecast.routine import Calendar

# Faults take less than this share of the rows.
MOST_FAULTY_SHARE = 0.5
# Events are normal, as a pump's runs or its starts are, if there are more than this many of them, and they take this
# share of the rows: as spells, or as single rows.
FREQUENT_COUNT, FREQUENT_SPELLS, FREQUENT_ROWS = 12, 0.05, 0.002
# A cell is wild when it lies this many ranges beyond the range of nearly all the others, and a fill value at this many.
WILD_RANGES, FILL_RANGES = 3, 100
# Larger values cannot be squared and summed.
LARGEST = 1e130
# A column is cut into this many blocks. One is displaced at this many radii of the tightest half, or about
# 4 standard deviations.
BLOCKS, DISPLACED = 48, 6
# A spike lies this many upper quartiles of the steps from its neighbours' median, or about 6 standard deviations.
SPIKE = 3.5
# A work budget: the steps that show a column's noise.
MOST_STEPS = 10_000
# In units of the span from the distances' median to their 95th percentile: how far above the median a lasting fault
# lies, and a single row that is one. With a span that ignores the tail, cloudy days are a solar plant's faults.
LASTING, SINGLE = 3, 5
# That span is about 1.2 for Gaussian rows, and next to nothing for a counter.
LEAST_SPAN = 1


def wild_cells(columns: Floats, calendar: Calendar) -> Mask:
    """Mark the cells of (p, n) columns that lie far outside the range of all but a few of the others.

    Fill values may take 1% of the rows.
    """
    is_huge = np.abs(columns) > LARGEST
    ordered = np.where(is_huge, np.nan, columns)
    ordered.sort()
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    every_column = np.arange(len(columns))

    def outside_trimmed_range(n_to_trim: Floats | int, ranges: float) -> tuple[Mask, Floats]:
        n_trimmed = np.minimum(np.maximum(n_to_trim, MOST_FAULTS), counts // 10).astype(np.intp)
        low = ordered[every_column, n_trimmed, None]
        high = ordered[every_column, counts - 1 - n_trimmed, None]
        margin = ranges * (high - low) + 1e-6 * np.abs(high)
        return (columns < low - margin) | (columns > high + margin), high - low

    is_fill, trimmed_range = outside_trimmed_range(counts / 100, FILL_RANGES)
    is_wild, _ = outside_trimmed_range(MOST_FAULTS, WILD_RANGES)
    is_wild |= is_fill & (trimmed_range > 0)
    return np.asarray(list(map(calendar.without_routine, is_wild)) | is_huge)


def spikes(columns: Floats) -> Mask:
    """Mark the slots, (n,), in which one of the (p, n) columns, which have no gaps, leaps and soon comes back.

    The slots that are forecast from a spike go with it.
    """
    is_spike = np.zeros(columns.shape[1], bool)
    for column in columns:
        steps = np.abs(np.diff(column))
        least = SPIKE * np.quantile(steps[:MOST_STEPS], 0.75)
        if least and steps.max() > least:
            near = np.flatnonzero(widened(np.append(False, steps > least), before=1, after=SHORT - 1))
            around = column.take(near[:, None] + np.arange(1 - SHORT, SHORT), mode="clip")
            is_spike[near] |= np.abs(column[near] - np.median(around, axis=1)) > least
    return widened(is_spike, before=0, after=LAGS)


def displaced_rows(columns: Floats, filled: Floats) -> Mask:
    """Mark the slots, (n,), in which one of the (p, n) columns stands far off, though it is otherwise steady.

    `filled` are the same columns without gaps. With these rows a column would seem to wander, and they would pass.
    """
    n = columns.shape[1]
    is_far = np.zeros(columns.shape, bool)
    is_displaced = np.zeros(n, bool)
    for width in sorted([LONG, max(n // BLOCKS, SHORT)]):
        is_far |= _far_blocks(filled, width)
        found = is_displaced.copy()
        for at in np.flatnonzero(is_far.any(axis=1)).tolist():
            if returns_to_mean(columns[at, ~is_far[at]]) >= FEWEST_RETURNS:
                found |= _unless_frequent(is_far[at], FREQUENT_SPELLS)
        is_displaced |= _unless_most(found)
    return is_displaced


def _far_blocks(columns: Floats, width: int) -> Mask:
    """Mark in (p, n) columns the blocks whose medians lie far from the tightest half, and half a block around each."""
    p, n = columns.shape
    blocks = columns[:, : n // width * width].reshape(p, -1, width)
    medians = np.sort(blocks)[..., width // 2]
    centre, radius = shortest_intervals(medians, medians.shape[1] // 2 + 1)
    # The medians of a coarse sensor may all but agree, so the radius is at least that of its noise, were it Gaussian.
    mean_step = np.abs(np.diff(columns[:, :MOST_STEPS])).mean(axis=1, keepdims=True)
    noise_radius = 0.6 * mean_step / width**0.5
    is_far_block = (np.abs(medians - centre) > DISPLACED * np.maximum(radius, noise_radius)) & (radius > 0)
    # The slots after the last whole block go with it.
    is_far = np.pad(np.repeat(is_far_block, width, axis=1), [(0, 0), (0, n % width)], "edge")
    for at in np.flatnonzero(is_far.any(axis=1)).tolist():
        is_far[at] = widened(is_far[at], width // 2, width // 2)
    return is_far


def faulty_rows(distances: Floats, is_trusted: Mask, is_spike: Mask) -> Mask:
    """Mark the faults by the (n,) held-out distances.

    A lasting fault takes with it the rows in which it built up, and those whose drift it still affects.
    Far rows that are frequent are faults only if they are spikes, and no switch from one state to another.
    """
    median, high = np.quantile(distances[is_trusted], [0.5, 0.95])
    unit = max(high - median, LEAST_SPAN)
    is_high = distances > median + LASTING * unit
    n_high_nearby = np.convolve(is_high, np.ones(LONG), "same")
    is_lasting = widened(is_high & (n_high_nearby > LONG / 2), before=LONG, after=DRIFT - 1)
    is_far = distances > median + SINGLE * unit
    is_single = _unless_frequent(is_far & ~is_lasting, FREQUENT_ROWS) | (is_far & is_spike)
    return _unless_most(_unless_frequent(is_lasting, FREQUENT_SPELLS) | is_single)


def _unless_frequent(is_faulty: Mask, share: float) -> Mask:
    """Return the (n,) mask, or an empty one if its stretches are many and take more than this share of the rows."""
    firsts, _ = stretches(np.flatnonzero(is_faulty), SHORT)
    is_frequent = len(firsts) > FREQUENT_COUNT and is_faulty.mean() > share
    return np.zeros(len(is_faulty), bool) if is_frequent else is_faulty


def _unless_most(is_faulty: Mask) -> Mask:
    """Return the (n,) mask, or an empty one if it marks too many rows for them to be faults."""
    return is_faulty if is_faulty.mean() < MOST_FAULTY_SHARE else np.zeros(len(is_faulty), bool)
