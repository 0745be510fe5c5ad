"""Attribute a row's distance to the sensors whose errors raise its highest chart."""

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.densities.forecast.charts import LONG, MEAN_CHARTS, WIDTHS
from mahal.densities.forecast.forecast import LAGS, Errors
from mahal.densities.forecast.monitor import Monitor


def contributions(monitor: Monitor, errors: Errors, at: Indices) -> Floats:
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
