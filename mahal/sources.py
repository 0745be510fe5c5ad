"""For fitting rows that are never in one place: build a `RowSource`, and pass it to `mahal.fit`."""

from mahal.arrays import Floats, Indices
from mahal.covariance.moments import Moments
from mahal.covariance.screening import Bounds, complete_rows
from mahal.covariance.source import RowSource, Summary
from mahal.features.choosing import choose_features, match_features
from mahal.features.gathering import Features
from mahal.features.habits import Habits
from mahal.features.kinds import Reason

__all__ = [
    "Bounds",
    "Features",
    "Floats",
    "Habits",
    "Indices",
    "Moments",
    "Reason",
    "RowSource",
    "Summary",
    "choose_features",
    "complete_rows",
    "match_features",
]
