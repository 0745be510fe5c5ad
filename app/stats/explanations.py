"""Which features make a row far."""

from typing import NamedTuple

import numpy as np

from app.stats.arrays import Floats, Mask
from app.stats.gaps import repair
from app.stats.gaussian import BREAK_DISTANCE, RELATION_SPREAD, ROUNDING, Gaussian


class Explanation(NamedTuple):
    """Two (n, p) arrays, NaN at missing cells.

    A contribution is the fall in d² when that one feature is free to move, and it would move to `expected`.
    """

    contributions: Floats
    expected: Floats


@np.errstate(over="ignore", invalid="ignore")
def explain(gaussian: Gaussian, rows: Floats) -> Explanation:
    centred = repair(gaussian, rows).centred
    offsets, missing, breaks = centred.T / gaussian.scale, np.isnan(rows), gaussian.squared_breaks(centred) > 0
    contributions, expected = np.empty(rows.shape), np.empty(rows.shape)
    # A feature in a relation cannot move alone, so relations count only for the rows that break one.
    for chosen, precision in (~breaks, gaussian.free_precision), (breaks, gaussian.precision):
        contributions[chosen], expected[chosen] = _free_each(offsets[chosen], missing[chosen], precision)
    if breaks.any():
        tied = gaussian.constant | gaussian.related
        contributions[np.ix_(breaks, tied)] *= (BREAK_DISTANCE * RELATION_SPREAD / ROUNDING) ** 2
    contributions[missing] = expected[missing] = np.nan
    return Explanation(contributions, expected * gaussian.scale + gaussian.mean)


def _free_each(offsets: Floats, missing: Mask, precision: Floats) -> tuple[Floats, Floats]:
    # Each cell's own term is kept out of the sum, where a huge value would swamp the others.
    stiffness = np.tile(precision.diagonal(), (len(offsets), 1))
    others = offsets @ (precision - np.diag(precision.diagonal()))
    patterns: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(missing.any(axis=1)).tolist():
        patterns.setdefault(missing[row].tobytes(), []).append(row)
    for alike in patterns.values():
        gaps = missing[alike[0]]
        lost = precision[:, gaps] @ np.linalg.pinv(precision[gaps][:, gaps], 1e-14, hermitian=True)
        marginal = precision - lost @ precision[gaps]
        stiffness[alike] = marginal.diagonal()
        np.fill_diagonal(marginal, 0)
        others[alike] = np.where(gaps, 0, offsets[alike]) @ marginal
    is_held = stiffness > 1e-9
    expected = np.where(is_held, -others / np.where(is_held, stiffness, 1), offsets)
    return (offsets - expected) ** 2 * stiffness * is_held, expected
