"""Findings of a series → the plot of its distances and sensors over time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.relations import Relations
from mahal.errors import counted
from mahal.report.episodes import Episode, episodes_of
from mahal.report.findings import Findings
from mahal.report.plots import Axis, Clock, Lane, Span, Timeline, Track
from mahal.report.scales import HUGE
from mahal.text import legible

if TYPE_CHECKING:
    from mahal.series.model import SeriesModel

MOST_MACHINES, MOST_SENSORS, MOST_NAMED_SENSORS = 3, 3, 8
# The letters of a name that fit above a narrow lane.
NAME_ROOM = 32
# Chance episodes would otherwise shade all of a long log.
MOST_SHADED = 30
# About as many as the PNG has pixels across its axes.
COLUMNS = 1200
# As in scoring: a step longer than this many usual ones has skipped a reading.
GAP = 1.5


def timeline(findings: Findings, sensors: Sequence[int] = (), row: int | None = None) -> Timeline:
    """Of the machines with the worst episodes, or that of `row`."""
    scores, clouds, times = findings.scores, findings.clouds, findings.scores.times
    ranked = sorted(episodes_of(scores), key=lambda each: each.severity, reverse=True)
    episodes: dict[str | None, dict[int, Episode]] = {}
    for rank, each in enumerate(ranked, 1):
        episodes.setdefault(str(each.fields["group"]) if "group" in each.fields else None, {})[rank] = each
    present = [at for at, cloud in enumerate(clouds) if len(cloud.rows)]
    present.sort(key=lambda at: min(episodes.get(clouds[at].label, [np.inf])))
    shown = (present[:MOST_MACHINES] or [0]) if row is None else [int(findings.cloud_of[row])]
    remarks = [f"{counted(len(ranked), 'episode')}, numbered from the worst." if ranked else "No episodes."]
    if len(shown) < len(present):
        remarks.append(f"Shown: {len(shown)} of {len(present):,} groups{', the worst first' if row is None else ''}.")
    if any(len(episodes.get(clouds[at].label, ())) > MOST_SHADED for at in shown):
        remarks.append(f"Only the worst {MOST_SHADED} {'of a group ' if len(clouds) > 1 else ''}are shaded.")
    if times and (n_untimed := int(np.isnan(times.seconds).sum())):
        remarks.append(f"Left out for a missing time: {counted(n_untimed, 'row')}.")
    places = times.local if times else findings.row_numbers
    tracks = [_track(findings, at, places, episodes.get(clouds[at].label, {}), sensors) for at in shown]
    label = legible(findings.model.time, 40) if times else scores.row_word.capitalize()
    clock: Clock = None if not times or times.spelling.kind == "number" else "dates" if times.is_calendar else "day"
    return Timeline("Distance and sensors over time", " ".join(remarks), label, clock, tracks)


def _track(
    findings: Findings, number: int, places: Floats, episodes: dict[int, Episode], sensors: Sequence[int]
) -> Track:
    """`episodes` are the machine's, by their rank among all."""
    cloud, times = findings.clouds[number], findings.scores.times
    rows, shaded = cloud.rows, list(episodes.items())[:MOST_SHADED]
    runs = np.zeros(len(rows), np.intp)
    if times:
        rows = rows[~np.isnan(places[rows])]
        rows = rows[np.argsort(places[rows], kind="stable")]
        step = cast("SeriesModel", findings.model).monitors[number].step or np.inf
        runs = (np.diff(places[rows], prepend=-np.inf) > GAP * step).cumsum()
    x = places[rows]
    limits = (float(x.min()), float(x.max())) if len(x) else (0.0, 0.0)
    distances = findings.distances[rows]
    distances[distances == Relations.NEAREST_BREAK] = np.nan  # It marks a frozen sensor, and would squash real peaks.
    lanes = [_lane("Distance", x, distances, runs, limits, cloud.threshold)]
    names = findings.feature_names(NAME_ROOM)
    for at in sensors or _top_sensors(findings.scores.features, [each for _, each in shaded]):
        lanes.append(_lane(names[findings.scores.features[at]], x, findings.values[rows, at], runs, limits))
    spans = [
        Span(limits[0] if each.row("first") < 0 else places[each.row("first")], places[last], each.is_frozen, rank)
        for rank, each in shaded
        if (last := each.row("last")) >= 0
    ]
    return Track(
        "" if cloud.label is None else f"Group {findings.group_names(NAME_ROOM)[number]}", limits, lanes, spans
    )


def _top_sensors(features: Sequence[str], episodes: Sequence[Episode]) -> list[int]:
    """The main one of each episode, worst first, then their second ones, and so on."""
    named = [(place, each["name"]) for one in episodes for place, each in enumerate(one.fields["features"])]
    names = [name for _, name in sorted(named, key=lambda pair: pair[0])] + list(features)
    return [features.index(name) for name in list(dict.fromkeys(names))[:MOST_SENSORS]]


def _lane(
    name: str, x: Floats, y: Floats, runs: Indices, limits: tuple[float, float], cutoff: float | None = None
) -> Lane:
    """`runs` number the stretches between gaps in time. A missing value ends one too."""
    is_known = ~np.isnan(y)
    x, y, runs = x[is_known], y[is_known].clip(-HUGE, HUGE), (runs + (~is_known).cumsum())[is_known]
    if not len(y):
        return Lane(x, Axis(name, y, (0, cutoff or 1)), cutoff)
    x_drawn, y_drawn = outline(x, y, runs, limits)
    return Lane(x_drawn, Axis(name, y_drawn, _usual_range(y) if cutoff is None else (0, cutoff)), cutoff)


def _usual_range(values: Floats) -> tuple[float, float]:
    """Without the farthest few, unless all the others are equal."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest").tolist()
    if low == high:
        low, high = values.min(), values.max()
    return (low, high) if low < high else (low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10)


def outline(x: Floats, y: Floats, runs: Indices, limits: tuple[float, float]) -> tuple[Floats, Floats]:
    """The first, lowest, highest and last value of each column of pixels, which draw the same line as all would.

    NaN breaks the line between runs that are more than a column apart.
    """
    width = (limits[1] - limits[0]) / COLUMNS or 1
    firsts = np.flatnonzero(np.diff((x - limits[0]) // width, prepend=-1))
    lasts = np.append(firsts[1:], len(x)) - 1
    middles = x[firsts] + (x[lasts] - x[firsts]) / 2
    xs = np.column_stack([x[firsts], middles, middles, x[lasts]]).ravel()
    ys = np.column_stack([y[firsts], np.minimum.reduceat(y, firsts), np.maximum.reduceat(y, firsts), y[lasts]]).ravel()
    is_apart = (runs[firsts[1:]] != runs[lasts[:-1]]) & (x[firsts[1:]] - x[lasts[:-1]] > width)
    breaks = 4 * (np.flatnonzero(is_apart) + 1)
    points = np.insert(np.array([xs, ys]), breaks, np.nan, axis=1)
    x, y = points[:, (np.diff(points, prepend=np.nan) != 0).any(axis=0)]  # A column of one row has it four times.
    return x, y
