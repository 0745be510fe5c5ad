"""The faults that a baseline or a history holds, which must not be learnt as normal."""

import numpy as np

from mahal.arrays import Floats, Mask, shortest_intervals
from mahal.densities.forecast.autocorrelation import FEWEST_RETURNS, returns
from mahal.densities.forecast.charts import DRIFT, LONG, SHORT
from mahal.densities.forecast.frozen import MOST_FAULTS
from mahal.densities.forecast.moving import interpolated, stretches, widened

# Faults are the smaller part.
MOST_FAULTY_SHARE = 0.5
# What takes this share of a history, in this many separate spells, is as usual there as rain is.
HABITUAL_SHARE, HABITUAL_COUNT = 0.05, 25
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
    """A history may have them in 1% of its rows. In a baseline, so many are the column's way, short of fill values."""
    is_huge = np.abs(columns) > LARGEST
    (ordered := np.where(is_huge, np.nan, columns)).sort()
    counts, each = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(columns))

    def beyond(n_spared: Floats, ranges: float) -> tuple[Mask, Floats]:
        spared = np.minimum(np.maximum(n_spared, MOST_FAULTS), counts // 10).astype(np.intp)
        low, high = ordered[each, spared, None], ordered[each, counts - 1 - spared, None]
        reach = ranges * (high - low) + 1e-6 * np.abs(high)
        return (columns < low - reach) | (columns > high + reach), high - low

    is_fill, spread = beyond(counts / 100, FILL_RANGES)
    return np.asarray(beyond(is_history * counts / 100, WILD_RANGES)[0] | is_fill & (spread > 0) | is_huge)


def displaced_rows(columns: Floats, is_history: bool) -> Mask:
    """A first guess: the stretches in which a column that is otherwise steady stands far off.

    With such stretches the column would seem to wander or be noisy, and the faults would pass.
    """
    n, whole = columns.shape[1], interpolated(columns)
    is_far, is_displaced = np.zeros(columns.shape, bool), np.zeros(n, bool)
    for width in (*((1, LONG) if is_history else ()), max(n // BLOCKS, SHORT)):
        is_far |= _far_blocks(whole, width)
        found = is_displaced.copy()
        for at in np.flatnonzero(is_far.any(axis=1)).tolist():
            is_rare = is_history or len(stretches(np.flatnonzero(is_far[at]))[0]) <= 2 * MOST_FAULTS
            if is_rare and returns(columns[at, ~is_far[at]]) >= FEWEST_RETURNS:
                found |= is_far[at]
        is_displaced |= _if_few(found)
    return is_displaced


def _far_blocks(columns: Floats, width: int) -> Mask:
    """(p, n): the blocks whose medians lie far from the tightest half of them, and half a block around each."""
    p, n = columns.shape
    medians = np.sort(columns[:, : n // width * width].reshape(p, -1, width))[..., width // 2]
    centre, radius = shortest_intervals(medians, medians.shape[1] // 2 + 1)
    # The medians of a coarse sensor may all but agree, so the radius is at least that of its noise, were it Gaussian.
    noise = 0.6 * np.abs(np.diff(columns[:, :10_000])).mean(axis=1, keepdims=True) / width**0.5
    is_far = (np.abs(medians - centre) > DISPLACED * np.maximum(radius, noise)) & (radius > 0)
    is_far = np.pad(np.repeat(is_far, width, axis=1), [(0, 0), (0, n % width)], "edge")
    for at in np.flatnonzero(is_far.any(axis=1)).tolist():
        is_far[at] = widened(is_far[at], width // 2, width // 2)
    return is_far


def faulty_rows(distances: Floats, is_trusted: Mask, is_history: bool) -> Mask:
    """From held-out distances: lasting faults with their beginnings and echoes, and in a history single rows too."""
    low, median, high = np.quantile(distances[is_trusted], [0.1, 0.5, 0.6])
    is_high = distances > median + LASTING * (high - low)
    lasting = np.flatnonzero(is_high & (np.convolve(is_high, np.ones(LONG), "same") > LONG / 2))
    firsts, lasts = (lasting[each] for each in stretches(lasting, 2 * LONG))
    is_faulty = np.zeros(len(distances), bool)
    for at in np.argsort(firsts - lasts, kind="stable")[: None if is_history else MOST_FAULTS].tolist():
        is_faulty[max(firsts[at] - LONG, 0) : lasts[at] + DRIFT] = True
    if is_history:
        is_faulty |= distances > median + SINGLE * (high - low)
        if is_faulty.mean() > HABITUAL_SHARE and len(stretches(np.flatnonzero(is_faulty), LONG)[0]) > HABITUAL_COUNT:
            return faulty_rows(distances, is_trusted, False)
    return _if_few(is_faulty)


def _if_few(is_faulty: Mask) -> Mask:
    return is_faulty if is_faulty.mean() < MOST_FAULTY_SHARE else np.zeros(len(is_faulty), bool)
