"""Holds the document's examples, which work from top to bottom any number of times.

Version numbers are never used again, so no example deletes version 1 of the model that the others use.
"""

from random import Random
from typing import Any

MODEL = "example"
SERIES_MODEL = "example-series"
KNOWN_MODEL = "example-known"
STREAM = "line-1"

# The required parameters have examples, so that "Try it out" works as it stands.
PARAMETERS = {"name": MODEL, "stream": STREAM, "alias": "live", "version": 1, "label": "fault"}
# These operations take other values, or further ones.
OWN_PARAMETERS: dict[str, dict[str, Any]] = {
    "delete_versions": {"first": 2, "last": 1000},
    "put_model": {"name": KNOWN_MODEL},
    "delete_model": {"name": KNOWN_MODEL},
}

BASELINE = {
    "columns": ["flow", "pressure"],
    "data": [
        *([30.1, 4.02], [31.4, 4.19], [29.2, 3.85], [32.6, 4.41], [30.8, 4.05], [28.7, 3.83], [31.9, 4.22]),
        *([29.8, 4.01], [33.1, 4.39], [30.4, 4.11], [27.9, 3.68], [31.1, 4.17], [29.5, 3.88], [32.2, 4.33]),
        [28.4, 4.9],
    ],
}
NEW_ROWS = {"data": [{"flow": 30.5, "pressure": 4.07}, {"flow": 33.0, "pressure": 3.6}]}
LABELLED_ROWS = {
    "columns": ["flow", "pressure", "fault"],
    "data": [[30.5, 4.07, 0], [33.0, 3.6, 1], [29.0, 3.86, 0], [31.8, 4.25, 0], [28.1, 4.2, 1]],
}


def _hour_of_readings() -> list[list[str | float]]:
    """Return a reading for each minute, with a flow that wanders and a pressure that follows it."""
    noise = Random(0)
    excess = 0.0
    rows: list[list[str | float]] = []
    for minute in range(60):
        excess = 0.7 * excess + noise.uniform(-1, 1)
        pressure = 4.08 + 0.14 * excess + noise.uniform(-0.05, 0.05)
        rows.append([f"2025-03-03 08:{minute:02}", round(30.6 + excess, 1), round(pressure, 2)])
    return rows


READINGS = {"time": "time", "columns": ["time", "flow", "pressure"], "data": _hour_of_readings()}
NEW_READINGS = {
    "stream": STREAM,
    "data": [
        {"time": "2025-03-03 09:00", "flow": 30.5, "pressure": 4.07},
        {"time": "2025-03-03 09:01", "flow": 30.8, "pressure": 4.12},
        {"time": "2025-03-03 09:02", "flow": 33.0, "pressure": 3.6},
    ],
}
