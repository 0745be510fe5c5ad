"""Read a column of times, however it is spelled."""

from mahal.tables.times.reading import read_times, time_columns
from mahal.tables.times.values import Times, TimeSpelling

__all__ = ["TimeSpelling", "Times", "read_times", "time_columns"]
