"""The minimum covariance determinant: the subset of h rows that is packed most tightly."""

from mahal.covariance.mcd.estimate import Mcd

__all__ = ["ESTIMATOR", "Mcd"]

ESTIMATOR = Mcd
