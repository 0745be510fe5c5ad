"""Fill the missing cells of rows, so that they can be measured.

Filling the gaps with their expected values given the other cells leaves exactly the distance that the
other cells have by themselves. So such rows are filled, then measured like any other.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, deviations
from mahal.covariance.gaussian import Gaussian

BATCH_CELLS = 1 << 20
# Cells are capped at this many standard deviations, so that infinite and overflowing ones stay finite.
FARTHEST_CELL = 1e100


class FilledRows(NamedTuple):
    """Holds rows that are ready to be measured.

    `centred`, (p, n), has their deviations from the mean. `n_missing`, (n,), counts each row's gaps, and `directions`,
    (n,), the independent directions that its other cells span.
    """

    centred: Floats
    n_missing: Indices
    directions: Indices


def fill_gaps(gaussian: Gaussian, rows: Floats) -> FilledRows:
    """Return the deviations of (n, p) rows from the mean, with gaps at their expected values and far cells capped."""
    centred = deviations(rows, gaussian.mean)
    scale = gaussian.scale
    row_of, column_of = np.divmod(np.flatnonzero(np.isnan(rows)), len(scale))
    centred[column_of, row_of] = 0
    reach = scale[:, None] * FARTHEST_CELL
    if max(centred.max(initial=0), -centred.min(initial=0)) > reach.min():
        np.clip(centred, -reach, reach, out=centred)
    n_missing = np.bincount(row_of, minlength=len(rows))
    directions = gaussian.rank - n_missing
    if len(row_of):
        # With precision P, gaps g and scaled deviations x that are 0 in the gaps, the expected values are
        # −(P_gg)⁻¹ (P x)_g. `pulls` starts as (P x)_g, and is solved in place, a batch at a time.
        pulls = (gaussian.precision @ (centred / scale[:, None]))[column_of, row_of]
        for batch, gaps in _batches_by_gap_count(n_missing):
            if gaussian.is_full_rank and 2 * gaps.shape[1] > len(scale):
                pulls[gaps] = -_expected_from_few(gaussian, centred[:, batch].T / scale, column_of[gaps])
                continue
            patterns, pattern_of = _distinct_patterns(column_of[gaps])
            inverses = np.linalg.inv(_submatrices(gaussian.precision, patterns))
            pulls[gaps] = np.einsum("kij,kj->ki", inverses.take(pattern_of, axis=0), pulls[gaps])
            if not gaussian.is_full_rank:
                # A cell that an exact relation determines takes no information with it.
                implied = np.einsum("kij,kij->k", inverses, _submatrices(gaussian.relations.projection, patterns))
                implied /= gaussian.relations.VARIANCE
                directions[batch] += implied.round().astype(np.intp)[pattern_of]
        centred[column_of, row_of] = -pulls * scale[column_of]
    return FilledRows(centred, n_missing, directions)


def _expected_from_few(gaussian: Gaussian, offsets: Floats, gaps: Indices) -> Floats:
    """Return the expected values in the (k, m) columns `gaps` of (k, p) scaled rows.

    It regresses on the cells that are present, which is less work when most are missing.
    """
    is_present = np.ones(offsets.shape, bool)
    np.put_along_axis(is_present, gaps, False, axis=1)
    present = is_present.nonzero()[1].reshape(len(gaps), -1)
    cells = np.take_along_axis(offsets, present, axis=1)
    weights = np.zeros(offsets.shape)
    weights[is_present] = np.linalg.solve(_submatrices(gaussian.correlation, present), cells[:, :, None]).ravel()
    return np.take_along_axis(weights @ gaussian.correlation, gaps, axis=1)


def _batches_by_gap_count(counts: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Yield batches of k rows that each miss m cells, with the (k, m) positions of their gaps among all gaps."""
    firsts = counts.cumsum() - counts
    for count in (np.flatnonzero(np.bincount(counts)[1:]) + 1).tolist():
        alike = np.flatnonzero(counts == count)
        step = max(BATCH_CELLS // count**2, 1)
        for start in range(0, len(alike), step):
            batch = alike[start : start + step]
            yield batch, firsts[batch, None] + np.arange(count)


def _distinct_patterns(columns: Indices) -> tuple[Indices, Indices]:
    """Return the distinct rows of (k, m) `columns`, and which one each row is. Hashes sort faster than rows."""
    last = int(columns.max()) + 1
    if columns.shape[1] == 1:
        return np.arange(last)[:, None], columns[:, 0]
    fingerprints, pattern_of = np.unique(np.einsum("ij->i", _fingerprints(last)[columns]), return_inverse=True)
    examples = np.empty(len(fingerprints), np.intp)
    examples[pattern_of] = np.arange(len(columns))
    return columns[examples], pattern_of


@lru_cache(maxsize=64)
def _fingerprints(count: int) -> Indices:
    """Return a fixed random integer for each column. Their sum over a set of columns is its hash."""
    return np.random.default_rng(0).integers(-(2**63), 2**63, count)


def _submatrices(matrix: Floats, patterns: Indices) -> Floats:
    """Return the (k, m, m) square submatrices that (k, m) lists of columns select."""
    return matrix[patterns[:, :, None], patterns[:, None, :]]
