"""Folding new rows into a fit, without the old rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.errors import InvalidOptionError, UnusableDataError
from app.stats.arrays import Floats
from app.stats.fit import GROSS, Fit, calibrate, laws_with
from app.stats.gaussian import Gaussian
from app.stats.mcd.reweighting import consistency_factor
from app.stats.moments import Moments
from app.stats.scoring import measure
from app.stats.screening import Bounds
from app.stats.training import fewest_rows


class Update(NamedTuple):
    fit: Fit
    n_unusable: int
    n_flagged: int


def update(fit: Fit, rows: Floats, alpha: float, half_life: float | None) -> Update:
    """A classical fit takes every complete row. A robust one takes those that it does not flag at `alpha`."""
    evidence, gaussian = fit.evidence, fit.gaussian
    if fit.method in ("known", "shrinkage") or evidence is None or fit.n_rows is None:
        raise UnusableDataError(f"A model with method={fit.method} cannot be updated. Refit it on all the rows.")
    if "empirical" in fit.laws:
        raise UnusableDataError(
            "An empirical cutoff needs the old rows, so it cannot be updated. Refit on all the rows."
        )
    scale = np.where(gaussian.constant, np.inf, gaussian.scale)
    taken = usable = Bounds.from_scale(gaussian.mean, scale, gaussian.constant).hold(rows)
    law, squares = fit.laws["chi2_corrected"], measure(gaussian, rows).squares
    if fit.method == "mcd":
        taken = usable & (squares <= law.threshold_squared(alpha))
    ages = np.arange(len(rows))[::-1]
    batch = Moments.of(rows, taken, None if half_life is None else 0.5 ** (ages / half_life))
    if fit.method == "mcd":
        # Without its flagged tail the batch is too narrow, and each update would shrink the model.
        batch = batch.widened(consistency_factor(gaussian.rank, 1 - alpha), gaussian.mean)
    past = Moments.from_estimates(gaussian.mean, gaussian.covariance, evidence.weight, evidence.effective_rows)
    if not batch.weight:
        return Update(fit, int((~usable).sum()), int(usable.sum()))
    past = past.faded(1 if half_life is None else 0.5 ** (len(rows) / half_life))
    merged = past + batch
    updated = Gaussian.of(merged)
    needed = fewest_rows(fit.method, max(gaussian.rank, updated.rank))
    if merged.effective_rows < needed - 1e-6 or not updated.rank:
        raise InvalidOptionError(
            f"The updated model would rest on {merged.effective_rows:.1f} effective rows, and it needs {needed} "
            "that differ. Use a longer half_life, or send more rows."
        )
    calibration = calibrate(merged.effective_rows, updated.rank, fit.mcd)
    gross = np.mean(squares[usable] > law.threshold_squared(GROSS))
    gross_share = float(past.weight * evidence.gross_share + batch.weight * gross) / merged.weight
    fit = replace(
        fit,
        gaussian=updated,
        laws=laws_with(calibration.new_rows, updated.rank),
        n_rows=fit.n_rows + int(taken.sum()),
        evidence=replace(calibration.evidence, weight=merged.weight, gross_share=gross_share),
    )
    return Update(fit, int((~usable).sum()), int((usable & ~taken).sum()))
