"""Describe the rows of a wide table by a few robust principal components (`method=pca`). Nothing here is p × p."""

from mahal.densities.subspace.fitting import SubspaceEstimator

ESTIMATOR = SubspaceEstimator()
