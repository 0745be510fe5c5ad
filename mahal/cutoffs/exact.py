"""The null distributions that theory gives for Gaussian rows."""

from mahal.cutoffs.distribution import Calibration, NullDistribution


def chi2(rank: int) -> NullDistribution:
    """With a known mean and covariance."""
    return NullDistribution("chi2", 1.0, rank)


def calibration(n: float, rank: int) -> Calibration:
    """After a classical fit of n rows: Hotelling's (1931) distribution for new rows, and Wilks' (1962) for its own."""
    return Calibration(
        new_rows=NullDistribution("beta_prime", (n + 1) * (n - 1) / n, rank, n - rank),
        training_rows=NullDistribution("beta", (n - 1) ** 2 / n, rank, n - rank - 1),
    )
