"""Which features make a row far."""

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.gaps import repair
from mahal.covariance.gaussian import Gaussian


def of_rows(gaussian: Gaussian, rows: Floats) -> tuple[Floats, Floats]:
    """Two (n, p) arrays, NaN at missing cells: the fall in d² when one feature is free to move, and where it moves.

    Rows with gaps are explained by the Gaussian of the cells that they have.
    """
    present = ~np.isnan(rows)
    is_complete = present.all(axis=1)
    whole = np.full((2, *rows.shape), np.nan)
    whole[:, is_complete] = _of_complete(gaussian, rows[is_complete])
    patterns: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(~is_complete & present.any(axis=1)).tolist():
        patterns.setdefault(present[row].tobytes(), []).append(row)
    for alike in patterns.values():
        has = present[alike[0]]
        cells, marginal = np.ix_(alike, has), Gaussian(gaussian.mean[has], gaussian.covariance[np.ix_(has, has)])
        whole[0][cells], whole[1][cells] = _of_complete(marginal, rows[cells])
    return whole[0], whole[1]


@np.errstate(over="ignore", invalid="ignore")
def _of_complete(gaussian: Gaussian, rows: Floats) -> tuple[Floats, Floats]:
    centred = repair(gaussian, rows).centred
    offsets = centred.T / gaussian.scale
    contributions, expected = _free_each(offsets, gaussian.free_precision)
    if not gaussian.is_full_rank:
        # In a row that keeps a relation, a feature cannot move alone: its partners take their share of the move.
        relations = gaussian.relations
        expected += (offsets - expected) * relations.projection.diagonal()
        breaks = relations.squared_breaks(centred) > 0
        contributions[breaks], expected[breaks] = _free_each(offsets[breaks], gaussian.precision)
        contributions[np.ix_(breaks, gaussian.constant | relations.columns)] *= relations.WEIGHT * relations.VARIANCE
    return contributions, expected * gaussian.scale + gaussian.mean


def _free_each(offsets: Floats, precision: Floats) -> tuple[Floats, Floats]:
    stiffness = precision.diagonal()
    pulls = offsets @ precision - offsets * stiffness
    # A huge cell's own term swamps the others' digits, so for its row that term is never added.
    if (is_huge := np.abs(offsets).max(axis=1, initial=0) > 1e4).any():
        pulls[is_huge] = offsets[is_huge] @ (precision - np.diag(stiffness))
    expected = -pulls / np.where(stiffness > 0, stiffness, 1)
    return (offsets - expected) ** 2 * stiffness, expected
