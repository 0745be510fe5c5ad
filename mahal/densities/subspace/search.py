"""Find the rows that share one subspace, much as ROBPCA does (Hubert, Rousseeuw and Vanden Branden 2005).

Spherical PCA gives a start. The nearest rows are then concentrated, and all that lie near enough join them. Every row
is judged as if it were held out, or a bad one would make a component of its own.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask, blocks, smallest
from mahal.densities.subspace.columns import Columns
from mahal.densities.subspace.components import SPARE_DIRECTIONS, Components, most_components
from mahal.densities.subspace.leading_modes import other_classes
from mahal.densities.subspace.noise import Noise
from mahal.densities.subspace.start import Start, core_size, robust_start
from mahal.densities.subspace.subspace import Projection, Subspace, T2AndQ, T2QScale

# Without concentration, a few members of a cluster stay in the core and make its direction seem usual.
CONCENTRATION_STEPS = 2
# A work budget.
MOST_GROWING_STEPS = 4
# Rows join the core up to this many standard deviations out. At 3.5, real spectra lose their tail and 11% are flagged.
JOINING_LIMIT = 4.5
# They join only up to this many if a cluster begins there.
CLUSTER_EDGE = 2.8


class SubspaceFit(NamedTuple):
    """Holds a subspace that is fitted on the rows that `is_used` marks, and every row's distances as a new one."""

    subspace: Subspace
    t2q_scale: T2QScale
    distances: T2AndQ
    is_used: Mask
    projection: Projection


def search(rows: Floats, columns: Columns, n_components: int | None) -> SubspaceFit:
    """Fit a subspace robustly to (n, p) rows. Each must have a value, and none a wild one."""
    rows = np.ascontiguousarray(rows)
    start = robust_start(rows, columns, n_components)
    fitter = _Fitter(rows, columns, n_components, start)
    is_used = smallest(start.outlyingness, core_size(len(rows)))
    for _ in range(CONCENTRATION_STEPS):
        fit = fitter.fit(is_used)
        is_used = smallest(fit.t2q_scale.squares(fit.distances), core_size(len(rows)))
    fit = _grow(fitter, fit, is_used)
    is_peer = other_classes(fit.projection, fit.subspace.variances, fit.is_used)
    return _grow(fitter, fit, fit.is_used | is_peer) if is_peer.any() else fit


def centred_at(fit: SubspaceFit, centre: Floats, rows: Floats) -> SubspaceFit:
    """Return the result of a search of the (n, p) rows, with the (p,) centre in place of their mean."""
    subspace = replace(fit.subspace, mean=np.where(np.isnan(centre), fit.subspace.mean, centre))
    projection = subspace.project(rows)
    moved = subspace.distances(projection)
    unmoved = fit.subspace.distances(fit.projection)
    # Each row keeps what being held out added to its distances.
    t2 = moved.t2 + (fit.distances.t2 - unmoved.t2).clip(min=0)
    q = moved.q + (fit.distances.q - unmoved.q).clip(min=0)
    t2q_scale = T2QScale.of(t2[fit.is_used], q[fit.is_used])
    return SubspaceFit(subspace, t2q_scale, T2AndQ(t2, q, moved.shares), fit.is_used, projection)


