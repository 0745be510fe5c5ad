"""Rank the rows by outlyingness before any of them is trusted, which gives the robust search its start.

Spherical PCA (Locantore et al. 1999) uses only the rows' directions from their centre, their spatial signs, so no
single row can pull a component far.
"""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import special

from mahal.arrays import Floats, shortest_intervals, smallest
from mahal.densities.subspace.columns import Columns
from mahal.densities.subspace.components import SPARE_DIRECTIONS, Components, most_components, starting_directions
from mahal.densities.subspace.noise import Noise
from mahal.densities.subspace.subspace import Projection, Subspace

# The share of rows that is trusted at first. With 0.6, the core of a dozen rows is too small to show the bad ones.
CORE_SHARE = 0.7
# The first pass measures the columns in their spreads, which can hide a cluster, and later ones in their noise.
# Filled gaps take longer to settle.
PASSES, PASSES_WITH_GAPS = 2, 4
# Work budgets: the most components of the start, and the steps towards a skewed direction.
START_COMPONENTS = 20
SKEWING_STEPS = 10


class Start(NamedTuple):
    """Holds the rows' (n,) `outlyingness`, and what the first fit needs.

    That is the columns' (p,) `scale`, (m, p) `directions` in that scale, and the (n, p) rows with their gaps `filled`.
    """

    outlyingness: Floats
    scale: Floats
    directions: Floats
    filled: Floats


def robust_start(rows: Floats, columns: Columns, n_components: int | None) -> Start:
    """Run spherical PCA on (n, p) rows, and measure how far each lies along its components or off them."""
    is_gap = np.isnan(rows)
    has_gaps = is_gap.any()
    n_directions = n_components or most_components(*rows.shape)
    filled = np.where(is_gap, columns.centre, rows) if has_gaps else rows
    scale = columns.spread
    for passes_left in reversed(range(PASSES_WITH_GAPS if has_gaps else PASSES)):
        subspace, directions, weights = _spherical_pca(filled, columns.centre, scale, n_directions)
        projection = subspace.project(rows)
        if has_gaps:
            filled = np.where(is_gap, subspace.fitted(projection.scores), rows)
        if passes_left:
            is_core = smallest(subspace.distances(projection).q, core_size(len(rows)))
            sums = np.sum(projection.residuals[is_core] ** 2, axis=0) * scale**2
            counts = np.sum(~is_gap[is_core], axis=0)
            scale = Noise.of(sums, counts, len(rows), subspace.loadings, columns).scale
    return Start(_outlyingness(subspace, projection, weights), scale, directions, filled)


def core_size(n: int) -> int:
    """Return how many of n rows are always trusted."""
    return ceil(CORE_SHARE * n)


def _spherical_pca(rows: Floats, centre: Floats, scale: Floats, n_directions: int) -> tuple[Subspace, Floats, Floats]:
    """Return the subspace of complete (n, p) rows' spatial signs, (m, p) leading directions and the (n,) weights."""
    n, p = rows.shape
    most = max(min(START_COMPONENTS, n // 3, p // 2), 1)
    scaled = (rows - centre) / scale
    lengths = np.sqrt(np.vecdot(scaled, scaled))
    weights = 1 / np.maximum(lengths, max(np.median(lengths), 1))
    shift = weights @ scaled / weights.sum()
    scaled -= shift
    signs = scaled * weights[:, None]

    start = starting_directions(signs, lengths, max(n_directions, most) + SPARE_DIRECTIONS)
    leading = Components.of(signs, start, n_steps=2)
    # One component more, as a cluster's may be just under the noise.
    kept = leading.first(min(leading.count_above_noise(signs, most) + 1, most))
    variances = np.maximum(kept.squares / np.sum(weights**2), 1e-12)
    return Subspace(centre + shift * scale, scale, kept.loadings, variances), leading.loadings, weights


def _outlyingness(subspace: Subspace, projection: Projection, weights: Floats) -> Floats:
    """Return for each row the larger of its robust deviates within the subspace and off it, (n,)."""
    axes = np.eye(len(subspace.variances))
    directions = np.vstack([axes, _most_skewed_directions(projection.scores * weights[:, None])])
    within = np.abs(_robust_deviates(directions @ projection.scores.T)).max(axis=0)
    # The largest of several deviates is typically 2.
    within = 2 * within / max(np.median(within), 1e-9)
    log_q = np.log(subspace.distances(projection).q + 1e-300)
    return np.asarray(np.maximum(within, _robust_deviates(log_q[None])[0]))


def _most_skewed_directions(scores: Floats) -> Floats:
    """Find directions in which (n, k) scores are locally most skewed, as they are towards a cluster (Hyvärinen 1999).

    Components of about one size mix freely, so a cluster may stand out along none of them.
    """
    centred = scores - scores.mean(axis=0)
    # Scores are uncorrelated already. Whitening them again would turn them by an angle that rounding decides.
    norms = np.linalg.norm(centred, axis=0) + 1e-150
    white = centred / norms
    directions = np.eye(len(norms))
    for _ in range(SKEWING_STEPS):
        directions = (directions @ white.T) ** 2 @ white
        directions /= np.sqrt(np.vecdot(directions, directions))[:, None] + 1e-300
    return np.asarray(directions / norms)


def _robust_deviates(values: Floats) -> Floats:
    """Standardise each line of (k, n) values by the middle and the width of its tightest core."""
    centre, radius = shortest_intervals(values, core_size(values.shape[1]))
    radius_in_deviations = special.ndtri(0.5 + CORE_SHARE / 2)
    return np.asarray((values - centre) / (radius + 1e-12) * radius_in_deviations)
