"""Tell the rows of an autocorrelated process from independent rows, which may be sorted."""

import numpy as np

from mahal.arrays import Floats, Indices, evenly_spaced
from mahal.covariance.gaussian import Gaussian

FEWEST_ROWS = 50
# A work budget.
MOST_PAIRS = 1000
# A correlation of 0.15 makes a batch's mean vary a third more. Below that, the test for independent rows will do.
LEAST_CORRELATION = 0.15
# Rows this far apart are compared with neighbours. It is short, so that few such pairs span two classes.
LAG = 4
# In standard errors: the `_growth` that no column of a wide table has by chance.
SIGNIFICANT_GROWTH = 4.5
# A column that steps one way more often than this is the key of a sort, and no setting that was changed.
MOST_STEPS = 10
# Slow cycles under noise show in the means of blocks.
# With fewer than 100, ten sorted classes would pass for one.
BLOCKS = 100, 200, 400, 800, 1600


def autocorrelations(rows: Floats, gaussian: Gaussian) -> Floats:
    """Return the (p,) lag-1 correlations of the columns of (n, p) rows, or zeros if they are independent or sorted."""
    if len(rows) < FEWEST_ROWS:
        return np.zeros(rows.shape[1])
    step = -(-len(rows) // MOST_PAIRS)
    pairs = (np.array([rows[:-1:step], rows[1::step]]) - gaussian.mean) / gaussian.scale
    earlier, later = pairs.clip(-3, 3)  # Outliers would hide it.
    n = len(earlier)
    ones = np.ones(len(earlier))
    earlier -= ones @ earlier / n
    later -= ones @ later / n
    correlations = ones @ (earlier * later) / (np.sqrt((ones @ earlier**2) * (ones @ later**2)) + 1e-9)
    columns = np.flatnonzero(correlations > max(LEAST_CORRELATION, 4 / n**0.5))
    return np.asarray(correlations * bool(len(columns) and _is_process(rows, columns)))


def _is_process(rows: Floats, columns: Indices) -> bool:
    """Return whether the given columns move like a process in time.

    Sorted neighbours are alike too, but only in a process are they more alike than rows a little apart.
    """
    starts = evenly_spaced(len(rows) - LAG, 2 * MOST_PAIRS)
    first, second, far = (rows[starts + lag][:, columns] for lag in (0, 1, LAG))
    rises, falls = (second > first).sum(axis=0), (second < first).sum(axis=0)
    is_free = np.minimum(rises, falls) > 0.1 * (rises + falls)  # Not a key of the sort, which seldom turns back.
    has_key = (~is_free & (rises + falls > MOST_STEPS)).any()
    # A column that depends on a key goes one way on the whole, even if the key is no feature.
    block_steps = np.diff(_block_means(rows, columns, 10), axis=0)
    is_trend = np.abs(np.sign(block_steps).mean(axis=0)) == 1
    if has_key:
        is_free &= ~is_trend
    if not is_free.any():
        return False
    growth = _growth(first, second, far)[is_free]
    error = len(starts) ** -0.5
    if growth.mean() > max(0.06, 2.5 * error) or growth.max() > max(LEAST_CORRELATION, SIGNIFICANT_GROWTH * error):
        return True
    turning = columns[is_free & ~is_trend]
    return not has_key and any(_is_smooth(_block_means(rows, turning, n)) for n in BLOCKS if 2 * n <= len(rows))


def _block_means(rows: Floats, columns: Indices, n_blocks: int) -> Floats:
    """Return the means of the given columns in `n_blocks` consecutive blocks, each from a sample of its rows."""
    size = len(rows) // n_blocks
    some = size * np.arange(n_blocks)[:, None] + evenly_spaced(size, 10 * MOST_PAIRS // n_blocks)
    return np.asarray(rows[some][..., columns].mean(axis=1))


def _is_smooth(means: Floats) -> bool:
    """Return whether any column of block means changes gradually, and not by the steps of sorted classes."""
    return bool((_growth(means[:-LAG], means[1 : 1 - LAG], means[LAG:]) > SIGNIFICANT_GROWTH / len(means) ** 0.5).any())


def _growth(first: Floats, second: Floats, far: Floats) -> Floats:
    """Return, for each column, a sign statistic from −1 to 1 for whether differences grow with the lag.

    It is the share of rows in which `far` differs more from `first` than `second` does, less the share of the reverse.
    """
    return np.asarray(np.sign(np.abs(far - first) - np.abs(second - first)).mean(axis=0))
