"""Laws for the fits that have no exact one."""

from functools import lru_cache

import numpy as np
from scipy import special

from app.stats.arrays import Floats
from app.stats.law_table import KEPT_TAILS, REJECTED_TAILS, TAILS, Behaviour
from app.stats.laws import Law

# Bends that move no p-value by more than this factor are within the simulation's own noise.
NEGLIGIBLE_BEND = 1.02
MOST_KNOTS = 200
_DEGREES = np.geomspace(0.5, 1e5, 24)


def simulated_law(quantiles: Floats, rank: int) -> Law:
    """A scaled F law with the same tail (Hardin and Rocke 2005), bent through the other quantiles."""
    width = np.log(quantiles[-1] / quantiles[2])
    degrees = 1 / float(np.interp(width, _widths(rank)[::-1], 1 / _DEGREES[::-1]))
    scale = quantiles[2] / Law("beta_prime", 1, rank, degrees).threshold_squared(TAILS[2])
    law = Law("beta_prime", float(scale), rank, degrees)
    is_close = np.abs(np.log(law.p_values(quantiles) / TAILS)).max() < np.log(NEGLIGIBLE_BEND)
    return law if is_close else law.through(quantiles, TAILS)


@lru_cache(maxsize=64)
def _widths(rank: int) -> Floats:
    """For each of `_DEGREES`, the log-ratio of the F law's quantiles at the two ends of the usual alphas."""
    near, far = 1 / special.betaincinv(_DEGREES / 2, rank / 2, TAILS[[2, -1], None]) - 1
    return np.asarray(np.log(far / near))


def split_law(smooth: Law, simulated: Behaviour) -> Law:
    """The law of training rows when few are trimmed.

    A rejected row no longer pulls the estimate its way, so no row lies between the kept and the rejected.
    With little trimming that gap falls among the usual alphas, where a smooth law would miss it.
    """
    kept, rejected, share = simulated.kept_quantiles, simulated.rejected_quantiles, simulated.rejected_share
    squares = np.unique(np.r_[kept, rejected, np.geomspace(kept[1], rejected[-1], 12)])
    tails = (1 - share) * _extended(squares, kept, KEPT_TAILS) + share * _extended(squares, rejected, REJECTED_TAILS)
    return smooth.through(squares, tails)


def _extended(squares: Floats, quantiles: Floats, tails: Floats) -> Floats:
    """Tails that fall exponentially between the quantiles, and go on so past the last."""
    quantiles, logs = np.sort(quantiles), np.log(tails)
    slope = (logs[-1] - logs[-2]) / max(quantiles[-1] - quantiles[-2], 1e-9)
    return np.asarray(
        np.exp(np.interp(squares, quantiles, logs, left=0) + slope * (squares - quantiles[-1]).clip(min=0))
    )


def matched_law(squares: Floats) -> Law:
    """The scaled chi-square whose cube root has the sample's mean and spread (Wilson and Hilferty 1931)."""
    roots = np.cbrt(squares)
    low, high = np.quantile(roots, [0.1, 0.9])
    # Outliers are left out, unless nearly all rows are alike and the others are all the spread there is.
    if high > 1.01 * low:
        roots = roots[roots <= high + 2 * (high - low)]
    n = max(len(roots), 4)
    # The mean and spread are estimates too, which widens the law as it does Student's t.
    variance = roots.var() * (n + 1) / (n - 3)
    share = float(np.clip(variance / max(roots.mean() ** 2, 1e-300), 1e-8, 0.2))
    degrees = 2 / (9 * share * (1 - share) ** 2)
    mean = (roots.mean() / (1 - 2 / (9 * degrees))) ** 3
    return Law("chi2", max(float(mean), 1e-12) / degrees, degrees)


def empirical_law(squares: Floats, rank: int) -> Law:
    """The k-th largest of n squared distances gets the p-value k / (n + 1). A heavy tail continues past them."""
    n, ordered = len(squares), np.sort(squares)
    counts = np.unique(np.geomspace(1, n, MOST_KNOTS).round().astype(np.intp))[::-1]
    values = np.unique(ordered[n - counts])
    at_least = n - np.searchsorted(ordered, values * (1 - 1e-9))
    shape = Law("beta_prime", 1, rank, 8)
    scale = max(float(np.median(ordered)), 1e-6) / shape.threshold_squared(0.5)
    return Law("beta_prime", scale, rank, 8).through(values, at_least / (n + 1))
