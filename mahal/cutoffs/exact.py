"""Give the null distributions that theory derives for Gaussian rows."""

from mahal.cutoffs.distribution import Calibration, NullDistribution


def chi2(rank: int) -> NullDistribution:
    """Return the distribution of squared distances from a known mean and covariance."""
    return NullDistribution("chi2", 1.0, rank)


def calibration(n: float, rank: int) -> Calibration:
    """Return the distributions after a classical fit of n rows.

    New rows have Hotelling's (1931), and the fit's own rows Wilks' (1962).
    """
    return Calibration(
        new_rows=NullDistribution("beta_prime", (n + 1) * (n - 1) / n, rank, n - rank),
        training_rows=NullDistribution("beta", (n - 1) ** 2 / n, rank, n - rank - 1),
    )
