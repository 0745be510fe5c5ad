"""Fit what `method=auto` chooses: the MCD for bell-shaped rows, and otherwise a cloud with its modes and cells."""

from mahal.densities.mixture.fitting import AutomaticEstimator

ESTIMATOR = AutomaticEstimator()
