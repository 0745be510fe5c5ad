"""Measure the distances from each of (n, p) finite rows to each of (m, p) others, as an (n, m) array.

Equal rows are exactly 0 apart. Given the same array twice, every metric but KL is exactly symmetric.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from mahal.arrays import Floats, Mask, column_squares, evenly_spaced, project
from mahal.covariance.gaussian import Gaussian

# A distance this much smaller than the terms it came from has lost digits, and is worked out again.
CLOSE = 1e-5
# Past this many multiplications, close pairs keep an error of about 1e-15 standard deviations.
MOST_REFINING_WORK = 2e10
BATCH_CELLS = 1 << 16


def manhattan(rows: Floats, others: Floats) -> Floats:
    return _cdist(rows, others, "cityblock")


def euclidean(rows: Floats, others: Floats) -> Floats:
    """Return the Euclidean distances, even where their squares would overflow or underflow."""
    # Scaling by a power of two is exact, and keeps the squares from overflowing or vanishing.
    largest = max(np.abs(rows).max(initial=0), np.abs(others).max(initial=0))
    exponent = int(np.frexp(largest)[1])
    if abs(exponent) < 300:
        return _cdist(rows, others, "euclidean")
    shift = 480 - exponent
    return np.ldexp(_cdist(np.ldexp(rows, shift), np.ldexp(others, shift), "euclidean"), -shift)


def mahalanobis(rows: Floats, others: Floats, gaussian: Gaussian) -> Floats:
    """Return the distances under a Gaussian's covariance.

    As in scoring, two rows whose difference breaks an exact relation are very far apart.
    """
    origin = np.median(rows[evenly_spaced(len(rows), 101)], axis=0)

    def along(directions: Floats) -> tuple[Floats, Floats]:
        own = project(rows, origin, directions)
        return own, euclidean(own, own if others is rows else project(others, origin, directions))

    def directly(these: Floats, those: Floats) -> Floats:
        return np.sqrt(column_squares(gaussian.axes @ (these - those).T))

    whitened, distances = along(gaussian.axes)
    close = distances <= CLOSE * np.sqrt(column_squares(whitened.T))[:, None]
    if others is rows:
        close = np.triu(close)
    is_affordable = np.count_nonzero(close) * gaussian.axes.size < MOST_REFINING_WORK
    _refine(distances, close, rows, others, directly if is_affordable else None)
    if others is rows:
        first, second = np.divmod(np.flatnonzero(close), len(rows))
        distances[second, first] = distances[first, second]
    if not gaussian.is_full_rank:
        misses = along(gaussian.relations.axes)[1]
        np.hypot(distances, gaussian.relations.distances_of(misses), out=distances)
    return distances


def cosine(rows: Floats, others: Floats) -> Floats:
    """Return 1 − cos of the angle between rows, of which none may be all zeros.

    Half the squared chord between the unit vectors equals that, and keeps its digits at small angles.
    """
    units = _normalised(rows, 2)
    other_units = units if others is rows else _normalised(others, 2)
    distances: Floats = units @ other_units.T
    np.subtract(1, distances, out=distances)
    close = distances <= CLOSE
    if close.mean() > 0.1:  # Too many to take one by one.
        distances = _cdist(units, other_units, "sqeuclidean") / 2
    else:
        _refine(distances, close, units, other_units, lambda these, those: ((these - those) ** 2).sum(axis=1) / 2)
    return np.minimum(distances, 2, out=distances)


def hamming(rows: Floats, others: Floats) -> NDArray[np.int32]:
    """Count the positions at which two rows differ."""
    counts = _cdist(rows, others, "hamming")
    counts *= rows.shape[1]
    return np.rint(counts, out=counts).astype(np.int32)


def kl(rows: Floats, others: Floats) -> Floats:
    """Return KL(row ‖ other) in nats, once each is scaled to sum to 1. No row may be negative or all zeros."""
    rows, others = _normalised(rows, 1), _normalised(others, 1)
    entropies = special.entr(rows).sum(axis=1, keepdims=True)
    distances: Floats = rows @ -np.log(np.where(others > 0, others, 1)).T
    distances -= entropies
    if not others.all():
        # The divergence is infinite if a row has mass where the other has none.
        n_unmatched = (rows > 0).astype(np.float32) @ (others == 0).T.astype(np.float32)
        distances[n_unmatched > 0] = np.inf
        del n_unmatched  # It is as large as the result.
    _refine(distances, distances <= CLOSE * entropies, rows, others, _kl_of_close)
    return distances


def _kl_of_close(these: Floats, those: Floats) -> Floats:
    """Return the (n,) divergences of paired (n, p) rows as sums of p log(p/q) − p + q.

    No such term is negative, so none cancels another.
    """
    differences = these - those
    is_small = np.abs(differences) < those / 2
    near = these * np.log1p(np.divide(differences, those, out=np.zeros_like(differences), where=is_small))
    terms = np.where(is_small, near, special.rel_entr(these, those)) - differences
    return np.asarray(terms.clip(min=0).sum(axis=1))


def _refine(
    distances: Floats, close: Mask, rows: Floats, others: Floats, directly: Callable[[Floats, Floats], Floats] | None
) -> None:
    """Give equal rows 0, and the other close pairs what `directly` finds from their cells."""
    pairs = np.flatnonzero(close)
    step = max(BATCH_CELLS // rows.shape[1], 64)
    for start in range(0, len(pairs), step):
        first, second = np.divmod(pairs[start : start + step], len(others))
        these, those = rows[first], others[second]
        differ = (these != those).any(axis=1)
        distances[first[~differ], second[~differ]] = 0
        if directly:
            distances[first[differ], second[differ]] = directly(these[differ], those[differ])


def _normalised(rows: Floats, order: int) -> Floats:
    """Scale each of (n, p) rows to length 1 in the norm of this `order`."""
    # NumPy's order of summation follows the layout, and equal rows must stay equal.
    scaled = np.divide(rows, np.abs(rows).max(axis=1, keepdims=True), order="C")
    return np.asarray(scaled / np.linalg.norm(scaled, order, axis=1, keepdims=True))


def _cdist(rows: Floats, others: Floats, metric: str) -> Floats:
    from scipy.spatial.distance import cdist  # Slow to import, and most requests never need it.

    distances: Floats = cdist(np.ascontiguousarray(rows), np.ascontiguousarray(others), metric)  # type: ignore[call-overload]
    return distances
