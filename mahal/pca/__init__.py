"""Robust principal components, for tables that are too wide for a covariance. Nothing here is p × p."""