class _Fitter:
    """Fits subspaces to subsets of the same (n, p) rows.

    Each fit hands the next the columns' scale, the directions to start from and the values of the gaps.
    """

    def __init__(self, rows: Floats, columns: Columns, n_components: int | None, start: Start) -> None:
        self._rows = rows
        self._columns = columns
        self._n_components = n_components
        is_gap = np.isnan(rows)
        self._is_gap = is_gap if is_gap.any() else None
        self._scale = start.scale
        self._directions = start.directions
        self._filled = start.filled

    def fit(self, is_used: Mask) -> SubspaceFit:
        """Fit the rows that the (n,) mask marks, and measure all rows as new ones."""
        mean, leading, kept = self._principal_components(is_used)
        n, k = kept.scores.shape
        subspace = Subspace(mean, self._scale, kept.loadings, np.maximum(kept.squares / (n - 1), 1e-12))
        projection = subspace.project(self._rows)
        distances = subspace.distances(projection)

        squares = projection.residuals[is_used]
        squares *= squares
        counts = np.full(len(mean), n) if self._is_gap is None else n - self._is_gap[is_used].sum(axis=0)
        noise = Noise.of(squares.sum(axis=0) * self._scale**2, counts, n, kept.loadings, self._columns)
        q = _q_with_held_out_noise(squares, self._scale, noise) / np.maximum(distances.shares[is_used], 1e-9)
        distances.t2[is_used], distances.q[is_used] = kept.held_out(q)

        rescaled = leading.loadings * (self._scale / noise.scale)
        n_directions = max(self._n_components or 0, 2 * k) + 2 * SPARE_DIRECTIONS
        self._directions = np.vstack([rescaled, self._directions[len(rescaled) :]])[:n_directions]
        self._scale = noise.scale
        if self._is_gap is not None:
            self._filled = np.where(self._is_gap, subspace.fitted(projection.scores), self._rows)
        t2q_scale = T2QScale.of(distances.t2[is_used], distances.q[is_used])
        return SubspaceFit(subspace, t2q_scale, distances, is_used, projection)

    def _principal_components(self, is_used: Mask) -> tuple[Floats, Components, Components]:
        """Return the (p,) mean of the marked rows, their leading components, and those of them to keep."""
        scaled = self._filled[is_used]
        n, p = scaled.shape
        # Summed about one of the rows, so that equal rows leave no rounding error to pass for a component.
        mean = scaled[0] + (scaled - scaled[0]).mean(axis=0)
        scaled -= mean
        scaled *= 1 / self._scale
        leading = Components.of(scaled, self._directions, n_steps=1)
        if not len(leading.loadings):  # These rows are one and the same.
            leading = Components(np.zeros((n, 1)), np.eye(1, p))
        if self._n_components:
            k = min(self._n_components, max(n - 3, 1))
        else:
            k = leading.count_above_noise(scaled, most_components(n, p))
        return mean, leading, leading.first(k)


def _q_with_held_out_noise(squares: Floats, scale: Floats, noise: Noise) -> Floats:
    """Sum each row's squared residuals as if the row had taken no part in the columns' noise.

    The (n, p) `squares` are in units of the (p,) `scale`, and are overwritten.
    """
    for block in blocks(squares, fewest=1):
        own_shares = squares[block] * (noise.influence * scale**2)
        squares[block] /= np.maximum(1 - own_shares, 1e-3)
    return np.asarray(squares @ (1 - 1 / noise.degrees))


def _grow(fitter: _Fitter, fit: SubspaceFit, is_used: Mask) -> SubspaceFit:
    """Refit from the marked rows, and let near rows join, until the same rows are used twice running."""
    for _ in range(MOST_GROWING_STEPS):
        is_repeat = np.array_equal(is_used, fit.is_used)
        fit = fitter.fit(is_used)
        is_used = _near_rows(fit)
        if is_repeat and np.array_equal(is_used, fit.is_used):
            return fit
    # Twice if need be, since each fit scales the columns by the residuals of the one before.
    if not np.array_equal(is_used, fit.is_used):
        fitter.fit(is_used)
    return fitter.fit(is_used)


def _near_rows(fit: SubspaceFit) -> Mask:
    """Mark the rows that lie near enough to take part in the next fit."""
    deviates = fit.t2q_scale.deviates(fit.t2q_scale.squares(fit.distances))
    # The spreads are estimates, which widens the limits as it does Student's t.
    degrees = 3 * (np.count_nonzero(fit.is_used) - 4)
    edge, limit = -special.stdtrit(degrees, special.ndtr([-CLUSTER_EDGE, -JOINING_LIMIT]))
    # Where rows grow more numerous past the limit, a cluster begins before it.
    n_before, n_past = np.histogram(deviates, [edge, limit, 2 * limit - edge])[0]
    has_cluster = n_past > n_before + 2
    count = int(np.sum(deviates < (edge if has_cluster else limit)))
    return smallest(deviates, max(count, core_size(len(deviates))))
