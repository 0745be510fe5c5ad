"""Write a monitor to its part of the model document, and read it back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mahal.arrays import Indices
from mahal.covariance.modes import Modes
from mahal.covariance.moments import Moments
from mahal.densities.forecast import level_chart
from mahal.densities.forecast.charts import WIDTHS, Charts
from mahal.densities.forecast.conversion import Conversion
from mahal.densities.forecast.cycles import Cycles
from mahal.densities.forecast.forecast import LAGS, Forecast
from mahal.densities.forecast.frozen import Freezes
from mahal.densities.forecast.jumps import OCTAVES, Jumps
from mahal.densities.forecast.level_chart import LevelChart
from mahal.densities.forecast.monitor import Monitor, Scaling
from mahal.densities.forecast.profile import DAY, Profile
from mahal.densities.forecast.resolution import Precision
from mahal.densities.forecast.silence import Silences
from mahal.document.schema import LevelChartDocument, ProfileDocument, SeriesDocument
from mahal.errors import InvalidModelError
from mahal.steps.context.regression import Regression


def to_document(monitor: Monitor, features: Sequence[str]) -> dict[str, Any]:
    """Return the fields of a `SeriesDocument`."""
    charts, cycles = monitor.charts, monitor.cycles
    return {
        "step": monitor.step,
        **monitor.scaling._asdict(),
        "cycles": cycles and {name: getattr(cycles, name) for name in ("frequencies", "amplitudes", "profile")},
        "spreads": monitor.spreads,
        "level_charts": [vars(each) | {"modes": each.modes.to_document()} for each in monitor.level_charts],
        "wandering": [features[at] for at in monitor.forecast.wandering.tolist()],
        "reach": monitor.forecast.reach,
        "rounding": monitor.forecast.rounding,
        "meters": {features[at]: highest for at, highest in monitor.conversion.meters.items()},
        "decimals": monitor.precision.decimals,
        "jumps": {name: getattr(monitor.jumps, name) for name in ("sizes", "limits", "slopes")},
        "silent_after": monitor.silences.limits,
        "windows": monitor.forecast.moments,
        "charts": {name: getattr(charts, name) for name in charts.__dataclass_fields__},
        "frozen_after": monitor.freezes.limits,
        "rests": monitor.freezes.rests,
        "frozen_at_rest_after": monitor.freezes.rest_limits,
    }


def from_document(stated: SeriesDocument, features: Sequence[str], regression: Regression | None) -> Monitor:
    """Return the monitor that a document states. Raise if its arrays do not suit the features.

    A stage that the document lacks is given the zeros with which it does nothing.
    """
    p = len(features)
    try:
        return Monitor(
            step=stated.step,
            conversion=Conversion({features.index(name): each for name, each in stated.meters.items()}, regression),
            precision=Precision(np.reshape(stated.decimals or [0] * p, p)),
            silences=Silences(np.reshape(stated.silent_after or [0] * p, p)),
            jumps=_read_jumps(stated, p),
            scaling=Scaling(np.reshape(stated.centre, p), np.reshape(stated.spread, p)),
            cycles=_read_cycles(stated, p),
            forecast=_read_forecast(stated, features),
            charts=_read_charts(stated, p),
            freezes=Freezes(
                limits=np.reshape(stated.frozen_after, p),
                rests=np.array(stated.rests, float).reshape(p, 2),
                rest_limits=np.reshape(stated.frozen_at_rest_after, p),
            ),
            spreads=_read_profile(stated.spreads, p, least=1e-9),
            level_charts=tuple(_read_level_chart(each, p) for each in stated.level_charts),
        )
    except (ValueError, ArithmeticError):  # LinAlgError is a ValueError.
        raise InvalidModelError("The arrays in `series` do not suit the features. Export the model again.") from None


def _read_jumps(stated: SeriesDocument, p: int) -> Jumps:
    jumps = stated.jumps
    if not jumps:
        return Jumps.none(p)
    return Jumps(np.reshape(jumps.sizes, p), np.reshape(jumps.limits, (p, OCTAVES)), np.reshape(jumps.slopes, p))


def _read_cycles(stated: SeriesDocument, p: int) -> Cycles | None:
    if not stated.cycles:
        return None
    frequencies = np.array(stated.cycles.frequencies)
    amplitudes = np.reshape(stated.cycles.amplitudes, (p, 2 * len(frequencies)))
    return Cycles(frequencies, amplitudes, _read_profile(stated.cycles.profile, p))


def _read_profile(stated: ProfileDocument | None, p: int, least: float = -np.inf) -> Profile | None:
    if not stated:
        return None
    values = np.reshape(stated.values, (len(stated.columns), 7, -1))
    if not values.size or DAY % values.shape[2] or values.min() < least:
        raise ValueError
    return Profile(_read_positions(stated.columns, p), values)


def _read_level_chart(stated: LevelChartDocument, p: int) -> LevelChart:
    k = len(stated.columns)
    modes = Modes.from_document(stated.modes, k)
    modes.require_consistent()
    slopes = np.reshape(stated.slopes, (len(level_chart.WIDTHS), k))
    noise = np.reshape(stated.noise, k)
    return LevelChart(
        _read_positions(stated.columns, p),
        stated.without_cycles,
        noise,
        modes,
        slopes,
        np.reshape(stated.distances, len(level_chart.RATIOS)),
    )


def _read_positions(columns: list[int], p: int) -> Indices:
    if max(columns) >= p:
        raise ValueError
    return np.array(columns)


def _read_forecast(stated: SeriesDocument, features: Sequence[str]) -> Forecast:
    windows = stated.windows
    size = (LAGS + 1) * len(features)
    mean = np.reshape(windows.mean, size)
    scatter = np.reshape(windows.scatter, (size, size))
    forecast = Forecast(
        moments=Moments(windows.weight, windows.squared_weight, mean, scatter),
        wandering=np.unique([features.index(name) for name in stated.wandering]).astype(np.intp),
        reach=np.reshape(stated.reach, len(features)),
        rounding=np.reshape(stated.rounding or [0.0] * len(features), len(features)),
    )
    np.linalg.cholesky(forecast.covariance)  # It raises unless the covariance is positive definite.
    return forecast


def _read_charts(stated: SeriesDocument, p: int) -> Charts:
    charts = stated.charts
    return Charts(
        cap=charts.cap,
        allowance=charts.allowance,
        usual_length=charts.usual_length,
        covariances=np.reshape(charts.covariances, (2, p, p)),
        slopes=np.reshape(charts.slopes, len(WIDTHS)),
        intercepts=np.reshape(charts.intercepts, len(WIDTHS)),
    )
