"""Does a batch come from the population that a model was fitted on?"""

from typing import NamedTuple

import numpy as np
from scipy import special

from app.errors import UnusableDataError
from app.stats.arrays import Floats, evenly_spaced
from app.stats.diagnostics import normal_kurtosis
from app.stats.fit import GROSS, Evidence, Fit
from app.stats.gaussian import BREAK_DISTANCE, Gaussian
from app.stats.moments import Moments
from app.stats.scoring import measure
from app.stats.screening import FILL_DEVIATIONS

# Known parameters behave like a sample that dwarfs any batch.
KNOWN = Evidence(1e8, 1e8)
RARE_LEVEL = 0.05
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
    near = Moments.of(rows, is_near)
    own = Gaussian.of(near)
    reference = Gaussian.of(evidence.baseline) if evidence.baseline else model
    n_reference = evidence.baseline.effective_rows if evidence.baseline else evidence.effective_rows
    baseline_n = n_reference / (1 - evidence.gross_share + 1e-9)
    outliers_p = _excess_p_value(len(rows) - int(near.weight), len(rows), evidence.gross_share * baseline_n, baseline_n)
    mean_p = covariance_p = 1.0
    if near.weight and 0 < reference.rank < n_reference - 1:
        sample = np.flatnonzero(is_near)[evenly_spaced(int(near.weight), max(TAIL_CELLS // rows.shape[1], 200))]
        mean_p, covariance_p = _moment_p_values(
            near, own.rank, reference, n_reference, _tail_weight(rows[sample], own, near.weight)
        )
    p_value = min(least_of(min(mean_p, covariance_p), 2 if near.weight > 1 else 1), 5 * outliers_p)
    batch = near
    if near.weight < 2 or outliers_p <= 0.01:
        reach = model.scale * FILL_DEVIATIONS**2
        batch = Moments.of(np.clip(rows, model.mean - reach, model.mean + reach))
        own = Gaussian.of(batch)
    return Drift(
        p_value, mean_p, covariance_p, outliers_p, _divergence(own, model), len(rows), *_moves(batch, reference)
    )


def least_of(p_value: float, n_tests: int) -> float:
    """The p-value of the smallest of several independent ones (Šidák 1967)."""
    return float(-special.expm1(n_tests * special.log1p(-p_value)))


def _excess_p_value(count: int, n: int, baseline_count: float, baseline_n: float) -> float:
    """The chance that so many of all the gross outliers fall in the batch."""
    return float(special.betainc(count, baseline_count + 1, n / (n + baseline_n))) if count else 1.0


def _moment_p_values(
    batch: Moments, batch_rank: int, reference: Gaussian, n_reference: float, tail_weight: float
) -> tuple[float, float]:
    """Hotelling's two-sample test of the mean, and Box's of the covariance."""
    n, p, degrees = batch.weight, reference.rank, n_reference - 1
    relative, step = (
        reference.axes @ batch.scatter @ reference.axes.T / degrees,
        reference.axes @ (batch.mean - reference.mean),
    )
    ratios = np.linalg.eigvalsh(relative).clip(min=0)
    shift = (
        abs(step @ np.linalg.solve(relative + np.diag(1 + 1e-14 * relative.diagonal()), step))
        / degrees
        / (1 / n + 1 / n_reference)
    )
    mean_p = float(special.betainc((n + degrees - p) / 2, p / 2, 1 / (1 + shift)))
    # With fewer rows than features, the nonzero ratios follow the same law with the two sizes exchanged.
    possible, a = int(min(n - 1, p)), max(n - 1, p)
    count = min(possible, batch_rank, int(np.count_nonzero(ratios)))
    # Box's test calls any flat direction impossible. In a small batch it may be a rare flag, or a repeated row.
    flat_p = (1 - RARE_LEVEL) ** n if count < possible else 1.0
    if not count:
        return mean_p, flat_p
    b, ratios = n - 1 + degrees - a, ratios[-count:]
    statistic = (a + b) * (np.log1p(ratios) - np.log1p(a / b)).sum() - a * np.log(ratios * b / a).sum()
    sizes, signs = np.array([a, b, a + b]), np.array([1, 1, -1])
    shapes = (sizes[:, None] - np.arange(count)) / 2
    mean = signs * sizes @ (np.log(sizes / 2)[:, None] - special.digamma(shapes)).sum(axis=1)
    variance = signs * sizes**2.0 @ special.polygamma(1, shapes).sum(axis=1)
    scaled = max(statistic, 0) / tail_weight * 2 * mean / variance
    return mean_p, min(float(special.chdtrc(2 * mean**2 / variance, scaled)), flat_p)


def _tail_weight(sample: Floats, own: Gaussian, n: float) -> float:
    """How much more two covariances differ by chance for these rows' heavy tails (Muirhead and Waternaux 1980)."""
    if not 0 < own.rank < n / 5 - 2:
        return 1
    squares = own.squared_distances(sample, watch_relations=False) * n / (n - 1)
    return max(float(np.mean(squares**2)) / normal_kurtosis(n, own.rank), 1)


def _divergence(batch: Gaussian, model: Gaussian) -> float:
    """KL(batch ‖ model) in nats. It is infinite unless both vary in the same directions."""
    relative = model.axes @ batch.covariance @ model.axes.T
    sign, log_volume = np.linalg.slogdet(relative)
    shift = model.squared_distances(batch.mean[None])[0]
    if batch.rank != model.rank or sign <= 0:
        return np.inf
    return float(shift + np.trace(relative) - model.rank - log_volume) / 2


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
