"""Does a batch come from the population that a model was fitted on?"""

from typing import NamedTuple

import numpy as np

from app.errors import UnusableDataError
from app.stats.arrays import Floats, evenly_spaced
from app.stats.fit import GROSS, Evidence, Fit
from app.stats.gaussian import BREAK_DISTANCE, Gaussian
from app.stats.moments import Moments
from app.stats.scoring import measure
from app.stats.screening import FILL_DEVIATIONS
from app.stats.two_samples import Sample, covariance_p_value, excess_p_value, least_of, mean_p_value

# Known parameters behave like a sample that dwarfs any batch.
KNOWN = Evidence(1e8, 1e8)
TAIL_CELLS = 100_000


class Drift(NamedTuple):
    """Arrays have a value for each feature. `movement` is what they are ranked by, in nats."""

    p_value: float
    mean_p_value: float
    covariance_p_value: float
    outliers_p_value: float
    kl_divergence: float
    n_rows: int
    mean_shift: Floats
    spread_ratio: Floats
    movement: Floats


def drift(fit: Fit, rows: Floats) -> Drift:
    """Tests the mean, the covariance and the share of gross outliers, allowing for both sample sizes.

    The rows have no missing cell.
    """
    if fit.method == "shrinkage":
        raise UnusableDataError(
            "A shrunk covariance differs from the data's on purpose, so drift cannot be tested against it. "
            "Watch the share of flagged rows, or refit with method=classical or method=mcd."
        )
    model, evidence = fit.gaussian, fit.evidence or KNOWN
    # Gross outliers would swamp the batch's moments, so they are counted instead.
    limit = fit.laws["chi2_corrected"].threshold_squared(GROSS) if fit.method == "mcd" else BREAK_DISTANCE**2
    is_near = measure(model, rows).squares < limit
    batch, reference = _sample(Moments.of(rows, is_near)), Sample(model, evidence.effective_rows)
    if evidence.baseline:
        reference = _sample(evidence.baseline)
    n_before = reference.n / (1 - evidence.gross_share + 1e-9)
    outliers_p = excess_p_value(len(rows) - round(batch.n), len(rows), evidence.gross_share * n_before, n_before)
    mean_p = covariance_p = 1.0
    if batch.n and 0 < reference.gaussian.rank < reference.n - 1:
        some = np.flatnonzero(is_near)[evenly_spaced(round(batch.n), max(TAIL_CELLS // rows.shape[1], 200))]
        mean_p, covariance_p = mean_p_value(batch, reference), covariance_p_value(batch, reference, rows[some])
    p_value = min(least_of(min(mean_p, covariance_p), 2 if batch.n > 1 else 1), 5 * outliers_p)
    if batch.n < 2 or outliers_p <= 0.01:  # The outliers are what moved, so the description must include them.
        reach = model.scale * FILL_DEVIATIONS**2
        batch = _sample(Moments.of(np.clip(rows, model.mean - reach, model.mean + reach)))
    divergence = _divergence(batch.gaussian, model)
    return Drift(p_value, mean_p, covariance_p, outliers_p, divergence, len(rows), *_moves(batch, reference.gaussian))


def _sample(moments: Moments) -> Sample:
    return Sample(Gaussian.of(moments), moments.effective_rows)


def _divergence(batch: Gaussian, model: Gaussian) -> float:
    """KL(batch ‖ model) in nats. It is infinite unless both vary in the same directions."""
    relative = model.axes @ batch.covariance @ model.axes.T
    sign, log_volume = np.linalg.slogdet(relative)
    shift = model.squared_distances(batch.mean[None])[0]
    if batch.rank != model.rank or sign <= 0:
        return np.inf
    return float(shift + np.trace(relative) - model.rank - log_volume) / 2


def _moves(batch: Sample, model: Gaussian) -> tuple[Floats, Floats, Floats]:
    """Each feature's divergence by itself, plus that of its residual given the others."""
    shift = (batch.gaussian.mean - model.mean) / model.scale
    covariance = batch.gaussian.covariance / np.outer(model.scale, model.scale)
    residuals = model.free_precision / np.sqrt(model.free_precision.diagonal() + 1e-300)[:, None]
    movement = shift**2 + (residuals @ shift) ** 2
    for variances in covariance.diagonal(), np.sum(residuals @ covariance * residuals, axis=1):
        if batch.n > 1:
            ratios = np.where(model.constant, 1 + variances, np.maximum(variances, 1e-6))
            movement += ratios - 1 - np.log(ratios)
    if not model.is_full_rank:
        breaks = model.relation_precision
        misses = (breaks @ shift) ** 2 + np.sum(breaks @ covariance * breaks, axis=1)
        misses /= breaks.diagonal() + 1e-300
        movement += np.where(misses > 100, misses, 0)
    return shift, np.sqrt(covariance.diagonal()), movement / 2
