"""Attribute a row's distance to the sensors whose errors raise its highest chart, or that are held or frozen."""

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.relations import Relations
from mahal.densities.density import Cells
from mahal.densities.forecast.charts import LONG, MEAN_CHARTS, WIDTHS
from mahal.densities.forecast.forecast import LAGS, Errors
from mahal.densities.forecast.monitor import FARTHEST, Monitor
from mahal.densities.forecast.trace import Trace
from mahal.densities.forecast.view import View


def explain(trace: Trace, slots: Indices) -> Cells:
    """Explain the (k, p) cells of k slots, in the units of their readings. A frozen sensor has no expected value."""
    monitor = trace.view.monitor
    falls, expected = _by_charts(trace, slots)
    usual = monitor.usual(trace.view.wall[slots]).T
    held_offsets, held_distances = _of_held_cells(trace, slots)
    is_held = ~np.isnan(held_distances)
    falls = np.where(is_held, held_distances**2, falls)
    expected = np.where(is_held, usual + held_offsets * monitor.scaling.spread, expected)
    falls[np.isnan(trace.converted.columns[:, slots].T)] = np.nan
    is_frozen = frozen_cells(trace, slots)
    falls[is_frozen] = Relations.NEAREST_BREAK**2
    expected[is_frozen] = np.nan
    return Cells.of(falls, trace.converted.to_readings(expected, slots), trace.usual(slots))


def culprits(trace: Trace, slots: Indices, least_distance: float) -> Mask:
    """Mark the (k, p) cells of k slots that are held, or make most of a charted distance of at least this size."""
    is_culprit: Mask = ~np.isnan(_of_held_cells(trace, slots)[1])
    far = np.flatnonzero(trace.charted[slots] >= least_distance)
    falls = np.where(np.isnan(trace.view.columns[:, slots[far]].T), 0, _by_charts(trace, slots[far])[0])
    is_culprit[far, falls.argmax(axis=1)] |= falls.max(axis=1) > trace.charted[slots[far]] ** 2 / 2
    return is_culprit


def frozen_cells(trace: Trace, slots: Indices) -> Mask:
    """Mark the (k, p) cells of k slots whose sensors are frozen."""
    is_frozen = np.zeros(trace.view.columns.shape if trace.frozen.found else (len(trace.view.columns), 1), bool)
    for spell in trace.frozen.found:
        is_frozen[spell.sensor, spell.slots] = True
    return is_frozen.take(slots, axis=1, mode="clip").T


def _of_held_cells(trace: Trace, slots: Indices) -> Floats:
    """Return the expected offsets and the distances, (2, k, p), of the cells of k slots, or NaN if not held."""
    wanted, order = np.unique(slots, return_inverse=True)
    parts = np.full((2, len(wanted), len(trace.view.columns)), np.nan)
    if trace.held:
        sensors, held_slots, *numbers = map(np.array, zip(*trace.held, strict=True))
        is_wanted = np.isin(held_slots, wanted)
        parts[:, wanted.searchsorted(held_slots[is_wanted]), sensors[is_wanted]] = np.array(numbers)[:, is_wanted]
    return parts[:, order]


def _by_charts(trace: Trace, slots: Indices) -> Floats:
    """Return the falls in the squared distances and the expected values, (2, k, p), by each slot's highest chart."""
    parts = np.empty((2, len(slots), len(trace.view.columns)))
    for start, stop in trace.view.blocks():
        in_block = np.flatnonzero((slots >= start) & (slots < stop))
        for view, is_own in trace.view.by_step(start, stop) if len(in_block) else ():
            own = in_block[is_own[slots[in_block] - start]]
            if len(own):
                by_levels = _by_levels(view, slots[own], trace.charted[slots[own]])
                parts[:, own] = np.where(np.isnan(by_levels), _by_forecast(view, slots[own]), by_levels)
    return parts


