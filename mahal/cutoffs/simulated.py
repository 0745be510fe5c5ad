"""Build the null distributions of a minimum covariance determinant (MCD) fit from simulated quantiles."""

from functools import lru_cache

import numpy as np
from scipy import special

from mahal.arrays import Floats
from mahal.cutoffs.distribution import Calibration, NullDistribution
from mahal.cutoffs.simulated_table import KEPT_TAILS, REJECTED_TAILS, TAILS, SimulatedQuantiles, simulated_quantiles

# A tolerance: interpolation is skipped when it would move no p-value by more than this factor.
NEGLIGIBLE_CORRECTION = 1.02
# Above this support share, kept and rejected training rows are described apart. Without that, 100 rows of
# 20 features at a share of 0.95 are flagged at 0.6 to 1.5 times alpha. The parts are not simulated for low shares.
LITTLE_TRIMMING = 0.89
# The gap between the two closes as rows are added. In tables longer than this, both ways gave rates within 10% of
# each other, so the simpler one is used.
MOST_SPLIT_ROWS_PER_FEATURE = 100
# The degrees of freedom among which the F's denominator is interpolated.
_DEGREES = np.geomspace(0.5, 1e5, 24)
# The F goes through this one of `TAILS`, 5%, and through the last.
_ANCHOR = 2


def calibration(n: float, rank: int, search: str, support_share: float, support_size: float) -> Calibration:
    """Return the null distributions of an MCD fit whose subset held `support_size` of n rows."""
    simulated = simulated_quantiles(search, n, rank, support_size)
    # The simulation is coarse for tiny tables, so their distributions are widened to err on the quiet side.
    margin = 1 + max(fewest_calibrated_rows(rank) - n, 0) / (rank + 3)
    training_rows = _scaled_f(margin * simulated.training_quantiles, rank)
    if support_share > LITTLE_TRIMMING and margin == 1 and n < MOST_SPLIT_ROWS_PER_FEATURE * (rank + 1):
        training_rows = _kept_and_rejected(training_rows, simulated)
    return Calibration(_scaled_f(margin * simulated.new_quantiles, rank), training_rows)


def fewest_calibrated_rows(rank: int) -> int:
    """Return the number of rows below which the simulated quantiles can be too low, and need a margin.

    Without one, 4 rows of 2 features are flagged at 1.5 times alpha.
    """
    return 3 * rank + 5


def _scaled_f(quantiles: Floats, rank: int) -> NullDistribution:
    """Return a scaled F with the same tail (Hardin and Rocke 2005), corrected to pass through all the quantiles."""
    width = np.log(quantiles[-1] / quantiles[_ANCHOR])
    degrees = 1 / float(np.interp(width, _widths(rank)[::-1], 1 / _DEGREES[::-1]))
    scale = quantiles[_ANCHOR] / NullDistribution("beta_prime", 1, rank, degrees).threshold_squared(TAILS[_ANCHOR])
    null = NullDistribution("beta_prime", float(scale), rank, degrees)
    is_close = np.abs(np.log(null.p_values(quantiles) / TAILS)).max() < np.log(NEGLIGIBLE_CORRECTION)
    return null if is_close else null.interpolated(quantiles, TAILS)


@lru_cache(maxsize=64)
def _widths(rank: int) -> Floats:
    """Return, for each of `_DEGREES`, the log-ratio of the F's quantiles at the two ends of the usual alphas."""
    near, far = 1 / special.betaincinv(_DEGREES / 2, rank / 2, TAILS[[_ANCHOR, -1], None]) - 1
    return np.asarray(np.log(far / near))


def _kept_and_rejected(smooth: NullDistribution, simulated: SimulatedQuantiles) -> NullDistribution:
    """Return the distribution of training rows as a mixture of those that reweighting keeps and rejects.

    A rejected row no longer pulls the estimate its way, so no row lies between the kept and the rejected.
    With little trimming that gap falls among the usual alphas, where a smooth one would miss it.
    """
    kept = simulated.kept_quantiles
    rejected = simulated.rejected_quantiles
    share = simulated.rejected_share
    squares = np.unique(np.r_[kept, rejected, np.geomspace(kept[1], rejected[-1], 12)])
    tails = (1 - share) * _exponential_tails(squares, kept, KEPT_TAILS) + share * _exponential_tails(
        squares, rejected, REJECTED_TAILS
    )
    return smooth.interpolated(squares, tails)


def _exponential_tails(squares: Floats, quantiles: Floats, tails: Floats) -> Floats:
    """Return p-values at `squares` that fall exponentially between the quantiles, and go on so past the last."""
    quantiles = np.sort(quantiles)
    logs = np.log(tails)
    slope = (logs[-1] - logs[-2]) / max(quantiles[-1] - quantiles[-2], 1e-9)
    within = np.interp(squares, quantiles, logs, left=0)
    excess = (squares - quantiles[-1]).clip(min=0)
    return np.asarray(np.exp(within + slope * excess))
