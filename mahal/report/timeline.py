"""Make the plot of a series' distances and sensors over time."""

from collections.abc import Sequence

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.relations import Relations
from mahal.densities.forecast.timeline import LONGEST_STEP
from mahal.errors import counted
from mahal.report.episodes import EpisodeView, episodes_of
from mahal.report.expected import Course, expected_bands
from mahal.report.findings import Findings
from mahal.report.plots import Axis, Lane, Span, TimeKind, TimelinePlot, Track
from mahal.report.scales import HUGE
from mahal.text import legible

MOST_MACHINES, MOST_FAULTY_MACHINES = 3, 8
MOST_SENSORS, MOST_NAMED_SENSORS = 3, 8
# The letters of a name that fit above a narrow lane.
NAME_ROOM = 32
# Chance episodes would otherwise shade all of a long log.
MOST_SHADED = 30
# A line is reduced to this many columns, about as many as the PNG has pixels across its axes.
COLUMNS = 1200


def timeline(findings: Findings, sensors: Sequence[int] = (), row: int | None = None) -> TimelinePlot:
    """Plot the machines with the worst episodes, or that of `row`. By default, show the sensors behind those."""
    scores = findings.scores
    group_views = findings.group_views
    times = scores.times
    ranked = sorted(episodes_of(scores), key=lambda each: each.severity, reverse=True)
    episodes: dict[str | None, dict[int, EpisodeView]] = {}
    for rank, each in enumerate(ranked, 1):
        group = str(each.fields["group"]) if "group" in each.fields else None
        episodes.setdefault(group, {})[rank] = each
    present = [at for at, view in enumerate(group_views) if len(view.rows)]
    present.sort(key=lambda at: min(episodes.get(group_views[at].label, [np.inf])))
    n_faulty = sum(any(not each.fields["chance"] for each in own.values()) for own in episodes.values())
    n_shown = min(max(n_faulty, MOST_MACHINES), MOST_FAULTY_MACHINES)
    shown = (present[:n_shown] or [0]) if row is None else [int(findings.group_of[row])]
    remarks = [f"{counted(len(ranked), 'episode')}, numbered from the worst." if ranked else "No episodes."]
    if len(shown) < len(present):
        remarks.append(f"Shown: {len(shown)} of {len(present):,} groups{', the worst first' if row is None else ''}.")
    if any(len(episodes.get(group_views[at].label, ())) > MOST_SHADED for at in shown):
        remarks.append(f"Only the worst {MOST_SHADED} {'of a group ' if len(group_views) > 1 else ''}are shaded.")
    n_untimed = int(np.isnan(times.seconds).sum()) if times else 0
    if n_untimed:
        remarks.append(f"Left out for a missing time: {counted(n_untimed, 'row')}.")
    places = times.local if times else findings.row_numbers
    tracks = [_track(findings, at, places, episodes.get(group_views[at].label, {}), sensors) for at in shown]
    label = legible(findings.model.time, 40) if times else scores.row_word.capitalize()
    clock: TimeKind = None
    if times and times.spelling.kind != "number":
        clock = "dates" if times.is_calendar else "day"
    return TimelinePlot("Distance and sensors over time", " ".join(remarks), label, clock, tracks)


