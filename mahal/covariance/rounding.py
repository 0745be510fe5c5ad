"""Estimate how much values were rounded when they were recorded or saved."""

import numpy as np

from mahal.arrays import EPSILON, Floats, Indices

# One unit in the last place of a single-precision number, relative to its size.
SINGLE_EPSILON = 1.2e-7
# A cap on that allowance. Without it, a constant of 1e9 could change by 100 unnoticed.
MOST_CONSTANT_ROUNDING = 1e-4
# A column with fewer values is a flag, a code or a rating, and has no shape to speak of.
FEWEST_LEVELS = 10
# A value that this share of the rows have could make a mode by itself.
COMMON_SHARE = 0.05
# The decimal places that a cell may have been rounded to, finest first.
_STEPS = 10.0 ** np.arange(-9, 1)


def rounding_of_constants(constants: Floats) -> Floats:
    """Return how far a value may lie from each constant and still be that constant, saved in single precision."""
    size = np.abs(constants)
    single = np.minimum(SINGLE_EPSILON * size, MOST_CONSTANT_ROUNDING)
    # The rounding of a constant under 1e-250 would underflow, so it gets that of zero.
    return np.where(size < 1e-250, 1e-14, np.maximum(single, 16 * EPSILON * size))


@np.errstate(over="ignore", invalid="ignore")
def rounding_of_cells(cells: Floats, noise: Floats) -> Floats:
    """Return the largest rounding error of each of the (p, n) cells, which are known to within `noise`.

    It is half a unit of the row's last decimal place, or of single precision if the cell fits that and it is coarser.
    """
    step = np.zeros(cells.shape[1])
    for coarser in _STEPS:
        remainders = np.abs(cells - np.round(cells / coarser) * coarser)
        step[(remainders <= noise).all(axis=0)] = coarser
    singles = cells.astype(np.float32)
    is_single = np.abs(cells - singles) <= noise
    single_step = np.abs(np.spacing(singles)) * is_single
    return np.asarray(np.maximum(step, single_step) / 2)


def column_steps(rows: Floats) -> Floats:
    """Return the least difference between two values of each column: 1 for whole numbers, and 0 for a constant."""
    rises = np.diff(np.sort(rows, axis=0), axis=0)
    least = rises.min(axis=0, where=rises > 1e-9 * rises.max(axis=0), initial=np.inf)
    return np.where(least < np.inf, least, 0)


def rounding_variances(rows: Floats) -> Floats:
    """Return the (p,) variances that rounding to each column's step adds (Sheppard 1898), or 0 for a constant.

    The step is the usual one between values, or that beside the common values if it is larger, as from 0 to 1 after a
    logarithm.
    """
    ordered = np.sort(rows.T, axis=1)
    rises = np.sort(np.diff(ordered, axis=1), axis=1)
    n_flat = np.count_nonzero(rises <= 1e-9 * rises[:, -1:], axis=1)
    steps = rises[np.arange(len(rises)), (n_flat + rises.shape[1] - 1) // 2]
    for at in np.flatnonzero((n_flat > COMMON_SHARE * len(rows)) & (steps > 0)).tolist():
        steps[at] = max(steps[at], _step_beside_common_values(ordered[at]))
    return np.asarray(steps**2 / 12)


@np.errstate(invalid="ignore")
def _step_beside_common_values(column: Floats) -> float:
    """Return the mean, over all (n,) cells, of the way to the nearest other value from those that are common.

    No step is wider than the next several values together. So a jump from 0 to readings of 230 ± 1 is none.
    """
    values, counts = np.unique(column, return_counts=True)
    shares = counts / len(column)
    is_common = shares > COMMON_SHARE
    padded = np.pad(values, FEWEST_LEVELS, constant_values=(-np.inf, np.inf))
    common = np.flatnonzero(is_common) + FEWEST_LEVELS
    sides = np.array([[-1], [1]])
    nearest, farther = padded[common + sides], padded[common + sides * FEWEST_LEVELS]
    ways = np.fmin(np.abs(nearest - padded[common]), np.abs(farther - nearest))
    return float(ways.min(axis=0) @ shares[is_common])


def count_levels(rows: Floats) -> Indices:
    """Count the different values in each column of (n, p) rows, gaps aside."""
    return np.asarray(np.count_nonzero(np.diff(np.sort(rows, axis=0), axis=0) > 0, axis=0) + 1)
