"""Find the faults in a baseline or a history, so that they are not learnt as normal.

A baseline is meant to be normal, and may have a few faults. A history is searched for any number of them.
"""

import numpy as np

from mahal.arrays import Floats, Mask, shortest_intervals
from mahal.densities.forecast.autocorrelation import FEWEST_RETURNS, returns_to_mean
from mahal.densities.forecast.charts import DRIFT, LONG, SHORT
from mahal.densities.forecast.frozen import MOST_FAULTS
from mahal.densities.forecast.moving import interpolated, stretches, widened

# Faults take less than this share of the rows.
MOST_FAULTY_SHARE = 0.5
# Events that take this share of a history, in this many separate stretches, are frequent enough to count as normal.
FREQUENT_SHARE, FREQUENT_COUNT = 0.05, 25
# A cell is wild when it lies this many ranges beyond the range of nearly all the others, and a fill value at this many.
WILD_RANGES, FILL_RANGES = 3, 100
# Larger values cannot be squared and summed.
LARGEST = 1e130
# A column is cut into this many blocks. One is displaced at this many radii of the tightest half, or about
# 4 standard deviations.
BLOCKS, DISPLACED = 48, 6
# In units of the span from the distances' 10th to their 60th percentile, which is 1.5 standard deviations: how far
# above the median a lasting fault lies, and a single row that is one.
LASTING, SINGLE = 3, 5


def wild_cells(columns: Floats, is_history: bool) -> Mask:
    """Mark the cells of (p, n) columns that lie far outside the range of nearly all the others.

    A history may have them in 1% of its rows. In a baseline, so many count as normal unless they are fill values.
    """
    is_huge = np.abs(columns) > LARGEST
    ordered = np.where(is_huge, np.nan, columns)
    ordered.sort()
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    every_column = np.arange(len(columns))

    def outside_trimmed_range(n_to_trim: Floats, ranges: float) -> tuple[Mask, Floats]:
        n_trimmed = np.minimum(np.maximum(n_to_trim, MOST_FAULTS), counts // 10).astype(np.intp)
        low = ordered[every_column, n_trimmed, None]
        high = ordered[every_column, counts - 1 - n_trimmed, None]
        margin = ranges * (high - low) + 1e-6 * np.abs(high)
        return (columns < low - margin) | (columns > high + margin), high - low

    one_percent = counts / 100
    is_fill, trimmed_range = outside_trimmed_range(one_percent, FILL_RANGES)
    is_wild, _ = outside_trimmed_range(one_percent if is_history else np.zeros(len(columns)), WILD_RANGES)
    return np.asarray(is_wild | (is_fill & (trimmed_range > 0)) | is_huge)


def displaced_rows(columns: Floats, is_history: bool) -> Mask:
    """Mark the slots, (n,), in which one of the (p, n) columns stands far off, though it is otherwise steady.

    This is the first guess at the faults. With them the column would seem to wander or be noisy, and they would pass.
    """
    n = columns.shape[1]
    filled = interpolated(columns)
    block_width = max(n // BLOCKS, SHORT)
    widths = (1, LONG, block_width) if is_history else (block_width,)
    is_far = np.zeros(columns.shape, bool)
    is_displaced = np.zeros(n, bool)
    for width in widths:
        is_far |= _far_blocks(filled, width)
        found = is_displaced.copy()
        for at in np.flatnonzero(is_far.any(axis=1)).tolist():
            is_rare = is_history or _count_stretches(is_far[at]) <= 2 * MOST_FAULTS
            if is_rare and returns_to_mean(columns[at, ~is_far[at]]) >= FEWEST_RETURNS:
                found |= is_far[at]
        is_displaced |= _cleared_if_most(found)
    return is_displaced


def _far_blocks(columns: Floats, width: int) -> Mask:
    """Mark in (p, n) columns the blocks whose medians lie far from the tightest half, and half a block around each."""
    p, n = columns.shape
    blocks = columns[:, : n // width * width].reshape(p, -1, width)
    medians = np.sort(blocks)[..., width // 2]
    centre, radius = shortest_intervals(medians, medians.shape[1] // 2 + 1)
    # The medians of a coarse sensor may all but agree, so the radius is at least that of its noise, were it Gaussian.
    mean_step = np.abs(np.diff(columns[:, :10_000])).mean(axis=1, keepdims=True)
    noise_radius = 0.6 * mean_step / width**0.5
    is_far_block = (np.abs(medians - centre) > DISPLACED * np.maximum(radius, noise_radius)) & (radius > 0)
    # The slots after the last whole block go with it.
    is_far = np.pad(np.repeat(is_far_block, width, axis=1), [(0, 0), (0, n % width)], "edge")
    for at in np.flatnonzero(is_far.any(axis=1)).tolist():
        is_far[at] = widened(is_far[at], width // 2, width // 2)
    return is_far


def faulty_rows(distances: Floats, is_trusted: Mask, is_history: bool) -> Mask:
    """Mark the faults by the (n,) held-out distances.

    A lasting fault takes with it the rows in which it built up, and those whose drift it still affects.
    In a history, single rows may be faults too.
    """
    low, median, high = np.quantile(distances[is_trusted], [0.1, 0.5, 0.6])
    unit = high - low
    is_high = distances > median + LASTING * unit
    n_high_nearby = np.convolve(is_high, np.ones(LONG), "same")
    lasting = np.flatnonzero(is_high & (n_high_nearby > LONG / 2))
    firsts, lasts = (lasting[each] for each in stretches(lasting, 2 * LONG))
    longest_first = np.argsort(firsts - lasts, kind="stable").tolist()
    is_faulty = np.zeros(len(distances), bool)
    for at in longest_first if is_history else longest_first[:MOST_FAULTS]:
        is_faulty[max(firsts[at] - LONG, 0) : lasts[at] + DRIFT] = True
    if is_history:
        is_faulty |= distances > median + SINGLE * unit
        if is_faulty.mean() > FREQUENT_SHARE and _count_stretches(is_faulty, LONG) > FREQUENT_COUNT:
            return faulty_rows(distances, is_trusted, is_history=False)
    return _cleared_if_most(is_faulty)


def _count_stretches(is_set: Mask, most_apart: int = 1) -> int:
    firsts, _ = stretches(np.flatnonzero(is_set), most_apart)
    return len(firsts)


def _cleared_if_most(is_faulty: Mask) -> Mask:
    """Return the mask, or an empty one if it marks too many rows for them to be faults."""
    return is_faulty if is_faulty.mean() < MOST_FAULTY_SHARE else np.zeros(len(is_faulty), bool)
