"""Make the bands of expected readings that lie behind a timeline's sensors."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.report.episodes import EpisodeView
from mahal.report.findings import Findings
from mahal.report.plots import Band
from mahal.report.scales import HUGE


class Course(NamedTuple):
    """A machine's n `rows` in time order, with their times `x`, their `columns` of pixels and their unbroken `runs`."""

    rows: Indices
    x: Floats
    columns: Floats
    runs: Indices


def expected_bands(
    findings: Findings, number: int, course: Course, sensors: Sequence[int], episodes: Iterable[EpisodeView]
) -> list[Band | None]:
    """Return a band for each sensor of the machine with this number. Only the rows that are drawn are looked at."""
    judgement = findings.rows.judgements.get(number)
    if not (judgement and judgement.bands and len(course.rows)):
        return [None] * len(sensors)
    own_rows = findings.group_views[number].rows
    drawn = np.unique(np.concatenate([_extremes(findings.values[course.rows, at], course.columns) for at in sensors]))
    is_faulty = np.zeros((len(own_rows), len(findings.scores.features)), bool)
    is_faulty[own_rows.searchsorted(course.rows)] = _faulty_cells(findings, course.rows, episodes)
    course = Course(*(each[drawn] for each in course))
    lows, highs = judgement.bands(own_rows.searchsorted(course.rows), sensors, is_faulty).clip(-HUGE, HUGE)
    return [_envelope(course, low, high) for low, high in zip(lows.T, highs.T, strict=True)]


def _extremes(values: Floats, columns: Floats) -> Indices:
    """Return the places of the first, the lowest and the highest of the (n,) values in each column of pixels."""
    firsts = np.flatnonzero(np.diff(columns, prepend=-1))
    sizes = np.diff(firsts, append=len(values))
    found = [firsts]
    for extreme in np.fmin, np.fmax:
        places = np.flatnonzero(values == np.repeat(extreme.reduceat(values, firsts), sizes))
        found.append(places[np.diff(columns[places], prepend=-1) > 0])
    return np.concatenate(found)


def _faulty_cells(findings: Findings, rows: Indices, episodes: Iterable[EpisodeView]) -> Mask:
    """Mark the (n, p) cells of a machine's rows, in time order, whose sensors an episode blames."""
    features = findings.scores.features
    place_of = np.zeros(len(findings.values), np.intp)
    place_of[rows] = np.arange(len(rows))
    is_faulty = np.zeros((len(rows), len(features)), bool)
    for episode in episodes:
        for sensor in episode.fields["sensors"] if episode.row("last") >= 0 else ():
            first = EpisodeView(findings.scores, sensor).row("first")
            start = place_of[first] if first >= 0 else 0  # A negative row is in an earlier batch.
            is_faulty[start : place_of[episode.row("last")] + 1, features.index(sensor["name"])] = True
    return is_faulty


def _envelope(course: Course, low: Floats, high: Floats) -> Band:
    """Reduce the (n,) ends of a band to their extremes in each column of pixels, and break it at gaps in time."""
    firsts = np.flatnonzero(np.diff(course.columns, prepend=-1))
    points = np.array([course.x[firsts], np.fmin.reduceat(low, firsts), np.fmax.reduceat(high, firsts)])
    is_apart = (np.diff(course.runs[firsts]) > 0) & (np.diff(course.columns[firsts]) > 1)
    return Band(*np.insert(points, np.flatnonzero(is_apart) + 1, np.nan, axis=1))
