"""Does a batch come from the population that a model was fitted on?"""

from typing import NamedTuple

import numpy as np
from scipy import special

from app.errors import UnusableDataError
from app.stats.arrays import Floats
from app.stats.diagnostics import kurtosis, normal_kurtosis
from app.stats.fit import GROSS, Evidence, Fit
from app.stats.gaussian import BREAK_DISTANCE, Gaussian
from app.stats.moments import Moments
from app.stats.screening import FILL_DEVIATIONS

# Known parameters behave like a sample that dwarfs any batch.
KNOWN = Evidence(1e8, 1e8, 1e8, 1e8, gross_share=GROSS)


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


def drift(fit: Fit, table: Floats) -> Drift:
    """Tests the mean, the covariance and the share of gross outliers, allowing for both sample sizes."""
    if fit.method == "shrinkage":
        raise UnusableDataError(
            "A shrunk covariance differs from the data's on purpose, so drift cannot be tested against it. "
            "Watch the share of flagged rows, or refit with method=classical or method=mcd."
        )
    model, evidence = fit.gaussian, fit.evidence or KNOWN
    rows = table[~np.isnan(table).any(axis=1)]
    reach = model.scale * FILL_DEVIATIONS**2
    rows = np.clip(rows, model.mean - reach, model.mean + reach)
    # A robust model's mean and covariance ignore gross outliers, so the batch's must too.
    is_robust = fit.method == "mcd"
    limit = fit.laws["chi2_corrected"].threshold_squared(GROSS) if is_robust else BREAK_DISTANCE**2
    near = rows[model.squared_distances(rows) < limit]
    baseline_gross = evidence.gross_share * evidence.effective_rows if is_robust else 0
    outliers_p = _excess_p_value(len(rows) - len(near), len(rows), baseline_gross, evidence.effective_rows)
    mean_p, covariance_p = _moment_p_values(model.whiten(near), evidence) if len(near) else (1.0, 1.0)
    p_value = min(least_of(min(mean_p, covariance_p), 2 if len(near) > 1 else 1), 5 * outliers_p)
    batch = Moments.of(near if len(near) > 1 and outliers_p > 0.01 else rows)
    return Drift(p_value, mean_p, covariance_p, outliers_p, _divergence(batch, model), len(rows), *_moves(batch, model))


def least_of(p_value: float, n_tests: int) -> float:
    """The p-value of the smallest of several independent ones (Šidák 1967)."""
    return float(-special.expm1(n_tests * special.log1p(-p_value)))


def _excess_p_value(count: int, n: int, baseline_count: float, baseline_n: float) -> float:
    """The chance that so many of all the gross outliers fall in the batch."""
    return float(special.betainc(count, baseline_count + 1, n / (n + baseline_n))) if count else 1.0


def _moment_p_values(white: Floats, evidence: Evidence) -> tuple[float, float]:
    """Hotelling's two-sample test of the mean and Box's of the covariance, on rows whitened by the model."""
    (n, p), degrees = white.shape, evidence.covariance_degrees
    batch = Moments.of(white)
    ratios, axes = np.linalg.eigh(batch.scatter * (evidence.bias / degrees))
    ratios = ratios.clip(min=1e-300)
    shift = np.sum((batch.mean @ axes) ** 2 / (1 + ratios)) * evidence.bias / degrees / (1 / n + 1 / evidence.mean_rows)
    mean_p = float(special.betainc((n + degrees - p) / 2, p / 2, 1 / (1 + shift)))
    if n < 2:
        return mean_p, 1.0
    # With fewer rows than features, the nonzero ratios follow the same law with the two sizes exchanged.
    count, a = min(n - 1, p), max(n - 1, p)
    b, ratios = n - 1 + degrees - a, ratios[-count:]
    statistic = (a + b) * (np.log1p(ratios) - np.log1p(a / b)).sum() - a * np.log(ratios * b / a).sum()
    sizes, signs = np.array([a, b, a + b]), np.array([1, 1, -1])
    shapes = (sizes[:, None] - np.arange(count)) / 2
    mean = signs * sizes @ (np.log(sizes / 2)[:, None] - special.digamma(shapes)).sum(axis=1)
    variance = signs * sizes**2.0 @ special.polygamma(1, shapes).sum(axis=1)
    if n > 5 * p + 10:
        # Heavy tails make any two covariances differ more (Muirhead and Waternaux 1980).
        own = Gaussian.of(batch).whiten(white) * (n / (n - 1)) ** 0.5
        statistic /= max(kurtosis(own) / normal_kurtosis(n, p), 1)
    return mean_p, float(special.chdtrc(2 * mean**2 / variance, max(statistic, 0) * 2 * mean / variance))


def _divergence(batch: Moments, model: Gaussian) -> float:
    """KL(batch ‖ model) in nats. It is infinite unless both vary in the same directions."""
    variances = np.linalg.eigvalsh(model.axes @ batch.covariance @ model.axes.T)
    shift = model.squared_distances(batch.mean[None])[0]
    if Gaussian.of(batch).rank != model.rank or variances[0] <= 0:
        return np.inf
    return float(shift + np.sum(variances - 1 - np.log(variances))) / 2


def _moves(batch: Moments, model: Gaussian) -> tuple[Floats, Floats, Floats]:
    """Each feature's divergence by itself, plus that of its residual given the others."""
    shift, covariance = (batch.mean - model.mean) / model.scale, batch.covariance / np.outer(model.scale, model.scale)
    residuals = model.free_precision / np.sqrt(model.free_precision.diagonal() + 1e-300)[:, None]
    movement = shift**2 + (residuals @ shift) ** 2
    for variances in covariance.diagonal(), np.sum(residuals @ covariance * residuals, axis=1):
        if batch.weight > 1:
            ratios = np.where(model.constant, 1 + variances, np.maximum(variances, 1e-6))
            movement += ratios - 1 - np.log(ratios)
    if not model.is_full_rank:
        breaks = model.relation_precision
        misses = (breaks @ shift) ** 2 + np.sum(breaks @ covariance * breaks, axis=1)
        misses /= breaks.diagonal() + 1e-300
        movement += np.where(misses > 100, misses, 0)
    return shift, np.sqrt(covariance.diagonal()), movement / 2
