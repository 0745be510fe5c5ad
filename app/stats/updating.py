"""Folding new rows into a fit, without the old rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.errors import InvalidOptionError, UnusableDataError
from app.stats.arrays import Floats, Mask, column_squares, project
from app.stats.fit import GROSS, Evidence, Fit, calibrate, laws_with
from app.stats.gaussian import Gaussian
from app.stats.mcd.reweighting import consistency_factor
from app.stats.mcd.ties import whitening
from app.stats.moments import Moments
from app.stats.screening import Bounds, complete_rows
from app.stats.training import fewest_rows


class Update(NamedTuple):
    fit: Fit
    n_incomplete: int
    n_filled: int
    n_flagged: int


def update(fit: Fit, table: Floats, alpha: float, half_life: float | None) -> Update:
    """A classical fit takes every complete row. A robust one takes those that it does not flag at `alpha`."""
    evidence, gaussian = _evidence_of(fit), fit.gaussian
    scale = np.where(gaussian.constant, np.inf, gaussian.scale)
    usable, batch = Bounds.from_scale(gaussian.mean, scale, gaussian.constant).sift(table)
    rows = table if usable.all() else table[usable]
    weights = None if half_life is None else 0.5 ** (np.arange(len(table))[::-1][usable] / half_life)
    fading = 1 if half_life is None else 0.5 ** (len(table) / half_life)
    past = Moments.from_estimates(gaussian.mean, gaussian.covariance, evidence.weight, evidence.effective_rows)
    n_taken, baseline, gross_share = len(rows), evidence.baseline, evidence.gross_share
    if fit.method == "mcd":
        squares = gaussian.squared_distances(rows)
        is_gross = squares > fit.laws["chi2_corrected"].threshold_squared(GROSS)
        taken, batch = _trimmed(fit, past, rows, squares, weights, alpha)
        n_taken, near = int(taken.sum()), Moments.of(rows, ~is_gross, weights)
        if near.weight:
            before = (baseline or past).faded(fading)
            baseline, gross = before + near, is_gross.sum() if weights is None else weights @ is_gross
            gross += before.weight * gross_share / (1 - gross_share + 1e-9)
            gross_share = float(gross / (gross + baseline.weight))
    elif weights is not None:
        batch = Moments.of(rows, None, weights)
    n_complete = len(rows) if rows is table else int(complete_rows(table).sum())
    counts = len(table) - n_complete, n_complete - len(rows), len(rows) - n_taken
    if not batch.weight:
        return Update(fit, *counts)

    merged = past.faded(fading) + batch
    updated = Gaussian.of(merged)
    needed = fewest_rows("mcd" if fit.method == "mcd" else "classical", max(gaussian.rank, updated.rank))
    if merged.effective_rows < needed - 1e-6 or not updated.rank:
        raise InvalidOptionError(
            f"The updated model would rest on {merged.effective_rows:.1f} effective rows, and it needs {needed} "
            "that differ. Use a longer half_life, or send more rows."
        )
    laws = laws_with(calibrate(merged.effective_rows, updated.rank, fit.mcd).new_rows, updated.rank)
    evidence = Evidence(merged.weight, merged.effective_rows, gross_share, baseline)
    return Update(
        replace(fit, gaussian=updated, laws=laws, n_rows=(fit.n_rows or 0) + n_taken, evidence=evidence), *counts
    )


def _evidence_of(fit: Fit) -> Evidence:
    if fit.method == "shrinkage":
        reason = "Its shrinkage depends on all the rows"
    elif "empirical" in fit.laws:
        reason = "Its empirical cutoff depends on all the rows"
    elif fit.method == "known" or fit.evidence is None:
        reason = "It has known parameters, with no n_rows to weigh them by"
    else:
        return fit.evidence
    raise UnusableDataError(f"This model cannot be updated. {reason}. Refit it on all the rows.")


def _trimmed(
    fit: Fit, past: Moments, rows: Floats, squares: Floats, weights: Floats | None, alpha: float
) -> tuple[Mask, Moments]:
    """The rows that are not flagged, and their moments as if their tail had not been cut.

    As in the fit, a tied value that the training rows had is no reason to leave a row out.
    Otherwise a flag's rarer level would be cut more with each update, until it vanished.
    """
    gaussian, law = fit.gaussian, fit.laws["chi2_corrected"]
    taken: Mask = squares <= law.threshold_squared(alpha)
    free, given = gaussian.rank, np.zeros_like(gaussian.covariance)
    if fit.mcd and (ties := fit.mcd.ties):
        tied = whitening(ties.directions, past)
        free, given = max(free - len(tied), 0), gaussian.covariance @ tied.T @ tied
        rest = squares - column_squares(project(rows, gaussian.mean, tied).T)
        is_near = rest <= law.marginal(max(free, 1), gaussian.rank).threshold_squared(alpha)
        taken = is_near & (taken | ties.hold(rows))
    widening = consistency_factor(free, 1 - alpha) ** 0.5 if free else 1
    stretch = given + widening * (np.eye(len(given)) - given)
    return taken, Moments.of(rows, taken, weights).stretched(stretch, gaussian.mean)
