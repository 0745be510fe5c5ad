"""Rows with missing cells.

Filling the gaps with their expected values given the other cells leaves exactly the distance that the
other cells have by themselves. So such rows are filled, then measured like any other.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from app.stats.arrays import Floats, Indices, Mask
from app.stats.gaussian import Gaussian

BATCH_CELLS = 1 << 20


def fill_gaps(gaussian: Gaussian, rows: Floats) -> tuple[Floats, Indices]:
    """The rows with their gaps filled, and the number of directions in which each was measured."""
    missing = np.isnan(rows)
    offsets = np.where(missing, 0, (rows - gaussian.mean) / gaussian.scale)
    pulls = offsets @ gaussian.precision
    directions = np.full(len(rows), gaussian.rank)
    stiffness = None if gaussian.is_full_rank else gaussian.relation_precision
    for batch, columns in _by_count(missing):
        patterns, pattern_of = _distinct(columns)
        inverses = np.linalg.inv(_corner(gaussian.precision, patterns))
        moves = np.einsum("kij,kj->ki", inverses[pattern_of], pulls[batch[:, None], columns])
        offsets[batch[:, None], columns] = -moves
        directions[batch] -= columns.shape[1]
        if stiffness is not None:
            # A cell that an exact relation determines takes no information with it.
            implied = np.einsum("kij,kij->k", inverses, _corner(stiffness, patterns))
            directions[batch] += implied.round().astype(np.intp)[pattern_of]
    return offsets * gaussian.scale + gaussian.mean, directions


def _by_count(missing: Mask) -> Iterator[tuple[Indices, Indices]]:
    """Batches of rows that miss the same number of cells, with the columns that each row misses."""
    row_of, column_of = np.divmod(np.flatnonzero(missing), missing.shape[1])
    counts = np.bincount(row_of, minlength=len(missing))
    firsts = counts.cumsum() - counts
    for count in (np.flatnonzero(np.bincount(counts)[1:]) + 1).tolist():
        alike, step = np.flatnonzero(counts == count), max(BATCH_CELLS // count**2, 1)
        for start in range(0, len(alike), step):
            batch = alike[start : start + step]
            yield batch, column_of[firsts[batch, None] + np.arange(count)]


def _distinct(columns: Indices) -> tuple[Indices, Indices]:
    """The different rows of `columns`, and which of them each row is. Sorting fingerprints beats sorting rows."""
    last = int(columns.max()) + 1
    if columns.shape[1] == 1:
        return np.arange(last)[:, None], columns[:, 0]
    fingerprints, pattern_of = np.unique(_fingerprints(last)[columns].sum(axis=1), return_inverse=True)
    examples = np.empty(len(fingerprints), np.intp)
    examples[pattern_of] = np.arange(len(columns))
    return columns[examples], pattern_of


@lru_cache(maxsize=64)
def _fingerprints(count: int) -> Indices:
    return np.random.default_rng(0).integers(-(2**63), 2**63, count)


def _corner(matrix: Floats, patterns: Indices) -> Floats:
    return matrix[patterns[:, :, None], patterns[:, None, :]]
