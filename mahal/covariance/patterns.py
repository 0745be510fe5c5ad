"""Group rows by their pattern of missing cells. A pattern is a (p,) mask of gaps."""

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.moments import Moments

# Up to this many columns, a pattern's bits are a small enough number to count in a table.
MOST_COUNTED_COLUMNS = 16


def find_patterns(rows: Floats) -> tuple[Mask, Indices]:
    """Return the (k, p) different patterns of (n, p) rows, and the (n,) number of each row's."""
    is_gap = np.isnan(rows)
    p = rows.shape[1]
    if p <= MOST_COUNTED_COLUMNS:
        bits = 1 << np.arange(p, dtype=np.uint16)
        codes = np.einsum("ij,j->i", is_gap, bits)
        occurs = np.bincount(codes) > 0
        return np.flatnonzero(occurs)[:, None] & bits > 0, (occurs.cumsum() - 1)[codes]
    # Each row's pattern is packed into one string of bytes, which is quicker to sort than a row.
    packed = np.packbits(is_gap, axis=1).copy(order="C")
    _, first, pattern_of = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return is_gap[first], pattern_of


def shared_rows(patterns: Mask, n_rows: Floats | Indices) -> Floats:
    """Count for each two columns, (p, p), the rows that have both, from (k, p) patterns and their (k,) rows."""
    is_seen = (~patterns).astype(float)
    return np.asarray(is_seen.T * n_rows @ is_seen)


def effective_rows(shared: Floats) -> float:
    """Return how many rows stand behind a typical entry of a covariance, from the (p, p) `shared_rows`.

    This is the mean number of rows that a pair of columns shares, with each pair weighted by that number.
    """
    return float((shared**2).sum() / shared.sum())


def condensed(rows: Floats, most: int) -> tuple[Floats, Floats] | None:
    """Replace the (n, p) rows of each frequent pattern by 2p that have the same mean and scatter.

    A Gaussian's likelihood cannot tell them apart. Return the (m, p) rows and how many each stands for, or None
    if over `most` would remain.
    """
    p = rows.shape[1]
    patterns, pattern_of = find_patterns(rows)
    sizes = np.bincount(pattern_of)
    if np.minimum(sizes, 2 * p).sum() > most:
        return None
    is_frequent = sizes > 2 * p
    parts = [rows[~is_frequent[pattern_of]]]
    counts = [np.ones(len(parts[0]))]
    by_pattern = np.argsort(pattern_of.astype(np.min_scalar_type(len(sizes))), kind="stable")
    ends = sizes.cumsum()
    for at in np.flatnonzero(is_frequent):
        own = rows[by_pattern[ends[at] - sizes[at] : ends[at]]]
        own[:, patterns[at]] = 0
        parts.append(np.where(patterns[at], np.nan, _stand_ins(Moments.of(own))))
        counts.append(np.full(2 * p, sizes[at] / (2 * p)))
    return np.vstack(parts), np.concatenate(counts)


def _stand_ins(moments: Moments) -> Floats:
    """Return (2p, p) rows with this mean and covariance: one on either side of the mean along each principal axis."""
    p = len(moments.mean)
    covariance = moments.scatter / moments.weight
    scale = np.sqrt(covariance.diagonal())
    divisor = np.where(scale > 0, scale, 1)
    variances, axes = np.linalg.eigh(covariance / divisor / divisor[:, None])
    offsets = (axes * np.sqrt(p * variances.clip(min=0))).T * scale
    return np.asarray(moments.mean + np.vstack([offsets, -offsets]))
