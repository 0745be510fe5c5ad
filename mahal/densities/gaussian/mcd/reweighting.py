"""Turn the tightest subset into an efficient estimate, with the same steps as scikit-learn's MinCovDet."""

from scipy import special

from mahal.arrays import Floats, Mask
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.cutoffs.simulated_table import KEPT_SHARE


def consistency_factor(p: int, share: float) -> float:
    """Return the factor that restores the covariance of a Gaussian cut to its nearest `share` of rows.

    It is that of Croux and Haesbroeck (1999), for p features.
    """
    return float(share / special.chdtr(p + 2, special.chdtri(p, 1 - share)))


def inliers(rows: Floats, raw: Moments, support_share: float) -> Mask:
    """Mark which of the (n, p) rows lie within the 97.5% ellipsoid of the raw estimate."""
    gaussian = Gaussian(raw.mean, raw.scatter / raw.weight)
    p = max(gaussian.rank, 1)
    limit = special.chdtri(p, 1 - KEPT_SHARE) * consistency_factor(p, support_share)
    kept: Mask = gaussian.squared_distances(rows) < limit
    return kept


def reweighted_covariance(kept: Moments, p: int) -> Floats:
    """Return the covariance of the inliers, corrected for their having been cut in p directions."""
    return kept.scatter * (consistency_factor(p, KEPT_SHARE) / kept.weight)
