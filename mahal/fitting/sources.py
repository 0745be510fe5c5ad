"""Gather what it takes to fit rows that are never in one place: build a `RowSource`, and pass it to `mahal.fit`."""

from mahal.arrays import Floats, Indices
from mahal.columns.choosing import choose_features, match_features
from mahal.columns.gathering import Features
from mahal.columns.kinds import Reason
from mahal.columns.settings import ReadSettings
from mahal.covariance.moments import Moments
from mahal.covariance.screening import Bounds, complete_rows
from mahal.covariance.source import RowSource, Summary

__all__ = [
    "Bounds",
    "Features",
    "Floats",
    "Indices",
    "Moments",
    "ReadSettings",
    "Reason",
    "RowSource",
    "Summary",
    "choose_features",
    "complete_rows",
    "match_features",
]
