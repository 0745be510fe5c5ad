"""The null distributions of an MCD fit, from simulated quantiles."""

from functools import lru_cache

import numpy as np
from scipy import special

from mahal.arrays import Floats
from mahal.cutoffs.distribution import Calibration, NullDistribution
from mahal.cutoffs.simulated_table import KEPT_TAILS, REJECTED_TAILS, TAILS, SimulatedQuantiles, simulated_quantiles

# Corrections that move no p-value by more than this factor are within the simulation's own noise.
NEGLIGIBLE_CORRECTION = 1.02
LITTLE_TRIMMING = 0.89
_DEGREES = np.geomspace(0.5, 1e5, 24)


def calibration(n: float, rank: int, search: str, support_share: float, support_size: float) -> Calibration:
    simulated = simulated_quantiles(search, n, rank, support_size)
    # The simulation is coarse for tiny tables, so their distributions are widened to err on the quiet side.
    margin = 1 + max(3 * rank + 5 - n, 0) / (rank + 3)
    training_rows = _smooth(margin * simulated.training_quantiles, rank)
    if support_share > LITTLE_TRIMMING and margin == 1 and n < 100 * (rank + 1):
        training_rows = _split(training_rows, simulated)
    return Calibration(_smooth(margin * simulated.new_quantiles, rank), training_rows)


def _smooth(quantiles: Floats, rank: int) -> NullDistribution:
    """A scaled F with the same tail (Hardin and Rocke 2005), interpolated through the other quantiles."""
    width = np.log(quantiles[-1] / quantiles[2])
    degrees = 1 / float(np.interp(width, _widths(rank)[::-1], 1 / _DEGREES[::-1]))
    scale = quantiles[2] / NullDistribution("beta_prime", 1, rank, degrees).threshold_squared(TAILS[2])
    null = NullDistribution("beta_prime", float(scale), rank, degrees)
    is_close = np.abs(np.log(null.p_values(quantiles) / TAILS)).max() < np.log(NEGLIGIBLE_CORRECTION)
    return null if is_close else null.interpolated(quantiles, TAILS)


@lru_cache(maxsize=64)
def _widths(rank: int) -> Floats:
    """For each of `_DEGREES`, the log-ratio of the F's quantiles at the two ends of the usual alphas."""
    near, far = 1 / special.betaincinv(_DEGREES / 2, rank / 2, TAILS[[2, -1], None]) - 1
    return np.asarray(np.log(far / near))


def _split(smooth: NullDistribution, simulated: SimulatedQuantiles) -> NullDistribution:
    """The distribution of training rows when few are trimmed.

    A rejected row no longer pulls the estimate its way, so no row lies between the kept and the rejected.
    With little trimming that gap falls among the usual alphas, where a smooth one would miss it.
    """
    kept, rejected, share = simulated.kept_quantiles, simulated.rejected_quantiles, simulated.rejected_share
    squares = np.unique(np.r_[kept, rejected, np.geomspace(kept[1], rejected[-1], 12)])
    tails = (1 - share) * _extended(squares, kept, KEPT_TAILS) + share * _extended(squares, rejected, REJECTED_TAILS)
    return smooth.interpolated(squares, tails)


def _extended(squares: Floats, quantiles: Floats, tails: Floats) -> Floats:
    """Tails that fall exponentially between the quantiles, and go on so past the last."""
    quantiles, logs = np.sort(quantiles), np.log(tails)
    slope = (logs[-1] - logs[-2]) / max(quantiles[-1] - quantiles[-2], 1e-9)
    return np.asarray(
        np.exp(np.interp(squares, quantiles, logs, left=0) + slope * (squares - quantiles[-1]).clip(min=0))
    )
