"""Fold new rows into a subspace, with no (p, p) matrix and none of its old rows."""

from dataclasses import replace

import numpy as np

from mahal.arrays import Floats
from mahal.densities.subspace.subspace import Projection, Subspace, T2AndQ, T2QScale


def followed(subspace: Subspace, scale: T2QScale, projection: Projection, weights: Floats, before: float) -> Subspace:
    """Return the subspace with n projected rows of these (n,) weights added to earlier ones of the weight `before`.

    It takes one step of subspace iteration on the merged covariance, from the old loadings. Of the bases of the
    result, the nearest to the old one is kept, so that the scores and their modes keep their meaning.
    """
    total = before + weights.sum()
    scores, residuals = projection.scores, projection.residuals
    score_step, residual_step = weights @ scores / total, weights @ residuals / total
    weighted = scores.T * weights
    # The fit's own rows lie farther along its components than new rows do, and the new ones are scaled to match.
    k = len(subspace.variances)
    held_out_share = min(max(scale.t2_centre, 1e-3) ** 3 / (k * (1 - 2 / (9 * k)) ** 3), 1)
    covariance = (before * np.diag(subspace.variances) + weighted @ scores / held_out_share) / total
    covariance -= np.outer(score_step, score_step)
    with_residuals = weighted @ residuals / total - np.outer(score_step, residual_step)
    tilted = subspace.loadings + np.linalg.solve(covariance, with_residuals)
    left, _, right = np.linalg.svd(tilted, full_matrices=False)
    mean = subspace.fitted(score_step) + residual_step * subspace.scale
    return replace(subspace, mean=mean, loadings=left @ right, variances=np.maximum(covariance.diagonal(), 1e-30))


def followed_scale(scale: T2QScale, distances: T2AndQ, weights: Floats, before: float) -> T2QScale:
    """Return the scale with the usual Q moved towards that of n new rows, which have these (n,) weights."""
    deviates = (np.log(distances.q + 1e-300) - scale.q_centre) / scale.q_spread
    # The centre is a median, which a mean of capped deviates follows.
    step = weights @ deviates.clip(-2, 2) / (before + weights.sum())
    return scale._replace(q_centre=float(scale.q_centre + step * scale.q_spread))
