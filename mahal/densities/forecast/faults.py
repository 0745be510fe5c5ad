"""Find the faults in a baseline, so that they are not learnt as normal.

A fault stands out from the tail of all the rest. What happens often, or again and again at the same time, is none.
"""

import numpy as np

from mahal.arrays import Floats, Mask, shortest_intervals
from mahal.densities.forecast.autocorrelation import FEWEST_RETURNS, returns_to_mean
from mahal.densities.forecast.charts import DRIFT, LONG, SHORT
from mahal.densities.forecast.forecast import LAGS
from mahal.densities.forecast.frozen import MOST_FAULTS
from mahal.densities.forecast.moving import interpolated, stretches, widened
from mahal.densities.forecast.routine import Calendar

# Faults take less than this share of the rows.
MOST_FAULTY_SHARE = 0.5
# Events are normal, as a pump's runs or its starts are, if there are more than this many of them, and they take this
# share of the rows: as spells, or as single rows. Spells in which several columns move together need be no more than
# MOST_FAULTS, as that is what a state of the machine looks like.
FREQUENT_COUNT, FREQUENT_SPELLS, FREQUENT_ROWS = 12, 0.04, 0.002
# A cell is wild when it lies this many ranges beyond the range of nearly all the others, and a fill value at this many.
WILD_RANGES, FILL_RANGES = 3, 100
# Larger values cannot be squared and summed.
LARGEST = 1e130
# A column is cut into this many blocks. One is displaced at this many radii of the tightest half, or about
# 4 standard deviations.
BLOCKS, DISPLACED = 48, 6
# A block is noisy if its median step is this many times the usual one. Less is seldom far enough to be a fault.
NOISY = 3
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


def suspect_rows(columns: Floats) -> Mask:
    """Mark the slots, (n,), that the (p, n) columns alone show as faults. A fit with them would hide them."""
    filled = interpolated(columns)
    is_suspect = _spikes(filled) | _displaced_rows(columns, filled)
    with_noisy = is_suspect | _noisy_rows(filled)
    return with_noisy if with_noisy.mean() < MOST_FAULTY_SHARE else is_suspect


def _spikes(columns: Floats) -> Mask:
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


def _displaced_rows(columns: Floats, filled: Floats) -> Mask:
    """Mark the slots, (n,), in which one of the (p, n) columns stands far off, though it is otherwise steady.

    `filled` are the same columns without gaps. With these rows a column would seem to wander, and they would pass.
    """
    n = columns.shape[1]
    widths = sorted({SHORT, LONG, max(n // BLOCKS, SHORT)})
    is_far = np.zeros(columns.shape, bool)
    is_displaced = np.zeros(n, bool)
    for width in widths:
        is_far |= _far_blocks(filled, width)
        is_together = np.count_nonzero(is_far, axis=0) > 1
        is_state = widened(is_together, width, width) & _is_frequent(is_together, FREQUENT_SPELLS, MOST_FAULTS)
        found = is_displaced.copy()
        for at in np.flatnonzero(is_far.any(axis=1)).tolist():
            is_near = widened(is_far[at], width // 2, width // 2)
            is_rare = not _is_frequent(is_far[at], FREQUENT_SPELLS)
            if is_rare and returns_to_mean(columns[at, ~is_near]) >= FEWEST_RETURNS:
                found |= is_near
        is_displaced = (is_displaced | _unless_most(found)) & ~is_state
    return is_displaced


def _noisy_rows(columns: Floats) -> Mask:
    """Mark the slots, (n,), of the few long spells in which one of the (p, n) columns, with no gaps, is far noisier.

    With these rows the tail of the distances would seem normal.
    """
    p, n = columns.shape
    width = max(n // BLOCKS, LONG)
    steps = np.abs(np.diff(columns[:, : n // width * width].reshape(p, -1, width)[..., : MOST_STEPS // BLOCKS]))
    sizes = np.sort(steps)[..., steps.shape[2] // 2]
    usual = np.median(sizes, axis=1, keepdims=True)
    is_noisy = ((sizes > NOISY * usual) & (usual > 0)).any(axis=0)
    is_rare = len(stretches(np.flatnonzero(is_noisy))[0]) <= MOST_FAULTS
    return widened(np.pad(np.repeat(is_noisy & is_rare, width), (0, n % width), "edge"), width // 2, width // 2)


def _far_blocks(columns: Floats, width: int) -> Mask:
    """Mark in (p, n) columns the blocks whose medians lie far from the tightest half."""
    p, n = columns.shape
    blocks = columns[:, : n // width * width].reshape(p, -1, width)
    medians = np.sort(blocks)[..., width // 2]
    centre, radius = shortest_intervals(medians, medians.shape[1] // 2 + 1)
    # The medians of a coarse sensor may all but agree, so the radius is at least that of its noise, were it Gaussian.
    mean_step = np.abs(np.diff(columns[:, :MOST_STEPS])).mean(axis=1, keepdims=True)
    noise_radius = 0.6 * mean_step / width**0.5
    is_far_block = (np.abs(medians - centre) > DISPLACED * np.maximum(radius, noise_radius)) & (radius > 0)
    # The slots after the last whole block go with it.
    return np.pad(np.repeat(is_far_block, width, axis=1), [(0, 0), (0, n % width)], "edge")


def faulty_rows(distances: Floats, is_trusted: Mask, is_suspect: Mask) -> Mask:
    """Mark the faults by the (n,) held-out distances.

    A lasting fault takes with it the rows in which it built up, and those whose drift it still affects.
    Far rows that are frequent are faults only where `is_suspect` marks a spike or a displacement. The others switch
    from one state to another.
    """
    median, high = np.quantile(distances[is_trusted], [0.5, 0.95])
    unit = max(high - median, LEAST_SPAN)
    is_high = distances > median + LASTING * unit
    n_high_nearby = np.convolve(is_high, np.ones(LONG), "same")
    is_lasting = is_high & (n_high_nearby > LONG / 2)
    if _is_frequent(is_lasting, FREQUENT_SPELLS):
        is_lasting &= is_suspect
    is_lasting = widened(is_lasting, before=LONG, after=DRIFT - 1)
    is_far = distances > median + SINGLE * unit
    if _is_frequent(is_far & ~is_lasting, FREQUENT_ROWS):
        is_far &= is_suspect
    return _unless_most(is_lasting | widened(is_far, before=0, after=LAGS))


def _is_frequent(is_event: Mask, share: float, count: int = FREQUENT_COUNT) -> bool:
    """Tell whether an (n,) mask has more than `count` stretches, which take more than this share of the rows."""
    firsts, _ = stretches(np.flatnonzero(is_event), LONG)
    return bool(len(firsts) > count and is_event.mean() > share)


def _unless_most(is_faulty: Mask) -> Mask:
    """Return the (n,) mask, or an empty one if it marks too many rows for them to be faults."""
    return is_faulty if is_faulty.mean() < MOST_FAULTY_SHARE else np.zeros(len(is_faulty), bool)
