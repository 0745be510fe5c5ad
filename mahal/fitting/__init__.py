"""Fit a model to a table."""
