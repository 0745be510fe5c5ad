"""Decide which columns of a table are features, and read them as a matrix of numbers."""
