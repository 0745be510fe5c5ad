"""Find rows that are like the others once one column is rescaled, as a batch in pounds among kilograms is."""

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.rounding import FEWEST_LEVELS, count_levels
from mahal.covariance.splitting import LEAST_SHARE, clearest_cut

# Pounds for kilograms is the least change of unit that is common.
LEAST_UNIT_RATIO = 2


def in_another_unit(rows: Floats) -> Mask:
    """Mark those of the (n, p) rows that have a positive column in another unit than most."""
    is_other = np.zeros(len(rows), bool)
    for at in np.flatnonzero((rows.min(axis=0) > 0) & (count_levels(rows) >= FEWEST_LEVELS)).tolist():
        logs = np.log(rows[:, at])
        is_high = clearest_cut(logs[None])
        is_minority = is_high if is_high.mean() < 0.5 else ~is_high
        if is_minority.mean() >= LEAST_SHARE / 2 and _lie_apart(logs, is_high) and _are_alike(rows, at, is_minority):
            is_other |= is_minority
    return is_other if is_other.mean() < 0.5 else np.zeros(len(rows), bool)


def _lie_apart(logs: Floats, is_high: Mask) -> bool:
    """Tell whether two parts of some logarithms differ by a unit's ratio, and half of that way is nearly empty."""
    low, high = np.sort(logs[~is_high]), np.sort(logs[is_high])
    distance = high[len(high) // 2] - low[len(low) // 2]
    gap = high[int(LEAST_SHARE * len(high))] - low[-1 - int(LEAST_SHARE * len(low))]
    return bool(distance >= np.log(LEAST_UNIT_RATIO) and gap > distance / 2)


def _are_alike(rows: Floats, at: int, is_minority: Mask) -> bool:
    """Tell whether the marked rows have the others' quartiles once one column is rescaled. It must have a spread."""
    few, many = _quartiles(rows[is_minority]), _quartiles(rows[~is_minority])
    few[:, at] *= many[1, at] / few[1, at]
    spreads = many[2] - many[0]
    # A quartile's standard error is about the interquartile range over the root of the rows.
    allowed = spreads * (0.25 + 3 / np.sqrt(np.count_nonzero(is_minority)))
    return bool(spreads[at] > 0 and (np.abs(few - many) <= allowed)[:, spreads > 0].all())


def _quartiles(rows: Floats) -> Floats:
    """Return the (3, p) quartiles of (n, p) rows."""
    return np.asarray(np.sort(rows.T, axis=1).T[len(rows) * np.arange(1, 4) // 4])
