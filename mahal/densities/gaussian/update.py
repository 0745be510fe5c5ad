"""Fold new rows into a Gaussian density, without its old rows."""

from dataclasses import replace

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.screening import Bounds, complete_rows
from mahal.cutoffs import empirical
from mahal.cutoffs.distribution import GROSS, NullDistribution
from mahal.cutoffs.fitted import FittedTail
from mahal.densities.abilities import Update
from mahal.densities.gaussian.estimate import Batch, Estimate
from mahal.densities.gaussian.mcd.estimate import Mcd
from mahal.densities.gaussian.state import GaussianState, SampleSize, nulls_with
from mahal.errors import InvalidOptionError
from mahal.options import Cutoff


def fold_in(density: GaussianState, given: Floats, alpha: float, half_life: float | None) -> Update:
    """Merge the moments of the (n, p) rows with the density's own, and renew its cutoffs and its baseline."""
    size, gaussian = density.sample_size, density.gaussian
    assert size
    table = density.completed(given)
    scale = np.where(gaussian.constant, np.inf, gaussian.scale)
    is_usable = Bounds.from_scale(gaussian.mean, scale, gaussian.constant).contains(table)
    rows = table if is_usable.all() else table[is_usable]
    all_weights, fading = forgetting(len(table), half_life)
    weights = all_weights[is_usable] if half_life else None

    # A shrunk estimate that gets here stood in for the MCD while the rows were few.
    estimate = Mcd(gaussian) if density.estimate.update_refusal else density.estimate
    batch = Batch(rows, weights, density.robust_null, alpha)
    n_taken, moments = estimate.update_moments(batch)
    n_complete = len(rows) if rows is table else int(complete_rows(table).sum())
    unchanged = Update(density, len(table), n_complete, len(rows), n_taken)
    if not moments.weight:
        return unchanged
    past = Moments.from_estimates(gaussian.mean, gaussian.covariance, size.weight, size.effective_rows)
    merged = past.faded(fading) + moments
    estimate, nulls = _recalibrated(density, estimate, merged)

    is_ordinary = is_usable.copy()
    tail = density.nulls.get("fitted")
    if density.is_robust or tail:
        squares = density.squared_distances(rows)
        is_ordinary[is_usable] = squares <= batch.null.threshold_squared(GROSS)
        if density.is_robust:
            before = (size.baseline or past).faded(fading)
            size = _with_baseline(size, before, batch, gaussian.squared_distances(rows) <= density.baseline_limit)
        if isinstance(tail, FittedTail):
            nulls["fitted"] = tail.with_rows(squares, weights, fading, is_gated=density.is_gated)
    if "empirical" in density.nulls:
        held_out = density.squared_distances_within(rows)
        nulls["empirical"] = empirical.with_rows(density.nulls["empirical"], size.weight * fading, held_out, weights)
    updated = replace(
        density,
        estimate=estimate,
        nulls=nulls,
        rare=density.rare and density.rare.renewed(given[is_usable], size.weight * fading),
        sample_size=replace(size, weight=merged.weight, effective_rows=merged.effective_rows),
    )
    return unchanged._replace(density=updated, is_ordinary=is_ordinary)


def forgetting(n: int, half_life: float | None) -> tuple[Floats, float]:
    """Return the weights of a batch's n rows by their age, and the factor on the weight of all rows before them."""
    if not half_life:
        return np.ones(n), 1.0
    keeps = 0.5 ** (1 / half_life)
    return np.power(keeps, np.arange(n, dtype=np.float64)[::-1]), keeps**n


def _recalibrated(
    density: GaussianState, estimate: Estimate, merged: Moments
) -> tuple[Estimate, dict[Cutoff, NullDistribution]]:
    """Return the estimate with the merged moments, and the null distributions for its new sample size."""
    gaussian = Gaussian.of(merged)
    n = merged.effective_rows
    needed = estimate.fewest_rows(max(density.gaussian.rank, gaussian.rank))
    if n < needed and density.estimate.update_refusal:  # The rows are still few, so the wider cutoff stays.
        return replace(density.estimate, gaussian=gaussian), dict(density.nulls)
    if n < needed - 1e-6 or not gaussian.rank:
        raise InvalidOptionError(
            f"The updated model would rest on {n:.1f} effective rows, and it needs {needed} "
            "that differ. Use a longer half_life, or send more rows."
        )
    estimate = replace(estimate, gaussian=gaussian)
    calibration = estimate.calibration(n)
    assert calibration
    return estimate, nulls_with(calibration.new_rows, gaussian.rank)


def _with_baseline(size: SampleSize, before: Moments, batch: Batch, is_near: Mask) -> SampleSize:
    """Add the batch's near rows to the baseline of drift tests, and count the others as gross outliers."""
    near = Moments.of(batch.rows, is_near, batch.weights)
    if not near.weight:
        return size
    is_gross = ~is_near
    gross = is_gross.sum() if batch.weights is None else batch.weights @ is_gross
    gross += before.weight * size.gross_share / (1 - size.gross_share + 1e-9)
    baseline = before + near
    return replace(size, gross_share=float(gross / (gross + baseline.weight)), baseline=baseline)
