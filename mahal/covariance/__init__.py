"""Estimate means and covariances, and measure rows by them. Throughout, n counts rows and p counts features."""