def _by_forecast(view: View, slots: Indices) -> tuple[Floats, Floats]:
    """Return the (k, p) falls and expected values that the forecast's errors give k slots."""
    monitor = view.monitor
    first = int(slots.min())
    parts = _contributions(monitor, view.errors(first, int(slots.max()) + 1), slots - first)
    if monitor.spreads:
        parts[1:, :, monitor.spreads.columns] *= monitor.spreads.at(view.wall[slots]).T
    falls, offsets, lasting_offsets = parts
    usual = monitor.usual(view.wall[slots]).T
    spread = monitor.scaling.spread
    seen = view.columns[:, slots].T.clip(usual - FARTHEST * spread, usual + FARTHEST * spread)
    # The forecast has followed a lasting fault part of the way. A sensor is expected no farther back than usual.
    candidates = [seen - offsets * spread, seen - lasting_offsets * spread, usual]
    return falls, np.where(monitor.forecast.varies, np.median(candidates, axis=0), usual)


def _by_levels(view: View, slots: Indices, charted: Floats) -> Floats:
    """Return the (2, k, p) squares and expected values where a level chart has the `charted` distance, else NaN."""
    squares, errors = np.full((2, len(slots), len(view.columns)), np.nan)
    first = int(slots.min())
    for chart, levels in view.levels(first, int(slots.max()) + 1):
        distances = levels.distances[:, slots - first].T
        leads = np.flatnonzero(distances.max(axis=1) >= charted * (1 - 1e-9))
        squares[leads] = 0
        squares[np.ix_(leads, chart.columns)] = distances[leads] ** 2
        errors[np.ix_(leads, chart.columns)] = levels.errors[:, slots[leads] - first].T
    return np.array([squares, view.columns[:, slots].T - errors])


def _contributions(monitor: Monitor, errors: Errors, at: Indices) -> Floats:
    """Return a (3, k, p) array that tells what each of p sensors adds to the distances of the k rows `at`.

    Its three layers are the fall in the squared distance if one sensor's error were free to move, how far it would
    move, and how far off the sensor must have stood all along to leave that error. All come from a least-squares fit
    of the chart's errors along the direction in which that sensor moves them.

    A control chart sums up the last few forecast errors, and a row's distance is that of its highest chart. The widest
    chart covers LONG errors, so `errors` must begin LONG − 1 rows before row 0.
    """
    charts, forecast = monitor.charts, monitor.forecast
    current_weights, *lag_weights = np.split(forecast.weights, LAGS + 1, axis=1)
    distances = charts.distances(charts.values(errors)[:, at])
    highest_chart = distances.argmax(axis=0)
    result = np.empty((3, len(at), forecast.p))
    for chart, (width, whitening) in enumerate(zip(WIDTHS, charts.whitenings, strict=True)):
        rows = np.flatnonzero(highest_chart == chart)
        if not len(rows):
            continue
        slots = at[rows, None] + np.arange(LONG - width, LONG)
        recent = errors.whitened.T[slots] @ whitening.T  # (rows, width, p)
        directions = whitening @ current_weights  # A column for each sensor.
        squared_norms = (directions**2).sum(axis=0)
        # A gain is the share of a lasting shift that stays in the error once the forecast has followed it.
        gains = np.ones(forecast.p)
        if chart in MEAN_CHARTS:
            recent = recent.mean(axis=1, keepdims=True)
            gains += (directions * (whitening @ sum(lag_weights))).sum(axis=0) / squared_norms
            gains[forecast.wandering] = 1
        projections = recent @ directions
        explained_squares = (projections**2).sum(axis=1) / squared_norms
        total_squares = np.maximum((recent**2).sum(axis=(1, 2)), 1e-300)
        falls = explained_squares * (distances[chart, rows] ** 2 / total_squares)[:, None]
        offsets = projections[:, -1] / squared_norms
        # A gain near zero would make the lasting shift boundless, so it gets a floor.
        result[:, rows] = falls, offsets, offsets / gains.clip(1e-3, 1)
    return result
