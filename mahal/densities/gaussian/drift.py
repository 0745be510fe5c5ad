"""Test whether a batch comes from the rows that a Gaussian density was fitted on."""

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask, scattered
from mahal.covariance.distances import measure
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.relations import Relations
from mahal.covariance.screening import FILL_DEVIATIONS, complete_rows
from mahal.densities.abilities import DriftTest
from mahal.densities.gaussian.rare import RareValues
from mahal.densities.gaussian.state import GaussianState, SampleSize
from mahal.densities.gaussian.two_samples import (
    Comparison,
    Sample,
    covariance_p_value,
    excess_p_value,
    mean_p_value,
    sidak_p_value,
)

# Known parameters behave like a sample that dwarfs any batch.
KNOWN = SampleSize(1e8, 1e8)
# A work budget: the batch's kurtosis is taken from this many cells.
TAIL_CELLS = 100_000
# A count of gross outliers, or of rare values, gets one part in this many of alpha (Bonferroni's rule).
COUNT_PARTS = 5


def test(density: GaussianState, table: Floats) -> DriftTest | None:
    """Test the mean, the covariance and the share of gross outliers of (n, p) rows, allowing for both sample sizes."""
    rows = density.completed(table)
    if not complete_rows(rows).all():
        rows = rows[~np.isnan(rows).any(axis=1)]
    if not len(rows):
        return None
    model, memory = density.gaussian, density.memory
    size = density.sample_size or KNOWN
    is_near, batch = _near_rows(density, rows)
    reference = Sample(density.reference, (size.baseline or size).effective_rows)

    n_before = reference.n / (1 - size.gross_share + 1e-9)
    gross_share = max(size.gross_share, memory.gross_share) if memory else size.gross_share
    gross_run, rare_run = memory.run_lengths(len(rows)) if memory else (1, 1)
    outliers_p = excess_p_value(len(rows) - round(batch.n), len(rows), gross_share, n_before, gross_run)

    samples = Comparison(batch, reference)
    mean_p = covariance_p = 1.0
    if memory and reference.gaussian.rank:
        mean_p, covariance_p = memory.p_values(rows, reference.gaussian)
    elif batch.n and 0 < reference.gaussian.rank < reference.n - 1:
        some = np.flatnonzero(is_near)[scattered(round(batch.n), max(TAIL_CELLS // rows.shape[1], 200))]
        mean_p = mean_p_value(samples)
        covariance_p = covariance_p_value(samples, rows[some])
    moments_p = sidak_p_value(min(mean_p, covariance_p), 2 if memory or batch.n > 1 else 1)
    parts = {"mean": mean_p, "covariance": covariance_p, "outliers": outliers_p}

    if memory or batch.n < 2 or outliers_p <= 0.01:  # The outliers may be what moved, so they are described too.
        reach = model.scale * FILL_DEVIATIONS**2
        batch = _sample(Moments.of(np.clip(rows, model.mean - reach, model.mean + reach)))
    if batch is not samples.batch or model is not reference.gaussian:
        samples = Comparison(batch, Sample(model, size.effective_rows))
    p_value = min(moments_p, COUNT_PARTS * outliers_p)
    whole = DriftTest(p_value, parts, samples.divergence(), len(rows), *_moves(batch, reference.gaussian))
    return _with_rare_values(whole, density.rare, table, n_before, rare_run) if density.rare else whole


@np.errstate(over="ignore", invalid="ignore")
def _near_rows(density: GaussianState, rows: Floats) -> tuple[Mask, Sample]:
    """Mark the rows that are no gross outliers, and return their moments. The others would swamp those."""
    model = density.gaussian
    if not density.is_robust and model.is_full_rank:
        # The moments give the sum of all squared distances. If that is near, no row needs to be measured.
        moments = Moments.of(rows)
        about_own_mean = np.vdot(model.precision, moments.scatter / model.scale / model.scale[:, None])
        total = about_own_mean + len(rows) * model.squared_distances(moments.mean[None])[0]
        if 0 <= total < Relations.NEAREST_BREAK**2:
            return np.ones(len(rows), bool), _sample(moments)
    distances = measure(model, rows)
    is_near = ~distances.breaks_relation & (distances.squares < density.baseline_limit)
    return is_near, _sample(Moments.of(rows, is_near))


def _with_rare_values(whole: DriftTest, rare: RareValues, table: Floats, n_before: float, run: float) -> DriftTest:
    """Add the columns of rare values, which the moments do not see, by counting their departures."""
    n, shares = len(table), rare.shares
    counts = rare.departs(table).sum(axis=0)
    p_values = [excess_p_value(k, n, share, n_before, run) for k, share in zip(counts, shares, strict=True)]
    rare_p = sidak_p_value(min(p_values), len(p_values))
    rates = counts / n
    shift, spread, movement = whole.mean_shift.copy(), whole.spread_ratio.copy(), whole.movement.copy()
    spread[rare.columns] = np.sqrt(rates * (1 - rates) / (shares * (1 - shares)))
    shift[rare.columns] = (rates - shares) / np.sqrt(shares * (1 - shares))
    movement[rare.columns] = special.rel_entr(rates, shares) + special.rel_entr(1 - rates, 1 - shares)
    parts = whole.parts | {"outliers": min(whole.parts["outliers"], rare_p)}
    p_value = min(whole.p_value, COUNT_PARTS * rare_p)
    return DriftTest(p_value, parts, whole.kl_divergence, whole.n_rows, shift, spread, movement)


def _sample(moments: Moments) -> Sample:
    return Sample(Gaussian.of(moments), moments.effective_rows)


def _moves(batch: Sample, model: Gaussian) -> tuple[Floats, Floats, Floats]:
    """Return each feature's shift in standard deviations, its ratio of spreads, and its movement in nats.

    The movement is the feature's Kullback-Leibler divergence by itself, plus that of its residual given the others.
    """
    shift = (batch.gaussian.mean - model.mean) / model.scale
    covariance = batch.gaussian.covariance / np.outer(model.scale, model.scale)
    to_residuals = model.free_precision / np.sqrt(model.free_precision.diagonal() + 1e-300)[:, None]
    movement = shift**2 + (to_residuals @ shift) ** 2
    if batch.n > 1:
        residual_variances = np.sum(to_residuals @ covariance * to_residuals, axis=1)
        for variances in covariance.diagonal(), residual_variances:
            ratios = np.where(model.constant, 1 + variances, np.maximum(variances, 1e-6))
            movement += ratios - 1 - np.log(ratios)
    if not model.is_full_rank:
        breaks = model.relations.projection / model.relations.VARIANCE
        misses = (breaks @ shift) ** 2 + np.sum(breaks @ covariance * breaks, axis=1)
        misses /= breaks.diagonal() + 1e-300
        movement += np.where(misses > 100, misses, 0)
    return shift, np.sqrt(covariance.diagonal()), movement / 2
