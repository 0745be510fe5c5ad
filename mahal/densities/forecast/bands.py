"""Say between which readings each sensor was expected, in a way that does not follow a lasting fault.

The forecast does follow one. So a band rests on the sensor's usual level, on its recent level if it wanders, or on the
other sensors of its row, whichever is the most exact. Cells that are known to be faulty take no part.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.prediction import predicted
from mahal.densities.forecast.forecast import RECENT, recent_means
from mahal.densities.forecast.jumps import OCTAVES
from mahal.densities.forecast.level_chart import LEAST_LIMITS
from mahal.densities.forecast.spreads import spreads_at
from mahal.densities.forecast.trace import Trace
from mahal.densities.forecast.view import View

# A band reaches this many usual errors to each side.
N_ERRORS = 3


class _Expectation(NamedTuple):
    """Holds a sensor's (k,) expected `values` as they are judged, and how far the band reaches to each side."""

    values: Floats
    reaches: Floats


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def bands(trace: Trace, rows: Indices, sensors: Sequence[int], is_faulty: Mask) -> Floats:
    """Return the lowest and highest expected readings, (2, k, m), of m sensors in k of the trace's n rows.

    `is_faulty`, (n, p), marks the cells that cannot be trusted. A cell of which nothing is expected has NaN.
    """
    timeline = trace.timeline
    is_off = np.zeros(trace.view.columns.shape, bool)
    is_off[:, timeline.slots] = is_faulty[timeline.rows].T
    view = replace(trace.view, columns=np.where(is_off, np.nan, trace.view.columns))
    slot_of_row = timeline.by_row(np.arange(timeline.length, dtype=float), trace.n_rows)[rows]
    has_slot = ~np.isnan(slot_of_row)
    slots = slot_of_row[has_slot].astype(np.intp)
    result = np.full((2, len(rows), len(sensors)), np.nan)
    for place, sensor in enumerate(sensors if len(slots) else ()):
        ends = _ends(trace, view, sensor, slots)
        if sensor in trace.converted.meters and is_off[sensor].any():
            counted_on = _of_faulty_meter(trace, view, sensor, is_off[sensor])
            ends = np.where(is_off[sensor, slots], counted_on[:, slots], ends)
        result[:, has_slot, place] = ends
    return result


def _ends(trace: Trace, view: View, sensor: int, slots: Indices) -> Floats:
    """Return the lowest and highest expected readings, (2, k), of a sensor in k slots."""
    candidates = list(_by_other_sensors(view, sensor, slots))
    if not (candidates and sensor in view.monitor.forecast.wandering):  # A recent level would follow a slow fault.
        candidates.append(_by_own_level(view, sensor, slots))
    values, reaches = min(candidates, key=lambda each: each.reaches.mean())
    reaches = reaches + view.steps[slots] / 2
    rows = np.zeros((len(slots), len(view.columns)))
    ends = []
    for side in -1, 1:
        rows[:, sensor] = values + side * reaches
        ends.append(trace.converted.to_readings(rows, slots)[:, sensor])
    return np.where(np.isnan(trace.converted.columns[sensor, slots]), np.nan, ends)


def _of_faulty_meter(trace: Trace, view: View, sensor: int, is_off: Mask) -> Floats:
    """Return a meter's (2, n) band in the marked slots, which counts on from the reading before each such stretch."""
    bases = trace.converted.bases[trace.converted.meters.index(sensor)]
    slots = np.flatnonzero(is_off)
    low, high = _ends(trace, view, sensor, slots) - bases[slots]
    increments, squares = np.nan_to_num([(low + high) / 2, ((high - low) / 2) ** 2])
    result = np.full((2, len(is_off)), np.nan)
    for own in np.split(np.arange(len(slots)), np.flatnonzero(np.diff(slots) > 1) + 1):
        readings = bases[slots[own[0]]] + increments[own].cumsum()
        reaches = np.sqrt(squares[own].cumsum())
        result[:, slots[own]] = readings - reaches, readings + reaches
    return result


def _by_own_level(view: View, sensor: int, slots: Indices) -> _Expectation:
    """Expect a sensor at its usual level for the time, or if it wanders, near its latest trusted values."""
    monitor, wall = view.monitor, view.wall[slots]
    forecast, spread = monitor.forecast, monitor.scaling.spread[sensor]
    values = monitor.usual(wall)[sensor]
    error = np.sqrt(forecast.moments.covariance[sensor, sensor] + forecast.rounding[sensor])
    reaches = N_ERRORS * error * spreads_at(monitor.spreads, wall, forecast.p)[sensor]
    if sensor in forecast.wandering:
        offsets = view.standardised(0, len(view.wall), RECENT)[sensor]
        # The place of the last trusted value before each slot, which the slot after it has in its recent mean.
        places = np.where(np.isnan(offsets), 0, np.arange(len(offsets)))
        latest = np.maximum.accumulate(places)[slots + RECENT - 1].clip(min=RECENT - 1)
        means = recent_means(offsets[None])[0, latest - RECENT + 1]
        values = values + spread * (means + forecast.moments.mean[sensor])
        # The longer it has gone unseen, the farther it may have got by itself.
        n_unseen = slots + RECENT - 1 - latest
        octaves = np.log2(n_unseen + 1).astype(np.intp).clip(max=OCTAVES - 1)
        reaches = np.maximum(reaches, monitor.jumps.limits[sensor, octaves] * (n_unseen > 0))
    return _Expectation(values, spread * reaches)


def _by_other_sensors(view: View, sensor: int, slots: Indices) -> Iterator[_Expectation]:
    """Yield what the rest of each row suggests, under each level chart that judges the sensor."""
    monitor = view.monitor
    seen = view.columns[:, slots]
    for chart in monitor.level_charts:
        for at in np.flatnonzero((chart.columns == sensor) & (chart.slopes[0] > 0)).tolist():
            given = monitor.without_cycles(seen, view.wall[slots]) if chart.without_cycles else seen
            cycle = monitor.cycles.at(view.wall[slots])[sensor] if chart.without_cycles and monitor.cycles else 0
            values, within, between = predicted(chart.modes, given[chart.columns].T, at)
            # A chart's limit tells how much wider than a bell's the errors of its baseline were.
            widening = 1 / (chart.slopes[0, at] * LEAST_LIMITS[0])
            yield _Expectation(values + cycle, N_ERRORS * np.sqrt(widening**2 * within + between))
