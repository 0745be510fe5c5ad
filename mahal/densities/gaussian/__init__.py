"""Describe normal rows by one mean and covariance, with a module for each method of estimating them."""

from mahal.densities.gaussian.fitting import GaussianEstimator

ESTIMATOR = GaussianEstimator()
