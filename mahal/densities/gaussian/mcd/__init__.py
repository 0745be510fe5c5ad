"""The minimum covariance determinant: the subset of h rows that is packed most tightly."""

from mahal.densities.gaussian.mcd.estimate import Mcd

__all__ = ["ESTIMATOR", "Mcd"]

ESTIMATOR = Mcd
