"""Make the subsets that the search starts from. Rows are sorted and draws are fixed, so results never vary."""

from functools import lru_cache
from itertools import combinations
from typing import cast

import numpy as np

from mahal.arrays import Floats, Mask, evenly_spaced
from mahal.covariance.triangular import FEWEST_WIDE_COLUMNS
from mahal.densities.gaussian.mcd.subsets import LiftedRows

# Work budgets of the projection pursuit: its steps, twice as many from WIDE_PURSUIT features up, and its seeds.
PURSUIT_STEPS, WIDE_PURSUIT = 6, 15
FEWEST_SEEDS, MOST_SEEDS = 4, 40
# Squared projections are capped here, at about 2.4 standard deviations. Otherwise a few far rows draw
# the pursuit to themselves, and a cluster among 20 features is lost.
MOST_SQUARED_PROJECTION = 6


@lru_cache(maxsize=16)
def elemental_starts(n: int, p: int, count: int) -> Mask:
    """Draw a (count, n) mask of subsets of just over p rows, small enough that some hold no outlier."""
    draws = np.random.default_rng(0).random((count, n))
    size = min(p + 2, n)
    subsets: Mask = draws <= np.partition(draws, size - 1, axis=1)[:, size - 1 : size]
    return subsets


@lru_cache(maxsize=16)
def all_subsets(n: int, size: int) -> Mask:
    """Return every subset of `size` among n rows, as a (k, n) mask."""
    left_out = np.array(list(combinations(range(n), n - size)), np.intp)
    subsets = np.ones((len(left_out), n), bool)
    np.put_along_axis(subsets, left_out, False, axis=1)
    return subsets


def split_directions(white: Floats, count: int) -> Floats:
    """Find (k, p) unit vectors along which (n, p) whitened rows are skewed or bimodal, as a cluster makes them.

    These are the fixed-point steps of Hyvärinen (1999), begun at the rows' own directions.
    """
    n, p = white.shape
    if p >= FEWEST_WIDE_COLUMNS:  # Products take half the time, and a start needs few digits.
        white = cast(Floats, white.astype(np.float32))
    radii = np.einsum("ij,ij->i", white, white)
    seeds = np.vstack([radii @ white, white[evenly_spaced(n, min(max(2 * p, FEWEST_SEEDS), MOST_SEEDS))]])
    skewed = bimodal = _unit(seeds)
    for _ in range(PURSUIT_STEPS if p < WIDE_PURSUIT else 2 * PURSUIT_STEPS):
        skewed = _unit(np.minimum((skewed @ white.T) ** 2, MOST_SQUARED_PROJECTION) @ white)
        tanh = np.tanh(bimodal @ white.T)
        bimodal = _unit(tanh @ white - (n - np.einsum("ij,ij->i", tanh, tanh))[:, None] * bimodal)
    along = skewed @ white.T
    skewness = np.abs((np.minimum(along**2, MOST_SQUARED_PROJECTION) * along).sum(axis=1))
    # At unit variance, the mean absolute value is greatest for two equal point masses.
    bimodality = np.abs(bimodal @ white.T).sum(axis=1)
    return np.vstack([skewed[np.argsort(-skewness)[:count]], bimodal[np.argsort(-bimodality)[:count]]], dtype=float)


def directed_starts(sample: LiftedRows, size: int, count: int) -> Mask:
    """Return (k, n) subsets: the rows nearest to the mean, and those at either end of each `split_directions`."""
    projections = split_directions(sample.white, count) @ sample.white.T
    radii = np.einsum("ij,ij->i", sample.white, sample.white)
    return sample.nearest(np.vstack([radii, projections, -projections]), size)


def coordinate_starts(sample: LiftedRows, rows: Floats, size: int) -> Mask:
    """Return (4, n) subsets: rows nearest to the medians, and at either end of the spatial signs' main axis.

    Whitening hides how far a cluster lies, and the original columns show it. These starts change when
    columns are mixed, unlike all others, so they serve only as candidates in the tests for a cluster.
    """
    offsets = rows - _medians(rows)
    sizes = np.abs(offsets)
    spread = _medians(sizes)
    scaled = offsets / np.where(spread > 0, spread, sizes.mean(axis=0) + 1e-300)
    signs = _unit(scaled)
    axes = np.linalg.eigh(signs.T @ signs)[1]
    rotated = scaled @ axes
    rotated -= _medians(rotated)
    rotated /= _medians(np.abs(rotated)) + 1e-12
    return sample.nearest(
        np.array([(scaled**2).sum(axis=1), (rotated**2).sum(axis=1), rotated[:, -1], -rotated[:, -1]]), size
    )


def _medians(rows: Floats) -> Floats:
    """Return each column's median. np.median spends longer on its checks than a sample takes to sort."""
    ordered = np.sort(rows, axis=0)
    n = len(rows)
    return np.asarray((ordered[(n - 1) // 2] + ordered[n // 2]) / 2)


def _unit(vectors: Floats) -> Floats:
    """Scale each row to length 1."""
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / (lengths[:, None] + np.finfo(lengths.dtype).tiny)
