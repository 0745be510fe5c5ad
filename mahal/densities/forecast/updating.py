"""Fold the rows of a traced batch into its monitor."""

from dataclasses import replace
from zlib import crc32

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.em import completed
from mahal.covariance.moments import Moments
from mahal.densities.forecast.forecast import LAGS, RECENT, windows
from mahal.densities.forecast.monitor import Monitor, Scaling
from mahal.densities.forecast.view import View


def updated_monitor(view: View, is_taken: Mask, weights: Floats | None, fading: float) -> Monitor:
    """Return the view's monitor with the windows of the k slots that are taken added to its forecast.

    `is_taken` is (n,) and `weights` (k,). The weight of the earlier windows is multiplied by `fading`.
    Wandering columns are centred on their latest level.
    """
    monitor, n = view.monitor, len(is_taken)
    old = monitor.forecast
    taken = np.flatnonzero(is_taken)
    columns = view.standardised(0, n, RECENT)
    columns[:, RECENT:][:, ~is_taken] = np.nan
    rows = windows(columns, old.wandering, taken)
    # A wandering column's recent mean is not comparable while it rests on fewer rows.
    is_steady = ~np.isin(np.arange(old.p), old.wandering)
    rows[np.ix_(taken < RECENT, ~np.tile(is_steady, LAGS + 1))] = np.nan
    if np.isnan(rows).any():
        # The same draws in every update would teach the model their pattern.
        seed = crc32(np.nan_to_num(columns).tobytes())
        rows = completed(old.window, rows, seed)
    rows = np.where(np.tile(old.varies, LAGS + 1), rows, old.moments.mean)  # Constants stay constant.
    moments = old.moments.faded(fading) + Moments.of(rows, None, weights)
    # Drawn cells pull the lags' means towards the old ones. A steady column has the same mean at every lag.
    means_by_lag = moments.mean.reshape(LAGS + 1, -1)
    moments = replace(moments, mean=np.where(is_steady, means_by_lag[0], means_by_lag).ravel())

    spread = monitor.scaling.spread
    latest_offsets = np.nan_to_num(columns[:, RECENT + taken[-1]]) * spread
    centre = monitor.scaling.centre.copy()
    centre[old.wandering] += latest_offsets[old.wandering]
    ages = np.ones(len(taken)) if weights is None else weights
    level_charts = tuple(
        each.with_rows(view.seen(0, n, without_cycles=each.without_cycles)[:, taken], ages, old.moments.weight * fading)
        for each in monitor.level_charts
    )
    renewed = replace(old, moments=moments)
    return replace(monitor, scaling=Scaling(centre, spread), forecast=renewed, level_charts=level_charts)
