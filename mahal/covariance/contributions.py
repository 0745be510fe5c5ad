"""Find which features make a row's distance large."""

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.gaps import fill_gaps
from mahal.covariance.gaussian import Gaussian


def of_rows(gaussian: Gaussian, rows: Floats) -> tuple[Floats, Floats]:
    """Return each cell's contribution and expected value, as two (n, p) arrays that are NaN at missing cells.

    The expected value is the one that minimises the row's squared distance while its other cells stay fixed, and the
    contribution is the fall in the squared distance. A row with gaps uses the Gaussian of the cells that it has.
    """
    present = ~np.isnan(rows)
    is_complete = present.all(axis=1)
    contributions = np.full(rows.shape, np.nan)
    expected = np.full(rows.shape, np.nan)
    contributions[is_complete], expected[is_complete] = _explain_complete_rows(gaussian, rows[is_complete])
    patterns: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(~is_complete & present.any(axis=1)).tolist():
        patterns.setdefault(present[row].tobytes(), []).append(row)
    for alike in patterns.values():
        has = present[alike[0]]
        cells = np.ix_(alike, has)
        marginal = Gaussian(gaussian.mean[has], gaussian.covariance[np.ix_(has, has)])
        contributions[cells], expected[cells] = _explain_complete_rows(marginal, rows[cells])
    return contributions, expected


@np.errstate(over="ignore", invalid="ignore")
def _explain_complete_rows(gaussian: Gaussian, rows: Floats) -> tuple[Floats, Floats]:
    """Return the contributions and expected values of (n, p) rows that have no gaps."""
    centred = fill_gaps(gaussian, rows).centred
    offsets = centred.T / gaussian.scale
    contributions, expected = _regress_on_others(offsets, gaussian.free_precision)
    if not gaussian.is_full_rank:
        # In a row that keeps a relation, a feature cannot move alone: its partners take their share of the move.
        relations = gaussian.relations
        expected += (offsets - expected) * relations.projection.diagonal()
        breaks = relations.squared_breaks(centred) > 0
        contributions[breaks], expected[breaks] = _regress_on_others(offsets[breaks], gaussian.precision)
        contributions[np.ix_(breaks, gaussian.constant | relations.columns)] *= relations.WEIGHT * relations.VARIANCE
    return contributions, expected * gaussian.scale + gaussian.mean


def _regress_on_others(offsets: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Regress each cell of (n, p) standardised rows on the others. Return the falls in d² and the predictions."""
    diagonal = precision.diagonal()
    cross_terms = offsets @ precision - offsets * diagonal
    # A huge cell's own term swamps the others' digits, so for its row that term is never added.
    is_huge = np.abs(offsets).max(axis=1, initial=0) > 1e4
    if is_huge.any():
        cross_terms[is_huge] = offsets[is_huge] @ (precision - np.diag(diagonal))
    expected = -cross_terms / np.where(diagonal > 0, diagonal, 1)
    return (offsets - expected) ** 2 * diagonal, expected