def _track(
    findings: Findings, number: int, places: Floats, episodes: dict[int, EpisodeView], sensors: Sequence[int]
) -> Track:
    """Make one machine's lanes. `places`, (n,), are all rows' times, and `episodes` its own, by rank among all."""
    view = findings.group_views[number]
    times = findings.scores.times
    rows = view.rows
    shaded = list(episodes.items())[:MOST_SHADED]
    runs = np.zeros(len(rows), np.intp)
    if times:
        rows = rows[~np.isnan(places[rows])]
        rows = rows[np.argsort(places[rows], kind="stable")]
        step = view.population.density.time_step or np.inf
        runs = (np.diff(places[rows], prepend=-np.inf) > LONGEST_STEP * step).cumsum()
    x = places[rows]
    limits = (float(x.min()), float(x.max())) if len(x) else (0.0, 0.0)
    distances = findings.distances[rows]
    distances[distances == Relations.NEAREST_BREAK] = np.nan  # It marks a frozen sensor, and would squash real peaks.
    lanes = [_lane("Distance", x, distances, runs, limits, view.threshold)]
    names = findings.feature_names(NAME_ROOM)
    sensors = sensors or _top_sensors(findings.scores.features, [each for _, each in shaded])
    bands = expected_bands(findings, number, Course(rows, x, _columns(x, limits), runs), sensors, episodes.values())
    for at, band in zip(sensors, bands, strict=True):
        lane = _lane(names[findings.scores.features[at]], x, findings.values[rows, at], runs, limits)
        lanes.append(lane._replace(band=band))
    spans = []
    for rank, episode in shaded:
        first, last = episode.row("first"), episode.row("last")
        if last >= 0:  # A negative row is in an earlier batch.
            start = limits[0] if first < 0 else places[first]
            spans.append(Span(start, places[last], episode.has_stopped, rank))
    name = "" if view.label is None else f"Group {findings.group_names(NAME_ROOM)[number]}"
    return Track(name, limits, lanes, spans)


def _top_sensors(features: Sequence[str], episodes: Sequence[EpisodeView]) -> list[int]:
    """Choose sensors to show: the main one of each episode, worst first, then their second ones, and so on."""
    named = [(place, each["name"]) for one in episodes for place, each in enumerate(one.fields["features"])]
    names = [name for _, name in sorted(named, key=lambda pair: pair[0])] + list(features)
    return [features.index(name) for name in list(dict.fromkeys(names))[:MOST_SENSORS]]


def _lane(
    name: str, x: Floats, y: Floats, runs: Indices, limits: tuple[float, float], cutoff: float | None = None
) -> Lane:
    """Make a lane of (n,) values. `runs`, (n,), number the stretches between gaps in time."""
    is_known = ~np.isnan(y)
    runs = (runs + (~is_known).cumsum())[is_known]  # A missing value ends a stretch too.
    x = x[is_known]
    y = y[is_known].clip(-HUGE, HUGE)
    if not len(y):
        return Lane(x, Axis(name, y, (0, cutoff or 1)), cutoff)
    x_drawn, y_drawn = outline(x, y, runs, limits)
    return Lane(x_drawn, Axis(name, y_drawn, _usual_range(y) if cutoff is None else (0, cutoff)), cutoff)


def _usual_range(values: Floats) -> tuple[float, float]:
    """Return the values' range without the farthest few, unless all the others are equal. It is never empty."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest").tolist()
    if low == high:
        low, high = values.min(), values.max()
    return (low, high) if low < high else (low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10)


def _columns(x: Floats, limits: tuple[float, float]) -> Floats:
    """Return the number of the column of pixels in which each of the (n,) times lies."""
    return (x - limits[0]) // ((limits[1] - limits[0]) / COLUMNS or 1)


def outline(x: Floats, y: Floats, runs: Indices, limits: tuple[float, float]) -> tuple[Floats, Floats]:
    """Reduce a line to the first, lowest, highest and last value in each column of pixels, which look the same.

    NaN breaks the line between runs that are more than a column apart.
    """
    width = (limits[1] - limits[0]) / COLUMNS or 1
    firsts = np.flatnonzero(np.diff(_columns(x, limits), prepend=-1))
    lasts = np.append(firsts[1:], len(x)) - 1
    middles = x[firsts] + (x[lasts] - x[firsts]) / 2
    xs = np.column_stack([x[firsts], middles, middles, x[lasts]]).ravel()
    ys = np.column_stack([y[firsts], np.minimum.reduceat(y, firsts), np.maximum.reduceat(y, firsts), y[lasts]]).ravel()
    is_apart = (runs[firsts[1:]] != runs[lasts[:-1]]) & (x[firsts[1:]] - x[lasts[:-1]] > width)
    breaks = 4 * (np.flatnonzero(is_apart) + 1)
    points = np.insert(np.array([xs, ys]), breaks, np.nan, axis=1)
    x, y = points[:, (np.diff(points, prepend=np.nan) != 0).any(axis=0)]  # A column of one row has it four times.
    return x, y
