"""Rows with missing cells.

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


class Repaired(NamedTuple):
    """`centred` is (p, n). For each row, the number of cells it missed and of directions it was measured in."""

    centred: Floats
    n_missing: Indices
    directions: Indices


def repair(gaussian: Gaussian, rows: Floats) -> Repaired:
    """The rows' deviations from the mean, with gaps filled and far cells capped."""
    centred, scale = deviations(rows, gaussian.mean), gaussian.scale
    row_of, column_of = np.divmod(np.flatnonzero(np.isnan(rows)), len(scale))
    centred[column_of, row_of] = 0
    reach = scale[:, None] * FARTHEST_CELL
    if max(centred.max(initial=0), -centred.min(initial=0)) > reach.min():
        np.clip(centred, -reach, reach, out=centred)
    n_missing = np.bincount(row_of, minlength=len(rows))
    directions = gaussian.rank - n_missing
    if len(row_of):
        pulls = (gaussian.precision @ (centred / scale[:, None]))[column_of, row_of]
        for batch, gaps in _by_count(n_missing):
            if gaussian.is_full_rank and 2 * gaps.shape[1] > len(scale):
                pulls[gaps] = -_expected_from_few(gaussian, centred[:, batch].T / scale, column_of[gaps])
                continue
            patterns, pattern_of = _distinct(column_of[gaps])
            inverses = np.linalg.inv(_corner(gaussian.precision, patterns))
            pulls[gaps] = np.einsum("kij,kj->ki", inverses.take(pattern_of, axis=0), pulls[gaps])
            if not gaussian.is_full_rank:
                # A cell that an exact relation determines takes no information with it.
                implied = np.einsum("kij,kij->k", inverses, _corner(gaussian.relations.projection, patterns))
                implied /= gaussian.relations.VARIANCE
                directions[batch] += implied.round().astype(np.intp)[pattern_of]
        centred[column_of, row_of] = -pulls * scale[column_of]
    return Repaired(centred, n_missing, directions)


def _expected_from_few(gaussian: Gaussian, offsets: Floats, gaps: Indices) -> Floats:
    """For (k, p) scaled rows that are mostly (k, m) `gaps`, it is less work to regress on the cells that they have."""
    is_present = np.ones(offsets.shape, bool)
    np.put_along_axis(is_present, gaps, False, axis=1)
    present = is_present.nonzero()[1].reshape(len(gaps), -1)
    cells, weights = np.take_along_axis(offsets, present, axis=1), np.zeros(offsets.shape)
    weights[is_present] = np.linalg.solve(_corner(gaussian.correlation, present), cells[:, :, None]).ravel()
    return np.take_along_axis(weights @ gaussian.correlation, gaps, axis=1)


def _by_count(counts: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Batches of rows that miss the same number of cells, and where their gaps stand among all the gaps."""
    firsts = counts.cumsum() - counts
    for count in (np.flatnonzero(np.bincount(counts)[1:]) + 1).tolist():
        alike, step = np.flatnonzero(counts == count), max(BATCH_CELLS // count**2, 1)
        for start in range(0, len(alike), step):
            batch = alike[start : start + step]
            yield batch, firsts[batch, None] + np.arange(count)


def _distinct(columns: Indices) -> tuple[Indices, Indices]:
    """The different rows of `columns`, and which of them each row is. Sorting fingerprints beats sorting rows."""
    last = int(columns.max()) + 1
    if columns.shape[1] == 1:
        return np.arange(last)[:, None], columns[:, 0]
    fingerprints, pattern_of = np.unique(np.einsum("ij->i", _fingerprints(last)[columns]), return_inverse=True)
    examples = np.empty(len(fingerprints), np.intp)
    examples[pattern_of] = np.arange(len(columns))
    return columns[examples], pattern_of


@lru_cache(maxsize=64)
def _fingerprints(count: int) -> Indices:
    return np.random.default_rng(0).integers(-(2**63), 2**63, count)


def _corner(matrix: Floats, patterns: Indices) -> Floats:
    return matrix[patterns[:, :, None], patterns[:, None, :]]
