"""Which sensors' errors raise a chart."""

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.densities.forecast.charts import LONG, WIDTHS
from mahal.densities.forecast.forecast import LAGS, Errors
from mahal.densities.forecast.monitor import Monitor


def contributions(monitor: Monitor, errors: Errors, at: Indices) -> Floats:
    """(3, k, p) for the rows `at`, each on its highest chart. The errors begin LONG − 1 rows before row 0.

    The three are the fall in d² if one sensor's error were free to move, how far it would move, and how far off
    the sensor must have stood all along to leave that error.
    """
    charts, forecast = monitor.charts, monitor.forecast
    on_now, *on_earlier = np.split(forecast.weights, LAGS + 1, axis=1)
    distances = charts.distances(charts.values(errors)[:, at])
    parts = np.empty((3, len(at), forecast.p))
    for chart, (width, axes) in enumerate(zip(WIDTHS, charts.axes, strict=True)):
        if not len(own := np.flatnonzero(distances.argmax(axis=0) == chart)):
            continue
        recent = errors.whitened.T[at[own, None] + np.arange(LONG - width, LONG)] @ axes.T
        directions, gains = axes @ on_now, np.ones(forecast.p)
        stiffness = (directions**2).sum(axis=0)
        if 0 < chart < len(WIDTHS) - 1:  # A chart of mean errors.
            recent = recent.mean(axis=1, keepdims=True)
            gains += (directions * (axes @ sum(on_earlier))).sum(axis=0) / stiffness
            gains[forecast.wandering] = 1
        pulls, totals = recent @ directions, np.maximum((recent**2).sum(axis=(1, 2)), 1e-300)
        falls = (pulls**2).sum(axis=1) / stiffness * (distances[chart, own] ** 2 / totals)[:, None]
        parts[:, own] = falls, pulls[:, -1] / stiffness, pulls[:, -1] / stiffness / gains.clip(1e-3, 1)
    return parts
