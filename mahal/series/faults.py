"""The faults that a baseline or a history holds, which must not be learnt as normal."""

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.series.charts import DRIFT, LONG
from mahal.series.frozen import MOST_FAULTS
from mahal.series.memory import wanders
from mahal.series.moving import interpolated, stretches, widened

# Faults are the smaller part.
MOST_FAULTY_SHARE = 0.5
# A cell is wild when it lies this many ranges beyond the range of nearly all the others, and a fill value at this many.
WILD_RANGES, FILL_RANGES = 3, 100
# A column is cut into this many blocks. One whose median lies this many median deviations out is displaced.
BLOCKS, DISPLACED = 64, 9
# In units of the span from the distances' 10th to their 60th percentile, which is 1.5 standard deviations: how far
# above the median a lasting fault lies, and a single row that is one.
LASTING, SINGLE = 3, 6


def wild_cells(columns: Floats, is_history: bool) -> Mask:
    """A history may have them in 1% of its rows. In a baseline, so many are the column's way, short of fill values."""
    ordered = np.sort(np.where(np.isinf(columns), np.nan, columns), axis=1)
    counts, each = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(columns))

    def beyond(n_spared: Floats, ranges: float) -> tuple[Mask, Floats]:
        spared = np.minimum(np.maximum(n_spared, MOST_FAULTS), counts // 10).astype(np.intp)
        low, high = ordered[each, spared, None], ordered[each, counts - 1 - spared, None]
        reach = ranges * (high - low) + 1e-6 * np.abs(high)
        return (columns < low - reach) | (columns > high + reach), high - low

    is_fill, spread = beyond(counts / 100, FILL_RANGES)
    return np.asarray(beyond(is_history * counts / 100, WILD_RANGES)[0] | is_fill & (spread > 0) | np.isinf(columns))


def displaced_rows(columns: Floats) -> Mask:
    """A first guess: the few stretches in which a column that is otherwise steady stands far off.

    With such a stretch the column would seem to wander, and the fault would pass.
    """
    p, n = columns.shape
    width = max(n // BLOCKS, 8)
    blocks = interpolated(columns)[:, : n // width * width].reshape(p, -1, width)
    medians = np.sort(blocks)[..., width // 2]
    sizes = np.abs(medians - np.median(medians, axis=1, keepdims=True))
    typical = np.maximum(np.median(sizes, axis=1), np.median(blocks.std(axis=2), axis=1) / width**0.5)
    is_far, is_displaced = sizes > DISPLACED * typical[:, None], np.zeros(n, bool)
    for at in np.flatnonzero(is_far.any(axis=1) & (typical > 0)).tolist():
        own = np.pad(np.repeat(widened(is_far[at], 1, 1), width), (0, n % width), "edge")
        if len(stretches(np.flatnonzero(own))[0]) <= 2 * MOST_FAULTS and not wanders(columns[at, ~own]):
            is_displaced |= own
    return _if_few(is_displaced)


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
    return _if_few(is_faulty)


def _if_few(is_faulty: Mask) -> Mask:
    return is_faulty if is_faulty.mean() < MOST_FAULTY_SHARE else np.zeros(len(is_faulty), bool)
