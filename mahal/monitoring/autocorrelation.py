"""Telling the rows of a process with memory from independent rows, which may be sorted."""

import numpy as np

from mahal.arrays import Floats, Indices, evenly_spaced
from mahal.covariance.gaussian import Gaussian

FEWEST_ROWS = 50
# A work budget.
MOST_PAIRS = 1000
# A correlation of 0.15 makes a batch's mean vary a third more. Below that, the test for independent rows will do.
WEAKEST = 0.15
# Rows this far apart are compared with neighbours. It is short, so that few such pairs span two classes.
LAG = 4
# In standard errors: the `_growth` that no column of a wide table has by chance.
SURE = 4.5
# A column that steps one way more often than this is the key of a sort, and no setting that was changed.
MOST_STEPS = 10
# Slow cycles and trends under noise show in the means of blocks.
# With fewer than 100, ten sorted classes would pass for one.
BLOCKS = 100, 200, 400, 800, 1600


def autocorrelation(rows: Floats, gaussian: Gaussian) -> float:
    """The largest correlation of a column with its previous row, or 0 if the rows are independent or only sorted."""
    if len(rows) < FEWEST_ROWS:
        return 0
    step = -(-len(rows) // MOST_PAIRS)
    pairs = (np.array([rows[:-1:step], rows[1::step]]) - gaussian.mean) / gaussian.scale
    earlier, later = pairs.clip(-3, 3)  # Outliers would hide it.
    n, ones = len(earlier), np.ones(len(earlier))
    earlier -= ones @ earlier / n
    later -= ones @ later / n
    correlations = ones @ (earlier * later) / (np.sqrt((ones @ earlier**2) * (ones @ later**2)) + 1e-9)
    columns = np.flatnonzero(correlations > max(WEAKEST, 4 / n**0.5))
    return float(correlations[columns].max()) if len(columns) and _wanders(rows, columns) else 0


def _wanders(rows: Floats, columns: Indices) -> bool:
    """Sorted neighbours are alike too, but only in a process are they more alike than rows a little apart."""
    starts = evenly_spaced(len(rows) - LAG, 2 * MOST_PAIRS)
    first, second, far = (rows[starts + lag][:, columns] for lag in (0, 1, LAG))
    rises, falls = (second > first).sum(axis=0), (second < first).sum(axis=0)
    is_free = np.minimum(rises, falls) > 0.1 * (rises + falls)  # Not a key of the sort, which seldom turns back.
    if not is_free.any():
        return False
    growth, error = _growth(first, second, far)[is_free], len(starts) ** -0.5
    if growth.mean() > max(0.06, 2.5 * error) or growth.max() > max(WEAKEST, SURE * error):
        return True
    if (~is_free & (rises + falls > MOST_STEPS)).any():  # Any column that depends on such a key changes smoothly.
        return False
    return any(_is_smooth(rows, columns[is_free], n_blocks) for n_blocks in BLOCKS if 2 * n_blocks <= len(rows))


def _is_smooth(rows: Floats, columns: Indices, n_blocks: int) -> bool:
    """Whether the means of blocks of rows change smoothly, and not by the steps of sorted classes."""
    size = len(rows) // n_blocks
    some = size * np.arange(n_blocks)[:, None] + evenly_spaced(size, 10 * MOST_PAIRS // n_blocks)
    means = rows[some][..., columns].mean(axis=1)
    return bool((_growth(means[:-LAG], means[1 : 1 - LAG], means[LAG:]) > SURE / n_blocks**0.5).any())


def _growth(first: Floats, second: Floats, far: Floats) -> Floats:
    """How much more often the far row differs more from the first than the second does, than the reverse."""
    return np.asarray(np.sign(np.abs(far - first) - np.abs(second - first)).mean(axis=0))
