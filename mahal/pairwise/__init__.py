"""Measure the distances between rows, under seven metrics."""

from mahal.pairwise.matrix import DistanceMatrix, column_of_strings, pairwise_distances

__all__ = ["DistanceMatrix", "column_of_strings", "pairwise_distances"]
