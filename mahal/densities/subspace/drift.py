"""Test whether a batch comes from the rows that a subspace was fitted on, with no (p, p) matrix."""

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask, row_squares, scattered
from mahal.densities.abilities import DriftTest
from mahal.densities.gaussian.drift import COUNT_PARTS
from mahal.densities.gaussian.two_samples import excess_p_value, sidak_p_value
from mahal.densities.subspace.baseline import Baseline
from mahal.densities.subspace.subspace import Projection, Subspace

# Fewer rows cannot show how their own mean varies.
FEWEST_FOR_MEAN = 5
# Work budgets: the rows that show how a batch varies, and those whose products with one another are taken.
MOST_ROWS, MOST_PAIRED = 5000, 128
# In standard deviations: how far the baseline's T² and Q may be off, as they only approximate those of held-out rows.
# It is the most that was seen, on embeddings whose components fade slowly into the noise.
HELD_OUT_ERROR = 0.75
# Rows with under this share of the baseline's variance are copies, but for rounding.
NO_SPREAD = 1e-20


def test(subspace: Subspace, before: Baseline, rows: Floats, projection: Projection, is_near: Mask) -> DriftTest:
    """Test the mean, the spread and the share of gross outliers of (n, p + 2) rows with their distances."""
    n, n_near = len(rows), int(np.count_nonzero(is_near))
    n_before = before.effective_rows
    outliers_p = excess_p_value(n - n_near, n, before.gross_share, n_before / (1 - before.gross_share + 1e-9), 1)
    batch = Baseline.of(rows, is_near if n_near else ~is_near)
    step = batch.means - before.means
    mean_p = spread_p = 1.0
    near = np.flatnonzero(is_near)
    sample = near[scattered(n_near, MOST_ROWS)]
    whitened_scores = projection.scores[sample] / np.sqrt(subspace.variances)
    followers = near.take(near.searchsorted(sample) + 1, mode="clip")
    changes = (projection.scores[followers] - projection.scores[sample]) / np.sqrt(subspace.variances)
    alike = _design_effect(whitened_scores, changes)
    error = alike * (1 / max(n_near, 1) + 1 / n_before)
    of_step = subspace.project(subspace.mean + step[None, :-2])
    score_step = of_step.scores[0] / np.sqrt(subspace.variances)
    if n_near >= FEWEST_FOR_MEAN:
        within = _mean_p_value(score_step @ score_step / error, whitened_scores, alike)
        off = _mean_p_value(np.vdot(of_step.residuals, of_step.residuals) / error, projection.residuals[sample], alike)
        mean_p = sidak_p_value(min(within, off), 2)
    if n_near:
        deviates = np.abs(step[-2:]) / np.sqrt(np.maximum(before.variances[-2:], batch.variances[-2:]) + 1e-300)
        beyond_error = max(float(deviates.max()) - HELD_OUT_ERROR, 0)
        p_values = [2 * float(special.stdtr(max(n_before - 1, 1), -beyond_error / error**0.5))]
        if n_near >= FEWEST_FOR_MEAN:
            p_values.append(_total_variance_p_value(rows[sample, :-2], batch, before, error))
        spread_p = sidak_p_value(min(p_values), len(p_values))
    parts = {"mean": mean_p, "covariance": spread_p, "outliers": outliers_p}
    moments_p = sidak_p_value(min(mean_p, spread_p), 2)
    p_value = min(moments_p * COUNT_PARTS / (COUNT_PARTS - 1), COUNT_PARTS * outliers_p, 1)

    if outliers_p <= 0.01:  # The outliers may be what moved, so they are described too.
        batch = Baseline.of(rows, np.ones(n, bool))
    return DriftTest(p_value, parts, *_moves(subspace, before, batch, n))


def _mean_p_value(statistic: float, rows: Floats, alike: float) -> float:
    """Return the p-value of a squared difference of means, in units of its error, that varies as the (n, k) rows do.

    It is Dempster's test (1958), which inverts no covariance S: the statistic over tr S follows an F distribution
    with (tr S)² / tr S² degrees of freedom.
    """
    some = rows[scattered(len(rows), MOST_PAIRED)]
    some -= some.mean(axis=0)
    m = len(some) - 1
    products = some @ some.T / m
    trace = products.trace()
    if not trace > 0:
        return 1.0
    # Srivastava's (2005) estimate of tr S² has no bias, where that of the sample itself grows with k / m.
    of_square = (np.vdot(products, products) - trace**2 / m) * m**2 / ((m - 1) * (m + 2))
    degrees = np.clip(trace**2 / max(of_square, 1e-300), 1, rows.shape[1])
    return float(special.fdtrc(degrees, degrees * (len(rows) - 1) / alike, statistic / rows.var(axis=0, ddof=1).sum()))


def _total_variance_p_value(sample: Floats, batch: Baseline, before: Baseline, error: float) -> float:
    """Compare the sum of a batch's variances with the baseline's, which no fitted component biases.

    `sample`, (m, p), are some of the batch's rows.
    """
    n, n_before = batch.effective_rows, before.effective_rows
    own_total = batch.variances[:-2].sum() * n / (n - 1)
    total = before.variances[:-2].sum() * n_before / max(n_before - 1, 1)
    if not total > 0:
        return 1.0
    if not own_total > NO_SPREAD * total:
        return 0.0
    squares = row_squares(sample - batch.means[:-2]) * n / (n - 1)
    relative_error = squares.std(ddof=1) / own_total * error**0.5
    deviate = np.log(own_total / total) / max(relative_error, NO_SPREAD)
    return 2 * float(special.stdtr(n - 2, -abs(float(deviate))))


def _design_effect(scores: Floats, changes: Floats) -> float:
    """Return how many rows on end tell no more than one, by their autocorrelation beyond chance.

    `scores` are those of some rows, and `changes` lead from each to the row after it. Both are (n, k).
    """
    n = len(scores)
    total = n * scores.var(axis=0).sum() if n >= FEWEST_FOR_MEAN else 0
    if not total > NO_SPREAD * n:
        return 1
    correlation = 1 - np.sum(changes**2) / (2 * total)
    return float((1 + correlation) / (1 - correlation + 1e-9)) if correlation > 3 / scores.size**0.5 else 1


def _moves(subspace: Subspace, before: Baseline, batch: Baseline, n: int) -> tuple[float, int, Floats, Floats, Floats]:
    """Return the divergence of the batch's mean, n, and each feature's shift, ratio of spreads and movement."""
    step = (batch.means - before.means)[:-2]
    noise = np.exp(before.means[-1]) / len(step)
    variances = np.maximum(before.variances[:-2], 1e-6 * noise * subspace.scale**2)
    shift = step / np.sqrt(variances)
    ratios = batch.variances[:-2] / variances
    of_step = subspace.project(subspace.mean + step[None])
    t2, q, _ = subspace.distances(of_step)
    movement = shift**2 + of_step.residuals[0] ** 2 / noise
    if n > 1:
        varying = np.where(before.variances[:-2] > 0, np.maximum(ratios, 1e-6), 1 + ratios)
        movement += varying - 1 - np.log(varying)
    return float(t2[0] + q[0] / noise) / 2, n, shift, np.sqrt(ratios), movement / 2
