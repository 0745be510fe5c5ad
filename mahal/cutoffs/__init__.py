"""Describe how the squared distances of normal rows are distributed, and so what p-value each has."""
