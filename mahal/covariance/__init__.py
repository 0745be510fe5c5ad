"""Means and covariances, with a module for each method. Throughout, n counts rows and p counts features."""
